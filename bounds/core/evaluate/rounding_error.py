"""How much of a value floating point may have lost, worked out beside the value itself.

An error here is a bound on |ln(computed/true)|: a relative error while it is small, and infinite where even
the sign is in doubt. A zero with a finite error is truly zero. Errors stay single numbers, which are cheap,
until a step makes them differ between settings.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from bounds.core.evaluate import wide
from bounds.core.evaluate.program import Slot, State, Step
from bounds.core.evaluate.wide import Array, Wide

ROUNDING = 2.0**-52
LIBRARY = 16 * ROUNDING  # what a special function is trusted to
_NEGLIGIBLE = 1e-13
_NO_ROUNDING = ("min", "max", "Abs", "choose", "not", "less", "at_most", "floor", "ceiling")


class Errors:
    """The error of each step that ``targets`` rest on.

    A ``careful`` pass is slower. It also knows which steps were exact, such as sums of whole numbers.
    ``settled`` has the errors of steps that were redone in higher precision.
    """

    def __init__(
        self, state: State, targets: Sequence[Slot], settled: Mapping[Slot, Array], *, careful: bool
    ) -> None:
        self.state, self.steps, self.careful = state, state.program.steps, careful
        self.of = dict(settled)
        self.cancelled: Array = np.False_  # where some sum lost every digit
        known = state.inputs.keys()
        with np.errstate(all="ignore"):
            for target in targets:
                for slot in state.program.plan(target):
                    if slot not in self.of and self.steps[slot].needs <= known:
                        error = self._error(slot)
                        self.of[slot] = np.fmin(error, np.inf)  # NaN counts as infinite

    def beyond(self, slot: Slot, tolerance: float) -> Array:
        """Where the error is above the tolerance, which grows with the logarithm of the value."""
        error, value = self.of[slot], self.state[slot]
        if np.max(error, initial=0) <= tolerance:
            return np.False_
        allowed = tolerance + 1e-12 * np.where(np.isfinite(value.log), np.abs(value.log), 0)
        # An undefined or infinite value is simply that, unless it came from a sum that cancelled.
        return np.where(value.log < np.inf, error > allowed, self.cancelled & (error == np.inf))

    def _error(self, slot: Slot) -> Array:
        step, result = self.steps[slot], self.state[slot]
        if step.kind == "input":
            return 0.0 if result.exact is None else rounding_of(result)
        if step.constant is not None:
            is_exact = step.constant.is_Rational and step.constant.q in (1, 2) and abs(result.value) < 2**51
            return 0.0 if is_exact or np.isinf(result.log) else rounding_of(result)
        if step.kind == "integral":
            return self._from_ends(*step.operands[1:]) + 8 * rounding_of(result)
        operands, errors = [self.state[x] for x in step.operands], [self.of[x] for x in step.operands]
        if step.kind in _NO_ROUNDING:
            return self._selected(step.kind, operands, errors, result)
        own: Array = ROUNDING
        if any(x.fits is not True for x in (result, *operands)):
            in_logs = ~reduce(np.logical_and, [x.fits for x in (result, *operands)])
            errors = [e + in_logs * _log_rounding(x) for x, e in zip(operands, errors, strict=True)]
            own = own + in_logs * _log_rounding(result)
        error = _carried(step.kind, operands, errors, result) + own
        if self.careful:
            error = np.where(self._is_exact(step, operands, errors, result), 0.0, error)
        if step.kind == "add" and np.any(lost := error > 0.5):
            self.cancelled = self.cancelled | lost
        return error

    def _from_ends(self, low: Slot, high: Slot) -> Array:
        """An integral's error from its ends, which grows as they close in, as n and n + 1 do."""
        error, (a, b) = self.of[low] + self.of[high], (self.state[low], self.state[high])
        program = self.state.program
        if program.searched & (program.needs(low) | program.needs(high)):  # a search may empty the range
            return error
        width = np.abs(b.log - a.log)
        absorbed = "add" in (self.steps[low].kind, self.steps[high].kind)
        narrow = _from_relative((error + _log_rounding(a) + _log_rounding(b)) / width)
        return error + np.where(width > 0, narrow, np.where(absorbed & (error > 0), np.inf, 0.0))

    def _selected(self, kind: str, operands: list[Wide], errors: list[Array], result: Wide) -> Array:
        """The error of a step that only picks among numbers, and may have picked wrongly."""
        if kind in ("Abs", "not"):
            return errors[0]
        if kind == "choose":
            return np.where(errors[0] > 0, np.inf, np.where(operands[0].value != 0, *errors[1:]))
        if kind in ("floor", "ceiling"):
            (x,), (error,) = operands, errors
            reach = np.abs(x.value) * np.expm1(error + 4 * ROUNDING)
            gap = np.abs(x.value - np.rint(x.value))
            certain = (gap > reach) | ((gap == 0) & (error == 0)) | (x.log + error < -1)
            return np.where(certain, 0.0, np.where(x.log > 3 + error, error + 2 * np.exp(-x.log), np.inf))
        (a, b), both = operands, errors[0] + errors[1]
        if kind in ("min", "max") and not self.careful and np.max(both, initial=0) < _NEGLIGIBLE:
            return np.maximum(*errors)
        margin = 2 * both + _log_rounding(a) + _log_rounding(b)
        apart = (both == 0) | ((both < np.inf) & ((a.sign != b.sign) | (np.abs(a.log - b.log) > margin)))
        if kind in ("less", "at_most"):
            return np.where(apart, 0.0, np.inf)
        first = wide.less(a, b) if kind == "min" else wide.less(b, a)
        return np.where(apart, np.where(first, *errors), np.maximum(*errors))

    def _is_exact(self, step: Step, operands: list[Wide], errors: list[Array], result: Wide) -> Array:
        if step.kind not in ("add", "multiply", "divide", "power"):
            return np.False_
        values = [x.value for x in (*operands, result)]
        first, second, last = values
        whole = [(x == np.rint(x)) & (np.abs(x) < 2**53) for x in values]
        exact = reduce(np.logical_and, whole)
        if step.kind == "add":
            exact = (last - first == second) & (last - second == first) & operands[0].fits & operands[1].fits
        elif step.kind == "power":
            exact = (exact & (second >= 0)) | (whole[0] & whole[2] & (second == 0.5) & (last * last == first))
        else:  # a power of two changes no digit
            scales = values[:2] if step.kind == "multiply" else values[1:2]
            exact = exact | reduce(np.logical_or, [np.abs(np.frexp(x)[0]) == 0.5 for x in scales])
        exact = exact & (errors[0] == 0) & (errors[1] == 0) & result.fits
        if step.kind == "add":
            for a, b in (step.operands, step.operands[::-1]):
                sign, *rest = self.steps[b].operands or (b,)
                if self.steps[b].kind == "multiply" and self.steps[sign].constant == -1:
                    exact = exact | self._twins(a, *rest, depth=4)
        return exact

    def _twins(self, a: Slot, b: Slot, *, depth: int) -> Array:
        """Where two steps are the same function of the same numbers, so that a − b is exactly zero."""
        if a == b:
            return np.True_
        first, second, x, y = self.steps[a], self.steps[b], self.state[a], self.state[b]
        same = (self.of[a] == 0) & (self.of[b] == 0) & (x.value == y.value) & x.fits & y.fits
        if depth and first.operation and first.operands and first.operation is second.operation:
            pairs = zip(first.operands, second.operands, strict=True)
            same = same | reduce(np.logical_and, [self._twins(*pair, depth=depth - 1) for pair in pairs])
        return same


