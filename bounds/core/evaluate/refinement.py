"""Evaluate in floats, and redo with mpmath the settings at which rounding lost too many digits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from math import prod
from typing import NamedTuple

import mpmath
import numpy as np

from bounds.core.errors import InputError
from bounds.core.evaluate import high_precision, intervals, quadrature, wide
from bounds.core.evaluate.program import Program, Slot, State
from bounds.core.evaluate.rounding_error import error_of, is_exact, log_rounding, rounding_of
from bounds.core.evaluate.wide import Array, Wide

MOST_REDONE = 100_000
_WIDEST = 1e-3  # a value whose relative error stays above this is no answer
_QUADRATURE = 1e-6  # the relative error that an integral aims at


class Accuracy(NamedTuple):
    """The relative error to accept from floats, and the precision to go up to beyond it."""

    tolerance: float = 1e-10
    most_bits: int = high_precision.MOST_BITS
    negligible: float = -np.inf
    """A value that stays lost counts as zero if its logarithm is surely below this."""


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
    """The targets' values, and where the first is lost to rounding and so NaN.

    A value that stays uncertain is rounded ``upward`` or down. Settings outside ``only`` are not redone.
    """
    for thorough in (False, True):
        state = _CheckedState(program, shape, values, accuracy, upward=upward)
        state.track_errors(targets, thorough=thorough)
        if not any(np.any(state.error_above(slot, accuracy.tolerance) & only) for slot in targets):
            return [state[slot].broadcast_to(shape) for slot in targets], np.zeros(shape, dtype=bool)
    found, lost = [], []
    widest = max(accuracy.tolerance, _WIDEST) if accuracy.most_bits else accuracy.tolerance
    for slot in targets:
        state.redo(slot, state.error_above(slot, accuracy.tolerance) & only)
        is_lost = state.error_above(slot, widest) & only & (state[slot].log < np.inf)
        found.append(wide.where(is_lost, wide.NAN, state[slot]).broadcast_to(shape))
        lost.append(np.broadcast_to(is_lost, shape))
    return found, lost[0]


class _CheckedState(State):
    """A state that also knows the rounding error of each step, and integrates to full accuracy."""

    def __init__(
        self,
        program: Program,
        shape: tuple[int, ...],
        inputs: Mapping[str, Wide],
        accuracy: Accuracy,
        *,
        upward: bool,
    ) -> None:
        super().__init__(program, shape, inputs)
        self.accuracy, self.upward = accuracy, upward
        self.errors: dict[Slot, Array] = {}
        self.cancelled: Array = np.False_  # where some sum lost every digit

    def track_errors(self, targets: Sequence[Slot], *, thorough: bool) -> None:
        """Compute the targets and their errors. A ``thorough`` pass also finds the steps that are exact."""
        for slot in sorted({slot for target in targets for slot in self.program.plan(target)}):
            step = self.program.steps[slot]
            if not step.needs <= self.inputs.keys():
                continue
            with wide.watching_range():
                self.compute(slot)
            with np.errstate(all="ignore"):
                self.errors[slot] = np.fmin(self._error(slot), np.inf)  # NaN counts as infinite
                if thorough:
                    self._mark_exact(slot)
            # What a whole sweep shares, such as 2L/3 − 2/3 in a sweep over n, is redone once.
            is_shared = thorough and np.size(self[slot].value) < prod(self.shape)
            if is_shared and all(np.all(self.errors.get(x, 0) < np.inf) for x in step.operands):
                self.redo(slot, self.error_above(slot, self.accuracy.tolerance / 100, or_undefined=False))
            if step.kind == "add" and np.any(self.errors[slot] > 0.5):
                self.cancelled = self.cancelled | ((self.errors[slot] > 0.5) & ~np.isnan(self[slot].value))

    def error_above(self, slot: Slot, tolerance: float, *, or_undefined: bool = True) -> Array:
        """Where the error is above the tolerance, which grows with the logarithm of the value."""
        error, value = self.errors[slot], self[slot]
        if np.max(error, initial=0) <= tolerance:
            return np.False_
        above = (value.log < np.inf) & (error > tolerance + 4096 * log_rounding(value))
        # An undefined or infinite value is redone only if some sum lost every digit.
        return above | (self.cancelled & (error == np.inf)) if or_undefined else above

    def redo(self, slot: Slot, doubtful: Array) -> None:
        """Replace the doubtful entries of a step, and their errors, wherever mpmath can settle them."""
        count = np.sum(doubtful)
        if not count or not self.accuracy.most_bits:
            return
        if count > MOST_REDONE:
            raise InputError(
                f"rounding spoils {count:,} settings, and at most {MOST_REDONE:,} are redone in higher "
                "precision: pass fewer, or write the formula without the subtraction"
            )
        old, steps, shape = self[slot], self.program.steps, np.shape(doubtful)
        value, sign, log, error = (
            np.array(np.broadcast_to(part, shape), float)
            for part in (old.value, old.sign, old.log, self.errors[slot])
        )
        leaves = {  # an input's own digits are exact, and an integral cannot be redone
            x: (
                self[x].broadcast_to(shape),
                np.broadcast_to(self.errors[x] + 2 * _QUADRATURE if steps[x].variable else 0, shape),
            )
            for x in self.program.plan(slot)
            if x in self.errors and not steps[x].operation
        }
        for index in map(tuple, np.argwhere(doubtful)):
            known = {
                x: partial(high_precision.from_wide, at[index], float(off[index]))
                for x, (at, off) in leaves.items()
            }
            ends = high_precision.enclose(
                self.program, known, slot, width=1e-17, most_bits=self.accuracy.most_bits
            )
            if ends and ends[0] < 0 < ends[1] and mpmath.log(ends[1] - ends[0]) < self.accuracy.negligible:
                ends = mpmath.mpf(0), mpmath.mpf(0)
            width = float(high_precision.log_width(ends))
            if ends and width < np.inf:
                new = wide.from_number(ends[self.upward])
                value[index], sign[index], log[index] = new.value, new.sign, new.log
                error[index] = 0.0 if ends[0] == ends[1] == float(new.value) else width + rounding_of(new)
            elif any(steps[x].variable for x in leaves):  # the error in floats left out the quadrature's
                error[index] = np.inf
        self._values[slot], self.errors[slot] = Wide.from_parts(value[()], sign[()], log[()]), error

    def _error(self, slot: Slot) -> Array:
        step, result = self.program.steps[slot], self[slot]
        if step.kind == "input":
            # A Decimal or Fraction that a float holds exactly, such as 8, was not rounded.
            return 0.0 if result.exact is None else (result.exact != result.value) * rounding_of(result)
        if step.constant is not None:
            is_half = step.constant.is_Rational and step.constant.q in (1, 2) and abs(result.value) < 2**51
            return 0.0 if is_half or np.isinf(result.log) else rounding_of(result)
        if step.kind == "integral":
            # Quadrature errs on the safe side, so its error passes unless it is magnified, as in 1 − ∫.
            passing = min(self.accuracy.tolerance / 5, 2 * _QUADRATURE)
            return self._error_from_limits(*step.operands[1:]) + 8 * rounding_of(result) + passing
        return error_of(
            step.kind, [self[x] for x in step.operands], [self.errors[x] for x in step.operands], result
        )

    def _error_from_limits(self, low: Slot, high: Slot) -> Array:
        """An integral's error grows as its limits close in, as n and n + 1 do."""
        program, a, b, error = self.program, self[low], self[high], self.errors[low] + self.errors[high]
        if program.searched & (program.needs(low) | program.needs(high)):  # a search may empty the range
            return error
        width = np.where(a.sign == b.sign, np.abs(b.log - a.log), np.inf)
        absorbed = ("add" in (program.steps[low].kind, program.steps[high].kind)) & (error > 0)
        relative = 2 * (error + log_rounding(a) + log_rounding(b)) / width
        return error + np.where(width > 0, relative, np.where(absorbed, np.inf, 0.0))

    def _mark_exact(self, slot: Slot) -> None:
        """Clear the error where a step has none: simple arithmetic, and f(x) − f(y) at x = y."""
        steps, step = self.program.steps, self.program.steps[slot]
        if not step.operation or len(step.operands) != 2:
            return
        exact = is_exact(step.kind, [self[x] for x in step.operands], self[slot])
        exact = exact & (self.errors[step.operands[0]] == 0) & (self.errors[step.operands[1]] == 0)
        for a, b in (step.operands, step.operands[::-1]) if step.kind == "add" else ():
            if steps[b].kind == "multiply" and steps[steps[b].operands[0]].constant == -1:
                # numpy may round f on an array and on a scalar differently, so the zero is written in.
                cancels = self._are_equal(a, steps[b].operands[1], depth=4) & (self[a].log < np.inf)
                self._values[slot] = wide.where(cancels, Wide(np.float64(0)), self[slot])
                exact = exact | cancels
        self.errors[slot] = np.where(exact, 0.0, self.errors[slot])

    def _are_equal(self, a: Slot, b: Slot, *, depth: int) -> Array:
        """Where two steps are the same function of the same numbers."""
        first, second, x, y = self.program.steps[a], self.program.steps[b], self[a], self[b]
        same = (a == b) | (
            (self.errors[a] == 0) & (self.errors[b] == 0) & (x.value == y.value) & x.fits & y.fits
        )
        if depth and first.operation and first.operands and first.operation is second.operation:
            pairs = zip(first.operands, second.operands, strict=True)
            same = same | reduce(np.logical_and, [self._are_equal(*pair, depth=depth - 1) for pair in pairs])
        return same

    def _integrand(self, variable: str, slot: Slot) -> quadrature.Integrand:
        tolerance, bits = max(self.accuracy.tolerance, _QUADRATURE), min(self.accuracy.most_bits, 2048)
        largest: Array = -np.inf

        def at(points: Wide) -> Wide:
            nonlocal largest
            inputs, shape = {**self.inputs, variable: points}, np.shape(points.value)
            evaluate = partial(refined, self.program, inputs, shape, [slot], upward=self.upward)
            (heights,), _ = evaluate(Accuracy(tolerance, 0))
            largest = np.fmax(largest, np.fmax.reduce(heights.log + points.log))
            if not bits or np.all(heights.log < np.inf):
                return heights
            # The far tail of 1 − (1 − e^−x)^4 cancels at any precision, but adds nothing to the integral.
            negligible = np.min(largest - np.max(points.log, axis=0)) - 100
            return evaluate(Accuracy(tolerance, bits, negligible))[0][0]

        def highest(a: Wide, b: Wide) -> Wide:
            return intervals.enclose(self, {variable: (wide.minimum(a, b), wide.maximum(a, b))}, slot)[1]

        log_scale = super()._integrand(variable, slot).log_scale
        return quadrature.Integrand(at, log_scale, highest, _QUADRATURE, self.upward)
