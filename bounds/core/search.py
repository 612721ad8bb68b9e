"""The best values of a bound's free parameters.

Every value in a free parameter's range gives a valid bound, so a search that misses the optimum errs on
the safe side. The search is on the logarithm: a scan, then finer and finer grids around the best point.
All settings are searched at once, and none affects another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bounds.core import wide
from bounds.core.program import Slot, State
from bounds.core.wide import Array, Wide

_NEAR = 48.0  # the first scan covers e^±48
_FAR = _NEAR * 2.0 ** np.arange(1, 35)
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Range:
    """A free parameter, with the slots of its limits."""

    name: str
    low: Slot
    high: Slot
    whole: bool


def optimise(state: State, ranges: Sequence[Range], objective: Slot, *, maximise: bool, points: int) -> State:
    """The state with each free parameter at its best. ``points`` are tried on each side in a round."""
    if not ranges:
        return state
    free, *inner = ranges
    state.prepare(objective)
    low, high = state[free.low], state[free.high]

    def settle(value: Wide) -> State:
        return optimise(
            state.with_input(free.name, value), inner, objective, maximise=maximise, points=points
        )

    def inside(logs: Array) -> Wide:
        return wide.minimum(wide.maximum(Wide.from_log(logs), low), high)

    def cost(value: Wide) -> Array:
        settled = settle(value)
        return np.broadcast_to(cost_of(settled[objective], maximise), settled.shape)

    best = inside(least(lambda logs: cost(inside(logs)), low.log, high.log, state.shape, points))
    if free.whole:
        with wide.watching_range():
            down = wide.maximum(wide.floor(best), wide.ceiling(low))
            up = wide.minimum(wide.ceiling(best), wide.floor(high))
            low, high = wide.ceiling(low), wide.floor(high)
        best = wide.where(cost(down) <= cost(up), down, up)
    return settle(wide.where(wide.at_most(low, high), best, Wide(np.float64("nan"))))


def cost_of(value: Wide, maximise: bool = False) -> Array:
    """A float that orders values, lowest for the best. What failed to evaluate is worst."""
    log = np.where(value.sign < 0, -np.inf, value.log)
    return np.where(np.isnan(log), np.inf, -log if maximise else log)


def least(
    cost: Callable[[Array], Array], low: Array, high: Array, shape: tuple[int, ...], points: int
) -> Array:
    """Where in [low, high] ``cost`` is least. It is called on arrays of shape (candidates, *shape)."""

    def leading(offsets: Array) -> Array:
        return offsets.reshape((-1,) + (1,) * len(shape))

    centre = np.broadcast_to(np.clip(0.0, low, high), shape)
    tried = np.clip(centre + leading(np.linspace(-_NEAR, _NEAR, 8 * points + 1)), low, high)
    costs = cost(tried)
    lowest = costs.min(axis=0)
    at_edge = ((costs[0] == lowest) & (tried[0] > low)) | ((costs[-1] == lowest) & (tried[-1] < high))
    if at_edge.any():
        far = np.clip(centre + leading(np.concatenate([-_FAR, _FAR])), low, high)
        tried = np.concatenate([tried, far])
        costs = np.concatenate([costs, np.where(at_edge, cost(far), np.inf)])
    left, best, right, lowest = _bracket(tried, costs)

    steps = leading(np.arange(1, points + 1) / (points + 1))
    while (unfinished := right - left > _TOLERANCE + 2e-15 * np.abs(best)).any():
        tried = np.concatenate([best + steps * (left - best), best + steps * (right - best)])
        costs = np.where(unfinished, cost(tried), np.inf)
        ends = np.full((2, *shape), np.inf)
        left, best, right, lowest = _bracket(
            np.concatenate([[best, left, right], tried]), np.concatenate([[lowest], ends, costs])
        )
    return best


def _bracket(tried: Array, costs: Array) -> tuple[Array, Array, Array, Array]:
    """The best point, its nearest neighbour on each side, and its cost. The first of equals wins."""
    lowest = costs.min(axis=0)
    best = np.take_along_axis(tried, costs.argmin(axis=0)[None], axis=0)[0]
    left = np.where(tried < best, tried, -np.inf).max(axis=0)
    right = np.where(tried > best, tried, np.inf).min(axis=0)
    return np.where(np.isinf(left), best, left), best, np.where(np.isinf(right), best, right), lowest
