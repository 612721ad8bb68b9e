"""A running bound on the rounding error of each step, which is how cancellation is detected.

An error here bounds |ln(computed/true)|. It is a relative error while it is small, and infinite where even
the sign is in doubt. It stays one number for a whole sweep until a step makes it differ between settings.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from bounds.core.evaluate import wide
from bounds.core.evaluate.wide import Array, Wide

ROUNDING = 2.0**-52
LIBRARY = 16 * ROUNDING  # the error of a special function

# Upper estimates of |d ln f / d ln x|, from the first operand and the result. A user's Special counts as 1.
_CONDITION_NUMBERS: dict[str, Callable[[Wide, Wide], Array]] = {
    "exp": lambda x, f: np.where(f.log == -np.inf, 1.0, np.abs(x.value)),
    "expm1": lambda x, f: 1 + np.maximum(x.value, 0),
    "log": lambda x, f: 1 / np.abs(x.log),
    "log1p": lambda x, f: 1.0 if _is_nonnegative(x) else np.where(x.sign < 0, 1 / (1 + x.value), 1.0),
    "erfc": lambda x, f: np.where(f.log == -np.inf, 1.0, 1 + 2 * np.maximum(x.value, 0) ** 2),
    "loggamma": lambda x, f: np.where(x.sign < 0, np.inf, 2 + 20 * np.exp(-f.log)),
    "gamma": lambda x, f: np.where(x.sign < 0, np.inf, 20 + 2 * np.abs(f.log)),
    "factorial": lambda x, f: np.where(x.sign < 0, np.inf, 20 + 2 * np.abs(f.log)),
}
_AMPLIFY_THEIR_OWN_ROUNDING = ("loggamma", "gamma", "factorial")


def error_of(kind: str, operands: list[Wide], errors: list[Array], result: Wide) -> Array:
    """The error of one step, from those of its operands."""
    if kind in ("Abs", "Not"):
        return errors[0]
    if kind == "choose":
        return np.where(errors[0] > 0, np.inf, np.where(operands[0].value != 0, *errors[1:]))
    if kind in ("floor", "ceiling"):
        return _of_whole_part(operands[0], errors[0])
    if kind in ("min", "max", "less", "at_most"):
        return _of_comparison(kind, operands, errors)
    own: Array = ROUNDING
    if any(x.fits is not True for x in (result, *operands)):  # the step was done on logarithms
        in_logs = ~reduce(np.logical_and, [x.fits for x in (result, *operands)])
        errors = [e + in_logs * log_rounding(x) for x, e in zip(operands, errors, strict=True)]
        own = own + in_logs * log_rounding(result)
    error: Array = sum(errors)
    if kind == "multiply":
        return error + own
    if kind == "divide":  # a denominator may be infinite only because it overflowed
        overflowed = np.any(np.isinf(operands[1].value)) and operands[1].log == np.inf
        return np.where(overflowed, np.inf, error + own)
    if kind == "add":
        return _of_sum(operands, errors, result) + own
    if kind == "power":
        of_exponent = _times(np.expm1(errors[1]), np.abs(result.log)) if np.any(errors[1]) else 0.0
        amplified = _times(errors[0], np.abs(operands[1].value)) + of_exponent
        return np.where(np.isinf(operands[0].log) | (result.log == -np.inf), error, amplified) + own
    if kind == "zeta":
        s, start = operands[0].value, operands[1]
        of_power = _times(np.expm1(errors[0]), s * (np.abs(start.log) + 1 / np.abs(s - 1)) + 1)
        return of_power + _times(errors[1], s) + log_rounding(result) + LIBRARY
    if kind == "binomial":  # the library subtracts logarithms of factorials, unless one is far smaller
        n, k = operands[0], np.abs(operands[1].value)
        size = np.where(k < 20, k, np.minimum(n.value, 1e6 * k)) * (1 + np.abs(n.log))
        return np.where(n.sign < 0, np.inf, (np.expm1(error) + ROUNDING) * size + LIBRARY)
    if kind in _AMPLIFY_THEIR_OWN_ROUNDING:
        error = error + ROUNDING
    if kind not in _CONDITION_NUMBERS:
        return error + own + LIBRARY
    condition = _CONDITION_NUMBERS[kind](operands[0], result)
    if kind in ("log", "log1p"):
        return _from_relative(_times(error, condition)) + own
    return _times(np.expm1(error), condition) + own + LIBRARY


def is_exact(kind: str, operands: list[Wide], result: Wide) -> Array:
    """Where floats do not round a step: arithmetic among whole numbers and halves that are not too large."""
    if kind not in ("add", "multiply", "divide", "power"):
        return np.False_
    exact = [x.fits & (x.value % 0.5 == 0) & (np.abs(x.value) < 2**48) for x in (*operands, result)]
    if kind == "power":
        exact.append((operands[1].value % 1 == 0) | (operands[1].value == 0.5))
    return reduce(np.logical_and, exact)


def log_rounding(x: Wide) -> Array:
    """The error of a number that is stored as its logarithm."""
    return ROUNDING * np.where(np.isfinite(x.log), np.abs(x.log), 0.0)


def rounding_of(x: Wide) -> Array:
    return ROUNDING if x.fits is True else ROUNDING + ~x.fits * log_rounding(x)


def _is_nonnegative(x: Wide) -> bool:
    return x.fits is True and np.min(x.value, initial=0) >= 0


def _times(error: Array, gain: Array) -> Array:
    """No error stays none, even at an infinite gain."""
    return np.where(error == 0, 0.0, error * gain)


def _from_relative(change: Array) -> Array:
    return np.where(change < 0.5, change * (1 + change), np.inf)


def _of_sum(operands: list[Wide], errors: list[Array], result: Wide) -> Array:
    (a, b), worst = operands, np.maximum(*errors)
    if np.max(worst, initial=0) < 1e-13 and _is_nonnegative(a) and _is_nonnegative(b):
        return worst
    shares = [
        np.where((x.sign == 0) & (e < np.inf), 0.0, _times(-np.expm1(-e), np.exp(x.log - result.log + e)))
        for x, e in zip(operands, errors, strict=True)
    ]
    error = _from_relative(shares[0] + shares[1])
    return np.where(a.sign * b.sign >= 0, np.fmin(worst, error), error)


def _of_whole_part(x: Wide, error: Array) -> Array:
    gap = np.abs(x.value - np.rint(x.value))
    is_clear = gap > np.abs(x.value) * np.expm1(error + 4 * ROUNDING)
    certain = is_clear | ((gap == 0) & (error == 0)) | (x.log + error < -1)
    return np.where(certain, 0.0, np.where(x.log > 3 + error, error + 2 * np.exp(-x.log), np.inf))


def _of_comparison(kind: str, operands: list[Wide], errors: list[Array]) -> Array:
    (a, b), both = operands, errors[0] + errors[1]
    if kind in ("min", "max") and np.max(both, initial=0) < 1e-13:
        return np.maximum(*errors)
    margin = 2 * both + log_rounding(a) + log_rounding(b)
    apart = (both == 0) | ((both < np.inf) & ((a.sign != b.sign) | (np.abs(a.log - b.log) > margin)))
    if kind in ("less", "at_most"):
        return np.where(apart, 0.0, np.inf)
    first = wide.less(a, b) if kind == "min" else wide.less(b, a)
    return np.where(apart, np.where(first, *errors), np.maximum(*errors))
