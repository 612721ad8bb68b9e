"""The order of a bound in several variables at once. The rules are in docs/theory/published.md.

``growth`` is the arithmetic of orders, ``reading`` takes a formula to one, ``signs`` decides the signs of
constants, ``search`` removes free parameters, and ``shown`` prints the answer.
"""

from bounds.core.analyse.orders.search import order
from bounds.core.analyse.orders.shown import Order

__all__ = ["Order", "order"]
