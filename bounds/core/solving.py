"""The edge of the range of one keyword over which a bound meets a target."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bounds.core import wide
from bounds.core.errors import InputError
from bounds.core.notation import Domain
from bounds.core.search import cost_of
from bounds.core.wide import Array, Wide

Probe = Callable[[Wide], tuple[Wide, Array]]
"""From values of the keyword to the bound's values there, and where its assumptions hold."""

_NEAR = np.array([0, 0.1, 0.4, 0.7, 1.1, 1.4, 1.7, 2.1, 2.8, 3.5, 4.5, 6, 8, 11, 15, 20, 26, 33, 41])
_FAR = 64 * 2.0 ** np.arange(15)  # up to e^1,000,000
_SECTIONS = 16


class Solution:
    """The answer of ``Bound.solve``: an ordinary int or float that also knows what it means.

    >>> import bounds
    >>> m_h = bounds.approximation.pod_tail.solve("m_h", target=0.01, alpha=1, C=0.5)
    >>> m_h, m_h.edge, m_h.necessary
    (25, 'least', False)
    """

    edge: str
    """Whether this is the "least" or the "largest" value that meets the target."""
    necessary: bool
    """True for a lower bound: past this edge the target is ruled out, and within it nothing is promised."""
    note: str
    """What the answer does not guarantee, or the empty string."""
    log10: float
    """The answer's base-10 logarithm."""
    _text: str

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"{self._text} ({self.note})" if self.note else self._text


class _WholeSolution(Solution, int):
    pass


class _RealSolution(Solution, float):
    pass


def solution(x: Wide, domain: Domain, *, least: bool, necessary: bool, note: str) -> Any:
    log = float(x.log)
    answer: Solution
    if not domain.counts:
        answer = _RealSolution(x.value)
        answer._text = repr(float(x.value)) if np.all(x.fits) else wide.show(x)
    elif np.all(x.fits):
        answer = _WholeSolution(x.value)
        answer._text = str(int(x.value)) if x.value < 1e15 else repr(float(x.value))
    else:
        # Only the logarithm is known: step away from the edge by more than its rounding error.
        bits = (log + (1 if least != necessary else -1) * (1e-10 + 4 * math.ulp(log))) / math.log(2)
        shift = math.floor(bits) - 52
        answer = _WholeSolution(int(2 ** (bits - shift)) << shift)
        answer._text = wide.show(x)
    answer.edge, answer.necessary, answer.note = "least" if least else "largest", necessary, note
    answer.log10 = log / math.log(10)
    return answer


def edge(probe: Probe, target: Wide, domain: Domain, *, bound: str, name: str) -> tuple[Wide, bool]:
    """The edge, and whether it is the least value that meets the target or the largest.

    Where the bound ends up meeting the target, the edge is the point from which it keeps meeting it.
    """

    def judge(points: Wide) -> tuple[Array, Array]:
        values, allowed = probe(points)
        met = wide.at_most(values, target)
        return allowed & met, allowed & ~met

    for reach in (_NEAR, np.concatenate([_NEAR, _FAR])):
        grid = _grid(reach, domain)
        values, allowed = probe(grid)
        allowed = allowed & ~np.isnan(values.value)
        met = allowed & wide.at_most(values, target)
        # A real keyword's edge may lie between zero and the smallest positive point.
        telling = allowed & (domain.counts | (grid.sign > 0))
        if (telling & met).any() and (telling & ~met).any():
            break
    if not allowed.any():
        raise InputError(f"{bound}: no value of {name} satisfies the assumptions at this setting")

    first, last = np.flatnonzero(allowed)[[0, -1]]
    failed = np.flatnonzero(allowed & ~met)
    if not met.any():
        lowest = int(np.argmin(np.where(allowed, np.minimum(cost_of(values), 1e308), np.inf)))
        inside, floor = _lowest_near(probe, grid, lowest, domain)
        if not wide.at_most(floor, target):
            raise InputError(
                f"{bound} cannot reach {wide.show(target)} by changing {name}: "
                f"its floor is {wide.show(floor)}"
            )
        below = np.flatnonzero(wide.less(grid, inside))
        return (_narrow(judge, inside, grid[below[-1]], domain) if below.size else inside), True

    if not failed.size:
        least = bool(wide.at_most(values[last], values[first]))
        index = first if least else last
    elif met[last]:
        least, index = True, failed[-1] + 1 + np.argmax(met[failed[-1] + 1 :])
    elif met[first]:
        least, index = False, np.flatnonzero(met[: failed[0]])[-1]
    else:
        least, index = True, np.argmax(met)
    beyond = failed[failed < index][::-1] if least else failed[failed > index]
    outside = beyond[0] if beyond.size else index + (-1 if least else 1)
    if 0 <= outside < len(met):
        return _narrow(judge, grid[index], grid[outside], domain), least
    if abs(grid[index].log) == _FAR[-1]:
        raise InputError(f"{bound} meets {wide.show(target)} at every {name}, so there is no edge to find")
    return grid[index], least


