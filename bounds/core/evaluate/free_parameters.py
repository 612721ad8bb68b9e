"""The best values of a bound's free parameters.

Every value in a free parameter's range gives a valid bound, so a search that misses the optimum errs on
the safe side. The search is on the logarithm, and one parameter is nested inside the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bounds.core.evaluate import wide
from bounds.core.evaluate.line_search import least
from bounds.core.evaluate.program import Slot, State
from bounds.core.evaluate.wide import Array, Wide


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
    unlimited = np.all((low.sign == 0) & (high.log == np.inf))

    def settle(value: Wide) -> State:
        return optimise(
            state.with_input(free.name, value), inner, objective, maximise=maximise, points=points
        )

    def inside(logs: Array) -> Wide:
        value = Wide.from_log(logs)
        return value if unlimited else wide.minimum(wide.maximum(value, low), high)

    def cost(value: Wide) -> Array:
        settled = settle(value)
        return np.broadcast_to(cost_of(settled[objective], maximise), settled.shape)

    noise = 1e-6 if state.program.has_integral else 0.0
    best = inside(least(lambda logs: cost(inside(logs)), low.log, high.log, state.shape, points, noise))
    if free.whole:
        with wide.watching_range():
            down = wide.maximum(wide.floor(best), wide.ceiling(low))
            up = wide.minimum(wide.ceiling(best), wide.floor(high))
            low, high = wide.ceiling(low), wide.floor(high)
        best = wide.where(cost(down) <= cost(up), down, up)
    return settle(wide.where(wide.at_most(low, high), best, wide.NAN))


def cost_of(value: Wide, maximise: bool = False) -> Array:
    """A float that orders values, lowest for the best. What failed to evaluate is worst."""
    if value.fits is True:
        with np.errstate(divide="ignore"):
            log = np.log(np.maximum(value.value, 0))
    else:
        log = np.where(value.sign < 0, -np.inf, value.log)
    return np.fmin(-log if maximise else log, np.inf)
