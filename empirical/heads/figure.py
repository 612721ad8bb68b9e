"""The figure of `head_ranks`, from its tables alone: cost against dimension, and a map of the ranks."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from empirical.figures import marks, style

_MOST_CELLS_WITH_NUMBERS = 150


def ranks_figure(curve: pd.DataFrame, ranks: pd.DataFrame, *, part: str, unit: str, title: str) -> Figure:
    """``ranks`` has the columns layer, head and rank."""
    figure, (curves, cells) = style.new_figure(columns=2, panel=(4.6, 3.7))
    draw_curves(curves, curve, part=part, unit=unit, title=title)
    _draw_map(cells, ranks, widest=curve["m_h"].max())
    return figure


def draw_curves(ax: Axes, curve: pd.DataFrame, *, part: str, unit: str, title: str) -> None:
    """The uncut model costs nothing, which a log axis cannot show."""
    cut, (blue, orange) = curve[curve["measured"] > 0], style.COLOURS[:2]
    m_h, predicted, error = cut["m_h"], cut["predicted"], cut["predicted_error"]
    ax.plot(
        m_h,
        cut["uniform"],
        "s-",
        color=orange,
        markersize=4,
        linewidth=1,
        label="plain POD, one rank for all",
    )
    ax.plot(m_h, predicted, ":", color=blue, label="shared budget: predicted")
    ax.fill_between(m_h, predicted - error, predicted + error, color=blue, alpha=0.15, linewidth=0)
    ax.errorbar(
        m_h,
        cut["measured"],
        cut["measured_error"],
        fmt="o",
        color=blue,
        markersize=4.5,
        label="shared budget: measured",
    )
    marks.finish(
        ax,
        xlabel=f"mean dimension of the {part}",
        ylabel=f"cost ({unit})",
        title=title,
        xscale="linear",
        yscale="log" if len(cut) else "linear",
        legend="lower left",
    )
    ax.set_xticks(m_h)


def _draw_map(ax: Axes, ranks: pd.DataFrame, widest: float) -> None:
    grid = ranks.pivot(index="layer", columns="head", values="rank")
    top = max(widest, ranks["rank"].max())
    image = ax.imshow(grid, aspect="auto", cmap="viridis", vmin=0, vmax=top, origin="lower")
    if len(ranks) <= _MOST_CELLS_WITH_NUMBERS:
        for layer, head, rank in ranks[["layer", "head", "rank"]].itertuples(index=False):
            colour = "white" if rank < 0.6 * top else "black"
            ax.text(head, layer, str(rank), ha="center", va="center", color=colour, fontsize="x-small")
    title = f"Each head's rank at a mean of {ranks['rank'].mean():.3g}"
    marks.finish(
        ax, xlabel="head", ylabel="layer", title=title, xscale="linear", yscale="linear", legend=None
    )
    ax.grid(False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.figure.colorbar(image, ax=ax, label="rank")
