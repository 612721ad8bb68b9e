"""How processes that share a folder avoid doing the same run.

A claim is a lock on one byte of a shared file, so the system drops it when its holder dies. Claims only
save work: where the system has no such locks, every claim succeeds and atomic writes keep the records whole.
"""

import errno
import sys
from pathlib import Path

from empirical.store.atomic import WriteError

if sys.platform != "win32":
    import fcntl


class Claims:
    """This process's claims on the runs of one folder."""

    def __init__(self, folder: Path) -> None:
        try:
            self._file = (folder / ".claims").open("ab")
        except OSError as error:
            raise WriteError(f"cannot write in {folder}: {error.strerror}") from error

    def take(self, key: str) -> bool:
        """Claim a run, unless another process has."""
        return self._lock(key, take=True)

    def release(self, key: str) -> None:
        self._lock(key, take=False)

    def close(self) -> None:
        self._file.close()

    def _lock(self, key: str, *, take: bool) -> bool:
        if sys.platform != "win32":
            action = fcntl.LOCK_EX | fcntl.LOCK_NB if take else fcntl.LOCK_UN
            try:
                fcntl.lockf(self._file, action, 1, int(key[:12], 16))
            except OSError as error:
                return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True
