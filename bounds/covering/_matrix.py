"""The constraints on one weight matrix, and the validation of sizes and norms."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import sympy

from bounds.core import AssumptionError, InputError

Quantity: TypeAlias = Any
"""A number or a sympy expression."""


def norm_bound(name: str, value: Quantity) -> sympy.Expr:
    """``value`` as a sympy expression, refused by ``name`` if it is negative or not finite."""
    expr = as_expression(name, value)
    if expr.is_number and not (expr.is_real and expr >= 0):
        raise AssumptionError(f"{name} must be finite and not negative, but {name} = {value}")
    return expr


def positive(name: str, value: Quantity) -> sympy.Expr:
    """``value`` as a sympy expression, refused by ``name`` unless it is above zero."""
    expr = as_expression(name, value)
    if expr.is_number and not (expr.is_real and expr > 0):
        raise AssumptionError(f"{name} must be finite and positive, but {name} = {value}")
    return expr


def size(name: str, value: Quantity) -> sympy.Expr:
    """``value`` as a sympy expression, refused by ``name`` unless it is a whole number from 1 up."""
    expr = as_expression(name, value)
    if not expr.is_number:
        return expr
    if not (expr.is_real and expr >= 1 and (expr % 1).is_zero):
        raise AssumptionError(f"{name} must be a whole number, at least 1, but {name} = {value}")
    return sympy.Integer(expr)


def smallest(*values: sympy.Expr) -> sympy.Expr:
    """The minimum, without sympy's slow attempts to order symbols."""
    distinct = list(dict.fromkeys(values))
    if len(distinct) == 1 or all(value.is_number for value in distinct):
        return min(distinct)
    return sympy.Min(*distinct, evaluate=False)


def largest(*values: sympy.Expr) -> sympy.Expr:
    """The maximum, without sympy's slow attempts to order symbols."""
    return max(values) if all(value.is_number for value in values) else sympy.Max(*values, evaluate=False)


def float_log(number: sympy.Expr) -> float:
    """The logarithm of a number of any size. sympy's own takes a hundred times as long."""
    _, mantissa, exponent, _ = sympy.Float(number if number.is_Number else number.evalf())._mpf_
    return math.log(mantissa) + exponent * math.log(2) if mantissa else -math.inf


def as_expression(name: str, value: Quantity) -> sympy.Expr:
    if isinstance(value, sympy.Expr):
        return value
    plain = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(plain, bool) or not isinstance(plain, int | float):
        raise InputError(f"{name} must be one number or a sympy expression, not {value!r}")
    return sympy.Integer(plain) if isinstance(plain, int) else sympy.Float(plain)


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """A class of weight matrices of shape (rows, columns), which is (out, in).

    Every constraint that is given holds at once, and each opens one more cover. Each may be a number or a
    sympy symbol.

    >>> Matrix(rows=8, columns=16, norm=1.5, rank=2, name="up").rank
    2
    """

    rows: Quantity
    columns: Quantity
    norm: Quantity
    """Bounds the spectral norm. Radii and gains use this one, whichever cover is taken."""
    rank: Quantity = None
    B_11: Quantity = None
    """Bounds the sum of absolute entries, of the matrix or of its distance from one fixed in advance."""
    B_21: Quantity = None
    """Bounds the sum over rows of the row's ℓ2 norm, of the matrix or of that distance."""
    schatten: tuple[Quantity, Quantity] | None = None
    """``(p, S)``: the p-th powers of the singular values sum to at most S."""
    entries: Quantity = None
    """How many entries may be non-zero, in places fixed in advance: ``rows`` for a diagonal. Default: all."""
    change: "Matrix | None" = None
    """The class of ``W − W₀``, for a ``W₀`` fixed before the data are seen. Covers then use it instead."""
    name: str = "W"

    def __post_init__(self) -> None:
        checked = {"rows": size("rows", self.rows), "columns": size("columns", self.columns)}
        checked["norm"] = norm_bound("norm", self.norm)
        checked["entries"] = checked["rows"] * checked["columns"]
        for field, check in ("rank", size), ("B_11", norm_bound), ("B_21", norm_bound), ("entries", size):
            if getattr(self, field) is not None:
                checked[field] = check(field, getattr(self, field))
        if self.schatten is not None:
            if not isinstance(self.schatten, tuple | list) or len(self.schatten) != 2:
                raise InputError(f"schatten must be a pair (p, S), not {self.schatten!r}")
            power, total = self.schatten
            checked["schatten"] = positive("schatten p", power), norm_bound("schatten S", total)
        for field, value in checked.items():
            object.__setattr__(self, field, value)
        for side in (self.rows, self.columns) if self.rank is not None and self.rank.is_number else ():
            if side.is_number and self.rank > side:
                raise AssumptionError(
                    f"rank cannot exceed the dimension d = {side} of {self.name}, but rank = {self.rank}"
                )
        if self.change is not None and (
            not isinstance(self.change, Matrix)
            or (self.change.rows, self.change.columns) != (self.rows, self.columns)
        ):
            raise InputError(
                f"the change of {self.name} must be a Matrix of shape ({self.rows}, {self.columns})"
            )

    def symbolic_fields(self) -> dict[str, sympy.Basic]:
        """The sizes and constraints that hold a symbol."""
        fields = vars(self) | {"schatten": self.schatten and sympy.Tuple(*self.schatten)}
        return {field: value for field, value in fields.items() if getattr(value, "free_symbols", None)}
