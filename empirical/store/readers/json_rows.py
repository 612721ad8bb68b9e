"""JSON Lines, a JSON array of rows, or a JSON object of columns."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.numbers import convert_numbers
from empirical.store.readers.text import MAX_COLUMNS

MAX_DEPTH = 20
MAX_CELLS = 200_000_000
_ROWS_AT_ONCE = 20_000


def read_json(text: str, source: str, *, decimal: str | None) -> pd.DataFrame:
    """The rows in ``text``. Nested objects become columns such as ``config.width``."""
    rows = (_flatten(row, source) for row in _rows(text, source))
    chunks, names, count = [], set[str](), 0
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        names.update(*chunk)
        count += len(chunk)
        if len(names) > MAX_COLUMNS or len(names) * count > MAX_CELLS:
            raise InputError(f"{source} is past the limit of {MAX_COLUMNS} keys or {MAX_CELLS} cells")
        chunks.append(pd.DataFrame(chunk))
    table = pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame()
    return convert_numbers(table, decimal=decimal)


def _rows(text: str, source: str) -> Iterator[Any]:
    first_line = text.lstrip().partition("\n")[0].strip()
    if first_line.startswith("[") or first_line == "{" or "\n" not in text.strip():
        yield from _document_rows(_load(text, source, 0), source)
        return
    lines = text.split("\n")
    for start in range(0, len(lines), _ROWS_AT_ONCE):
        yield from _load_lines(lines[start : start + _ROWS_AT_ONCE], source, start)


def _load_lines(lines: list[str], source: str, lines_above: int) -> list[Any]:
    """Parsed as one array, which is three times faster, or else one by one to find the line at fault."""
    filled = list(filter(None, lines))
    with suppress(ValueError, RecursionError):
        rows = json.loads(f"[{','.join(filled)}]")
        if len(rows) == len(filled):
            return rows
    return [
        _load(line, source, number)
        for number, line in enumerate(lines, lines_above)
        if line.strip() and not line.lstrip().startswith(("//", "#", "```"))
    ]


def _document_rows(document: Any, source: str) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or not all(isinstance(value, list) for value in document.values()):
        return [document]
    if len(document) == 1:
        return next(iter(document.values()))
    if len(set(map(len, document.values()))) > 1:
        raise InputError(f"{source} holds lists of different lengths, which do not make a table")
    return [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)]


def _load(text: str, source: str, lines_above: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}: line {lines_above + error.lineno} is not valid JSON ({error.msg})"
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{source} is nested too deeply, or holds a number of thousands of digits") from None


def _flatten(row: Any, source: str, depth: int = 0) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise InputError(f"{source} must hold one JSON object per row, not a {type(row).__name__}")
    if dict not in map(type, row.values()):
        return row
    if depth == MAX_DEPTH:
        raise InputError(f"{source} nests objects deeper than the limit of {MAX_DEPTH}")
    flat = {}
    for key, value in row.items():
        if isinstance(value, dict):
            flat.update(
                {f"{key}.{inner}": item for inner, item in _flatten(value, source, depth + 1).items()}
            )
        else:
            flat[key] = value
    return flat
