"""One setting of a formula in as many digits as it takes, with intervals to tell when that is enough."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import product
from numbers import Rational
from typing import Any

import mpmath
import numpy as np
import sympy
from mpmath import inf, mpf, nan

from bounds.core.evaluate import wide
from bounds.core.evaluate.long_functions import FUNCTIONS, TooLarge, bits_of, exp, hidden_bits
from bounds.core.evaluate.program import Program, Slot, Step
from bounds.core.evaluate.rounding_error import LIBRARY
from bounds.core.evaluate.wide import Wide

Interval = tuple[Any, Any]
Known = Mapping[Slot, Callable[[], Interval]]
"""Steps that are not computed here, such as inputs. Each gives its interval at the working precision."""

MOST_BITS = 16_384
_UNKNOWN = (-inf, inf)
_DIRECTED = {"add": mpmath.fadd, "multiply": mpmath.fmul, "divide": mpmath.fdiv}


def narrowing(
    program: Program, known: Known, targets: Sequence[Slot], *, bits: int = 128, most_bits: int = MOST_BITS
) -> Iterator[list[Interval]]:
    """Ever narrower intervals around the targets, from passes at rising precision."""
    while True:
        with mpmath.workprec(bits + 20):
            run = _Pass(program, known, bits)
            found = [run.interval(target) for target in targets]
        yield found
        if bits >= most_bits or all(run.settles_ties(run.spans[target]) for target in targets):
            return
        bits = min(4 * bits, most_bits)


def log_width(interval: Interval) -> Any:
    """ln(high/low) in size: 0 for a point, and infinite where the sign is not known."""
    low, high = interval
    if low == high or mpmath.isnan(low):
        return mpf(0)
    if low <= 0 <= high or mpmath.isinf(low) or mpmath.isinf(high):
        return inf
    with mpmath.workprec(53):
        return mpmath.log1p((high - low) / min(abs(low), abs(high)))


def from_wide(x: Wide, error: float = 0.0) -> Interval:
    """One number as an interval, with its original digits if floats had to drop some."""
    if error or (x.exact is None and not x.fits):
        value = mpf(float(x.value)) if x.fits else float(x.sign) * exp(mpf(float(x.log)))
        ends = value * mpmath.exp(-error), value * mpmath.exp(error)
        return _UNKNOWN if error == np.inf else (min(ends), max(ends))
    return from_exact(float(x.value) if x.exact is None else x.exact.item())


def from_exact(number: Any) -> Interval:
    """A Python or sympy number as an interval at the working precision."""
    if isinstance(number, sympy.Float) and number._prec <= 53 and 1e-300 < abs(number) < 1e300:
        number = float(number)
    if isinstance(number, float | np.floating):
        number = _as_meant(float(number))
    if isinstance(number, float) or number in (sympy.oo, -sympy.oo, sympy.nan):
        return mpf(float(number)), mpf(float(number))
    if isinstance(number, Rational):
        top, bottom = int(number.numerator), int(number.denominator)
        return mpmath.fdiv(top, bottom, rounding="f"), mpmath.fdiv(top, bottom, rounding="c")
    value = mpf(str(number)) if isinstance(number, Decimal) else mpf(number.evalf(mpmath.mp.dps + 5))
    return _widened(value, value, mpmath.mp.prec - 4)


def to_wide(x: Any) -> Wide:
    """The nearest number that floats and their logarithms can hold."""
    if not x or not mpmath.isfinite(x) or bits_of(x) < 1000:
        return Wide(np.float64(x))
    with mpmath.workprec(64):
        log = max(float(mpmath.log(abs(x))), -np.finfo(float).max)
    return Wide.from_log(np.float64(log), np.float64(mpmath.sign(x)))


def _as_meant(x: float) -> Fraction | float:
    """0.1 and 1/3 as the fractions that were typed, so that ⌊1/0.1⌋ is 10. Other floats are unchanged."""
    if not np.isfinite(x):
        return x
    for fraction in (Fraction(f"{x:.6g}"), Fraction(x).limit_denominator(1000) if abs(x) < 1000 else 0):
        if float(fraction) == x:
            return Fraction(fraction)
    return x


def _widened(low: Any, high: Any, bits: int) -> Interval:
    ends = [mpmath.ldexp(abs(end), -bits) if mpmath.isfinite(end) else 0 for end in (low, high)]
    return low - ends[0], high + ends[1]


class _Pass:
    """The steps at one precision. A step's span is the most bits that a number under it lies away from 1."""

    def __init__(self, program: Program, known: Known, bits: int) -> None:
        self.program, self.known, self.bits = program, known, bits
        self.found: dict[Slot, Interval] = {}
        self.spans: dict[Slot, Any] = {}
        self.span: Any = 0  # of the step in hand

    def settles_ties(self, span: Any) -> bool:
        """A difference that is still zero, this far below the smallest number under it, is a true tie."""
        return bool(self.bits >= 8 * span + 512)

    def interval(self, target: Slot) -> Interval:
        steps = self.program.steps
        needed = {target}
        for slot in reversed(self.program.plan(target)):
            if slot in needed and slot not in self.known:
                needed.update(steps[slot].operands)
        for slot in sorted(needed - self.found.keys()):
            self.span = max((self.spans.get(operand, 0) for operand in steps[slot].operands), default=0)
            low, high = self.found[slot] = (
                self.known[slot]() if slot in self.known else self._step(steps[slot])
            )
            if low > 0 or high < 0:
                self.span = max(self.span, bits_of(max(abs(low), abs(high))))
            self.spans[slot] = self.span
        return self.found[target]

    def _step(self, step: Step) -> Interval:
        if step.constant is not None:
            return from_exact(step.constant)
        kind, operands = step.kind, [self.found[slot] for slot in step.operands]
        if kind == "choose":
            (surely, maybe), yes, no = operands
            return yes if surely else _UNKNOWN if maybe else no
        if any(mpmath.isnan(low) for low, _ in operands):
            return (mpf(0), mpf(0)) if kind in ("less", "at_most") else (nan, nan)
        if kind in ("less", "at_most"):
            low, high = self._step_of("add", [operands[1], (-operands[0][1], -operands[0][0])])
            return (mpf(low > 0), mpf(high > 0)) if kind == "less" else (mpf(low >= 0), mpf(high >= 0))
        if kind == "special":
            return self._in_floats(step, operands)
        try:
            return self._step_of(kind, operands)
        except TooLarge:
            self.span = inf
            return _UNKNOWN

    def _step_of(self, kind: str, operands: list[Interval]) -> Interval:
        low, high = operands[0]
        if kind in ("floor", "ceiling") and self._ties(mpmath.nint(low), operands[0], max(abs(low), 1)):
            return mpmath.nint(low), mpmath.nint(low)
        if kind == "multiply" and (0, 0) in operands:
            return mpf(0), mpf(0)
        pole = (
            operands[1]
            if kind == "divide"
            else operands[0]
            if kind == "power" and operands[1][0] < 0
            else None
        )
        if pole and pole[0] <= 0 <= pole[1] and pole[0] != pole[1]:
            return _UNKNOWN
        self.span = max(self.span, hidden_bits(kind, low))
        ends = [{*operand} for operand in operands]
        if kind in ("Abs", "power") and low < 0 < high:
            ends[0].add(mpf(0))
        corners = list(product(*ends))
        if kind in _DIRECTED and len(corners) == 1 and corners[0][1]:  # what is exact stays exact
            return _DIRECTED[kind](*corners[0], rounding="f"), _DIRECTED[kind](*corners[0], rounding="c")
        function, accurate_bits = FUNCTIONS[kind]
        values = [function(*corner) for corner in corners]
        if any(map(mpmath.isnan, values)):
            undefined = all(map(mpmath.isnan, values)) and _UNKNOWN not in operands
            return (nan, nan) if undefined else _UNKNOWN
        result = min(values), max(values)
        if accurate_bits:
            result = _widened(*result, accurate_bits(self.bits, *corners[0]))
        if kind == "add" and self._ties(0, result, abs(low)):
            return mpf(0), mpf(0)
        if kind == "log" and self._ties(0, result, 1):
            return mpf(0), mpf(0)
        return result

    def _ties(self, value: Any, interval: Interval, scale: Any) -> bool:
        low, high = interval
        narrow = mpmath.isfinite(scale) and high - low <= mpmath.ldexp(scale, -self.bits // 2)
        return bool(self.settles_ties(self.span) and narrow and low <= value <= high)

    def _in_floats(self, step: Step, operands: list[Interval]) -> Interval:
        """A Special has only its float implementation, so more digits help its arguments and not itself."""
        assert step.operation
        if any(log_width(operand) > 1e-15 for operand in operands):
            return _UNKNOWN
        arguments = [to_wide(low) for low, _ in operands]
        with wide.watching_range():
            value = step.operation(*arguments)
        return from_wide(value, LIBRARY * (1 + sum(0 if x.fits else abs(x.log) for x in (value, *arguments))))
