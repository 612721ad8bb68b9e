"""The rows that a fit can use, with a count of those that it cannot."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from bounds.core.errors import InputError
from empirical.fitting.columns import labels, numbers, row_name, truths
from empirical.store.readers.names import simplified

_UNFINISHED = ("diverged", "failed", "crashed", "killed", "running", "error")
_MOST_ROWS_SEARCHED = 20_000
_MOST_COLUMNS_SEARCHED = 100


@dataclass(frozen=True)
class Roles:
    """Which column of the table plays which part."""

    x: tuple[Hashable, ...]
    y: Hashable
    seed: Hashable | None
    reached: Hashable | None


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

    for status in (name for name in table if simplified(name) in ("status", "state")):
        codes, values = pd.factorize(table[status].astype(str))
        for code, value in enumerate(values):
            if (word := value.strip().lower()) in _UNFINISHED:
                leave_out(codes == code, f"the status is {word}")
    x = np.column_stack([numbers(table, name) for name in roles.x])
    y = numbers(table, roles.y)
    for name, column in zip(roles.x, x.T, strict=True):
        leave_out(~np.isfinite(column), f"{name!r} is blank, NaN or infinite")
    leave_out(~np.isfinite(y), f"{roles.y!r} is blank, NaN or infinite, as after a run that diverged")
    if target_rank is not None:
        leave_out(x[:, 0] >= target_rank, f"the size is {target_rank} or more, where no tail is left")

    for name, column in zip(roles.x, x.T, strict=True):
        _require_positive(
            table, name, column, keep, f"sizes must be positive; leave it out with --where '{name}>0'"
        )
    if positive:
        _require_positive(table, roles.y, y, keep, "only raw residuals can fit a value that is not positive")

    positions = np.flatnonzero(keep)
    reached = np.ones(len(positions), dtype=bool)
    if roles.reached is not None:
        reached = truths(table.iloc[positions], roles.reached)
    seeds = None
    if roles.seed is not None:
        seeds = pd.factorize(labels(table[roles.seed].iloc[positions]), use_na_sentinel=False)[0]
    return Rows(x[keep], y[keep], seeds, reached, positions, left_out)


def _require_positive(
    table: pd.DataFrame, name: Hashable, values: np.ndarray, keep: np.ndarray, why: str
) -> None:
    if (bad := keep & (values <= 0)).any():
        first = int(bad.argmax())
        raise InputError(f"{name!r} is {values[first]:g} in {row_name(table.index[first])}: {why}")


def hidden_setting(
    table: pd.DataFrame, roles: Roles, rows: Rows, cell: np.ndarray, values: np.ndarray
) -> str | None:
    """Why rows of equal size are not repeats, if another column explains how they differ."""
    if len(cell) < 2 * (cell.max() + 1):
        return None
    # Seeds that recur, once at each size, account for every row. A seed per run accounts for nothing.
    if rows.seeds is not None and 2 * rows.seeds.max() < len(cell):
        pairs = np.unique(rows.seeds * (cell.max() + 1) + cell)
        if len(pairs) == len(cell):
            return None
    chosen = np.arange(len(cell))
    if len(chosen) > _MOST_ROWS_SEARCHED:
        chosen = np.random.default_rng(0).choice(chosen, _MOST_ROWS_SEARCHED, replace=False)
    cell = np.unique(cell[chosen], return_inverse=True)[1]
    scatter = _minus_group_means(values[chosen], cell)
    if not scatter @ scatter > 1e-20 * len(scatter):
        return None
    others = [name for name in table if name not in (*roles.x, roles.y, roles.seed, roles.reached)]
    shares = {}
    for name in others[:_MOST_COLUMNS_SEARCHED]:
        column = table[name].iloc[rows.positions[chosen]]
        if isinstance(column, pd.Series):
            levels = pd.factorize(labels(column), use_na_sentinel=False)[0]
            shares[name] = _explained_share(scatter, cell, levels)
    found = sorted((name for name in shares if shares[name] > 0), key=shares.__getitem__, reverse=True)[:3]
    if not found:
        return None
    named = ", ".join(f"{name!r} ({shares[name]:.0%})" for name in found)
    return (
        f"rows of equal size are not repeats: their scatter is explained by {named}; "
        "fix that column with --where, split on it with --by, or name it as a second --x or the seed column"
    )


def _explained_share(scatter: np.ndarray, cell: np.ndarray, levels: np.ndarray) -> float:
    """The share of the scatter within sizes that a column explains, or zero if chance could."""
    groups = np.unique(cell * len(cell) + levels, return_inverse=True)[1]
    if len(cell) < 2 * (groups.max() + 1):
        # Too few rows share both size and level, so only an effect that all sizes share can be seen.
        groups, added = levels, int(levels.max())
    else:
        added = int(groups.max() - cell.max())
    degrees = len(cell) - int(cell.max()) - 1 - added
    if added < 1 or degrees < added:
        return 0.0
    left = _minus_group_means(scatter, groups)
    share = float(1 - (left @ left) / (scatter @ scatter))
    beyond_chance = fdtrc(added, degrees, share / added / max((1 - share) / degrees, 1e-300)) < 1e-4
    return share if beyond_chance and share > 0.2 else 0.0


def _minus_group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - (np.bincount(groups, values) / np.bincount(groups))[groups]
