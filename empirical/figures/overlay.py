"""Any table's measurements, with a fit and with any bounds on top."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from bounds import InputError
from empirical.figures.page import place_legend
from empirical.figures.series import Series, answers_in, draw_series, finish
from empirical.figures.theory_curves import Theory, draw_theory
from empirical.fitting.data.selection import By, select
from empirical.fitting.result import Fit
from empirical.inputs.numbers import FINITE


def overlay(
    table: Any,
    *,
    x: str,
    y: str,
    theory: Theory = (),
    fit: Fit | Mapping[Any, Fit] | None = None,
    ax: Axes | None = None,
    by: By = None,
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
    groups = select(table, x, y, seed=False, reached=reached, by=by, where=None, one_size=True)
    if not all(_can_draw(one, x, groups[0].group) for one in fits):
        raise InputError("overlay draws against one size: give a fit's other sizes as by, or use plot_fit")
    series = []
    for rows in groups:
        own = next((one for one in fits if one.group in (rows.group, {})), None)
        series.append(Series(rows, own, column=own.x.index(x) if own and isinstance(own.x, list) else 0))
    ax = draw_series(ax, series, label=label, **_checked_style(style))
    finish(ax, series, keywords=draw_theory(ax, theory, series, keyword=keyword, x=x, floor=floor))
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
