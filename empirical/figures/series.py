"""Draw groups of measurements with their fits and forecasts.

Results call this to plot themselves, so it takes them by their fields and does not import their classes.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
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
_MEASURED = "measured"
"""The ``gid`` of the points, so that a later call on the same axes takes new colours."""


@dataclass
class Series:
    """One group's rows against one column of sizes, with the fit and the forecasts that it has."""

    rows: Rows
    fit: Any = None
    forecasts: Sequence[Any] = ()
    column: int = 0
    """Which of the fit's sizes is along the axis."""
    colour: str = COLOURS[0]
    """Set when the series is drawn."""

    @cached_property
    def points(self) -> pd.DataFrame:
        """Rows of several sizes are moved along the fit to the largest value of each other size."""
        rows, fit = self.rows, self.fit
        sizes, values = rows.x[:, self.column if rows.x.shape[1] > 1 else 0], rows.y
        if rows.x.shape[1] > 1 and not np.isnan(fit.exponent).any():
            there, here = fit.predict(*self.sizes_at(sizes)), fit.predict(*rows.x.T)
            # In a product, a residual keeps its share of the value.
            values = values * there / here if fit.form == "product" else values + there - here
        return pd.DataFrame({"size": sizes, "value": values, "reached": rows.reached})

    def sizes_at(self, along: np.ndarray) -> list[Any]:
        """The arguments of the fit's ``predict``. Each other size is the group's, or else the largest."""
        largest = zip(np.ravel(self.fit.x), self.fit._rows.x.max(0), strict=True)
        sizes = [self.rows.group.get(name, size) for name, size in largest]
        sizes[self.column] = along
        return sizes


def answers_in(result: Any) -> list[Any]:
    """The fits or forecasts in a single result, a list of them, or a dict by group."""
    return list(result.values() if isinstance(result, Mapping) else np.ravel(result if result else []))


def plot_answers(result: Any, ax: Axes | None) -> Axes:
    """Draw fits or forecasts on one pair of axes, against their first column of sizes."""
    series = [
        Series(one._rows, forecasts=[one]) if hasattr(one, "at") else Series(one._rows, one)
        for one in answers_in(result)
        if len(one._rows.y)
    ]
    if not series:
        raise InputError("no row was usable, so there is nothing to draw")
    ax = draw_series(ax, series)
    finish(ax, series)
    place_legend(ax)
    return ax


def draw_series(
    ax: Axes | None, series: Sequence[Series], beyond: Sequence[float] = (), label: Any = None, **style: Any
) -> Axes:
    """Draw each series in the next colour, by default in a new pyplot figure. Fits go on to ``beyond``."""
    if len(series) > MAX_SERIES:
        raise InputError(f"{len(series)} groups are too many to draw: the limit is {MAX_SERIES}")
    if not any(len(one.rows.y) for one in series):
        raise InputError(f"no row has both a size and a finite {series[0].rows.roles.y!r} to draw")
    if ax is None:
        from matplotlib import pyplot

        width, height = rcParams["figure.figsize"]
        height += _INCHES_PER_SERIES * max(len(series) - _FEW_SERIES, 0)  # for the legend
        ax = pyplot.subplots(layout="constrained", figsize=(width, height))[1]
    for index, one in enumerate(series, sum(line.get_gid() == _MEASURED for line in ax.lines)):
        # No two series have the same colour and marker. Black, the last colour, is kept for theory.
        turn, place = divmod(index, len(COLOURS) - 1)
        look: dict[str, Any] = {"marker": MARKERS[(place + turn) % len(MARKERS)], "gid": _MEASURED, **style}
        one.colour = colour = look.pop("color", COLOURS[place])
        shown = pooled(one.points, MOST_POINTS)
        text = _label(one.rows.group, label) + ("" if shown is one.points else " (neighbouring sizes pooled)")
        marks.measured(ax, shown, x="size", y="value", reached="reached", label=text, colour=colour, **look)
        # A fit to all the groups together is named once, and drawn again only at other sizes.
        if one.fit and one is next(first for first in series if first.fit is one.fit):
            _draw_fit(ax, one, beyond, _fit_label(one.fit, one.column))
        elif one.fit and isinstance(one.fit.x, list):
            _draw_fit(ax, one, beyond, None)
        for ahead in one.forecasts:
            _draw_forecast(ax, ahead, colour)
    return ax


