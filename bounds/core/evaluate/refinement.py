"""Evaluate in floats, and redo with mpmath the settings at which rounding lost too many digits.

Beside each step's value runs an interval that holds its true value. Cancellation shows as a wide interval.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from bounds.core.errors import InputError
from bounds.core.evaluate import high_precision, intervals, quadrature, wide
from bounds.core.evaluate.intervals import ROUNDING, log_rounding, log_width, widened
from bounds.core.evaluate.program import Slot, State, Step
from bounds.core.evaluate.wide import ZERO, Array, Interval, Wide

MOST_REDONE = 100_000
_WIDEST = 1e-3  # a value whose relative error stays above this is no answer
_QUADRATURE = 1e-6  # the relative error that an integral aims at


class Accuracy(NamedTuple):
    """The relative error to accept from floats, and the precision to go up to beyond it."""

    tolerance: float = 1e-10
    most_bits: int = high_precision.MOST_BITS


class Refined(State):
    """A program's ``targets``, with an interval around each. Settings outside ``only`` are not redone."""

    def __init__(
        self, given: State, targets: Sequence[Slot], accuracy: Accuracy, only: Array = np.True_
    ) -> None:
        program = given.program
        super().__init__(program, given.shape, given.inputs)
        self.accuracy, self.only = accuracy, only
        self.ends: dict[Slot, Interval] = {}
        self._cancelled: Array = np.False_  # where some sum lost every digit
        needed = sorted({slot for target in targets for slot in program.plan(target)})
        slots = [slot for slot in needed if program.needs(slot) <= self.inputs.keys()]
        # More digits do not improve an integral, whose error passes unless it is magnified, as in 1 − ∫.
        integrates = any(program.steps[slot].variable for slot in slots)
        tolerance = max(accuracy.tolerance, 10 * _QUADRATURE * integrates)
        with np.errstate(all="ignore"):
            for slot in slots:
                self._enclose(slot)
            self.had_doubts = any(self._doubtful(slot, tolerance).any() for slot in targets)
            if self.had_doubts:
                self._enclose_closely(slots, tolerance / 100)
                for slot in targets:
                    self._redo(slot, self._doubtful(slot, tolerance))

    def lost(self, slot: Slot) -> Array:
        """Where a value is defined, but too uncertain to be an answer."""
        widest = max(self.accuracy.tolerance, _WIDEST if self.accuracy.most_bits else 0)
        return np.broadcast_to(self._error_above(slot, widest) & self.only, self.shape)

    def result(self, slot: Slot, *, upward: bool = True) -> Wide:
        """A value, or where it is uncertain the safe end of its interval. It is NaN where it is lost."""
        uncertain = self._error_above(slot, self.accuracy.tolerance) & self.only
        if not uncertain.any():
            return self[slot].broadcast_to(self.shape)
        return wide.where(
            self.lost(slot), wide.NAN, wide.where(uncertain, self.ends[slot][upward], self[slot])
        )

    def _error_above(self, slot: Slot, tolerance: float) -> Array:
        """Where a finite value's error is above the tolerance, which grows with its logarithm."""
        value, (low, high) = self[slot], self.ends[slot]
        with np.errstate(all="ignore"):
            if value.fits is True and np.all(high.value - low.value < tolerance * np.abs(value.value)):
                return np.False_
            return (value.log < np.inf) & (
                log_width((low, high)) / 2 > tolerance + 4096 * log_rounding(value)
            )

    def _doubtful(self, slot: Slot, tolerance: float) -> Array:
        """Where to redo a target. An undefined or infinite one is redone only if a sum lost every digit."""
        spoilt = self._cancelled.any() and self._cancelled & ~(self[slot].log < np.inf)
        return (self._error_above(slot, tolerance) | spoilt) & self.only

    def _enclose(self, slot: Slot) -> None:
        """Compute one step and its interval."""
        step = self.program.steps[slot]
        if step.variable:
            self._values[slot], self.ends[slot] = self._integrated(step.variable, *step.operands)
            return
        with wide.watching_range():
            self.compute(slot)
        value = self[slot]
        if step.operands:
            self.ends[slot] = intervals.rounded(step, [self.ends[x] for x in step.operands], value)
        else:
            self.ends[slot] = _of_leaf(step, value)
        if step.kind == "add" and not intervals.is_positive(self.ends[slot]):
            self._cancelled = self._cancelled | ((log_width(self.ends[slot]) > 1) & ~np.isnan(value.value))

    def _enclose_closely(self, slots: list[Slot], tolerance: float) -> None:
        """Compute the steps again, and find the exact ones. What a whole sweep shares is redone once."""
        self._cancelled = np.False_
        for slot in slots:
            step = self.program.steps[slot]
            self._enclose(slot)
            if step.kind in intervals.ARITHMETIC:
                self._mark_exact(slot)
            is_shared = step.operands and not step.variable and np.size(self[slot].value) < prod(self.shape)
            if is_shared and all(np.all(log_width(self.ends[x]) < np.inf) for x in step.operands):
                self._redo(slot, self._error_above(slot, tolerance))

    def _mark_exact(self, slot: Slot) -> None:
        """Arithmetic among small whole numbers and halves is exact, and so is f(x) − f(y) at x = y."""
        steps, step = self.program.steps, self.program.steps[slot]
        a, b = step.operands
        exact = (
            self._is_point(a)
            & self._is_point(b)
            & _is_half(self[a])
            & _is_half(self[b])
            & _is_half(self[slot])
        )
        if step.kind == "power":
            exact = exact & ((self[b].value % 1 == 0) | (self[b].value == 0.5))
        for plus, minus in ((a, steps[b]), (b, steps[a])) if step.kind == "add" else ():
            if minus.kind == "multiply" and steps[minus.operands[0]].constant == -1:
                # numpy may round f on an array and on a scalar differently, so the zero is written in.
                cancels = self._are_equal(plus, minus.operands[1], depth=4) & (self[plus].log < np.inf)
                self._values[slot] = wide.where(cancels, ZERO, self[slot])
                exact = exact | cancels
        low, high = self.ends[slot]
        self.ends[slot] = wide.where(exact, self[slot], low), wide.where(exact, self[slot], high)

    def _is_point(self, slot: Slot) -> Array:
        return ~wide.less(*self.ends[slot])

    def _are_equal(self, a: Slot, b: Slot, *, depth: int) -> Array:
        """Where two steps are the same function of the same numbers."""
        first, second = self.program.steps[a], self.program.steps[b]
        same = (a == b) | (self._is_point(a) & self._is_point(b) & (self[a].value == self[b].value))
        if depth and first.operation and first.operands and first.operation is second.operation:
            pairs = zip(first.operands, second.operands, strict=True)
            same = same | reduce(np.logical_and, [self._are_equal(*pair, depth=depth - 1) for pair in pairs])
        return same

    def _redo(self, slot: Slot, doubtful: Array) -> None:
        """Replace the doubtful entries of a step by what mpmath finds."""
        count, steps, shape = np.sum(doubtful), self.program.steps, np.shape(doubtful)
        if not count or not self.accuracy.most_bits:
            return
        if count > MOST_REDONE:
            raise InputError(
                f"rounding spoils {count:,} settings, and at most {MOST_REDONE:,} are redone in higher "
                "precision: pass fewer, or write the formula without the subtraction"
            )
        leaves = {  # an input's own digits are exact, and an integral cannot be redone
            x: [end.broadcast_to(shape) for end in (self.ends[x] if steps[x].variable else [self[x]])]
            for x in self.program.plan(slot)
            if x in self.ends and not steps[x].operation
        }
        found = []
        for index in map(tuple, np.argwhere(doubtful)):
            known = {x: partial(high_precision.from_wide, *(end[index] for end in leaves[x])) for x in leaves}
            ends = high_precision.enclose(self.program, known, slot, most_bits=self.accuracy.most_bits)
            found.append(ends or (np.nan, np.nan))
        lows, highs = (wide.from_numbers(ends) for ends in zip(*found, strict=True))
        rounding = np.array([0 if low == high == float(low) else ROUNDING for low, high in found])
        low, high = widened((lows, highs), rounding)
        self._values[slot] = _filled(self[slot], doubtful, highs)
        self.ends[slot] = (
            _filled(self.ends[slot][0], doubtful, low),
            _filled(self.ends[slot][1], doubtful, high),
        )

    def _integrated(self, variable: str, integrand: Slot, start: Slot, stop: Slot) -> tuple[Wide, Interval]:
        """An integral and its interval, from heights that err upward."""
        accuracy = Accuracy(max(self.accuracy.tolerance, _QUADRATURE), min(self.accuracy.most_bits, 2048))
        largest: Array = -np.inf
        excess: Array = 2 * _QUADRATURE  # how much too large a height may be

        def at(points: Wide) -> Wide:
            nonlocal largest, excess
            state = Refined(self.with_input(variable, points), [integrand], accuracy)
            heights, ends = state.result(integrand), state.ends[integrand]
            largest = np.fmax(largest, np.fmax.reduce(heights.log + points.log))
            # The far tail of 1 − (1 − e^−x)^4 cancels at any precision, but adds nothing to the integral.
            is_negligible = ends[1].log + points.log < largest - 100
            errors = np.where(is_negligible | ~np.isfinite(heights.log), 0, log_width(ends))
            excess = np.maximum(excess, np.minimum(errors.max(axis=0), _WIDEST))
            return wide.where(is_negligible & state.lost(integrand), ZERO, heights)

        def highest(a: Wide, b: Wide) -> Wide:
            return intervals.enclose(self, {variable: (wide.minimum(a, b), wide.maximum(a, b))}, integrand)[1]

        f = quadrature.Integrand(at, partial(self.log_scale, variable, integrand), highest, _QUADRATURE)
        low, high = quadrature.integrate(f, self[start], self[stop], self.shape)
        error = np.where(np.isnan(high.value), np.inf, 8 * ROUNDING + self._error_from_limits(start, stop))
        return high, widened((widened((low, low), excess)[0], high), error)

    def _error_from_limits(self, low: Slot, high: Slot) -> Array:
        """An integral's relative error grows as its limits close in, as n and n + 1 do."""
        program, a, b = self.program, self[low], self[high]
        error = (log_width(self.ends[low]) + log_width(self.ends[high])) / 2
        if program.searched & (program.needs(low) | program.needs(high)):  # a search may empty the range
            return error
        width = log_width((a, b))
        absorbed = ("add" in (program.steps[low].kind, program.steps[high].kind)) & (error > 0)
        relative = 2 * (error + log_rounding(a) + log_rounding(b)) / width
        return error + np.where(width > 0, relative, np.where(absorbed, np.inf, 0.0))


def _is_half(x: Wide) -> Array:
    """Where a number is a whole one or a half, and small enough for arithmetic on it to be exact."""
    return x.fits & (x.value % 0.5 == 0) & (np.abs(x.value) < 2**48)


def _of_leaf(leaf: Step, x: Wide) -> Interval:
    """The interval of a constant or an input. It is a point where a float holds that exactly."""
    if leaf.constant is None:
        error = 0 if x.exact is None else ROUNDING * (x.exact != x.value)
    else:
        error = 0 if leaf.constant.is_Rational and leaf.constant.q <= 2 and _is_half(x) else ROUNDING
    return widened((x, x), error) if np.any(error) or x.fits is not True else (x, x)


def _filled(old: Wide, places: Array, new: Wide) -> Wide:
    """``old`` with the numbers of ``new`` at the ``places`` that are true, except those that are NaN."""
    spread = new[np.cumsum(places).reshape(np.shape(places)) - 1]
    return wide.where(places & ~np.isnan(spread.value), spread, old)
