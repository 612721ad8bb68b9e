"""α straight from a data set: train over a range of head dimensions, fit, and check the fit's premise."""

from empirical.estimation.api import estimate_alpha
from empirical.estimation.result import AlphaEstimate

__all__ = ["AlphaEstimate", "estimate_alpha"]
