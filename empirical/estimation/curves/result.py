"""What `learning_curve` returns."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import empirical
from bounds.core.render.text import html_table
from empirical.estimation.curves.figure import curve_figure, draw_curve
from empirical.estimation.curves.verdicts import verdicts
from empirical.fitting import Fit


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
    """A row for each n and seed, with ``test_error``, and each guarantee's bound and its model's error."""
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
        """The test error under each guarantee."""
        return curve_figure(self.table, loss=self.loss, delta=self.delta, exponent=self.exponent)

    def plot(self, ax: Axes) -> Axes:
        """Draw the same on your own axes, and return them."""
        draw_curve(ax, self.table, loss=self.loss, delta=self.delta, exponent=self.exponent)
        return ax

    def _table(self) -> tuple[str, list[tuple[str, str]]]:
        last = self.table[self.table["n"] == self.table["n"].max()]
        rows = [("test error", f"{last['test_error'].mean():.3g}")]
        if self.fit is not None:
            rows.append(
                (
                    "exponent",
                    f"{self.exponent:.2f}" + ("" if self.fit.reliable else " (unreliable: see .fit)"),
                )
            )
        rows += [(verdict.name, verdict.in_words()) for verdict in verdicts(self.table)]
        if "prediction" in last:
            doubt = " (doubtful)" if last["prediction_doubtful"].any() else ""
            rows.append(("predicted", f"{last['prediction'].mean():.3g}{doubt}"))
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
