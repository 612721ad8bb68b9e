"""The figures of ``width-and-data``."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from empirical.experiments.pod import width_theory
from empirical.experiments.pod.width_settings import Settings
from empirical.experiments.runner.definition import Summary
from empirical.figures import marks, style

_RISK = r"excess risk $\mathbb{E}\,(\hat f - f^*)^2$"
_SEQUENCES = "training sequences $n$"
_MOST_CURVES = 4
_PREDICTED: dict[str, Any] = {"linestyle": ":", "linewidth": 1.5}
_SIMULATED: dict[str, Any] = {"linewidth": 0.8, "alpha": 0.7}
_IMPLIED: dict[str, Any] = {"linestyle": "--", "linewidth": 0.8, "alpha": 0.7}


def draw_widths(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure:
    """Risk against the head dimension: a panel for each α, and a curve for each of a few n."""
    sizes = np.unique(table["n"])
    sizes = sizes[np.unique(np.linspace(0, len(sizes) - 1, _MOST_CURVES).round().astype(int))]
    figure, axes = style.new_figure(columns=table["alpha"].nunique(), panel=(4.4, 4.6))
    for ax, (alpha, rows) in zip(axes, table.groupby("alpha"), strict=True):
        widths = np.arange(1, rows["m_h"].max() + 1)
        for n, colour in zip(sizes, style.COLOURS, strict=False):
            runs = rows[rows["n"] == n]
            marks.measured(ax, runs, x="m_h", y="excess_risk", label=f"$n$ = {n:,}", colour=colour)
            shown = widths[widths <= 1.5 * runs["m_h"].max()]
            predicted = width_theory.prediction(settings, alpha)(n=n, m_h=shown)
            ax.plot(shown, predicted.value, color=colour, **_PREDICTED)
            ax.plot(
                shown, width_theory.linearised_risk(settings, alpha, n)[shown - 1], color=colour, **_SIMULATED
            )
        _key(ax, "prediction", _PREDICTED)
        _key(ax, "linearised model, simulated", _SIMULATED)
        marks.finish(
            ax,
            xlabel="head dimension $m_h$",
            ylabel=_RISK,
            title=f"α = {alpha:g}",
            xticks=2 ** np.arange(int(np.log2(widths[-1])) + 1),
            legend="below",
        )
    return figure


def draw_rates(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure:
    """The best risk and the best head dimension against n."""
    points = pd.DataFrame(summary["points"])
    figure, (risk, width) = style.new_figure(columns=2, panel=(4.4, 4.6))
    for (alpha, series), colour in zip(points.groupby("alpha"), style.COLOURS, strict=False):
        sizes, middle = series["n"].to_numpy(), series.iloc[len(series) // 2]
        panels = [(risk, "measured", "predicted"), (width, "best_m_h", "predicted_m_h")]
        for (ax, measured, predicted), power in zip(panels, width_theory.powers_of_n(alpha), strict=True):
            marks.measured(ax, series, x="n", y=measured, label=f"α = {alpha:g}", colour=colour)
            ax.plot(sizes, series[predicted], color=colour, **_PREDICTED)
            ax.plot(sizes, middle[predicted] * (sizes / middle["n"]) ** power, color=colour, **_IMPLIED)
        bound = width_theory.upper_bound(settings, alpha)
        if (series["optimisation_error"] > 0).any():
            bound = bound.as_indication("training did worse than the truncated target")
        at_best = bound(n=sizes, m_h=series["bound_m_h"].to_numpy())
        marks.curve(risk, at_best, sizes, label=f"bound, α = {alpha:g}", colour=colour)
    for ax in risk, width:
        _key(ax, "prediction", _PREDICTED)
        _key(ax, "rate from α, anchored", _IMPLIED)
    marks.finish(risk, xlabel=_SEQUENCES, ylabel=_RISK, title="Best risk", legend="below")
    marks.finish(width, xlabel=_SEQUENCES, ylabel="head dimension $m_h$", title="Best width", legend="below")
    ticks = 2 ** np.arange(int(np.log2(points[["best_m_h", "predicted_m_h"]].max().max())) + 2)
    width.set_yticks(ticks, [str(tick) for tick in ticks])
    width.yaxis.minorticks_off()
    return figure


def _key(ax: Axes, label: str, look: dict[str, Any]) -> None:
    """One legend entry for the lines of every colour."""
    ax.plot([], [], color=style.GREY, label=label, **look)
