"""Draw groups of measurements with their fits and forecasts.

Results call this to plot themselves, so it takes them by their fields and does not import their classes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes

from bounds import InputError
from bounds.core.notation import KEYWORDS
from empirical.figures import marks
from empirical.figures.page import place_legend
from empirical.figures.style import COLOURS, MARKERS, keyword_label, short_label
from empirical.fitting.data.rows import Rows

MOST_POINTS = 200
MAX_SERIES = 24
_FEW_SERIES = 4
_INCHES_PER_SERIES = 0.2


@dataclass(frozen=True)
class Series:
    """One group's points as they were drawn, with its fit if it has one."""

    points: pd.DataFrame
    colour: str
    group: Mapping[str, Any]
    fit: Any


def answers_in(result: Any) -> list[Any]:
    """The fits or forecasts in a single result, a list of them, or a dict by group."""
    found = list(result.values() if isinstance(result, Mapping) else np.ravel(result if result else []))
    require_few_series(len(found))
    return found


def plot_answers(result: Any, ax: Axes | None) -> Axes:
    """Draw fits or forecasts on one pair of axes, against their first column of sizes."""
    answers = [one for one in answers_in(result) if len(one._rows.y)]
    if not answers:
        raise InputError("no row was usable, so there is nothing to draw")
    ax = new_axes(len(answers)) if ax is None else ax
    forecasts = [one for one in answers if hasattr(one, "at")]
    series = draw_answers(ax, answers, 0, forecasts, ())
    further = [size for ahead in forecasts for size in np.ravel(ahead.at)]
    finish_answers(ax, answers[0], series, further, xlabel=size_label(str(np.ravel(answers[0].x)[0])))
    place_legend(ax)
    return ax


def draw_answers(
    ax: Axes,
    answers: Sequence[Any],
    column: int,
    forecasts: Sequence[Any],
    beyond: Sequence[float],
) -> list[Series]:
    series = []
    for index, one in enumerate(answers):
        fit, look = None if hasattr(one, "at") else one, series_look(index)
        colour = look["color"]
        points = _points_along(fit, column) if fit else points_of(one._rows)
        draw_points(ax, points, label=group_label(one.group), **look)
        if fit:
            draw_fit(ax, fit, colour=colour, column=column, beyond=beyond)
        for ahead in forecasts:
            if ahead.group == one.group:
                _draw_forecast(ax, ahead, colour)
        series.append(Series(points, colour, one.group, fit))
    return series


def finish_answers(
    ax: Axes, first: Any, series: Sequence[Series], further: Sequence[float], *, xlabel: str
) -> None:
    spanned = [one.points for one in series]
    spanned += [pd.DataFrame({"size": further, "value": 1.0})] if further else []
    moved = "" if isinstance(first.x, str) else "\n(moved to the largest other size)"
    finish(ax, spanned, xlabel=xlabel, ylabel=short_label(first.y) + moved)


def _draw_forecast(ax: Axes, ahead: Any, colour: str) -> None:
    """Hollow stars, which no measurement is drawn as, with their intervals."""
    at, value, low, high = map(np.ravel, (ahead.at, ahead.value, ahead.low, ahead.high))
    spread = np.nan_to_num([value - low, high - value], posinf=0) if ahead.backtests else None
    look: dict[str, Any] = {"marker": "*", "markersize": 9, "markerfacecolor": "white", "linestyle": ""}
    label = "forecast (95%)" if ahead.backtests else "forecast"
    # The groups share one entry in the legend.
    label = "" if label in ax.get_legend_handles_labels()[1] else label
    ax.errorbar(at, value, spread, color=colour, linewidth=1, capsize=2, label=label, zorder=4, **look)


def _points_along(fit: Any, column: int) -> pd.DataFrame:
    """The rows against one column, moved along the fit to the largest size of each other column."""
    rows = fit._rows
    points = points_of(rows).assign(size=rows.x[:, column])
    if rows.x.shape[1] > 1 and not np.isnan(fit.exponent).any():
        there, here = fit.predict(*at_largest(fit, column, rows.x[:, column])), fit.predict(*rows.x.T)
        # In a product, a residual keeps its share of the value.
        points["value"] = rows.y * there / here if fit.form == "product" else rows.y + there - here
    return points


def new_axes(series: int = 1) -> Axes:
    """Axes in a new pyplot figure, which is tall enough for the legend of so many series."""
    from matplotlib import pyplot

    width, height = rcParams["figure.figsize"]
    height += _INCHES_PER_SERIES * max(series - _FEW_SERIES, 0)
    return pyplot.subplots(layout="constrained", figsize=(width, height))[1]


