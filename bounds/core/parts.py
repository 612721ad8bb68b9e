"""The parts from which a Bound is written."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import sympy
from sympy.logic.boolalg import Boolean

from bounds.core.errors import InputError


def as_expression(value: Any, role: str) -> sympy.Expr:
    """A number or sympy expression. Text is refused, because parsing it would run it as code."""
    if isinstance(value, sympy.Expr):
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        return sympy.S.One * value
    raise InputError(f"{role} must be a number or a sympy expression, not {type(value).__name__}")


def as_condition(value: Any, role: str) -> Boolean:
    if isinstance(value, bool):  # Python has already compared two plain numbers
        return sympy.true if value else sympy.false
    if isinstance(value, Boolean) and not value.is_Symbol:
        return value
    raise InputError(f"{role} must be a sympy condition such as rank <= d, not {type(value).__name__}")


class Definition(NamedTuple):
    """One line of "where Λ = …"."""

    symbol: sympy.Symbol
    expr: sympy.Expr


@dataclass(frozen=True)
class Assumption:
    """Something that must be true for a bound to hold.

    Args:
        condition: A sympy condition, checked at every evaluation. None for a hypothesis that the code cannot
            check.
        text: The reason for the condition, or the hypothesis in words.

    Example:
        >>> import bounds
        >>> from bounds.symbols import d, rank
        >>> print(bounds.Assumption(rank <= d, "a matrix has no higher rank"))
        rank <= d (a matrix has no higher rank)
    """

    condition: Boolean | None
    text: str = ""

    def __post_init__(self) -> None:
        if self.condition is not None:
            object.__setattr__(self, "condition", as_condition(self.condition, "an assumption"))

    def __str__(self) -> str:
        if self.condition is None or (self.text and self.condition.is_Atom):
            return self.text
        return f"{self.condition} ({self.text})" if self.text else str(self.condition)


@dataclass(frozen=True)
class Free:
    """A positive parameter, such as a covering scale, of which every value gives a valid bound.

    Evaluation picks the best value, unless the caller passes one.

    Args:
        symbol: The parameter.
        low: Its least value, as a number or an expression in the keywords. By default, that of its own range.
        high: Its largest value, likewise.

    Example:
        >>> import bounds
        >>> from bounds.symbols import eps, n
        >>> free = [bounds.Free(eps, high=1)]
        >>> mine = bounds.Bound("mine", 1 / (n * eps) + eps, free=free, quantity="risk", side="upper")
        >>> round(mine(n=100).chosen["eps"], 4)
        0.1
    """

    symbol: sympy.Symbol
    low: sympy.Expr | float | None = None
    high: sympy.Expr | float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.symbol, sympy.Symbol):
            raise InputError(f"a free parameter must be a sympy symbol, not {type(self.symbol).__name__}")
        for end in ("low", "high"):
            if getattr(self, end) is not None:
                object.__setattr__(
                    self, end, as_expression(getattr(self, end), f"the {end} end of {self.symbol}")
                )


@dataclass(frozen=True)
class Note:
    """A remark that is shown with a bound's results.

    Args:
        text: The remark.
        when: A sympy condition. The remark is then shown only if some setting meets it.
        voids: Whether a result that carries the remark is only an indication, and no guarantee.

    Example:
        >>> import bounds
        >>> from bounds.symbols import n
        >>> note = bounds.Note("loose for small samples", when=n < 100)
        >>> bounds.Bound("mine", 1 / n, notes=[note], quantity="risk", side="upper")(n=10).notes
        ('loose for small samples',)
    """

    text: str
    when: Boolean | None = None
    voids: bool = False

    def __post_init__(self) -> None:
        if self.when is not None:
            object.__setattr__(self, "when", as_condition(self.when, "a note's condition"))
