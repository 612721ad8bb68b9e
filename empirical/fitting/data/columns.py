"""Convert the user's data to a DataFrame, and read its columns as booleans, labels or groups."""

import os
from collections.abc import Sequence
from types import GeneratorType
from typing import Any

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.store.plain import plain
from empirical.store.readers import read_table
from empirical.store.readers.conditions import Where
from empirical.store.readers.names import distinct, folded, require_column

MAX_GROUPS = 2000
_TRUE, _FALSE = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")


def as_table(source: Any, x: Sequence[str], y: str | None, where: Where | None = None) -> pd.DataFrame:
    """A DataFrame from a DataFrame, a Series, a path, paths, a mapping of columns or a list of rows."""
    source = list(source) if isinstance(source, GeneratorType | map) else source
    paths = source if isinstance(source, list | tuple) and source else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return read_table(paths, x=x, y=y, where=where)
    if isinstance(source, list):  # rows from a training loop may hold tensors
        source = [plain(row) if isinstance(row, dict) else row for row in source]
    try:
        table = pd.DataFrame(source)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot make a table of this {type(source).__name__}: {error}") from None
    # Two levels of names, as ``agg`` leaves them, are joined as in loss.mean.
    names = [".".join(filter(None, map(str, one))) if isinstance(one, tuple) else one for one in table]
    table = table.set_axis(distinct(names), axis="columns")
    named = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(level=named) if named else table
    table.attrs = getattr(source, "attrs", {})
    return table


def as_floats(values: Any, name: str) -> np.ndarray:
    """A number, list, array or tensor as an array."""
    try:
        return np.array(values.tolist() if hasattr(values, "detach") else values, dtype=float)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must be a number or an array of numbers") from None


def truths(column: pd.Series) -> np.ndarray:
    """A column of true and false, yes and no, or 1 and 0, as booleans."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    words = [str(value).strip().lower() for value in values]
    if strange := [word for word in words if word not in _TRUE + _FALSE]:
        raise InputError(f"column {column.name!r} must hold true or false, but has {strange[0][:40]!r}")
    return np.isin(words, _TRUE)[codes]


def labels(column: pd.Series) -> pd.Series:
    """A column of labels, with one spelling for those that differ only in case, spaces or a final stop."""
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
