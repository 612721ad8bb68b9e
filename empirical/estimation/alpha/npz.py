"""Reading a data set from an .npz file. Nothing is unpickled, and sizes are checked before reading."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from bounds.core import InputError, unknown
from empirical.estimation.alpha.arrays import check_kind_and_size

_MAX_ARRAYS = 1000
_MASK_NAMES = ("mask", "attention_mask")


def read_npz(path: str | os.PathLike[str], x: str = "X", y: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sequences and the labels."""
    with _opened(path) as (archive, entries):
        if (x, y) == ("X", "y") and {"arr_0", "arr_1"} == {
            name for name in entries if name.lower() not in _MASK_NAMES
        }:  # numpy.savez(path, X, y)
            x, y = "arr_0", "arr_1"
        return _read_array(archive, _entry(entries, x)), _read_array(archive, _entry(entries, y))


def read_mask(path: str | os.PathLike[str], name: str | None = None) -> np.ndarray | None:
    """The array of this name. Without one, the array that has a mask's usual name, if there is any."""
    with _opened(path) as (archive, entries):
        names = [name] if name else [key for key in entries if key.lower() in _MASK_NAMES]
        if len(names) > 1:
            raise InputError(f"{path} holds both {names[0]} and {names[1]}: choose one with --mask")
        return _read_array(archive, _entry(entries, names[0])) if names else None


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[zipfile.ZipFile, dict[str, str]]]:
    """The archive, and its entries by the names of their arrays."""
    try:
        with zipfile.ZipFile(path) as archive:
            if len(names := archive.namelist()) > _MAX_ARRAYS:
                raise InputError(f"{path} holds more than the limit of {_MAX_ARRAYS} arrays")
            yield archive, {name.removesuffix(".npy"): name for name in names if name.endswith(".npy")}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, TokenError) as error:
        raise InputError(
            f"{path} is damaged or is not an .npz file ({error!s:.100}): "
            "write it with numpy.savez(path, X=X, y=y)"
        ) from error


def _entry(entries: dict[str, str], name: str) -> str:
    alike = [name] if name in entries else [key for key in entries if key.lower() == name.lower()]
    if len(alike) != 1:
        raise InputError(unknown("array", name, (f"{key:.60}" for key in entries if key.isprintable())))
    return entries[alike[0]]


def _read_array(archive: zipfile.ZipFile, entry: str) -> np.ndarray:
    with archive.open(entry) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
    check_kind_and_size(repr(entry.removesuffix(".npy")), dtype, shape)
    with archive.open(entry) as file:
        return npy.read_array(file, allow_pickle=False)
