"""Each run's history: drop what a rerun replaced, take one row, and find runs that were cut short."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.names import simplified
from empirical.store.readers.numbers import numbers_in
from empirical.store.readers.trackers import is_step, metric_column, run_column, step_columns

_RUN_MARKS = ("runid", "trialid", "seed", "fold")
_NEARLY_ALL = 0.98
_STRETCHES = 10
_LEAST_GAIN = 1e-3


def is_one_size_a_run(table: pd.DataFrame, sizes: list[Hashable], *, named: bool) -> bool:
    """Whether these are the logs of runs that each stand for one size, so that each gives one row."""
    steps = step_columns(table)
    if run_column(table) is None or not steps:
        return False
    distinct = table.groupby(run_numbers(table))[[*sizes, *steps]].nunique()
    has_one_size = bool(sizes) and len(distinct) > 1 and (distinct[sizes] <= 1).all(axis=None)
    return named or bool(has_one_size and (distinct[steps] > 1).any(axis=None))


def without_repeated_steps(
    table: pd.DataFrame, step: Hashable, metric: Hashable | None, notes: list[str]
) -> pd.DataFrame:
    """Drop the rows that a rerun replaced, so that each run has each step once."""
    if step not in step_columns(table) or not (table[step].groupby(run_numbers(table)).diff() < 0).any():
        return table
    columns = [step, *(name for name in step_columns(table) if name != step)]
    steps, histories = _histories(table, columns, metric, np.ones(len(table), bool), notes)
    kept = np.sort(np.concatenate([measured for _, measured in histories]))
    counted = pd.Series(steps[:, 0], table.index).where(table[step].notna()).astype(table[step].dtype)
    return table.copy().assign(**{str(step): counted}).iloc[kept]


def one_row_per_run(
    table: pd.DataFrame,
    written: pd.DataFrame,
    take: str | None,
    sizes: list[Hashable],
    metric: Hashable | None,
    notes: list[str],
) -> pd.DataFrame:
    """Each run's last row that has ``metric``, or the row where it is least. Each split has its own.

    A cell that was not ``written`` gets the run's latest value up to that step. A written NaN stays.
    """
    name, columns = run_column(table), step_columns(table)
    if name is None:
        raise InputError(f"take={take!r} needs runs' names: several files, a wide export, or a column 'run'")
    if take == "min" and table[metric].dtype.kind not in "iuf":
        raise InputError(f"column {metric!r} must hold only numbers to take each run's least value")
    values, is_written = _values(table, metric), written.to_numpy(bool)
    has_metric = np.ones(len(table), bool) if metric is None else written[metric].to_numpy(bool)
    steps, histories = _histories(table, columns, metric, has_metric, notes)

    sources = []
    for rows, measured in histories:
        chosen = measured[-1]
        if take == "min" and not np.isnan(values[measured]).all():
            chosen = measured[np.nanargmin(values[measured])]
        so_far = rows[
            (np.arange(len(rows)) <= np.argmax(rows == chosen)) | (steps[rows, 0] == steps[chosen, 0])
        ]
        latest_first = np.append(chosen, so_far[::-1])
        sources.append(latest_first[is_written[latest_first].argmax(0)])
    cells = zip(table, np.transpose(sources), strict=True)
    result = pd.DataFrame({column: table[column].array.take(rows) for column, rows in cells})
    result.attrs = table.attrs

    ends = np.array([steps[measured[-1]] for _, measured in histories])
    if not columns or len(np.unique(ends[:, 0])) == 1:
        return result
    first = result[name].iloc[ends[:, 0].argmin()]
    notes.append(
        f"the runs end at different steps, from {ends[:, 0].min():g} ({first!r}) to {ends[:, 0].max():g}"
    )
    if len(result) == len(table):
        return result
    run_sizes = pd.DataFrame(
        {column: numbers_in(result, column, sizes=True) for column in sizes} or {"run": result.index}
    )
    is_short = np.all([_are_short(pd.Series(end), run_sizes) for end in ends.T], axis=0)
    status = np.full(len(result), "finished", dtype=object)
    for run in np.flatnonzero(is_short):
        rows, measured = histories[run]
        silence, usual = steps[rows[-1], 0] - ends[run, 0], np.diff(steps[measured, 0]).max(initial=0)
        if silence > 0 and silence >= usual and take != "min":
            # The log goes on without the metric. That is how pandas saves NaN, and a workbook an error.
            result[metric] = result[metric].mask(result.index == run)
        elif take != "last" and _is_improving(values[measured]):
            status[run] = "ended early"
    early = result.loc[status != "finished", name]
    if len(early):
        notes.append(
            f"{len(early)} run(s), such as {early.iloc[0]!r}, ended early while still improving; "
            "if that was by design, use --take last"
        )
        result["log_status"] = status
    return result


def _values(table: pd.DataFrame, metric: Hashable | None) -> np.ndarray:
    column = pd.Series(np.nan, table.index) if metric is None else table[metric]
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def run_numbers(table: pd.DataFrame, labels: Sequence[Hashable] = ()) -> np.ndarray:
    """A number for each row's run. Runs of one name differ by their ID or seed, or by ``labels``."""
    marks = [name for name in table if simplified(name) in _RUN_MARKS and table[name].notna().all()]
    keys = [name for name in (run_column(table), metric_column(table), *marks, *labels) if name is not None]
    if not keys:
        return np.zeros(len(table), int)
    return table.groupby([pd.factorize(table[name].astype(str))[0] for name in keys]).ngroup().to_numpy()


