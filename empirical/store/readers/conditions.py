"""The rows that meet conditions such as ``model=rnn`` or ``n>=64``."""

import re
from collections.abc import Hashable, Mapping, Sequence
from operator import eq, ge, gt, le, lt, ne
from typing import Any

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.names import folded, require_column
from empirical.store.readers.numbers import AMBIGUOUS, expand_suffix, numbers_in

Where = Mapping[str, Any] | Sequence[str] | str

_OPERATORS = {"!=": ne, "<=": le, ">=": ge, "==": eq, "=": eq, "<": lt, ">": gt}


def matching_rows(
    table: pd.DataFrame, where: Where | None, *, except_on: Hashable | None = None
) -> np.ndarray:
    """The rows that meet every condition. Several values for one column mean any of them."""
    keep = np.ones(len(table), dtype=bool)
    allowed: dict[Hashable, np.ndarray] = {}
    for name, operator, value in conditions_in(where, table):
        column = require_column(table, name)
        if column == except_on:
            continue
        meets = _meets(table, column, operator, value)
        if _OPERATORS[operator] is not eq:
            keep &= meets
        elif not meets.any():
            seen = ", ".join(repr(text[:30]) for text in table[column].dropna().astype(str).unique()[:8])
            raise InputError(f"no row has {column!r} = {value!r}; its values include {seen}")
        else:
            allowed[column] = allowed.get(column, meets) | meets
    keep = np.logical_and.reduce([keep, *allowed.values()])
    if len(table) and not keep.any():
        raise InputError("no row meets all the conditions of `where`")
    return keep


def conditions_in(where: Where | None, table: pd.DataFrame) -> list[tuple[str, str, Any]]:
    """The column, operator and value of each condition."""
    if isinstance(where, Mapping):
        return [(name, "=", value) for name, values in where.items() for value in np.ravel(values).tolist()]
    texts = [where] if isinstance(where, str) else [] if where is None else list(where)
    if not all(isinstance(text, str) for text in texts):
        raise InputError(
            "where takes conditions such as 'n>=64' or {'model': 'rnn'}; for a mask, pass table[mask]"
        )
    return [_parse(text, table) for text in texts]


def _parse(text: str, table: pd.DataFrame) -> tuple[str, str, str]:
    # A column's own name may hold < or =, so the longest name that the text starts with is skipped first.
    known = [len(name) for name in map(str, table) if text.startswith(name)]
    for skip in (max(known, default=1), 1):
        if found := re.compile("|".join(_OPERATORS)).search(text, skip):
            return text[: found.start()].strip(), found[0], text[found.end() :].strip()
    raise InputError(f"a condition must read COLUMN=VALUE, or use one of != < <= > >=, but got {text!r}")


def _meets(table: pd.DataFrame, name: Hashable, operator: str, value: Any) -> np.ndarray:
    compare = _OPERATORS[operator]
    is_label = table[name].dtype.kind not in "iuf" and name not in table.attrs.get(AMBIGUOUS, {})
    if is_label and compare in (eq, ne):
        texts = table[name].map(str)
        same = texts.isin([text for text in texts.unique() if folded(text) == folded(str(value))]).to_numpy()
        return same if compare is eq else ~same
    numbers = numbers_in(table, name, sizes=True)
    try:
        return compare(numbers, float(expand_suffix(value)))
    except (TypeError, ValueError):
        raise InputError(f"column {name!r} is compared as numbers, and {value!r} is not one") from None
