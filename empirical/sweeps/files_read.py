"""Record the files that a run reads, so that its record is not reused after they change."""

import functools
import hashlib
import math
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

OPENED_UNSEEN = (".parquet", ".pq", ".feather", ".arrow", ".h5", ".hdf5", ".safetensors", ".db", ".sqlite")
"""Compiled code opens these without Python's knowledge, so they are found by their names instead."""
_MOST_FILES = 1000
_MOST_BYTES_HASHED = 2**28
# Code, which the fingerprint covers, installed packages, hidden caches and the system's own files.
_NOT_DATA = re.compile(r"\.pyc?$|(site|dist)-packages|[/\\]\.|^/(proc|sys|dev|etc)/")

_watchers: list[dict[Any, bool]] = []
"""For each run in progress, the paths that it opened, and whether it wrote to them."""


@contextmanager
def files_read(digests: dict[str, str]) -> Iterator[None]:
    """Add to ``digests`` the files that Python opens in here. One that changes meanwhile is an output."""
    _add_hook()
    started, opened = time.time(), dict[Any, bool]()
    _watchers.append(opened)
    try:
        yield
    finally:
        _watchers.pop()
    here = os.getcwd().rstrip("/")  # the project itself may lie in a hidden folder
    paths = [os.fsdecode(path) for path, is_written in opened.items() if not is_written]
    data = (path for path in paths if not _NOT_DATA.search(os.path.abspath(path).removeprefix(here)))
    digests |= inputs_among(data, started)


def named_files(values: Iterable[Any]) -> list[str]:
    """The files of the kinds ``OPENED_UNSEEN`` that these values name, alone or as a folder and a name."""
    texts = [value for value in values if isinstance(value, str)][:_MOST_FILES]
    paths = (os.path.join(folder, name) for folder in ["", *filter(os.path.isdir, texts)] for name in texts)
    return [path for path in paths if path.endswith(OPENED_UNSEEN) and os.path.isfile(path)]


def inputs_among(paths: Iterable[str], started: float) -> dict[str, str]:
    """The digests of the files that have not changed since a run started."""
    found = {path: digest_of(path, started) for path in islice(filter(os.path.isfile, paths), _MOST_FILES)}
    return {path: digest for path, digest in found.items() if digest}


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
            if not isinstance(path, int):
                _watchers[-1][path] = _watchers[-1].get(path) or bool(flags & os.O_WRONLY)

    sys.addaudithook(note)