def _label_columns(table: pd.DataFrame, steps: np.ndarray, metric: Hashable | None) -> list[Hashable]:
    """The columns, such as a split, whose values are separate curves over the same steps of a run."""
    runs, labels = run_numbers(table), []
    rows = pd.DataFrame({"run": runs, "step": steps})
    advances = (rows.groupby("run")["step"].diff() > 0).to_numpy()
    most_at_a_step = rows.value_counts().max()
    for name in table:
        is_text = table[name].dtype.kind == "O"
        if name == metric or is_step(name) or not (is_text or most_at_a_step > 1):
            continue
        rows["level"] = levels = pd.factorize(table[name].astype(str) if is_text else table[name])[0]
        # A time or another metric has a new value in nearly every row.
        if not 1 <= levels.max() < len(table) / 2 or (levels.min() < 0 and not is_text):
            continue
        by_run = rows.groupby("run")["level"]
        most = np.maximum(most_at_a_step, by_run.size() / 3 * is_text)
        if (by_run.nunique() <= most).all() or not by_run.diff()[advances].any():
            spans = rows.groupby(["run", "level"])["step"].agg(["min", "max"]).sort_values(["run", "min"])
            if (spans["min"] <= spans["max"].groupby("run").shift()).any():
                labels.append(name)
    return labels


def _histories(
    table: pd.DataFrame,
    columns: list[Hashable],
    metric: Hashable | None,
    has_metric: np.ndarray,
    notes: list[str],
) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Return the steps, and for each curve the positions of all its rows and of those with the metric."""
    steps = table[columns].ffill().fillna(0).to_numpy(float, copy=True)
    steps = steps if columns else np.arange(len(table), dtype=float)[:, None]
    labels = _label_columns(table[has_metric], steps[has_metric, 0], metric) if has_metric.any() else []
    values, histories, replaced = _values(table, metric), [], 0
    for rows in table.groupby(run_numbers(table, labels)).indices.values():
        measured = rows[has_metric[rows]]
        if not len(measured):
            histories += [] if labels else [(rows, rows)]
            continue
        own = steps[measured, 0]
        forward, back = np.sum(np.diff(own) > 0), np.sum(np.diff(own) < 0)
        if back and forward >= 2 * back and len(np.unique(own)) < len(own):
            steps[measured, 0] = own = _cumulative_steps(steps[measured], values[measured])
            # A rerun, or a run resumed from a checkpoint, replaces all that was logged from its step on.
            restarts = np.append(np.where(np.diff(own) < 0, own[1:], np.inf), np.inf)
            kept = own < np.minimum.accumulate(restarts[::-1])[::-1]
            measured, replaced = measured[kept], replaced + int(np.sum(~kept))
        elif back:  # an export, which is not in the order of time
            rows = rows[np.argsort(steps[rows, 0], kind="stable")]
            measured = rows[has_metric[rows]]
        histories.append((rows, measured))
    if replaced:
        notes.append(f"left out {replaced} row(s) whose steps a later pass of the same run went over again")
    return steps, histories


def _cumulative_steps(steps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The first column of steps, made cumulative where the counter restarts but training continues."""
    own, counted, start = steps[:, 0], steps[:, 0].copy(), 0
    for at in (np.flatnonzero((np.diff(own) < 0) & (own[1:] <= own[0])) + 1).tolist():
        from_the_end, from_the_start = np.abs(values[at] - values[[at - 1, start]])
        if (steps[at, 1:] > steps[at - 1, 1:]).any() or 3 * from_the_end < from_the_start:
            counted[at:] = own[at:] + counted[at - 1] + (own[1] if own[at] == 0 else 0)
        else:
            counted[at:], start = own[at:], at
    return counted


def _are_short(ends: pd.Series, sizes: pd.DataFrame) -> pd.Series:
    """Which runs end before a step that other sizes agree on, or else before a run that is no larger.

    An end that three sizes share was planned. So may be ends that grow with the size.
    """
    size = sizes.groupby(list(sizes), dropna=False).ngroup()
    sharing = size.groupby(ends).transform("nunique")
    expected = ends.groupby(size).max()
    expected = size.map(expected.cummax() if len(sizes.columns) == 1 else expected) * (sharing.max() < 3)
    return (sharing < 3) & (ends < _NEARLY_ALL * np.fmax(expected, ends[sharing > 1].max()))


def _is_improving(values: np.ndarray) -> bool:
    """Whether the metric was still improving at the end, which it is not after early stopping."""
    if len(values) > 10 * _STRETCHES:  # a loss for each batch, whose noise would hide the trend
        values = np.array([part.mean() for part in np.array_split(values, _STRETCHES)])
    values = values * np.sign(values[0] - np.median(values))
    earlier, latest = np.split(values, [-2 if len(values) >= _STRETCHES else -1])
    return len(values) < 3 or not latest.min() >= earlier.min() - _LEAST_GAIN * abs(earlier.min())
