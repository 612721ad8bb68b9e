"""Transformer learning theory as numbers. Each family of bounds loads when it is first used.

>>> import bounds
>>> round(bounds.approximation.pod_tail(alpha=1, m_h=8, C=0.5).value, 6)
0.029378
"""

from typing import Any

import lazy_loader

from bounds._catalogue import FAMILIES, Catalogue, catalogue, get  # noqa: F401
from bounds.core.errors import AssumptionError, InputError  # noqa: F401

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and name not in (*FAMILIES, "symbols"):
        # Each family adds its keywords to the notation table, and a user's own formula needs all of them.
        for family in FAMILIES:
            _load(family)
    return _load(name)
