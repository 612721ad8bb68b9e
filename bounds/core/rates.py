"""How a bound scales with one keyword.

Evaluation works on logarithms, so the limit can simply be visited: at ln n of a hundred million, every
lower-order term is below rounding error. The exponents are read off there, with the free parameters at
their best, so no formula has to declare how its ε shrinks with n.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import sympy

from bounds.core.display import typeset
from bounds.core.wide import Array

_FAR = 1e8 * 4.0 ** np.arange(4)
# Where the keyword is an exponent, as the depth is in ln(1 + λ^L), the logarithm itself overflows far out.
_NEARER = 80 * 2.0 ** np.arange(4)


@dataclass(frozen=True)
class Rate:
    """A bound grows as ``x**power * ln(x)**log_power``. An infinite power is faster than any power.

    >>> import bounds
    >>> rate = bounds.approximation.pod_tail.rate("m_h", alpha=1.5)
    >>> rate
    Rate(power=-2, log_power=0)
    >>> print(rate)
    m_h^-2
    >>> print(rate.latex())
    m_{h}^{-2}
    """

    power: float
    log_power: float = 0
    variable: str = field(default="x", compare=False, repr=False)
    """The keyword."""
    toward_zero: bool = field(default=False, compare=False, repr=False)
    """Whether the limit is at zero, where the logarithm is ln(1/x)."""
    exact: bool = field(default=True, compare=False, repr=False)
    """False if a slower factor, such as ln ln x, is left over. The exponents are then approximate."""
    floor: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """Non-zero terms that do not move with the keyword, which the rate leaves out."""

    def latex(self) -> str:
        """The rate as LaTeX, which matplotlib can also set. A floor is not shown."""
        x = typeset(sympy.Symbol(self.variable))
        x = f"{{{x}}}" if "^" in x else x
        if math.isinf(self.power):
            return x + (r"^{\infty}" if self.power > 0 else r"^{-\infty}")
        logarithm = rf"\ln(1/{x})" if self.toward_zero else rf"\ln({x})"
        factors = [_raised(x, self.power, latex=True), _raised(logarithm, self.log_power, latex=True)]
        return ("" if self.exact else r"\approx ") + (r"\,".join(filter(None, factors)) or "1")

    def __str__(self) -> str:
        x = self.variable
        if math.isinf(self.power):
            grows = (self.power > 0) != self.toward_zero
            text = f"{'grows' if grows else 'vanishes'} faster than any power of {x}"
        else:
            logarithm = f"ln(1/{x})" if self.toward_zero else f"ln({x})"
            factors = [_raised(x, self.power), _raised(logarithm, self.log_power)]
            text = ("" if self.exact else "about ") + ("·".join(filter(None, factors)) or "constant")
        return f"{text}, above a floor ({', '.join(self.floor)})" if self.floor else text


def exponents(log_value: Callable[[Array], Array]) -> list[tuple[float, float, bool] | None]:
    """For each setting, (p, k, exact) such that ln value ≈ p·t + k·ln t + c at large t. None on failure.

    ``log_value`` maps t of shape (4, 1) to the bound's logarithm, of shape (4, settings).
    """
    far = log_value(_FAR[:, None])
    if np.isfinite(far).all():
        return [_read_off(_FAR, logs) for logs in far.T]
    nearer = log_value(_NEARER[:, None])
    return [
        _read_off(_FAR, logs) if np.isfinite(logs).all() else _read_off(_NEARER, fallback)
        for logs, fallback in zip(far.T, nearer.T, strict=True)
    ]


def _read_off(t: Array, logs: Array) -> tuple[float, float, bool] | None:
    if np.isnan(logs).any():
        return None
    if abs(logs[-1]) > 1e6 * t[-1]:
        return math.copysign(math.inf, logs[-1]), 0, True
    design = np.stack([t / t[-1], np.log(t / t[0]), np.ones(4)], axis=1)
    _, earlier_k, _ = np.linalg.solve(design[:3], logs[:3])
    scaled_p, k, _ = np.linalg.solve(design[1:], logs[1:])
    p = scaled_p / t[-1]
    if abs(k - earlier_k) < 5e-4 * max(1, abs(p)):
        return _simple(p, 1e-9, 1000), _simple(k, 1e-3, 24), True
    return _simple(p, 10 / t[-1] ** 2 + 1e-9, 12), _simple(k, 0.01, 4), False


def _simple(x: float, tolerance: float, denominator: int) -> float:
    """The simple fraction within the tolerance of x, or else x to the digits that are known."""
    fraction = Fraction(x).limit_denominator(denominator)
    if abs(fraction - x) > tolerance:
        return round(float(x), -math.floor(math.log10(tolerance)))
    return int(fraction) if fraction.denominator == 1 else float(fraction)


def _raised(base: str, exponent: float, *, latex: bool = False) -> str:
    if exponent in (0, 1):
        return base if exponent else ""
    fraction = Fraction(exponent).limit_denominator(48)
    is_fraction = fraction.denominator > 1 and float(fraction) == exponent
    shown = str(fraction) if is_fraction else f"{exponent:g}"
    if latex:
        return f"{base}^{{{shown}}}"
    return f"{base}^({shown})" if is_fraction else f"{base}^{shown}"
