"""One bound of a comparison, and what is known of it at the setting."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from bounds.core import Bound, InputError, Rate, Result, Solution
from bounds.core.analyse.orders import Order
from bounds.core.analyse.orders.search import CARRIED, sizes
from bounds.core.evaluate.arguments import as_wide
from bounds.core.result import listed
from bounds.risk._least import Least


@dataclass(frozen=True)
class Row:
    """One bound of a `Comparison`, with its value, rate and order at the setting."""

    name: str
    bound: Bound
    """The bound with the setting given, all but the keyword that is compared over."""
    result: Result | None
    """Its value. None if a keyword that it needs has no value."""
    conversion: str | None = None
    """How it was made from a bound on another quantity."""
    original: Bound | None = field(default=None, repr=False)
    """The bound as it was passed."""
    variables: tuple[str, ...] = field(default=(), repr=False)
    over: str = field(default="n", repr=False)
    logs: bool = field(default=False, repr=False)
    is_order_alone: bool = field(default=False, repr=False)
    """Whether it lacks values, and is in the table for its order."""

    # These three take searches, and a figure seldom needs them.
    @cached_property
    def rate(self) -> Rate | None:
        """Its rate in that keyword. None if it has none."""
        if self.is_order_alone:
            return None
        with suppress(InputError):  # it lacks the keyword, or its assumptions rule out large values
            return self.bound.rate(self.over)
        return None

    @cached_property
    def useful_from(self) -> Solution | None:
        """The least n at which it is not vacuous. None if there is none, or if n is not compared over."""
        return _useful_from(self.bound) if self.over == "n" and not self.missing else None

    @cached_property
    def order(self) -> Order | None:
        """Its order in the comparison's variables, or None. It is an Õ(·) if its logarithms are not known."""
        for logs in dict.fromkeys([self.logs, False]):
            with suppress(InputError):
                return self.bound.order(*self.variables or ["N"], logs=logs)
        return None

    @property
    def missing(self) -> list[str]:
        """The keywords without a value, besides the one that is compared over."""
        return [key for key in self.bound.keywords if key != self.over]

    @property
    def hides_length(self) -> bool:
        """Whether it depends on N in a way that its Õ(·) may hide, as through ln N."""
        if self.order is None or self.order.logs or "N" not in self.variables:
            return False
        shown = {symbol.name for symbol in self.order.expr.free_symbols}
        return "N" in (self.original or self.bound).keywords and "N" not in shown

    def to_dict(self) -> dict[str, Any]:
        """The row as values that strict JSON can hold."""
        return {
            **({"value": None, **self.bound.labels} if self.result is None else self.result.to_dict()),
            "name": self.name,
            "rate": self.rate and str(self.rate),
            "log10_useful_from": self.useful_from and self.useful_from.log10,
            "order": self.order and str(self.order),
            "conversion": self.conversion,
            "claim": self.bound.claim,
        }

    def cell(self, column: str) -> str:
        """What the text table shows in one column."""
        if column == "value" and self.result is not None:
            vacuous = np.asarray(self.result.vacuous, dtype=bool)
            mark = " (vacuous)" if vacuous.all() else " (partly vacuous)" if vacuous.any() else ""
            return listed(as_wide("value", self.result)) + mark
        if column == "value":
            return f"needs {', '.join(self.missing)}" if self.is_order_alone and self.missing else "-"
        if column == "useful_from":
            return str(
                self.useful_from or ("never" if _has_vacuous_range(self.bound) and not self.missing else "-")
            )
        if column == "status":
            return (self.bound if self.result is None else self.result.bound).status
        return str(getattr(self.bound if column == "quantity" else self, column) or "-")


def row_of(
    name: str,
    original: Bound,
    bound: Bound,
    conversion: str | None,
    values: Mapping[str, Any],
    *,
    over: str,
    variables: tuple[str, ...] | None,
    logs: bool,
    needs_values: bool,
) -> Row:
    """Give the bound the keywords that it takes, and evaluate it if they suffice."""
    wanted = [*sizes(bound.keywords), over] if variables is None else variables
    # A training error with a value would count as a constant, and make the whole order 1.
    errors = [key for key in CARRIED if np.any({**bound.values, **values}.get(key, 0) != 0)]
    variables = tuple(key for key in dict.fromkeys([*wanted, *errors]) if key in bound.accepted)
    own = {key: x for key, x in values.items() if key in bound.accepted}
    swept = {over: own.pop(over)} if over in own else {}
    bound = bound.given(**own)
    missing = set(bound.keywords) - swept.keys()
    can_wait = {over, "constant"} if bound.constants == "order-only" else {over}
    if needs_values and missing - can_wait:
        bound(**swept)  # raises, and names what is missing
    result = None if missing else bound(**swept)
    is_order_alone = bool(missing - can_wait)
    return Row(name, bound, result, conversion, original, variables, over, logs, is_order_alone)


def row_of_order(name: str, order: Order) -> Row:
    """The row of an order that was already worked out."""
    assert isinstance(order._bound, Bound)
    row = Row(name, order._bound, None, variables=order.variables, logs=order.logs, is_order_alone=True)
    vars(row)["order"] = order
    return row


def _has_vacuous_range(bound: Bound) -> bool:
    is_number = bound.side == "upper" and bound.constants != "order-only"
    return is_number and bound.trivial is not None and "n" in bound.accepted


def _useful_from(bound: Bound) -> Any:
    if not _has_vacuous_range(bound):
        return None
    if isinstance(bound, Least):  # its own formula is only that of its first part
        starts = filter(None, map(_useful_from, (bound.first, bound.second)))
        return min(starts, key=lambda start: start.log10, default=None)
    value = sympy.Dummy("value")
    ratio = Bound(
        bound.name, value / bound.trivial, uses={value: bound}, quantity=bound.quantity, side="upper"
    )
    try:
        return ratio.solve("n", target=1 - 1e-12)
    except InputError:  # its floor is vacuous
        return None
