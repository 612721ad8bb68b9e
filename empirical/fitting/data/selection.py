"""From whatever the user passed to the rows of each group, and the part that each column plays."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.fitting.data.columns import Where, as_table, matching_rows, split_groups
from empirical.fitting.data.rows import Roles, Rows, doubtful_statuses, usable_rows
from empirical.store.readers import NOTES
from empirical.store.readers.names import find_column, require_column


@dataclass(frozen=True)
class Selection:
    """A table, or one group of its rows, with remarks on the whole and a count of what was filtered out."""

    table: pd.DataFrame
    roles: Roles
    notes: list[str]
    group: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Any, x: Any, y: Any, seed_column: Any = None, reached: Any = None) -> "Selection":
        """The other arguments name columns of ``table``, or are arrays if there is none."""
        if table is None:
            table, roles = _from_arrays(x, y, seed_column, reached)
        else:
            names = list(x) if isinstance(x, list | tuple) else [x]
            if not all(isinstance(name, str | int | None) for name in (*names, y, seed_column, reached)):
                raise InputError("with a table, x, y, seed_column and reached are names of its columns")
            table = as_table(table, str(names[0]) if names else "", str(y))
            roles = _find_roles(table, names, y, seed_column, reached)
        return cls(table, roles, list(table.attrs.get(NOTES, [])))

    def each_group(
        self, where: Where | None, by: str | Sequence[str] | None, answer: Callable[["Selection"], Any]
    ) -> Any:
        """The answer for the rows that meet ``where``. With ``by``, one for each group."""
        chosen = self
        if where and not (keep := matching_rows(self.table, where)).all():
            left_out = {"a condition of `where` is not met": int(np.sum(~keep))}
            chosen = replace(self, table=self.table[keep], left_out=left_out)
        if not by:
            return answer(chosen)
        answers = ByGroup()
        for group, part in split_groups(chosen.table, by):
            key = tuple(group.values())
            answers[key if len(key) > 1 else key[0]] = answer(replace(chosen, table=part, group=group))
        return answers

    def usable(self, *, positive: bool, target_rank: int | None = None) -> tuple[Rows, list[str]]:
        """The rows that were measured, and the remarks with a count of those that were not."""
        rows = usable_rows(self.table, self.roles, positive=positive, target_rank=target_rank)
        notes = self.notes + [
            f"left out {count} row(s) because {why}" for why, count in rows.left_out.items()
        ]
        if not len(rows.y) and not self.group:
            raise InputError("no row is left to fit: " + ("; ".join(notes) or "the table is empty"))
        return rows, notes + doubtful_statuses(self.table, rows)


class ByGroup(dict[Any, Any]):
    """One Fit or Forecast for each group, under the group's value, or its tuple of values."""

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))

    def _repr_html_(self) -> str:
        return "".join(answer._repr_html_() for answer in self.values())


def _find_roles(table: pd.DataFrame, x: list[Hashable], y: Hashable, seed: Any, reached: Any) -> Roles:
    if seed is None:
        seed = find_column(table, "seed")
    roles = Roles(
        x=tuple(require_column(table, name) for name in x),
        y=require_column(table, y),
        seed=None if seed is None or seed is False else require_column(table, seed),
        reached=None if reached is None else require_column(table, reached),
    )
    if len({*roles.x, roles.y}) <= len(roles.x):
        raise InputError("x and y must name different columns, each once")
    return roles


def _from_arrays(x: Any, y: Any, seeds: Any, reached: Any) -> tuple[pd.DataFrame, Roles]:
    """Several columns of sizes come as a list of arrays, or as an array with a row per run."""
    if isinstance(x, str) or isinstance(y, str):
        raise InputError("x and y name columns, but no table was given")
    try:
        sizes, errors = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    except (TypeError, ValueError):
        raise InputError("without a table, x and y must be arrays of numbers") from None
    if sizes.ndim == 2 and len(sizes) == errors.size:
        sizes = sizes.T
    sizes = np.atleast_2d(sizes)
    columns = {"x": sizes[0]} if len(sizes) == 1 else {f"x{index}": row for index, row in enumerate(sizes, 1)}
    roles = Roles(
        tuple(columns), "y", None if seeds is None else "seed", None if reached is None else "reached"
    )
    columns["y"] = errors
    columns |= {
        name: np.asarray(values)
        for name, values in (("seed", seeds), ("reached", reached))
        if values is not None
    }
    shapes = {name: values.shape for name, values in columns.items()}
    if errors.ndim != 1 or len(set(shapes.values())) > 1:
        raise InputError(
            f"the arrays must be one-dimensional and equally long, but their shapes are {shapes}"
        )
    return pd.DataFrame(columns), roles
