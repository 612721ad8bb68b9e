"""What a Bound is: its parts, and how it is evaluated, inverted and shown."""

from bounds.core import sources, symbols
from bounds.core.bound import Bound
from bounds.core.errors import AssumptionError, InputError, unknown
from bounds.core.notation import keyword
from bounds.core.parts import Assumption, Free, Note
from bounds.core.rates import Rate
from bounds.core.result import Result
from bounds.core.solving import Solution
from bounds.core.sources import Source
from bounds.core.special import Special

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
    "keyword",
    "sources",
    "symbols",
    "unknown",
]
