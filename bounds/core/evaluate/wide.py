"""Arrays of numbers that cannot overflow.

Ordinary floats are used while they suffice, so that 49/49 is exactly 1 and large sweeps are fast. An
operation that leaves the float range is done again on signs and logarithms.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import mpmath
import numpy as np

Array = Any  # a numpy array or scalar
SignedLog = tuple[Array, Array]

LOG_RANGE = 700.0  # e^±700 is a float of full precision


class Wide:
    """Real numbers of any size. ``value`` is their nearest float: ±inf or 0 where they do not fit.

    An input with more digits than a float holds, such as 10**18 + 1, keeps its original in ``exact``.
    """

    __slots__ = ("_signed_log", "exact", "fits", "value")

    def __init__(self, value: Array, signed_log: SignedLog | None = None, fits: Array = True) -> None:
        self.value = value
        self.fits = fits
        self.exact: Array | None = None
        self._signed_log = signed_log

    @classmethod
    def from_log(cls, log: Array, sign: Array = 1.0) -> Wide:
        with np.errstate(all="ignore"):
            return cls.from_parts(sign * np.exp(log), sign, log)

    @classmethod
    def from_parts(cls, value: Array, sign: Array, log: Array) -> Wide:
        fits = np.abs(log) < LOG_RANGE
        if not fits.all():
            fits = fits | ~np.isfinite(log)
        if fits.all():
            return cls(value)
        return cls(value, (np.where(log == -np.inf, 0.0, sign), log), fits)

    @property
    def signed_log(self) -> SignedLog:
        """The signs, and the natural logarithms of the magnitudes."""
        if self._signed_log is None:
            with np.errstate(all="ignore"):
                self._signed_log = np.sign(self.value), np.log(np.abs(self.value))
        return self._signed_log

    @property
    def log(self) -> Array:
        return self.signed_log[1]

    @property
    def sign(self) -> Array:
        return self.signed_log[0]

    def rearranged(self, move: Callable[[Array], Array]) -> Wide:
        """The same numbers after indexing, reshaping or broadcasting."""
        if self.fits is True:
            moved = Wide(move(self.value))
        else:
            moved = Wide.from_parts(move(self.value), move(self.sign), move(self.log))
        if self.exact is not None:
            moved.exact = np.asarray(move(self.exact), dtype=object)
        return moved

    def __getitem__(self, index: Any) -> Wide:
        return self.rearranged(lambda part: part[index])

    def broadcast_to(self, shape: tuple[int, ...]) -> Wide:
        if np.shape(self.value) == shape:
            return self
        return self.rearranged(lambda part: np.broadcast_to(part, shape))


Operation = Callable[..., Wide]
Interval = tuple[Wide, Wide]
NAN, ZERO = Wide(np.float64("nan")), Wide(np.float64(0))


def from_number(x: Any) -> Wide:
    """An integer, fraction, decimal, or number of sympy or mpmath, which may lie past the float range."""
    with mpmath.workprec(64):
        precise = mpmath.mpmathify(x)
        log = mpmath.log(abs(precise))
    if abs(log) < LOG_RANGE or not mpmath.isfinite(log):
        return Wide(np.float64(x))
    return Wide.from_log(np.maximum(float(log), -1e308), np.float64(mpmath.sign(precise)))


def from_numbers(numbers: Iterable[Any]) -> Wide:
    """Several numbers such as `from_number` takes, as one row."""
    return concatenate([Wide(np.empty(0)), *(from_number(x).broadcast_to((1,)) for x in numbers)])


def watching_range() -> AbstractContextManager[Any]:
    """Make overflow and underflow raise, which tells an operation to switch to logarithms."""
    return np.errstate(over="raise", under="raise", divide="ignore", invalid="ignore")


def operation(in_floats: Callable[..., Array], in_logs: Callable[..., SignedLog]) -> Operation:
    """An operation on Wide numbers, from its two implementations."""

    def apply(*operands: Wide) -> Wide:
        values = [operand.value for operand in operands]
        if all(operand.fits is True for operand in operands):
            try:
                return Wide(in_floats(*values))
            except FloatingPointError:
                pass
        with np.errstate(all="ignore"):
            sign, log = in_logs(*operands)
            # Entries that fit keep their float result, whatever their neighbours needed.
            exact = (np.abs(log) < LOG_RANGE) | (log == -np.inf)
            for operand in operands:
                exact = exact & operand.fits
            value = sign * np.exp(log)
            if exact.any():
                value = np.where(exact, in_floats(*values), value)
                log = np.where(exact, np.log(np.abs(value)), log)
                sign = np.where(exact, np.sign(value), sign)
            return Wide.from_parts(value, sign, log)

    return apply


def where(condition: Array, yes: Wide, no: Wide) -> Wide:
    value = np.where(condition, yes.value, no.value)
    if yes.fits is True and no.fits is True:
        return Wide(value)
    return Wide.from_parts(
        value, np.where(condition, yes.sign, no.sign), np.where(condition, yes.log, no.log)
    )


def concatenate(parts: list[Wide]) -> Wide:
    value = np.concatenate([part.value for part in parts])
    if all(part.fits is True for part in parts):
        return Wide(value)
    signs, logs = zip(*(part.signed_log for part in parts), strict=True)
    return Wide.from_parts(value, np.concatenate(signs), np.concatenate(logs))


def less(a: Wide, b: Wide) -> Array:
    """a < b. False where either is NaN."""
    if a.fits is True and b.fits is True:
        return a.value < b.value
    with np.errstate(all="ignore"):
        by_logs = np.where(a.sign == b.sign, a.sign * (a.log - b.log) < 0, a.sign < b.sign)
    return np.where(a.fits & b.fits, a.value < b.value, by_logs)


def at_most(a: Wide, b: Wide) -> Array:
    """a ≤ b. False where either is NaN."""
    return ~(less(b, a) | np.isnan(a.value) | np.isnan(b.value))


def minimum(a: Wide, b: Wide) -> Wide:
    return where(less(a, b) | np.isnan(a.value), a, b)


def maximum(a: Wide, b: Wide) -> Wide:
    return where(less(b, a) | np.isnan(a.value), a, b)


def _add_logs(a: Wide, b: Wide) -> SignedLog:
    larger = np.maximum(a.log, b.log)
    ratio = np.where(np.isinf(larger), 0.0, np.exp(np.minimum(a.log, b.log) - larger))
    opposed = a.sign * b.sign
    undefined = (opposed < 0) & (a.log == np.inf) & (b.log == np.inf)
    log = np.where(undefined, np.nan, larger + np.log1p(opposed * ratio))
    return np.where(a.log >= b.log, a.sign, b.sign), log


def _power_logs(base: Wide, exponent: Wide) -> SignedLog:
    log = np.where((base.log == 0) | (exponent.sign == 0), 0.0, exponent.value * base.log)
    sign = np.where(base.sign < 0, np.power(-1.0, exponent.value), 1.0)
    return sign, np.where(np.isnan(sign), np.nan, log)


def _log_logs(x: Wide) -> SignedLog:
    return Wide(np.where(x.sign < 0, np.nan, x.log)).signed_log


def _like_identity_near_zero(function: Callable[[Array], Array], large: Callable[[Wide], Array]) -> Operation:
    """An f with f(x) ≈ x for tiny x. ``large`` gives ln f for x above 700."""

    def in_logs(x: Wide) -> SignedLog:
        sign, log = Wide(function(x.value)).signed_log
        tiny = x.log < -LOG_RANGE / 2
        log = np.where(tiny, x.log, np.where(x.value > LOG_RANGE, large(x), log))
        return np.where(tiny, x.sign, sign), log

    return operation(function, in_logs)


def _rounding(function: Callable[[Array], Array]) -> Operation:
    def in_floats(x: Array) -> Array:
        # ln 8/ln 2 must count as 3 on whichever side its last bits fall.
        nearest = np.rint(x)
        return np.where(
            np.abs(x - nearest) <= 4 * np.spacing(np.abs(nearest)) * (nearest != 0), nearest, function(x)
        )

    def in_logs(x: Wide) -> SignedLog:
        sign, log = Wide(in_floats(np.where(x.log < -LOG_RANGE, x.sign / 2, x.value))).signed_log
        return sign, np.where(x.log >= LOG_RANGE, x.log, log)

    return operation(in_floats, in_logs)


add = operation(np.add, _add_logs)
multiply = operation(np.multiply, lambda a, b: (a.sign * b.sign, a.log + b.log))
divide = operation(np.divide, lambda a, b: (a.sign * np.where(b.sign == 0, 1.0, b.sign), a.log - b.log))
power = operation(np.power, _power_logs)
absolute = operation(np.abs, lambda x: (np.abs(x.sign), x.log))
exp = operation(np.exp, lambda x: (np.ones_like(x.value), x.value))
log = operation(np.log, _log_logs)
log1p = _like_identity_near_zero(np.log1p, lambda x: np.log(np.logaddexp(0.0, x.log)))
expm1 = _like_identity_near_zero(np.expm1, lambda x: x.value)
tanh = _like_identity_near_zero(np.tanh, lambda x: 0.0)
floor = _rounding(np.floor)
ceiling = _rounding(np.ceil)


def show(x: Wide, digits: int = 6) -> str:
    """One number as text, such as ``3.2e+4005``."""
    if np.all(x.fits):
        return f"{float(x.value):.{digits}g}"
    log10 = float(x.log) / math.log(10)
    sign = "-" if x.sign < 0 else ""
    if abs(log10) > 1e9:  # the logarithm no longer holds the leading digits
        return f"{sign}10^({log10:.{digits}g})"
    exponent = math.floor(log10)
    mantissa, _, carry = f"{10 ** (log10 - exponent):.{digits - 1}e}".partition("e")
    return f"{sign}{float(mantissa):.{digits}g}e{exponent + int(carry):+d}"
