"""How processes that share a folder avoid doing the same run.

A claim is a lock on one byte of a shared file, so the system drops it when its holder dies. Claims only
save work: where the system has no such locks, every claim succeeds and atomic writes keep the records whole.
"""

import errno
import sys
from pathlib import Path
from typing import BinaryIO

from empirical.store.atomic import WriteError


def open_claims(folder: Path) -> BinaryIO:
    """The file of a folder's claims. Closing it drops those of this process."""
    try:
        return (folder / ".claims").open("ab")
    except OSError as error:
        raise WriteError(f"cannot write in {folder}: {error.strerror}") from error


def claim(claims: BinaryIO, key: str, *, release: bool = False) -> bool:
    """Claim a run, or release it. False if another process has it."""
    if sys.platform != "win32":
        import fcntl

        action = fcntl.LOCK_UN if release else fcntl.LOCK_EX | fcntl.LOCK_NB
        try:
            fcntl.lockf(claims, action, 1, int(key[:12], 16))
        except OSError as error:
            return error.errno not in (errno.EACCES, errno.EAGAIN)
    return True
