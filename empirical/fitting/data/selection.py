"""Read the user's table or arrays, find the columns that a fit needs, and filter and group the rows."""

import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from types import GeneratorType
from typing import Any

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.fitting.data.mixed import require_one_curve
from empirical.fitting.data.rows import Roles, Rows, labels, truths
from empirical.store.plain import plain
from empirical.store.readers import FROM_ZERO, NOTES, read_table
from empirical.store.readers.conditions import Where, matching_rows
from empirical.store.readers.names import distinct, find_column, require_column
from empirical.store.readers.numbers import numbers_in
from empirical.store.readers.trackers import counts_from_zero, is_step

MAX_GROUPS = 2000

By = str | Sequence[str] | None


def select(
    table: Any, x: Any, y: Any, seed: Any, reached: Any, *, by: By, where: Where | None, one_size: bool
) -> list[Rows]:
    """The usable rows of each group, or of the whole. Without a table, the other arguments are arrays."""
    if table is None:
        table, x = _from_arrays(x, y, seed, reached)
        y, seed, reached = "y", None, None if reached is None else "reached"
    sizes, folds = _as_list(x), _as_list(y)
    if not sizes or not all(isinstance(name, str | int | None) for name in (*sizes, *folds, seed, reached)):
        raise InputError("with a table, x, y, seed_column and reached are names of its columns")
    if one_size and len(sizes) > 1:
        raise InputError("x must be one column of sizes: only fit takes several")
    table = _as_table(table, read_along(sizes, by), str(folds[0]) if len(folds) == 1 else None, where)
    notes = list(table.attrs.get(NOTES, []))
    table, y = (table, folds[0]) if len(folds) == 1 else _stacked(table, folds)
    roles = _find_roles(table, sizes, y, seed, reached)
    notes += [f"{name!r} counts from 0, so every size here is {name} + 1" for name in roles.from_zero]
    keep = matching_rows(table, where)
    left_out = {} if keep.all() else {"a condition of `where` is not met": int(np.sum(~keep))}
    groups = []
    for group, part in _split(table[keep], by) if by else [({}, table[keep])]:
        x = np.column_stack([numbers_in(part, one, sizes=True) + (one in roles.from_zero) for one in roles.x])
        groups.append(Rows(part, roles, x, numbers_in(part, roles.y), group, left_out, notes).usable())
        require_one_curve(groups[-1])
    return groups


def read_along(x: Sequence[Hashable], by: By) -> list[str]:
    """The columns to give ``read_table`` as ``x``: the sizes, and any step that is in ``by``."""
    return [*map(str, x), *filter(is_step, _as_list(by))]


def as_floats(values: Any, name: str) -> np.ndarray:
    """A number, list, array or tensor as an array."""
    try:
        return np.array(values.tolist() if hasattr(values, "detach") else values, dtype=float)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must be a number or an array of numbers") from None


def _as_list(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple) else [names]


def _as_table(source: Any, x: Sequence[str], y: str | None, where: Where | None) -> pd.DataFrame:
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


def _split(table: pd.DataFrame, by: str | Sequence[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """Each group's values of the columns ``by``, and its rows."""
    columns = [require_column(table, name) for name in ([by] if isinstance(by, str) else by)]
    groups = table.groupby([labels(table[name]).to_numpy() for name in columns], dropna=False)
    if not 0 < groups.ngroups <= MAX_GROUPS:
        raise InputError(f"`by` makes {groups.ngroups} groups, and between 1 and {MAX_GROUPS} are allowed")
    return [(dict(zip(map(str, columns), map(plain, key), strict=True)), part) for key, part in groups]


def _stacked(table: pd.DataFrame, folds: list[Hashable]) -> tuple[pd.DataFrame, str]:
    """Turn a column for each fold into a row for each. Return that table and the name of its new column."""
    columns = [require_column(table, name) for name in folds]
    if len(set(columns)) < max(len(columns), 2):
        raise InputError("y must name one column, or a different one for each fold")
    y = f"{columns[0]} to {columns[-1]}"
    others = table.drop(columns=columns)
    parts = [others.assign(**{y: numbers_in(table, name), "fold": fold}) for fold, name in enumerate(columns)]
    return pd.concat(parts), y


def _find_roles(table: pd.DataFrame, x: list[Hashable], y: Hashable, seed: Any, reached: Any) -> Roles:
    if seed is None:
        seed = find_column(table, "seed") or find_column(table, "fold")
    sizes = tuple(require_column(table, name) for name in x)
    y = require_column(table, y)
    named = find_column(table, "reached")
    if reached is None and named not in (None, y) and table[named].count():
        with suppress(InputError):  # a column of that name may hold something else
            truths(table[named].dropna())
            reached = named
    if len({*sizes, y}) <= len(sizes):
        raise InputError("x and y must name different columns, each once")
    seed = None if seed is None or seed is False else require_column(table, seed)
    reached = None if reached is None or reached is False else require_column(table, reached)
    known = table.attrs.get(FROM_ZERO, ())
    from_zero = [one for one in sizes if one in known or (is_step(one) and counts_from_zero(table[one]))]
    return Roles(sizes, y, seed, reached, tuple(from_zero))


def _from_arrays(x: Any, y: Any, seeds: Any, reached: Any) -> tuple[pd.DataFrame, list[str]]:
    """The arrays as a table, and the names of its sizes.

    Several sizes come as a list of arrays, or as an array with a row per run. ``y`` may have a column for
    each fold, as scikit-learn's ``learning_curve`` returns it.
    """
    if isinstance(x, str) or isinstance(y, str):
        raise InputError("x and y name columns, but no table was given")
    sizes, errors = as_floats(x, "without a table, x"), as_floats(y, "without a table, y")
    if errors.ndim == 2 and sizes.shape == errors.shape[:1] and seeds is None:
        sizes, seeds = np.repeat(sizes, errors.shape[1]), np.indices(errors.shape)[1].ravel()
        errors, reached = errors.ravel(), None if reached is None else np.ravel(reached)
    if sizes.ndim == 2 and len(sizes) == errors.size:
        sizes = sizes.T
    sizes = np.atleast_2d(sizes)
    columns = {"x": sizes[0]} if len(sizes) == 1 else {f"x{index}": row for index, row in enumerate(sizes, 1)}
    names = list(columns)
    others = {"y": errors, "seed": seeds, "reached": reached}
    columns |= {name: np.asarray(values) for name, values in others.items() if values is not None}
    shapes = {name: values.shape for name, values in columns.items()}
    if errors.ndim != 1 or len(set(shapes.values())) > 1:
        raise InputError(
            f"the arrays must be one-dimensional and equally long, but their shapes are {shapes}"
        )
    return pd.DataFrame(columns), names
