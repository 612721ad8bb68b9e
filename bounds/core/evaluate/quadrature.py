"""Adaptive quadrature of a non-negative function, in t = ln x, with an estimate of its error.

It works on logarithms and on many settings at once, which scipy's routines cannot: a rate needs integrals far
past the float range, and a search needs thousands of them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bounds.core.evaluate import wide
from bounds.core.evaluate.wide import Array, Interval, Wide

# The value is that of 8-point Gauss–Legendre. The check is 5-point Gauss–Lobatto, which sees a panel's ends.
_GAUSS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(8)
_POSITIONS = (np.concatenate([_GAUSS, [-((3 / 7) ** 0.5), 0, (3 / 7) ** 0.5, -1, 1]]) + 1) / 2
_LOBATTO_WEIGHTS = np.array([49 / 90, 32 / 45, 49 / 90, 1 / 10, 1 / 10])
_PANELS = 12  # at first, on each half of the range
_SPLIT, _PARTS = 3, 4  # a round cuts this many panels, each into this many parts
_ROUNDS, _ROUNDS_FOR_PEAKS = 64, 24
_WORST_ERROR = 1e-3  # relative: an integral that stays less certain is NaN
_ROUNDING = 1e-13  # relative: two rules that agree still share their rounding
_FARTHEST = 1e9  # in t, toward an open end

NODES = 2 * _PANELS * len(_POSITIONS)


class Integrand(NamedTuple):
    """A function to integrate. Its callables take arrays of shape (points, *settings)."""

    at: Callable[[Wide], Wide]
    log_scale: Callable[[], Array]
    """The largest |ln c| of its constants, which sets how far an open end is first taken."""
    highest: Callable[[Wide, Wide], Wide] | None = None
    """An upper bound on it between two points, which reveals a peak that lies between the nodes."""
    tolerance: float = 1e-2


def integrate(f: Integrand, low: Wide, high: Wide, shape: tuple[int, ...]) -> Interval:
    """The integral less and plus its error: infinite if it diverges, and NaN if it cannot be computed."""

    def log_of_side(side: float, near: Wide, far: Wide) -> Array:
        start, stop = (np.broadcast_to(np.where(x.sign == side, x.log, -np.inf), shape) for x in (near, far))
        return _log_integral(f, side, start, stop) if np.any(start < stop) else np.full((2, *shape), -np.inf)

    with np.errstate(all="ignore"):
        logs = np.logaddexp(log_of_side(1.0, low, high), log_of_side(-1.0, high, low))
        least, most = np.where(wide.at_most(low, high), logs, np.nan)
    return Wide.from_log(least), Wide.from_log(most)


def _log_integral(f: Integrand, side: float, start: Array, stop: Array) -> Array:
    """ln of both ends of the integral over x = side·e^t. An open range grows until its tail is negligible."""
    empty, from_zero, to_infinity = ~(start < stop), start == -np.inf, stop == np.inf
    start, stop = np.where(empty, 0.0, start), np.where(empty, 0.0, stop)
    open_ends = np.array([from_zero, to_infinity]) & ~empty
    if not open_ends.any():
        return np.where(empty, -np.inf, _adaptive(f, side, start, stop))
    finite_end = np.where(from_zero, np.where(to_infinity, 0.0, stop), start)
    reach = 40 + 2 * np.minimum(np.maximum(f.log_scale(), np.abs(finite_end)), 100 * _FARTHEST)
    while True:
        ends = np.where(open_ends, [-reach, reach], [start, stop])
        least, body = _adaptive(f, side, *ends)
        # The tail is taken to fall as a power of t, which is slower than any power of x.
        points = np.concatenate([ends, ends * 0.75])
        outer, inner = np.split(_log_heights(f, side, points) + points, 2)
        power = (inner - outer) / np.log(1 / 0.75)
        tails = np.where(power > 1.001, outer + np.log(reach / (power - 1)), np.inf)
        tail = np.logaddexp.reduce(np.where(open_ends & (outer != -np.inf), tails, -np.inf))
        unfinished = (tail > body + np.log(f.tolerance)) & (reach < _FARTHEST)
        if not unfinished.any():
            diverges = tail > body + np.log(max(f.tolerance, _WORST_ERROR))
            return np.where(empty, -np.inf, np.where(diverges, np.inf, [least, np.logaddexp(body, tail)]))
        reach = np.where(unfinished, 16 * reach, reach)


def _adaptive(f: Integrand, side: float, start: Array, stop: Array) -> Array:
    """Cut the panels with the largest errors until their sum is small. No setting affects another."""
    # Panels widen away from both ends, as an entropy integral has its mass at one end or spread evenly in t.
    # The layout is fixed within 1000 of an end, or `rate` would mistake its changing error for a slope.
    half = (stop - start) / 2
    depths = np.expm1(np.multiply.outer(np.linspace(0, 1, _PANELS + 1), np.log1p(np.minimum(half, 1000))))
    depths[-1] = half
    edges = np.concatenate([start + depths, (stop - depths)[-2::-1]])
    panels = _measured(f, side, edges[:-1], edges[1:])
    for rounds in range(_ROUNDS + 1):
        left, right, values, errors, peaks = panels
        doubts = np.maximum(errors, peaks) if rounds < _ROUNDS_FOR_PEAKS else errors
        doubts = np.where(right - left > 1e-11 * np.maximum(1, np.abs(left)), doubts, -np.inf)
        total = _log_sum(values)
        unfinished = _log_sum(doubts) > total + np.log(f.tolerance)
        if not unfinished.any() or rounds == _ROUNDS:
            break
        worst = np.argsort(doubts, axis=0, kind="stable")[None, -_SPLIT:]
        chosen = np.take_along_axis(panels, worst, axis=1)
        is_cut = unfinished & (np.take_along_axis(doubts, worst[0], axis=0) > -np.inf)
        np.put_along_axis(panels[2:], worst, np.where(is_cut, -np.inf, chosen[2:]), axis=1)
        edges = chosen[0] + np.multiply.outer(np.linspace(0, 1, _PARTS + 1), chosen[1] - chosen[0])
        parts = _measured(f, side, np.concatenate(edges[:-1]), np.concatenate(edges[1:]))
        parts[2:] = np.where(np.concatenate([is_cut] * _PARTS), parts[2:], -np.inf)
        panels = np.concatenate([panels, parts], axis=1)
    error = np.where(np.isinf(total), 0.0, np.exp(_log_sum(errors) - total) + _ROUNDING)
    # A logarithm this large has no digits left for an error, so only a peak can show that it is wrong.
    has_missed_peak = (total < -1e12) & (_log_sum(peaks) > total * (1 - 1e-6))
    is_uncertain = has_missed_peak | ((error > max(2 * f.tolerance, _WORST_ERROR)) & (np.abs(total) < 1e12))
    return np.where(is_uncertain, np.nan, total + np.log1p([-np.minimum(error, _WORST_ERROR), error]))


def _measured(f: Integrand, side: float, left: Array, right: Array) -> Array:
    """Each panel's ends, and the logarithms of its integral, its error, and what an unseen peak could add."""
    nodes = left + np.multiply.outer(_POSITIONS, right - left)
    heights = _log_heights(f, side, np.concatenate(nodes)).reshape(nodes.shape)
    heights[-2:] = np.where(heights[-2:] < np.inf, heights[-2:], -np.inf)  # an end may be a singularity
    logs = heights + nodes
    top = logs.max(axis=0)
    scaled = np.exp(logs - np.where(np.isfinite(top), top, 0))
    value = np.tensordot(_GAUSS_WEIGHTS, scaled[: len(_GAUSS)], 1)
    check = np.tensordot(_LOBATTO_WEIGHTS, scaled[len(_GAUSS) :], 1)
    unit = top + np.log((right - left) / 2)
    peak = np.full(top.shape, -np.inf)
    if f.highest:
        ceiling = f.highest(Wide.from_log(left, side), Wide.from_log(right, side)).log
        is_unseen = (ceiling > heights.max(axis=0) + 0.1) & (ceiling < np.inf)
        peak = np.where(is_unseen, ceiling + right + np.log(right - left), peak)
    return np.array([left, right, unit + np.log(value), unit + np.log(np.abs(value - check)), peak])


def _log_heights(f: Integrand, side: float, t: Array) -> Array:
    heights = f.at(Wide.from_log(t, side)).broadcast_to(t.shape)
    return np.where(heights.sign < 0, np.nan, heights.log)


def _log_sum(logs: Array) -> Array:
    top = logs.max(axis=0)
    return np.where(np.isfinite(top), top + np.log(np.exp(logs - top).sum(axis=0)), top)
