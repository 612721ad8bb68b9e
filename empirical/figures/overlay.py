"""Any table's measurements, with a fit and with any bounds on top."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from bounds import Bound, InputError
from empirical.figures import marks
from empirical.figures.style import COLOURS, literal
from empirical.fitting import Fit
from empirical.fitting.data.columns import as_table, split_groups
from empirical.fitting.data.rows import Roles, Rows, usable_rows
from empirical.fitting.theory import size_keyword
from empirical.store.readers.names import printable, require_column

MOST_POINTS = 200
MAX_SERIES = 24
_LONGEST_LABEL = 60
_MEASURED, _THEORY = "measured", "theory"
"""Marks on lines, by which a later call knows the colours that are taken."""


def overlay(
    table: Any,
    *,
    x: str,
    y: str,
    theory: Bound | Sequence[Bound] | Mapping[str, Bound] = (),
    fit: Fit | Mapping[Any, Fit] | None = None,
    ax: Axes | None = None,
    by: str | Sequence[str] | None = None,
    reached: str | None = None,
    keyword: str | None = None,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """Draw measurements against size, with a fit's curve and band and with bounds.

    A point is the mean of the runs at its size, and its bar is their range. An explicit bound is drawn
    where it is. An order-only bound without a constant is anchored at the smallest measured size, and
    the legend says so.

    Args:
        table: Anything that ``empirical.fit`` takes as a table.
        x: The column of sizes.
        y: The column of measurements.
        theory: Bounds with everything but the size given, or a mapping from legend labels to them.
        fit: What ``empirical.fit`` returned for this table.
        ax: Where to draw. The default is a new pyplot figure.
        by: Columns whose groups are drawn apart. The default is the fit's.
        reached: A column that is false where y is only a lower limit.
        keyword: The bounds' name for the size. The default is ``x``, or a bound's only open keyword.
        label: The measurements' name in the legend.
        style: Their look, as in ``ax.plot``: ``color``, ``marker``, ``markersize``, ``linestyle`` and so on.
            By default each call on the same axes takes the next colour and marker.

    Returns:
        The axes.

    >>> import bounds, empirical
    >>> from matplotlib.figure import Figure
    >>> runs = {"m_h": [1, 2, 4, 8, 16], "mse": [0.16, 0.098, 0.055, 0.029, 0.015]}
    >>> tail = bounds.approximation.pod_tail.given(alpha=1, C=1)
    >>> ax = empirical.overlay(runs, x="m_h", y="mse", theory=[tail], ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ['measured', 'approximation.pod_tail']
    """
    table = as_table(table, x, y)
    limits = None if reached is None else require_column(table, reached)
    roles = Roles((require_column(table, x),), require_column(table, y), None, limits)
    fits = [] if fit is None else list(fit.values()) if isinstance(fit, Mapping) else [fit]
    if any(not isinstance(one.x, str) for one in fits):
        raise InputError("a fit to several columns of sizes is drawn by plot_fit, not overlay")
    by = by or (list(fits[0].group) if fits else None)
    groups = split_groups(table, by) if by else [({}, table)]
    require_few_series(len(groups))
    series = [(group, usable_rows(part, roles, positive=False, target_rank=None)) for group, part in groups]
    if not any(len(rows.y) for _, rows in series):
        raise InputError(f"no row has both a size {x!r} and a finite {y!r} to draw")
    style = _checked_style(style)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]

    drawn = [points_of(rows) for _, rows in series]
    earlier = [line for line in ax.lines if line.get_gid() == _MEASURED]
    for index, ((group, _), points) in enumerate(zip(series, drawn, strict=True)):
        colour = style.get("color", series_colour(len(earlier) + index))
        name = group_label(group, label)
        draw_points(ax, points, label=name, colour=colour, **{"gid": _MEASURED, **style})
        for one in fits:
            if one.group == group or (index == 0 and not one.group):
                draw_fit(ax, one, colour=colour)
    draw_theory(ax, theory, drawn, keyword=keyword, x=x)
    drawn += [pd.DataFrame({"size": line.get_xdata(), "value": line.get_ydata()}) for line in earlier]
    finish(ax, drawn, xlabel=short_label(x), ylabel=short_label(y))
    return ax


def _checked_style(style: dict[str, Any]) -> dict[str, Any]:
    try:
        style = normalize_kwargs(style, Line2D)
        Line2D([], [], **style)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"not a style of ax.plot: {error}") from None
    return style


def short_label(text: object) -> str:
    """A user's text, cut to a length that leaves room for the plot."""
    shown = printable(text)
    return literal(shown if len(shown) <= _LONGEST_LABEL else shown[: _LONGEST_LABEL - 1] + "…")


def group_label(group: Mapping[str, Any], name: str | None = None) -> str:
    parts = [*([] if name is None else [name]), *(f"{column} = {value}" for column, value in group.items())]
    return short_label(", ".join(map(str, parts))) if parts else "measured"


def series_colour(index: int) -> str:
    """Black, the last colour, is kept for theory."""
    return COLOURS[index % (len(COLOURS) - 1)]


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


def draw_points(ax: Axes, points: pd.DataFrame, *, label: str, colour: str, **style: Any) -> None:
    shown = pooled(points, MOST_POINTS)
    label += "" if shown is points else " (neighbouring sizes pooled)"
    marks.measured(ax, shown, x="size", y="value", reached="reached", label=label, colour=colour, **style)


def draw_fit(ax: Axes, fit: Fit, *, colour: str, column: int = 0, beyond: Sequence[float] = ()) -> None:
    """The curve and its band along one column, with any others at their largest sizes."""
    if np.isnan(fit.exponent).any():
        return
    measured = fit._rows.x
    ends = [measured[:, column].min(), measured[:, column].max(), *beyond]
    along = np.geomspace(min(ends), max(ends), 120)
    sizes = at_largest(fit, column, along)
    values, (low, high) = fit.predict(*sizes), fit.predict_interval(*sizes)
    name, value, interval = (
        ("exponent", np.ravel(fit.exponent)[column], np.reshape(fit.exponent_interval, (-1, 2))[column])
        if fit.alpha is None or fit.alpha_interval is None
        else ("α", fit.alpha, fit.alpha_interval)
    )
    text = f"fit: {name} {value:.3g}"
    if np.isfinite(interval).all():
        text += f" (95%: {interval[0]:.3g} to {interval[1]:.3g})"
    ax.plot(along, values, color=colour, linewidth=1.2, label=text + ("" if fit.reliable else ", unreliable"))
    # An unreliable fit's band can span many decades, which must not set the scale.
    limits = ax.dataLim.frozen()
    ax.fill_between(along, low, high, color=colour, alpha=0.18, linewidth=0)
    ax.dataLim = limits


def at_largest(fit: Fit, column: int, along: np.ndarray) -> list[Any]:
    """One argument of ``predict`` per column: ``along`` for this one, and the largest size for the rest."""
    return [along if index == column else size for index, size in enumerate(fit._rows.x.max(0))]


def draw_theory(
    ax: Axes,
    theory: Bound | Sequence[Bound] | Mapping[str, Bound],
    drawn: Sequence[pd.DataFrame],
    *,
    keyword: str | None,
    x: str,
) -> None:
    entries = [theory] if isinstance(theory, Bound) else theory
    named = list(entries.items()) if isinstance(entries, Mapping) else [(None, bound) for bound in entries]
    if not named:
        return
    points = pd.concat(drawn)
    sizes = np.geomspace(points["size"].min(), points["size"].max(), 80)
    if (points["size"] % 1 == 0).all():
        sizes = np.unique(np.rint(sizes))
    taken = sum(line.get_gid() == _THEORY for line in ax.lines)
    for index, (name, bound) in enumerate(named, taken):
        if not isinstance(bound, Bound):
            raise InputError(f"theory must hold Bounds, not a {type(bound).__name__}")
        open_keyword = keyword or size_keyword(bound, x)
        if "constant" in bound.keywords:
            bound = _anchored(bound, open_keyword, next(part for part in drawn if len(part)))
        colour = COLOURS[-1 - index % len(COLOURS)]
        marks.theory(
            ax, bound, x=open_keyword, values=sizes, label=short_label(name or bound.name), colour=colour
        )
        ax.lines[-1].set_gid(_THEORY)


def _anchored(bound: Bound, keyword: str, points: pd.DataFrame) -> Bound:
    usable = points[points["reached"] & (points["value"] > 0)]
    if usable.empty:
        raise InputError(f"{bound.name} is order-only, and there is no positive measurement to anchor it at")
    size = usable["size"].min()
    return bound.anchored(usable.loc[usable["size"] == size, "value"].mean(), **{keyword: size})


def finish(
    ax: Axes, drawn: Sequence[pd.DataFrame], *, xlabel: str, ylabel: str, legend: str = "best"
) -> None:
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
        legend=legend,
    )
    low, high = ax.get_ylim()
    if ax.get_yscale() == "log" and high < 5 * low:  # 2.5 reads better than 2.5 × 10⁰
        ax.yaxis.set_major_formatter("{x:.4g}")
        ax.yaxis.set_minor_formatter("{x:.4g}")
