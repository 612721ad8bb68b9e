"""Tables as people have them: spreadsheets' CSV, JSON Lines, results folders and trackers' exports."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bounds.core.errors import InputError, unknown
from empirical.store.readers import trackers
from empirical.store.readers.delimited import read_delimited
from empirical.store.readers.json_rows import read_json
from empirical.store.readers.names import find_column, require_column, simplified
from empirical.store.readers.numbers import AMBIGUOUS
from empirical.store.readers.text import read_text

__all__ = ["read_table"]

NOTES = "notes"
"""The key in ``DataFrame.attrs`` of what the reader left out. A fit repeats these among its warnings."""
MAX_FILES = 10_000
_TAKES = ("last", "min", "all")
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")

FilePath = str | os.PathLike[str]


def read_table(
    source: FilePath | Sequence[FilePath],
    *,
    name_pattern: str | None = None,
    take: str | None = None,
    x: str = "size",
    y: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    r"""Read a CSV, TSV or JSON Lines file, several of them, a folder of them, or a results folder.

    The encoding, the separator, the decimal mark and the header row are found by looking. Several
    files, or a wide export of Weights & Biases, give one long table with a column ``run``.
    ``table.attrs["notes"]`` lists what was left out.

    Args:
        source: A path, or a list of paths.
        name_pattern: A regular expression for the runs' names, such as ``w(\d+)``. Each named group
            becomes a column, and a group without a name becomes the column ``x``.
        take: Which steps of each run to keep: ``"last"``, ``"min"`` (where ``y`` is least) or ``"all"``.
            The default is the last if there is a pattern and ``x`` is not the step, and otherwise all.
        x: The column of sizes that will be fitted.
        y: The column that will be fitted. Steps at which a run logged only other metrics are skipped.
        decimal: ``"."`` or ``","``, for a file that leaves it open.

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
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]
    files = [file for path in paths for file in _files(path)]
    if not 0 < len(files) <= MAX_FILES:
        raise InputError(f"between 1 and {MAX_FILES} files can be read at once, not {len(files)}")

    read = [_read_one(file, decimal, y) for file in files]
    notes = [note for _, file_notes in read for note in file_notes]
    table = _join([table for table, _ in read], files, y) if len(files) > 1 else read[0][0]
    attrs: dict[Hashable, Any] = {AMBIGUOUS: {}}
    for part, _ in read:
        attrs[AMBIGUOUS].update(part.attrs.get(AMBIGUOUS, {}))
    if name_pattern is not None:
        table, more = trackers.add_settings_from_names(table, name_pattern, x)
        notes += more

    step = trackers.step_column(table)
    if take is None:
        across_runs = name_pattern is not None and step is not None and find_column(table, x) != step
        take = "last" if across_runs else "all"
    if take != "all":
        table, more = trackers.one_row_per_run(table, take, None if y is None else require_column(table, y))
        notes += more
    table.attrs = {**attrs, NOTES: notes}
    return table


def _files(path: Path) -> list[Path]:
    if not os.path.isdir(path) or _is_results_folder(path):
        return [path]
    found = sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in _TABLE_SUFFIXES)
    if not found:
        raise InputError(f"{path} is not a results folder, and holds no CSV, TSV or JSON Lines file")
    return found


def _is_results_folder(path: Path) -> bool:
    return any((path / "runs").glob("*.json")) or (path / "experiment.json").is_file()


def _read_one(path: Path, decimal: str | None, y: str | None) -> tuple[pd.DataFrame, list[str]]:
    if os.path.isdir(path):
        from empirical.store import load

        return load(path), []
    text = read_text(path)
    notes: list[str] = []
    start = text[:1000].lstrip()
    is_json = start.startswith("{") or start[:1] + start[1:].lstrip()[:1] in ("[{", "[]")
    if is_json or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        table = read_json(text, str(path), decimal=decimal)
    else:
        table, notes = read_delimited(text, str(path), decimal=decimal, metric=y)
    if table.empty:
        raise InputError(f"{path} has no data rows")
    return table, notes


def _join(tables: list[pd.DataFrame], files: list[Path], y: str | None) -> pd.DataFrame:
    """Several files as one table, with a column of the runs' names."""
    absolute = [Path(os.path.abspath(file)) for file in files]
    if len(set(absolute)) < len(absolute):
        raise InputError("a file is given twice, which would count its rows twice")
    root = os.path.commonpath([file.parent for file in absolute])
    names = [file.relative_to(root).with_suffix("").as_posix() for file in absolute]
    spelling: dict[str, Hashable] = {}
    parts = []
    for table, name in trackers.runs_of_one_tag(list(zip(tables, names, strict=True)), y):
        # Files saved at different times may spell one column in different ways.
        respelt = {column: spelling.setdefault(simplified(column), column) for column in table}
        part = table.rename(columns=respelt) if len(set(respelt.values())) == len(respelt) else table
        parts.append(part if trackers.RUN in part else part.assign(**{trackers.RUN: name}))
    return pd.concat(parts, ignore_index=True)
