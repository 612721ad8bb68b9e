"""The rows that a fit can use, with a count of those that it cannot."""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.fitting.data.columns import labels, truths
from empirical.fitting.data.value_range import rises
from empirical.store.readers.names import row_name, simplified
from empirical.store.readers.numbers import numbers_in
from empirical.store.readers.trackers import is_step

_STATUS_COLUMN = re.compile(r"(trial|run|job|log|info\.)?(status|state)")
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
    """Usable rows as arrays. ``seeds`` numbers the seeds from zero."""

    x: np.ndarray
    y: np.ndarray
    seeds: np.ndarray | None
    reached: np.ndarray
    positions: np.ndarray
    """Where each row stands in the table."""
    left_out: dict[str, int] = field(default_factory=dict)


def usable_rows(table: pd.DataFrame, roles: Roles, *, positive: bool, target_rank: int | None) -> Rows:
    """Leave out what was not measured, and refuse what was measured but cannot be fitted."""
    keep = np.ones(len(table), dtype=bool)
    left_out = {}

    def leave_out(unusable: np.ndarray, reason: str) -> None:
        if count := int(np.sum(keep & unusable)):
            left_out[reason] = count
            keep[unusable] = False

    for status in (name for name in table if _STATUS_COLUMN.fullmatch(simplified(name))):
        codes, values = pd.factorize(table[status].astype(str))
        for code, word in enumerate(map(_status_word, values)):
            found = _UNFINISHED.fullmatch(simplified(word))
            # With a column of lower limits, a run that ran out of time is one of them.
            if found and not (found["out_of_time"] and roles.reached is not None):
                leave_out(codes == code, f"the status is {word}")
    x = np.column_stack([numbers_in(table, name, sizes=True) + (name in roles.from_zero) for name in roles.x])
    y = numbers_in(table, roles.y)
    for name, column in zip(roles.x, x.T, strict=True):
        leave_out(~np.isfinite(column), f"{name!r} is blank, NaN or infinite")
        leave_out((column == 0) & is_step(name), f"{name!r} is 0, which no power law reaches")
    leave_out(~np.isfinite(y), f"{roles.y!r} is blank, NaN or infinite, as after a run that diverged")
    if target_rank is not None:
        leave_out(x[:, 0] >= target_rank, f"the size is {target_rank} or more, where no tail is left")

    for name, column in zip(roles.x, x.T, strict=True):
        _require_positive(
            table, name, column, keep, f"sizes must be positive; leave it out with --where '{name}>0'"
        )
    if positive:
        why = "only raw residuals can fit a value that is not positive"
        if rises(x[keep, 0], y[keep]):
            why += ", or the form 'power-ceiling' for one that rises to a limit"
        _require_positive(table, roles.y, y, keep, why)

    positions = np.flatnonzero(keep)
    reached = np.ones(len(positions), dtype=bool)
    if roles.reached is not None:
        reached = truths(table[roles.reached].iloc[positions])
    seeds = None
    if roles.seed is not None:
        seeds = pd.factorize(labels(table[roles.seed].iloc[positions]), use_na_sentinel=False)[0]
    return Rows(x[keep], y[keep], seeds, reached, positions, left_out)


def _status_word(value: str) -> str:
    return value.strip(" .+").rpartition(".")[2].lower()  # an enum prints as TrialState.PRUNED


def require_clear_statuses(table: pd.DataFrame, rows: Rows, chosen_by: Collection[Hashable]) -> None:
    """Refuse rows whose status, unlike others', does not say finished, unless the user chose by that column.

    A word such as ``stopped`` means a pruned trial to one tool, and ordinary early stopping to another.
    """
    for status in (name for name in table if _STATUS_COLUMN.fullmatch(simplified(name))):
        counts = table[status].iloc[rows.positions].dropna().astype(str).value_counts()
        finished = [value for value in counts.index if _FINISHED.fullmatch(simplified(_status_word(value)))]
        others = counts.drop(finished)
        if finished and len(others) and status not in chosen_by:
            done, other = (f"--where {f'{status}={value}'!r}" for value in (finished[0], others.index[0]))
            raise InputError(
                f"{others.sum()} row(s) have a {status!r} such as {others.index[0]!r}, and may not have "
                f"finished: leave them out with {done}, or keep them with {done} {other}"
            )


def copied_rows(table: pd.DataFrame, rows: Rows) -> np.ndarray:
    """Which of the usable rows repeat an earlier one in every column."""
    copies = np.zeros(len(rows.y), dtype=bool)
    alike = pd.DataFrame(np.column_stack([rows.y, rows.x])).duplicated(keep=False).to_numpy()
    if alike.any():
        cells = table.iloc[rows.positions[alike]]
        # A cell may hold a list, which has no hash.
        copies[alike] = cells.astype(dict.fromkeys(cells.columns[cells.dtypes == "object"], str)).duplicated()
    return copies


def _require_positive(
    table: pd.DataFrame, name: Hashable, values: np.ndarray, keep: np.ndarray, why: str
) -> None:
    bad = keep & (values <= 0)
    if bad.any():
        first = int(bad.argmax())
        raise InputError(f"{name!r} is {values[first]:g} in {row_name(table.index[first])}: {why}")
