"""The blocks that act on each token alone. docs/theory/covering.md proves their constants."""

import sympy

from bounds.core import AssumptionError, InputError, unknown
from bounds.covering._composition import ANY_RADIUS, Block, Chain, Define, Effect, Piece
from bounds.covering._matrix import Matrix, Quantity, as_expression, norm_bound, positive, size, smallest

# Largest slopes, rounded up. Each of these also has |σ(x)| ≤ |x|, so none enlarges the radius.
_SLOPES = {
    "relu": sympy.S.One,
    "tanh": sympy.S.One,
    "gelu": sympy.Rational(113, 100),
    "silu": sympy.Rational(11, 10),
}


class Multiply(Block):
    """``W x`` at each position, for W in a `Matrix` class.

    >>> Multiply(Matrix(rows=8, columns=4, norm=2)).on(radius=3).radius
    6
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.width_in, self.width_out = matrix.columns, matrix.rows

    def act(self, radius: Quantity, define: Define) -> Effect:
        piece = Piece(matrix=self.matrix, radius=radius, gain=sympy.S.One, every_position=False)
        return Effect(
            radius=self.matrix.norm * radius, lipschitz=self.matrix.norm, mixes=False, pieces=(piece,)
        )


class Shift(Block):
    """``x + W e`` at each position, where e is one-hot and does not depend on any weight.

    A bias is a matrix of one column. A learned table of positions has one column per position.

    >>> Shift(Matrix(rows=8, columns=1, norm=2, name="bias")).on(radius=3).radius
    5
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.width_in = self.width_out = matrix.rows

    def act(self, radius: Quantity, define: Define) -> Effect:
        piece = Piece(matrix=self.matrix, radius=sympy.S.One, gain=sympy.S.One, every_position=False)
        return Effect(radius=radius + self.matrix.norm, lipschitz=sympy.S.One, mixes=False, pieces=(piece,))


class Linear(Chain):
    """``W x + c`` at each position. The sizes come in the order of ``torch.nn.Linear``.

    ``norm`` bounds the spectral norm of W, and ``bias`` the ℓ2 norm of c (None: there is no c). The other
    constraints are those of `Matrix`.

    >>> Linear(16, 4, norm=2, bias=1).on(radius=3).radius
    7
    """

    def __init__(
        self,
        in_features: Quantity,
        out_features: Quantity,
        *,
        norm: Quantity,
        rank: Quantity = None,
        B_11: Quantity = None,
        B_21: Quantity = None,
        schatten: tuple[Quantity, Quantity] | None = None,
        bias: Quantity = None,
        name: str = "W",
    ) -> None:
        rows, columns = size("out_features", out_features), size("in_features", in_features)
        weight = Matrix(
            rows=rows,
            columns=columns,
            norm=norm,
            rank=rank,
            B_11=B_11,
            B_21=B_21,
            schatten=schatten,
            name=name,
        )
        blocks: list[Block] = [Multiply(weight)]
        if bias is not None:
            blocks.append(
                Shift(Matrix(rows=rows, columns=1, norm=norm_bound("bias", bias), name=f"{name} bias"))
            )
        super().__init__(*blocks)


class Embedding(Multiply):
    """A table of token vectors: a linear map on one-hot tokens, whose radius is 1 whatever ``B_x`` is.

    The constraints are on the matrix of shape (d, vocabulary), the transpose of ``nn.Embedding.weight``.

    >>> Embedding(1000, 16, norm=5).on(radius=1).radius
    5
    """

    comes_first = True

    def __init__(
        self,
        vocabulary: Quantity,
        d: Quantity,
        *,
        norm: Quantity,
        rank: Quantity = None,
        B_11: Quantity = None,
        B_21: Quantity = None,
        schatten: tuple[Quantity, Quantity] | None = None,
        name: str = "embedding",
    ) -> None:
        rows, columns = size("d", d), size("vocabulary", vocabulary)
        super().__init__(
            Matrix(
                rows=rows,
                columns=columns,
                norm=norm,
                rank=rank,
                B_11=B_11,
                B_21=B_21,
                schatten=schatten,
                name=name,
            )
        )

    def act(self, radius: Quantity, define: Define) -> Effect:
        return super().act(sympy.S.One, define)


