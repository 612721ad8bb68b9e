"""What a Bound is."""

from bounds.core.errors import AssumptionError, InputError, unknown

__all__ = ["AssumptionError", "InputError", "unknown"]
