"""The search behind `solve`: find the ends of the interval on which a bound meets a target.

A scan finds a point inside the range. The search then walks outward to the nearest miss. Interval arithmetic
tells it which gaps between scanned points may hide one, as where a formula has steps.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bounds.core.errors import InputError
from bounds.core.evaluate import intervals, wide
from bounds.core.evaluate.free_parameters import cost_of
from bounds.core.evaluate.program import State
from bounds.core.evaluate.wide import Array, Wide
from bounds.core.notation import Domain
from bounds.core.statement import Statement

_NEAR = np.array([0, 0.1, 0.4, 0.7, 1.1, 1.4, 1.7, 2.1, 2.8, 3.5, 4.5, 6, 8, 11, 15, 20, 26, 33, 41])
_FAR = 64 * 2.0 ** np.arange(15)  # up to e^1,000,000
_SECTIONS = 16
_MOST_GAPS = 128  # that are divided in one round
_MOST_ROUNDS = 48
_CHECKED_SPAN = 46  # gaps are checked up to 10^20 times from the edge, and only scanned beyond
_STEPS = ("floor", "ceiling", "choose")


class EdgeSearch:
    """A search over one keyword, with the others fixed. A hit meets the target, and a miss does not."""

    def __init__(self, bound: Statement, name: str, setting: Mapping[str, Wide], target: Wide) -> None:
        self.bound, self.formula, self.name = bound.name, bound.formula, name
        self.setting, self.target, self.domain = setting, target, bound.formula.domain(name)
        program = self.formula.program
        steps = [program.steps[slot] for slot in program.plan(self.formula.total)]
        self.has_steps = any(step.kind in _STEPS and name in step.needs for step in steps)
        self.effort = self.formula.effort({name, *setting})
        self.skipped_steps = False

    def run(self) -> tuple[Wide, bool, Wide | None]:
        """The edge, whether it is the least value that meets the target, and the largest if there are two.

        Where the bound ends up meeting the target, the edge is the point from which it keeps meeting it.
        """
        grid, values, allowed, met = self._scan()
        first, last = np.flatnonzero(allowed)[[0, -1]]
        missed = allowed & ~met
        if not missed.any():
            least = bool(wide.at_most(values[last], values[first]))
        elif met[last] or met[first]:
            least = bool(met[last])
        else:
            opening = int(np.argmax(met))
            closing = opening + int(np.argmax(missed[opening:]))
            lowest = opening + _lowest(values[opening:closing], met[opening:closing])
            down, up = (self._walk(grid, met, missed, lowest, way) for way in (-1, 1))
            return down, True, up
        return self._walk(grid, met, missed, last if least else first, -1 if least else 1), least, None

    def _probe(self, points: Wide) -> tuple[Wide, Array]:
        values, allowed = self.formula.probe({**self.setting, self.name: points}, np.shape(points.value))
        return values, allowed & ~np.isnan(values.value)

    def _judge(self, points: Wide) -> tuple[Array, Array]:
        values, allowed = self._probe(points)
        met = wide.at_most(values, self.target)
        return allowed & met, allowed & ~met

    def _scan(self) -> tuple[Wide, Wide, Array, Array]:
        """Points across the domain, their values, where they are allowed, and the hits: at least one."""
        whole = np.concatenate([_NEAR, _FAR])
        # Nested searches and integrals are slow far out, so they go there only if they must.
        for reach in (_NEAR, whole) if self.effort > 100 else (whole,):
            grid = _grid(reach, self.domain)
            values, allowed = self._probe(grid)
            met = allowed & wide.at_most(values, self.target)
            # A real keyword's edge may lie between zero and the smallest positive point.
            telling = allowed & (self.domain.counts | (grid.sign > 0))
            if (telling & met).any() and (telling & ~met).any():
                break
        if not allowed.any():
            raise InputError(
                f"{self.bound}: no value of {self.name} satisfies the assumptions at this setting"
            )
        if not met.any():
            inside, floor = self._lowest_near(grid, _lowest(values, allowed))
            if not wide.at_most(floor, self.target):
                where = " where it can be computed" if np.isnan(values.value).any() else ""
                raise InputError(
                    f"{self.bound} cannot reach {wide.show(self.target)} by changing {self.name}: "
                    f"its floor is {wide.show(floor)}{where}"
                )
            at = int(np.sum(wide.less(grid, inside)))
            grid, values = (
                wide.concatenate([row[:at], new.broadcast_to((1,)), row[at:]])
                for row, new in ((grid, inside), (values, floor))
            )
            return grid, values, np.insert(allowed, at, True), np.insert(met, at, True)
        # If the bound rises past the target below e^64, any later fall is ignored.
        ordinary = np.flatnonzero(allowed & (np.abs(grid.log) < _FAR[0] - 1))
        end = ordinary[-1] + 1 if met[ordinary].any() and not met[ordinary[-1]] else None
        return grid[:end], values[:end], allowed[:end], met[:end]

    def _walk(self, grid: Wide, met: Array, missed: Array, start: int, way: int) -> Wide:
        """The farthest hit from ``start``, in one direction, with no miss on the way to it."""
        points, hits, misses = grid[start::way], met[start::way], missed[start::way]
        inside, outside = _bracket(hits, misses)
        if self.has_steps or self.effort == 1:
            points, hits, misses = self._filled(*(row[: outside + 1] for row in (points, hits, misses)))
            inside, outside = _bracket(hits, misses)
        if outside < len(hits):
            return self._narrow(points[inside], points[outside])
        if abs(points[inside].log) == _FAR[-1]:
            raise InputError(
                f"{self.bound} meets {wide.show(self.target)} at every {self.name}, "
                "so there is no edge to find"
            )
        return points[inside]

    def _filled(self, points: Wide, hits: Array, misses: Array) -> tuple[Wide, Array, Array]:
        """Subdivide the gaps between points that may hide a miss, and stop at the first miss."""
        edge = points.log[np.flatnonzero(hits)[-1]]
        with np.errstate(invalid="ignore"):
            doubtful = np.abs(points.log[1:] - edge) < _CHECKED_SPAN
        doubtful[-1:] = True
        for _ in range(_MOST_ROUNDS):
            doubtful &= _is_divisible(points[:-1], points[1:], self.domain)
            gaps = np.flatnonzero(doubtful)
            if gaps.size:
                doubtful[gaps] = ~wide.at_most(self._highest(points[gaps], points[gaps + 1]), self.target)
            count = int(doubtful.sum())
            if not count or (count > _MOST_GAPS and not self.has_steps):
                return points, hits, misses
            # A step that is missed is most likely just inside the edge, so the outermost gaps go first.
            divided = doubtful & (np.cumsum(doubtful[::-1])[::-1] <= _MOST_GAPS)
            parts = np.append(np.where(divided, np.clip(2 * _MOST_GAPS // count, 4, _SECTIONS), 1), 1)
            gap = np.repeat(np.arange(len(parts)), parts)
            share = (np.arange(len(gap)) - np.repeat(np.cumsum(parts) - parts, parts)) / parts[gap]
            new = share > 0
            before, after = points.log[gap[new]], points.log[gap[new] + 1]
            added = _rounded(Wide.from_log(before + share[new] * (after - before)), self.domain)
            order = np.where(new, len(hits) + np.cumsum(new) - 1, gap)
            judged = self._judge(added)
            hits, misses = (np.concatenate(pair)[order] for pair in zip((hits, misses), judged, strict=True))
            kept = int(np.argmax(misses)) + 1 if misses.any() else len(order)
            points, hits, misses = wide.concatenate([points, added])[order[:kept]], hits[:kept], misses[:kept]
            doubtful = doubtful[gap[: kept - 1]]
        self.skipped_steps |= self.has_steps
        return points, hits, misses

    def _highest(self, a: Wide, b: Wide) -> Wide:
        """An upper limit on the bound between a and b, with its free parameters fixed at their best for b."""
        shape = np.shape(a.value)
        free = self.formula.choices({**self.setting, self.name: b}, shape, as_if_alone=True, in_floats=True)
        state = State(self.formula.program, shape, {**self.setting, **free})
        box = {self.name: (wide.minimum(a, b), wide.maximum(a, b))}
        return intervals.enclose(state, box, self.formula.total)[1].broadcast_to(shape)

    def _narrow(self, inside: Wide, outside: Wide) -> Wide:
        """Close in on the edge. The point returned has itself been seen to meet the target.

        Points that break an assumption are a gap if they lie between a hit and a miss, as the even numbers do
        where n must be odd. Otherwise they are the edge.
        """
        while (points := _between(inside, outside, self.domain)) is not None:
            hits, misses = self._judge(points)
            hits[0], misses[0], hits[-1] = True, False, False
            before = inside.log, outside.log
            inside, outside = (points[index] for index in _bracket(hits, misses))
            if (inside.log, outside.log) == before:
                break
        return inside

    def _lowest_near(self, grid: Wide, index: int) -> tuple[Wide, Wide]:
        """The lowest point of the bound between a grid point's neighbours, and its value."""
        points = grid
        for _ in range(12):
            lower = np.flatnonzero(wide.less(points, points[index]) & (points.sign > 0))
            higher = np.flatnonzero(wide.less(points[index], points))
            ends = points[lower[-1] if lower.size else index], points[higher[0] if higher.size else index]
            around = _between(*ends, self.domain)
            if around is None:
                break
            values, allowed = self._probe(around)
            if not (allowed & (values.log < np.inf)).any():
                break
            points, index = around, _lowest(values, allowed)
        return points[index], self._probe(points[index : index + 1])[0][0]


