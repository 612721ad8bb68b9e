"""Which models an estimate trains: a search on the widest, the sweep with its controls, and retries."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pandas import DataFrame

from empirical.estimation.alpha.controls import (
    MORE_STEPS,
    RETRY,
    SWEEP,
    UNDERTRAINED,
    WIDER_FF,
    error_column,
    half_of_widest,
    problems,
)
from empirical.estimation.alpha.runs import Runner
from empirical.sweeps.job import Run

FIRST_RATE = 5e-3
FIRST_STEPS = 1000
_RATE_FACTOR = 3
_MOST_RATE_MOVES = 3
_TOLERATED_SHARE = 0.1
"""Of the error at half the widest width. More can pass the control, and still lift the curve's end."""


@dataclass(frozen=True)
class Plan:
    """The runs of an estimate, at one way of training."""

    runner: Runner
    widths: Sequence[int]
    seeds: Sequence[int]
    measure: str
    settings: dict[str, Any]

    def at(self, **settings: Any) -> "Plan":
        return replace(self, settings=self.settings | settings)

    def with_best_readout(self) -> "Plan":
        """The data do not say at which position a label for the whole sequence arises."""
        plans = [self.at(read_at=place) for place in self.runner.models.readouts]
        return min(plans, key=Plan._widest_error) if len(plans) > 1 else plans[0]

    def with_best_rate(self) -> "Plan":
        """Move the rate up or down by a fixed factor, for as long as the widest model gains."""
        best = self
        for factor in (_RATE_FACTOR, 1 / _RATE_FACTOR):
            for _ in range(_MOST_RATE_MOVES):
                other = best.at(rate=float(f"{best.settings['rate'] * factor:.2g}"))
                is_stuck = factor < 1 and math.isinf(best._widest_error())
                if not is_stuck and other._widest_error() >= best._widest_error():
                    break
                best = other
            if best is not self:
                break
        return best

    def lengthened(self, max_steps: int) -> "Plan":
        """Double the steps until training is not the limit. One seed at two widths is asked first."""
        plan = self
        while 2 * plan.settings["steps"] <= max_steps:
            pilot = replace(plan, widths=[half_of_widest(plan.widths), plan.widths[-1]])
            trials = replace(pilot, seeds=plan.seeds[:1]), pilot
            if not any(trial._is_undertrained() for trial in trials):
                break
            plan = plan.at(steps=2 * plan.settings["steps"])
        return plan

    def table(self) -> DataFrame:
        """The errors of the sweep, of the controls, and of any retries."""
        runs = [*self._sweep(), *self._control(MORE_STEPS, "steps")]
        if self.runner.models.varies_m_FF:
            runs += self._control(WIDER_FF, "m_FF")
        table = self.runner("alpha: widths", runs)
        retries = list(self._retries(table)) if self.runner.models.predicts else []
        return self.runner("alpha: retries", runs + retries) if retries else table

    def _run(self, kind: str, m_h: int, seed: int) -> Run:
        predict = self.runner.models.predicts and kind == SWEEP and m_h == self.widths[-1]
        return {"m_h": m_h, "run": kind, **self.settings, "predict": predict, "seed": seed}

    def _sweep(self) -> list[Run]:
        return [self._run(SWEEP, m_h, seed) for m_h in self.widths for seed in self.seeds]

    def _control(self, kind: str, doubled: str) -> list[Run]:
        plan = self.at(**{doubled: 2 * self.settings[doubled]})
        return [plan._run(kind, self.widths[-1], seed) for seed in self.seeds]

    def _widest_error(self) -> float:
        table = self.runner("alpha: search", [self._run(SWEEP, self.widths[-1], self.seeds[0])])
        return float(table[error_column(table, self.measure)].fillna(math.inf).iloc[0])

    def _is_undertrained(self) -> bool:
        runs = [*self._sweep(), *self._control(MORE_STEPS, "steps")]
        table = self.runner(f"alpha: {self.settings['steps']:,} steps", runs)
        errors = table.groupby(["run", "m_h"])[error_column(table, self.measure)].mean()
        half, widest = self.widths
        left_by_training = errors[SWEEP, widest] - errors[MORE_STEPS, widest]
        bends_the_curve = left_by_training > _TOLERATED_SHARE * errors[SWEEP, half]
        return bends_the_curve or UNDERTRAINED in dict(problems(table, self.measure))

    def _retries(self, table: DataFrame) -> Iterator[Run]:
        """Widths that do worse than a narrower one, where the widest does better than both.

        The widest is refitted uncut too, to show what the further training alone gains.
        """
        widest = self.widths[-1]
        for seed in self.seeds:
            rows = table[(table["run"] == SWEEP) & (table["seed"] == seed)].set_index("m_h")
            errors = rows[error_column(table, self.measure)].astype(float)
            best_narrower = errors.cummin().shift()
            failed = errors.index[(errors > best_narrower) & (best_narrower > errors[widest])].tolist()
            for m_h in [*failed, widest] if failed else []:
                yield self._run(RETRY, m_h, seed) | {"cut_from": widest}
