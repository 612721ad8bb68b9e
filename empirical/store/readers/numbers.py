"""Convert text to numbers in any locale. A column whose decimal mark is ambiguous stays text."""

import re
import unicodedata
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.names import row_name

AMBIGUOUS = "ambiguous"
"""The key in ``DataFrame.attrs`` of the columns that were left as text, each with its message."""

LOGGED_NAN = -np.inf
"""Stands for a NaN that a run logged until the files are joined, since pandas reads a blank as NaN too."""

_NOT_LOGGED = r"n/?a|<na>|null|none|missing|-+|\?|#n/?[avd]|"
_MISSING = rf"[-+]?nan|#[^ ]+[!?]|#[a-z/]+|#+|err:[0-9]+|{_NOT_LOGGED}"
_INFINITE = re.compile(r" *[-+]?inf(inity)? *", re.IGNORECASE)
_SUFFIXED = re.compile(r" *([0-9]+(?:\.[0-9]+)?) ?([kmbt]) *", re.IGNORECASE)
_SUFFIX_POWERS = {"k": 3, "m": 6, "b": 9, "t": 12}
_DEVICE_PAIRS = [f"{first},{first + 1}" for first in range(8)]
_GROUP_MARKS = {".": "[, '’]", ",": "[. '’]"}
# pandas drops a thousands mark wherever it stands, and so would read 0,25 as 25.
_GROUPED = {mark: rf"[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+" for mark, groups in _GROUP_MARKS.items()}
_DIGITS = "|".join(rf"(?:[0-9]+|{_GROUPED[mark]})(?:[{mark}][0-9]*)?|[{mark}][0-9]+" for mark in ".,")
_NUMBER = re.compile(rf"[-+]?(?:{_DIGITS})(?:e[-+]?[0-9]+)?(?: ?%)?", re.IGNORECASE)


def is_number(cell: str) -> bool:
    """Whether a cell is a number in some locale."""
    return _NUMBER.fullmatch(_normal(cell)) is not None


def is_missing(cell: str) -> bool:
    """Whether a cell is blank, or one of the usual ways to write that there is no value."""
    return re.fullmatch(_MISSING, cell.strip(), re.IGNORECASE) is not None


def expand_suffix(cell: Any) -> Any:
    """A size such as 190M or 1.3B as the text of a number. Anything else stays as it is."""
    found = _SUFFIXED.fullmatch(cell) if isinstance(cell, str) else None
    return f"{found[1]}e{_SUFFIX_POWERS[found[2].lower()]}" if found else cell


def expand_suffixes(column: pd.Series) -> pd.Series:
    """The column with its sizes spelled out, if all of its cells are then numbers."""
    cells = {cell: expand_suffix(cell) for cell in column.dropna().astype(str).unique()}
    numeric = all(is_number(cell) or is_missing(cell) for cell in cells.values())
    return column.astype(str).map(cells) if numeric else column


def numbers_in(table: pd.DataFrame, name: Hashable, *, sizes: bool = False) -> np.ndarray:
    """A column as floats, with NaN where a value is missing. ``sizes`` may have suffixes, as 190M does."""
    column = table[name]
    if column.dtype.kind == "O":
        converted = convert_numbers((expand_suffixes(column) if sizes else column).to_frame(name))
        if message := (converted.attrs[AMBIGUOUS] | table.attrs.get(AMBIGUOUS, {})).get(name):
            raise InputError(message)
        column = converted[name]
    if column.dtype.kind in "iuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    for label, cell in column.dropna().items():
        if not (is_missing(str(cell)) or is_number(str(cell)) or _INFINITE.fullmatch(str(cell))):
            raise InputError(
                f"column {name!r} must hold numbers, but {row_name(label)} has {str(cell)[:40]!r}"
            )
    if any(map(is_number, map(str, column.dropna()))):
        raise InputError(
            f"column {name!r} mixes decimal points with decimal commas, or numbers with percentages"
        )
    return np.full(len(column), np.nan)


