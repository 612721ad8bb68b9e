"""Minimise a bound over whole-number sizes within a budget, by branch and bound.

The sizes start as one box. Boxes are halved, and those that break a condition, by interval arithmetic, are
dropped. If few points are left, all are tried. Otherwise only the most promising boxes are halved further.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy

from bounds.core.errors import InputError, KeywordError, unknown
from bounds.core.evaluate import intervals
from bounds.core.evaluate.arguments import as_list, common_shape
from bounds.core.evaluate.evaluation import require_values
from bounds.core.evaluate.program import State
from bounds.core.evaluate.wide import Array, Wide
from bounds.core.notation import KEYWORDS
from bounds.core.parts import Assumption, as_condition
from bounds.core.result import Result, with_sizes
from bounds.core.statement import Statement

MOST_SIZES = 8
MOST_SETTINGS = 1000
LARGEST_SIZE = 1e15
MOST_TRIED = 3_000_000  # for a formula without a free parameter or an integral
_MOST_BOXES = 2048
_DIAGONAL = np.linspace(0, 1, 17)[:, None, None]
_SEARCHED = "the sizes are the best that a search found, since there are too many choices to try them all"

Boxes = tuple[Array, Array]
"""Lowest and highest corners, each of shape (boxes, sizes)."""


def minimise(bound: Any, over: Any, subject_to: Any, values: dict[str, Any]) -> Result:
    """Evaluate a Bound at its best sizes."""
    names, budget = as_names(over), as_budget(subject_to)
    fixed = [name for name in names if name in values]
    if fixed:
        raise KeywordError(f"{fixed[0]} is a size to choose, so it takes no value")
    own = bound._at(bound.setting.without(*names)).given(**taken_by(bound, values))
    limited = copy.copy(own)
    limited.assumptions += budget
    limited.__dict__.pop("formula", None)
    limited = limited.given(**{name: x for name, x in values.items() if name not in bound.accepted})
    sizes, notes = _best_sizes(limited, names, budget)
    return with_sizes(own(**taken_by(own, values | sizes)), sizes, notes)


def taken_by(bound: Statement, values: dict[str, Any]) -> dict[str, Any]:
    """The values that a bound accepts. Others belong to the budget, or to a formula given as a value."""
    return {name: x for name, x in values.items() if name in bound.accepted}


def as_names(over: Any) -> list[str]:
    """The names in ``over``, which holds names or symbols."""
    items = as_list(over)
    if not items or not all(isinstance(item, str | sympy.Symbol) for item in items):
        raise InputError("over must list the sizes to choose, such as ['m_h', 'm_FF']")
    names = list(dict.fromkeys(map(str, items)))
    if len(names) > MOST_SIZES:
        raise InputError(f"over lists {len(names)} sizes, and the limit is {MOST_SIZES}")
    return names


def as_budget(subject_to: Any) -> tuple[Assumption, ...]:
    """The conditions in ``subject_to``."""
    items = as_list(subject_to)
    if any(item is False for item in items):
        raise InputError("subject_to holds a plain False: write an equality as sympy.Eq(a, b), not a == b")
    return tuple(
        item
        if isinstance(item, Assumption) and item.condition is not None
        else Assumption(as_condition(item, "each item of subject_to"))
        for item in items
    )


def _best_sizes(
    bound: Statement, names: list[str], budget: tuple[Assumption, ...]
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """The best sizes for each setting, and notes on them. The ``budget`` is among the bound's assumptions."""
    formula = bound.formula
    for name in names:
        if name not in (*formula.inputs, *formula.free):
            raise KeywordError(f"{bound.name}: {unknown('size', name, formula.inputs)}")
        if name in KEYWORDS and not KEYWORDS[name].domain.counts:
            raise InputError(f"{name} ({KEYWORDS[name].meaning}) is not a whole-number size")
    require_values(bound, *names)
    values = bound.setting.numbers
    for item in budget:
        if searched := formula.program.needs(formula.program.add(item.condition)) - {*names, *values}:
            raise InputError(
                f"subject_to limits the free parameter {min(searched)}: put it in over, or fix it"
            )
    shape = common_shape(values)
    if math.prod(shape) > MOST_SETTINGS:
        raise InputError(f"minimise takes up to {MOST_SETTINGS:,} settings, not {math.prod(shape):,}")

    sizes, all_tried = np.zeros((*shape, len(names)), dtype=np.int64), True
    for index in np.ndindex(shape):
        problem = _Problem(bound, names, {key: x.broadcast_to(shape)[index] for key, x in values.items()})
        sizes[index], complete = problem.solve(budget)
        all_tried &= complete
    return {name: sizes[..., i][()] for i, name in enumerate(names)}, () if all_tried else (_SEARCHED,)


