"""CSV and its relatives: find the separator and the header, then let pandas read the body."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.names import find_column
from empirical.store.readers.numbers import convert_numbers, is_missing, is_number, says_not_logged
from empirical.store.readers.text import check_shape
from empirical.store.readers.trackers import is_wide_export, lengthen

# Where two separators explain a file equally well the earlier wins: a comma may be a decimal mark.
_SEPARATORS = "\t;|, "
_HEAD_LINES = 200
_UNIT = re.compile(r"-*|\(.*\)|\[.*\]|%|m?s|sec|min|nats|bits|[kMG]B")
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|mean|average|avg|median", re.IGNORECASE)
_TRUTHS = ["True", "TRUE", "true", "False", "FALSE", "false"]
_LEAD_IN = re.compile(r"^(#|[A-Za-z]+:(?= ))")  # as in "# x y" or "Data:  x  y"
_NOT_DATA = re.compile(r"^(?:# .*|```.*|[ \t]+)$", re.MULTILINE)
_NAME_AND_NUMBER = re.compile(r"[A-Za-z]['\"]? ?[:= ] *[-+]?\.?[0-9]")  # as in "step 100: loss=2.1"
FREE_TEXT_ADVICE = (
    "A free-text log must become a table first: save it as CSV, or pass fit the result of "
    r"pandas.Series(lines).str.extract(r'step (?P<step>\d+).*loss (?P<loss>[\d.]+)').dropna()"
)


@dataclass(frozen=True)
class _Layout:
    separator: str
    names: list[str]
    body_line: int
    """How many lines lie above the data."""
    fitting_rows: int
    """How many of the first data rows are as wide as the header."""
    numeric_rows: int
    """How many of those hold a number."""


def read_delimited(
    text: str, source: str, *, decimal: str | None, metric: str | None, separators: str = _SEPARATORS
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The table in ``text``, which cells were written, and notes. A wide export comes back long."""
    lines = text[: 2**16].split("\n")[:_HEAD_LINES]
    names_metric = metric is not None and _recurs(metric, lines)
    if not names_metric and sum(len(_NAME_AND_NUMBER.findall(line)) > 1 for line in lines) < 2:
        return _read_table(text, source, decimal, metric, separators)
    # A table's labels can look like that too, but it also has columns of numbers.
    with suppress(InputError):
        table, written, notes = _read_table(text, source, decimal, metric, separators)
        numeric = [name for name in table.select_dtypes("number") if not is_number(name.split(" (")[0])]
        if numeric and (not names_metric or find_column(table, metric) in numeric):
            return table, written, notes
    raise InputError(f"{source} is not a table with a header. {FREE_TEXT_ADVICE}")


def _recurs(metric: str, lines: list[str]) -> bool:
    """Whether the metric's name stands before a number in several lines."""
    return len(re.findall(re.escape(metric) + r"['\":= ]+[-+.0-9]", "\n".join(lines), re.IGNORECASE)) > 2


