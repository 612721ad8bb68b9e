"""Interval arithmetic on Wide numbers: the range of a formula over a box of settings, or under rounding.

Almost every step is monotone in each operand, so its extremes lie at the corners. The range may be wider than
the true one, which only costs the caller a finer division of its box, or more digits.
"""

from collections.abc import Mapping
from functools import reduce
from itertools import product

import numpy as np

from bounds.core.evaluate import wide
from bounds.core.evaluate.program import Slot, State, Step
from bounds.core.evaluate.wide import ZERO, Array, Interval, Wide

ROUNDING = 2.0**-52
ARITHMETIC = ("add", "multiply", "divide", "power")

_LIBRARY = 16 * ROUNDING  # the error of any other function
_LOWEST, _HIGHEST = Wide(np.float64(-np.inf)), Wide(np.float64(np.inf))
_RISING = ("add", "min", "max", "exp", "expm1", "log", "log1p", "tanh", "erf", "floor", "ceiling")
_RISES_FROM = {"gamma": 2, "loggamma": 2, "binomial": np.inf}
_NEVER_ROUNDED = ("Abs", "choose", "min", "max", "less", "at_most", "floor", "ceiling")
_ROUND_THEIR_ARGUMENTS = ("floor", "ceiling", "gamma", "loggamma", "zeta")


def enclose(state: State, box: Mapping[str, Interval], target: Slot) -> Interval:
    """Limits on ``target`` while the inputs in ``box`` stay in their ranges. ``state`` holds the others."""
    program = state.program
    found = {program.named(name): ends for name, ends in box.items()}

    def interval(slot: Slot) -> Interval:
        return found[slot] if slot in found else (state[slot], state[slot])

    for slot in program.plan(target):
        step = program.steps[slot]
        if slot in found or not step.needs & box.keys() or step.needs - box.keys() - state.inputs.keys():
            continue
        if step.kind in ("integral", "special"):
            found[slot] = _LOWEST, _HIGHEST
        else:
            found[slot] = _over_corners(step, [interval(operand) for operand in step.operands])
    return interval(target)


def rounded(step: Step, operands: list[Interval], result: Wide) -> Interval:
    """Limits on the true value of a step, whose value in floats is ``result``."""
    if step.kind == "special":  # its shape is unknown, so it is taken to pass on its arguments' errors
        error = _LIBRARY + sum(map(log_width, operands))
        return widened((result, result), np.where(np.isnan(result.value), np.inf, error))
    if step.kind in _ROUND_THEIR_ARGUMENTS:
        operands = [
            widened(ends, _LIBRARY * (ends[0].value % 1 + ends[1].value % 1 > 0)) for ends in operands
        ]
    low, high = _over_corners(step, operands)
    if step.kind in _NEVER_ROUNDED:
        return low, high
    if np.isinf(result.value).any():  # an infinity may be a number that overflowed
        low = wide.where(low.sign * low.log == np.inf, Wide(np.float64(1e300)), low)
        high = wide.where(high.sign * high.log == -np.inf, Wide(np.float64(-1e300)), high)
    error = ROUNDING if step.kind in ARITHMETIC else _LIBRARY
    if step.kind == "binomial":  # the library subtracts logarithms of factorials, unless one is far smaller
        n, k = operands[0][1], np.abs(operands[1][1].value)
        error += ROUNDING * np.where(k < 20, k, np.minimum(n.value, 1e6 * k)) * (1 + np.abs(n.log))
    return widened((low, high), error)


def widened(ends: Interval, error: Array) -> Interval:
    """Move the ends apart by a relative ``error``, and by the rounding of their stored logarithms."""

    positive = is_positive(ends)

    def moved(x: Wide, way: int) -> Wide:
        change = way * error if positive else np.copysign(error, way * x.value)
        if x.fits is True:
            return Wide(x.value * (1 + change))
        log = x.log + np.log1p(change) + way * x.sign * ~x.fits * log_rounding(x)
        return Wide.from_parts(np.where(x.fits, x.value * (1 + change), x.sign * np.exp(log)), x.sign, log)

    return _unknown_where(~np.less(error, 0.5), moved(ends[0], -1), moved(ends[1], 1))


def log_width(ends: Interval) -> Array:
    """|ln(high/low)|: 0 for a point, and infinite where the sign is not known."""
    low, high = ends
    with np.errstate(all="ignore"):
        ratio = wide.divide(high, low)
    return np.where(wide.less(low, high), np.where(ratio.sign > 0, np.abs(ratio.log), np.inf), 0)


def log_rounding(x: Wide) -> Array:
    """The relative error of a number that is stored as its logarithm."""
    return ROUNDING * np.where(np.isfinite(x.log), np.abs(x.log), 0.0)


def is_positive(ends: Interval) -> bool:
    """Whether an interval lies above zero at every setting, which saves work."""
    return bool((ends[0].value > 0).all())


def _holds_zero(ends: Interval) -> Array:
    """Where an interval that is more than a point reaches zero."""
    return ~wide.less(ZERO, ends[0]) & ~wide.less(ends[1], ZERO) & wide.less(*ends)


def _over_corners(step: Step, operands: list[Interval]) -> Interval:
    assert step.operation
    with wide.watching_range():
        if step.kind in _RISING or (step.kind == "multiply" and all(map(is_positive, operands))):
            low, high = (step.operation(*ends) for ends in zip(*operands, strict=True))
        else:
            ends = [[low] if low is high else [low, high] for low, high in operands]
            if step.kind in ("Abs", "power") and not is_positive(operands[0]):  # these turn at zero
                ends[0].append(wide.minimum(wide.maximum(ZERO, operands[0][0]), operands[0][1]))
            corners = [step.operation(*corner) for corner in product(*ends)]
            low, high = reduce(wide.minimum, corners), reduce(wide.maximum, corners)
    return _unknown_where(
        np.isnan(low.value) | np.isnan(high.value) | _may_turn(step.kind, operands), low, high
    )


def _may_turn(kind: str, operands: list[Interval]) -> Array:
    """Where the extremes of a step need not lie at the corners."""
    first, last = operands[0], operands[-1]
    if kind == "divide":
        return _holds_zero(last)
    if kind == "power" and not is_positive(first):
        return (_holds_zero(first) & wide.less(last[0], ZERO)) | (
            wide.less(first[0], ZERO) & wide.less(*last)
        )
    if kind in _RISES_FROM:  # these are also monotone on a short stretch, and have poles below zero
        is_long = sum(map(log_width, operands)) > 1e-9 + 4096 * log_rounding(first[0])
        return (first[0].sign < 0) | (is_long & (first[0].value <= _RISES_FROM[kind]))
    return np.False_


def _unknown_where(unknown: Array, low: Wide, high: Wide) -> Interval:
    if not unknown.any():
        return low, high
    return wide.where(unknown, _LOWEST, low), wide.where(unknown, _HIGHEST, high)