def size_label(column: str) -> str:
    """An axis label. A keyword gets its symbol but not its meaning, since a user's ``d`` may not be ours."""
    return keyword_label(column, meaning=False) if column in KEYWORDS else short_label(column)


def group_label(group: Mapping[str, Any], name: str | None = None) -> str:
    parts = [*([] if name is None else [name]), *(f"{column} = {value}" for column, value in group.items())]
    return short_label(", ".join(map(str, parts))) if parts else "measured"


def series_look(index: int) -> dict[str, Any]:
    """A colour and a marker, a pair that no other series has. Black, the last colour, is kept for theory."""
    turn, place = divmod(index, len(COLOURS) - 1)
    return {"color": COLOURS[place], "marker": MARKERS[(place + turn) % len(MARKERS)]}


def require_few_series(count: int) -> None:
    if count > MAX_SERIES:
        raise InputError(f"{count} groups are too many to draw: the limit is {MAX_SERIES}")


def points_of(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame({"size": rows.x[:, 0], "value": rows.y, "reached": rows.reached})


def pooled(points: pd.DataFrame, most: int) -> pd.DataFrame:
    """The points, with sizes merged into at most ``most`` bins of equal ratio if there are more."""
    if points["size"].nunique() <= most:
        return points
    logs = np.log(points["size"])
    return points.assign(size=np.exp(logs.groupby(pd.cut(logs, most, labels=False)).transform("mean")))


def draw_points(ax: Axes, points: pd.DataFrame, *, label: str, color: str, **style: Any) -> None:
    shown = pooled(points, MOST_POINTS)
    label += "" if shown is points else " (neighbouring sizes pooled)"
    marks.measured(ax, shown, x="size", y="value", reached="reached", label=label, colour=color, **style)


def draw_fit(
    ax: Axes,
    fit: Any,
    *,
    colour: str,
    column: int = 0,
    beyond: Sequence[float] = (),
    others: Mapping[int, float] | None = None,
    labelled: bool = True,
) -> None:
    """The curve and its band along one column. The rest are at ``others``, or at their largest sizes."""
    if np.isnan(fit.exponent).any():
        return
    measured = fit._rows.x
    ends = [measured[:, column].min(), measured[:, column].max(), *beyond]
    along = np.geomspace(min(ends), max(ends), 120)
    sizes = [(others or {}).get(index, size) for index, size in enumerate(at_largest(fit, column, along))]
    values, (low, high) = fit.predict(*sizes), fit.predict_interval(*sizes)
    name, value, interval = (
        ("exponent", np.ravel(fit.exponent)[column], np.reshape(fit.exponent_interval, (-1, 2))[column])
        if fit.alpha is None or fit.alpha_interval is None
        else ("α", fit.alpha, fit.alpha_interval)
    )
    text = f"fit: {name} {value:.3g}"
    if np.isfinite(interval).all():
        text += f" (95%: {interval[0]:.3g} to {interval[1]:.3g})"
    text += "" if fit.reliable else ", unreliable"
    ax.plot(along, values, color=colour, linewidth=1.2, label=text if labelled else None)
    # An unreliable fit's band can span many decades, which must not set the scale.
    limits = ax.dataLim.frozen()
    ax.fill_between(along, low, high, color=colour, alpha=0.18, linewidth=0)
    ax.dataLim = limits


def at_largest(fit: Any, column: int, along: np.ndarray) -> list[Any]:
    """One argument of ``predict`` per column: ``along`` for this one, and the largest size for the rest."""
    return [along if index == column else size for index, size in enumerate(fit._rows.x.max(0))]


def finish(ax: Axes, drawn: Sequence[pd.DataFrame], *, xlabel: str, ylabel: str) -> None:
    """Logarithmic axes where the values allow, with the sizes themselves as ticks where they are few."""
    points = pd.concat(drawn)
    sizes = np.unique(points["size"])
    steps = np.diff(np.log(sizes))
    spaced = 1 < len(sizes) <= 10 and sizes[-1] < 1e5 and steps.min() > steps.sum() / 12
    marks.finish(
        ax,
        xlabel=xlabel,
        ylabel=ylabel,
        yscale="log" if (points["value"] > 0).all() else "linear",
        xticks=sizes if spaced and (np.round(sizes, 2) == sizes).all() else None,
    )
    low, high = ax.get_ylim()
    if ax.get_yscale() == "log" and high < 5 * low:  # 2.5 reads better than 2.5 × 10⁰
        ax.yaxis.set_major_formatter("{x:.4g}")
        ax.yaxis.set_minor_formatter("{x:.4g}")
