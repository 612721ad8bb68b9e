"""CSV and its relatives: find the separator and the header, then let pandas read the body."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.names import distinct, simplified
from empirical.store.readers.numbers import convert_numbers, is_missing, is_number
from empirical.store.readers.text import EmptyFileError, check_shape
from empirical.store.readers.trackers import is_wide_export, lengthen

# Where two separators explain a file equally well the earlier wins: a comma may be a decimal mark.
_SEPARATORS = "\t;|, "
_HEAD_LINES = 200
_UNIT = re.compile(r":?-*:?|\(.*\)|\[.*\]|%|m?s|sec|min|nats|bits|[kMG]B")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|avg|median)[ :]*", re.IGNORECASE)
_TRUTHS = ["True", "TRUE", "true", "False", "FALSE", "false"]
_LEAD_IN = re.compile(r"^(#|[A-Za-z]+:(?= ))")  # as in "# x y" or "Data:  x  y"
_NOT_DATA = re.compile(r"^(?:# .*|```.*|[ \t]+)$", re.MULTILINE)
_NAME_AND_VALUE = re.compile(r"[A-Za-z]['\"]?[:= ]+-?[0-9]+\.[0-9]")  # as in a log's "loss=2.1"
FREE_TEXT_ADVICE = (
    "A free-text log must become a table first: save it as CSV, or pass fit the result of "
    r"pandas.Series(lines).str.extract(r'step (?P<step>\d+).*loss (?P<loss>[\d.]+)').dropna()"
)


class _Header(NamedTuple):
    names: list[str]
    separator: str
    line: int
    """The last line above the data."""
    score: tuple[bool, float]
    """Whether it names the metric, and how many rows of numbers fit below it."""


def read_delimited(
    text: str, source: str, y: str | None, decimal: str | None, notes: list[str]
) -> pd.DataFrame:
    """The table in ``text``. A wide export becomes a long table. Rows that are left out go in ``notes``."""
    head = "\n".join(text[: 2**22].split("\n")[:_HEAD_LINES])
    hint = re.match(r'"?sep=(.)"?\s*\n', head, re.IGNORECASE)
    headers = [header for mark in (hint[1] if hint else _SEPARATORS) for header in _headers(head, mark, y)]
    if not headers and "\n" not in head.strip():
        raise EmptyFileError(f"{source} has no data rows")
    if not headers:
        raise InputError(
            f"{source} has no table of two or more columns under a header in its first {_HEAD_LINES} lines. "
            + FREE_TEXT_ADVICE
        )
    header = max(headers, key=lambda header: header.score)
    check_shape(0, len(header.names), source)
    names = distinct(header.names)
    body = _NOT_DATA.sub("", (text + "\n").split("\n", header.line)[-1])

    # pandas reads 1.024 as a decimal whatever the rest of the file says. So where a comma could be part
    # of a number, the cells are read as text and judged together.
    doubtful = decimal == "," or header.separator == ";" or ('"' if header.separator == "," else ",") in body
    table = _read_body(body, header, source, as_text=doubtful or is_wide_export(names))
    table = _only_data(_without_short_rows(table, body, header, source, notes), header.names, notes)
    table = table.rename(columns=dict(enumerate(names)))
    table = lengthen(table, y) if is_wide_export(names) else table
    return convert_numbers(table, decimal=decimal, semicolons=header.separator == ";", mark_nan=True)


def _rows(text: str, separator: str) -> Iterator[tuple[list[str], int]]:
    """The cells of each row that is not an empty line, and the number of its last line."""
    lines = text.split("\n")
    lines = [" ".join(_LEAD_IN.sub("", line).split()) for line in lines] if separator == " " else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # under the wrong separator, a quoted cell may never end
        yield from (([cell.strip() for cell in row], reader.line_num) for row in reader if row)


def _headers(head: str, separator: str, y: str | None) -> Iterator[_Header]:
    """Each row of words with numbers right below it. Titles and notes have none."""
    rows = [(row, line) for row, line in _rows(head, separator) if sum(map(bool, row)) > 1]
    units = [line for row, line in rows if all(map(_UNIT.fullmatch, row))]
    rows = [(row, line) for row, line in rows if line not in units]
    numeric = [any(map(is_number, row)) for row, _ in rows]
    starts = [at for at, pair in enumerate(pairwise(numeric)) if pair == (False, True)]
    if rows and separator != " " and not starts:  # some names are numbers, as those of folds may be
        lengths = [len(row) for row, _ in rows]
        usual = lengths.index(max(lengths, key=lengths.count))
        starts = [] if any(map(_NAME_AND_VALUE.search, rows[usual][0])) else [usual]
    for at in starts:
        (first, *others), line = rows[at]
        names = [first.removeprefix("# "), *others]
        below = [one for one in range(at + 1, len(rows)) if not rows[one][0][0].startswith(("# ", "```"))]
        fitting = [one for one in below if len(rows[one][0]) >= _width(names) >= _width(rows[one][0])]
        # Spaces cannot mark an empty cell, so a short row would shift its columns.
        if any(numeric[at + 1 :]) and (separator != " " or fitting == below):
            has_metric = y is not None and simplified(y) in map(simplified, names)
            weight = 0.5 if separator == " " else 1  # any title or label has spaces
            score = has_metric, weight * sum(numeric[one] for one in fitting)
            yield _Header(names, separator, line + (line + 1 in units), score)


def _width(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _read_body(body: str, header: _Header, source: str, *, as_text: bool) -> pd.DataFrame:
    """The rows, with numbered columns. One with a cell too many is refused."""
    spare = len(header.names)  # this column takes a trailing separator
    problems = pd.errors.ParserError, pd.errors.ParserWarning
    with suppress(*problems), warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        table = pd.read_csv(
            io.BytesIO(body.encode(errors="replace")),
            sep=r"\s+" if header.separator == " " else header.separator,
            names=range(spare + 1),
            index_col=False,
            dtype=object if as_text else None,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            low_memory=False,
        )
        if table.pop(spare).isna().all():
            truths = [name for name in table if as_text and table[name].isin(_TRUTHS).all()]
            table[truths] = table[truths].isin(_TRUTHS[:3])
            return table
    for row, line in _rows(body, header.separator):
        if _width(row) > spare or len(row) > spare + 1:
            hint = ": numbers with a comma in them must be in quotes" if header.separator == "," else ""
            raise InputError(
                f"{source}: line {header.line + line} has more cells than the {spare} of the header{hint}"
            )
    raise InputError(f"{source} has a quotation mark that is never closed")


def _without_short_rows(
    table: pd.DataFrame, body: str, header: _Header, source: str, notes: list[str]
) -> pd.DataFrame:
    """Leave out rows with too few cells. pandas pads them at the end, but any cell may be the lost one."""
    if table.iloc[:, -1].notna().all():
        return table
    # Some programs omit the empty cells at the end of a row. That is harmless where the last column of
    # numbers still holds one, so that only remarks are absent.
    numeric = [name for name in table if any(map(is_number, map(str, table[name].dropna().iloc[:20])))]
    last = table[max(numeric, default=0)]
    in_place = last.notna() if last.dtype.kind != "O" else last.map(lambda cell: is_number(str(cell)))
    rows, width = () if in_place.all() else _rows(body, header.separator), _width(header.names)
    short = {
        at: f"line {header.line + line}"
        for (at, is_in_place), (row, line) in zip(in_place.items(), rows, strict=False)
        if len(row) < width and any(row) and not is_in_place
    }
    if short:
        places = ", ".join(list(short.values())[:5]) + ", ..." * (len(short) > 5)
        notes.append(f"left out {len(short)} row(s) of {source} with fewer cells than the header: {places}")
    return table.drop(index=list(short))


def _only_data(table: pd.DataFrame, names: list[str], notes: list[str]) -> pd.DataFrame:
    """Drop blank rows, repeats of the header, summary rows at the foot and unnamed empty columns."""
    table = table.dropna(how="all")
    first, *_, last = (position for position, name in enumerate(names) if name)
    table = table[(table[first] != names[first]) | (table[last] != names[last])]
    while len(table) > 1:
        cells = table.iloc[-1].dropna().astype(str)
        words = [(name, cell) for name, cell in cells.items() if not (is_number(cell) or is_missing(cell))]
        column, label = words[0] if len(words) == 1 else (0, "")
        # A label such as "mean" that other rows have too is a setting.
        if not _SUMMARY.fullmatch(label) or (table[column] == label).sum() > 1:
            break
        notes.append(f"left out the row {label!r} at the foot of the table")
        table = table.iloc[:-1]
    unused = [position for position, name in enumerate(names) if not name and table[position].isna().all()]
    return table.drop(columns=unused).reset_index(drop=True)
