"""What ``estimate_alpha`` returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pandas import DataFrame

from bounds.core.render.text import html_table
from empirical.estimation.alpha.controls import HELD_OUT, OVERFIT, SWEEP, TRAIN, error_column, problems
from empirical.fitting import Fit, fit
from empirical.store.plain import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHOD_ERROR = 0.1
"""The least half-width of the interval. Seeds cannot reveal the method's own bias, which on targets of known
α reaches about this."""

_BENDS = ("break in slope", "exponent moves with the range", "spectrum ends")
_HARMLESS_MISFIT = 0.05
"""The softmax bends even a good curve by a few percent. Within this share of the error above the floor, a
bend is a warning and no more. So is a negative floor, which is exactly what a spectrum's end subtracts."""


@dataclass(frozen=True, repr=False, eq=False)
class AlphaEstimate:
    """An estimate of α from a data set, with its verdict. ``empirical.estimate_alpha`` makes it.

    Example:
        >>> import empirical, numpy as np
        >>> X, y = np.random.default_rng(0).normal(size=(2, 60, 4))
        >>> estimate = empirical.estimate_alpha(X, y, m_h=[1, 2], seeds=1, steps=2, progress=False)
        >>> estimate.table["run"].tolist()
        ['sweep', 'sweep', 'twice the steps', 'twice m_FF']
    """

    alpha: float
    """NaN where no curve could be fitted."""
    alpha_interval: tuple[float, float]
    """The fit's 95% interval, widened where need be to α ± 0.1 for the method's own bias."""
    reliable: bool
    flags: list[str]
    """The short name of each reason why the estimate is unreliable."""
    warnings: list[str]
    """Those reasons in full, and then whatever else should be known."""
    fit: Fit | None
    """The fit of the error against m_h. None if no run left an error to fit."""
    table: DataFrame
    """One row per model: ``run``, ``m_h``, ``seed``, ``train_mse`` and the held-out ``mse``. For classes
    the last two are ``train_cross_entropy`` and ``cross_entropy``, less the labels' own entropy."""
    measure: str = HELD_OUT
    """Which error was fitted: ``"held-out"`` or ``"train"``."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the errors, the fit and the two controls.

        Args:
            ax: The axes to draw on. By default those of a new pyplot figure.

        Returns:
            The axes.
        """
        from empirical.estimation.alpha.figure import draw_estimate

        is_sweep = self.table["run"] == SWEEP
        title = self._headline() + ("" if self.reliable else "\nunreliable: " + ", ".join(self.flags))
        y = error_column(self.table, self.measure)
        return draw_estimate(ax, self.table[is_sweep], self.table[~is_sweep], self.fit, y=y, title=title)

    def to_dict(self) -> dict[str, Any]:
        """Everything as strict JSON values. The table is under ``runs``."""
        names = ("alpha", "alpha_interval", "reliable", "flags", "warnings", "measure")
        verdict = {name: getattr(self, name) for name in names}
        return plain(
            {**verdict, "fit": self.fit and self.fit.to_dict(), "runs": self.table.to_dict("records")}
        )

    def _headline(self) -> str:
        low, high = self.alpha_interval
        if math.isnan(self.alpha):
            return "α is not determined"
        return f"α = {self.alpha:.3g}" + (f" ({low:.3g} to {high:.3g})" if math.isfinite(high) else "")

    def _verdict(self) -> str:
        return "reliable" if self.reliable else f"UNRELIABLE: {', '.join(self.flags)}"

    def __repr__(self) -> str:
        lines = [f"{self._headline()}, {self._verdict()}", *(f"  {warning}" for warning in self.warnings)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        widths = self.table["m_h"]
        rows = [
            ("verdict", self._verdict()),
            ("fitted", f"{self.measure} error, m_h = {widths.min()} to {widths.max()}"),
            *(("warning", warning) for warning in self.warnings),
        ]
        return html_table(rows, caption=self._headline())


def with_method_error(alpha: float, interval: Sequence[float]) -> tuple[float, float]:
    """The interval of a fit that does not know where the spectrum ends, widened for its bias."""
    return max(min(interval[0], alpha - METHOD_ERROR), 0.5), max(interval[1], alpha + METHOD_ERROR)


def judge(
    table: DataFrame,
    *,
    target_rank: int | None,
    floor: float | None,
    notes: list[str],
    measure: str = HELD_OUT,
) -> AlphaEstimate:
    """Fit the sweep's rows of a table of runs, and hold the fit against the controls."""
    y = error_column(table, measure)
    sweep = table[(table["run"] == SWEEP) & (table[y] > 0) & (table["m_h"] < (target_rank or math.inf))]
    found = dict(problems(table, measure))
    if measure == TRAIN and OVERFIT in found:
        del found[OVERFIT]
        notes = ["wider heads overfit, so this α describes the training set and not the task", *notes]
    flags, warnings = list(found), [f"{name}: {reason}" for name, reason in found.items()]
    if sweep.empty:
        flags.append("no errors to fit")
        return AlphaEstimate(
            math.nan, (math.nan, math.nan), False, flags, warnings + notes, None, table, measure
        )
    curve = fit(sweep, x="m_h", y=y, form="pod", error="mse", target_rank=target_rank, floor=floor, holdout=0)
    alpha, interval = curve.alpha, with_method_error(curve.alpha, curve.alpha_interval)
    means = sweep.groupby("m_h")[y].mean()
    # Against the whole error, any bend would look small beside a floor of label noise.
    signal = means - max(curve.floor, 0)
    is_close = (abs(curve.predict(means.index) - means) < _HARMLESS_MISFIT * signal).all()
    flags += [flag for flag in curve.flags if not (is_close and flag in _BENDS)]
    warnings += [*curve.warnings, *notes]
    return AlphaEstimate(alpha, interval, not flags, flags, warnings, curve, table, measure)