def _read_table(
    text: str, source: str, decimal: str | None, metric: str | None, separators: str
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    layout = _find_layout(text, source, separators)
    names = _distinct(layout.names)
    check_shape(0, len(names), source)
    parts = text.split("\n", layout.body_line)
    body = _NOT_DATA.sub("", parts[-1]) if len(parts) > layout.body_line else ""
    del parts

    # pandas reads 1.024 as a decimal whatever the rest of the file says. So where a comma could be part
    # of a number, the cells are read as text and judged together.
    doubtful = decimal == "," or layout.separator == ";" or ('"' if layout.separator == "," else ",") in body
    table = _read_body(body, names, layout, source, as_text=doubtful or is_wide_export(names))
    table, notes = _without_short_rows(table, body, layout, source)
    table, more = _only_data(table, layout.names)
    if is_wide_export(names):
        table = lengthen(table, metric)
    converted = convert_numbers(table, decimal=decimal, semicolons=layout.separator == ";")
    return converted, table.notna() & ~says_not_logged(table), notes + more


def _find_layout(text: str, source: str, separators: str) -> _Layout:
    head = [line.rstrip("\n") for line in islice(io.StringIO(text[: 2**22]), _HEAD_LINES)]
    hint = re.match(r'"?sep=(.)"?\s*$', head[0], re.IGNORECASE)
    layouts = list(filter(None, (_layout(head, mark) for mark in (hint[1] if hint else separators))))
    if not layouts:
        raise InputError(
            f"{source} has no table of two or more columns under a header in its first {_HEAD_LINES} lines. "
            + FREE_TEXT_ADVICE
        )
    return max(layouts, key=_evidence)


def _evidence(layout: _Layout) -> tuple[float, float]:
    # Spaces are the last resort, as any title or label has some.
    weight = 0.5 if layout.separator == " " else 1
    return weight * layout.numeric_rows, weight * layout.fitting_rows


def _layout(head: list[str], separator: str) -> _Layout | None:
    """Where the header would be if ``separator`` were the separator."""
    lines = [" ".join(_LEAD_IN.sub("", line).split()) if separator == " " else line for line in head]
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    except csv.Error:
        return None
    rows = [(row, end) for row, end in rows if _filled(row) > 1]
    if not rows:
        return None
    cells = [row for row, _ in rows]
    at = (_above_closing_numbers(cells) if separator == " " else None) or _header_index(cells)
    names, body_line = rows[at]
    names = [names[0].removeprefix("#").strip() if names[0].startswith("# ") else names[0], *names[1:]]
    below = [row for row, _ in rows[at + 1 :] if not row[0].startswith(("# ", "```"))]
    if below and _is_units(below[0]):
        body_line = rows[at + 1][1]
    fitting = [len(row) >= _width(names) >= _width(row) for row in below]
    if separator == " " and not (fitting and all(fitting)):
        return None  # spaces cannot mark an empty cell, so a short row would shift its columns
    numeric = sum(fits and not _is_words(row) for fits, row in zip(fitting, below, strict=True))
    return _Layout(separator, names, body_line, sum(fitting), numeric)


def _header_index(rows: list[list[str]]) -> int:
    """The fullest row of words that has numbers right below it. Titles and notes above it have not."""
    usual_length = Counter(map(len, rows)).most_common(1)[0][0]
    kept = [(index, row) for index, row in enumerate(rows) if not _is_units(row)]
    candidates = [
        index for (index, row), (_, below) in pairwise(kept) if _is_words(row) and not _is_words(below)
    ]
    if candidates:
        return max(candidates, key=lambda index: (len(rows[index]) == usual_length, _filled(rows[index])))
    return next(index for index, row in enumerate(rows) if len(row) == usual_length)


def _above_closing_numbers(rows: list[list[str]]) -> int | None:
    """The row of words right above the numbers that end the text. Spaces split prose into rows too."""
    for index in reversed(range(len(rows) - 1)):
        if len(rows[index]) != len(rows[-1]) or not all(map(is_number, rows[index + 1])):
            return None
        if _is_words(rows[index]) and not _is_units(rows[index]):
            return index
    return None


def _is_words(row: list[str]) -> bool:
    return not any(map(is_number, row))


def _is_units(row: list[str]) -> bool:
    return _is_words(row) and all(map(_UNIT.fullmatch, row))


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _width(row: list[str]) -> int:
    return max(index for index, cell in enumerate(row) if cell) + 1


def _distinct(names: list[str]) -> list[str]:
    """Repeated names are all numbered, so that asking for the bare name cannot pick one silently."""
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name} (column {position})".strip()
        for position, name in enumerate(names, 1)
    ]


