"""Fitting a finished figure to a page: a width, a font size, and one panel or all of them."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib import rc_context, rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import ScaledTranslation

from bounds.core import InputError
from bounds.core.render.line_breaks import inches
from empirical.figures import lettering
from empirical.figures.style import points_for
from empirical.inputs.numbers import Range, whole_numbers

_PRINT_POINTS = 8
"""The font size on a page, unless the caller or rcParams set one."""
_SHRINK_TO, _NARROWEST_INCHES = 0.62, 2.1
"""At 10 points, a panel may shrink to this share of its own width, and to no less than these inches."""
_AXES_ASPECT = 0.78
_FONT_SIZES = Range("from 4 to 40 points", float, {"ge": 4, "le": 40})
_SHARED_FROM = 3
"""A legend that this many panels have in common is drawn once."""


@dataclass(frozen=True)
class Page:
    """Where a figure is to go. Without a width it keeps its own, which suits a screen."""

    width: float | None = None
    font_size: float | None = None

    @classmethod
    def of(cls, width: float | str | None = None, font_size: float | None = None) -> "Page":
        """What the caller leaves open comes from rcParams, where those differ from matplotlib's defaults."""
        if width is None and list(rcParams["figure.figsize"]) != list(rcParamsDefault["figure.figsize"]):
            width = rcParams["figure.figsize"][0]
        _FONT_SIZES.check_if_given(**{"the font size": font_size})
        if font_size is None and width is not None and rcParams["font.size"] == rcParamsDefault["font.size"]:
            font_size = _PRINT_POINTS
        page = cls(None if width is None else _checked_inches(width), font_size)
        least = _NARROWEST_INCHES * page._points / 10
        if page.width and page.width < least:
            raise InputError(f"text of {page._points:g} points needs a width of at least {least:.2f} in")
        return page

    @property
    def _points(self) -> float:
        return self.font_size or rcParams["font.size"]

    @contextmanager
    def fonts(self) -> Iterator[None]:
        """A context with the page's font sizes, and with ``text.usetex`` off."""
        sizes = ("axes.labelsize", "axes.titlesize", "legend.fontsize", "xtick.labelsize", "ytick.labelsize")
        chosen: dict[Any, Any] = {name: rcParamsDefault[name] for name in sizes if self.font_size}  # type: ignore[index]
        with rc_context({**chosen, "font.size": self._points, "text.usetex": False}):
            yield

    def arrange(self, figure: Figure, panel: int | None = None) -> Figure:
        """Re-flow the panels to the width, and wrap and thin their text. ``panel`` keeps only that one."""
        panels = panels_of(figure)
        if not self.width and panel is None:
            _share_legend(figure, panels)
            return figure
        own_width = min(_share_of_width(ax) for ax in panels) * figure.get_figwidth()
        if panel is not None:
            whole_numbers(1, len(panels)).check(panel=panel)
            panels = [panels[panel - 1]]
        width = self.width or max(own_width, 0.4 * self._points)
        narrowest = max(_SHRINK_TO * own_width, _NARROWEST_INCHES) * self._points / 10
        rows = math.ceil(len(panels) / max(1, int(width / narrowest)))
        _reflow(figure, panels, rows, math.ceil(len(panels) / rows), width)
        return figure


def panels_of(figure: Figure) -> list[Axes]:
    return [ax for ax in figure.axes if ax.axison and ax.get_visible() and ax.get_subplotspec()]


def _checked_inches(width: float | str) -> float:
    if not 1 <= inches(width) <= 40:
        raise InputError(
            f"the width must be from 1 to 40 inches, such as 3.25in, 8.5cm or 397pt, not {width!r}"
        )
    return inches(width)


def _share_of_width(ax: Axes) -> float:
    place: Any = ax.get_subplotspec()
    return len(place.colspan) / place.get_gridspec().ncols


