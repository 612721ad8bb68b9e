"""Convert the user's data to a DataFrame, and read its columns as booleans, labels or groups."""

import os
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.store.plain import plain
from empirical.store.readers import read_table
from empirical.store.readers.conditions import Where
from empirical.store.readers.names import folded, require_column

MAX_GROUPS = 2000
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


def as_table(source: Any, x: Sequence[str], y: str | None, where: Where | None = None) -> pd.DataFrame:
    """A DataFrame from a DataFrame, a path, paths, a mapping of columns or a list of rows."""
    if isinstance(source, pd.DataFrame):
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        return source.reset_index(level=named) if named else source
    paths = source if isinstance(source, list | tuple) and source else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return read_table(paths, x=x, y=y, where=where)
    try:
        return pd.DataFrame(source)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot make a table of this {type(source).__name__}: {error}") from None


def holds_truths(column: pd.Series) -> bool:
    return bool(
        column.dropna().astype(str).str.strip().str.lower().isin(list(_TRUTH)).all() and column.count()
    )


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
    return texts.map({text: first.setdefault(folded(text), text.strip()) for text in texts.dropna().unique()})


def split_groups(table: pd.DataFrame, by: str | Sequence[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """Each group's values of the columns ``by``, and its rows."""
    columns = [require_column(table, name) for name in ([by] if isinstance(by, str) else by)]
    groups = table.groupby([labels(table[name]).to_numpy() for name in columns], dropna=False)
    if not 0 < groups.ngroups <= MAX_GROUPS:
        raise InputError(f"`by` makes {groups.ngroups} groups, and between 1 and {MAX_GROUPS} are allowed")
    return [(dict(zip(map(str, columns), map(plain, key), strict=True)), part) for key, part in groups]
