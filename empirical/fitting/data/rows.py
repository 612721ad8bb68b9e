"""The rows of one curve that can be used, with a count of those that cannot."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.conditions import Where, conditions_in
from empirical.store.readers.names import find_column, folded, row_name, simplified
from empirical.store.readers.trackers import is_step

_TRUE, _FALSE = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")
# Our own words, and those of the usual tuners, trackers and job schedulers.
_UNFINISHED = re.compile(
    "diverged|fail(ed|ure)?|nodefail|crashed|killed|error(ed)?|outofmemory|oom|pruned|aborted|abandoned"
    "|(user|sys)?cancell?ed(by[0-9]+)?|interrupted|preempted|incomplete|unfinished|endedearly|invalid|suspended"
    "|running|inprogress|notstarted|paused|waiting|pending|queued|scheduled|(?P<out_of_time>timed?out)"
)
_FINISHED = re.compile("ok|done|complete(d)?|finished|succe(ss|ssful|eded)|terminated|converged")


@dataclass(frozen=True)
class Roles:
    """The names of the columns that hold the sizes, the errors, the seeds and the censoring flags."""

    x: tuple[Hashable, ...]
    y: Hashable
    seed: Hashable | None
    reached: Hashable | None
    from_zero: tuple[Hashable, ...] = ()
    """The columns of steps or epochs that start at 0, and so are fitted as one more."""

    @property
    def size_names(self) -> list[str]:
        return [f"{name} + 1" if name in self.from_zero else str(name) for name in self.x]


@dataclass(frozen=True)
class Rows:
    """One group's part of the table, with its sizes and values as arrays."""

    table: pd.DataFrame
    roles: Roles
    x: np.ndarray
    y: np.ndarray
    group: dict[str, Any]
    """The values of the ``by`` columns."""
    left_out: dict[str, int]
    notes: list[str]

    @cached_property
    def reached(self) -> np.ndarray:
        name = self.roles.reached
        return np.ones(len(self.y), dtype=bool) if name is None else truths(self.table[name])

    @cached_property
    def seeds(self) -> np.ndarray | None:
        """Each row's seed, numbered from zero."""
        return None if self.roles.seed is None else numbered(self.table[self.roles.seed])

    @property
    def other_columns(self) -> list[Hashable]:
        used = (*self.roles.x, self.roles.y, self.roles.seed, self.roles.reached)
        return [name for name in self.table if name not in used]

    @cached_property
    def copies(self) -> np.ndarray:
        """Which rows repeat an earlier one in every column."""
        copies = pd.Series(self.y).duplicated(keep=False).to_numpy(copy=True)
        if copies.any():
            cells = self.table[copies]
            as_text = dict.fromkeys(cells.columns[cells.dtypes == "object"], str)  # a list has no hash
            copies[np.flatnonzero(copies)] = cells.astype(as_text).duplicated()
        return copies

    def without(self, unusable: np.ndarray, reason: str) -> Rows:
        """The other rows, with these counted and noted."""
        count, keep = int(unusable.sum()), ~unusable
        if not count:
            return self
        left_out = self.left_out | {reason: self.left_out.get(reason, 0) + count}
        notes = [*self.notes, f"left out {count} row(s) because {reason}"]
        return Rows(self.table[keep], self.roles, self.x[keep], self.y[keep], self.group, left_out, notes)

    def detached(self) -> Rows:
        """The rows for a result to keep: without the rest of the user's table, which may be large."""
        needed = {self.roles.seed, self.roles.reached} - {None}
        return replace(self, table=pd.DataFrame({name: self.table[name].to_numpy() for name in needed}))

    def usable(self) -> Rows:
        """Leave out what was not measured, and refuse a size that is not positive."""
        rows = self
        for status in filter(_is_status, self.table):
            for value in self.table[status].dropna().astype(str).unique():
                word = _status_word(value)
                found = _UNFINISHED.fullmatch(simplified(word))
                # With a column of lower limits, a run that ran out of time is one of them.
                if found and not (found["out_of_time"] and self.roles.reached is not None):
                    unfinished = rows.table[status].astype(str).isin([value]).to_numpy()
                    rows = rows.without(unfinished, f"the status is {word}")
        for at, name in enumerate(self.roles.x):
            rows = rows.without(~np.isfinite(rows.x[:, at]), f"{name!r} is blank, NaN or infinite")
            if is_step(name):
                rows = rows.without(rows.x[:, at] == 0, f"{name!r} is 0, which no power law reaches")
        blank = f"{self.roles.y!r} is blank, NaN or infinite, as after a run that diverged"
        rows = rows.without(~np.isfinite(rows.y), blank)
        for name, column in zip(self.roles.x, rows.x.T, strict=True):
            rows.require_positive(
                name, column, f"sizes must be positive; leave it out with --where '{name}>0'"
            )
        return rows

    def require_positive(self, name: Hashable, values: np.ndarray, why: str) -> None:
        if (values <= 0).any():
            first = int(np.argmax(values <= 0))
            raise InputError(f"{name!r} is {values[first]:g} in {row_name(self.table.index[first])}: {why}")

    def require_finished(self, where: Where | None) -> None:
        """Refuse rows whose status, unlike others', does not say finished, unless ``where`` chose by it.

        A word such as ``stopped`` means a pruned trial to one tool, and ordinary early stopping to another.
        """
        chosen_by = [find_column(self.table, name) for name, *_ in conditions_in(where, self.table)]
        for status in filter(_is_status, self.table):
            counts = self.table[status].dropna().astype(str).value_counts()
            finished = [one for one in counts.index if _FINISHED.fullmatch(simplified(_status_word(one)))]
            others = counts.drop(finished)
            if finished and len(others) and status not in chosen_by:
                done, other = (f"--where {f'{status}={one}'!r}" for one in (finished[0], others.index[0]))
                raise InputError(
                    f"{others.sum()} row(s) have a {status!r} such as {others.index[0]!r}, and may not have "
                    f"finished: leave them out with {done}, or keep them with {done} {other}"
                )


def _is_status(column: Hashable) -> bool:
    return bool(re.fullmatch(r"(trial|run|job|log|info\.)?(status|state)", simplified(column)))


def _status_word(value: str) -> str:
    return value.strip(" .+").rpartition(".")[2].lower()  # an enum prints as TrialState.PRUNED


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


def numbered(column: pd.Series) -> np.ndarray:
    """A number from zero for each label. Blanks are one more label."""
    return pd.factorize(labels(column), use_na_sentinel=False)[0]
