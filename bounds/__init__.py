"""Transformer learning theory as numbers.

>>> import bounds
>>> round(bounds.approximation.pod_tail(alpha=1, m_h=8, C=0.5).value, 6)
0.029378
"""

from bounds import approximation, covering, risk, separation, symbols
from bounds._catalogue import catalogue, get
from bounds._compare import Comparison, compare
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
from bounds.covering import (
    Activation,
    Architecture,
    Attention,
    Embedding,
    LayerNorm,
    Linear,
    Projection,
    Residual,
    RMSNorm,
)
from bounds.risk import (
    excess_risk,
    offset_complexity,
    rademacher_complexity,
    slow_excess_risk,
    train_test_gap,
)

__all__ = [
    "Activation",
    "Architecture",
    "Assumption",
    "AssumptionError",
    "Attention",
    "Bound",
    "Comparison",
    "Embedding",
    "Free",
    "InputError",
    "LayerNorm",
    "Linear",
    "Note",
    "Projection",
    "RMSNorm",
    "Rate",
    "Residual",
    "Result",
    "Solution",
    "Source",
    "Special",
    "approximation",
    "catalogue",
    "compare",
    "covering",
    "excess_risk",
    "get",
    "offset_complexity",
    "rademacher_complexity",
    "risk",
    "separation",
    "slow_excess_risk",
    "symbols",
    "train_test_gap",
]
