"""Self attention and cross attention. docs/theory/covering.md and variants.md prove each constant."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sympy

from bounds.core import Assumption, AssumptionError, InputError
from bounds.covering._composition import Block, Chain, Define, Effect, Piece
from bounds.covering._matrix import Matrix, Quantity, norm_bound, positive, size
from bounds.covering._weighting import Weighting

_ONE = sympy.S.One


class Head(Block):
    """``V Σ_t softmax_t(x_tᵀ Q x_i) x_t`` at each position i, under any mask; or the sum of ``copies`` such.

    Heads with different norms are added with `Sum`.

    >>> square = Matrix(rows=4, columns=4, norm=2)
    >>> Head(Q=square, V=square).on(radius=1).lipschitz
    10
    """

    _weighting = Weighting()

    def __init__(self, *, Q: Matrix, V: Matrix, copies: Quantity = 1) -> None:
        if not Q.rows == Q.columns == V.columns:
            raise InputError(
                f"Q must be square and as wide as V, but Q is ({Q.rows}, {Q.columns}) "
                f"and V is ({V.rows}, {V.columns})"
            )
        self.Q, self.V, self.copies = Q, V, size("copies", copies)
        self.width_in, self.width_out = V.columns, V.rows

    def act(self, radius: Quantity, define: Define) -> Effect:
        largest_logit = self.Q.norm * radius**2
        mass, slope = self._weighting.constants(largest_logit)
        return Effect(
            radius=self.copies * self.V.norm * mass * radius,
            lipschitz=self.copies * self.V.norm * (mass + 2 * slope * largest_logit),
            mixes=True,
            pieces=self._pieces(radius, radius, mass, slope),
        )

    def _pieces(
        self, query_radius: Quantity, key_radius: Quantity, mass: Quantity, slope: Quantity
    ) -> tuple[Piece, ...]:
        # One output position feeds Q a single query, and V a single weighted sum of tokens.
        return tuple(
            Piece(matrix=matrix, radius=radius, gain=gain, copies=self.copies, every_position=False)
            for matrix, radius, gain in [
                (self.Q, query_radius, self.V.norm * slope * key_radius**2),
                (self.V, mass * key_radius, _ONE),
            ]
        )


class Attention(Head):
    """Attention with H heads, under any mask that does not depend on the weights.

    At position i this is ``Σ_h V_h Σ_t a_t x_t``. With the logits ``s_t = x_tᵀ Q_h x_i``, the weights are
    ``a = c·softmax(s)``, or ``a_t = c·φ(s_t + b)`` for the other kinds. In the usual matrices,
    ``Q_h = W_Kᵀ W_Q / sqrt(m_h)`` and ``V_h = W_O W_V``. Each number may be a sympy symbol.

    Args:
        d: Token dimension.
        H: Heads.
        B_QK: Bound on the spectral norm of each Q_h.
        B_V: Bound on the spectral norm of each V_h.
        rank: Bound on their rank, which is the head dimension.
        B_11: As in `Matrix`, for each Q_h and each V_h.
        B_21: Likewise.
        schatten: Likewise.
        kind: ``"softmax"``, or φ: ``"linear"``, ``"relu"`` or ``"sigmoid"``.
        keys: The most keys that one query sees, such as q for a fixed window. Default: the keyword ``N``.
        weight_scale: c. Default: ``1/keys`` for linear and ReLU attention, and otherwise 1.
        logit_bias: b, fixed in advance. Default: ``-ln(keys)`` for sigmoid attention, and otherwise 0.
        key_heads: How many pairs of W_K and W_V the heads share, in equal groups. Default: H. It lowers the
            entropy when ``rank`` is the only further constraint. Otherwise the heads are covered as if
            they shared nothing.

    >>> Attention(d=16, H=2, rank=2, B_QK=2, B_V=1).on(radius=1).lipschitz
    10
    >>> from bounds.symbols import q
    >>> Attention(d=16, B_QK=2, B_V=1, kind="linear", keys=q, weight_scale=1).on(radius=1).lipschitz
    6*q
    """

    def __init__(
        self,
        *,
        d: Quantity,
        H: Quantity = 1,
        B_QK: Quantity,
        B_V: Quantity,
        rank: Quantity = None,
        B_11: Quantity = None,
        B_21: Quantity = None,
        schatten: tuple[Quantity, Quantity] | None = None,
        kind: str = "softmax",
        keys: Quantity = None,
        weight_scale: Quantity = None,
        logit_bias: Quantity = None,
        key_heads: Quantity = None,
    ) -> None:
        width = size("d", d)
        square = Matrix(
            rows=width, columns=width, norm=0, rank=rank, B_11=B_11, B_21=B_21, schatten=schatten, name="Q"
        )
        super().__init__(
            Q=replace(square, norm=norm_bound("B_QK", B_QK)),
            V=replace(square, norm=norm_bound("B_V", B_V), name="V"),
            copies=size("H", H),
        )
        self._weighting = Weighting(kind, keys, weight_scale, logit_bias)
        self.key_heads = self.copies if key_heads is None else size("key_heads", key_heads)
        self.conditions = [*self._weighting.conditions, *_groups_fit(self.copies, self.key_heads)]
        self.signed = frozenset(self._weighting.bias.free_symbols)
        self.assumes_length = self._weighting.assumes_length
        only_rank = rank is not None and B_11 is None and B_21 is None and schatten is None
        self._grouped = only_rank and self.key_heads != self.copies

    def _pieces(
        self, query_radius: Quantity, key_radius: Quantity, mass: Quantity, slope: Quantity
    ) -> tuple[Piece, ...]:
        query, output = super()._pieces(query_radius, key_radius, mass, slope)
        if not self._grouped:
            return query, output
        # A group's W_K and W_V may be taken with orthonormal rows. W_Q and W_O then carry the norms.
        rank, group = self.Q.rank, self.copies / self.key_heads
        shared = Matrix(rows=rank, columns=self.Q.rows, norm=1)
        key_gain = group * self.V.norm * slope * self.Q.norm * query_radius * key_radius
        return (
            replace(query, matrix=Matrix(rows=rank, columns=self.Q.columns, norm=self.Q.norm, name="W_Q")),
            *(
                Piece(matrix=replace(shared, name=name), radius=key_radius, gain=gain, copies=self.key_heads)
                for name, gain in [("W_K", key_gain), ("W_V", group * self.V.norm * mass)]
            ),
            replace(output, matrix=Matrix(rows=self.V.rows, columns=rank, norm=self.V.norm, name="W_O")),
        )


class Encoder:
    """A second input sequence, and the blocks that it passes through before `CrossAttention` reads it.

    All the blocks that are given the same Encoder read the same output, so its weights count once.

    Args:
        *blocks: The encoder's layers. With none, the second sequence is read as it is.
        B_x: Bound on the ℓ2 norm of a token of the second sequence.

    >>> from bounds import Linear
    >>> Encoder(Linear(16, 16, norm=2), B_x=3).output(lambda letter, expr: expr).radius
    6
    """

    def __init__(self, *blocks: Block | Sequence[Block], B_x: Quantity) -> None:
        self.chain, self.B_x = Chain(*blocks), positive("B_x", B_x)

    def output(self, define: Define) -> Effect:
        """The encoder's effect on its input, with each piece marked as shared among the readers."""
        effect = self.chain.act(self.B_x, define)
        pieces = (
            replace(piece, shared=piece.shared or (self, place)) for place, piece in enumerate(effect.pieces)
        )
        return replace(effect, pieces=tuple(pieces))


