"""Checks on the arrays and whole numbers that the families' plain functions take."""

from numbers import Integral
from typing import Any

import numpy as np

from bounds.core.errors import InputError

_SHAPES = {None: "made of numbers", 0: "one number", 1: "a list of real numbers", 2: "a matrix of numbers"}


def finite_array(values: Any, role: str, axes: int | None = None) -> np.ndarray:
    """Finite real numbers as floats. If ``axes`` is given they must have that many, and not be empty."""
    wanted = f"{role} must be {_SHAPES.get(axes, f'an array of numbers with {axes} axes')}"
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        if np.asarray(values).dtype.kind in "SU":
            raise TypeError("it is text")
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{wanted}: {error}") from None
    if axes is not None and (array.ndim != axes or not array.size):
        raise InputError(f"{wanted}, not of shape {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{role} is not finite: it holds NaN or an infinity")
    return array


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """An integer from ``least`` up."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
