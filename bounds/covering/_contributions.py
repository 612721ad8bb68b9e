"""Break a network's entropy down by weight matrix."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from bounds.core.symbols import eps
from bounds.covering._matrix import Quantity, float_log
from bounds.covering._network_entropy import CoveredPiece, split_scale


@dataclass(frozen=True)
class Contribution:
    """One matrix's part of an entropy. Heads of one `Attention` block count together.

    >>> from bounds import Architecture, Linear
    >>> (row,) = Architecture([Linear(4, 1, norm=1)], B_x=1).contributions("ball", eps=0.1)
    >>> row.name, row.cover, round(row.entropy, 2), row.share
    ('W', 'ball', 12.18, 1.0)
    """

    name: str
    cover: str
    entropy: float
    """In nats. Infinite past the float range."""
    log10: float
    share: float
    """Its fraction of the whole entropy."""
    log10_gain: float
    """How much the rest of the network amplifies an error in this matrix's product."""

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values. A number that is not finite becomes None."""
        return {k: x if isinstance(x, str) or math.isfinite(x) else None for k, x in vars(self).items()}


def contributions(
    plan: Sequence[CoveredPiece], gains: Sequence[Quantity], numbers: Mapping[sympy.Symbol, sympy.Expr]
) -> list[Contribution]:
    """The plan's pieces when each symbol has a number, the largest first."""

    def number(quantity: Quantity) -> sympy.Expr:
        return sympy.S(quantity).xreplace(numbers).evalf()

    shares = split_scale(plan, numbers[eps], lambda letter, quantity: number(quantity))
    nats = [number(piece.entropy(shares.error_of(piece)) if number(piece.weight) else 0) for piece in plan]
    total = sympy.Add(*nats) or 1
    rows = [
        Contribution(
            name=piece.matrix.name,
            cover=piece.cover.name,
            entropy=float(part),
            log10=float_log(part) / math.log(10),
            share=float(part / total),
            log10_gain=float_log(number(gain)) / math.log(10),
        )
        for piece, gain, part in zip(plan, gains, nats, strict=True)
    ]
    return sorted(rows, key=lambda row: -row.log10)
