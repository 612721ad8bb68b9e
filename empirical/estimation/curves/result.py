"""What `learning_curve` and `predict_curve` return."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bounds.core.render.text import html_table
from empirical.estimation.curves import figure as drawing
from empirical.estimation.curves.verdicts import verdicts
from empirical.fitting import Fit, fit
from empirical.store.plain import plain

_UNDER_TRAINED = (
    "doubtful: a twin fits its own labels worse than the teacher does, so training stops short of the "
    "minimum, and twins may miss much of the gain"
)


def power_law(table: pd.DataFrame) -> Fit | None:
    """The fit of A·n^−p to the mean test error. None without two sizes at which that is positive."""
    positive = table[table["test_error"] > 0]
    if len(positive) < len(table):  # one run's zero has no logarithm, and dropping it would bend the curve
        positive = table.groupby("n", as_index=False)["test_error"].mean().query("test_error > 0")
    if positive["n"].nunique() < 2:
        return None
    return fit(positive, x="n", y="test_error", form="power", advice=False)


class _Printed:
    """A heading and named rows, in a terminal or a notebook."""

    def _table(self) -> tuple[str, list[tuple[str, str]]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        heading, rows = self._table()
        return "\n".join([heading, *(f"  {name:<20}{text}" for name, text in rows)])

    def _repr_html_(self) -> str:
        heading, rows = self._table()
        return html_table(rows, caption=heading)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LearningCurve(_Printed):
    """What :func:`~empirical.learning_curve` returns: a table, a fitted exponent and a figure.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"n": [100, 400], "test_error": [0.2, 0.1], "trivial": 0.5})
    >>> round(LearningCurve(table=table, loss="error rate", delta=0.05).exponent, 3)
    0.5
    """

    table: pd.DataFrame
    """A row for each n and seed, with ``test_error``, ``prediction``, and columns for each guarantee."""
    loss: str
    """What the errors measure, in words."""
    delta: float
    """The failure probability of each single bound."""

    @cached_property
    def fit(self) -> Fit | None:
        """The power law through the test errors, with its interval and verdict. None without two sizes."""
        return power_law(self.table)

    @property
    def exponent(self) -> float | None:
        """The p in test error ∝ n^−p."""
        return None if self.fit is None else float(self.fit.exponent)

    @cached_property
    def figure(self) -> Figure:
        """The test error on its prediction and under each guarantee, and the twins' excess risk."""
        return drawing.curve_figure(self.table, loss=self.loss, delta=self.delta, exponent=self.exponent)

    def plot(self, ax: Axes | Sequence[Axes] | None = None) -> Axes:
        """Draw the same, by default on a new figure, and return the first axes. One axes gets one panel."""
        ax = drawing.new_axes(drawing.panels_of(self.table)) if ax is None else ax
        axes = [ax] if isinstance(ax, Axes) else list(ax)
        drawing.draw_curve(axes, self.table, loss=self.loss, delta=self.delta, exponent=self.exponent)
        return axes[0]

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values. The table is a list of rows."""
        facts = {"loss": self.loss, "delta": self.delta, "exponent": self.exponent}
        return plain(facts | {"table": self.table.to_dict("records")})

    def _table(self) -> tuple[str, list[tuple[str, str]]]:
        last = self.table[self.table["n"] == self.table["n"].max()]
        rows = [("test error", _shown(last["test_error"].mean(), self.loss))]
        if self.fit is not None:
            doubt = "" if self.fit.reliable else " (unreliable: see .fit)"
            rows.append(("exponent", f"{self.exponent:.2f}{doubt}"))
        rows += [(verdict.name, verdict.in_words()) for verdict in verdicts(self.table)]
        if "prediction" in last:
            teacher_n = last["teacher_n"].iloc[0]
            if teacher_n < last["n"].max():
                rows.append(("predicted", f"{last['prediction'].mean():.3g}, from n = {teacher_n:,}"))
            rows.append(("twins' excess risk", f"{last['excess_risk'].mean():.3g}"))
            rows += [("note", _UNDER_TRAINED)] * bool(last["prediction_doubtful"].mean() >= 0.5)
        elif "prediction_note" in last:
            rows.append(("predicted", f"none: {last['prediction_note'].iloc[0]}"))
        seeds = "one seed" if len(last) == 1 else f"mean of {len(last)} seeds"
        return f"{self.loss} at n = {last['n'].max():,} ({seeds}, δ = {self.delta:g})", rows


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PredictedCurve(_Printed):
    """What :func:`~empirical.predict_curve` returns: the test loss that other sample sizes would give.

    >>> from empirical.estimation.curves.predicted import with_predictions
    >>> runs = pd.DataFrame({"n": [100, 800], "excess_risk": [0.5, 0.1], "train_excess": -0.5})
    >>> runs = runs.assign(seed=0, teacher_n=100, teacher_loss=2.0)
    >>> PredictedCurve(runs=with_predictions(runs), sizes=(800,), loss="mean squared error").table
         n  excess_risk  predicted
    0  800          0.1        1.6
    """

    runs: pd.DataFrame
    """A row for each twin, with those at the teacher's own size."""
    sizes: tuple[int, ...]
    """The sizes that were asked for."""
    loss: str
    """What is predicted, in words."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """For each ``n``, the twins' ``excess_risk`` and the ``predicted`` test loss, as means over seeds."""
        asked = self.runs[self.runs["n"].isin(self.sizes)]
        return asked.groupby("n", as_index=False)[["excess_risk", "predicted"]].mean()

    @property
    def teacher_n(self) -> int:
        """The number of real examples that the teacher was trained on."""
        return int(self.runs["teacher_n"].iloc[0])

    @property
    def teacher_loss(self) -> float:
        """The teacher's test loss, which is the one point that is measured on real labels."""
        return float(self.runs["teacher_loss"].mean())

    @property
    def doubtful(self) -> bool:
        """Whether training stops well short of fitting, so that twins miss what more steps would bring."""
        return bool(self.runs["doubtful"].mean() >= 0.5)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the prediction through the teacher's loss, by default on a new figure, and return the axes."""
        ax = ax or drawing.new_axes(1)[0]
        drawing.draw_predicted_curve(ax, self.runs, loss=self.loss)
        return ax

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values. A table is a list of rows."""
        facts = {name: getattr(self, name) for name in ("loss", "teacher_n", "teacher_loss", "doubtful")}
        return plain(facts | {name: getattr(self, name).to_dict("records") for name in ("table", "runs")})

    def _table(self) -> tuple[str, list[tuple[str, str]]]:
        rows = [
            (f"n = {n:,}", f"{_shown(predicted, self.loss)} (twins' excess risk {excess:.3g})")
            for n, excess, predicted in self.table.itertuples(index=False)
        ]
        heading = f"predicted {self.loss}, from {self.teacher_loss:.4g} measured at n = {self.teacher_n:,}"
        return heading, rows + [("note", _UNDER_TRAINED)] * self.doubtful


def _shown(value: float, loss: str) -> str:
    if not loss.startswith("cross-entropy"):
        return f"{value:.3g}"
    from empirical.certificates.guarantee import in_all_units  # its package loads torch

    return in_all_units(value)