def _read_body(body: str, names: list[str], layout: _Layout, source: str, *, as_text: bool) -> pd.DataFrame:
    # One spare column takes a trailing separator, and shows a row that has a cell too many.
    spare = len(names)
    try:
        table = pd.read_csv(
            io.BytesIO(body.encode(errors="replace")),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            header=None,
            names=range(spare + 1),
            dtype=object if as_text else None,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
            raise _too_wide(source, f"line {int(found[1]) + layout.body_line}", layout) from None
        raise InputError(f"{source} has a quotation mark that is never closed") from None
    if not isinstance(table.index, pd.RangeIndex) and len(table):
        raise _too_wide(source, "the first data row", layout)
    extra = table.pop(spare).notna()
    if extra.any():
        raise _too_wide(source, f"data row {extra.argmax() + 1}", layout)
    truths = [name for name in table if as_text and table[name].isin(_TRUTHS).all()]
    table[truths] = table[truths].isin(_TRUTHS[:3])
    return table.set_axis(names, axis="columns")


def _too_wide(source: str, place: str, layout: _Layout) -> InputError:
    hint = ": numbers with a comma in them must be in quotes" if layout.separator == "," else ""
    return InputError(f"{source}: {place} has more cells than the {len(layout.names)} of the header{hint}")


def _without_short_rows(
    table: pd.DataFrame, body: str, layout: _Layout, source: str
) -> tuple[pd.DataFrame, list[str]]:
    """Leave out and name rows with too few cells, which pandas pads, though any cell may be the lost one."""
    if table.iloc[:, -1].notna().all():
        return table, []
    numeric = [
        at for at, name in enumerate(table) if any(map(is_number, map(str, table[name].dropna().iloc[:20])))
    ]
    if not numeric:
        return table, []
    # Some programs omit the empty cells at the end of a row. That is harmless where the last column of
    # numbers still holds one, so that only remarks are absent.
    last = table.iloc[:, numeric[-1]]
    in_place = last.notna() if last.dtype.kind != "O" else last.map(lambda cell: is_number(str(cell)))
    if in_place.all():
        return table, []
    spaced = layout.separator == " "
    lines = (" ".join(line.split()) + "\n" if spaced else line for line in io.StringIO(body))
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True)
    try:
        shapes = [(len(row), any(row), reader.line_num) for row in reader if row]
    except csv.Error as error:
        raise InputError(f"{source}: line {layout.body_line + reader.line_num}: {error}") from None
    width, doubtful = _width(layout.names), set(table.index[~in_place])
    short = {
        at: line
        for at, (cells, filled, line) in enumerate(shapes)
        if filled and cells < width and at in doubtful
    }
    if not short:
        return table, []
    places = ", ".join(f"line {layout.body_line + line}" for line in islice(short.values(), 5))
    note = f"left out {len(short)} row(s) of {source} with fewer cells than the header: {places}"
    return table.drop(index=list(short)), [note + ", ..." * (len(short) > 5)]


def _only_data(table: pd.DataFrame, header: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Drop blank rows, repeats of the header, a summary row at the foot and unnamed empty columns."""
    table = table.dropna(how="all")
    texts = [position for position, name in enumerate(table) if table[name].dtype.kind == "O"]
    named = [position for position, name in enumerate(header) if name]
    if set(named) <= set(texts):
        repeats = table[table.iloc[:, named[0]] == header[named[0]]]
        table = table.drop(repeats.index[repeats.iloc[:, named[-1]] == header[named[-1]]])
    notes = []
    while len(table) > 1 and (label := _summary_label(table)):
        notes.append(f"left out the row {label!r} at the foot of the table")
        table = table.iloc[:-1]
    unused = [
        name for name, given in zip(table, header, strict=True) if not given and table[name].isna().all()
    ]
    return table.drop(columns=unused).reset_index(drop=True), notes


def _summary_label(table: pd.DataFrame) -> str | None:
    """The label of a last row such as 'Total', unless it is a value that its column takes elsewhere."""
    cells = table.iloc[-1].dropna()
    words = {name: cell for name, cell in cells.items() if isinstance(cell, str)}
    words = {name: cell for name, cell in words.items() if not is_number(cell) and not is_missing(cell)}
    if len(words) != 1:
        return None
    ((name, label),) = words.items()
    return label if _SUMMARY.fullmatch(label.strip(" :")) and (table[name] == label).sum() == 1 else None
