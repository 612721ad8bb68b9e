"""A measured exponent against the one that a theory gives."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

import bounds
from bounds.core.errors import InputError, unknown
from empirical.fitting.describe import aligned
from empirical.fitting.solution import Solution
from empirical.store.plain import plain

_SIDES = ("upper", "lower", "exact", "approximate")
_WIDEST_USEFUL = 0.5
_ALWAYS_USEFUL = 0.1
"""An interval this narrow says something, even about an exponent of zero."""


@dataclass(frozen=True)
class Comparison:
    """How a fitted exponent stands against a theory's. ``Fit.against`` makes it."""

    verdict: str
    """``"consistent"``, ``"faster"``, ``"slower"`` or ``"cannot tell"``."""
    theory_exponent: Any
    """A number, or for a product of several sizes a list."""
    contradicts: bool
    """Whether the measured rate, if it went on, would cross the theory's curve from the wrong side."""
    explanation: str
    variables: dict[str, Comparison] = field(default_factory=dict)
    """For a product of several sizes, the comparison in each. The verdict above is that of the worst."""

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON values."""
        return plain(asdict(self))

    def __repr__(self) -> str:
        heading = f"{self.verdict}: {self.explanation}"
        lines = [(name, repr(one)) for name, one in self.variables.items()]
        return aligned(heading, lines) if lines else heading


def against(
    solution: Solution, names: list[str], reliable: bool, theory: Any, side: str | None, keyword: Any
) -> Comparison:
    """Compare each fitted exponent with the theory's, as ``Fit.against`` describes."""
    curve = solution.curve
    if curve.term_count > 1 and not curve.options.tie_exponents:
        raise InputError("a comparison needs one exponent, or the form 'product' for several sizes")
    names = names[: curve.decay_count]
    if isinstance(theory, bounds.Bound):
        keywords = np.ravel(keyword or (names if len(names) > 1 else size_keyword(theory, names[0]))).tolist()
        if len(keywords) != len(names):
            raise InputError(f"keyword must give the bound's name for each of {', '.join(names)}")
        exponents = _exponents_of(theory, keywords, solution, limit_only=curve.pod or not reliable)
        side = side or theory.side
    else:
        exponents = np.reshape(theory, (-1, 1))
        if exponents.dtype.kind not in "iuf" or len(exponents) != len(names):
            raise InputError(f"theory must be a Bound, or one exponent for each of {', '.join(names)}")
    # A true claim must survive all of its sizes together.
    halves = solution.uncertainty.half_widths(np.eye(len(names), len(solution.parameters)), tests=len(names))
    found = {}
    for at, name in enumerate(names):
        interval = curve.power * (solution.parameters[at] + np.array([-1, 1]) * halves[at])
        found[name] = _compare(interval, reliable, exponents[at], side or "upper")
    return _combined(found) if len(found) > 1 else found[names[0]]


def _combined(variables: dict[str, Comparison]) -> Comparison:
    """One comparison for several sizes."""
    crossed = " and ".join(name for name, one in variables.items() if one.contradicts)
    worst = max(
        variables.values(),
        key=lambda one: (one.contradicts, one.verdict == "cannot tell", one.verdict != "consistent"),
    )
    text = f"the theory is contradicted in {crossed}" if crossed else "no size contradicts the theory"
    exponents = [one.theory_exponent for one in variables.values()]
    return Comparison(worst.verdict, exponents, bool(crossed), text, variables)


def size_keyword(bound: bounds.Bound, column: str) -> str:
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


def _exponents_of(bound: bounds.Bound, keywords: list[str], fitted: Solution, limit_only: bool) -> np.ndarray:
    """A row for each keyword: the bound's limiting exponent, then those that this fit would find.

    They differ where the bound has a logarithm or a second term.
    """
    sizes = fitted.sample.sizes.copy()
    largest = dict(zip(keywords, np.ceil(sizes.max(0, initial=1)), strict=False))
    has_values = not set(bound.keywords) - {*keywords, "constant"}
    powers, log_powers = np.full((2, len(keywords)), np.nan)
    for at, name in enumerate(keywords):
        try:
            rate = bound.rate(name, **{key: size for key, size in largest.items() if key != name})
            powers[at], log_powers[at] = rate.power, rate.log_power
        except InputError as error:
            # A size that cannot grow alone, as a rank cannot pass the dimension, has no limit.
            if name not in bound.accepted or len(keywords) == 1:
                raise
            if not has_values:
                raise InputError(f"{error}; give the bound's other keywords, to compare its values") from None
    if limit_only or np.isinf(powers).any():
        return -powers[:, None]
    own = sizes[:, : len(keywords)]
    if not has_values:
        # The bound has no values, so its logarithms are taken of the size alone.
        heights = np.log(own) @ powers + np.log(np.log1p(own)) @ log_powers
    else:
        from bounds.core.notation import KEYWORDS  # it loads sympy, which a plain fit does without

        whole = [name in KEYWORDS and KEYWORDS[name].domain.whole for name in keywords]
        own[:, whole] = np.ceil(own[:, whole])
        values: dict[str, Any] = dict(zip(keywords, own.T, strict=True))
        values |= {"constant": 1.0} if "constant" in bound.keywords else {}  # it cancels in a slope
        heights = np.log(10) * np.broadcast_to(bound(**values).log10, len(sizes))
    usable = np.isfinite(heights)
    found = _refitted_exponents(fitted, sizes[usable], heights[usable])
    return np.column_stack([np.where(np.isnan(powers), found[:, -1], -powers), found])


def _refitted_exponents(fitted: Solution, sizes: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The exponents that the fit would find if its first term had the logarithms ``heights``.

    This is to first order, and exact for a pure power. One column holds the floor, and one refits it.
    """
    curve, count = fitted.curve, fitted.curve.shape_count
    values, jacobian = curve.total(fitted.parameters, sizes)
    jacobian = jacobian if curve.options.residuals == "raw" else jacobian / np.abs(values)[:, None]
    change = jacobian[:, count] * (heights - curve.log_shapes(fitted.parameters[:count], sizes)[:, 0])
    moves = [np.linalg.lstsq(jacobian[:, :free], change)[0][:count] for free in (-1, curve.free_count)]
    return (fitted.parameters[:count] + moves).T[: curve.decay_count]


def _compare(interval: np.ndarray, reliable: bool, exponents: np.ndarray, side: str) -> Comparison:
    """The verdict for a theory whose exponent lies anywhere among ``exponents``."""
    if side not in _SIDES:
        raise InputError(unknown("side", side, _SIDES))
    if reliable and not np.isfinite(exponents[0]):
        raise InputError(f"the theory's exponent must be a finite number, not {exponents[0]}")
    (low, high), theory = interval, float(exponents[0]) + 0.0
    least, most = exponents.min(), exponents.max()
    stated = f"the theory's exponent {theory:.4g}"
    if most - least > 0.01:
        stated += f" ({exponents[-1]:.3g} over these sizes)"
    if not reliable:
        return Comparison("cannot tell", theory, False, "the fit is unreliable")
    if low <= most and least <= high:
        if high - low > max(_WIDEST_USEFUL * abs(low + high), _ALWAYS_USEFUL):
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
    return Comparison(verdict, theory, contradicts, f"the curve {verb} {verdict} than {stated}, {meaning}")
