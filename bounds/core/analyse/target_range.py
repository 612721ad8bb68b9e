"""The search behind `solve`: find the ends of the interval on which a bound meets a target.

A scan finds a point inside the range. The search then walks outward to the nearest miss. Interval arithmetic
tells it which gaps between scanned points may hide one, as where a formula has steps. Points are held as
their logarithms, and whole numbers are rounded only when the bound is evaluated.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bounds.core.errors import InputError
from bounds.core.evaluate import intervals, wide
from bounds.core.evaluate.free_parameters import cost_of
from bounds.core.evaluate.program import State
from bounds.core.evaluate.wide import Array, Wide
from bounds.core.statement import Statement

_NEAR = np.array([0, 0.1, 0.4, 0.7, 1.1, 1.4, 1.7, 2.1, 2.8, 3.5, 4.5, 6, 8, 11, 15, 20, 26, 33, 41])
_FAR = 64 * 2.0 ** np.arange(15)  # up to e^1,000,000
_SECTIONS = 16
_MOST_GAPS = 128  # that are divided in one round
_MOST_ROUNDS = 48
_CHECKED_SPAN = 46  # gaps are checked up to 10^20 times from the edge, and only scanned beyond
_UNDERFLOWING = -1e15  # a zero next to a value with such a logarithm is one that was too small to hold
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
        grid, values, hits, misses = self._scan()
        first, last = np.flatnonzero(hits | misses)[[0, -1]]

        def edge(start: int, way: int) -> Wide:
            return self._point(self._walk(grid[start::way], hits[start::way], misses[start::way]))

        if not (hits[first] or hits[last]):
            opening = int(np.argmax(hits))
            closing = opening + int(np.argmax(misses[opening:]))
            lowest = opening + _lowest(values[opening:closing], hits[opening:closing])
            return edge(lowest, -1), True, edge(lowest, 1)
        least = bool(hits[last] if misses.any() else wide.at_most(values[last], values[first]))
        return edge(last, -1) if least else edge(first, 1), least, None

    def _point(self, logs: Array) -> Wide:
        point = Wide.from_log(logs)
        return wide.where(logs < 40, Wide(np.rint(point.value)), point) if self.domain.counts else point

    def _probe(self, logs: Array) -> tuple[Wide, Array, Array]:
        """The values, the hits and the misses. A point that breaks an assumption is neither."""
        values, allowed = self.formula.probe({**self.setting, self.name: self._point(logs)}, logs.shape)
        allowed, met = allowed & ~np.isnan(values.value), wide.at_most(values, self.target)
        return values, allowed & met, allowed & ~met

    def _scan(self) -> tuple[Array, Wide, Array, Array]:
        """Rising points across the domain, their values, the hits, of which there is one, and the misses."""
        whole = np.concatenate([_NEAR, _FAR])
        # Nested searches and integrals are slow far out, so they go there only if they must.
        for reach in (_NEAR, whole) if self.effort > 100 else (whole,):
            points = self._point(np.concatenate([[-np.inf, -1e-3, -1e-9], -reach, reach]))
            grid = np.unique(points.log[self.domain.holds(points)])
            values, hits, misses = self._probe(grid)
            # A real keyword's edge may lie between zero and the smallest positive point.
            telling = self.domain.counts | np.isfinite(grid)
            if hits[telling].any() and misses[telling].any():
                break
        if not (hits | misses).any():
            raise InputError(
                f"{self.bound}: no value of {self.name} satisfies the assumptions at this setting"
            )
        if not hits.any():
            grid = np.union1d(grid, self._valley(grid, values, misses))
            return grid, *self._probe(grid)
        # If the bound rises past the target below e^64, any later fall is ignored.
        ordinary = np.flatnonzero((hits | misses) & (np.abs(grid) < _FAR[0] - 1))
        end = ordinary[-1] + 1 if hits[ordinary].any() and not hits[ordinary[-1]] else None
        return grid[:end], values[:end], hits[:end], misses[:end]

    def _valley(self, logs: Array, values: Wide, misses: Array) -> float:
        """A hit near the lowest of these misses. Without one, the error gives the bound's floor."""
        where = " where it can be computed" if np.isnan(values.value).any() else ""
        index = _lowest(values, misses)
        for _ in range(12):
            low, high = logs[max(index - 1, int(logs[0] == -np.inf))], logs[min(index + 1, len(logs) - 1)]
            if not self._is_divisible(low, high):
                break
            closer = np.linspace(low, high, _SECTIONS + 1)
            found, hits, misses = self._probe(closer)
            if hits.any():
                return closer[_lowest(found, hits)]
            if not (misses & (found.log < np.inf)).any():
                break
            logs, values, index = closer, found, _lowest(found, misses)
        raise InputError(
            f"{self.bound} cannot reach {wide.show(self.target)} by changing {self.name}: "
            f"its floor is {wide.show(values[index])}{where}"
        )

    def _walk(self, logs: Array, hits: Array, misses: Array) -> float:
        """The farthest hit from the first point, with no miss on the way to it."""
        inside, outside = _bracket(hits, misses)
        miss = None
        if self.has_steps or self.effort == 1:
            miss = self._hidden_miss(logs[: outside + 1], edge=logs[inside])
        if miss is not None:
            is_before = (logs < miss) == (logs[0] < miss)
            return self._narrow(logs[hits & is_before & (logs != miss)][-1], miss)
        if outside < len(logs):
            return self._narrow(logs[inside], logs[outside])
        if abs(logs[inside]) == _FAR[-1]:
            raise InputError(
                f"{self.bound} meets {wide.show(self.target)} at every {self.name}, "
                "so there is no edge to find"
            )
        return logs[inside]

    def _hidden_miss(self, logs: Array, edge: float) -> float | None:
        """The first miss that is found by dividing the gaps between points, wherever one may be."""
        with np.errstate(invalid="ignore"):
            checked = np.abs(logs[1:] - edge) < _CHECKED_SPAN
        checked[-1:] = True
        gaps, miss = np.stack([logs[:-1], logs[1:]], axis=1)[checked], None
        for _ in range(_MOST_ROUNDS):
            gaps = gaps[self._is_divisible(*gaps.T)]
            gaps = gaps[self._may_miss(*gaps.T)] if len(gaps) else gaps
            if not len(gaps) or (len(gaps) > _MOST_GAPS and not self.has_steps):
                return miss
            # A step that is missed is most likely just inside the edge, so the outermost gaps go first.
            waiting, divided = gaps[:-_MOST_GAPS], gaps[-_MOST_GAPS:]
            sections = int(np.clip(2 * _MOST_GAPS // len(gaps), 4, _SECTIONS))
            cuts = np.linspace(divided[:, 0], divided[:, 1], sections + 1, axis=1)
            parts = np.stack([cuts[:, :-1].ravel(), cuts[:, 1:].ravel()], axis=1)
            misses = self._probe(parts[:, 1])[2]
            if misses.any():
                parts = parts[: np.argmax(misses) + 1]
                miss = parts[-1, 1]
            gaps = np.concatenate([waiting, parts])
        self.skipped_steps |= self.has_steps
        return miss

    def _may_miss(self, near: Array, far: Array) -> Array:
        """Whether the bound may pass the target in a gap, with its free parameters as at the far end."""
        a, b = self._point(near), self._point(far)
        free = self.formula.choices(
            {**self.setting, self.name: b}, far.shape, as_if_alone=True, in_floats=True
        )
        state = State(self.formula.program, far.shape, {**self.setting, **free})
        box = {self.name: (wide.minimum(a, b), wide.maximum(a, b))}
        highest = intervals.enclose(state, box, self.formula.total)[1]
        return ~wide.at_most(highest.broadcast_to(far.shape), self.target)

    def _narrow(self, inside: float, outside: float) -> float:
        """Close in on the edge. The point returned has itself been seen to meet the target.

        Points that break an assumption are a gap if they lie between a hit and a miss, as the even numbers do
        where n must be odd. Otherwise they are the edge.
        """
        while self._is_divisible(inside, outside):
            logs = np.linspace(inside, outside, _SECTIONS + 1)
            _, hits, misses = self._probe(logs)
            hits[0], misses[0], hits[-1] = True, False, False
            bracket = _bracket(hits, misses)
            if bracket == (0, _SECTIONS):
                break
            inside, outside = logs[list(bracket)]
        if self.target.sign == 0 and self._probe(np.array([outside]))[0].log[0] < _UNDERFLOWING:
            raise InputError(f"{self.bound} cannot reach 0 by changing {self.name}: it only tends to 0")
        return inside

    def _is_divisible(self, a: Array, b: Array) -> Array:
        """Whether the keyword has a value strictly between two points."""
        with np.errstate(invalid="ignore"):
            width, steps = np.abs(a - b), np.abs(self._point(a).value - self._point(b).value)
            neighbours = self.domain.counts & (np.maximum(a, b) < 40) & (steps <= 1)
            return np.isfinite(width) & (width > np.maximum(1e-13, 8 * np.spacing(np.abs(a)))) & ~neighbours


def _lowest(values: Wide, allowed: Array) -> int:
    return int(np.argmin(np.where(allowed, np.minimum(cost_of(values), 1e308), np.inf)))


def _bracket(hits: Array, misses: Array) -> tuple[int, int]:
    """The last hit before the first miss, and that miss. With no miss, the last hit and the next index."""
    miss = int(np.argmax(misses)) if misses.any() else None
    hit = int(np.flatnonzero(hits[:miss])[-1])
    return hit, miss or hit + 1