class _Problem:
    """The minimisation at one setting of the other keywords. A point is a row of sizes."""

    def __init__(self, bound: Statement, names: list[str], values: Mapping[str, Wide]) -> None:
        self.name, self.formula, self.names, self.values = bound.name, bound.formula, names, values
        known = {*names, *values}
        self.conditions = {
            item.statement: item.condition
            for item in self.formula.requirements
            if item.condition is not None and item.needs <= known and item.needs.intersection(names)
        }
        self.most_tried = max(MOST_TRIED // self.formula.effort(known), min(MOST_TRIED, 1000))
        domains = map(self.formula.domain, names)
        smallest = np.array([[0.0 if domain.counts and domain.low == 0 else 1.0 for domain in domains]])
        self.whole_range = smallest, np.full_like(smallest, LARGEST_SIZE)

    def solve(self, budget: tuple[Assumption, ...]) -> tuple[Array, bool]:
        """The best point, and whether every allowed point was tried."""
        boxes = self._allowed_boxes(list(self.conditions))
        complete = bool(_volumes(boxes).sum() <= self.most_tried)
        points = _every_point(boxes) if complete else self._search()
        points = points[self._allows(points)]
        _, usable = self._ranked(points)
        if not usable.size:
            raise InputError(self._why_none(budget, complete, undefined=len(points) > 0))
        best = points[usable[0]]
        if not complete:
            self._refuse_unbounded(best)
        return best, complete

    def _setting(self, points: Array) -> dict[str, Wide]:
        return {**self.values, **{name: Wide(points[..., i]) for i, name in enumerate(self.names)}}

    def _allows(self, points: Array) -> Array:
        return self.formula.allows(self._setting(points), points.shape[:-1])

    def _ranked(self, points: Array) -> tuple[Array, Array]:
        """The points' indices from best to worst, and those of them that are allowed and have a value."""
        if not len(points):
            return np.empty(0, dtype=int), np.empty(0, dtype=int)
        value, allowed = self.formula.probe(self._setting(points), (len(points),), as_if_alone=False)
        past_floats = np.where(value.fits, 0.0, np.copysign(1, value.sign) * value.log)
        order = np.lexsort((np.log1p(points).sum(axis=1), past_floats, value.value))
        return order, order[(allowed & (value.log < np.inf))[order]]

    def _possible(self, boxes: Boxes, conditions: Iterable[str]) -> Boxes:
        """The boxes that may hold a point that meets the conditions."""
        low, high = boxes
        state = State(self.formula.program, (len(low),), self.values)
        box = {name: (Wide(low[:, i]), Wide(high[:, i])) for i, name in enumerate(self.names)}
        kept = np.ones(len(low), dtype=bool)
        for statement in conditions:
            kept &= intervals.enclose(state, box, self.conditions[statement])[1].value != 0
        return low[kept], high[kept]

    def _allowed_boxes(self, conditions: list[str]) -> Boxes:
        """Boxes that cover every allowed point, with the largest halved until little else is in them."""
        boxes = self._possible(self.whole_range, conditions)
        while conditions and 0 < len(boxes[0]) < _MOST_BOXES:
            volumes = _volumes(boxes)
            if volumes.sum() <= min(self.most_tried, len(volumes) + 100) or volumes.max() == 1:
                break
            boxes = self._possible(_halved(boxes, volumes >= volumes.mean() / 2), conditions)
        return boxes

    def _search(self) -> Array:
        """Halve the most promising boxes repeatedly, and return the best allowed point of each round."""
        kept = int(np.clip(self.most_tried // 200, 32, _MOST_BOXES))
        boxes, winners = self.whole_range, [np.empty((0, len(self.names)))]
        while len(boxes[0]):
            low, high = boxes = self._possible(_halved(boxes, np.True_), self.conditions)
            single = (low == high).all(axis=1)
            if len(low) <= kept and not single.any():
                continue
            points = self._on_diagonals(boxes)
            order, usable = self._ranked(points)
            winners.append(points[usable[:1]])
            owners, first_seen = np.unique(order % max(len(low), 1), return_index=True)
            promising = owners[np.argsort(first_seen)][:kept]
            promising = promising[~single[promising]]
            boxes = low[promising], high[promising]
        return np.concatenate(winners)

    def _on_diagonals(self, boxes: Boxes) -> Array:
        """The first and last allowed point on each diagonal, as the best sizes often use all the budget."""
        low, high = boxes
        points = np.clip(
            np.rint(np.expm1(np.log1p(low) + _DIAGONAL * np.log((high + 1) / (low + 1)))), low, high
        )
        allowed, each = self._allows(points), np.arange(len(low))
        first, last = allowed.argmax(axis=0), len(points) - 1 - allowed[::-1].argmax(axis=0)
        return np.concatenate([points[first, each], points[last, each]])

    def _refuse_unbounded(self, best: Array) -> None:
        """Refuse a bound that keeps falling as a size grows, which rounding would make look flat."""
        for i, name in enumerate(self.names):
            points = np.tile(best, (3, 1))
            points[:, i] = best[i], best[i] - 1, LARGEST_SIZE
            value, allowed = self.formula.probe(self._setting(points), (3,))
            here, before, farthest = value.log
            fades = allowed.all() and farthest <= here + 1e-9 and abs(before - here) < 1e-9
            if fades or best[i] > LARGEST_SIZE / 10:
                raise InputError(f"{self.name} keeps falling as {name} grows: limit {name} in subject_to")

    def _why_none(self, budget: tuple[Assumption, ...], complete: bool, *, undefined: bool) -> str:
        sizes = ", ".join(self.names)
        if undefined:
            return f"{self.name} is undefined or infinite at every allowed {sizes} that was tried"
        alone = [statement for statement in self.conditions if not len(self._allowed_boxes([statement])[0])]
        culprits = alone or list(self.conditions)
        verdict = "no whole" if complete or alone else "a search found no whole"
        unmet = (f"the {'budget' if text in map(str, budget) else 'assumption'} {text}" for text in culprits)
        return f"{self.name}: {verdict} {sizes} can meet " + " and ".join(unmet)


def _volumes(boxes: Boxes) -> Array:
    return (boxes[1] - boxes[0] + 1).prod(axis=1)


def _halved(boxes: Boxes, chosen: Array) -> Boxes:
    """Each chosen box is cut across its longest side, on a logarithmic scale."""
    low, high = boxes
    rows = np.flatnonzero(chosen & (low < high).any(axis=1))
    side = ((high[rows] - low[rows]) / (low[rows] + 1)).argmax(axis=1)
    start, stop = low[rows, side], high[rows, side]
    middle = np.clip(np.floor(np.sqrt((start + 1) * (stop + 1))) - 1, start, stop - 1)
    lower_high, upper_low = high.copy(), low[rows]
    lower_high[rows, side] = middle
    upper_low[np.arange(len(rows)), side] = middle + 1
    return np.concatenate([low, upper_low]), np.concatenate([lower_high, high[rows]])


def _every_point(boxes: Boxes) -> Array:
    low, high = boxes
    blocks = [
        start + np.indices(sides).reshape(len(sides), -1).T
        for start, sides in zip(low, (high - low + 1).astype(int), strict=True)
    ]
    return np.concatenate([np.empty((0, low.shape[1])), *blocks])