def _label(group: Mapping[str, Any], name: Any) -> str:
    parts = [*([] if name is None else [name]), *(f"{column} = {value}" for column, value in group.items())]
    return short_label(", ".join(map(str, parts))) if parts else "measured"


def _fit_label(fit: Any, column: int) -> str:
    text = f"exponent {np.ravel(fit.exponent)[column]:.3g}"
    interval = np.reshape(fit.exponent_interval, (-1, 2))[column]
    if fit.alpha is not None:
        text, interval = f"α {fit.alpha:.3g}", fit.alpha_interval
    if np.isfinite(interval).all():
        text += f" (95%: {interval[0]:.3g} to {interval[1]:.3g})"
    return f"fit: {text}" if fit.reliable else f"fit: {text}, unreliable"


def _draw_fit(ax: Axes, series: Series, beyond: Sequence[float], label: str | None) -> None:
    fit = series.fit
    if np.isnan(fit.exponent).any():
        return
    ends = np.append(fit._rows.x[:, series.column], beyond)
    along = np.geomspace(ends.min(), ends.max(), 120)
    sizes = series.sizes_at(along)
    ax.plot(along, fit.predict(*sizes), color=series.colour, linewidth=1.2, label=label)
    # An unreliable fit's band can span many decades, which must not set the scale.
    limits = ax.dataLim.frozen()
    ax.fill_between(along, *fit.predict_interval(*sizes), color=series.colour, alpha=0.18, linewidth=0)
    ax.dataLim = limits


def _draw_forecast(ax: Axes, ahead: Any, colour: str) -> None:
    """Hollow stars, which no measurement is drawn as, with their intervals."""
    at, value, low, high = map(np.ravel, (ahead.at, ahead.value, ahead.low, ahead.high))
    spread = np.nan_to_num([value - low, high - value], posinf=0) if ahead.backtests else None
    look: dict[str, Any] = {"marker": "*", "markersize": 9, "markerfacecolor": "white", "linestyle": ""}
    label = "forecast (95%)" if ahead.backtests else "forecast"
    # The groups share one entry in the legend.
    label = "" if label in ax.get_legend_handles_labels()[1] else label
    ax.errorbar(at, value, spread, color=colour, linewidth=1, capsize=2, label=label, zorder=4, **look)


def pooled(points: pd.DataFrame, most: int) -> pd.DataFrame:
    """The points, with sizes merged into at most ``most`` bins of equal ratio if there are more."""
    if points["size"].nunique() <= most:
        return points
    logs = np.log(points["size"])
    return points.assign(size=np.exp(logs.groupby(pd.cut(logs, most, labels=False)).transform("mean")))


def finish(
    ax: Axes, series: Sequence[Series], beyond: Sequence[float] = (), keywords: Container[str] = ()
) -> None:
    """Labels, a legend, logarithmic axes where the values allow, and the sizes as ticks if they are few.

    A size that is one of our keywords gets its symbol. It gets its meaning only if it is among the
    ``keywords`` that bounds were drawn against, since a user's ``d`` may not be ours.
    """
    names, y = series[0].rows.roles.size_names, short_label(series[0].rows.roles.y)
    x = names[series[0].column if len(names) > 1 else 0]
    earlier = [line.get_xydata() for line in ax.lines if line.get_gid() == _MEASURED]
    points = np.vstack([*(one.points[["size", "value"]] for one in series), *earlier])
    further = [np.ravel(ahead.at) for one in series for ahead in one.forecasts]
    sizes = np.unique(np.concatenate([points[:, 0], beyond, *further]))
    steps = np.diff(np.log(sizes))
    spaced = 1 < len(sizes) <= 10 and sizes[-1] < 1e5 and steps.min() > steps.sum() / 12
    marks.finish(
        ax,
        xlabel=keyword_label(x, meaning=x in keywords) if x in KEYWORDS else short_label(x),
        ylabel=f"{y}\n(moved to the largest other size)" if len(names) > 1 else y,
        yscale="log" if (points[:, 1] > 0).all() else "linear",
        xticks=sizes if spaced and (np.round(sizes, 2) == sizes).all() else None,
    )
    low, high = ax.get_ylim()
    if ax.get_yscale() == "log" and high < 5 * low:  # 2.5 reads better than 2.5 × 10⁰
        ax.yaxis.set_major_formatter("{x:.4g}")
        ax.yaxis.set_minor_formatter("{x:.4g}")
