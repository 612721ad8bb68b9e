"""The range of a formula over a whole box of settings, by interval arithmetic.

Almost every step is monotone in each operand, so its extremes lie at the corners. The range may be wider than
the true one, which only costs the caller a finer division of its box.
"""

from collections.abc import Mapping
from functools import reduce
from itertools import product

import numpy as np

from bounds.core.evaluate import wide
from bounds.core.evaluate.program import Slot, State, Step
from bounds.core.evaluate.wide import Array, Wide

Interval = tuple[Wide, Wide]

_ZERO, _LOWEST, _HIGHEST = (Wide(np.float64(end)) for end in (0, -np.inf, np.inf))
_ANY_SHAPE = ("special", "binomial")
_RISES_FROM = {"gamma": 2, "loggamma": 2, "factorial": 1}


def enclose(state: State, box: Mapping[str, Interval], target: Slot) -> Interval:
    """Limits on ``target`` while the inputs in ``box`` stay in their ranges. ``state`` holds the others."""
    program = state.program
    found: dict[Slot, Interval] = {}

    def interval(slot: Slot) -> Interval:
        return found[slot] if slot in found else (state[slot], state[slot])

    for slot in program.plan(target):
        step = program.steps[slot]
        if not step.needs & box.keys() or step.needs - box.keys() - state.inputs.keys():
            continue
        if step.kind == "input":
            found[slot] = box[next(iter(step.needs))]
        elif step.kind == "integral":
            found[slot] = _LOWEST, _HIGHEST
        else:
            found[slot] = _over_corners(step, [interval(operand) for operand in step.operands])
    return interval(target)


def _over_corners(step: Step, operands: list[Interval]) -> Interval:
    assert step.operation
    ends = [[low] if low is high else [low, high] for low, high in operands]
    if step.kind in ("Abs", "power"):  # these turn at zero
        ends[0].append(wide.minimum(wide.maximum(_ZERO, operands[0][0]), operands[0][1]))
    with wide.watching_range():
        corners = [step.operation(*corner) for corner in product(*ends)]
    low, high = reduce(wide.minimum, corners), reduce(wide.maximum, corners)
    unknown = np.isnan(low.value) | _may_turn(step.kind, operands)
    return wide.where(unknown, _LOWEST, low), wide.where(unknown, _HIGHEST, high)


def _may_turn(kind: str, operands: list[Interval]) -> Array:
    """Where the step may not be monotone, so that its extremes need not lie at the corners."""

    def varies(x: Interval) -> Array:
        return wide.less(*x)

    def holds_zero(x: Interval) -> Array:
        return (x[0].sign <= 0) & (x[1].sign >= 0) & varies(x)

    if kind == "divide":
        return holds_zero(operands[1])
    if kind == "power":
        base, exponent = operands
        return (holds_zero(base) & (exponent[0].sign < 0)) | ((base[0].sign < 0) & varies(exponent))
    if kind in _RISES_FROM:
        return varies(operands[0]) & (operands[0][0].value < _RISES_FROM[kind])
    if kind in _ANY_SHAPE:
        return reduce(np.logical_or, map(varies, operands))
    return np.False_
