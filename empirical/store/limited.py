"""Read a whole file, up to a limit on its size."""

from pathlib import Path

from bounds.core import InputError


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's content. One that cannot be read, or has more than ``limit`` bytes, is refused."""
    try:
        # A pipe has no size to ask for, so the read is limited too.
        with path.open("rb") as file:
            too_large = path.stat().st_size > limit
            data = b"" if too_large else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if too_large or len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**20} MiB")
    return data