def _reflow(figure: Figure, panels: list[Axes], rows: int, columns: int, width: float) -> None:
    for ax in figure.axes:
        if ax not in panels:
            ax.remove()
    grid = figure.add_gridspec(rows, columns)
    for place, ax in enumerate(panels):
        ax.set_subplotspec(grid[place])
    em, cell = rcParams["font.size"] / 72, width / columns
    axes_height = min(_AXES_ASPECT * (cell - 5 * em), 24 * em)
    figure.set_size_inches(width, rows * (axes_height + 12 * em))
    figure.set_layout_engine("constrained", w_pad=em / 3, h_pad=em / 3, wspace=0.02, hspace=0)
    _share_legend(figure, panels)
    legends = {ax: _take_legend(ax) for ax in panels}
    engine: Any = figure.get_layout_engine()
    engine.execute(figure)
    for ax in panels:
        lettering.fit_labels(ax, height=axes_height * figure.dpi)
    engine.execute(figure)
    for ax, entries in legends.items():
        lettering.thin_ticks(ax)
        if entries[0]:
            _legend_below(ax, *entries)
    # The text keeps its size, so the figure grows or shrinks by what the axes lack or have to spare.
    around = max(ax.get_tightbbox().height - ax.bbox.height for ax in panels) / figure.dpi  # type: ignore[union-attr]
    figure.set_figheight(rows * (axes_height + around) + 10 * em)
    engine.execute(figure)
    spare = panels[0].get_position(original=True).height * figure.get_figheight() - axes_height
    figure.set_figheight(figure.get_figheight() - rows * spare)
    engine.execute(figure)
    for ax in panels:
        lettering.thin_ticks(ax)


def place_legend(ax: Axes) -> None:
    """Move the legend below the axes if matplotlib finds no place inside them where it hides no point."""
    legend: Any = ax.get_legend()
    figure: Any = ax.figure.figure
    if legend is None:
        return
    legend.set_in_layout(False)
    engine = figure.get_layout_engine()
    if engine:
        engine.execute(figure)
    ax.autoscale_view()
    box = legend.get_window_extent()
    points = [ax.transData.transform(line.get_xydata()) for line in ax.lines if line.get_marker() != "None"]
    if ax.bbox.count_contains(box.corners()) == 4 and not any(map(box.padded(6).count_contains, points)):
        return
    _legend_below(ax, *_take_legend(ax))
    legend, cell = ax.get_legend(), ax.get_subplotspec()
    if cell and not engine:  # nothing else will make room for it
        whole = cell.get_position(figure)
        box = legend.get_window_extent()
        needed = max(box.height, ax.bbox.y0 - box.y0 - whole.y0 * figure.bbox.height)
        room = min(needed / figure.bbox.height, whole.height / 2)
        ax.set_position((whole.x0, whole.y0 + room, whole.width, whole.height - room))


def _take_legend(ax: Axes) -> tuple[list[Any], list[str]]:
    legend = ax.get_legend()
    if not legend:
        return [], []
    legend.remove()
    return list(legend.legend_handles), _labels(legend)


def _labels(legend: Legend | None) -> list[str]:
    return [text.get_text() for text in legend.get_texts()] if legend else []


def _legend_below(ax: Axes, handles: list[Any], labels: list[str]) -> None:
    """Put the legend under the axes, from the y label on, where it hides no data."""
    figure: Any = ax.figure
    whole: Any = ax.get_tightbbox()
    indent = 0.9 * (ax.bbox.x0 - whole.x0)
    shift = ScaledTranslation(
        -indent / figure.dpi, (whole.y0 - ax.bbox.y0) / figure.dpi, figure.dpi_scale_trans
    )
    place = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": ax.transAxes + shift}
    _fitted_legend(partial(ax.legend, **place), handles, labels, figure, ax.bbox.width + indent)


def _share_legend(figure: Figure, panels: list[Axes]) -> None:
    labels = [_labels(ax.get_legend()) for ax in panels]
    common = max(labels, key=lambda own: labels.count(own) * bool(own), default=[])
    if common and labels.count(common) >= _SHARED_FROM:
        taken = [_take_legend(ax) for ax, own in zip(panels, labels, strict=True) if own == common]
        make = partial(figure.legend, loc="outside upper center")
        _fitted_legend(make, *taken[0], figure, 0.97 * figure.bbox.width)


def _fitted_legend(
    make: Callable[..., Legend], handles: list[Any], labels: list[str], figure: Figure, room: float
) -> None:
    """Make a legend with as many columns as fit in ``room`` pixels, wrapping labels that are wider."""
    points = points_for("legend.fontsize")
    em = points * figure.dpi / 72
    look = {
        "handlelength": 1.8,
        "handletextpad": 0.5,
        "columnspacing": 1,
        "labelspacing": 0.3,
        "borderpad": 0,
    }
    labels = [lettering.wrapped(label, figure, points, room - 3 * em) for label in labels]
    widest = max(lettering.width_of(label, figure, points) for label in labels)
    columns = max(1, min(len(labels), int((room + em) / (widest + 3.4 * em))))
    make(handles, labels, ncols=columns, fontsize=points, frameon=False, borderaxespad=0.3, **look)
