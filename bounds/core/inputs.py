"""From what a caller passes to checked numbers."""

from collections.abc import Mapping
from decimal import Decimal
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np
import sympy

from bounds.core.errors import InputError
from bounds.core.program import number
from bounds.core.result import Result
from bounds.core.wide import Wide

MOST_SETTINGS = 10_000_000


def as_wide(name: str, value: Any) -> Wide:
    """A finite real number, or an array of them. Integers may be of any size."""
    if isinstance(value, Wide):
        return value
    if isinstance(value, Result):
        return value._value
    if isinstance(value, sympy.Expr) and value.is_number and value.is_finite:
        return number(value if value.is_Atom else value.evalf(20))
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        raise InputError(f"{name} must be a number or a regular array of numbers") from None
    if array.size > MOST_SETTINGS:
        raise InputError(f"{name} has {array.size:,} values, and the limit is {MOST_SETTINGS:,}")
    if array.dtype.kind in "iuf":
        result = Wide(array.astype(float)[()])
    elif array.dtype.kind == "O" and all(isinstance(item, Real | Decimal) for item in array.flat):
        items = [int(item) if isinstance(item, Integral) else float(item) for item in array.flat]
        result = Wide.from_integers(np.array(items, dtype=object).reshape(array.shape))
    else:
        raise InputError(f"{name} must be a number or an array of numbers, not {_brief(value)}")
    unusable = ~np.isfinite(result.value) & result.fits
    if unusable.any():
        raise InputError(f"{name} must be finite, not {np.asarray(result.value)[unusable].flat[0]}")
    return result


def common_shape(values: Mapping[str, Wide]) -> tuple[int, ...]:
    shapes = {name: np.shape(x.value) for name, x in values.items() if np.ndim(x.value)}
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise InputError(f"the keywords do not broadcast together: {listed}") from None
    if prod(shape) > MOST_SETTINGS:
        raise InputError(f"the keywords make {prod(shape):,} settings, and the limit is {MOST_SETTINGS:,}")
    return shape


def _brief(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 40 else text[:37] + "..."
