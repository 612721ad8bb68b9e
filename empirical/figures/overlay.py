"""Any table's measurements, with a fit and with any bounds on top."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from bounds import InputError
from empirical.figures.page import place_legend
from empirical.figures.series import (
    Series,
    answers_in,
    draw_fit,
    draw_points,
    finish,
    group_label,
    new_axes,
    points_of,
    require_few_series,
    series_look,
    size_label,
)
from empirical.figures.style import keyword_label, short_label
from empirical.figures.theory_curves import Theory, draw_theory
from empirical.fitting import Fit
from empirical.fitting.data.columns import split_groups
from empirical.fitting.data.mixed import require_one_curve
from empirical.fitting.data.rows import usable_rows
from empirical.fitting.data.selection import Selection
from empirical.inputs.numbers import FINITE

_MEASURED = "measured"
"""The ``gid`` of the points, so that a later call on the same axes takes new colours."""


def overlay(
    table: Any,
    *,
    x: str,
    y: str,
    theory: Theory = (),
    fit: Fit | Mapping[Any, Fit] | None = None,
    ax: Axes | None = None,
    by: str | Sequence[str] | None = None,
    reached: str | None = None,
    keyword: str | None = None,
    floor: float | None = None,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """Draw measurements against size, with a fit's curve and band and with bounds.

    A point is the mean of the runs at its size, and its bar is their range. An explicit bound is drawn
    where it is. An order-only bound without a constant is anchored at the smallest measured size, and
    the legend says so. If it bounds an excess over a floor, it is drawn above the fitted floor.

    Args:
        table: Anything that ``empirical.fit`` takes as a table.
        x: The column of sizes.
        y: The column of measurements.
        theory: Bounds, or a mapping from legend labels to them. An open keyword that is a column of ``by``
            takes each group's value, and gives a curve for each group, all with the same constant.
        fit: What ``empirical.fit`` returned for this table.
        ax: Where to draw. The default is a new pyplot figure.
        by: Columns whose groups are drawn apart. The default is the fit's.
        reached: A column that is false where y is only a lower limit.
        keyword: The bounds' name for the size. The default is ``x``, or a bound's only open keyword.
        floor: The known floor of y, which is added to every bound on an excess risk, an approximation
            error or a train-test gap. 0 draws them as they are.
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
    FINITE.check_if_given(floor=floor)
    fits = answers_in(fit)
    if not all(isinstance(one, Fit) for one in fits) or not isinstance(ax, Axes | None):
        raise InputError("fit must be what empirical.fit returned, and ax a single matplotlib Axes")
    by = by or (list(fits[0].group) if fits else None)
    whole = Selection.of(table, x, y, False, reached, by=by)
    groups = split_groups(whole.table, by) if by else [({}, whole.table)]
    require_few_series(len(groups))
    if len(whole.roles.x) != 1 or any(not _can_draw(one, x, groups[0][0]) for one in fits):
        raise InputError("overlay draws against one size: give a fit's other sizes as by, or use plot_fit")
    measured = [usable_rows(part, whole.roles, positive=False, target_rank=None) for _, part in groups]
    if not any(len(rows.y) for rows in measured):
        raise InputError(f"no row has both a size {x!r} and a finite {y!r} to draw")
    for (_, part), rows in zip(groups, measured, strict=True):
        require_one_curve(part, whole.roles, rows)
    style = {"gid": _MEASURED, **_checked_style(style)}
    ax = new_axes(len(groups)) if ax is None else ax

    earlier = [line for line in ax.lines if line.get_gid() == _MEASURED]
    series = []
    for index, ((group, _), rows) in enumerate(zip(groups, measured, strict=True)):
        look = series_look(len(earlier) + index) | style
        colour = look["color"]
        own = next((one for one in fits if one.group in (group, {})), None)
        series.append(Series(points_of(rows), colour, group, own))
        draw_points(ax, series[-1].points, label=group_label(group, label), **look)
        if own and isinstance(own.x, list):
            others = {own.x.index(name): value for name, value in group.items() if name in own.x}
            draw_fit(ax, own, colour=colour, column=own.x.index(x), others=others, labelled=index == 0)
        elif own and (own.group or index == 0):
            draw_fit(ax, own, colour=colour)
    keywords = draw_theory(ax, theory, series, keyword=keyword, x=x, floor=floor)
    drawn = [one.points for one in series]
    drawn += [pd.DataFrame({"size": line.get_xdata(), "value": line.get_ydata()}) for line in earlier]
    xlabel = keyword_label(x) if x in keywords else size_label(whole.roles.size_names[0])
    finish(ax, drawn, xlabel=xlabel, ylabel=short_label(whole.roles.y))
    place_legend(ax)
    return ax


def _can_draw(fit: Fit, x: str, group: Mapping[str, Any]) -> bool:
    return isinstance(fit.x, str) or (x in fit.x and set(fit.x) <= {x, *group})


def _checked_style(style: dict[str, Any]) -> dict[str, Any]:
    try:
        style = normalize_kwargs(style, Line2D)
        Line2D([], [], **style)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"not a style of ax.plot: {error}") from None
    return style
