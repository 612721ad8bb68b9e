"""JSON Lines, a JSON array of rows, a JSON object of columns, the Trainer's state, or a settings file."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.numbers import convert_numbers, says_not_logged
from empirical.store.readers.text import check_shape, decode, read_bytes

MAX_DEPTH = 20
_ROWS_AT_ONCE = 20_000
_COMMENT_OR_FENCE = re.compile(r"\n[ \t]*(?://|#|```).*")
# A NaN that was written stays a word for now, since pandas would not tell it from an absent key.
_DECODER = json.JSONDecoder(parse_constant=lambda word: word if word == "NaN" else float(word))


def read_json(
    text: str, source: str, *, decimal: str | None, metric: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows in ``text``, and which cells were written. Nested keys are joined, as ``config.width``."""
    table, written = rows_as_table((_flatten(row, source) for row in _rows(text, source, metric)), source)
    return convert_numbers(table, decimal=decimal), written & ~says_not_logged(table)


def read_settings(path: Path) -> dict[str, Any]:
    """The single values in a JSON or YAML file of a run's settings."""
    import yaml

    source, text = str(path), decode(read_bytes(path), str(path))
    try:
        # This loader makes only text, lists and dicts, whatever Python objects the tags ask for.
        document = _load(text, source, 0) if path.suffix == ".json" else yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{source} is not valid YAML") from None
    settings = _flatten(document or {}, source)
    return {name: value for name, value in settings.items() if not isinstance(value, list)}


def rows_as_table(rows: Iterator[dict[str, Any]], source: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and which cells were written. The word NaN is a written value."""
    chunks, names, count = [], set[str](), 0
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        names.update(*chunk)
        count += len(chunk)
        check_shape(count, len(names), source)
        chunks.append(pd.DataFrame(chunk))
    table = pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame()
    written = table.notna()
    for name in [name for name in table if table[name].dtype.kind == "O"]:
        known = written[name] & (table[name] != "NaN")
        table[name] = table[name].where(known).infer_objects() if known.any() else float("nan")
    return table, written


def _rows(text: str, source: str, metric: str | None) -> Iterator[Any]:
    text = _COMMENT_OR_FENCE.sub("\n", "\n" + text)[1:]
    first_line = text.lstrip().partition("\n")[0].strip()
    if first_line.startswith("[") or first_line == "{" or "\n" not in text.strip():
        yield from _document_rows(_load(text, source, 0), source, metric)
        return
    lines = text.split("\n")
    for start in range(0, len(lines), _ROWS_AT_ONCE):
        yield from _load_lines(lines[start : start + _ROWS_AT_ONCE], source, start)


def _load_lines(lines: list[str], source: str, lines_above: int) -> list[Any]:
    """Parsed as one array, which is three times faster, or else one by one to find the line at fault."""
    filled = list(filter(None, lines))
    with suppress(ValueError, RecursionError):
        rows = _DECODER.decode(f"[{','.join(filled)}]")
        if len(rows) == len(filled):
            return rows
    return [_load(line, source, number) for number, line in enumerate(lines, lines_above) if line.strip()]


def _document_rows(document: Any, source: str, metric: str | None) -> list[Any]:
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and isinstance(document.get("log_history"), list):
        return document["log_history"]
    # One run's results, such as train.loss and val.loss, can have the shape of columns.
    if _is_indexed_columns(document) and metric not in _flatten(document, source):
        labels = list(next(iter(document.values())))
        index = {} if labels == list(map(str, range(len(labels)))) else {"index": labels}
        document = index | {name: [cells[label] for label in labels] for name, cells in document.items()}
    if not isinstance(document, dict) or not all(isinstance(value, list) for value in document.values()):
        return [document]
    if len(document) == 1 and dict in map(type, *document.values()):
        return next(iter(document.values()))
    if len(set(map(len, document.values()))) > 1:
        raise InputError(f"{source} holds lists of different lengths, which do not make a table")
    return [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)]


def _is_indexed_columns(document: Any) -> bool:
    """Whether each key holds an object from the same row labels to cells, as in ``DataFrame.to_json()``."""
    columns = list(document.values()) if isinstance(document, dict) else []
    alike = all(isinstance(one, dict) and one.keys() == columns[0].keys() for one in columns)
    return len(columns) > 1 and alike and dict not in map(type, columns[0].values())


def _load(text: str, source: str, lines_above: int) -> Any:
    try:
        return _DECODER.decode(text)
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
        if isinstance(value, dict) and value:
            flat.update(
                {f"{key}.{inner}": item for inner, item in _flatten(value, source, depth + 1).items()}
            )
        else:
            flat[key] = None if value == {} else value
        check_shape(0, len(flat), source)
    return flat
