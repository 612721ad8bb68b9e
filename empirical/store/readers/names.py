"""Finding the column that a user means, and showing users' text safely."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral
from typing import Any

from bounds.core.errors import InputError, unknown


def simplified(name: object) -> str:
    """A name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def folded(text: str) -> str:
    """A label without its letter case, outer spaces and final full stop."""
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").casefold()


def find_column(columns: Iterable[Hashable], name: Hashable) -> Hashable | None:
    """The column of exactly this name, or else the only one that differs in case or spacing alone."""
    columns = list(columns)
    matches = [column for column in columns if column == name]
    wanted = simplified(name)
    matches = matches or [column for column in columns if simplified(column) == wanted]
    matches = matches or [column for column in columns if simplified(column).startswith(f"{wanted}(column")]
    if len(matches) > 1:
        raise InputError(f"column {name!r} is ambiguous: the table has {matches[0]!r} and {matches[1]!r}")
    return matches[0] if matches else None


def require_column(columns: Iterable[Hashable], name: Hashable) -> Hashable:
    """As ``find_column``, but a missing column is an error that lists the others."""
    found = find_column(columns, name)
    if found is None:
        raise InputError(printable(unknown("column", name, list(columns))))
    return found


def distinct(names: Sequence[Any]) -> list[Any]:
    """Number the names that are blank or repeated, so that the bare name cannot pick one silently."""
    counts = Counter(names)
    return [
        name if name != "" and counts[name] == 1 else f"{name} (column {position})".strip()
        for position, name in enumerate(names, 1)
    ]


def printable(text: object) -> str:
    """Text with its control characters escaped, so that it cannot drive a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def row_name(label: Hashable) -> str:
    return f"data row {int(label) + 1}" if isinstance(label, Integral) else f"row {label!r}"
