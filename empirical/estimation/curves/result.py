"""What `learning_curve` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import empirical
from bounds.core.render.text import html_table
from empirical.estimation.curves.figure import curve_figure, draw_curve, new_axes, panels_of
from empirical.estimation.curves.predicted import UNDER_TRAINED, shown
from empirical.estimation.curves.verdicts import verdicts
from empirical.fitting import Fit
from empirical.store.plain import plain


def power_law(table: pd.DataFrame) -> Fit | None:
    """The fit of A·n^−p to the mean test error. None without two sizes at which that is positive."""
    positive = table[table["test_error"] > 0]
    if len(positive) < len(table):  # one run's zero has no logarithm, and dropping it would bend the curve
        positive = table.groupby("n", as_index=False)["test_error"].mean().query("test_error > 0")
    if positive["n"].nunique() < 2:
        return None
    return empirical.fit(positive, x="n", y="test_error", form="power", advice=False)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LearningCurve:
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
        return curve_figure(self.table, loss=self.loss, delta=self.delta, exponent=self.exponent)

    def plot(self, ax: Axes | Sequence[Axes] | None = None) -> Axes:
        """Draw the same, by default on a new figure, and return the first axes. One axes gets one panel."""
        axes = new_axes(panels_of(self.table)) if ax is None else [ax] if isinstance(ax, Axes) else list(ax)
        draw_curve(axes, self.table, loss=self.loss, delta=self.delta, exponent=self.exponent)
        return axes[0]

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values. The table is a list of rows."""
        facts = {"loss": self.loss, "delta": self.delta, "exponent": self.exponent}
        return plain(facts | {"table": self.table.to_dict("records")})

    def _table(self) -> tuple[str, list[tuple[str, str]]]:
        last = self.table[self.table["n"] == self.table["n"].max()]
        rows = [("test error", shown(last["test_error"].mean(), self.loss))]
        if self.fit is not None:
            rows.append(
                (
                    "exponent",
                    f"{self.exponent:.2f}" + ("" if self.fit.reliable else " (unreliable: see .fit)"),
                )
            )
        rows += [(verdict.name, verdict.in_words()) for verdict in verdicts(self.table)]
        if "prediction" in last:
            teacher_n = last["teacher_n"].iloc[0]
            if teacher_n < last["n"].max():
                rows.append(("predicted", f"{last['prediction'].mean():.3g}, from n = {teacher_n:,}"))
            rows.append(("twins' excess risk", f"{last['excess_risk'].mean():.3g}"))
            rows += [("note", UNDER_TRAINED)] * bool(last["prediction_doubtful"].mean() >= 0.5)
        elif "prediction_note" in last:
            rows.append(("predicted", f"none: {last['prediction_note'].iloc[0]}"))
        seeds = "one seed" if len(last) == 1 else f"mean of {len(last)} seeds"
        return f"{self.loss} at n = {last['n'].max():,} ({seeds}, δ = {self.delta:g})", rows

    def __repr__(self) -> str:
        heading, rows = self._table()
        return "\n".join([heading, *(f"  {name:<20}{text}" for name, text in rows)])

    def _repr_html_(self) -> str:
        heading, rows = self._table()
        return html_table(rows, caption=heading)
