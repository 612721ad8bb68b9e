"""Columns of text as numbers, in any locale, without guessing where a comma could mean two things."""

import re
import unicodedata

import numpy as np
import pandas as pd

AMBIGUOUS = "ambiguous"
"""The key in ``DataFrame.attrs`` of the columns that were left as text, each with its message."""

_MISSING = r"[-+]?nan|n/?a|null|none|missing|-+|\?|#[a-z/0!?]+[a-z!?]|"
_INFINITE = r"[-+]?inf(?:inity)?"


def _number(decimal: str) -> str:
    point, groups = (r"\.", "[, '’]") if decimal == "." else (",", "[. '’]")
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+)"
    return rf"[-+]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:e[-+]?[0-9]+)?"


# Cells are joined by line ends and searched at once, which is ten times faster than a loop over them.
_FLAGS = re.IGNORECASE | re.MULTILINE
_NOT_A_NUMBER = {
    mark: re.compile(rf"^(?!(?:{_number(mark)}|{_INFINITE}|{_MISSING})$)", _FLAGS) for mark in ".,"
}
_MISSING_CELL = re.compile(rf"^(?:{_MISSING})$", _FLAGS)
_NUMBER = re.compile(rf"{_number('.')}|{_number(',')}", re.IGNORECASE)
_THOUSANDS_OR_DECIMAL = re.compile(r"^[-+]?[0-9]+[.,][0-9]{3}$", re.MULTILINE)
_PLAIN_INTEGER = re.compile(r"^[-+]?[1-9][0-9]*$", re.MULTILINE)


def is_number(cell: str) -> bool:
    """Whether a cell is a number in some locale."""
    return _NUMBER.fullmatch(_normal(cell).strip()) is not None


def is_missing(cell: str) -> bool:
    """Whether a cell is blank, or one of the usual ways to write that there is no value."""
    return re.fullmatch(_MISSING, cell.strip(), re.IGNORECASE) is not None


def convert_numbers(
    table: pd.DataFrame, *, decimal: str | None = None, semicolons: bool = False
) -> pd.DataFrame:
    """The table, with every text column that holds only numbers turned into numbers.

    A column such as 0,25 settles its own decimal mark. One such as 1,024 follows the columns that did.
    If they cannot settle it, it stays text, and ``attrs`` holds the message for whoever needs it.
    """
    joined = {name: text for name in table if (text := _joined_numbers(table[name])) is not None}
    marks = {name: _possible_marks(text, decimal) for name, text in joined.items()}
    settled = {possible for possible in marks.values() if len(possible) == 1}
    converted, ambiguous = {}, {}
    for name, text in joined.items():
        if not marks[name]:
            continue
        mark = marks[name][0]
        if len(marks[name]) == 2 and (doubt := _THOUSANDS_OR_DECIMAL.search(text)):
            mark = min(settled) if len(settled) == 1 else _customary_mark(text, doubt[0], semicolons)
            if not mark:
                ambiguous[name] = (
                    f"column {name!r} is ambiguous: {doubt[0]!r} may be a decimal or a whole number with "
                    "a thousands mark; give the decimal mark, as --decimal . or --decimal ,"
                )
                continue
        converted[name] = _parse(text, mark)
    result = table.copy(deep=False)
    for name, values in converted.items():
        result[name] = values
    result.attrs[AMBIGUOUS] = {**table.attrs.get(AMBIGUOUS, {}), **ambiguous}
    return result


def _normal(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")


def _joined_numbers(column: pd.Series) -> str | None:
    """The cells of a text column, one a line, or None for a column that cannot be of numbers."""
    if column.dtype.kind != "O" or column.empty:
        return None
    cells = column.to_numpy(dtype=object, na_value="")
    text = _normal("\n".join([str(cell).strip() for cell in cells]))
    one_line_each = text.count("\n") == len(cells) - 1
    return text if one_line_each and re.search("[0-9]", text) else None


def _possible_marks(text: str, decimal: str | None) -> str:
    return "".join(mark for mark in decimal or ".," if not _NOT_A_NUMBER[mark].search(text))


def _customary_mark(text: str, example: str, semicolons: bool) -> str:
    """The decimal mark that the kind of file implies, or nothing if it implies none."""
    if "." in example and not semicolons:
        return "."
    # 512 beside 1,024 suggests thousands. If every cell has the mark, it is a decimal one.
    if semicolons and not _PLAIN_INTEGER.search(text):
        return "." if "." in example else ","
    return ""


def _parse(text: str, decimal: str) -> np.ndarray:
    text = _MISSING_CELL.sub("nan", text)
    for group_mark in (" ", "'", "’", "," if decimal == "." else "."):
        text = text.replace(group_mark, "")
    cells = text.replace(",", ".").split("\n")
    try:
        return np.array(cells, dtype=np.int64)
    except (ValueError, OverflowError):
        return np.array(cells, dtype=float)
