"""Check the values that a caller passes, and convert them to Wide numbers."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import sympy

from bounds.core.errors import InputError
from bounds.core.evaluate.program import number
from bounds.core.evaluate.wide import Wide, from_numbers
from bounds.core.result import Result, extended

MOST_SETTINGS = 10_000_000


def as_wide(name: str, value: Any) -> Wide:
    """A finite real number, or an array of them. Integers may be of any size."""
    if isinstance(value, Wide):
        return value
    if isinstance(value, Result):
        return extended(value)
    if isinstance(value, sympy.Expr) and value.is_number and value.is_finite:
        rounded = number(value if value.is_Atom else value.evalf(20))
        return _with_original(np.asarray(value, dtype=object), rounded)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        raise InputError(f"{name} must be a number or a regular array of numbers") from None
    if array.size > MOST_SETTINGS:
        raise InputError(f"{name} has {array.size:,} values, and the limit is {MOST_SETTINGS:,}")
    if array.dtype.kind in "iuf":
        result = Wide(array.astype(float)[()])
    elif array.dtype.kind == "O" and all(isinstance(item, Real | Decimal) for item in array.flat):
        result = from_numbers(array.flat).rearranged(lambda part: part.reshape(array.shape))
    else:
        raise InputError(f"{name} must be a number or an array of numbers, not {_brief(value)}")
    unusable = ~np.isfinite(result.value) & result.fits
    if unusable.any():
        raise InputError(f"{name} must be finite, not {np.asarray(result.value)[unusable].flat[0]}")
    is_rounded = array.dtype.kind == "O" or (array.dtype.kind in "iu" and (abs(result.value) >= 2**53).any())
    return _with_original(array.astype(object), result) if is_rounded else result


def as_list(items: Any) -> list[Any]:
    """An argument that may be one item or several, as a list. A string is one item."""
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def common_shape(values: Mapping[str, Wide]) -> tuple[int, ...]:
    shapes = {name: np.shape(x.value) for name, x in values.items() if np.ndim(x.value)}
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise InputError(f"the keywords do not broadcast together: {listed}") from None
    if math.prod(shape) > MOST_SETTINGS:
        raise InputError(
            f"the keywords make {math.prod(shape):,} settings, and the limit is {MOST_SETTINGS:,}"
        )
    return shape


def _with_original(original: np.ndarray, rounded: Wide) -> Wide:
    rounded.exact = original
    return rounded


def _brief(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 40 else text[:37] + "..."
