"""Find the tables in a folder, and read each file by its format."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bounds.core.errors import InputError, unknown
from empirical import store
from empirical.store.readers import binary_files
from empirical.store.readers.delimited import FREE_TEXT_ADVICE, read_delimited
from empirical.store.readers.json_rows import read_json, rows_as_table
from empirical.store.readers.names import find_column, printable
from empirical.store.readers.numbers import convert_numbers
from empirical.store.readers.text import EmptyFileError, as_lines, read_bytes
from empirical.store.records import Store
from empirical.store.tables import without_apostrophe

MAX_FILES = 10_000
SETTINGS_FILE = re.compile(r"(hparams|params|config|args)\.(json|ya?ml)")
EVENT_FILE = re.compile(r".*\.tfevents\..*")
_TRAINER_STATE = "trainer_state.json"
_TEXT = r".*\.(csv|tsv|jsonl|ndjson)"
# One log is often saved in several formats, so a folder is read as the first kind that has the metric.
_KINDS = (_TEXT, _TRAINER_STATE, rf"{_TEXT}\.gz", r".*\.parquet", r".*\.(xlsx?|ods)", EVENT_FILE, r".*\.json")
# An object, or an array of them. A printed Python dict, which starts {', is not JSON.
_JSON_START = re.compile(r"\s*(\{(?!')|\[\s*[{\]])")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Log:
    """One file's table."""

    path: Path
    table: pd.DataFrame
    written: pd.DataFrame
    """Which cells were logged. A blank was not, while a NaN was, by a run that diverged."""
    notes: list[str]


def read_files(paths: list[Path], y: str | None, decimal: str | None) -> tuple[list[Log], list[str]]:
    """The tables in these files and folders, and notes on what was left out."""
    logs: list[Log] = []
    notes: list[str] = []
    for path in _latest_trainer_states(_within_limit(paths)):
        try:
            logs += _read_folder(path, y, decimal, notes) if _holds_logs(path) else [_read(path, y, decimal)]
        except EmptyFileError as error:
            notes.append(f"left out a file: {error}")
    if not logs:
        raise InputError("; ".join(notes[:_MOST_NAMED]).replace("left out a file: ", ""))
    return logs, notes + [note for log in logs for note in log.notes]


def _within_limit(files: list[Path]) -> list[Path]:
    if not 0 < len(files) <= MAX_FILES:
        raise InputError(f"between 1 and {MAX_FILES} files can be read at once, not {len(files)}")
    return files


def _holds_logs(path: Path) -> bool:
    """Whether this is a folder, and not one of our own results."""
    return os.path.isdir(path) and not ((path / "experiment.json").is_file() or Store(path).stored_keys())


def _read_folder(folder: Path, y: str | None, decimal: str | None, notes: list[str]) -> list[Log]:
    files = _latest_trainer_states(_visible_files(folder))
    tables = [file for file in files if not SETTINGS_FILE.fullmatch(file.name)]
    kinds = [[file for file in tables if re.fullmatch(kind, file.name.lower())] for kind in _KINDS]
    columns, unread = {}, []
    for kind in filter(None, kinds):
        logs, skipped = [], []
        for file in _within_limit(kind):
            try:
                log = _read(file, y, decimal)
            except InputError as error:
                skipped.append(str(error))
                unread.append(str(error))
                continue
            columns.update(dict.fromkeys(log.table))
            if _has_metric(log.table, y):
                logs.append(log)
            else:
                skipped.append(f"{file} has no column {y!r}")
        if logs:
            if skipped:
                notes.append(f"left out {len(skipped)} file(s): {'; '.join(skipped[:_MOST_NAMED])}")
            if others := [file.name for other in kinds[:-1] if other is not kind for file in other]:
                notes.append(f"left out {len(others)} file(s) of another kind, such as {others[0]!r}")
            return logs
    causes = [printable(unknown("column", y, list(columns)))] * bool(columns) + unread[:1]
    raise InputError("; ".join(causes) or f"{folder} holds no table or results. {FREE_TEXT_ADVICE}")