def _log_rounding(x: Wide) -> Array:
    return ROUNDING * np.where(np.isfinite(x.log), np.abs(x.log), 0.0)


def rounding_of(x: Wide) -> Array:
    return ROUNDING if x.fits is True else ROUNDING + ~x.fits * _log_rounding(x)


def _times(error: Array, gain: Array) -> Array:
    """An operand's error as it reaches the result. No error stays none, even at an infinite gain."""
    return np.where(error == 0, 0.0, error * gain)


def _from_relative(change: Array) -> Array:
    return np.where(change < 0.5, change * (1 + change), np.inf)


def _carried(kind: str, operands: list[Wide], errors: list[Array], result: Wide) -> Array:
    """What the operands' errors become in the result."""
    x, error = operands[0], errors[0]
    if kind == "multiply":
        return error + errors[1]
    if kind == "divide":  # a denominator may be infinite only because it overflowed
        overflowed = np.any(np.isinf(operands[1].value)) and operands[1].log == np.inf
        return np.where(overflowed, np.inf, error + errors[1]) if np.any(overflowed) else error + errors[1]
    if kind == "add":
        return _through_sum(operands, errors, result)
    if kind == "power":
        exponent_error = _times(np.expm1(errors[1]), np.abs(result.log)) if np.any(errors[1]) else 0.0
        base_error = _times(error, np.abs(operands[1].value))
        return np.where(
            np.isinf(x.log) | (result.log == -np.inf), error + errors[1], base_error + exponent_error
        )
    if kind == "exp":
        return np.where(result.log == -np.inf, error, _times(np.expm1(error), np.abs(x.value)))
    if kind == "expm1":
        return _times(np.expm1(error), 1 + np.maximum(x.value, 0))
    if kind == "log":
        return _from_relative(_times(error, 1 / np.abs(x.log)))
    if kind == "log1p":
        if x.fits is True and np.min(x.value, initial=0) >= 0:
            return error
        above = np.where(x.log > 2 + error, 2 * error / x.log, error)
        return np.where(x.sign < 0, _from_relative(_times(error, 1 / (1 + x.value))), above)
    if kind in ("tanh", "erf"):
        return np.where(x.log > 4 + error, 0.0, error) + LIBRARY
    return _through_library(kind, operands, errors, result) + LIBRARY


