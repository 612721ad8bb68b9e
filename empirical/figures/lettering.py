"""Making text fit a small panel: wrapping labels, and leaving out tick labels that would collide."""

import re
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text

# A formula between dollar signs is one word.
_WORD = re.compile(r"(?:\\\$|\$[^$]*\$| = |\S)+")


def width_of(text: str, figure: Any, points: float) -> float:
    """The width of the text in pixels."""
    return Text(text=text, fontsize=points, figure=figure).get_window_extent().width


def wrapped(text: str, figure: Any, points: float, room: float) -> str:
    """The text in lines of at most ``room`` pixels, keeping its own line breaks."""
    if width_of(text, figure, points) <= room:
        return text
    lines = []
    for paragraph in text.splitlines():
        lines.append("")
        for word in _WORD.findall(paragraph):
            longer = f"{lines[-1]} {word}".lstrip()
            if lines[-1] and width_of(longer, figure, points) > room:
                lines.append(word)
            else:
                lines[-1] = longer
    return "\n".join(lines)


def fit_labels(ax: Axes, *, height: float) -> None:
    """Wrap the title and the axis labels to axes of their present width and of ``height`` pixels."""

    def wrap(text: Text, room: float) -> None:
        text.set_text(wrapped(text.get_text(), ax.figure, float(text.get_fontsize()), room))

    before = ax.yaxis.label.get_text()
    wrap(ax.yaxis.label, 1.05 * height)
    added_lines = ax.yaxis.label.get_text().count("\n") - before.count("\n")
    line = 1.3 * float(ax.yaxis.label.get_fontsize()) * ax.figure.dpi / 72
    titles = [child for child in ax.get_children() if isinstance(child, Text) and child not in ax.texts]
    for text in (*titles, ax.xaxis.label):
        wrap(text, 0.97 * ax.bbox.width - added_lines * line)


def thin_ticks(ax: Axes) -> None:
    """Hide the tick labels that would overlap, or rotate them if they are names."""
    for axis in (ax.xaxis, ax.yaxis):
        _thin(axis)


def _thin(axis: Axis) -> None:
    low, high = sorted(axis.get_view_interval())
    axis.get_ticklabels(which="both")  # brings the ticks up to date
    ticks = [*axis.get_major_ticks(), *axis.get_minor_ticks()]
    shown = {
        tick.get_loc(): tick.label1
        for tick in ticks
        if tick.label1.get_text() and low <= tick.get_loc() <= high
    }
    boxes = {place: label.get_window_extent().padded(1) for place, label in shown.items()}
    if not any(boxes[a].overlaps(boxes[b]) for a, b in pairwise(sorted(boxes))):
        return
    if all(re.match(r"[^\W\d]", label.get_text()) for label in shown.values()):
        # Names of categories cannot be guessed from their neighbours, so they turn and all stay.
        along_x = axis.axis_name == "x"  # type: ignore[attr-defined]
        for label in shown.values():
            label.set(rotation=45 if along_x else 0, ha="right", rotation_mode="anchor")
        return
    kept: dict[float, str] = {}
    for place, label in shown.items():
        if not any(boxes[place].overlaps(boxes[other]) for other in kept):
            kept[place] = label.get_text()
    axis.set_major_formatter(lambda place, _: kept.get(place, ""))
    axis.set_minor_formatter(lambda place, _: kept.get(place, ""))
