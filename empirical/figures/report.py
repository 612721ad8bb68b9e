"""A report as one HTML file that needs no network and no JavaScript. All text is shown as text."""

from __future__ import annotations

import base64
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from empirical.store.atomic import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS_SHOWN = 500


@dataclass(frozen=True)
class Table:
    """Rows under a header. Cells are formatted by :func:`cell_text`."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]], caption: str = "") -> Table:
        """A table of dictionaries, with a column for every key that any of them has."""
        rows = list(rows)
        header = list(dict.fromkeys(name for row in rows for name in row))
        return cls(header, [[row.get(name) for name in header] for row in rows], caption)


@dataclass(frozen=True)
class Picture:
    """A matplotlib figure, or the path of a PNG file, which is copied into the page."""

    image: Figure | Path
    caption: str = ""


@dataclass(frozen=True)
class Code:
    """Text whose spacing matters, such as a command."""

    text: str


@dataclass(frozen=True)
class Caution:
    """A paragraph that the reader must not miss."""

    text: str


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. A string is a paragraph. A folded section opens on a click."""

    title: str
    blocks: Sequence[Block]
    folded: bool = False


Block = str | Table | Picture | Code | Caution | Section


def write_report(path: str | os.PathLike[str], *, title: str, blocks: Sequence[Block]) -> Path:
    """Write the page atomically, and return its path."""
    environment = Environment(
        loader=PackageLoader("empirical.figures"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=cell_text, png=_png_base64, kind=lambda block: type(block).__name__)
    page = environment.get_template("report.html").render(title=title, blocks=blocks, max_rows=MAX_ROWS_SHOWN)
    return write_atomically(path, page)


def cell_text(value: Any) -> str:
    """A value as a reader wants it: four significant digits, yes or no, and a dash for nothing."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, Real) and not isinstance(value, int):
        return f"{float(value):.4g}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(cell_text, value))}]"
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {cell_text(item)}" for name, item in value.items())
    return str(value)


def _png_base64(image: Figure | Path) -> str:
    from empirical.figures.style import render

    return base64.b64encode(image.read_bytes() if isinstance(image, Path) else render(image, "png")).decode()
