"""Settings and metrics as a record can hold them."""

import math
import os
from collections.abc import Mapping
from typing import Any

from bounds.core import InputError

MAX_NESTING = 16
RESERVED_COLUMNS = ("status", "failure")


def as_setting(name: str, value: Any) -> Any:
    """The value in plain Python. NaN, infinities and keys that are not text are refused."""
    return _storable(f"the setting {name!r}", value, 0, exact=True)


def as_metric(name: str, value: Any) -> Any:
    """The value in plain Python. NaN and infinities become None."""
    return _storable(f"the metric {name!r}", value, 0, exact=False)


def _storable(what: str, value: Any, depth: int, *, exact: bool) -> Any:
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        if exact:
            raise InputError(f"{what} is {value}, which a record cannot hold: use None or a finite number")
        return None
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if depth >= MAX_NESTING:
        raise InputError(f"{what} is nested deeper than the limit of {MAX_NESTING} levels")
    if isinstance(value, list | tuple):
        items = [_storable(what, item, depth + 1, exact=exact) for item in value]
        return tuple(items) if exact and isinstance(value, tuple) else items
    if isinstance(value, Mapping):
        if exact and not all(isinstance(key, str) for key in value):
            raise InputError(f"{what} is a dictionary whose keys are not all text")
        return {str(key): _storable(what, item, depth + 1, exact=exact) for key, item in value.items()}
    raise InputError(
        f"{what} holds a {type(value).__name__}: a record holds only numbers, text, True, False, None, "
        "and lists or dictionaries of these"
    )
