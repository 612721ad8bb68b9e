"""A user's sequences and labels: reading them from an .npz file, and checking them."""

import math
import os
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from bounds.core import InputError, unknown

MAX_VALUES = 2**27
MIN_SEQUENCES = 50
MAX_LENGTH = 1024
MAX_FEATURES = 1024
_MAX_ARRAYS = 1000
_NUMERIC_KINDS = "biuf"


def read_npz(path: str | os.PathLike[str], x: str = "X", y: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """Two numeric arrays from an .npz file. Nothing is unpickled, and sizes are checked before reading."""
    try:
        with zipfile.ZipFile(path) as archive:
            if len(archive.namelist()) > _MAX_ARRAYS:
                raise InputError(f"{path} holds more than the limit of {_MAX_ARRAYS} arrays")
            entries = {
                name.removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")
            }
            if (x, y) == ("X", "y") and entries.keys() == {"arr_0", "arr_1"}:  # numpy.savez(path, X, y)
                x, y = "arr_0", "arr_1"
            return _read_array(archive, _entry(entries, x)), _read_array(archive, _entry(entries, y))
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
    _check_kind_and_size(repr(entry.removesuffix(".npy")), dtype, shape)
    with archive.open(entry) as file:
        return npy.read_array(file, allow_pickle=False)


def _check_kind_and_size(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    if dtype.kind not in _NUMERIC_KINDS:
        raise InputError(f"{name} must be a rectangular array of real numbers, not of {dtype.name}")
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{name} has {math.prod(shape):,} values, and the limit is {MAX_VALUES:,}: use a sample"
        )


def checked(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The data as arrays, in the shapes that they came in."""
    X, y = _numbers("X", X), _numbers("y", y)
    if X.ndim not in (2, 3) or 0 in X.shape[1:]:
        raise InputError(f"X must have shape (sequences, N, d) or (sequences, N), not {X.shape}")
    n, N = X.shape[:2]
    if y.ndim not in (1, 2, 3) or len(y) != n or (y.ndim == 3 and y.shape[1] != N) or 0 in y.shape[1:]:
        raise InputError(f"y must have shape ({n}, {N}), ({n}, {N}, k), ({n},) or ({n}, k), not {y.shape}")
    if n < MIN_SEQUENCES:
        raise InputError(f"X has {n} sequences, and at least {MIN_SEQUENCES} are needed")
    if not 2 <= N <= MAX_LENGTH:
        raise InputError(f"a sequence must have from 2 to {MAX_LENGTH} tokens, but X has N = {N}")
    if max(X.shape[-1], y.shape[-1] if y.ndim > 1 else 1) > MAX_FEATURES:
        raise InputError(f"a token or a label may have at most {MAX_FEATURES} coordinates")
    for name, values in (("X", X), ("y", y)):
        if not (finite := np.isfinite(values).reshape(n, -1).all(1)).all():
            raise InputError(
                f"{name} has NaN or infinity in {np.sum(~finite)} sequences, "
                f"the first at index {finite.argmin()}"
            )
        if max(float(values.max()), -float(values.min())) > 1e30:
            raise InputError(f"{name} has values beyond 1e30: rescale it")
    if (y == y[0]).all():
        raise InputError("y is the same for every sequence, so there is nothing to learn")
    return X, y


def _numbers(name: str, values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor, perhaps on a GPU or of a type that numpy lacks
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
        values = values.numpy()
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(
            f"{name} must be a rectangular array: pad or cut the sequences to one length"
        ) from error
    _check_kind_and_size(name, array.dtype, array.shape)
    return array
