"""Record the files that a run reads, so that its record is not reused after they change."""

import functools
import hashlib
import math
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_MOST_FILES = 1000
_MOST_BYTES_HASHED = 2**28
# Code, which the fingerprint covers, installed packages, hidden caches and the system's own files.
_NOT_DATA = re.compile(r"\.pyc?$|(site|dist)-packages|[/\\]\.|^/(proc|sys|dev|etc)/")

_watchers: list[dict[Any, None]] = []


@contextmanager
def files_read(digests: dict[str, str]) -> Iterator[None]:
    """Add to ``digests`` the files that Python opens in here. One that changes meanwhile is an output."""
    _add_hook()
    started, opened = time.time(), dict[Any, None]()
    _watchers.append(opened)
    try:
        yield
    finally:
        _watchers.pop()
    here = os.getcwd().rstrip("/")  # the project itself may lie in a hidden folder
    for path in map(os.fsdecode, opened):
        is_data = os.path.isfile(path) and not _NOT_DATA.search(os.path.abspath(path).removeprefix(here))
        if is_data and len(digests) < _MOST_FILES:
            digest = digest_of(path, unless_changed_after=started)
            digests |= {path: digest} if digest else {}


def digest_of(path: str, unless_changed_after: float = math.inf) -> str | None:
    """A hash of the file, or the size and date of a very large one. None if it cannot be read."""
    with suppress(OSError):
        status = os.stat(path)
        if not unless_changed_after <= status.st_mtime <= time.time():
            return _digest(os.path.abspath(path), status.st_size, status.st_mtime_ns)
    return None


@functools.lru_cache(maxsize=4 * _MOST_FILES)
def _digest(path: str, size: int, modified: int) -> str:
    if size > _MOST_BYTES_HASHED:
        return f"{size} bytes at {modified}"
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@functools.cache
def _add_hook() -> None:
    """Once for each process, since an audit hook cannot be removed."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watchers:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & os.O_WRONLY:
                _watchers[-1][path] = None

    sys.addaudithook(note)