def _through_sum(operands: list[Wide], errors: list[Array], result: Wide) -> Array:
    (a, b), worst = operands, np.maximum(*errors)
    if np.max(worst, initial=0) < _NEGLIGIBLE and all(
        x.fits is True and np.min(x.value, initial=0) >= 0 for x in operands
    ):
        return worst
    shares = [
        np.where((x.sign == 0) & (e < np.inf), 0.0, _times(-np.expm1(-e), np.exp(x.log - result.log + e)))
        for x, e in zip(operands, errors, strict=True)
    ]
    error = _from_relative(shares[0] + shares[1])
    return np.where(
        np.isnan(result.value), np.nan, np.where(a.sign * b.sign >= 0, np.fmin(worst, error), error)
    )


def _through_library(kind: str, operands: list[Wide], errors: list[Array], result: Wide) -> Array:
    """By each function's condition number. That of a user's Special is taken to be 1."""
    x, error = operands[0], errors[0]
    if kind == "erfc":
        return _times(np.expm1(error), 1 + 2 * np.maximum(x.value, 0) ** 2)
    if kind == "zeta":
        s, start = x.value, operands[1]
        gain = s * (np.abs(start.log) + 1 / (s - 1)) + 1
        return _times(np.expm1(error), gain) + _times(errors[1], s) + _log_rounding(result)
    if kind == "binomial":  # the library subtracts logarithms of factorials, unless one is far smaller
        k = np.abs(operands[1].value)
        size = np.where(k < 20, k, np.minimum(np.abs(x.value), 1e6 * k)) * (1 + np.abs(x.log))
        return np.where(x.sign < 0, np.inf, (np.expm1(error + errors[1]) + ROUNDING) * size)
    if kind == "loggamma":
        gain = np.where(x.log > 2, 2.0, 20 * np.exp(-result.log))
        return np.where(x.sign < 0, np.inf, _from_relative((error + ROUNDING) * gain))
    if kind in ("gamma", "factorial"):
        gain = 2 + np.abs(x.value) * (1 + np.abs(x.log))
        return np.where(x.sign < 0, np.inf, np.expm1(error + ROUNDING) * np.fmax(gain, 2))
    return sum(errors)
