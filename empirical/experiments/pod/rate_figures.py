"""Figures of error against head dimension."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from pandas import DataFrame

from bounds import Bound
from empirical.estimation.alpha.figure import ERROR, WIDTH
from empirical.figures import marks, style
from empirical.fitting import Fit

_PANELS_PER_ROW = 5
_THEORY = "#222222"
_TRUNCATION: dict[str, Any] = {"marker": "o", "markersize": 9, "fillstyle": "none", "mew": 0.7, "ls": ""}
_FIT: dict[str, Any] = {"linewidth": 4.5, "alpha": 0.25, "solid_capstyle": "round", "zorder": 1}


@dataclass(frozen=True)
class Sweep:
    """The runs on one target, and what theory says of them. The bounds need only ``m_h``."""

    alpha: float
    rank: int
    runs: DataFrame
    prediction: Bound
    bound: Bound


def rate_figure(sweeps: Sequence[Sweep], fits: Sequence[Fit | None], finite: Sweep) -> Figure:
    """A panel per α. Below them, the errors as multiples of the prediction, and a target of small rank."""
    columns = min(len(sweeps), _PANELS_PER_ROW)
    rows = -(-len(sweeps) // columns)
    figure = style.PaperFigure(figsize=(max(9.6, 2.7 * columns), 3.6 * rows + 3.3), layout="constrained")
    grid = figure.add_gridspec(rows + 1, 2 * columns, height_ratios=[*[1.15] * rows, 1])
    places = (divmod(index, columns) for index in range(len(sweeps)))
    panels = [figure.add_subplot(grid[row, 2 * column : 2 * column + 2]) for row, column in places]
    ratios, vanishing = figure.add_subplot(grid[-1, :columns]), figure.add_subplot(grid[-1, columns:])
    for ax in panels[1:]:
        ax.sharey(panels[0])
    for index, (sweep, fit) in enumerate(zip(sweeps, fits, strict=True)):
        colour = style.COLOURS[index % (len(style.COLOURS) - 1)]
        _draw_rate(panels[index], sweep, fit, colour)
        _draw_ratio(ratios, sweep, colour)
    _finish_ratios(ratios, sweeps[0])
    alphas = [sweep.alpha for sweep in sweeps]
    _draw_vanishing(vanishing, finite, style.COLOURS[alphas.index(finite.alpha) % (len(style.COLOURS) - 1)])
    for ax in (*panels, vanishing):
        ax.legend(handles=_key(), fontsize=style.points_for("legend.fontsize"))
    return figure


def _key() -> list[Line2D]:
    return [
        Line2D(
            [],
            [],
            color=style.GREY,
            marker="o",
            markersize=4.5,
            linestyle="",
            label="trained (mean, range of seeds)",
        ),
        Line2D([], [], color=style.GREY, label="fit", **_FIT),
        Line2D([], [], color=_THEORY, linestyle=":", label="prediction (nothing fitted)"),
        Line2D([], [], color=_THEORY, label="exact truncation error", **_TRUNCATION),
        Line2D([], [], color=_THEORY, label="bound on the truncation error"),
    ]


def _draw_runs(ax: Axes, sweep: Sweep, colour: str) -> np.ndarray:
    """The measurements and the theory. Returns the widths below the rank, where theory is not zero."""
    marks.measured(ax, sweep.runs, x="m_h", y="mse", colour=colour)
    below_rank = sweep.runs[sweep.runs["m_h"] < sweep.rank]
    if below_rank.empty:
        return np.array([])
    truncation = below_rank.groupby("m_h")["truncation_mse"].mean()
    ax.plot(truncation.index, truncation, color=_THEORY, **_TRUNCATION)
    widths = np.arange(truncation.index.min(), truncation.index.max() + 1)
    for theory in (sweep.prediction, sweep.bound):
        marks.theory(ax, theory, x="m_h", values=widths, label="", colour=_THEORY)
    return widths


def _draw_rate(ax: Axes, sweep: Sweep, fit: Fit | None, colour: str) -> None:
    widths = _draw_runs(ax, sweep, colour)
    if fit and np.isfinite(fit.exponent):
        ax.plot(widths, fit.predict(widths), color=colour, **_FIT)
    title = f"true α = {sweep.alpha:g}\n{_describe_estimate(fit)}"
    marks.finish(ax, xlabel=WIDTH, ylabel=ERROR, title=title, xticks=sweep.runs["m_h"], legend=None)


def _describe_estimate(fit: Fit | None) -> str:
    """The estimate of α and its 95% interval, as a title gives them."""
    if fit is None or fit.alpha is None or fit.alpha_interval is None or np.isnan(fit.alpha):
        return "no estimate"
    if not fit.reliable:
        return f"estimated {fit.alpha:.2f}, unreliable"
    return "estimated {:.2f} ({:.2f} to {:.2f})".format(fit.alpha, *fit.alpha_interval)


def _draw_ratio(ax: Axes, sweep: Sweep, colour: str) -> None:
    runs = sweep.runs[sweep.runs["m_h"] < sweep.rank]
    if not runs.empty:
        ratios = runs.assign(ratio=runs["mse"] / np.asarray(sweep.prediction(m_h=runs["m_h"].to_numpy())))
        marks.measured(
            ax, ratios, x="m_h", y="ratio", colour=colour, joined=True, label=f"α = {sweep.alpha:g}"
        )


def _finish_ratios(ax: Axes, sweep: Sweep) -> None:
    ax.axhline(1, color=_THEORY, linestyle=":", linewidth=1.5)
    marks.finish(
        ax,
        xlabel=WIDTH,
        ylabel="trained ÷ predicted",
        title="The same errors, against the prediction",
        yscale="linear",
        xticks=sweep.runs["m_h"],
        legend=None,
    )
    low, high = ax.get_ylim()
    ax.set_ylim(min(0.75, low), max(1.25, high))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="lower left",
            ncols=_PANELS_PER_ROW,
            frameon=False,
            fontsize=style.points_for("legend.fontsize"),
            columnspacing=0.8,
            handletextpad=0.1,
        )


def _draw_vanishing(ax: Axes, sweep: Sweep, colour: str) -> None:
    _draw_runs(ax, sweep, colour)
    ax.axvline(sweep.rank, color=style.GREY, linewidth=0.9, linestyle="-.", zorder=1)
    title = f"Rank {sweep.rank}, α = {sweep.alpha:g}: theory gives 0 from $m_h$ = {sweep.rank}"
    marks.finish(
        ax,
        xlabel=WIDTH,
        ylabel=ERROR,
        title=title,
        xscale="linear",
        xticks=sweep.runs["m_h"],
        legend=None,
    )


def feed_forward_figure(alphas: Sequence[float], runs: DataFrame, fits: Sequence[Fit | None]) -> Figure:
    """The floor that each ``m_FF`` sets on the first α, and how that floor falls on every α."""
    figure, (curves, floors) = style.new_figure(columns=2)
    first = runs[runs["alpha"] == alphas[0]]
    for index, (m_FF, own) in enumerate(first.groupby("m_FF")):
        colour, label = style.COLOURS[index % len(style.COLOURS)], f"$m_{{FF}}$ = {m_FF}"
        marks.measured(curves, own, x="m_h", y="mse", colour=colour, label=label, joined=True)
    title = f"The feed-forward width sets a floor (α = {alphas[0]:g})"
    marks.finish(curves, xlabel=WIDTH, ylabel=ERROR, title=title, xticks=first["m_h"], legend="lower left")

    widest = runs[runs["m_h"] == runs["m_h"].max()]
    narrow = widest[widest["m_FF"] < widest["m_FF"].max()]
    for index, (alpha, fit) in enumerate(zip(alphas, fits, strict=True)):
        colour, label = style.COLOURS[index % len(style.COLOURS)], f"α = {alpha:g}"
        if fit and np.isfinite(fit.exponent):
            sizes = np.unique(narrow["m_FF"])
            floors.plot(sizes, fit.predict(sizes) ** 2, color=colour, **_FIT)
            label += f": fitted β = {fit.exponent:.2f}" + ("" if fit.reliable else " (unreliable)")
        marks.measured(
            floors, narrow[narrow["alpha"] == alpha], x="m_FF", y="mse", colour=colour, label=label
        )
    marks.finish(
        floors,
        xlabel=r"feed-forward width $m_{FF}$",
        ylabel=f"held-out MSE at $m_h$ = {runs['m_h'].max()}",
        title=r"The floor falls as $m_{FF}^{-2\beta}$",
        xticks=narrow["m_FF"],
        legend="best",
    )
    return figure
