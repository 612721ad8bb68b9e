"""Exports of experiment trackers, as one row per run and step, and the columns that logs have."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bounds.core.errors import InputError, unknown
from empirical.store.readers.names import find_column, printable, require_column, simplified

RUN = "run"
_BAND = ("__min", "__max")
SPLITS = ("train", "training", "val", "valid", "validation", "dev", "eval", "test")
_STEP_NAME = re.compile(
    r"(.*/)?(global|train|training|current)?(step|epoch|iter|iteration|update)(num|idx)?|relativetime.*"
)
_STEP_OR_BUDGET = re.compile(
    r"(.*/)?(global|train|training|total|num|n)?(time)?(step|epoch|iter|iteration|update)s?(total|number)?"
)
_RUN_NAMES = (RUN, "runname", "runid", "trialid")


def is_wide_export(names: Sequence[str]) -> bool:
    """Whether the columns are a step and then ``RUN - METRIC``, as Weights & Biases writes them."""
    others = [name for name in names if " - " not in name and not name.startswith("(column ")]
    if any(" - " in name and name.lower().endswith(_BAND) for name in names):
        return bool(others)
    return len(names) > 2 * len(others) > 0 and is_step(others[0])


def is_step(name: Hashable) -> bool:
    return _STEP_NAME.fullmatch(simplified(name)) is not None


def lengthen(wide: pd.DataFrame, wanted: str | None) -> pd.DataFrame:
    """A wide export of text cells, with a row per run and logged step and a column per metric."""
    others = [name for name in wide if " - " not in name and not name.startswith("(column ")]
    step = next(filter(is_step, others), others[0])
    metrics_of: dict[str, dict[str, str]] = defaultdict(dict)
    for name in wide:
        # MIN and MAX are the edges of a band over grouped runs. They are not further runs.
        if " - " in name and not re.sub(r" \(column \d+\)$", "", name).lower().endswith(_BAND):
            run, _, metric = name.rpartition(" - ")
            if repeat := re.search(r" \(column \d+\)$", metric):
                raise InputError(f"two runs are both named {run!r}, one in{repeat[0]}: rename one of them")
            metrics_of[run][name] = metric
    runs = []
    for run, metrics in metrics_of.items():
        cells = wide[list(metrics)].rename(columns=metrics)
        needed = None if wanted is None else find_column(cells, wanted)
        logged = cells.dropna(how="all", subset=None if needed is None else [needed])
        runs.append(pd.concat([pd.DataFrame({RUN: run, step: wide[step][logged.index]}), logged], axis=1))
    if not runs:
        raise InputError("the export has only MIN and MAX columns")
    return pd.concat(runs, ignore_index=True)


def run_column(table: pd.DataFrame) -> Hashable | None:
    """The column of runs' names. MLflow writes it as ``Run``."""
    names = {simplified(name): name for name in table} | ({RUN: RUN} if RUN in table else {})
    return next((names[name] for name in _RUN_NAMES if name in names), None)


def metric_column(table: pd.DataFrame) -> Hashable | None:
    """The column that says which metric each row's ``value`` is, as in MLflow's exports."""
    simple = {simplified(name): name for name in table}
    return simple.get("metric", simple.get("key", simple.get("tag"))) if "value" in simple else None


def rows_of_metric(table: pd.DataFrame, wanted: str) -> pd.DataFrame:
    """Of a table with a row per metric, the rows of ``wanted``, with their values under that name."""
    column = metric_column(table)
    if column is None or find_column(table, wanted) is not None:
        return table
    metrics = table[column].dropna().unique()
    # TensorBoard writes the tag train/loss as train_loss in a file's name.
    name = find_column(metrics, wanted) or find_column(metrics, wanted.replace("/", "_"))
    if name is None:
        raise InputError(printable(unknown("metric", wanted, [*metrics, *table])))
    return table[table[column] == name].rename(columns={require_column(table, "value"): wanted})


def step_columns(table: pd.DataFrame) -> list[Hashable]:
    """The columns that count a run's progress, with steps before epochs."""
    numeric = [name for name, kind in table.dtypes.items() if kind.kind in "iuf"]
    names = list(filter(is_step, numeric)) or [name for name in numeric if _counts_up(table, name)]
    return sorted(names, key=lambda name: ("step" not in simplified(name), "iter" not in simplified(name)))


def _counts_up(table: pd.DataFrame, name: Hashable) -> bool:
    """Whether a column such as ``steps`` rises within each run. Otherwise it is a setting."""
    if not _STEP_OR_BUDGET.fullmatch(simplified(name)):
        return False
    run = run_column(table)
    changes = table[name].diff() if run is None else table.groupby(run)[name].diff()
    return (changes > 0).sum() > 2 * (changes < 0).sum()


def counts_from_zero(steps: pd.Series) -> bool:
    """Whether a column runs 0, 1, 2, ..., so that 0 is the end of the first step or epoch."""
    distinct = np.unique(pd.to_numeric(steps, errors="coerce").dropna())
    return distinct[:3].tolist() == [0, 1, 2] and distinct[3:4].tolist() != [4]
