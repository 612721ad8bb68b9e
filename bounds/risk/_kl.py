"""The inverse of the divergence between two coins."""

import numpy as np
from sympy import Min

from bounds.core import Special
from bounds.core.evaluate.wide import Array

_NEWTON_STEPS = 8
_ROUNDING_MARGIN = 1e-13
_LOG_SMALL = -100.0


def _tangent_gap(u: Array) -> Array:
    """u − ln(1 + u), by its series where the subtraction would cancel."""
    series = u * u * np.polyval([(-1) ** k / k for k in range(14, 1, -1)], u)
    return np.where(np.abs(u) < 0.05, series, u - np.log1p(u))


def _divergence(p: Array, rise: Array) -> Array:
    """kl(p ‖ p + rise), as two terms that are never negative."""
    heads = np.where(p > 1e-200 * rise, p * _tangent_gap(rise / p), rise)
    return heads + (1 - p) * _tangent_gap(-rise / (1 - p))


def _inverse(p: Array, budget: Array) -> Array:
    p = np.minimum(p, 1.0)
    with np.errstate(all="ignore"):
        # Both starts lie above the answer, and Newton's method on a convex function stays above it.
        surprise = np.where(p > 0, -p * np.log(p), 0.0)
        rise = np.minimum(
            np.sqrt(p * (1 - p)) * np.sqrt(2 * budget) + 2 * budget,
            -(1 - p) * np.expm1(-(budget + surprise) / (1 - p)),
        )
        for _ in range(_NEWTON_STEPS):
            step = (_divergence(p, rise) - budget) / rise * (p + rise) * (1 - p - rise)
            rise = np.where(np.isfinite(step), rise - step, rise)
        risk = np.where((p == 1) | (budget == np.inf), 1.0, (p + rise) * (1 + _ROUNDING_MARGIN))
    return np.where((p >= 0) & (budget >= 0), np.minimum(risk, 1.0), np.nan)


def _log_inverse(log_p: Array, log_budget: Array) -> Array:
    """Where both arguments are tiny, the inverse scales with them, so it is taken at a larger scale."""
    larger = np.maximum(log_p, log_budget)
    shift = np.where(np.isfinite(larger), np.minimum(larger - _LOG_SMALL, 0.0), 0.0)
    with np.errstate(all="ignore"):
        return shift + np.log(_inverse(np.exp(log_p - shift), np.exp(log_budget - shift)))


class kl_inverse(Special):
    """``kl_inverse(p, budget)`` is the largest r ≤ 1 with kl(p ‖ r) ≤ budget. It is 1 for p ≥ 1.

    It errs upward, by a relative 1e-13.
    """

    nargs = 2
    latex_name = r"\operatorname{kl}^{-1}"
    numeric = staticmethod(_inverse)
    in_logs = staticmethod(_log_inverse)
    same_order = staticmethod(lambda p, budget: Min(1, p + budget, evaluate=False))
