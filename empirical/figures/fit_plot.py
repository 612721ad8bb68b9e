"""A fit's own figure, the curve above its local slopes, and its report."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bounds import InputError
from empirical.figures import marks, style
from empirical.figures.page import place_legend
from empirical.figures.report import Block, Caution, Picture, Section, Table, write_report
from empirical.figures.series import Series, answers_in, draw_series, finish, pooled
from empirical.figures.theory_curves import Theory, draw_theory
from empirical.fitting import Fit, Forecast
from empirical.fitting.describe import Line
from empirical.fitting.result import facts, heading

_MOST_SLOPES = 16


def plot_fit(
    fit: Fit | Mapping[Any, Fit],
    *,
    theory: Theory = (),
    keyword: str | None = None,
    extend_to: Sequence[float] = (),
    forecast: Forecast | Sequence[Forecast] | Mapping[Any, Forecast] = (),
) -> Figure:
    """Plot the data with the fitted curve and its band, and below it the slope between neighbouring sizes.

    Args:
        fit: What ``empirical.fit`` returned.
        theory: Bounds to draw too, as in ``overlay``.
        keyword: The bounds' name for the size, as in ``overlay``.
        extend_to: Further sizes to carry the curve of a single column on to.
        forecast: What ``empirical.forecast`` returned for the same rows.

    Returns:
        A matplotlib Figure, with a pair of panels for each column of sizes.

    >>> import empirical
    >>> fit = empirical.fit(x=[1, 2, 4, 8, 16], y=[1.1, 0.61, 0.35, 0.22, 0.16])
    >>> [ax.get_ylabel() for ax in empirical.plot_fit(fit).axes]
    ['y', 'local exponent']
    """
    fits = [one for one in answers_in(fit) if one.rows]
    if not fits:
        raise InputError("no row was fitted, so there is nothing to draw")
    names = np.ravel(fits[0].x).tolist()
    forecasts = answers_in(forecast)
    if (theory or forecasts) and len(names) > 1:
        raise InputError("a bound or a forecast can be drawn only against a single column of sizes")
    beyond, crowded = extend_to if len(names) == 1 else (), len(fits) > 2
    figure = style.PaperFigure(figsize=(5.2 * len(names) + 2.8 * crowded, 5.6), layout="constrained")
    panels = figure.subplots(2, len(names), sharex="col", height_ratios=(5, 2), squeeze=False)
    for column, (top, bottom) in enumerate(panels.T):
        series = []
        for one in fits:
            own = [ahead for ahead in forecasts if ahead.group == one.group]
            series.append(Series(one._rows, one, own, column))
        draw_series(top, series, beyond)
        draw_theory(top, theory, series, keyword=keyword, x=names[column])
        for drawn in series:
            _draw_slopes(bottom, drawn)
        marks.finish(bottom, xlabel="", ylabel="local exponent", yscale="linear", legend=None)
        bottom.ticklabel_format(axis="y", useOffset=False)
        finish(top, series, beyond)
        bottom.xaxis.label.set_text(top.get_xlabel())
        top.xaxis.label.set_text("")
    for top in panels[0]:
        if crowded:
            size = style.points_for("legend.fontsize")
            top.legend(fontsize=size, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        else:
            place_legend(top)
    return figure


def _draw_slopes(ax: Axes, series: Series) -> None:
    """−Δ ln y / Δ ln x between neighbouring sizes, measured (points) and along the fitted curve (line)."""
    fit, points, colour = series.fit, series.points, series.colour
    rises = fit.form == "power-ceiling"
    if rises:  # the exponent is that of the distance to the ceiling
        points = points.assign(value=fit.floor - points["value"])
    usable = points[points["reached"] & (points["value"] > 0)]
    if usable["size"].nunique() < 2:
        return
    logs = np.log(usable["value"]).groupby(pooled(usable, _MOST_SLOPES)["size"]).agg(["mean", "sem"])
    sizes, (heights, errors) = logs.index.to_numpy(), logs.to_numpy().T
    steps = np.diff(np.log(sizes))
    middles = sizes[:-1] * np.exp(steps / 2)
    slopes, spread = -np.diff(heights) / steps, np.nan_to_num(np.hypot(errors[1:], errors[:-1])) / steps
    ax.errorbar(middles, slopes, spread, fmt=style.marker_of(colour), color=colour, markersize=4, linewidth=1)
    with np.errstate(all="ignore"):
        fitted = fit.predict(*series.sizes_at(sizes))
        fitted = np.log(fit.floor - fitted if rises else fitted)
        ax.plot(middles, -np.diff(fitted) / steps, color=colour, linewidth=1.2)
    low, high = ax.get_ylim()
    if high - low < 0.1:  # an exact power law would otherwise show its rounding errors
        ax.update_datalim([(sizes[0], (low + high) / 2 - 0.05), (sizes[0], (low + high) / 2 + 0.05)])
        ax.autoscale_view()


def write_fit_report(
    path: str | os.PathLike[str], figure: Figure, answers: Sequence[tuple[Fit, Sequence[Line]]]
) -> Path:
    """One HTML page with the figure, and each fit's numbers, warnings and further lines."""
    caption = (
        "Above: the mean and range of the runs at each size, and the fit with its 95% band. "
        "Below: the slope between neighbouring sizes with its standard error, and the fitted curve's slope."
    )
    blocks: list[Block] = [Picture(figure, caption)]
    for fit, more in answers:
        table = Table(("quantity", "value"), [*facts(fit), *more])
        blocks.append(Section(heading(fit), [table, *map(Caution, fit.warnings)]))
    return write_report(path, title=f"Fit of {answers[0][0].y}", blocks=blocks)
