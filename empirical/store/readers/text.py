"""A file's bytes as text, whichever program saved them, and the limits on its size."""

from pathlib import Path

import charset_normalizer

from bounds.core.errors import InputError
from empirical.store.limited import read_bytes

MAX_BYTES = 2**30
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class EmptyFileError(InputError):
    """A file without data, such as the log of a run that never started."""


def decode(content: bytes, name: str) -> str:
    """The text in ``content``, without a byte-order mark. ``name`` is the file's name, for the message."""
    # The default threshold suits prose, and takes a table that is dense in signs such as ± for binary data.
    # A short table of digits, or one with terminal colour codes, scores exactly 1.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=1.5, preemptive_behaviour=False
    )
    # The library ranks by likeness to prose, which can put a garbled reading above valid UTF-8.
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(match)


def read_text(path: Path) -> str:
    """The file's text, with Unix line ends."""
    return as_lines(read_bytes(path, MAX_BYTES), str(path))


def as_lines(content: bytes, name: str) -> str:
    """The text in ``content``, with Unix line ends. It may not be empty."""
    text = decode(content, name).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    if not text or text.isspace():
        raise EmptyFileError(f"{name} is empty")
    return text


def check_shape(rows: int, columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns} columns, and the limit is {MAX_COLUMNS}")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{name} is past the limit of {MAX_CELLS} cells")
