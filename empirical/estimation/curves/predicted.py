"""What `predict_curve` returns, and the step from the twins' excess risks to a predicted test loss."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from bounds.core.render.text import html_table
from empirical.estimation.curves.figure import draw_predicted_curve, new_axes
from empirical.store.plain import plain

UNDER_TRAINED = (
    "doubtful: a twin fits its own labels worse than the teacher does, so training stops short of the "
    "minimum, and twins may miss much of the gain"
)


def with_predictions(runs: pd.DataFrame) -> pd.DataFrame:
    """Add ``predicted`` and ``doubtful`` to the twins' runs. Derivation: docs/theory/prediction.md."""
    anchors = runs[runs["n"] == runs["teacher_n"]].set_index("seed").loc[runs["seed"]].set_axis(runs.index)
    loss, excess, own = runs["teacher_loss"], runs["excess_risk"], anchors["excess_risk"]
    if "disagreement" in runs:
        # The teacher's errors are noise or its own. Take the mix at which its twin errs as often as it does.
        share = (own / (own + (loss - anchors["disagreement"]).clip(lower=0))).fillna(1)
        excess = excess + share * (runs["disagreement"] - excess)
        own = own + share * (anchors["disagreement"] - own)
    # A teacher cannot have more excess risk than loss.
    scale = (loss / own).where(own > loss, 1)
    predicted = (loss + scale * (excess - own)).clip(lower=0, upper=1 if "disagreement" in runs else None)
    # An error rate on the training set is too coarse, and too far from what the trainer lowers, to judge by.
    doubtful = (anchors["train_excess"] > own / 10) & ("disagreement" not in runs)
    return runs.assign(excess_risk=excess, predicted=predicted, doubtful=doubtful)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PredictedCurve:
    """What :func:`~empirical.predict_curve` returns: the test loss that other sample sizes would give.

    >>> import pandas as pd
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
        ax = ax or new_axes(1)[0]
        draw_predicted_curve(ax, self.runs, loss=self.loss)
        return ax

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values. A table is a list of rows."""
        facts = {name: getattr(self, name) for name in ("loss", "teacher_n", "teacher_loss", "doubtful")}
        return plain(facts | {name: getattr(self, name).to_dict("records") for name in ("table", "runs")})

    def _table(self) -> tuple[str, list[tuple[str, str]]]:
        rows = [
            (f"n = {n:,}", f"{shown(predicted, self.loss)} (twins' excess risk {excess:.3g})")
            for n, excess, predicted in self.table.itertuples(index=False)
        ]
        heading = f"predicted {self.loss}, from {self.teacher_loss:.4g} measured at n = {self.teacher_n:,}"
        return heading, rows + [("note", UNDER_TRAINED)] * self.doubtful

    def __repr__(self) -> str:
        heading, rows = self._table()
        return "\n".join([heading, *(f"  {name:<16}{text}" for name, text in rows)])

    def _repr_html_(self) -> str:
        heading, rows = self._table()
        return html_table(rows, caption=heading)


def shown(value: float, loss: str) -> str:
    if not loss.startswith("cross-entropy"):
        return f"{value:.3g}"
    from empirical.certificates.guarantee import in_all_units  # its package loads torch

    return in_all_units(value)
