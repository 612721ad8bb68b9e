"""Read the user's table or arrays, find the columns that a fit needs, and filter and group the rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.fitting.data.columns import as_floats, as_table, split_groups, truths
from empirical.fitting.data.mixed import require_one_curve
from empirical.fitting.data.rows import Roles, Rows, require_clear_statuses, usable_rows
from empirical.fitting.groups import ByGroup
from empirical.store.readers import FROM_ZERO, NOTES
from empirical.store.readers.conditions import Where, conditions_in, matching_rows
from empirical.store.readers.names import find_column, require_column
from empirical.store.readers.numbers import numbers_in
from empirical.store.readers.trackers import counts_from_zero, is_step

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Selection:
    """A table, or one group of its rows, with remarks on the whole and a count of what was filtered out."""

    table: pd.DataFrame
    roles: Roles
    notes: list[str]
    group: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    chosen_by: tuple[Hashable, ...] = ()
    """The columns that ``where`` names."""

    @classmethod
    def of(
        cls,
        table: Any,
        x: Any,
        y: Any,
        seed_column: Any = None,
        reached: Any = None,
        where: Where | None = None,
        by: str | Sequence[str] | None = None,
    ) -> Selection:
        """Read the table and find its columns. Without a table, the other arguments are arrays."""
        if table is None:
            table, x = _from_arrays(x, y, seed_column, reached)
            y, seed_column, reached = "y", None, None if reached is None else "reached"
        sizes, folds = as_list(x), as_list(y)
        if not all(isinstance(name, str | int | None) for name in (*sizes, *folds, seed_column, reached)):
            raise InputError("with a table, x, y, seed_column and reached are names of its columns")
        table = as_table(table, read_along(sizes, by), str(folds[0]) if len(folds) == 1 else None, where)
        attrs = table.attrs
        table, y = (table, folds[0]) if len(folds) == 1 else _stacked(table, folds)
        roles = _find_roles(table, sizes, y, seed_column, reached)
        notes = [f"{name!r} counts from 0, so every size here is {name} + 1" for name in roles.from_zero]
        return cls(table, roles, [*attrs.get(NOTES, []), *notes])

    def each_group(
        self, where: Where | None, by: str | Sequence[str] | None, answer: Callable[[Selection], Answer]
    ) -> Answer | ByGroup[Answer]:
        """The answer for the rows that meet ``where``. With ``by``, one for each group."""
        named = (require_column(self.table, name) for name, *_ in conditions_in(where, self.table))
        chosen = replace(self, chosen_by=tuple(named))
        keep = matching_rows(self.table, where)
        if not keep.all():
            left_out = {"a condition of `where` is not met": int(np.sum(~keep))}
            chosen = replace(chosen, table=self.table[keep], left_out=left_out)
        if not by:
            return answer(chosen)
        answers = ByGroup[Answer]()
        for group, part in split_groups(chosen.table, by):
            key = tuple(group.values())
            answers[key if len(key) > 1 else key[0]] = answer(replace(chosen, table=part, group=group))
        return answers

    def has_limits(self) -> bool:
        """Whether any run missed its target."""
        name = self.roles.reached
        return name is not None and not truths(self.table.dropna(subset=[name, self.roles.y])[name]).all()

    def usable(self, *, positive: bool, target_rank: int | None = None) -> tuple[Rows, list[str]]:
        """The usable rows, and the notes, which now also count the rows that were left out."""
        rows = usable_rows(self.table, self.roles, positive=positive, target_rank=target_rank)
        require_one_curve(self.table, self.roles, rows)
        notes = self.notes + [
            f"left out {count} row(s) because {why}" for why, count in rows.left_out.items()
        ]
        if not len(rows.y) and not self.group:
            raise InputError("no row is left to fit: " + ("; ".join(notes) or "the table is empty"))
        require_clear_statuses(self.table, rows, self.chosen_by)
        return rows, notes


def as_list(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple) else [names]


def read_along(x: Sequence[Hashable], by: str | Sequence[str] | None) -> list[str]:
    """The columns to give ``read_table`` as ``x``: the sizes, and any step that is in ``by``."""
    return [*map(str, x), *filter(is_step, as_list(by))]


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
    known = table.attrs.get(FROM_ZERO, ())
    roles = Roles(
        x=sizes,
        y=y,
        seed=None if seed is None or seed is False else require_column(table, seed),
        reached=None if reached is None or reached is False else require_column(table, reached),
        from_zero=tuple(
            one for one in sizes if one in known or (is_step(one) and counts_from_zero(table[one]))
        ),
    )
    if len({*roles.x, roles.y}) <= len(roles.x):
        raise InputError("x and y must name different columns, each once")
    return roles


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
