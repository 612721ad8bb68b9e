"""Fit p and k in ln value ≈ p·t + k·ln t + c to a bound's logarithm at a few large t.

Each three neighbouring points give one estimate. The rate is exact if the estimates have converged.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import mpmath
import numpy as np

from bounds.core.evaluate.wide import Array


class Exponents(NamedTuple):
    """The power, the power of the logarithm, and whether they describe the rate exactly."""

    power: float
    log_power: float
    exact: bool

    def agrees_with(self, other: Exponents) -> bool:
        slack = 2e-3 if self.exact and other.exact else 0.1
        same_power = math.isclose(self.power, other.power, abs_tol=1e-8 if slack < 0.1 else 1e-3)
        return same_power and math.isclose(self.log_power, other.log_power, abs_tol=slack)


def fit_exponents(t: Array, logs: Array) -> Exponents | None:
    """Fit the exponents to four floats. None if the bound has no value there."""
    if np.isnan(logs).any():
        return None
    if abs(logs[-1]) > 1e6 * t[-1]:
        return Exponents(math.copysign(math.inf, logs[-1]), 0, True)
    if np.isinf(logs).any():
        return None
    with mpmath.workprec(100):
        estimates = _estimates(t.tolist(), logs.tolist())
    (_, earlier_k), (p, k) = np.array(estimates, dtype=float)
    log_power, drift = _snapped(k, 1e-3, 24), abs(k - earlier_k) / max(1, abs(p))
    # A k that converges slowly can seem converged, so one that is no simple fraction must drift less.
    if drift < (5e-4 if abs(Fraction(k).limit_denominator(24) - k) < 1e-3 else 2e-5):
        return Exponents(_snapped(p, max(1e-9, 1e-5 / t[0]), 1000), log_power, True)
    return _extrapolated(t.tolist(), estimates)


def fit_exponents_precisely(t: Sequence[int], logs: Sequence[Any]) -> Exponents:
    """Fit the exponents to five mpmath numbers, each right to 40 decimals."""
    if abs(logs[-1]) > 1e6 * mpmath.mpf(t[-1]) and abs(logs[-1] / t[-1]) > 1.5 * abs(logs[-2] / t[-2]):
        return Exponents(math.copysign(math.inf, mpmath.sign(logs[-1])), 0, True)
    estimates = _estimates(t, logs)
    (_, first_k), (_, second_k), (p, k) = estimates
    # The estimates converge fast despite lower-order terms, and slowly under a factor such as ln ln n.
    if abs(k - second_k) < max(1e-35, min(1e-12, abs(second_k - first_k) / 10)):
        return Exponents(_snapped(float(p), 1e-12, 1000), _snapped(float(k), 1e-9, 1000), True)
    return _extrapolated(t, estimates)


def _estimates(t: Sequence[Any], logs: Sequence[Any]) -> list[tuple[Any, Any]]:
    """(p, k) through each three neighbouring points."""
    rows = [[x, mpmath.log(x), 1] for x in t]
    fits = (mpmath.lu_solve(rows[i : i + 3], logs[i : i + 3]) for i in range(len(t) - 2))
    return [(p, k) for p, k, _ in fits]


def _extrapolated(t: Sequence[Any], estimates: list[tuple[Any, Any]]) -> Exponents:
    """Extrapolate estimates that have not converged, supposing an error like that of ln ln n, 1/ln t."""
    (earlier_p, earlier_k), (p, k) = estimates[-2:]
    ahead = mpmath.log(t[-3]) / mpmath.log(mpmath.mpf(t[-2]) / t[-3])
    if abs(p) - abs(earlier_p) > max(0.01, abs(p) / ahead / 4):
        return Exponents(math.copysign(math.inf, mpmath.sign(p)), 0, True)
    slack = 1e-9 + float((0.01 + 4 * abs(k - earlier_k)) / t[-3])  # what moves k moves p a little too
    power = _simplest_limit(float(p), float((p - earlier_p) * ahead), slack, 12)
    if abs(k) > 3 and abs(k) - abs(earlier_k) > abs(k) / ahead / 2:  # as in e^√(ln n)
        return Exponents(power, math.copysign(math.inf, mpmath.sign(k)), False)
    return Exponents(power, _simplest_limit(float(k), float((k - earlier_k) * ahead), 0.02, 6), False)


def _simplest_limit(x: float, to_go: float, slack: float, largest_denominator: int) -> float:
    """The simplest fraction near an estimate's expected limit, x + to_go, or else that limit rounded."""
    low, high = sorted((x, x + 1.5 * to_go))
    for denominator in range(1, largest_denominator + 1):
        nearest = Fraction(round((x + to_go) * denominator), denominator)
        if low - slack <= nearest <= high + slack:
            return _plain(nearest)
    return round(x + to_go, -math.floor(math.log10(slack + abs(to_go))))


def _snapped(x: float, tolerance: float, denominator: int) -> float:
    """The simple fraction within the tolerance of x, or else x to the digits that are known."""
    fraction = Fraction(x).limit_denominator(denominator)
    if abs(fraction - x) > tolerance:
        return round(float(x), -math.floor(math.log10(tolerance)))
    return _plain(fraction)


def _plain(fraction: Fraction) -> float:
    return int(fraction) if fraction.denominator == 1 else float(fraction)
