"""Tables as people have them: CSV, JSON, workbooks, Parquet, results folders and training logs."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bounds.core.errors import InputError, unknown
from empirical.store.readers import histories, trackers
from empirical.store.readers.conditions import Where, matching_rows
from empirical.store.readers.files import Reader
from empirical.store.readers.names import find_column, require_column
from empirical.store.readers.numbers import AMBIGUOUS, LOGGED_NAN
from empirical.store.readers.runs import add_settings_from_names, join_runs

NOTES = "notes"
"""The key in ``DataFrame.attrs`` of what the reader left out. A fit repeats these among its warnings."""
FROM_ZERO = "counted from zero"
"""The key of the columns of steps that run 0, 1, 2, ..., which the rows that are kept may not show."""
TAKE = "take"
"""The key of the argument ``take``. With ``"all"``, a fit accepts a run's rows as repeats."""
_TAKES = ("last", "min", "all")

FilePath = str | os.PathLike[str]


def read_table(
    source: FilePath | Sequence[FilePath],
    *,
    name_pattern: str | None = None,
    take: str | None = None,
    x: str | Sequence[str] = "size",
    y: str | None = None,
    where: Where | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    r"""Read a table or training logs, as the program that wrote them saved them, into a DataFrame.

    It takes CSV, TSV, JSON, JSON Lines, workbooks, Parquet, gzip, TensorBoard's event files and results
    folders. The encoding, the separator, the decimal mark and the header row are detected. Several
    files, or a wide export of Weights & Biases, give one long table with a column ``run``.

    Args:
        source: The path of a file or a folder, or a list of paths.
        name_pattern: A regular expression for the runs' names, such as ``w(\d+)``. Each named group
            becomes a column, and a group without a name becomes the column ``x``.
        take: Which steps of each run to keep: ``"last"``, ``"min"`` (where ``y`` is least) or ``"all"``.
            By default, if each run has one size, its last row is kept and runs that were cut short are
            marked in a column ``log_status``. ``"last"`` marks none.
        x: The column of sizes that will be fitted, or several.
        y: The column that will be fitted. Steps, files and sheets without it are skipped.
        where: The rows from which each run's row is taken, as in ``fit``.
        decimal: ``"."`` or ``","``, for a file that leaves it open.

    Returns:
        The table. Its ``attrs["notes"]`` lists what was left out.

    >>> import empirical, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "export.csv")
    ...     _ = path.write_text("Step,w8 - loss,w16 - loss\n100,0.9,0.7\n200,0.5,0.3\n")
    ...     print(empirical.read_table(path, name_pattern=r"w(?P<width>\d+)"))
       run  Step  loss  width
    0   w8   200   0.5      8
    1  w16   200   0.3     16
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    if take not in (None, *_TAKES):
        raise InputError(unknown("take", take, _TAKES))
    if take == "min" and y is None:
        raise InputError("take='min' needs y, the column whose least value is wanted")
    names = [x] if isinstance(x, str) else list(x) or ["size"]
    paths = [
        Path(path).expanduser() for path in ([source] if isinstance(source, str | os.PathLike) else source)
    ]
    reader = Reader(y, decimal)
    logs, notes = reader.read(paths), reader.notes
    ambiguous = {name: why for log in logs.values() for name, why in log.attrs.get(AMBIGUOUS, {}).items()}
    table = join_runs(logs, notes) if len(logs) > 1 else logs.popitem()[1]
    if y is not None:
        table = trackers.rows_of_metric(table, y)
    if name_pattern is not None:
        table = add_settings_from_names(table, name_pattern, names[0], notes)
    written, table = (
        table.notna(),
        table.replace({name: {LOGGED_NAN: math.nan} for name in table.select_dtypes("floating")}),
    )
    table.attrs = {AMBIGUOUS: ambiguous}

    sizes = [column for column in (find_column(table, name) for name in names) if column is not None]
    steps = [column for column in sizes if trackers.is_step(column) or column in trackers.step_columns(table)]
    from_zero = [
        column for column in filter(trackers.is_step, sizes) if trackers.counts_from_zero(table[column])
    ]
    metric = None if y is None else find_column(table, y)
    if take is None and not steps:
        one_each = histories.is_one_size_a_run(table, sizes, named=name_pattern is not None)
    else:
        one_each = take in ("last", "min")
    if one_each:
        metric = None if y is None else require_column(table, y)
        table = table[matching_rows(table, where, except_on=metric)]
        table = histories.one_row_per_run(table, written.loc[table.index], take, sizes, metric, notes)
    elif steps:
        table = table[written[metric]] if metric is not None and trackers.is_step(steps[0]) else table
        table = table if take == "all" else histories.without_repeated_steps(table, steps[0], metric, notes)
    table = table.reset_index(drop=True)
    table.attrs = {AMBIGUOUS: ambiguous, NOTES: notes, FROM_ZERO: from_zero, TAKE: take}
    return table
