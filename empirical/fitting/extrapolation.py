"""Extrapolate a falling curve by a few simple rules, weighted by their errors in backtests.

Everything here is in logarithms: ``heights`` is ln y against ``logs``, which is ln x in ascending order.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import stdtrit

from empirical.fitting.forms import Curve
from empirical.fitting.options import Options
from empirical.fitting.sample import Sample
from empirical.fitting.solver import solve

LEAST_SIZES = 3
TESTED_REACH = 4.0
"""A backtest forecasts up to this many times its last size."""

_BACKTESTS = 8
_DOUBLING = np.log(2)
_FURTHEST_BACK = 5 * _DOUBLING
_DEGREES_PER_DOUBLING = 1.5
_SHARE_OF_CHANGE = 0.4
_STEPS = 12
_ROUNDING = 1e-9

Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _power_law(
    logs: np.ndarray, heights: np.ndarray, at: np.ndarray, *, form: str, recency: int
) -> np.ndarray:
    """A power law fitted with the weights (x / last x)^``recency``."""
    sizes, wanted = (np.exp(values - logs[-1])[:, None] for values in (logs, at))
    curve = Curve(Options(form), sizes, np.ones(1))
    curve.centres = np.ones(1)  # the last size, which weighs most
    cells = Sample.of_points(sizes, heights - heights[-1], sizes[:, 0] ** recency)
    parameters = solve(curve, cells, steps=_STEPS)
    change = np.log(curve.values(parameters, wanted))
    # A term that grows out of a floor can be as steep as the last point's noise makes it.
    usable = np.isfinite(change).all() and not (curve.fits_floor and parameters[0] < 0)
    return heights[-1] + (change if usable else np.zeros(len(at)))


def _last_value(logs: np.ndarray, heights: np.ndarray, at: np.ndarray) -> np.ndarray:
    return np.full(len(at), heights[-1])


_WHOLE_CURVE, *_FLOORED = (partial(_power_law, form="power-floor", recency=power) for power in range(4))
_RECENT: tuple[Rule, ...] = (*_FLOORED, partial(_power_law, form="power", recency=3), _last_value)


def extrapolate(
    logs: np.ndarray, heights: np.ndarray, at: np.ndarray, *, power_law: bool
) -> tuple[np.ndarray, np.ndarray, int]:
    """The heights at ``at``, the half-widths of their 95% intervals, and the number of backtests.

    A curve that is a ``power_law`` with a floor throughout is also fitted whole, to average its noise.
    """
    rules: Sequence[Rule] = (*_RECENT, _WHOLE_CURVE) if power_law else _RECENT
    forecasts = np.array([rule(logs, heights, at) for rule in rules])
    origins = _origins(logs)
    if not len(origins):
        # With no backtest to expose it, the last value would only drag the forecast back.
        return forecasts[: _RECENT.index(_last_value)].mean(0), np.full(len(at), np.inf), 0
    errors = [_backtest(rules, logs, heights, origin) for origin in origins]

    def mean_square(weights: np.ndarray) -> np.ndarray:
        return np.mean([np.mean((weights @ one) ** 2, axis=-1) for one in errors], axis=0) + _ROUNDING**2

    def blend(mixtures: np.ndarray) -> np.ndarray:
        return np.average(mixtures, axis=0, weights=1 / mean_square(mixtures))

    # On real curves the rules' errors cancel in their plain mean. On clean ones a single rule is right.
    recent, whole = np.split(np.eye(len(rules)), [len(_RECENT)])
    weights = blend(np.array([recent.mean(0), blend(recent), *whole]))
    # Backtests that start close together err together, so only a few in each doubling count.
    degrees = np.clip(_DEGREES_PER_DOUBLING * (logs[-1] - logs[origins[0]]) / _DOUBLING, 1, len(origins))
    half = stdtrit(degrees, 0.975) * np.sqrt(mean_square(weights)) * _growth(at - logs[-1])
    ahead = weights @ forecasts
    if not power_law:
        # Backtests can be right by luck, and a curve that follows no law may bend in a new way.
        half = np.hypot(half, _SHARE_OF_CHANGE * (ahead - heights[-1]))
    return ahead, half, len(origins)


def _backtest(rules: Sequence[Rule], logs: np.ndarray, heights: np.ndarray, origin: int) -> np.ndarray:
    """Each rule's errors on the points after ``origin``, which it has not seen, per unit of growth."""
    seen = slice(origin + 1)
    reach = np.searchsorted(logs, logs[origin] + np.log(TESTED_REACH) + _ROUNDING)
    later = slice(origin + 1, max(int(reach), origin + 2))
    missed = np.array([rule(logs[seen], heights[seen], logs[later]) for rule in rules]) - heights[later]
    return missed / _growth(logs[later] - logs[origin])


def _origins(logs: np.ndarray) -> np.ndarray:
    """The index of each backtest's last training point. They are evenly spread over the upper half."""
    back = np.linspace(0, min(np.ptp(logs) / 2, _FURTHEST_BACK), _BACKTESTS + 1)[1:]
    origins = np.searchsorted(logs, logs[-1] - back + _ROUNDING, side="right") - 1
    return np.unique(origins[(origins >= LEAST_SIZES - 1) & (origins < len(logs) - 1)])


def _growth(distance: np.ndarray) -> np.ndarray:
    """How an error grows with the distance in ln x: a wrong slope adds to noise that is there at once."""
    return _DOUBLING / 2 + distance