class Activation(Block):
    """A function σ with σ(0) = 0, applied entry by entry: by name, or by its Lipschitz constant.

    The names are ``relu``, ``tanh``, ``gelu`` (exact, or its tanh form) and ``silu``.

    >>> Activation("gelu").on(radius=1).lipschitz, Activation(lipschitz=2).on(radius=1).radius
    (113/100, 2)
    """

    def __init__(self, name: str | None = None, *, lipschitz: Quantity = None) -> None:
        if (name is None) == (lipschitz is None):
            raise InputError("an Activation takes either a name or lipschitz=")
        if name is None:
            self.lipschitz = self._growth = norm_bound("lipschitz", lipschitz)
            return
        key = str(name).lower()
        if key in ("sigmoid", "softplus"):
            raise AssumptionError(f"an activation must map 0 to 0, and {key} does not")
        if key not in _SLOPES:
            raise InputError(unknown("activation", name, _SLOPES))
        self.lipschitz, self._growth = _SLOPES[key], sympy.S.One

    def act(self, radius: Quantity, define: Define) -> Effect:
        return Effect(radius=self._growth * radius, lipschitz=self.lipschitz, mixes=False)


class Scale(Block):
    """Multiply each token by a constant that was fixed before the data were seen.

    Args:
        factor: The constant, of either sign.

    >>> Scale(-2).on(radius=3).radius
    6
    """

    def __init__(self, factor: Quantity) -> None:
        self.factor = norm_bound("factor", abs(as_expression("factor", factor)))

    def act(self, radius: Quantity, define: Define) -> Effect:
        return Effect(radius=self.factor * radius, lipschitz=self.factor, mixes=False)


class Projection(Block):
    """Moves each token to the nearest point of a ball. On a scalar output this is clipping.

    >>> Projection(radius=1).on(radius=5).radius
    1
    """

    def __init__(self, radius: Quantity = 1) -> None:
        self.radius = positive("radius", radius)

    def act(self, radius: Quantity, define: Define) -> Effect:
        return Effect(radius=smallest(radius, self.radius), lipschitz=sympy.S.One, mixes=False)


class RMSNorm(Block):
    """``x / sqrt(|x|²/d + epsilon)`` at each position. A learned gain and bias go in a later `Linear`.

    >>> effect = RMSNorm(16, epsilon=0.01).on(radius=100)
    >>> round(float(effect.radius), 3), float(effect.lipschitz)
    (4.0, 10.0)
    """

    def __init__(self, d: Quantity, *, epsilon: Quantity = 1e-5) -> None:
        self.width_in = self.width_out = size("d", d)
        self.epsilon = positive("epsilon", epsilon)

    def act(self, radius: Quantity, define: Define) -> Effect:
        if radius is ANY_RADIUS:
            output = sympy.sqrt(self.width_in)
        else:
            output = radius / sympy.sqrt(radius**2 / self.width_in + self.epsilon)
        return Effect(radius=output, lipschitz=1 / sympy.sqrt(self.epsilon), mixes=False)


class LayerNorm(RMSNorm):
    """`RMSNorm` after the token's mean is removed. That is a projection, so the constants are the same.

    >>> round(float(LayerNorm(16, epsilon=0.01).on(radius=100).radius), 3)
    4.0
    """


class AppendOne(Block):
    """Appends a constant 1 to each token, so that the next matrices can hold biases as a last column.

    >>> AppendOne(16).on(radius=1).radius
    sqrt(2)
    """

    def __init__(self, d: Quantity) -> None:
        self.width_in = size("d", d)
        self.width_out = self.width_in + 1

    def act(self, radius: Quantity, define: Define) -> Effect:
        return Effect(radius=sympy.sqrt(radius**2 + 1), lipschitz=sympy.S.One, mixes=False)
