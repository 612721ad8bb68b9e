"""Each kind of step on mpmath's numbers: real, NaN where undefined, and never slow or out of memory."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import mpmath
from mpmath import inf, mpf, nan

_LARGEST_BITS = 8000  # e^x is computed for x below 2^8000


class TooLarge(ArithmeticError):
    """A number whose exponent has too many digits to write down."""


def bits_of(x: Any) -> int:
    """|log2 x|, roughly. It is 0 for zero, infinity and NaN."""
    return abs(mpmath.mag(x)) if x and mpmath.isfinite(x) else 0


def hidden_bits(kind: str, x: Any) -> Any:
    """How far down the digits lie that tell a function's value from the limit that it is near."""
    if kind in ("tanh", "zeta") or (kind == "expm1" and x < 0):
        return 3 * abs(x)
    return 2 * x * x if kind in ("erf", "erfc") else 0


def _within_reach(*numbers: Any) -> None:
    if any(abs(x) > 1 and bits_of(x) > _LARGEST_BITS for x in numbers):
        raise TooLarge


def exp(x: Any) -> Any:
    """e^x. Powers of two are taken out first, since mpmath is slow on large whole numbers."""
    _within_reach(x)
    if abs(x) < 1000 or not mpmath.isfinite(x):
        return mpmath.exp(x)
    with mpmath.extraprec(bits_of(x)):
        doublings = int(x / mpmath.ln2)
        rest = x - doublings * mpmath.ln2
    return mpmath.ldexp(mpmath.exp(rest), doublings)


def _expm1(x: Any) -> Any:
    return mpf(-1) if x < -mpmath.mp.prec else exp(x) if x > mpmath.mp.prec else mpmath.expm1(x)


def _divide(a: Any, b: Any) -> Any:
    return a / b if b else a * inf


def _power(base: Any, exponent: Any) -> Any:
    if base < 0 and not mpmath.isint(exponent):
        return nan
    if not base or not exponent or base == 1:
        return mpf(1) if base or not exponent else mpf(0) if exponent > 0 else inf
    if abs(exponent) < 2**16 and mpmath.isint(2 * exponent) and mpmath.isfinite(base):
        return base**exponent
    with mpmath.workprec(53):
        rough = exponent * mpmath.log(abs(base))
    _within_reach(rough)
    with mpmath.extraprec(bits_of(rough) if abs(rough) > 1 else 0):
        log = exponent * mpmath.log(abs(base))
    size = exp(log)
    return -size if base < 0 and not mpmath.isint(exponent / 2) else size


def _saturating(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: mpmath.sign(x) if abs(x) > mpmath.mp.prec else function(x)


def _affordable_bits(bits: int, *arguments: Any) -> int:
    """The series of Γ and ζ are slow at thousands of digits, unless their arguments are large too."""
    return min(bits, 1600 + 8 * max(map(bits_of, arguments)))


def _library(function: Callable[..., Any]) -> Callable[..., Any]:
    @lru_cache(maxsize=256)
    def at_precision(bits: int, *arguments: Any) -> Any:
        with mpmath.workprec(bits):
            try:
                value = function(*arguments)
            except ValueError:  # a pole
                return nan
        return value if isinstance(value, mpf) else nan

    def call(*arguments: Any) -> Any:
        if not all(map(mpmath.isfinite, arguments)):
            return nan
        if function is not _hurwitz:
            _within_reach(*arguments)
        return at_precision(_affordable_bits(mpmath.mp.prec, *arguments) + 20, *arguments)

    return call


def _binomial(n: Any, k: Any) -> Any:
    with mpmath.extraprec(bits_of(n) + bits_of(k)):  # so that n − k + 1 is exact
        return mpmath.binomial(n, k)


def _hurwitz(s: Any, a: Any) -> Any:
    """ζ(s, a): terms one by one, then Euler–Maclaurin. mpmath's own is slow, and not relatively accurate."""
    if s <= 1 or a <= 0:
        return nan
    total, small = mpf(0), mpmath.eps
    while a < mpmath.mp.prec / 4 + s:
        term = _power(a, -s)
        total, a = total + term, a + 1
        if term * (1 + a / (s - 1)) < small * total:
            return total
    term = _power(a, -s)
    total += term * (a / (s - 1) + 0.5)
    term, k = term * s / (2 * a), 2
    while abs(correction := mpmath.bernoulli(k) * term) > small * total:
        total += correction
        term, k = term * (s + k - 1) * (s + k) / ((k + 1) * (k + 2) * a * a), k + 2
    return total


def _all_bits(bits: int, *arguments: Any) -> int:
    return bits


FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., int] | None]] = {
    "add": (lambda a, b: a + b, _all_bits),
    "multiply": (lambda a, b: a * b, _all_bits),
    "divide": (_divide, _all_bits),
    "power": (_power, _all_bits),
    "exp": (exp, _all_bits),
    "expm1": (_expm1, _all_bits),
    "log": (lambda x: mpmath.log(x) if x >= 0 else nan, _all_bits),
    "log1p": (lambda x: mpmath.log1p(x) if x >= -1 else nan, _all_bits),
    "tanh": (_saturating(mpmath.tanh), _all_bits),
    "erf": (_saturating(_library(mpmath.erf)), _affordable_bits),
    "erfc": (_library(mpmath.erfc), _affordable_bits),
    "gamma": (_library(mpmath.gamma), _affordable_bits),
    "loggamma": (_library(mpmath.loggamma), _affordable_bits),
    "factorial": (_library(mpmath.factorial), _affordable_bits),
    "binomial": (_library(_binomial), _affordable_bits),
    "zeta": (_library(_hurwitz), _affordable_bits),
    "Abs": (abs, None),
    "min": (min, None),
    "max": (max, None),
    "floor": (mpmath.floor, None),
    "ceiling": (mpmath.ceil, None),
    "not": (lambda x: 1 - x, None),
}
"""Each function, and how many of its bits are right at a given precision. None means that it is exact."""