class CrossAttention(Attention):
    """Attention whose queries come from the block's input, and whose keys and values from an `Encoder`.

    The keyword ``N`` counts the tokens of both sequences together.

    Args:
        encoder: The second sequence and its layers. Its output tokens have dimension ``d``.
        **settings: Those of `Attention`.

    >>> CrossAttention(Encoder(B_x=3), d=16, B_QK=2, B_V=1).on(radius=1).lipschitz
    18
    """

    def __init__(self, encoder: Encoder, **settings: Any) -> None:
        if not isinstance(encoder, Encoder):
            raise InputError(f"CrossAttention reads a bounds.Encoder(blocks, B_x=...), not {encoder!r}")
        super().__init__(**settings)
        self.encoder = encoder
        # As a chain, so that the encoder's width and added tokens are checked against this attention.
        self._encoder_side = Chain(encoder.chain, Attention(**settings))
        self.added_tokens = encoder.chain.added_tokens

    def act(self, radius: Quantity, define: Define) -> Effect:
        memory = self.encoder.output(define)
        largest_logit = self.Q.norm * radius * memory.radius
        mass, slope = self._weighting.constants(largest_logit)
        heads = self.copies * self.V.norm
        return Effect(
            radius=heads * mass * memory.radius,
            lipschitz=heads * slope * self.Q.norm * memory.radius**2,
            mixes=False,
            pieces=(
                *memory.pieces_before(heads * (mass + slope * largest_logit), mixes=True),
                *self._pieces(radius, memory.radius, mass, slope),
            ),
        )


def _groups_fit(heads: sympy.Expr, groups: sympy.Expr) -> list[Assumption]:
    """The conditions on symbolic numbers of heads and key heads. Numbers are checked at once."""
    ratio = heads / groups
    if ratio.is_number and not ratio.is_integer:
        raise AssumptionError(f"key_heads must divide H, but key_heads = {groups} and H = {heads}")
    if ratio.is_number:
        return []
    at_least_one = [Assumption(groups >= 1, "a number of key heads")] if groups.free_symbols else []
    return [*at_least_one, Assumption(groups <= heads, "each key head serves at least one head")]
