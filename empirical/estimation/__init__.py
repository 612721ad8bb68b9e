"""Error against size, measured and predicted: α, learning curves and the Fisher prediction."""

from empirical.estimation.alpha.api import estimate_alpha
from empirical.estimation.alpha.result import AlphaEstimate

__all__ = ["AlphaEstimate", "estimate_alpha"]
