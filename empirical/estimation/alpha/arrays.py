"""A user's sequences, labels and padding, checked and put in one form."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from operator import length_hint
from typing import Any

import numpy as np

from bounds.core import InputError

MAX_VALUES = 2**27
MIN_SEQUENCES = 50
MAX_LENGTH = 1024
MAX_FEATURES = 1024
_NUMERIC_KINDS = "biuf"
_SUM_TOLERANCE = 0.01
"""Probabilities that were rounded, or stored in half precision, add up to 1 within this."""


@dataclass(frozen=True, eq=False)
class Data:
    """Checked arrays. Whatever lay under a mask has been replaced by zero."""

    X: np.ndarray
    """(n, N) or (n, N, d), as given."""
    y: np.ndarray
    """(n, N or 1, k): numbers or class probabilities. Without the last axis: class labels."""
    present: np.ndarray
    """(n, N): which tokens are not padding."""
    scored: np.ndarray
    """(n, N or 1): which labels count."""
    tokens: bool
    classes: bool

    @cached_property
    def vocabulary(self) -> int:
        """How many different ids there are."""
        return len(np.unique(self.X)) if self.tokens else 0

    @cached_property
    def outputs(self) -> int:
        return self.y.shape[2] if self.y.ndim == 3 else int(self.y.max()) + 1

    @property
    def padded(self) -> bool:
        return not self.present.all()

    def digest(self) -> str:
        """Changes with any value that can change a result."""
        digest = hashlib.sha256(repr((self.tokens, self.classes)).encode())
        for array in (self.X, self.y, self.present, self.scored):
            digest.update(repr((array.shape, array.dtype.str)).encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


def checked(X: Any, y: Any, mask: Any = None, *, tokens: bool = False, classes: bool = False) -> Data:
    """Each of X and y is an array, a tensor, a masked array, or a list of sequences."""
    given = X, y
    (X, hidden_X), (y, hidden_y) = _numbers("X", X), _numbers("y", y)
    _check_shapes(X.shape, y.shape)
    n, N = X.shape[:2]
    present = ~_whole("token", hidden_X.reshape(n, N, -1))
    if mask is not None:
        present &= _mask(mask, (n, N))
    if not (filled := present.any(1)).all():
        raise InputError(
            f"sequence {filled.argmin()} is all padding, as are {np.sum(~filled) - 1} more: "
            "leave them out, and check that the mask is true on real tokens"
        )
    if not (present.sum(1) > 1).any():
        raise InputError("every sequence has one token, so attention has nothing to choose from")
    X = _cleared("X", X, present)

    per_position = y.ndim > 1 and y.shape[1] == N and not (classes and _is_distribution(y, hidden_y))
    lengths = [_lengths(values) for values in given]
    if all(len(set(own)) > 1 for own in lengths) and (unlike := np.not_equal(lengths[0], lengths[1])).any():
        raise InputError(f"sequence {unlike.argmax()} and its labels differ in length")
    if len(set(lengths[1])) > 1 and not per_position:
        raise InputError(f"the labels have unequal lengths, so the longest must have X's, which is {N}")
    shape = (n, N if per_position else 1, -1)
    scored = ~_whole("label", hidden_y.reshape(shape)) & (present if per_position else True)
    if not (labelled := scored.any(1)).all():
        raise InputError(f"every label of sequence {labelled.argmin()} is masked: leave such sequences out")
    y = _cleared("y", y.reshape(shape), scored)
    if _is_constant(y, scored):
        raise InputError("y is the same for every sequence, so there is nothing to learn")
    return Data(
        _ids(X) if tokens else X, _classes(y, scored) if classes else y, present, scored, tokens, classes
    )


def check_kind_and_size(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    if dtype.kind not in _NUMERIC_KINDS:
        raise InputError(f"{name} must be a rectangular array of real numbers, not of {dtype.name}")
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{name} has {math.prod(shape):,} values, and the limit is {MAX_VALUES:,}: use a sample"
        )


def _lengths(values: Any) -> list[int]:
    """Of a list of sequences. An array's rows are equally long, and give none."""
    is_list = isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object)
    return [length_hint(sequence) for sequence in values] if is_list else []


