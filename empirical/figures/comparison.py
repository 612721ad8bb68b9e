"""Several bounds against any keyword, with a panel for each keyword and quantity."""

from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bounds import Comparison, InputError
from empirical.figures import marks, style
from empirical.figures.page import Page

_PANEL_INCHES = (4.2, 4.2)
_POINTS = 60
_LARGEST_LOG10_N = 100
_LEAST_LOG_SPAN = 20


def plot_comparison(
    comparison: Comparison,
    *,
    n: ArrayLike | None = None,
    ax: Axes | None = None,
    width: float | str | None = None,
    font_size: float | None = None,
    **values: ArrayLike,
) -> Figure:
    """Draw the bounds of `bounds.compare` against n or any other keyword.

    Each keyword and each quantity gets its own panel. Results known by their rate alone are not drawn.

    Args:
        comparison: What `bounds.compare` returned.
        n: The sample sizes to draw. By default they run from 100 to well past where each bound stops being
            vacuous.
        ax: Axes to draw on, if there is only one panel.
        width: The width of a new figure, in inches or as text such as ``"8cm"``.
        font_size: The size of a new figure's axis labels, in points. Both follow rcParams by default.
        values: The values of other keywords to draw against, such as ``L=range(1, 13)``. By default, the
            list that `bounds.compare` was given.

    Returns:
        The figure.

    Example:
        >>> import bounds, empirical
        >>> rows = bounds.compare(["risk.offset_finite"], functions=1000, offset=1)
        >>> empirical.plot_comparison(rows).axes[0].get_ylabel()
        'complexity'
    """
    if not isinstance(comparison, Comparison):
        raise InputError(
            f"plot_comparison draws what bounds.compare returns, not {type(comparison).__name__}"
        )
    if not len(comparison):
        raise InputError("these results are known by their rates alone, so there is no curve to draw")
    asked: dict[str, Any] = values if n is None else {"n": n, **values}
    sweeps = {x: _points(comparison, x, points) for x, points in (asked or {comparison.over: None}).items()}
    quantities = list(dict.fromkeys(row.bound.quantity for row in comparison))
    if ax is None:
        page = Page.of(width, font_size)
        with page.fonts():
            grid = (len(sweeps), len(quantities)) if len(sweeps) > 1 else (len(quantities), 1)
            figure, axes = style.new_figure(*grid, panel=_PANEL_INCHES)
            _draw(comparison, sweeps, quantities, axes, legend="below")
            return page.arrange(figure)
    for panels in (quantities, asked):
        if len(panels) > 1:
            raise InputError(f"one axis cannot hold {' and '.join(panels)}: leave out ax for a panel each")
    if width is not None or font_size is not None:
        raise InputError("width and font_size are for a new figure: leave out ax, or size its figure")
    _draw(comparison, sweeps, quantities, [ax], legend="best")
    whole = ax.figure.figure  # also from inside a subfigure
    assert isinstance(whole, Figure)
    return whole


def _draw(
    comparison: Comparison, sweeps: dict[str, Any], quantities: list[str], axes: list[Axes], legend: str
) -> None:
    shows_rate = list(sweeps) == [comparison.over] == ["n"]
    compared = {key: value for key, value in comparison.setting.items() if key == comparison.over}
    for ax, (quantity, (x, points)) in zip(axes, product(quantities, sweeps.items()), strict=True):
        for row, colour in zip(comparison, cycle(style.COLOURS)):
            if row.bound.quantity == quantity:
                setting = {key: v for key, v in (compared | {x: points}).items() if key in row.bound.accepted}
                label = style.literal(row.name)
                if shows_rate and row.rate:
                    label += f": ${row.rate.latex()}$"
                marks.curve(ax, row.bound(**setting), points, label=label, colour=colour)
        is_wide = x == "n" or 0 < points[0] * _LEAST_LOG_SPAN <= points[-1]
        scale = "log" if is_wide else "linear"
        marks.finish(ax, xlabel=style.keyword_label(x), ylabel=quantity, xscale=scale, legend=legend)
        if not is_wide and np.all(points == np.rint(points)):
            ax.locator_params(axis="x", integer=True)


def _points(comparison: Comparison, x: str, asked: ArrayLike | None) -> np.ndarray:
    """The values of ``x`` that were asked for, or else those that were compared."""
    if x != "n" and not any(x in row.bound.accepted for row in comparison):
        raise InputError(f"none of these bounds has the keyword {x}")
    if x != comparison.over and np.size(comparison.setting.get(comparison.over, 0)) > 1:
        raise InputError(f"to draw against {x}, give compare one value of {comparison.over}")
    for row in comparison:
        if "constant" in row.bound.keywords and x != "constant":
            raise InputError(f"{row.name} is order-only: to draw it, anchor it or give compare a constant=")
    compared = comparison.setting.get(x, [])
    if asked is None and np.size(compared) < 2:
        if x != "n":
            raise InputError(f"plot_comparison needs the values to draw, such as {x}=[1, 2, 4, 8]")
        return _sample_sizes(comparison)
    try:
        points = np.sort(np.ravel(np.asarray(compared if asked is None else asked, dtype=float)))
    except (TypeError, ValueError, OverflowError):
        points = np.empty(0)
    if not points.size:
        raise InputError(f"{x} must be a list of numbers that fit a float")
    return points


def _sample_sizes(comparison: Comparison) -> np.ndarray:
    """A range of n that includes where each bound stops being vacuous."""
    asked = np.ravel([] if comparison.n is None else comparison.n).astype(float)
    marked = [*np.log10(asked), *(row.useful_from.log10 for row in comparison if row.useful_from)]
    # Some formulas hold only from a least n on.
    start = next((power for power in range(2, _LARGEST_LOG10_N) if _all_allow(comparison, 10.0**power)), 2)
    return np.logspace(min([start, *marked]), min(max([start + 3, *marked]) + 3, _LARGEST_LOG10_N), _POINTS)


def _all_allow(comparison: Comparison, n: float) -> bool:
    try:
        for row in comparison:
            row.bound.given(**{"n": n} if "n" in row.bound.accepted else {})
    except InputError:
        return False
    return True
