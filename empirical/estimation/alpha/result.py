"""What ``estimate_alpha`` returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pandas import DataFrame, Series

from bounds.core.render.text import html_table, text_table
from empirical.estimation.alpha.controls import HELD_OUT, OVERFIT, SWEEP, TRAIN, error_column, problems
from empirical.estimation.alpha.curve import (
    curve_of,
    half_width_from_seeds,
    mean_extra_losses,
    modes_learnt,
    on_one_floor,
    with_retries,
)
from empirical.fitting import Fit, fit
from empirical.store.plain import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHOD_ERROR = 0.1
"""The least half-width of the interval. Seeds cannot reveal the method's own bias, which on targets of known
α reaches about this."""

SEVERAL_HEADS = "the rate is proved for one head and one layer; with more, this α only describes the curve"

_LARGEST_ALPHA = 20
"""The fitter searches no further, so an interval that passes this says nothing."""
_NEARLY_LINEAR = 0.6
"""An interval from the slope of the curve alone is good up to this share of α."""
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
        >>> list(estimate.curve)
        ['m_h', 'measured', 'predicted', 'ratio']
    """

    alpha: float
    """NaN where the errors do not determine it."""
    alpha_interval: tuple[float, float]
    """A 95% interval, widened where need be to α ± 0.1 for the method's own bias."""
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
    measure: str
    """Which error was fitted: ``"held-out"`` or ``"train"``."""
    curve: DataFrame
    """For each ``m_h``: the ``measured`` error, a mean over seeds; the one ``predicted`` from the widest
    models alone, with nothing fitted; and the ``ratio`` of what the two add to the widest models' error."""
    modes: int | None
    """How many modes the widest model learnt, where the prediction is flat beyond them. Otherwise None."""
    training: dict[str, Any]
    """The ``steps``, ``batch`` and ``rate`` that were used, and where a sequence's label was ``read_at``."""
    _drawn: DataFrame
    """The table with its retries put in, and its seeds on one floor."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the errors, the prediction, the fit and the controls.

        Args:
            ax: The axes to draw on. By default those of a new pyplot figure.

        Returns:
            The axes.
        """
        from empirical.estimation.alpha.figure import draw_estimate

        title = self._headline() + ("" if self.reliable else "\nunreliable: " + ", ".join(self.flags))
        fitted = None if math.isnan(self.alpha) else self.fit
        y = error_column(self.table, self.measure)
        return draw_estimate(ax, self._drawn, self.curve, fitted, y=y, title=title)

    def to_dict(self) -> dict[str, Any]:
        """Everything as strict JSON values. The table is under ``runs``."""
        names = ("alpha", "alpha_interval", "reliable", "flags", "warnings", "measure", "modes", "training")
        verdict = {name: getattr(self, name) for name in names}
        tables = {"curve": self.curve.to_dict("records"), "runs": self.table.to_dict("records")}
        return plain({**verdict, "fit": self.fit and self.fit.to_dict(), **tables})

    def _headline(self) -> str:
        low, high = self.alpha_interval
        if math.isnan(self.alpha):
            return "α is not determined"
        return f"α = {self.alpha:.3g}" + (f" ({low:.3g} to {high:.3g})" if math.isfinite(high) else "")

    def _summary(self) -> tuple[str, DataFrame, list[str]]:
        """A heading, the curve as text, and the lines below it."""
        verdict = "reliable" if self.reliable else f"UNRELIABLE: {', '.join(self.flags)}"
        curve = self.curve.dropna(axis=1, how="all").map("{:.4g}".format, na_action="ignore").fillna("-")
        training = ", ".join(f"{name} = {value}" for name, value in self.training.items())
        return f"{self._headline()}, {verdict}", curve, [line for line in (training, *self.warnings) if line]

    def __repr__(self) -> str:
        heading, curve, notes = self._summary()
        return "\n  ".join([heading, *text_table(curve.to_numpy(), curve.columns).splitlines(), *notes])

    def _repr_html_(self) -> str:
        heading, curve, notes = self._summary()
        return html_table(curve.to_numpy(), curve.columns, heading) + html_table([note] for note in notes)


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
    training: dict[str, Any] | None = None,
) -> AlphaEstimate:
    """Fit the sweep's rows of a table of runs, and hold the fit against the controls."""
    y = error_column(table, measure)
    counted, retry_notes = with_retries(table, measure)
    found = dict(problems(counted, measure))
    if measure == TRAIN and OVERFIT in found:
        del found[OVERFIT]
        notes = ["wider heads overfit, so this α describes the training set and not the task", *notes]
    flags, warnings = list(found), [f"{name}: {reason}" for name, reason in found.items()]

    shifted = on_one_floor(counted[counted[y] > 0], y)
    sweep = shifted[shifted["run"] == SWEEP]
    extra_losses = mean_extra_losses(table)
    curve = curve_of(sweep, y, extra_losses)
    modes = modes_learnt(extra_losses, curve["predicted"].min())
    if modes:
        learnt = (
            f"the widest model learnt {modes} mode{'s' * (modes > 1)}, so the prediction is flat from there: "
            "either the task has no more, or this model and training cannot find them"
        )
        notes = [learnt, *notes]

    fitted_rows = sweep[sweep["m_h"] < (target_rank or math.inf)]
    fitted, alpha, interval = None, math.nan, (math.nan, math.nan)
    if fitted_rows.empty:
        flags.append("no errors to fit")
    else:
        form: dict[str, Any] = {"form": "pod", "error": "mse", "target_rank": target_rank, "floor": floor}
        fitted = fit(fitted_rows, x="m_h", y=y, holdout=0, **form)
        flags += _fit_flags(fitted, fitted_rows.groupby("m_h")[y].mean())
        warnings += fitted.warnings
        alpha, interval = _alpha_if_determined(fitted, half_width_from_seeds(fitted, fitted_rows, y))
    return AlphaEstimate(
        alpha=alpha,
        alpha_interval=interval,
        reliable=not flags,
        flags=flags,
        warnings=[*warnings, *retry_notes, *notes],
        fit=fitted,
        table=table.drop(columns="extra_losses", errors="ignore"),
        measure=measure,
        curve=curve,
        modes=modes,
        training=training or {},
        _drawn=shifted,
    )


def _fit_flags(fitted: Fit, means: Series) -> list[str]:
    # Against the whole error, any bend would look small beside a floor of label noise.
    signal = means - max(fitted.floor, 0)
    is_close = (abs(fitted.predict(means.index) - means) < _HARMLESS_MISFIT * signal).all()
    return [flag for flag in fitted.flags if not (is_close and flag in _BENDS)]


def _alpha_if_determined(fitted: Fit, half_width: float) -> tuple[float, tuple[float, float]]:
    """Too few widths give no interval, and their α stands with its flag."""
    alpha, (low, high) = fitted.alpha or math.nan, fitted.alpha_interval or (math.nan, math.nan)
    if half_width < _NEARLY_LINEAR * alpha:
        low, high = alpha - half_width, alpha + half_width
    lacks_interval = "too few sizes" in fitted.flags and not math.isfinite(high)
    if "no decay" in fitted.flags or not (alpha if lacks_interval else high) < _LARGEST_ALPHA:
        return math.nan, (math.nan, math.nan)
    return alpha, with_method_error(alpha, (low, high))
