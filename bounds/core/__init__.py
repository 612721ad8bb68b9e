"""What a Bound is: its parts, and how it is evaluated, inverted and shown.

Names load on first use, so that the errors and labels can be imported without sympy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bounds.core.errors import AssumptionError, InputError, unknown

if TYPE_CHECKING:
    from bounds.core import sources, symbols
    from bounds.core.analyse.orders import Order
    from bounds.core.analyse.rates import Rate
    from bounds.core.analyse.solving import Solution
    from bounds.core.bound import Bound
    from bounds.core.notation import keyword
    from bounds.core.parts import Assumption, Free, Note
    from bounds.core.result import Result
    from bounds.core.sources import Source
    from bounds.core.special import Special

__all__ = [
    "Assumption",
    "AssumptionError",
    "Bound",
    "Free",
    "InputError",
    "Note",
    "Order",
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

_HOMES = {
    "Assumption": "parts",
    "Bound": "bound",
    "Free": "parts",
    "Note": "parts",
    "Order": "analyse.orders",
    "Rate": "analyse.rates",
    "Result": "result",
    "Solution": "analyse.solving",
    "Source": "sources",
    "Special": "special",
    "keyword": "notation",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
