"""Heads whose four projections are covered apart. docs/theory/real-models.md proves each constant."""

from collections.abc import Sequence

import sympy

from bounds.core import InputError
from bounds.covering._blocks import Multiply
from bounds.covering._composition import Block, Chain, Define, Effect, Piece, differ
from bounds.covering._matrix import Matrix, Quantity, norm_bound


class RotaryHeads(Block):
    """Softmax heads that share their keys and values, with rotary positions or without.

    At position i this is ``Σ_h O_h Σ_t softmax_t(logit_scale · (R_t K x_t)ᵀ R_i Q_h x_i) V x_t``, for any
    fixed rotations R_t, the identity included, and under any mask. A layer with several key groups is the
    `Sum` of one such block per group.

    Each of Q_h, K, V and O_h is a `Matrix`, or a block, such as a `Linear` followed by an `RMSNorm`.

    Args:
        queries: Each head's Q_h.
        key: K.
        value: V.
        outputs: Each head's O_h.
        logit_scale: The fixed factor on the logits, usually ``1/sqrt(m_h)``.

    >>> inward, outward = Matrix(rows=2, columns=8, norm=1), Matrix(rows=8, columns=2, norm=1)
    >>> group = RotaryHeads(
    ...     queries=[inward] * 3, key=inward, value=inward, outputs=[outward] * 3, logit_scale=2
    ... )
    >>> group.on(radius=1).lipschitz
    15
    """

    def __init__(
        self,
        *,
        queries: Sequence[Matrix | Block],
        key: Matrix | Block,
        value: Matrix | Block,
        outputs: Sequence[Matrix | Block],
        logit_scale: Quantity,
    ) -> None:
        if not queries or len(queries) != len(outputs):
            raise InputError(
                f"each head needs one query matrix and one output matrix, "
                f"but there are {len(queries)} and {len(outputs)}"
            )
        self.queries, self.outputs = tuple(map(_as_block, queries)), tuple(map(_as_block, outputs))
        self.key, self.value = _as_block(key), _as_block(value)
        self.logit_scale = norm_bound("logit_scale", logit_scale)
        self.width_in, self.width_out = self.key.width_in, self.outputs[0].width_out
        _require_shape("query", self.queries, self.key.width_out, self.width_in)
        if differ(self.value.width_in, self.width_in):
            raise InputError(
                f"the value matrix has {self.value.width_in} columns and the key matrix {self.width_in}"
            )
        _require_shape("output", self.outputs, self.width_out, self.value.width_out)

    def act(self, radius: Quantity, define: Define) -> Effect:
        key, value = self.key.act(radius, define), self.value.act(radius, define)
        queries = [query.act(radius, define) for query in self.queries]
        outputs = [output.act(value.radius, define) for output in self.outputs]
        # A query's error meets a key, and a key's a query. The softmax then moves an average of values.
        through_logits = [self.logit_scale * value.radius * output.lipschitz for output in outputs]
        heads = list(zip(queries, through_logits, strict=True))
        key_gain = sympy.Add(*(query.radius * gain for query, gain in heads))
        value_gain = sympy.Add(*(output.lipschitz for output in outputs))
        through_queries = key.radius * sympy.Add(*(query.lipschitz * gain for query, gain in heads))
        outputs_mix = any(output.mixes for output in outputs)
        pieces: list[Piece] = []
        for query, gain in heads:
            pieces += query.pieces_before(gain * key.radius, mixes=outputs_mix)
        pieces += key.pieces_before(key_gain, mixes=True) + value.pieces_before(value_gain, mixes=True)
        return Effect(
            radius=sympy.Add(*(output.radius for output in outputs)),
            lipschitz=through_queries + key_gain * key.lipschitz + value_gain * value.lipschitz,
            mixes=True,
            pieces=(*pieces, *(piece for output in outputs for piece in output.pieces)),
        )


def _as_block(projection: Matrix | Block) -> Block:
    return Multiply(projection) if isinstance(projection, Matrix) else Chain(projection)


def _require_shape(role: str, blocks: Sequence[Block], rows: Quantity, columns: Quantity) -> None:
    if any(differ(block.width_out, rows) or differ(block.width_in, columns) for block in blocks):
        raise InputError(f"each {role} matrix must be ({rows}, {columns})")
