"""Evaluate one setting of a formula with mpmath, in interval arithmetic at rising precision."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import product
from numbers import Rational
from typing import Any

import mpmath
import numpy as np
import sympy
from mpmath import inf, mpf

from bounds.core.evaluate import intervals, wide
from bounds.core.evaluate.program import Program, Slot, Step
from bounds.core.evaluate.wide import Wide

Interval = tuple[Any, Any] | None
"""The least and largest value that a step may have. None if it is undefined, or too costly to compute."""

MOST_BITS = 16_384


def enclose(
    program: Program,
    known: Mapping[Slot, Callable[[], Interval]],
    target: Slot,
    *,
    width: float = 1e-17,
    bits: int = 128,
    most_bits: int = MOST_BITS,
) -> Interval:
    """An interval around ``target``, with the precision raised until its `log_width` is below ``width``.

    ``known`` gives the inputs and integrals at the working precision.
    """
    while True:
        found: dict[Slot, Interval] = {}
        # For each step, the largest |log2| of a number behind it. Cancellation loses about that many bits.
        depths: dict[Slot, Any] = {}
        with mpmath.workprec(bits + 20):
            for slot in program.plan(target):
                step = program.steps[slot]
                operands = [found[x] for x in step.operands]
                depth = max((depths[x] for x in step.operands), default=0) + _saturation(step.kind, operands)
                # With many times that precision, numbers that still agree are taken to be exactly equal.
                may_tie = bits >= 8 * depth + 512
                found[slot] = result = known[slot]() if slot in known else _apply(step, operands, may_tie)
                depths[slot] = (
                    max(depth, _magnitude(result[1])) if result and log_width(result) < inf else depth
                )
        if log_width(found[target]) <= width or bits >= most_bits:
            return found[target]
        bits = min(4 * bits, most_bits)


def log_width(interval: Interval) -> Any:
    """|ln(high/low)|: 0 for a point, and infinite where the sign is not known."""
    if interval is None:
        return inf
    low, high = interval
    if low == high:
        return mpf(0)
    if low <= 0 <= high or mpmath.isinf(high - low):
        return inf
    with mpmath.workprec(53):
        return mpmath.log1p((high - low) / min(abs(low), abs(high)))


def from_wide(*ends: Wide) -> Interval:
    """A number, or the two ends of an interval, with the original digits if a float had to drop some."""
    if any(np.isnan(x.value) for x in ends):
        return None
    found = [_from_exact(_original(x)) for x in ends]
    low, high = found[0][0], found[-1][1]
    return None if high - low == inf else (low, high)


def exp(x: Any) -> Any:
    """e^x. Powers of two are taken out first, since mpmath is slow on large whole numbers."""
    if abs(x) < 1000 or mpmath.isinf(x):
        return mpmath.exp(x)
    if _magnitude(x) > 8000:
        raise OverflowError
    with mpmath.extraprec(_magnitude(x)):
        doublings = int(x / mpmath.ln2)
        return mpmath.ldexp(mpmath.exp(x - doublings * mpmath.ln2), doublings)


def _original(x: Wide) -> Any:
    if x.exact is not None:
        return x.exact.item()
    return float(x.value) if x.fits else float(x.sign) * exp(mpf(float(x.log)))


def _from_exact(number: Any) -> tuple[Any, Any]:
    """A float that reads as 0.1 or 1/3 counts as that fraction, so that ⌊1/0.1⌋ is 10."""
    if isinstance(number, float | np.floating) or number in (sympy.oo, -sympy.oo) or _is_double(number):
        x = float(number)
        if np.isinf(x):
            return mpf(x), mpf(x)
        typed = Fraction(f"{x:.6g}"), Fraction(x).limit_denominator(1000 if abs(x) < 1000 else 1), Fraction(x)
        number = next(fraction for fraction in typed if float(fraction) == x)
    if isinstance(number, Rational):
        top, bottom = int(number.numerator), int(number.denominator)
        return mpmath.fdiv(top, bottom, rounding="f"), mpmath.fdiv(top, bottom, rounding="c")
    value = mpmath.mpmathify(number.evalf(mpmath.mp.dps + 5) if isinstance(number, sympy.Expr) else number)
    return _widened(value, value)


def _is_double(number: Any) -> bool:
    return isinstance(number, sympy.Float) and number._prec <= 53 and 1e-300 < abs(number) < 1e300


def _magnitude(x: Any) -> int:
    """|log2 x|, roughly. It is 0 for zero and infinity."""
    return abs(mpmath.mag(x)) if x and mpmath.isfinite(x) else 0


def _saturation(kind: str, operands: list[Interval]) -> Any:
    """How many bits a saturating function shares with its limit, as tanh(x) does with 1 at a large x."""
    saturates = kind in ("tanh", "zeta", "expm1", "erf", "erfc")
    return 3 * abs(operands[0][0]) ** (2 if "erf" in kind else 1) if saturates and operands[0] else 0


def _widened(low: Any, high: Any) -> tuple[Any, Any]:
    slack = mpmath.ldexp(1, 20 - mpmath.mp.prec)
    return low * (1 - slack * mpmath.sign(low)), high * (1 + slack * mpmath.sign(high))


def _apply(step: Step, operands: list[Any], may_tie: bool) -> Interval:
    if step.constant is not None:
        return None if step.constant is sympy.nan else _from_exact(step.constant)
    if step.kind == "choose":
        condition, yes, no = operands
        return None if log_width(condition) else yes if condition[0] else no
    if None in operands or step.operation is None:
        return None
    if step.kind == "special":  # it has only a float implementation, so more digits help only its arguments
        arguments = [(wide.from_number(low), wide.from_number(high)) for low, high in operands]
        with wide.watching_range():
            value = step.operation(*(low for low, _ in arguments))
        with np.errstate(all="ignore"):
            return from_wide(*intervals.rounded(step, [intervals.widened(x, 0) for x in arguments], value))
    if step.kind in ("less", "at_most"):
        gap = _over_corners("add", [operands[1], (-operands[0][1], -operands[0][0])], may_tie)
        return gap and tuple(mpf(end > 0 if step.kind == "less" else end >= 0) for end in gap)
    with suppress(ArithmeticError, ValueError):  # a pole, or too costly
        return _over_corners(step.kind, operands, may_tie)
    return None


def _over_corners(kind: str, operands: list[Any], may_tie: bool) -> Interval:
    """The range of a function on narrow intervals, on which it is monotone unless they hold zero."""

    def ties(value: Any, low: Any, high: Any, scale: Any) -> bool:
        return may_tie and low <= value <= high and high - low < mpmath.ldexp(scale, -mpmath.mp.prec // 2)

    low, high = operands[0]
    if kind in ("floor", "ceiling") and ties(mpmath.nint(low), low, high, max(abs(low), 1)):
        return mpmath.nint(low), mpmath.nint(low)
    divisor = (
        operands[1] if kind == "divide" else operands[0] if kind == "power" and operands[1][0] < 0 else None
    )
    if divisor and log_width(divisor) == inf:
        return None
    ends = [set(operand) for operand in operands]
    if kind in ("Abs", "power") and low < 0 < high:
        ends[0].add(mpf(0))
    values = [_FUNCTIONS[kind](*corner) for corner in product(*ends)]
    if not all(isinstance(value, mpf) and not mpmath.isnan(value) for value in values):
        return None
    result = min(values), max(values)
    if kind in ("add", "log") and ties(0, *result, abs(low)):
        return mpf(0), mpf(0)
    return result if kind in _EXACT else _widened(*result)


def _power(base: Any, exponent: Any) -> Any:
    if abs(exponent) < 2**16 and (base or exponent >= 0):
        return base**exponent
    with mpmath.extraprec(min(_magnitude(exponent), 8000) + _magnitude(mpmath.log(abs(base)))):
        size = exp(exponent * mpmath.log(abs(base)))
    return (
        size * mpmath.cospi(exponent) if base < 0 and mpmath.isint(exponent) else size if base >= 0 else None
    )


def _hurwitz(s: Any, a: Any) -> Any:
    """ζ(s, a), by Euler–Maclaurin for a large a, where mpmath is slow."""
    if s > 1 and a > 1000 * (s + mpmath.mp.prec):
        total, rising, k = 1 / (s - 1) + 1 / (2 * a), s / (2 * a * a), 2
        while abs(mpmath.bernoulli(k)) * rising > total * mpmath.eps:
            total += mpmath.bernoulli(k) * rising
            rising, k = rising * (s + k - 1) * (s + k) / ((k + 1) * (k + 2) * a * a), k + 2
        return _power(a, 1 - s) * total
    extra = (abs(s) + 1) * _magnitude(a) + 20  # mpmath's error is absolute
    if mpmath.mp.prec + extra > 1200:
        raise OverflowError
    with mpmath.extraprec(int(extra)):
        return mpmath.zeta(s, a * (1 + 4 * mpmath.eps))  # at a whole number it would sieve the primes up to a


def _series(function: Callable[..., Any]) -> Callable[..., Any]:
    """A special function, refused at the precisions and sizes at which its series would take seconds."""

    def call(*arguments: Any) -> Any:
        size = max(map(_magnitude, arguments))
        if size > 8000 or mpmath.mp.prec > 3600 + 8 * size:
            raise OverflowError
        with mpmath.extraprec(size):  # so that a sum such as n − k + 1 is exact
            return function(*arguments)

    return call


_EXACT = {"Abs": abs, "min": min, "max": max, "floor": mpmath.floor, "ceiling": mpmath.ceil}
_FUNCTIONS: dict[str, Any] = {
    **_EXACT,
    "add": mpmath.fadd,
    "multiply": mpmath.fmul,
    "divide": lambda a, b: a / b if b else a * inf,
    "power": _power,
    "exp": exp,
    "expm1": lambda x: mpmath.expm1(x) if abs(x) < 1 else exp(max(x, -2 * mpmath.mp.prec)) - 1,
    "log": mpmath.log,
    "log1p": mpmath.log1p,
    "tanh": lambda x: mpmath.sign(x) if abs(x) > mpmath.mp.prec else mpmath.tanh(x),
    "erfc": _series(lambda x: mpmath.erfc(x) if abs(x) < 1e100 else None),
    "zeta": _hurwitz,
    **{name: _series(getattr(mpmath, name)) for name in ("erf", "gamma", "loggamma", "binomial")},
}
