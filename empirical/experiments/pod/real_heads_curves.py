"""Each real head's two curves against m_h, its students' errors and its POD tail, and the α of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pandas import DataFrame

from empirical.estimation.alpha.controls import MORE_STEPS, SWEEP
from empirical.estimation.alpha.result import AlphaEstimate, judge

_COLUMNS = ["run", "m_h", "seed", "train_mse", "mse"]


@dataclass(frozen=True)
class HeadCurves:
    layer: int
    head: int
    spectrum: np.ndarray
    models: DataFrame
    """One row for each student, as in the table of an `AlphaEstimate`."""
    diverged: bool

    def tail(self, m_h: ArrayLike) -> np.ndarray:
        """The sum of the squared singular values after the first m_h."""
        return np.append(np.cumsum(self.spectrum[::-1] ** 2)[::-1], 0)[np.minimum(m_h, len(self.spectrum))]

    @cached_property
    def students(self) -> DataFrame:
        return self.models[self.models["run"] == SWEEP]

    @cached_property
    def factor(self) -> float:
        """The geometric mean of error ÷ tail, which lays the tail on the errors."""
        return float(np.exp(self._log_ratios.mean()))

    @property
    def largest_miss(self) -> float:
        """The largest ratio, either way, between an error and the scaled tail."""
        return float(np.exp(np.abs(self._log_ratios - self._log_ratios.mean()).max()))

    @cached_property
    def trained(self) -> AlphaEstimate:
        return self._judged(self.models)

    @cached_property
    def predicted(self) -> AlphaEstimate:
        widths = self.students["m_h"].unique()
        tail = self.tail(widths)
        return self._judged(
            DataFrame({"run": SWEEP, "m_h": widths, "seed": 0, "train_mse": tail, "mse": tail})
        )

    @property
    def reliable(self) -> bool:
        return not self.flags

    @property
    def flags(self) -> list[str]:
        trained = dict.fromkeys(["diverged"] * self.diverged + self.trained.flags)
        return [*trained, *(f"spectrum: {flag}" for flag in self.predicted.flags)]

    def summary(self) -> dict[str, Any]:
        return {
            "layer": self.layer,
            "head": self.head,
            "alpha": self.trained.alpha,
            "alpha_spectrum": self.predicted.alpha,
            "reliable": self.reliable,
            "flags": self.flags,
            "factor": self.factor,
            "largest_miss": self.largest_miss,
        }

    @cached_property
    def _log_ratios(self) -> np.ndarray:
        errors = self.students.groupby("m_h")["mse"].mean()
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(errors.to_numpy() / self.tail(errors.index))

    def _judged(self, table: DataFrame) -> AlphaEstimate:
        """The labels have no noise and the spectrum ends at the head's dimension, so neither is fitted."""
        return judge(table, target_rank=len(self.spectrum), floor=0, notes=[])


def head_curves(table: DataFrame) -> list[HeadCurves]:
    """From the experiment's table, in the order of layers and heads."""
    curves = []
    for (layer, head), runs in table.groupby(["layer", "head"]):
        rows = []
        for run in runs.to_dict("records"):
            students = zip(run["m_h"], run["train_mse"], run["mse"], strict=True)
            rows += [(SWEEP, m_h, run["seed"], seen, unseen) for m_h, seen, unseen in students]
            rows.append((MORE_STEPS, run["m_h"][-1], run["seed"], run["longer_train_mse"], run["longer_mse"]))
        models = DataFrame(rows, columns=_COLUMNS).astype({"train_mse": float, "mse": float})
        spectrum, diverged = np.array(runs["spectrum"].iloc[0], float), "diverged" in set(runs["status"])
        curves.append(HeadCurves(int(layer), int(head), spectrum, models, diverged))
    return curves
