"""The order of a bound in several variables at once. The rules are in docs/theory/published.md.

``growth`` is the arithmetic of ``monomials`` and ``logarithms`` extends it, ``reading`` takes a formula to a
growth, ``signs`` decides the signs of constants, ``search`` removes free parameters, and ``shown`` prints.
"""

from bounds.core.analyse.orders.result import Order, order

__all__ = ["Order", "order"]
