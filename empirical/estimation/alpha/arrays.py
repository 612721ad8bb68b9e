"""Sequences of unequal lengths, as a list, a masked array or an array with ``mask=``.

Every other form of data goes straight to `empirical.inputs.reading`.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.inputs.classes import are_probabilities
from empirical.inputs.examples import Examples
from empirical.inputs.reading import read_examples

MAX_VALUES = 2**27
MIN_SEQUENCES = 50

Given = tuple[Any, Any, Any]
"""The arguments ``X``, ``y`` and ``mask``."""


def read_data(data: Given, model: nn.Module | None, *, classes: bool) -> Examples:
    """Padding becomes one more input, which is true on real tokens. A user's model gets it as ``mask``."""
    X, y, mask = data
    if y is None and isinstance(X, tuple | list) and len(X) == 2:
        X, y = X
    if y is None and mask is not None:
        raise InputError("mask goes with arrays X and y: a Dataset holds its mask among its inputs")
    if y is None:
        return read_examples(X, model)

    lengths = _lengths(X), _lengths(y)
    X, y = _padded("X", X), _padded("y", y)
    if len(set(lengths[1])) > 1:
        if len(set(lengths[0])) > 1 and len(X) == len(y) and (unlike := np.not_equal(*lengths)).any():
            raise InputError(f"sequence {unlike.argmax()} and its labels differ in length")
        if hasattr(X, "shape") and X.shape[1:2] != y.shape[1:2]:
            raise InputError("the labels have unequal lengths, so the longest must have the length of X")
    if mask is None and not np.ma.is_masked(X):
        return read_examples((X, y), model)

    X, y = _array("X", X), _array("y", y)
    present = _present(X, mask)
    if y.shape[:2] == present.shape and not (classes and y.ndim == 2 and are_probabilities(_filled(y))):
        y = np.ma.array(y, mask=np.ma.getmaskarray(y) | ~_along(present, y))
    X = np.where(_along(present, X), np.ma.getdata(X), X.dtype.type(0))
    padding = {} if present.all() else {"attention_mask" if model is None else "mask": present}
    return read_examples(((X, padding), y), model)


def check_kind_and_size(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    if dtype.kind not in "biuf":
        raise InputError(f"{name} must be a rectangular array of real numbers, not of {dtype.name}")
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{name} has {math.prod(shape):,} values, and the limit is {MAX_VALUES:,}: use a sample"
        )


def check_no_sequence_is_empty(present: np.ndarray) -> None:
    filled = present.any(1)
    if not filled.all():
        raise InputError(
            f"sequence {filled.argmin()} is all padding, as are {np.sum(~filled) - 1} more: "
            "leave them out, and check that the mask is true on real tokens"
        )


def _lengths(values: Any) -> list[int]:
    """Of a list or a column of sequences. Anything else, such as a short tuple of inputs, gives none."""
    is_column = getattr(values, "dtype", None) == np.dtype(object) and values.ndim == 1
    if not (isinstance(values, list | tuple) or is_column) or len(values) < MIN_SEQUENCES:
        return []
    return [_length(sequence) for sequence in values]


def _length(sequence: Any) -> int:
    return len(sequence) if isinstance(sequence, list | tuple) or getattr(sequence, "ndim", 0) > 0 else 0


def _padded(name: str, values: Any) -> Any:
    """A list of sequences as one masked array."""
    lengths = _lengths(values)
    if not lengths:
        return values
    sequences = [_array(name, sequence) for sequence in values]
    filled = [sequence for sequence in sequences if sequence.size] or sequences
    if len({(sequence.ndim, *sequence.shape[1:]) for sequence in filled}) > 1:
        raise InputError(f"{name} must be rectangular, but for the lengths of its sequences")
    if not filled[0].ndim:
        return np.array(sequences)
    shape = (len(sequences), max(lengths), *filled[0].shape[1:])
    dtype = np.result_type(*{sequence.dtype for sequence in filled})
    check_kind_and_size(name, dtype, shape)
    padded, hidden = np.zeros(shape, dtype), np.ones(shape, bool)
    for row, sequence in enumerate(sequences):
        if sequence.size:
            padded[row, : len(sequence)] = sequence
            hidden[row, : len(sequence)] = np.ma.getmask(sequence)
    return np.ma.array(padded, mask=hidden)


def _array(name: str, values: Any) -> np.ndarray:
    if isinstance(values, Tensor):  # perhaps on a GPU, or of a type that numpy lacks
        is_half = values.is_floating_point() and values.element_size() < 4
        values = (values.float() if is_half else values).numpy(force=True)
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be rectangular, but for the lengths of its sequences") from error
    check_kind_and_size(name, array.dtype, array.shape)
    return array


def _present(X: np.ndarray, mask: Any) -> np.ndarray:
    """(n, N): which tokens are real. A mask over some coordinates is a missing value, and no padding."""
    if X.ndim < 2:
        raise InputError(f"X must have shape (sequences, N, d) or (sequences, N), not {X.shape}")
    hidden = np.ma.getmaskarray(X).reshape(*X.shape[:2], -1)
    present = np.asarray(~hidden.all(2))
    partly = np.asarray((hidden & present[..., None]).any((1, 2)))
    if partly.any():
        raise InputError(
            f"a token of sequence {partly.argmax()} lacks some coordinates: mask all or fill them in"
        )
    if mask is not None:
        mask = np.ma.filled(_array("mask", _padded("mask", mask)), 0)
        if mask.shape != present.shape:
            raise InputError(f"mask must have shape {present.shape}, not {mask.shape}")
        if not np.isin(mask, (0, 1)).all():
            raise InputError("mask must be true or 1 on real tokens, and false or 0 on padding")
        present &= mask.astype(bool)
    check_no_sequence_is_empty(present)
    return present


def _along(present: np.ndarray, values: np.ndarray) -> np.ndarray:
    return present.reshape(*present.shape, *[1] * (values.ndim - 2))


def _filled(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ma.filled(values.astype("f8"), np.nan))