def _grid(reach: Array, domain: Domain) -> Wide:
    """Increasing values across the domain, from zero up."""
    logs = np.concatenate([[-np.inf], -reach[:0:-1], [-1e-3, -1e-9], reach])
    points = _rounded(Wide.from_log(np.sort(logs)), domain)
    distinct = np.concatenate([[True], wide.less(points[:-1], points[1:])])
    return points[distinct & domain.holds(points)]


def _rounded(points: Wide, domain: Domain) -> Wide:
    if not domain.counts:
        return points
    return wide.where(points.log < 40, Wide(np.rint(points.value)), points)


def _between(a: Wide, b: Wide, domain: Domain) -> Wide | None:
    """Points from a to b, both included, or None if no answer lies between them."""
    start, stop = float(a.log), float(b.log)
    if math.isinf(start - stop) or not abs(start - stop) > max(1e-13, 8 * math.ulp(start)):
        return None
    if domain.counts and max(start, stop) < 40 and abs(a.value - b.value) <= 1:
        return None
    inner = _rounded(Wide.from_log(np.linspace(start, stop, _SECTIONS + 1)[1:-1]), domain)
    return wide.concatenate([a.broadcast_to((1,)), inner, b.broadcast_to((1,))])


def _narrow(
    judge: Callable[[Wide], tuple[Array, Array]], inside: Wide, outside: Wide, domain: Domain
) -> Wide:
    """Close in on the edge. The point returned has itself been seen to meet the target.

    ``judge`` says which points meet it and which miss it. The rest break an assumption: between a hit and a
    miss they are a gap, as the even numbers are where n must be odd, and otherwise they are the edge.
    """
    while (points := _between(inside, outside, domain)) is not None:
        hits, misses = judge(points)
        miss = int(np.argmax(misses[1:])) + 1 if misses[1:].any() else None
        hit = int(np.flatnonzero(np.append(True, hits[1 : miss or -1]))[-1])
        before = inside.log, outside.log
        inside, outside = points[hit], points[miss or hit + 1]
        if (inside.log, outside.log) == before:
            break
    return inside


def _lowest_near(probe: Probe, grid: Wide, index: int, domain: Domain) -> tuple[Wide, Wide]:
    """The lowest point of the bound between a grid point's neighbours, and its value."""
    points = grid
    for _ in range(12):
        lower = np.flatnonzero(wide.less(points, points[index]) & (points.sign > 0))
        higher = np.flatnonzero(wide.less(points[index], points))
        around = _between(
            points[lower[-1] if lower.size else index], points[higher[0] if higher.size else index], domain
        )
        if around is None:
            break
        values, allowed = probe(around)
        costs = np.where(allowed, cost_of(values), np.inf)
        if not costs.min() < np.inf:
            break
        points, index = around, int(np.argmin(costs))
    return points[index], probe(points[index : index + 1])[0][0]
