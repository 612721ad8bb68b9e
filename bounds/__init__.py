"""Transformer learning theory as numbers.

>>> import bounds
>>> round(bounds.approximation.pod_tail(alpha=1, m_h=8, C=0.5).value, 6)
0.029378
"""

from bounds import approximation, covering, risk, separation, symbols
from bounds._catalogue import catalogue, get
from bounds.core import (
    Assumption,
    AssumptionError,
    Bound,
    Free,
    InputError,
    Note,
    Rate,
    Result,
    Solution,
    Source,
    Special,
)

__all__ = [
    "Assumption",
    "AssumptionError",
    "Bound",
    "Free",
    "InputError",
    "Note",
    "Rate",
    "Result",
    "Solution",
    "Source",
    "Special",
    "approximation",
    "catalogue",
    "covering",
    "get",
    "risk",
    "separation",
    "symbols",
]
