"""Estimate a bound's asymptotic rate from its values at very large sizes.

Evaluation works on logarithms, so the keyword can be made so large that every lower-order term is below
rounding error. The exponents are read off there, with the free parameters at their best, so no formula has to
declare how its ε shrinks with n. Throughout, t is the keyword's logarithm, or minus that on the way to zero.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import mpmath
import numpy as np

from bounds.core.analyse.exponents import Exponents, fit_exponents, fit_exponents_precisely
from bounds.core.analyse.rates import Rate
from bounds.core.errors import InputError, KeywordError
from bounds.core.evaluate import high_precision
from bounds.core.evaluate.arguments import common_shape
from bounds.core.evaluate.program import Slot, State
from bounds.core.evaluate.refinement import Accuracy
from bounds.core.evaluate.wide import Array, Wide
from bounds.core.statement import Statement

# The values of t for floats. The nearer ones are used if the far ones overflow, as for L in ln(1 + λ^L),
# or cancel, as for n in √(n + 1) − √n.
_FAR = 1e8 * 4.0 ** np.arange(4)
_NEARER = 80 * 2.0 ** np.arange(4)
_IN_FLOATS, _IN_MPMATH = Accuracy(tolerance=1e-2, most_bits=0), Accuracy(most_bits=4096)
# The values of t for mpmath, with the precision to start at. The farthest exceed any float, so that
# ln n dominates even in 1e300 + ln n.
_FARTHEST = [10 ** (320 + 20 * i) for i in range(5)], 1560
_NEARER_PRECISELY = [125 * 2**i for i in range(5)], 3500
_MOST_PRECISE_STEPS = 500  # a deep network has thousands, which would take seconds


def rate(bound: Statement, name: str, toward_zero: bool) -> Rate:
    """The rate in one keyword. Keywords without a value are varied, to make sure that they do not matter."""
    formula, program = bound.formula, bound.formula.program
    given = bound.setting.without(name).numbers
    if common_shape(given):
        raise InputError(f"{bound.name}: rate takes one value per keyword, not arrays")
    movers = {name, *(free for free in formula.free if free not in given)}
    moving = [slot for slot in formula.addends.values() if program.needs(slot) & movers]
    if not any(name in program.needs(slot) for slot in moving):
        return Rate(0, 0, name, toward_zero)
    steady = {term: slot for term, slot in formula.addends.items() if slot not in moving}
    floor = tuple(term for term, slot in steady.items() if _may_be_nonzero(bound, slot, given))

    limit = _Limit(bound, name, toward_zero)
    found = limit.exponents(program.total(moving))
    if floor and (found is None or found[:2] == (0, 0)):
        # What moves tends to a constant, which the steady terms may cancel, as in e^(1/n) − 1.
        whole = limit.exponents(formula.total)
        if found is None or whole is None or whole[:2] != (0, 0):
            found, floor = whole, ()
    if found is None:
        raise InputError(
            f"{bound.name} has no rate in {name}: it is negative, not defined, not allowed or lost to "
            f"rounding as {name} → {'0' if toward_zero else '∞'}"
        )
    power = -found.power if toward_zero and found.power else found.power
    return Rate(power, found.log_power, name, toward_zero, found.exact, floor)


class _Limit:
    """A bound as one keyword tends to its limit, with trial values for the keywords that have none."""

    def __init__(self, bound: Statement, name: str, toward_zero: bool) -> None:
        self.bound, self.formula, self.name = bound, bound.formula, name
        self.direction = -1 if toward_zero else 1
        self.changed, trials = _trial_settings(bound, name)
        self.settings = {key: x.broadcast_to((len(self.changed),)) for key, x in trials.items()}
        self.settings |= bound.setting.without(name).numbers

    def exponents(self, objective: Slot) -> Exponents | None:
        logs, values = self._logs(objective, _FAR, _IN_FLOATS)
        far = np.isfinite(logs).all(axis=0)
        nearer, values_nearer = (logs, values) if far.all() else self._logs(objective, _NEARER, _IN_MPMATH)
        found, *others = (
            fit_exponents(_FAR, logs[:, i]) if far[i] else fit_exponents(_NEARER, nearer[:, i])
            for i in range(len(far))
        )
        if found is None:
            return None
        for key, other in zip(self.changed[1:], others, strict=True):
            if other and not found.agrees_with(other):
                raise KeywordError(
                    f"the rate of {self.bound.name} in {self.name} depends on {key}: give it a value"
                )
        for points, bits in [_FARTHEST] if far[0] else [_FARTHEST, _NEARER_PRECISELY]:
            if precise := self._precisely(objective, points, bits):
                return precise
        overtaken = self._will_be_overtaken(objective, values if far[0] else values_nearer)
        return found._replace(exact=found.exact and not overtaken)

    def _logs(self, objective: Slot, t: Array, accuracy: Accuracy) -> tuple[Array, dict[str, Wide]]:
        """ln of the objective, of shape (points, trials), and the values that it was computed from."""
        values = {**self.settings, self.name: Wide.from_log(self.direction * t[:, None])}
        shape = len(t), len(self.changed)
        values |= self.formula.choices(values, shape, as_if_alone=True, in_floats=accuracy is _IN_FLOATS)
        value, allowed = self.formula.probe(values, shape, objective, accuracy=accuracy)
        diverges = self.formula.program.has_integral & (value.log == np.inf)
        return np.where(allowed & (value.sign >= 0) & ~diverges, value.log, np.nan), values

    def _precisely(self, objective: Slot, points: list[int], bits: int) -> Exponents | None:
        """The exponents in high precision. None if that cannot be done, as where a search is needed."""
        program = self.formula.program
        kinds = [program.steps[slot].kind for slot in program.plan(objective)]
        searched = program.needs(objective) - {self.name, *self.settings}
        if searched or "special" in kinds or "integral" in kinds or len(kinds) > _MOST_PRECISE_STEPS:
            return None
        known = {
            program.named(key): partial(high_precision.from_wide, x[0] if np.ndim(x.value) else x)
            for key, x in self.settings.items()
        }
        logs = []
        for t in points:
            known[program.named(self.name)] = partial(_exponential, self.direction * t)
            most_bits = bits if (points, bits) == _FARTHEST else high_precision.MOST_BITS
            found = high_precision.enclose(
                program, known, objective, width=1e-40, bits=bits, most_bits=most_bits
            )
            if not found or high_precision.log_width(found) > 1e-40 or not 0 < found[0] < mpmath.inf:
                return None
            with mpmath.workprec(bits):
                logs.append(mpmath.log(found[0]))
        with mpmath.workprec(bits):
            return fit_exponents_precisely(points, logs)

    def _will_be_overtaken(self, objective: Slot, values: Mapping[str, Wide]) -> bool:
        """Whether a term that is still small will dominate further out, as ln n does in 10^15 + ln n."""
        program, shape = self.formula.program, (len(_FAR), len(self.changed))
        state = State(program, (len(_FAR),), {key: x.broadcast_to(shape)[:, 0] for key, x in values.items()})
        for step in (program.steps[slot] for slot in program.plan(objective)):
            if step.kind in ("add", "min", "max", "less", "at_most", "log1p") and step.needs <= values.keys():
                first, second, *_ = [*(state[slot].log for slot in step.operands), 0.0]
                with np.errstate(invalid="ignore"):
                    gaps = np.broadcast_to(first - second, state.shape)
                    gains = -np.diff(gaps * np.sign(gaps[-1]))
                if gains.min() > 0.005 and gains.max() < 1.5 * gains.min():
                    return True
        return False


def _exponential(t: int) -> high_precision.Interval:
    value = high_precision.exp(mpmath.mpf(t))
    return value, value


def _trial_settings(bound: Statement, name: str) -> tuple[list[str], dict[str, Wide]]:
    """A typical value for each missing keyword, and then each of them moved a little and a lot, in turn."""
    missing = [key for key in bound.keywords if key != name]
    changed = [name, *(key for key in missing for _ in range(4))]
    settings = {}
    for position, key in enumerate(missing):
        domain = bound.formula.domain(key)
        typical = float(bound.example.get(key, 0.5 if domain.high == 1 else 2))
        column = np.full(len(changed), typical)
        moved = (typical + 1, typical - 1) if domain.counts else (typical * 1.2 or 0.1, typical / 1.2)
        far = (typical * 1000 or 1000, max(typical / 1000, 1 if domain.counts else 0))
        column[1 + 4 * position : 5 + 4 * position] = (*moved, *far)
        settings[key] = Wide(column)
    return changed, settings


def _may_be_nonzero(bound: Statement, slot: Slot, given: Mapping[str, Wide]) -> bool:
    formula = bound.formula
    if not formula.program.needs(slot) <= given.keys():
        return True
    return bool(State(formula.program, (), given)[slot].sign != 0)
