"""Files that are not text: gzip, workbooks, Parquet and TensorBoard's event files."""

import gzip
import io
import math
import os
import zipfile
import zlib
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers import text
from empirical.store.readers.names import printable
from empirical.store.readers.numbers import LOGGED_NAN

GZIP = b"\x1f\x8b"
PARQUET = b"PAR1"
_ZIP = b"PK\x03\x04"
WORKBOOKS = (_ZIP, b"\xd0\xcf\x11\xe0")


def decompress(content: bytes, source: str) -> bytes:
    """The file inside a gzip file. pandas could open it, but would not stop at the limit."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            unpacked = file.read(text.MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{source} is a gzip file that is damaged or cut short") from None
    _check_unpacked_size(len(unpacked), source)
    return unpacked


def read_parquet(content: bytes, source: str) -> pd.DataFrame:
    """The table, with a named index as columns."""
    from pyarrow import ArrowException, parquet  # type: ignore[import-untyped]

    try:
        layout = parquet.read_metadata(io.BytesIO(content))
        text.check_shape(layout.num_rows, layout.num_columns, source)
        groups = map(layout.row_group, range(layout.num_row_groups))
        _check_unpacked_size(sum(group.total_byte_size for group in groups), source)
        stored = parquet.read_table(io.BytesIO(content))
        table = stored.to_pandas()
    except (ArrowException, OSError):
        raise InputError(f"{source} is a Parquet file that is damaged or cut short") from None
    table = table.reset_index(drop=not any(name and name not in table for name in table.index.names))
    for name in set(table.select_dtypes("floating")) & set(stored.column_names):
        # pandas reads both a null and a NaN as NaN.
        table.loc[table[name].isna() & stored[name].is_valid().to_numpy(), name] = LOGGED_NAN
    return table.astype(dict.fromkeys(table.select_dtypes("category"), object))


def event_rows(path: Path) -> list[dict[str, Any]]:
    """The scalars of an event file, with a row for the tags that were logged together at one step."""
    try:
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise InputError(f"{path} is an event file: pip install 'transformer-bounds[tensorboard]'") from None

    rows: list[dict[str, Any]] = []
    for event in EventFileLoader(os.path.abspath(path)).Load():
        for value in event.summary.value:
            number = make_ndarray(value.tensor) if value.HasField("tensor") else None
            if number is None or number.ndim or number.dtype.kind not in "iuf" or value.tag == "step":
                continue
            if not rows or rows[-1]["step"] != event.step or value.tag in rows[-1]:
                rows.append({"step": event.step})
            rows[-1][value.tag] = LOGGED_NAN if math.isnan(number) else float(number)
    return rows


def sheets_as_text(content: bytes, source: str) -> dict[str, str]:
    """Each sheet that is not empty, separated by tabs, so that its header is found as a text file's is."""
    from python_calamine import CalamineError

    try:
        if content.startswith(_ZIP):
            members = zipfile.ZipFile(io.BytesIO(content)).infolist()
            _check_unpacked_size(sum(member.file_size for member in members), source)
        sheets = pd.read_excel(
            io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source} is a damaged or oversized workbook, or an archive of another kind: {printable(error)}"
        ) from None
    texts = {
        name: "sep=\t\n"
        + sheet.map(_without_decimal_mark).to_csv(sep="\t", header=False, index=False, lineterminator="\n")
        for name, sheet in sheets.items()
        if not sheet.empty
    }
    if not texts:
        raise text.EmptyFileError(f"{source} is empty")
    return texts


def _without_decimal_mark(cell: object) -> object:
    """A true number such as 1.024 as 1024e-3, so that decimal commas beside it cannot make it 1024."""
    if not (isinstance(cell, float) and math.isfinite(cell)):
        return cell
    negative, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' * negative}{''.join(map(str, digits))}e{exponent}"


def _check_unpacked_size(size: int, source: str) -> None:
    if size > text.MAX_BYTES:
        raise InputError(
            f"{source} grows past the limit of {text.MAX_BYTES // 2**20} MiB when it is unpacked"
        )
