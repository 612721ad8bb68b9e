"""JSON Lines, JSON as pandas saves it, the Trainer's state, and files of settings."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.numbers import LOGGED_NAN
from empirical.store.readers.text import check_shape, read_text

_COMMENT_OR_FENCE = re.compile(r"^[ \t]*(?://|#|```).*", re.MULTILINE)
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder(parse_constant=lambda word: LOGGED_NAN if word == "NaN" else float(word))


def read_json(text: str, source: str, y: str | None) -> pd.DataFrame:
    """The rows in ``text``. Nested keys are joined, as in ``config.width``."""
    try:
        documents = list(_documents(_COMMENT_OR_FENCE.sub("", text)))
        rows = _rows_of(documents[0], y) if len(documents) == 1 else documents
        rows = list(map(_flatten, rows))
    except json.JSONDecodeError as error:
        raise InputError(f"{source}: line {error.lineno} is not valid JSON ({error.msg})") from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply") from None
    except (ValueError, TypeError):
        raise InputError(f"{source} must hold one JSON object per row, or columns of equal length") from None
    return rows_as_table(rows, source)


def read_settings(path: Path) -> dict[str, Any]:
    """The single values in a JSON or YAML file of a run's settings."""
    import yaml

    text = read_text(path)
    try:
        # This loader makes only text, lists and dicts, whatever Python objects the tags ask for.
        settings = _flatten(json.loads(text) if path.suffix == ".json" else yaml.load(text, yaml.BaseLoader))
    except (yaml.YAMLError, ValueError, TypeError, RecursionError):
        raise InputError(f"{path} does not hold settings as JSON or YAML") from None
    # Weights & Biases saves each setting under the key "value".
    return {name.removesuffix(".value"): one for name, one in settings.items() if not isinstance(one, list)}


def rows_as_table(rows: list[dict[str, Any]], source: str) -> pd.DataFrame:
    """A column for every key. The size is checked first, since a few keys a row can make a huge table."""
    check_shape(len(rows), len(set().union(*rows)), source)
    return pd.DataFrame(rows)


def _documents(text: str) -> Iterator[Any]:
    """The JSON values that follow one another in ``text``."""
    end = 0
    while start := _NOT_SPACE.search(text, end):
        document, end = _DECODER.raw_decode(text, start.start())
        yield document


def _rows_of(document: Any, y: str | None) -> Iterable[Any]:
    if not isinstance(document, dict):
        return document
    if {"columns", "data"} <= document.keys():  # pandas's orient="split", and a table of Weights & Biases
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    values = list(document.values())
    if all(isinstance(value, list) and dict not in map(type, value) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if y in _flatten(document):  # one run's results
        return [document]
    # As under the Trainer's key "log_history".
    lists = [value for value in values if isinstance(value, list) and set(map(type, value)) == {dict}]
    if len(lists) == 1:
        return lists[0]
    if len(values) > 1 and all(isinstance(one, dict) and one.keys() == values[0].keys() for one in values):
        table = pd.DataFrame.from_dict(document, orient="index" if y in values[0] else "columns")
        return (table if table.index[0] == "0" else table.reset_index()).to_dict("records")
    return [document]


def _flatten(row: Any) -> dict[str, Any]:
    if dict not in map(type, dict.values(row)):  # a TypeError for anything but an object
        return row
    flat: dict[str, Any] = {}
    for key, value in row.items():
        is_nested = isinstance(value, dict)
        flat |= {f"{key}.{name}": one for name, one in _flatten(value).items()} if is_nested else {key: value}
        check_shape(0, len(flat), "an object")
    return flat
