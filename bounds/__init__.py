"""Transformer learning theory as numbers."""

from bounds.core import AssumptionError, InputError

__all__ = ["AssumptionError", "InputError"]