def _lowest(values: Wide, allowed: Array) -> int:
    return int(np.argmin(np.where(allowed, np.minimum(cost_of(values), 1e308), np.inf)))


def _bracket(hits: Array, misses: Array) -> tuple[int, int]:
    """The last hit before the first miss, and that miss. With no miss, the last hit and the next index."""
    miss = int(np.argmax(misses)) if misses.any() else None
    hit = int(np.flatnonzero(hits[:miss])[-1])
    return hit, miss or hit + 1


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


def _is_divisible(a: Wide, b: Wide, domain: Domain) -> Array:
    """Whether the keyword has a value strictly between a and b."""
    with np.errstate(invalid="ignore"):
        width = np.abs(a.log - b.log)
        neighbours = domain.counts & (np.maximum(a.log, b.log) < 40) & (np.abs(a.value - b.value) <= 1)
        return np.isfinite(width) & (width > np.maximum(1e-13, 8 * np.spacing(np.abs(a.log)))) & ~neighbours


def _between(a: Wide, b: Wide, domain: Domain) -> Wide | None:
    """Points from a to b, both included, or None if no answer lies between them."""
    if not _is_divisible(a, b, domain):
        return None
    inner = _rounded(Wide.from_log(np.linspace(a.log, b.log, _SECTIONS + 1)[1:-1]), domain)
    return wide.concatenate([a.broadcast_to((1,)), inner, b.broadcast_to((1,))])