def _numbers(name: str, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """The values, and which of them are masked or pad a short sequence."""
    if getattr(values, "dtype", None) == np.dtype(object) and values.ndim == 1:
        values = list(values)  # a column of lists
    if isinstance(values, list | tuple) and values and hasattr(values[0], "__len__"):
        return _padded(name, [_array(name, sequence) for sequence in values])
    array = _array(name, values)
    return np.ma.getdata(array), np.ma.getmaskarray(array)


def _array(name: str, values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor, perhaps on a GPU or of a type that numpy lacks
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
        values = values.numpy()
    try:
        array = values if np.ma.isMaskedArray(values) else np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be rectangular, but for the lengths of its sequences") from error
    check_kind_and_size(name, array.dtype, array.shape)
    return array


def _padded(name: str, sequences: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    filled = [sequence for sequence in sequences if sequence.size] or sequences
    if len({(sequence.ndim, *sequence.shape[1:]) for sequence in filled}) > 1:
        raise InputError(f"{name} must be rectangular, but for the lengths of its sequences")
    if not filled[0].ndim:
        return _numbers(name, np.array(sequences))
    shape = (len(sequences), max(map(len, sequences)), *filled[0].shape[1:])
    dtype = np.result_type(*{sequence.dtype for sequence in filled})
    check_kind_and_size(name, dtype, shape)
    values, hidden = np.zeros(shape, dtype), np.ones(shape, bool)
    for row, sequence in enumerate(sequences):
        if sequence.size:
            values[row, : len(sequence)] = sequence
            hidden[row, : len(sequence)] = np.ma.getmask(sequence)
    return values, hidden


def _check_shapes(X: tuple[int, ...], y: tuple[int, ...]) -> None:
    if len(X) not in (2, 3) or 0 in X[1:]:
        raise InputError(f"X must have shape (sequences, N, d) or (sequences, N), not {X}")
    n, N = X[:2]
    if len(y) not in (1, 2, 3) or y[0] != n or (len(y) == 3 and y[1] != N) or 0 in y[1:]:
        raise InputError(f"y must have shape ({n}, {N}), ({n}, {N}, k), ({n},) or ({n}, k), not {y}")
    if n < MIN_SEQUENCES:
        raise InputError(f"X has {n} sequences, and at least {MIN_SEQUENCES} are needed")
    if not 2 <= N <= MAX_LENGTH:
        raise InputError(f"a sequence must have from 2 to {MAX_LENGTH} tokens, but X has N = {N}")
    if max(X[-1], y[-1] if len(y) > 1 else 1) > MAX_FEATURES:
        raise InputError(f"a token or a label may have at most {MAX_FEATURES} coordinates")


def _whole(kind: str, hidden: np.ndarray) -> np.ndarray:
    """Which tokens or labels are masked. A mask over some coordinates is a missing value, not padding."""
    whole = np.asarray(hidden.all(2))
    if (partly := (hidden != whole[..., None]).any((1, 2))).any():
        raise InputError(
            f"a {kind} of sequence {partly.argmax()} lacks some coordinates: mask all or fill them in"
        )
    return whole


def _mask(mask: Any, shape: tuple[int, int]) -> np.ndarray:
    values, hidden = _numbers("mask", mask)
    if values.shape != shape:
        raise InputError(f"mask must have shape {shape}, not {values.shape}")
    if not np.isin(values, (0, 1)).all():
        raise InputError("mask must be true or 1 on real tokens, and false or 0 on padding")
    return values.astype(bool) & ~hidden


def _cleared(name: str, values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    values = np.where(kept if values.ndim == 2 else kept[..., None], values, values.dtype.type(0))
    if not (finite := np.isfinite(values).reshape(len(values), -1).all(1)).all():
        raise InputError(
            f"{name} has NaN or infinity in {np.sum(~finite)} sequences, the first at index {finite.argmin()}"
        )
    if max(float(values.max()), -float(values.min())) > 1e30:
        raise InputError(f"{name} has values beyond 1e30: rescale it")
    return values


def _is_constant(y: np.ndarray, scored: np.ndarray) -> bool:
    first_at_each_position = y[scored.argmax(0), np.arange(y.shape[1])]
    return bool((y == first_at_each_position).all(2)[scored].all())


def _is_distribution(y: np.ndarray, hidden: np.ndarray) -> bool:
    """Whether (n, N) floats are N classes' probabilities for each sequence, not a class at each position."""
    if y.ndim != 2 or y.dtype.kind != "f" or hidden.any():
        return False
    return bool((abs(y.sum(1) - 1) < _SUM_TOLERANCE).all())


def _ids(X: np.ndarray) -> np.ndarray:
    if X.ndim == 3 and X.shape[2] > 1:
        raise InputError(f"token ids must have shape (sequences, N), not {X.shape}")
    return _whole_numbers("token id", X.reshape(X.shape[:2]), 2**53)


def _classes(y: np.ndarray, scored: np.ndarray) -> np.ndarray:
    if y.shape[2] == 1:
        return _whole_numbers("class label", y[..., 0], MAX_FEATURES)
    totals = np.where(scored, y.sum(2, dtype="f8"), 1)
    if (wrong := ((abs(totals - 1) > _SUM_TOLERANCE) | (y < 0).any(2)).any(1)).any():
        raise InputError(
            "class probabilities must not be negative and must add up to 1, "
            f"unlike those of sequence {wrong.argmax()}"
        )
    return (y / totals[..., None]).astype("f4")


def _whole_numbers(kind: str, values: np.ndarray, limit: int) -> np.ndarray:
    exact = values.astype("f8")
    if (wrong := (exact < 0) | (exact >= limit) | (exact % 1 != 0)).any():
        row, value = wrong.any(1).argmax(), exact[wrong][0]
        if value < 0:
            raise InputError(f"sequence {row} has the negative {kind} {value:g}: if that is padding, mask it")
        raise InputError(f"a {kind} must be a whole number below {limit:,}, but sequence {row} has {value:g}")
    return values.astype("i8")
