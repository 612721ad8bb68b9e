"""Finding the package's bounds. Nothing here loads sympy until a family is asked for."""

from __future__ import annotations

import textwrap
from importlib import import_module
from itertools import groupby
from typing import TYPE_CHECKING

from bounds.core.errors import InputError, unknown
from bounds.core.labels import checked
from bounds.core.render.text import html_table, text_table

if TYPE_CHECKING:
    from bounds.core import Bound

FAMILIES = ("approximation", "covering", "published", "risk", "separation")
_MOST_ROWS = 25
_HINT = "narrow them with family=, quantity= or word= to see their titles"


class Catalogue(list["Bound"]):
    """A list of bounds that prints as a short table. `catalogue` returns one.

    Example:
        >>> import bounds
        >>> bounds.catalogue(family="covering", word="schatten")
        name                      quantity  side   title
        covering.matrix_schatten  entropy   upper  Matrices with bounded spectral and Schatten norms
    """

    def __repr__(self) -> str:
        if len(self) <= _MOST_ROWS:
            return text_table(*self._table()) if self else "no bounds"
        lines = [
            textwrap.fill(f"{family}: {names}", 100, subsequent_indent="    ")
            for family, names in self._table()[0]
        ]
        return "\n".join([f"{len(self)} bounds: {_HINT}", *lines])

    def _repr_html_(self) -> str:
        hint = f": {_HINT}" if len(self) > _MOST_ROWS else ""
        return html_table(*self._table(), caption=f"{len(self)} bounds{hint}")

    def _table(self) -> tuple[list[tuple[str, ...]], tuple[str, ...]]:
        """A row for each bound or, if there are many, for each family."""
        if len(self) <= _MOST_ROWS:
            header = ("name", "quantity", "side", "title")
            return [tuple(getattr(bound, field) for field in header) for bound in self], header
        families = groupby((bound.name.partition(".") for bound in self), lambda parts: parts[0])
        return [(family, ", ".join(name for *_, name in names)) for family, names in families], (
            "family",
            "names",
        )


def catalogue(
    *, family: str | None = None, quantity: str | None = None, word: str | None = None
) -> Catalogue:
    """List the package's bounds, sorted by name.

    Args:
        family: Keep one family, such as ``"risk"``.
        quantity: Keep the bounds on one quantity, such as ``"excess risk"``.
        word: Keep those with each of these words, in any case, in their name, title, description or source.

    Returns:
        A list of Bounds that prints as a short table.

    Example:
        >>> import bounds
        >>> [bound.name for bound in bounds.catalogue(quantity="entropy", word="schatten")]
        ['covering.matrix_schatten']
    """
    if family is not None and family not in FAMILIES:
        raise InputError(unknown("family", family, FAMILIES))
    quantity = None if quantity is None else checked("quantity", quantity)
    words = [] if word is None else str(word).casefold().split()

    def wanted(bound: Bound) -> bool:
        text = f"{bound.name} {bound.title} {bound.description} {bound.source or ''}".casefold()
        return quantity in (None, bound.quantity) and all(word in text for word in words)

    entries = [bound for name in ([family] if family else FAMILIES) for bound in _entries(name)]
    return Catalogue(sorted(filter(wanted, entries), key=lambda bound: bound.name))


def get(name: str) -> Bound:
    """Look up a bound by its name in the catalogue. Only its own family is loaded.

    Args:
        name: The family and the entry, such as ``"risk.offset_rank"``.

    Returns:
        The `Bound`. An unknown name raises InputError, which suggests the nearest one.

    Example:
        >>> import bounds
        >>> bounds.get("approximation.pod_tail") is bounds.approximation.pod_tail
        True
    """
    family, _, entry = str(name).partition(".")
    if family in FAMILIES and (found := _entries(family, entry)):
        return found[0]
    if family == "published" and name in import_module("bounds.published").CLAIMED_RATES:
        raise InputError(
            f"{name} is known by its rate alone, so it has no formula: compare shows it in a table"
        )
    raise InputError(unknown("bound", name, (bound.name for bound in catalogue())))


def _entries(family: str, only: str | None = None) -> list[Bound]:
    from bounds.core import Bound

    module = import_module(f"bounds.{family}")
    items = (getattr(module, name) for name in module.__all__ if only in (None, name))
    return [item for item in items if isinstance(item, Bound)]