def convert_numbers(
    table: pd.DataFrame, *, decimal: str | None = None, semicolons: bool = False, mark_nan: bool = False
) -> pd.DataFrame:
    """The table, with every text column that holds only numbers turned into numbers.

    A column such as 0,25 settles its own decimal mark. One such as 1,024 follows the columns that did.
    If they cannot settle it, it stays text, and ``attrs`` holds the message for whoever needs it.
    With ``mark_nan``, NaN and spreadsheet errors become ``LOGGED_NAN``. Words such as NA are always blank.
    """
    texts = {name: _cells(table[name], mark_nan) for name in table if _may_hold_numbers(table[name])}
    readings = {name: _readings(cells, decimal or ".,") for name, cells in texts.items()}
    settled = {mark for name, found in readings.items() for mark in found if _settles(texts[name], found)}
    result, ambiguous = table.copy(deep=False), dict(table.attrs.get(AMBIGUOUS, {}))
    for name, found in readings.items():
        mark, cells = next(iter(found), None), texts[name]
        doubts = cells[cells.str.fullmatch("[-+]?[0-9]+[.,][0-9]{3}")]
        if len(found) == 2 and len(doubts):
            mark = _likely_mark(cells, doubts.iloc[0], settled, semicolons)
            if mark is None:
                ambiguous[name] = (
                    f"column {name!r} is ambiguous: {doubts.iloc[0]!r} may be a decimal or a whole number "
                    "with a thousands mark; give the decimal mark, as --decimal . or --decimal ,"
                )
        if mark is not None:
            result[name] = found[mark]
    result.attrs[AMBIGUOUS] = ambiguous
    return result


def _normal(cell: object) -> str:
    return unicodedata.normalize("NFKC", str(cell)).replace("−", "-").strip()


def _may_hold_numbers(column: pd.Series) -> bool:
    """Whether the first cell with a value is a number, or the column holds only NaN or NA."""
    if column.dtype.kind != "O":
        return False
    cells = column.dropna()
    telling = (cell for cell in map(str, cells) if not is_missing(cell) and not _INFINITE.fullmatch(cell))
    first = next(telling, None)
    if first is None:
        return bool(cells.astype(str).str.fullmatch(" *[-+]?(nan?|inf|#.*)", case=False).any())
    return is_number(first)


def _cells(column: pd.Series, mark_nan: bool) -> pd.Series:
    cells = pd.Series(map(_normal, column.to_numpy(dtype=object, na_value="")), dtype="string[pyarrow]")
    blank = cells.str.fullmatch(f"(?:{_NOT_LOGGED})", case=False)
    missing = cells.str.fullmatch(f"(?:{_MISSING})", case=False)
    if (missing | cells.str.endswith("%")).all():
        cells = cells.str.rstrip(" %")
    return cells.mask(missing, str(LOGGED_NAN) if mark_nan else "").mask(blank, "")


def _readings(cells: pd.Series, marks: str) -> dict[str, np.ndarray]:
    """The column's numbers under each decimal mark that reads all of its cells."""
    found = {}
    for mark in marks:
        grouped = cells.str.fullmatch(rf"[-+]?{_GROUPED[mark]}(?:[{mark}eE].*)?")
        digits = cells.mask(grouped, cells[grouped].str.replace(_GROUP_MARKS[mark], "", regex=True))
        if not digits.str.contains(_GROUP_MARKS[mark]).any():
            with suppress(ValueError):
                found[mark] = pd.to_numeric(digits.str.replace(",", ".").to_numpy(dtype=object))
    return found


def _settles(cells: pd.Series, readings: dict[str, np.ndarray]) -> bool:
    """Whether a column shows the file's decimal mark. Text such as 0,1 may be a list of devices instead."""
    if list(readings) != [","]:
        return len(readings) == 1
    decimals = cells[cells.str.contains(",") & ~cells.isin(_DEVICE_PAIRS)]
    return decimals.nunique() >= min(3, len(cells)) or bool(decimals.str.startswith("0,0").any())


def _likely_mark(cells: pd.Series, example: str, settled: set[str], semicolons: bool) -> str | None:
    """The decimal mark of a column such as 1.024, if the other columns or the kind of file imply one."""
    # 512 beside 1,024 suggests thousands. If every cell has the mark, it is more often a decimal one.
    has_whole_numbers = cells.str.fullmatch("[-+]?[1-9][0-9]*").any()
    if "." in example and not semicolons:
        return "." if settled != {","} else "," if has_whole_numbers else None
    if len(settled) == 1:
        return min(settled)
    return example[-4] if semicolons and not has_whole_numbers else None
