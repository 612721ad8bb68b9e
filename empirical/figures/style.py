"""One look for every figure, set on the figure itself and never on matplotlib's global state."""

import io
from pathlib import Path
from typing import Any

from matplotlib import rc_context, rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from bounds.core.notation import KEYWORDS
from empirical.store.atomic import write_atomically
from empirical.store.readers.names import printable

# Okabe and Ito's palette, which survives colour blindness. Markers tell series apart in grey as well.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
GREY = "#666666"

PANEL_INCHES = (4.4, 3.7)
FORMATS = ("png", "pdf", "svg")
_SCREEN_DOTS_PER_INCH, _FEWEST_DOTS_ACROSS = 150, 1000
_SHARES_OF_FONT_SIZE = {"axes.labelsize": 1, "axes.titlesize": 1, "legend.fontsize": 0.8}
_LONGEST_LABEL = 60
_LONGEST_MEANING = 34  # characters that fit under a panel of one column


class PaperFigure(Figure):
    """A figure that embeds real fonts, since journals refuse Type 3, and that a notebook shows."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "text.usetex": False}):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return render(self, "png")


def points_for(setting: Any) -> float:
    """The size of a kind of text: as in rcParams if it was set there, and else a share of ``font.size``."""
    if rcParams[setting] != rcParamsDefault[setting]:
        return FontProperties(size=rcParams[setting]).get_size_in_points()
    return rcParams["font.size"] * _SHARES_OF_FONT_SIZE.get(setting, 0.85)


def new_figure(
    columns: int = 1, rows: int = 1, *, panel: tuple[float, float] = PANEL_INCHES
) -> tuple[Figure, list[Axes]]:
    """A figure that pyplot does not know of, and its axes row by row."""
    figure = PaperFigure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def marker_of(colour: str) -> str:
    return MARKERS[COLOURS.index(colour)] if colour in COLOURS else MARKERS[0]


def literal(text: object) -> str:
    """A user's text as a label that matplotlib shows as it is."""
    shown = str(text).replace("$", r"\$")
    # A legend hides labels that start with an underscore.
    return " " + shown if shown.startswith("_") else shown


def short_label(text: object) -> str:
    """A user's text, cut to a length that leaves room for the plot."""
    shown = printable(text)
    return literal(shown if len(shown) <= _LONGEST_LABEL else shown[: _LONGEST_LABEL - 1] + "…")


def keyword_label(name: str, *, meaning: bool = True) -> str:
    """A keyword's symbol after its meaning, or else after its name if the symbol does not show that."""
    if name not in KEYWORDS:
        return literal(name)
    keyword, symbol = KEYWORDS[name], f"${KEYWORDS[name].latex}$"
    if meaning and len(keyword.meaning) <= _LONGEST_MEANING:
        return f"{keyword.meaning} {symbol}"
    return symbol if name.partition("_")[0] in symbol else f"{name} {symbol}"


def render(figure: Figure, file_format: str) -> bytes:
    """The figure as "png", "pdf" or "svg". The same figure gives the same bytes."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(file_format)
    buffer = io.BytesIO()
    dpi = max(_SCREEN_DOTS_PER_INCH, round(_FEWEST_DOTS_ACROSS / figure.get_figwidth()))
    with rc_context({"pdf.fonttype": 42, "svg.hashsalt": ""}):
        figure.savefig(buffer, format=file_format, dpi=dpi, metadata=undated)
    return buffer.getvalue()


def save_as(figure: Figure, path: Path) -> None:
    """Write the figure in the format that the path's suffix names."""
    write_atomically(path, render(figure, path.suffix[1:].lower()))


def save(figure: Figure, stem: Path | str, formats: tuple[str, ...] = ("png", "pdf")) -> list[Path]:
    """Write STEM.png and so on, and return their paths."""
    paths = [Path(f"{stem}.{file_format}") for file_format in formats]
    engine = figure.get_layout_engine()
    try:
        if engine:
            # Laying out is half the cost of saving, and once serves every format.
            engine.execute(figure)
            figure.set_layout_engine(None)
        for path, file_format in zip(paths, formats, strict=True):
            write_atomically(path, render(figure, file_format))
    finally:
        figure.set_layout_engine(engine)
    return paths
