"""Whatever the user passed, as a table, and its columns as numbers or truth values."""

import os
import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from operator import eq, ge, gt, le, lt, ne
from typing import Any

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.store.plain import plain
from empirical.store.readers import read_table
from empirical.store.readers.names import require_column
from empirical.store.readers.numbers import AMBIGUOUS, convert_numbers, is_missing, is_number

Where = Mapping[str, Any] | Sequence[str] | str

MAX_GROUPS = 2000
_OPERATORS = {"!=": ne, "<=": le, ">=": ge, "==": eq, "=": eq, "<": lt, ">": gt}
_TRUTH = {
    "true": True,
    "yes": True,
    "1": True,
    "1.0": True,
    "false": False,
    "no": False,
    "0": False,
    "0.0": False,
}


def as_table(source: Any, x: str, y: str | None) -> pd.DataFrame:
    """A DataFrame from a DataFrame, a path, paths, a mapping of columns or a list of rows."""
    if isinstance(source, pd.DataFrame):
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        return source.reset_index(level=named) if named else source
    paths = source if isinstance(source, list | tuple) and source else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return read_table(paths, x=x, y=y)
    try:
        return pd.DataFrame(source)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot make a table of this {type(source).__name__}: {error}") from None


def numbers(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """A column as floats, with NaN where a value is missing."""
    column = table[name]
    if column.dtype.kind == "O":
        if message := table.attrs.get(AMBIGUOUS, {}).get(name):
            raise InputError(message)
        converted = convert_numbers(table[[name]])
        if message := converted.attrs[AMBIGUOUS].get(name):
            raise InputError(message)
        column = converted[name]
    if column.dtype.kind in "iuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    for label, cell in column.dropna().items():
        text = str(cell)
        if not (
            is_missing(text) or is_number(text) or text.strip().lower().lstrip("+-") in ("inf", "infinity")
        ):
            raise InputError(f"column {name!r} must hold numbers, but {row_name(label)} has {text[:40]!r}")
    if any(map(is_number, map(str, column.dropna()))):
        raise InputError(f"column {name!r} mixes decimal points with decimal commas")
    return np.full(len(column), np.nan)


def truths(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """A column of true and false, yes and no, or 1 and 0."""
    codes, values = pd.factorize(table[name], use_na_sentinel=False)
    words = [str(value).strip().lower() for value in values]
    if strange := [word for word in words if word not in _TRUTH]:
        raise InputError(f"column {name!r} must hold true or false in every row, but has {strange[0][:40]!r}")
    return np.array([_TRUTH[word] for word in words], dtype=bool)[codes]


def labels(column: pd.Series) -> pd.Series:
    """A column that names groups or seeds. Text that differs only in case, outer spaces or a stop is one."""
    if column.dtype.kind != "O":
        return column
    texts = column.map(str, na_action="ignore")
    first: dict[str, str] = {}
    return texts.map(
        {text: first.setdefault(_folded(text), text.strip()) for text in texts.dropna().unique()}
    )


def split_groups(table: pd.DataFrame, by: str | Sequence[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """Each group's values of the columns ``by``, and its rows."""
    columns = [require_column(table, name) for name in ([by] if isinstance(by, str) else by)]
    groups = table.groupby([labels(table[name]).to_numpy() for name in columns], dropna=False)
    if not 0 < groups.ngroups <= MAX_GROUPS:
        raise InputError(f"`by` makes {groups.ngroups} groups, and between 1 and {MAX_GROUPS} are allowed")
    return [(dict(zip(map(str, columns), map(plain, key), strict=True)), part) for key, part in groups]


def row_name(label: Hashable) -> str:
    return f"data row {label + 1}" if isinstance(label, int | np.integer) else f"row {label!r}"


def matching_rows(table: pd.DataFrame, where: Where) -> np.ndarray:
    """The rows that meet every condition. Several values for one column mean any of them."""
    if isinstance(where, Mapping):
        conditions = [
            (name, "=", value) for name, values in where.items() for value in np.ravel(values).tolist()
        ]
    else:
        conditions = [_parse(text, table) for text in ([where] if isinstance(where, str) else where)]
    keep = np.ones(len(table), dtype=bool)
    allowed: dict[Hashable, np.ndarray] = {}
    for name, operator, value in conditions:
        column = require_column(table, name)
        meets = _meets(table, column, operator, value)
        if _OPERATORS[operator] is not eq:
            keep &= meets
        elif not meets.any():
            seen = ", ".join(repr(text[:30]) for text in table[column].dropna().astype(str).unique()[:8])
            raise InputError(f"no row has {column!r} = {value!r}; its values include {seen}")
        else:
            allowed[column] = allowed.get(column, meets) | meets
    keep = np.logical_and.reduce([keep, *allowed.values()])
    if not keep.any():
        raise InputError("no row meets all the conditions of `where`")
    return keep


def _parse(text: str, table: pd.DataFrame) -> tuple[str, str, str]:
    # A column's own name may hold < or =, so the longest name that the text starts with is skipped first.
    known = [len(name) for name in map(str, table) if text.startswith(name)]
    for skip in (max(known, default=1), 1):
        if found := re.compile("|".join(_OPERATORS)).search(text, skip):
            return text[: found.start()].strip(), found[0], text[found.end() :].strip()
    raise InputError(f"a condition must read COLUMN=VALUE, or use one of != < <= > >=, but got {text!r}")


def _meets(table: pd.DataFrame, name: Hashable, operator: str, value: Any) -> np.ndarray:
    compare = _OPERATORS[operator]
    if (
        compare in (eq, ne)
        and table[name].dtype.kind not in "iuf"
        and name not in table.attrs.get(AMBIGUOUS, {})
    ):
        texts = table[name].map(str)
        same = texts.isin(
            [text for text in texts.unique() if _folded(text) == _folded(str(value))]
        ).to_numpy()
        return same if compare is eq else ~same
    try:
        return compare(numbers(table, name), float(value))
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"column {name!r} is compared as numbers, and {value!r} is not one") from None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").casefold()
