"""A measured exponent against the one that a theory gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bounds.core.errors import InputError, unknown

if TYPE_CHECKING:
    from bounds import Bound

_SIDES = ("upper", "lower", "exact", "approximate")
_WIDEST_USEFUL = 0.5


@dataclass(frozen=True)
class Comparison:
    """How a fitted exponent stands against a theory's. ``Fit.against`` makes it."""

    verdict: str
    """``"consistent"``, ``"faster"``, ``"slower"`` or ``"cannot tell"``."""
    theory_exponent: float
    contradicts: bool
    """Whether the measured rate, if it went on, would cross the theory's curve from the wrong side."""
    explanation: str

    def __str__(self) -> str:
        return f"{self.verdict}: {self.explanation}"


def size_keyword(bound: Bound, column: str) -> str:
    """The bound's name for a column of sizes: the column's own, or else its only keyword without a value."""
    open_keywords = [name for name in bound.keywords if name != "constant"]
    if column in open_keywords or (column in bound.accepted and not open_keywords):
        return column
    if len(open_keywords) == 1:
        return open_keywords[0]
    raise InputError(
        f"{bound.name} must have one keyword left open for the size {column!r}, "
        f"but has {', '.join(open_keywords) or 'none'}"
    )


def exponents_of(bound: Bound, keyword: str, sizes: tuple[float, float] | None) -> tuple[float, ...]:
    """A bound's limiting exponent, and its mean slope over ``sizes``, which a log factor makes differ."""
    limit = -float(bound.rate(keyword).power)
    if sizes is None or set(bound.keywords) - {keyword, "constant"}:
        return (limit,)
    ends = np.ceil(sizes) if sizes[0] >= 1 else np.array(sizes)
    unknown_factor = {"constant": 1.0} if "constant" in bound.keywords else {}  # it cancels in a slope
    heights = bound(**{keyword: ends}, **unknown_factor).log10
    return limit, float((heights[0] - heights[1]) / np.log10(ends[1] / ends[0]))


def compare(
    interval: tuple[float, float], reliable: bool, exponents: tuple[float, ...], side: str
) -> Comparison:
    """The verdict for a theory whose exponent lies anywhere among ``exponents``."""
    if side not in _SIDES:
        raise InputError(unknown("side", side, _SIDES))
    if not np.isfinite(exponents[0]):
        raise InputError(f"the theory's exponent must be a finite number, not {exponents[0]}")
    (low, high), theory = interval, exponents[0]
    least, most = np.nanmin(exponents), np.nanmax(exponents)
    stated = f"the theory's exponent {theory:.4g}"
    if most - least > 0.01:
        stated += f" ({exponents[1]:.3g} over these sizes)"
    if not reliable:
        return Comparison("cannot tell", theory, False, "the fit is unreliable")
    if low <= most and least <= high:
        if high - low > _WIDEST_USEFUL * abs(low + high):
            return Comparison("cannot tell", theory, False, f"the interval holds {stated}, but much else too")
        return Comparison("consistent", theory, False, f"the interval holds {stated}")

    lies_lower = low > most
    # A curve that grows is "faster" when it grows faster, and it then lies higher.
    verb, faster = ("falls", lies_lower) if low + high > 0 else ("grows", not lies_lower)
    verdict = "faster" if faster else "slower"
    contradicts = side != ("upper" if lies_lower else "lower")
    if not contradicts:
        meaning = f"which does not contradict {'an upper' if side == 'upper' else 'a lower'} bound"
    elif side in ("upper", "lower"):
        meaning = f"and would cross the {side} bound if it went on"
    else:
        meaning = "against its prediction"
    return Comparison(
        verdict, theory, bool(contradicts), f"the curve {verb} {verdict} than {stated}, {meaning}"
    )
