"""Records as a table, and that table as `results.csv` and back without loss."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bounds.core import InputError
from empirical.store.atomic import write_atomically
from empirical.store.limited import read_bytes
from empirical.store.records import Record

if TYPE_CHECKING:
    from pandas import DataFrame

Columns = dict[str, list[Any]]

MAX_CSV_BYTES = 2**30
# Spreadsheets run a cell that starts with one of the first four. An apostrophe in front keeps it text.
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "'")


def columns_of(records: Sequence[Record]) -> Columns:
    """Settings, seed, status and metrics, and the failure if there is any. What a run lacks is None."""
    names = [name for record in records for name in record.settings]
    names += ["seed", "status", *(name for record in records for name in record.metrics)]
    if any(record.failure for record in records):
        names.append("failure")
    rows = [
        {
            **record.metrics,
            **record.settings,
            "seed": record.seed,
            "status": record.status,
            "failure": record.failure,
        }
        for record in records
    ]
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(names)}


def frame(columns: Columns) -> DataFrame:
    """The table that users and experiments see."""
    import pandas as pd

    return pd.DataFrame({name: pd.Series(values, dtype=_dtype(values)) for name, values in columns.items()})


def write_csv(path: Path, columns: Columns) -> dict[str, Any]:
    """Write the table, and return the layout that :func:`read_csv` needs."""
    kinds = {name: "text" if _is_text(values) else "json" for name, values in columns.items()}
    cells = [[_encode(value, kinds[name]) for value in values] for name, values in columns.items()]
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(_encode(name, "text") for name in columns)
    writer.writerows(zip(*cells, strict=True))
    write_atomically(path, buffer.getvalue())
    return {"rows": len(columns["seed"]), "columns": kinds}


def read_csv(path: Path, layout: dict[str, Any]) -> Columns:
    """Read what :func:`write_csv` wrote. A file that no longer fits its layout is refused, not guessed at."""
    import pandas as pd

    advice = "restore it, or run the sweep again"
    content = io.BytesIO(read_bytes(path, MAX_CSV_BYTES))
    try:
        cells = pd.read_csv(content, header=None, dtype=object, na_filter=False, encoding="utf-8-sig")
    except (pd.errors.ParserError, pd.errors.EmptyDataError, UnicodeError) as error:
        raise InputError(f"{path} is no longer comma-separated UTF-8 as it was written: {advice}") from error
    cells = cells[(cells != "").any(axis=1)]
    header = [_decode(name, "text") for name in cells.iloc[:1].to_numpy().ravel()]
    if header != list(layout["columns"]) or len(cells) - 1 != layout["rows"]:
        raise InputError(f"{path} no longer has the columns and rows that experiment.json lists: {advice}")
    columns: Columns = {}
    for position, (name, kind) in enumerate(layout["columns"].items()):
        columns[name] = []
        for row, cell in enumerate(cells.iloc[1:, position], start=2):
            try:
                columns[name].append(_decode(cell, kind))
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{path}, row {row}: cannot read {cell[:40]!r} as {name}: {advice}"
                ) from error
    return columns


def _dtype(values: list[Any]) -> type | None:
    # A metric that was NaN in every run is still a column of numbers.
    return float if all(value is None for value in values) else None


def _is_text(values: list[Any]) -> bool:
    return all(
        value is None or (isinstance(value, str) and value and value.isprintable()) for value in values
    )


def _encode(value: Any, kind: str) -> str:
    if value is None:
        return ""
    if kind == "text":
        return f"'{value}" if value.startswith(_NEEDS_APOSTROPHE) else value
    return json.dumps(value, separators=(",", ":"))


def _decode(cell: str, kind: str) -> Any:
    if not cell:
        return None
    return cell.removeprefix("'") if kind == "text" else json.loads(cell)
