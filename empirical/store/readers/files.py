"""Find the tables in a folder, and read each file by its format."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bounds.core.errors import InputError, unknown
from empirical import store
from empirical.store.limited import read_bytes
from empirical.store.readers import binary_files, text
from empirical.store.readers.delimited import FREE_TEXT_ADVICE, read_delimited
from empirical.store.readers.json_rows import read_json, rows_as_table
from empirical.store.readers.names import find_column, printable
from empirical.store.readers.numbers import convert_numbers
from empirical.store.readers.text import EmptyFileError, as_lines
from empirical.store.records import Store

MAX_FILES = 10_000
SETTINGS_FILE = re.compile(r"(hparams|params|config|args)\.(json|ya?ml)")
EVENT_FILE = re.compile(r".*\.tfevents\..*")
_TRAINER_STATE = "trainer_state.json"
_TEXT = r".*\.(csv|tsv|jsonl|ndjson)"
# One log is often saved in several formats, so a folder is read as the first kind that has the metric.
_KINDS = (_TEXT, _TRAINER_STATE, rf"{_TEXT}\.gz", r".*\.parquet", r".*\.(xlsx?|ods)", EVENT_FILE, r".*\.json")
# An object, or an array of them. A printed Python dict, which starts {', is not JSON.
_JSON_START = re.compile(r"\s*(\{(?!')|\[\s*[{\]])")
_JSON_NAME = re.compile(r".*\.(json|jsonl|ndjson)(\.gz)?", re.IGNORECASE)
# In our own results.csv, an apostrophe keeps a spreadsheet from running text as a formula.
_GUARD = re.compile(r"""(^|,)("?)'(?=[-=+@'])""", re.MULTILINE)
_MOST_NAMED = 5

Logs = dict[Path, pd.DataFrame]
"""Each file's table, in which a NaN that was logged is ``LOGGED_NAN``."""


@dataclass(frozen=True)
class Reader:
    """Reads the files that hold the metric ``y``, and notes what it leaves out."""

    y: str | None
    decimal: str | None
    notes: list[str] = field(default_factory=list)

    def read(self, paths: list[Path]) -> Logs:
        if len(set(map(os.path.abspath, paths))) < len(paths):
            raise InputError("a file is given twice, which would count its rows twice")
        logs: Logs = {}
        for path in _latest_trainer_states(_within_limit(paths)):
            try:
                logs |= self._folder(path) if os.path.isdir(path) else {path: self._file(path)}
            except EmptyFileError as error:
                self.notes.append(f"left out a file: {error}")
        if not logs:
            raise InputError("; ".join(self.notes[:_MOST_NAMED]).replace("left out a file: ", ""))
        return logs

    def _folder(self, folder: Path) -> Logs:
        if (folder / "experiment.json").is_file() or Store(folder).stored_keys():
            return {folder: store.load(folder)}
        files = _latest_trainer_states(_visible_files(folder))
        kinds = [[file for file in files if re.fullmatch(kind, file.name.lower())] for kind in _KINDS]
        columns, causes = {}, []
        for kind in filter(None, kinds):
            logs, skipped = {}, []
            for file in _within_limit(kind):
                try:
                    table = self._file(file)
                except InputError as error:
                    skipped.append(str(error))
                    causes.append(str(error))
                    continue
                columns.update(dict.fromkeys(table))
                if self._has_metric(table):
                    logs[file] = table
                else:
                    skipped.append(f"{file} has no column {self.y!r}")
            if logs:
                if skipped:
                    self.notes.append(f"left out {len(skipped)} file(s): {'; '.join(skipped[:_MOST_NAMED])}")
                if others := [file.name for other in kinds[:-1] if other is not kind for file in other]:
                    self.notes.append(
                        f"left out {len(others)} file(s) of another kind, such as {others[0]!r}"
                    )
                return logs
        causes = [printable(unknown("column", self.y, list(columns)))] * bool(columns) + causes[:1]
        raise InputError("; ".join(causes) or f"{folder} holds no table or results. {FREE_TEXT_ADVICE}")

    def _file(self, path: Path) -> pd.DataFrame:
        source, content = str(path), read_bytes(path, text.MAX_BYTES)
        if content.startswith(binary_files.GZIP):
            content = binary_files.decompress(content, source)
        if EVENT_FILE.fullmatch(path.name):
            table = rows_as_table(binary_files.event_rows(path), source)
        elif content.startswith(binary_files.PARQUET):
            table = convert_numbers(binary_files.read_parquet(content, source), decimal=self.decimal)
        elif content.startswith(binary_files.WORKBOOKS):
            table = self._workbook(content, source)
        else:
            table = self._text(as_lines(content, source), source)
        if table.empty:
            raise EmptyFileError(f"{path} has no data rows")
        return table

    def _text(self, lines: str, source: str) -> pd.DataFrame:
        if _JSON_START.match(lines[:1000]) or _JSON_NAME.fullmatch(source):
            return convert_numbers(read_json(lines, source, self.y), decimal=self.decimal, mark_nan=True)
        lines = _GUARD.sub(r"\1\2", lines) if re.match(".*seed,status", lines) else lines
        return read_delimited(lines, source, self.y, self.decimal, self.notes)

    def _workbook(self, content: bytes, source: str) -> pd.DataFrame:
        """The only sheet, or the only one with a table of numbers that has the metric."""
        sheets, found = binary_files.sheets_as_text(content, source), {}
        if len(sheets) == 1:
            return self._text(sheets.popitem()[1], source)
        for name, lines in sheets.items():
            try:
                table = self._text(lines, source)
            except InputError:
                continue
            if self._has_metric(table) and not table.select_dtypes("number").empty:
                found[name] = table
        if len(found) != 1:
            raise InputError(
                f"{source} has {len(sheets)} sheets ({printable(', '.join(map(repr, list(sheets)[:8])))}), "
                f"and {len(found)} of them hold {'a table' if self.y is None else repr(self.y)}: save the "
                "one to read as a file of its own, or load it with pandas.read_excel(path, sheet_name=...)"
            )
        name, table = found.popitem()
        self.notes.append(f"read only the sheet {name!r}")
        return table

    def _has_metric(self, table: pd.DataFrame) -> bool:
        # Trackers' exports name the metric elsewhere, and call its column "value".
        return self.y is None or any(find_column(table, name) is not None for name in (self.y, "value"))


def _within_limit(files: list[Path]) -> list[Path]:
    if not 0 < len(files) <= MAX_FILES:
        raise InputError(f"between 1 and {MAX_FILES} files can be read at once, not {len(files)}")
    return files


def _visible_files(folder: Path) -> list[Path]:
    """All but hidden files and settings, in natural order: version_2 comes before version_10."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        files += [
            Path(parent, name) for name in names if name[0] not in ".~" and not SETTINGS_FILE.fullmatch(name)
        ]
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
