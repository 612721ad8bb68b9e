"""Files that are either whole or untouched, whatever kills the writer."""

import json
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from bounds.core import InputError
from empirical.store.plain import plain

PARTIAL_SUFFIX = ".partial"


class WriteError(InputError, OSError):
    """A file could not be written. Whatever had its name before is untouched."""


def write_atomically(path: str | os.PathLike[str], content: str | bytes, *, sync: bool = True) -> Path:
    """Write ``content`` beside ``path``, then rename it into place. Missing folders are made.

    Without ``sync`` the call does not wait for the disk, and a power cut may leave the file damaged.
    """
    target = Path(path)
    partial = target.parent / f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(target)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, FileExistsError | NotADirectoryError):
            raise WriteError(f"cannot write {target}: a file stands where its folder should be") from error
        if isinstance(error, OSError):
            raise WriteError(f"cannot write {target}: {error.strerror or error}") from error
        raise
    return target


def write_json(path: str | os.PathLike[str], data: Any) -> Path:
    """Write strict JSON atomically. NaN and infinities become null."""
    return write_atomically(path, json.dumps(plain(data), allow_nan=False, indent=1) + "\n")
