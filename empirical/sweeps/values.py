"""Settings and metrics as a record can hold them."""

import math
import os
from collections.abc import Mapping
from typing import Any

from bounds.core import InputError

MAX_NESTING = 16
RESERVED_COLUMNS = ("status", "failure")


def storable(what: str, value: Any, depth: int = 0) -> Any:
    """The value in plain Python. NaN, infinities and keys that are not text are refused."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{what} is {value}, which a record cannot hold: use None or a finite number")
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if depth >= MAX_NESTING:
        raise InputError(f"{what} is nested deeper than the limit of {MAX_NESTING} levels")
    if isinstance(value, list | tuple):
        items = [storable(what, item, depth + 1) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise InputError(f"{what} is a dictionary whose keys are not all text")
        return {key: storable(what, item, depth + 1) for key, item in value.items()}
    raise InputError(
        f"{what} holds a {type(value).__name__}: a record holds only numbers, text, True, False, None, "
        "and lists or dictionaries of these"
    )
