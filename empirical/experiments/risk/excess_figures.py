"""The figures of `excess-risk`. The prediction and the lower bound are drawn from what the runs recorded."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from empirical.experiments.risk import measurements as shared
from empirical.experiments.risk.excess_settings import PANELS, Settings
from empirical.experiments.risk.excess_summary import gap_bound, panel_rows, upper_bound
from empirical.experiments.runner.definition import Summary
from empirical.figures import marks, style

_MEASURED, _PREDICTED, _LOWER, _SIZE_OF_GAP = style.COLOURS[:4]
_UPPER = style.COLOURS[-1]
_CAUSES = {
    "constant": (r"constant $k/\sigma^2$", "#777777"),
    "logarithm": (r"logarithm $\Lambda/P$", "#c4c4c4"),
    "unused_dimensions": (r"unused dimensions $P/P_\mathrm{eff}$", style.COLOURS[4]),
}


def draw_risk(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure:
    rows, series = panel_rows(table, "n"), pd.DataFrame(summary["points"])
    figure, axes = style.new_figure(columns=2 if "split" in series else 1, panel=(4.4, 4.6))
    ax, sizes = axes[0], shared.sizes_around(rows)
    # The legend lists the curves as they lie, from the top down.
    method, label = ("best", "upper bound") if "best_bound" in series else ("offset", "offset bound")
    marks.theory(ax, upper_bound(rows, settings.spec(), method), x="n", values=sizes, label=label)
    marks.level(ax, rows["best_constant"].mean(), "predicting a constant")
    label = shared.measured_label(summary["slope"], "trained Transformers")
    marks.measured(ax, rows, x="n", y="excess_risk", label=label, colour=_MEASURED)
    _prediction(ax, series, "n")
    _parameter_count(ax, series, "n")
    if "lower" in series:
        lower, error = series["lower"], 2 * series["lower_error"]
        label = "lower bound for any estimator (Monte Carlo)"
        ax.plot(series["n"], lower, "-" if len(lower) > 1 else "_", color=_LOWER, linewidth=1.5, label=label)
        ax.fill_between(series["n"], lower - error, lower + error, color=_LOWER, alpha=0.3, linewidth=0)
    title = f"Theory against training, noise σ = {settings.sigma:g}"
    marks.finish(ax, xlabel=shared.N_LABEL, ylabel=shared.EXCESS_LABEL, title=title, legend="below")
    if "split" in series:
        _split(axes[1], series)
    return figure


def draw_gap(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure:
    rows, series = panel_rows(table, "n"), pd.DataFrame(summary["points"])
    figure, (ax,) = style.new_figure(panel=(4.4, 4.4))
    # This bound is vacuous at the sizes that are quick to train, so follow it further. Each value is slow.
    further = shared.sizes_around(rows, beyond=100)[::3]
    marks.theory(
        ax, gap_bound(settings), x="n", values=further, label=f"bound on |gap|, δ = {settings.delta:g}"
    )
    label = shared.measured_label(summary["gap_slope"], f"|gap|, loss capped at {settings.b:g}")
    marks.measured(ax, rows, x="n", y="gap_size", label=label, colour=_SIZE_OF_GAP)
    if "predicted_gap" in series:
        marks.measured(ax, rows, x="n", y="mean_gap", label="gap above the teacher's", colour=_MEASURED)
        _prediction(ax, series, "n", "predicted_gap")
    marks.finish(ax, xlabel=shared.N_LABEL, ylabel="train-test gap", legend="below")
    return figure


def draw_sizes(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure | None:
    panels = [panel for panel in PANELS if f"points_by_{panel}" in summary]
    if not panels:
        return None
    figure, axes = style.new_figure(columns=len(panels), panel=(2.9, 4.4))
    for ax, panel in zip(axes, panels, strict=True):
        rows, series = panel_rows(table, panel), pd.DataFrame(summary[f"points_by_{panel}"])
        key, label = ("best_bound", "upper bound") if "best_bound" in series else ("bound", "offset bound")
        ax.plot(series[panel], series[key], "_-", color=_UPPER, label=label)
        marks.level(ax, (2 * settings.spec().clip) ** 2, "vacuous above this line")
        marks.measured(ax, rows, x=panel, y="excess_risk", label="measured", colour=_MEASURED)
        _prediction(ax, series, panel)
        _parameter_count(ax, series, panel)
        if ax is not axes[0]:
            ax.sharey(axes[0])
        run = rows.iloc[0]
        marks.finish(
            ax,
            xlabel=PANELS[panel],
            ylabel=shared.EXCESS_LABEL,
            title=f"$n$ = {run['n']:,}, $d$ = {run['d']}, σ = {run['sigma']:g}",
            xticks=series[panel],
            legend="center left",
        )
    return figure


def _prediction(ax: Axes, series: pd.DataFrame, x: str, y: str = "predicted") -> None:
    """Dotted, as every prediction is, and pale where the nearest point is doubtful."""
    if y not in series:
        return
    sound = series["doubtful"].eq(False).to_numpy(float)
    label = "prediction, nothing fitted" if x == "n" else "prediction"
    # The panels of sizes share one legend, so all of them explain the convention.
    if x != "n" or not sound.all():
        label += " (pale where doubtful)"
    points, halves = np.arange(len(series)), np.arange(2 * len(series) - 1) / 2
    along, heights = (np.exp(np.interp(halves, points, np.log(series[key].astype(float)))) for key in (x, y))
    marker = "_" if len(series) == 1 else ""
    look: dict[str, Any] = {"color": _PREDICTED, "linestyle": ":", "linewidth": 2.2, "marker": marker}
    trusted, doubted = (np.interp(halves, points, flags) > 0 for flags in (sound, 1 - sound))
    ax.plot(along, np.where(doubted, heights, np.nan), alpha=0.45, **look)
    ax.plot(along, np.where(trusted, heights, np.nan), label=label, **look)


def _parameter_count(ax: Axes, series: pd.DataFrame, x: str) -> None:
    """The simplest rival to the prediction."""
    if "parameter_count" in series:
        line = "-" if len(series) > 1 else "_"
        label = r"counting parameters, $\sigma^2 P/n$"
        ax.plot(series[x], series["parameter_count"], line, color=style.GREY, linewidth=0.9, label=label)


def _split(ax: Axes, series: pd.DataFrame) -> None:
    """On a logarithmic axis factors stack, and their top is the bound over the prediction."""
    sizes, split = series["n"].to_numpy(float), pd.DataFrame(list(series["split"]))
    half_width = np.min(sizes[1:] / sizes[:-1], initial=4) ** 0.38
    left, width, bottom = sizes / half_width, sizes * (half_width - 1 / half_width), np.ones(len(sizes))
    for name, (label, colour) in _CAUSES.items():
        factors = split[name].to_numpy()
        ends = dict.fromkeys(f"{end:,.{0 if end >= 3 else 1}f}" for end in (factors.min(), factors.max()))
        label += f": × {' to '.join(ends)}"
        ax.bar(left, bottom * (factors - 1), width, bottom, align="edge", color=colour, label=label)
        bottom = bottom * factors
    ratios = series["best_bound"] / series["measured"]
    ax.plot(sizes, ratios, "o", color=_MEASURED, markersize=4.5, label="upper bound / measured")
    title = "Why the upper bound is higher"
    marks.finish(ax, xlabel=shared.N_LABEL, ylabel="ratio to the risk", title=title, legend="below")
