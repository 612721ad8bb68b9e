"""The parts of every figure: measured points, bounds, reference lines and labels."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from bounds import Bound, InputError, Result
from empirical.figures.style import COLOURS, GREY, literal, marker_of, points_for

_LARGEST_DRAWN = 1e200  # matplotlib's logarithmic ticks overflow near the end of the float range


def measured(
    ax: Axes,
    table: pd.DataFrame,
    *,
    x: str,
    y: str,
    label: str | None = None,
    colour: str = COLOURS[0],
    reached: str | None = None,
    centre: Literal["mean", "median"] = "mean",
    joined: bool = False,
    **style: Any,
) -> None:
    """One point per value of ``x``, with a bar over the range of its runs.

    Where the column ``reached`` is False for any run, the point is a lower limit: hollow, with an arrow.
    ``style`` is for the points, as in ``ax.plot``.
    """
    rows = table[np.isfinite(table[y].astype(float))]
    if rows.empty:
        return
    groups = rows.groupby(x)
    summary = groups[y].agg([centre, "min", "max"]).astype(float)
    sizes, (middle, low, high) = summary.index.to_numpy(float), summary.to_numpy().T
    limit = ~groups[reached].all().to_numpy(bool) if reached else np.zeros(len(sizes), bool)
    ax.vlines(sizes, low, high, color=colour, linewidth=1.1, zorder=3)
    if joined:
        ax.plot(sizes, middle, color=colour, linewidth=0.9, alpha=0.7, zorder=2)
    look: dict[str, Any] = {
        "color": colour,
        "linestyle": "",
        "marker": marker_of(colour),
        "markersize": 4.5,
        "zorder": 4,
    } | style
    ax.plot(sizes[~limit], middle[~limit], label=label, **look)
    if limit.any():
        look.update(markerfacecolor="white", linestyle="", gid=None)
        ax.plot(sizes[limit], middle[limit], **look)
        arrow: dict[str, Any] = {"arrowstyle": "<|-", "color": colour, "shrinkA": 0, "shrinkB": 2}
        for point in zip(sizes[limit], middle[limit], strict=True):
            ax.annotate("", point, (0, 15), textcoords="offset points", arrowprops=arrow)
        ax.margins(y=0.12)
        _explain(ax, "lower limit: a run missed its target", marker=r"$\uparrow$", linestyle="", markersize=8)


def theory(
    ax: Axes,
    bound: Bound,
    *,
    x: str,
    values: ArrayLike,
    label: str | None = None,
    colour: str = COLOURS[-1],
    **settings: Any,
) -> Result:
    """Evaluate a bound at ``values`` of its keyword ``x``, and draw it. ``settings`` are further keywords."""
    result = bound(**{x: values}, **settings)
    curve(ax, result, values, label=literal(bound.name) if label is None else label, colour=colour)
    return result


def curve(
    ax: Axes, result: Result, at: ArrayLike, *, label: str = "", colour: str = COLOURS[-1], above: float = 0.0
) -> None:
    """An evaluated bound plus ``above``, against any axis. An empty label keeps it out of the legend.

    Explicit bounds are solid, order-only ones dashed and predictions dotted. Vacuous stretches are pale.
    """
    bound = result.bound
    sizes, heights = np.broadcast_arrays(np.asarray(at, float), np.asarray(result) + above)
    if sizes.ndim != 1:
        raise InputError(f"{bound.name} must have one value per point to be drawn, not shape {heights.shape}")
    style = "--" if bound.constants == "order-only" else ":" if bound.side == "approximate" else "-"
    vacuous = np.broadcast_to(False if result.vacuous is None else result.vacuous, sizes.shape)
    caveats = _caveats(result)
    if (heights > _LARGEST_DRAWN).any():
        caveats.append(f"off the scale, up to $10^{{{np.max(result.log10):.0f}}}$")
    heights = np.where(heights > _LARGEST_DRAWN, np.nan, heights)
    text = label and (f"{label} ({'; '.join(caveats)})" if caveats else label)
    look: dict[str, Any] = {"color": colour, "linestyle": style, "linewidth": 1.5, "zorder": 2}
    if vacuous.any():
        ax.plot(sizes, heights, alpha=0.35, label=text if vacuous.all() else None, **look)
    if not vacuous.all():
        # A floor says something right up to the first point at which it is zero.
        beside = np.convolve(~vacuous, [1, 1, 1])[1:-1] > 0 if bound.side == "lower" else ~vacuous
        ax.plot(sizes, np.where(beside, heights, np.nan), label=text, **look)


def level(ax: Axes, height: float, label: str) -> None:
    """A horizontal reference line, such as the risk of the best constant."""
    ax.axhline(height, color=GREY, linewidth=0.9, linestyle="-.", label=label, zorder=1)


def finish(
    ax: Axes,
    *,
    xlabel: str,
    ylabel: str,
    title: str | None = None,
    xscale: str = "log",
    yscale: str = "log",
    xticks: ArrayLike | None = None,
    legend: str | None = "best",
) -> None:
    """Scales, labels and the legend. ``legend`` is a matplotlib location, "below", or None."""
    ax.set(xscale=xscale, yscale=yscale)
    for along in (ax.xaxis, ax.yaxis):
        low, high = sorted(along.get_view_interval())
        if along.get_scale() == "log" and high > 1e4 * low:
            along.minorticks_off()  # a smear at this range, and most of the time that drawing takes
    if xticks is not None:
        ticks = np.unique(np.asarray(xticks, float))
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.xaxis.minorticks_off()
    # Our labels and users' column names are not written for LaTeX, whatever rcParams say.
    ax.set_xlabel(xlabel, fontsize=points_for("axes.labelsize"), usetex=False)
    ax.set_ylabel(ylabel, fontsize=points_for("axes.labelsize"), usetex=False)
    if title:
        ax.set_title(title, fontsize=points_for("axes.titlesize"), loc="left", usetex=False)
    ax.tick_params("x", which="both", labelsize=points_for("xtick.labelsize"))
    ax.tick_params("y", which="both", labelsize=points_for("ytick.labelsize"))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8", linewidth=0.6)
    ax.set_axisbelow(True)
    if legend and ax.get_legend_handles_labels()[0]:
        place = _below(ax) if legend == "below" else {"loc": legend}
        drawn = ax.legend(fontsize=points_for("legend.fontsize"), framealpha=0.85, edgecolor="none", **place)
        for text in drawn.get_texts():
            text.set_usetex(False)


def _below(ax: Axes) -> dict[str, Any]:
    """The arguments that put a legend below the x label, whatever the height of the axes."""
    drop = (1.5 * (points_for("xtick.labelsize") + points_for("axes.labelsize")) + 6) / 72
    shift = ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
    return {"loc": "upper left", "bbox_to_anchor": (-0.02, 0), "bbox_transform": ax.transAxes + shift}


def _caveats(result: Result) -> list[str]:
    bound, caveats = result.bound, []
    if bound.constants == "order-only":
        fixed = (
            f"anchored at {bound.anchor}" if bound.anchor else f"constant set to {bound.values['constant']}"
        )
        caveats.append(literal(f"order-only, {fixed}"))
    if bound.claim:
        caveats.append("the paper's claim")
    if result.indication:
        caveats.append("an indication")
    if result.vacuous is not None and np.any(result.vacuous):
        caveats.append("vacuous" if np.all(result.vacuous) else "pale where vacuous")
    return caveats


def _explain(ax: Axes, label: str, **look: Any) -> None:
    """Add a legend entry that explains a symbol, unless the axes have it."""
    if label not in ax.get_legend_handles_labels()[1]:
        ax.add_line(Line2D([], [], color=GREY, label=label, **look))
