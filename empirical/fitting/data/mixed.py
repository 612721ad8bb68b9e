"""Check that rows of equal size are repeats of one experiment, and not several curves in one table."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.fitting.data.rows import Rows, labels, numbered
from empirical.fitting.uncertainty import p_value
from empirical.store.readers import TAKE
from empirical.store.readers.histories import run_numbers
from empirical.store.readers.names import simplified
from empirical.store.readers.trackers import SPLITS, is_step, metric_column, run_column, step_columns

_MOST_ROWS_SEARCHED = 20_000
_MOST_COLUMNS_SEARCHED = 100
_LEAST_SHARE_BALANCED = 0.75
_TREND_ERRORS = 3.5
_LEAST_FOR_TREND = 9


def require_one_curve(rows: Rows) -> None:
    """Refuse rows of several metrics or splits, and a run's rows of one size if they are not repeats."""
    table, roles = rows.table, rows.roles
    run, steps = run_column(table), step_columns(table)
    metric = metric_column(table) if simplified(roles.y) == "value" else None
    is_log = run is not None or any(map(is_step, roles.x))
    keys = [run_numbers(table, [] if roles.seed is None else [roles.seed]), *rows.x.T] if is_log else []
    for name in rows.other_columns:
        is_text, is_split = table[name].dtype.kind == "O", simplified(name) == "split"
        if name == run or not (is_text or is_split or (is_log and steps)):
            continue
        column = labels(table[name])
        values = column.dropna().unique().tolist()
        # An ID, a time or another metric belongs to one row, while a label recurs. Without names of runs,
        # a column of many values may count repeats.
        is_label = is_log and 2 <= len(values) <= (2 if run is None else len(column) / 2)
        at_a_step = [] if is_text else [table[step].to_numpy() for step in steps]
        if (
            (name == metric and len(values) > 1)
            or (is_text and sum(value.lower() in SPLITS for value in values) > 1)
            or (is_split and len(values) == 2)
            or (is_label and column.groupby([*keys, *at_a_step]).nunique().median() > 1)
        ):
            raise InputError(
                f"{roles.y!r} holds several metrics or curves, as {name!r} is {values[0]!r} in some rows and "
                f"{values[1]!r} in others: choose one with --where {name}=NAME, or use --by {name}; if it "
                "only counts repeats, call it 'seed'"
            )
    if run is not None and table.attrs.get(TAKE) != "all" and _has_trend(pd.Series(rows.y).groupby(keys)):
        raise InputError(
            f"each run's {roles.y!r} looks like a history, and not like repeats: use --take last for its "
            "last row, --where to choose another, or --take all"
        )


def _has_trend(runs: Any) -> bool:
    """Whether the values fall or rise with their place in each run, by more than chance explains."""
    counts = runs.transform("size")
    places, ranks = ((order / (counts + 1))[counts > 2] for order in (runs.cumcount() + 1, runs.rank()))
    if len(places) < _LEAST_FOR_TREND or ranks.nunique() < 2:
        return False
    return abs(ranks.corr(places)) > min(0.9, _TREND_ERRORS / math.sqrt(len(places)))


def hidden_setting(rows: Rows, cell: np.ndarray, values: np.ndarray) -> str | None:
    """Why rows of equal size are not repeats, if a setting in another column explains how they differ.

    A setting is text, or numbers that fill a grid with the sizes. Any other column may be a second result,
    which would explain the scatter just as well. In a training log the finding is a refusal.
    """
    if not rows.other_columns or len(cell) < 2 * (cell.max() + 1):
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
    shares = {}
    for name in rows.other_columns[:_MOST_COLUMNS_SEARCHED]:
        column = rows.table[name].iloc[chosen]
        levels = numbered(column)
        if column.dtype.kind == "O" or _fills_a_grid(cell, levels):
            shares[name] = _explained_share(scatter, cell, levels)
    found = sorted((name for name in shares if shares[name] > 0), key=shares.__getitem__, reverse=True)[:3]
    if not found:
        return None
    named = ", ".join(f"{name!r} ({shares[name]:.0%})" for name in found)
    why = (
        f"rows of equal size are not repeats: their scatter is explained by {named}; "
        "fix that column with --where or split on it with --by; if it only counts repeats, call it 'seed'"
    )
    if any(map(is_step, (*rows.roles.x, *found))):  # a log, whose curves must not be averaged
        raise InputError(why)
    return why


def _fills_a_grid(cell: np.ndarray, levels: np.ndarray) -> bool:
    """Whether at least half of the pairs of a size and a level were run, and most of those equally often."""
    counts = np.unique(cell * len(cell) + levels, return_counts=True)[1]
    is_filled = 2 * len(counts) >= (cell.max() + 1) * (levels.max() + 1)
    return bool(is_filled and np.bincount(counts).max() >= _LEAST_SHARE_BALANCED * len(counts))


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
    return share if share > 0.2 and p_value(share, 1 - share, degrees, added) < 1e-4 else 0.0


def _minus_group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - (np.bincount(groups, values) / np.bincount(groups))[groups]
