"""Blocks that add positions to a sequence, and blocks that turn a sequence into one output."""

import sympy

from bounds.covering._blocks import Shift
from bounds.covering._composition import Block, Define, Effect, Piece
from bounds.covering._matrix import Matrix, Quantity, largest, norm_bound, size

_ONE = sympy.S.One


class PositionTable(Shift):
    """Add a learnt vector to the token at each position.

    The table is a matrix of shape (d, positions), the transpose of ``nn.Embedding.weight``. For a rank or
    another constraint on it, pass that `Matrix` to `Shift`.

    Args:
        positions: Rows of the table, the longest sequence.
        d: Token dimension.
        norm: Bound on the table's spectral norm.
        name: What `Architecture.contributions` calls it.

    >>> PositionTable(8, 16, norm=2).on(radius=3).radius
    5
    """

    def __init__(self, positions: Quantity, d: Quantity, *, norm: Quantity, name: str = "positions") -> None:
        super().__init__(
            Matrix(rows=size("d", d), columns=size("positions", positions), norm=norm, name=name)
        )


class FixedPositions(Block):
    """Add position vectors that are fixed in advance, such as sinusoids. They cost no entropy.

    Args:
        radius: Bound on the ℓ2 norm of each position's vector.

    >>> FixedPositions(radius=2).on(radius=3).radius
    5
    """

    def __init__(self, radius: Quantity) -> None:
        self.radius = norm_bound("radius", radius)

    def act(self, radius: Quantity, define: Define) -> Effect:
        return Effect(radius=radius + self.radius, lipschitz=_ONE, mixes=False)


class ClassToken(Block):
    """Put one learnt token in front of the sequence. The keyword ``N`` does not count it.

    Args:
        d: Token dimension.
        norm: Bound on the token's ℓ2 norm.
        name: What `Architecture.contributions` calls it.

    >>> ClassToken(16, norm=2).on(radius=3).radius
    3
    """

    added_tokens = 1

    def __init__(self, d: Quantity, *, norm: Quantity, name: str = "class token") -> None:
        self.matrix = Matrix(rows=size("d", d), columns=1, norm=norm, name=name)
        self.width_in = self.width_out = self.matrix.rows

    def act(self, radius: Quantity, define: Define) -> Effect:
        piece = Piece(matrix=self.matrix, radius=_ONE, gain=_ONE, every_position=False)
        return Effect(radius=largest(radius, self.matrix.norm), lipschitz=_ONE, mixes=False, pieces=(piece,))


class MeanPool(Block):
    """Average the tokens of a sequence, or those that a padding mask leaves.

    >>> MeanPool().on(radius=3).radius
    3
    """

    def act(self, radius: Quantity, define: Define) -> Effect:
        return Effect(radius=radius, lipschitz=_ONE, mixes=True)


class ReadPosition(Block):
    """Keep the token at one position, which must not depend on the weights.

    >>> ReadPosition().on(radius=3).radius
    3
    """

    selects_position = True

    def act(self, radius: Quantity, define: Define) -> Effect:
        return Effect(radius=radius, lipschitz=_ONE, mixes=False)


class Flatten(Block):
    """Join the tokens of a sequence into one long token.

    Args:
        N: Tokens in the sequence.
        d: Token dimension.

    >>> flatten = Flatten(4, 16)
    >>> flatten.width_out, flatten.on(radius=3).radius
    (64, 6)
    """

    def __init__(self, N: Quantity, d: Quantity) -> None:
        self.length, self.width_in = size("N", N), size("d", d)
        self.width_out = self.length * self.width_in

    def act(self, radius: Quantity, define: Define) -> Effect:
        stretch = sympy.sqrt(self.length)
        return Effect(radius=stretch * radius, lipschitz=stretch, mixes=True)


class Loss(Block):
    """Apply a fixed loss to the outputs and the label, less the middle of its range.

    This last block makes a network with several outputs a scalar class. `bounds.train_test_gap` then applies
    with ``kappa=1`` and ``B_f=b/2``.

    Args:
        lipschitz: Lipschitz constant of the loss, in the ℓ2 norm over the outputs.
        b: The loss lies in [0, b].

    >>> Loss(lipschitz=2, b=1).on(radius=30).radius
    1/2
    """

    width_out = _ONE

    def __init__(self, *, lipschitz: Quantity = 1, b: Quantity = 1) -> None:
        self.lipschitz, self.b = norm_bound("lipschitz", lipschitz), norm_bound("b", b)

    def act(self, radius: Quantity, define: Define) -> Effect:
        return Effect(radius=self.b / 2, lipschitz=self.lipschitz, mixes=False)
