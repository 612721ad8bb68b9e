"""Values that can be trusted: floats where they suffice, and higher precision where they lost too much."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import mpmath
import numpy as np

from bounds.core.errors import InputError
from bounds.core.evaluate import high_precision, quadrature, wide
from bounds.core.evaluate.high_precision import Interval, from_wide, log_width, to_wide
from bounds.core.evaluate.program import Program, Slot, State
from bounds.core.evaluate.rounding_error import Errors, rounding_of
from bounds.core.evaluate.wide import Array, Wide

MOST_REDONE = 100_000
_UNDEFINED = Wide(np.float64("nan"))
_NARROW = 1e-17
_WIDEST = 1e-3  # an interval that will not get narrower than this is no answer

Index = tuple[int, ...]


@dataclass(frozen=True)
class Accuracy:
    """The relative error to accept from floats, and the precision to go up to beyond it."""

    tolerance: float = 1e-10
    most_bits: int = high_precision.MOST_BITS


def refined(
    program: Program,
    values: Mapping[str, Wide],
    shape: tuple[int, ...],
    targets: Sequence[Slot],
    accuracy: Accuracy,
    *,
    upward: bool,
    only: Array = np.True_,
) -> tuple[list[Wide], Array]:
    """The targets, and where the first is lost for good and so NaN. Doubt is resolved ``upward`` or down.

    Settings outside ``only`` keep their float values.
    """
    state = _RefinedIntegrands(program, shape, values)
    state.accuracy, state.upward = accuracy, upward
    errors, doubts = _doubts(state, targets, {}, only)
    if doubts.any() and accuracy.most_bits and (settled := _settle_shared_steps(state, errors)):
        errors, doubts = _doubts(state, targets, settled, only)
    found = [state[slot].broadcast_to(shape) for slot in targets]
    lost = np.zeros(shape, dtype=bool)
    if not doubts.any():
        return found, lost
    if not accuracy.most_bits:
        return [wide.where(doubt, _UNDEFINED, x) for doubt, x in zip(doubts, found, strict=True)], doubts[0]

    changes: list[dict[Index, Wide]] = [{} for _ in targets]
    for index in _places(doubts.any(axis=0)):
        doubted = [i for i, doubt in enumerate(doubts) if doubt[index]]
        intervals = _redone(state, errors, index, [targets[i] for i in doubted])
        for i, interval in zip(doubted, intervals, strict=True):
            if _is_within(interval, _WIDEST):
                changes[i][index] = to_wide(interval[upward])
            elif found[i][index].log < np.inf:
                changes[i][index], lost[index] = _UNDEFINED, lost[index] or i == 0
    return list(map(_changed, found, changes)), lost


class _RefinedIntegrands(State):
    """A state whose integrals are taken over values that can be trusted."""

    accuracy: Accuracy
    upward: bool

    def _integrate(self, variable: str, integrand: Slot, low: Slot, high: Slot) -> Wide:
        # The quadrature's own error is far above the tolerance of other values.
        accuracy = Accuracy(max(self.accuracy.tolerance, 1e-6), self.accuracy.most_bits)

        def heights(points: Wide) -> Wide:
            inputs, shape = {**self.inputs, variable: points}, np.shape(points.value)
            return refined(self.program, inputs, shape, [integrand], accuracy, upward=self.upward)[0][0]

        return quadrature.integrate(heights, self[low], self[high], self.shape)


def _doubts(
    state: _RefinedIntegrands, targets: Sequence[Slot], settled: Mapping[Slot, Array], only: Array
) -> tuple[Errors, Array]:
    """The errors of all steps, and where each target's is too large."""
    for careful in (False, True):
        errors = Errors(state, targets, settled, careful=careful)
        doubts = [errors.beyond(slot, state.accuracy.tolerance) for slot in targets]
        if not any(map(np.any, doubts)):
            return errors, np.False_
    return errors, np.array([np.broadcast_to(doubt & only, state.shape) for doubt in doubts])


def _settle_shared_steps(state: _RefinedIntegrands, errors: Errors) -> dict[Slot, Array]:
    """Redo once what many settings share, such as 2L/3 − 2/3 in a sweep over n. Returns the new errors."""
    steps = state.program.steps
    sizes = {slot: np.size(state[slot].value) for slot in errors.of}
    shared = {x for slot in sizes for x in steps[slot].operands if sizes.get(x, np.inf) < sizes[slot]}
    values, settled = {}, {}
    for slot in shared:
        shape = np.shape(state[slot].value)
        error, changes = np.array(np.broadcast_to(errors.of[slot], shape)), {}
        for index in _places(errors.beyond(slot, state.accuracy.tolerance / 100) & np.ones(shape, bool)):
            (interval,) = _redone(state, errors, (0,) * (len(state.shape) - len(shape)) + index, [slot])
            if _is_within(interval, _NARROW):
                changes[index] = x = to_wide(interval[0])
                error[index] = 0.0 if interval[0] == interval[1] == float(x.value) else rounding_of(x)
        if changes:
            values[slot], settled[slot] = _changed(state[slot], changes), error
    state.fix(values)
    return settled


def _places(doubtful: Array) -> list[Index]:
    if (count := np.sum(doubtful)) > MOST_REDONE:
        raise InputError(
            f"rounding spoils {count:,} settings, and at most {MOST_REDONE:,} are redone in higher "
            "precision: pass fewer, or write the formula without the subtraction"
        )
    return list(map(tuple, np.argwhere(doubtful)))


def _changed(old: Wide, changes: Mapping[Index, Wide]) -> Wide:
    value, sign, log = map(np.array, (old.value, old.sign, old.log))
    for index, x in changes.items():
        value[index], sign[index], log[index] = x.value, x.sign, x.log
    return Wide.from_parts(value[()], sign[()], log[()])


def _redone(state: _RefinedIntegrands, errors: Errors, index: Index, targets: list[Slot]) -> list[Interval]:
    """Intervals around the targets at one setting, as narrow as floats can tell if the precision allows."""
    program, shape = state.program, state.shape
    known = {
        slot: partial(
            from_wide,
            state[slot].broadcast_to(shape)[index],
            float(np.broadcast_to(error, shape)[index]) if program.steps[slot].kind == "integral" else 0.0,
        )
        for slot, error in errors.of.items()
        if program.steps[slot].kind in ("input", "integral")
    }
    for found in high_precision.narrowing(program, known, targets, most_bits=state.accuracy.most_bits):
        if all(_is_within(interval, _NARROW) for interval in found):
            break
    return found


def _is_within(interval: Interval, width: float) -> bool:
    """Past the float range only the logarithm is kept, so there the width is measured against that."""
    with mpmath.workprec(53):
        found = log_width(interval)
        return bool(found <= width or found < _NARROW * abs(mpmath.log(abs(interval[0]))) < mpmath.inf)
