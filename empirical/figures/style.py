"""One look for every figure, set on the figure itself and never on matplotlib's global state."""

import io
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from empirical.store.atomic import write_atomically

# Okabe and Ito's palette, which survives colour blindness. Markers tell series apart in grey as well.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
GREY = "#666666"

PANEL_INCHES = (4.4, 3.7)
LEGEND_POINTS = 7.5
_DOTS_PER_INCH = 150


def new_figure(
    columns: int = 1, rows: int = 1, *, panel: tuple[float, float] = PANEL_INCHES
) -> tuple[Figure, list[Axes]]:
    """A figure that pyplot does not know of, and its axes row by row."""
    figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def marker_of(colour: str) -> str:
    return MARKERS[COLOURS.index(colour)] if colour in COLOURS else MARKERS[0]


def literal(text: object) -> str:
    """A user's text as a label that matplotlib shows as it is."""
    shown = str(text).replace("$", r"\$")
    # A legend hides labels that start with an underscore.
    return " " + shown if shown.startswith("_") else shown


def render(figure: Figure, file_format: str) -> bytes:
    """The figure as "png", "pdf" or "svg". The same figure gives the same bytes."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(file_format)
    buffer = io.BytesIO()
    # Journals refuse matplotlib's default Type 3 fonts. The setting lasts for this call only.
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(buffer, format=file_format, dpi=_DOTS_PER_INCH, metadata=undated)
    return buffer.getvalue()


def save(figure: Figure, stem: Path | str, formats: tuple[str, ...] = ("png", "pdf")) -> list[Path]:
    """Write STEM.png and STEM.pdf, and return their paths."""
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