def _visible_files(folder: Path) -> list[Path]:
    """In natural order, so that version_2 comes before version_10."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        files += [Path(parent, name) for name in names if not name.startswith((".", "~"))]
    return sorted(files, key=lambda file: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(file)))


def _latest_trainer_states(files: list[Path]) -> list[Path]:
    """The files, with one state for each run of the Trainer: every checkpoint repeats the history so far."""
    latest: dict[Path, tuple[float, Path]] = {}
    for file in files:
        if file.name == _TRAINER_STATE:
            saved = re.fullmatch("checkpoint-([0-9]+)", file.parent.name)
            run, step = (file.parent.parent, float(saved[1])) if saved else (file.parent, float("inf"))
            latest[run] = max(latest.get(run, (step, file)), (step, file))
    kept = {file for _, file in latest.values()}
    return [file for file in files if file.name != _TRAINER_STATE or file in kept]


def _has_metric(table: pd.DataFrame, y: str | None) -> bool:
    # Trackers' exports name the metric elsewhere, and call its column "value".
    return y is None or any(find_column(table, name) is not None for name in (y, "value"))


def _read(path: Path, y: str | None, decimal: str | None) -> Log:
    if os.path.isdir(path):
        table = store.load(path)
        return Log(path, table, table.notna(), [])
    source, content = str(path), read_bytes(path)
    if content.startswith(binary_files.GZIP):
        content = binary_files.decompress(content, source)
    notes: list[str] = []
    if EVENT_FILE.fullmatch(path.name):
        table, written = rows_as_table(binary_files.event_rows(path), source)
    elif content.startswith(binary_files.PARQUET):
        table, written = binary_files.read_parquet(content, source)
        table = convert_numbers(table, decimal=decimal)
    elif content.startswith(binary_files.WORKBOOKS):
        table, written, notes = _read_workbook(content, source, y, decimal)
    elif _is_json(text := as_lines(content, source), path):
        table, written = read_json(text, source, decimal=decimal, metric=y)
    else:
        table, written, notes = read_delimited(text, source, decimal=decimal, metric=y)
        table = _without_apostrophes(table) if "seed" in table and "status" in table else table
    if table.empty:
        raise EmptyFileError(f"{path} has no data rows" + "".join(f"; {note}" for note in notes))
    return Log(path, table, written, notes)


def _read_workbook(
    content: bytes, source: str, y: str | None, decimal: str | None
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The only sheet, or the only one with a table of numbers that has the metric."""
    sheets, found = binary_files.sheets_as_text(content, source), {}
    for name, text in sheets.items():
        try:
            table, written, notes = read_delimited(text, source, decimal=decimal, metric=y, separators="\t")
        except InputError:
            if len(sheets) == 1:
                raise
            continue
        if len(sheets) == 1 or (_has_metric(table, y) and not table.select_dtypes("number").empty):
            found[name] = table, written, notes + [f"read only the sheet {name!r}"] * (len(sheets) > 1)
    if len(found) != 1:
        raise InputError(
            f"{source} has {len(sheets)} sheets ({printable(', '.join(map(repr, list(sheets)[:8])))}), and "
            f"{len(found)} of them hold {'a table' if y is None else repr(y)}: save the one to read as a "
            "file of its own, or load it with pandas.read_excel(path, sheet_name=...)"
        )
    return found.popitem()[1]


def _is_json(text: str, path: Path) -> bool:
    looks_like_json = _JSON_START.match(text[:1000]) is not None
    return looks_like_json or path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))


def _without_apostrophes(table: pd.DataFrame) -> pd.DataFrame:
    """Our own results.csv, whose text is guarded against spreadsheets, as it was before it was saved."""
    for name in table:
        if table[name].dtype.kind == "O":
            table[name] = table[name].map(without_apostrophe)
    return table.rename(columns=without_apostrophe)
