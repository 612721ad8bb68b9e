"""Values as strict JSON can hold them."""

import math
import os
from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """Arrays become lists, paths become text, and NaN and infinities become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value
