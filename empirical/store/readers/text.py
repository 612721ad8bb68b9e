"""A file's bytes as text, whichever program saved them."""

import codecs
from pathlib import Path

from bounds.core.errors import InputError

MAX_BYTES = 2**30
MAX_COLUMNS = 20_000

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_BINARY = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "compressed",
    b"\x93NUMPY": "a NumPy array",
}


def read_text(path: Path) -> str:
    """The file's text, with Unix line ends."""
    try:
        # A pipe has no size to ask for, so the read is limited too.
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES or len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if too_large:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    for start, kind in _BINARY.items():
        if data.startswith(start):
            raise InputError(f"{path} is {kind}, not a text table: save it as CSV")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8":
            raise InputError(f"{path} begins as {encoding.upper()} but is damaged or cut short") from None
        text = data.decode("cp1252", errors="replace")
    if text.count("\0", 0, 4096) > 100:
        raise InputError(f"{path} is a binary file, not a text table: save it as CSV")
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte.
    head = data[:400]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
