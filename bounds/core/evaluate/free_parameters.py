"""Optimise a bound's free parameters, for many settings at once and without one affecting another.

Every value in a free parameter's range gives a valid bound, so a search that misses the optimum errs on
the safe side. The search is on the logarithm, and one parameter is nested inside the next.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bounds.core.evaluate import wide
from bounds.core.evaluate.program import Slot, State
from bounds.core.evaluate.wide import Array, Wide

_NEAR = 48.0  # the half-width of the first scan
_FAR = _NEAR * 4.0 ** np.arange(1, 18)
_TOLERANCE = 1e-7
_PARABOLA_TOLERANCE = 1e-4  # a smooth minimum is then right to 1e-10; finer steps only chase rounding noise
_GOLDEN = (3 - 5**0.5) / 2
_COST_OF_ZERO = -1e50


@dataclass(frozen=True)
class Range:
    """A free parameter, with the slots of its limits."""

    name: str
    low: Slot
    high: Slot
    whole: bool


def optimise(
    state: State,
    ranges: Sequence[Range],
    objective: Slot,
    *,
    maximise: bool,
    points: int,
    read: Callable[[State, Slot], Wide] = State.__getitem__,
) -> State:
    """The state with each free parameter at its best.

    A round tries ``points`` candidates on each side, and ``read`` computes the objective at them.
    """
    if not ranges:
        return state
    free, *inner = ranges
    state.prepare(objective)
    low, high = state[free.low], state[free.high]
    unlimited = np.all((low.sign == 0) & (high.log == np.inf))

    def with_inner_optimised(value: Wide) -> State:
        trial = state.with_input(free.name, value)
        return optimise(trial, inner, objective, maximise=maximise, points=points, read=read)

    def inside(logs: Array) -> Wide:
        value = Wide.from_log(logs)
        return value if unlimited else wide.minimum(wide.maximum(value, low), high)

    def cost(value: Wide) -> Array:
        settled = with_inner_optimised(value)
        return np.broadcast_to(cost_of(read(settled, objective), maximise), settled.shape)

    noise = 1e-6 if state.program.has_integral else 0.0
    best = inside(_argmin(lambda logs: cost(inside(logs)), low.log, high.log, state.shape, points, noise))
    if free.whole:
        with wide.watching_range():
            down = wide.maximum(wide.floor(best), wide.ceiling(low))
            up = wide.minimum(wide.ceiling(best), wide.floor(high))
            low, high = wide.ceiling(low), wide.floor(high)
        best = wide.where(cost(down) <= cost(up), down, up)
    return with_inner_optimised(wide.where(wide.at_most(low, high), best, wide.NAN))


def cost_of(value: Wide, maximise: bool = False) -> Array:
    """A float that rises with the value, or falls to maximise. It is ln(value), or lower past zero.

    NaN counts as the worst.
    """
    with np.errstate(all="ignore"):
        if value.fits is True and np.min(value.value, initial=1) > 0:
            cost = np.log(value.value)
        else:
            below_zero = _COST_OF_ZERO * (1 + 1e50 * np.exp(np.arcsinh(value.log)))
            cost = np.where(value.sign < 0, below_zero, np.maximum(value.log, _COST_OF_ZERO))
    return np.fmin(-cost if maximise else cost, np.inf)


def _argmin(
    cost: Callable[[Array], Array], low: Array, high: Array, shape: tuple[int, ...], points: int, noise: float
) -> Array:
    """Where in [low, high] ``cost`` is least. It is called on arrays of shape (candidates, *shape).

    A scan brackets the minimum. Dense grids then close in on it, or Brent's method if ``points`` is 1.
    Costs that differ by less than ``noise`` count as equal.
    """

    def leading(offsets: Array) -> Array:
        return offsets.reshape((-1,) + (1,) * len(shape))

    centre = np.broadcast_to(np.clip(0.0, low, high), shape)
    tried = np.clip(centre + leading(np.linspace(-_NEAR, _NEAR, 8 * points + 1)), low, high)
    costs = cost(tried)
    lowest = costs.min(axis=0)
    downward = (costs[0] <= lowest + noise) & (tried[0] > low)
    upward = (costs[-1] <= lowest + noise) & (tried[-1] < high)
    for way, at_edge in ((-1, downward), (1, upward)):
        if at_edge.any():
            far = np.clip(centre + way * leading(_FAR), low, high)
            tried = np.concatenate([tried, far])
            costs = np.concatenate([costs, np.where(at_edge, cost(far), np.inf)])
    if points == 1:
        return _brent(cost, tried, costs, noise)

    left, best, right, lowest = _bracket(tried, costs)
    steps = leading(np.arange(1, points + 1) / (points + 1))
    while True:
        unfinished = right - left > _TOLERANCE + 2e-15 * np.abs(best)
        if not unfinished.any():
            return best
        tried = np.concatenate([best + steps * (left - best), best + steps * (right - best)])
        costs = np.where(unfinished, cost(tried), np.inf)
        ends = np.full((2, *shape), np.inf)
        left, best, right, lowest = _bracket(
            np.concatenate([[best, left, right], tried]), np.concatenate([[lowest], ends, costs])
        )


def _bracket(tried: Array, costs: Array) -> tuple[Array, Array, Array, Array]:
    """The best point, its nearest neighbour on each side, and its cost. The first of equals wins."""
    lowest = costs.min(axis=0)
    best = np.take_along_axis(tried, costs.argmin(axis=0)[None], axis=0)[0]
    left = np.where(tried < best, tried, -np.inf).max(axis=0)
    right = np.where(tried > best, tried, np.inf).min(axis=0)
    return np.where(np.isinf(left), best, left), best, np.where(np.isinf(right), best, right), lowest


def _brent(cost: Callable[[Array], Array], scanned: Array, costs: Array, noise: float) -> Array:
    """Brent's method on every setting at once: one point a round, by a parabola while that makes progress."""
    left, best, right, lowest = _bracket(scanned, costs)
    left_cost, right_cost = (np.where(scanned == end, costs, np.inf).min(axis=0) for end in (left, right))
    second = third = best
    second_cost = third_cost = lowest
    step = earlier_step = np.zeros_like(best)
    while True:
        least_step = _PARABOLA_TOLERANCE / 4 + 5e-16 * np.abs(best)
        unfinished = right - left > 4 * least_step
        if noise:
            unfinished &= np.maximum(left_cost, right_cost) > lowest + noise + 2e-15 * np.abs(lowest)
        if not unfinished.any():
            return best
        with np.errstate(all="ignore"):
            r, q = (best - second) * (lowest - third_cost), (best - third) * (lowest - second_cost)
            to_vertex = ((best - third) * q - (best - second) * r) / (2 * (r - q))
        below, above = left - best, right - best
        wider = np.where(above > -below, above, below)
        trusted = (2 * np.abs(to_vertex) < np.abs(earlier_step)) & (below < to_vertex) & (to_vertex < above)
        step, earlier_step = np.where(trusted, to_vertex, _GOLDEN * wider), np.where(trusted, step, wider)
        # Once the vertex has settled, a least step to each side closes the bracket.
        tried = best + np.where(np.abs(step) < least_step, np.copysign(least_step, wider), step) * unfinished
        found = cost(tried[None])[0]
        better = unfinished & (found < lowest)
        loser, loser_cost = np.where(better, best, tried), np.where(better, lowest, found)
        best, lowest = np.where(better, tried, best), np.where(better, found, lowest)
        left, right = np.where(loser < best, loser, left), np.where(loser > best, loser, right)
        if noise:
            left_cost = np.where(loser < best, loser_cost, left_cost)
            right_cost = np.where(loser > best, loser_cost, right_cost)
        is_second = (loser_cost <= second_cost) | (second == best) | better
        is_third = (loser_cost <= third_cost) | (third == best) | (third == second)
        third = np.where(is_second, second, np.where(is_third, loser, third))
        third_cost = np.where(is_second, second_cost, np.where(is_third, loser_cost, third_cost))
        second, second_cost = np.where(is_second, loser, second), np.where(is_second, loser_cost, second_cost)
