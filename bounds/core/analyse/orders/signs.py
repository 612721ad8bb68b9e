"""The signs of constants and of symbolic exponents: proved from the keywords' ranges, or else stated."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction

import sympy

from bounds.core.notation import domain_of

Signed = tuple[int, frozenset[sympy.Expr]]
"""A sign, to be multiplied by those of some expressions whose signs are unknown."""
_NONE: frozenset[sympy.Expr] = frozenset()


class NoOrder(Exception):
    """The formula is not a sum of powers. The message is the reason."""


class Signs:
    """Decides signs, taking each open keyword to lie strictly inside its range: a norm is not zero."""

    def __init__(self, assumptions: Iterable[sympy.Basic], example: Mapping[str, float]) -> None:
        self.conditions: list[sympy.Basic] = []
        """What was supposed, because it could not be proved."""
        self._example = example
        self._limits = [c for c in assumptions if isinstance(c, sympy.core.relational._Inequality)]
        self._insides: dict[sympy.Symbol, sympy.Expr] = {}
        self._proved: dict[sympy.Expr, int | None] = {}

    def proved(self, value: sympy.Expr | Fraction) -> int | None:
        """The sign that a sum or ratio has throughout the keywords' ranges. None if it is not found."""
        if isinstance(value, Fraction | int):
            return (value > 0) - (value < 0)
        if value not in self._proved:
            inside = value.xreplace({symbol: self._inside(symbol) for symbol in value.free_symbols})
            if inside.is_number:
                inside = inside.evalf(30)
            elif inside.is_rational_function():
                inside = sympy.Mul(*sympy.cancel(inside).as_numer_denom())
            known = {1: inside.is_positive, -1: inside.is_negative, 0: inside.is_zero}
            self._proved[value] = next((sign for sign, holds in known.items() if holds), None)
        return self._proved[value]

    def of(self, value: sympy.Expr | Fraction) -> int:
        """A constant's sign. If it cannot be proved, take the example's and record a condition."""
        if isinstance(value, Fraction):
            return (value > 0) - (value < 0)
        sign, unknowns = self._factored(value)
        for unknown in sorted(unknowns, key=str) if sign else ():
            known = [symbol for symbol in unknown.free_symbols if symbol.name in self._example]
            typical = unknown.xreplace({symbol: sympy.Float(self._example[symbol.name]) for symbol in known})
            supposed = -1 if typical.is_number and typical.evalf().is_negative else 1
            self.suppose_positive(supposed * unknown)
            sign *= supposed
        return sign

    def suppose_positive(self, value: sympy.Expr) -> None:
        subtracted = sympy.Add(*(-t for t in sympy.Add.make_args(value) if t.could_extract_minus_sign()))
        larger = _without_common_power(value + 1) if subtracted == 1 else value + subtracted
        condition = sympy.StrictGreaterThan(larger, subtracted, evaluate=False)
        if condition not in self.conditions:
            self.conditions.append(condition)

    def _factored(self, value: sympy.Expr) -> Signed:
        if value.is_number:
            known = self.proved(value)
            if known is None:
                raise NoOrder(f"{value} is not a finite real number")
            return known, _NONE
        if value.is_Mul:
            sign, unknowns = 1, _NONE
            for factor_sign, factor_unknowns in map(self._factored, value.args):
                sign, unknowns = sign * factor_sign, unknowns ^ factor_unknowns  # a square is positive
            return sign, unknowns
        if value.is_Pow:
            sign, unknowns = self._factored(value.base)
            return (sign, unknowns) if value.exp.is_odd else (abs(sign), _NONE)
        if isinstance(value, sympy.exp | sympy.zeta):
            return 1, _NONE
        if isinstance(value, sympy.log):
            return self._sign_of_log(value.args[0])
        if isinstance(value, sympy.Piecewise):
            return self._factored(usual_branch(value))
        if getattr(value, "same_order", None):
            return self._factored(value.same_order(*value.args))
        if found := exponential_minus_one(value):
            sign, unknowns = self._factored(found[1])
            return found[0] * sign, unknowns
        if value.is_Add and len(value.args) == 2 and value.args[0] == -1 and value.args[1].is_Pow:
            base, exponent = value.args[1].args
            return self._factored(sympy.Mul(exponent, sympy.log(base, evaluate=False), evaluate=False))
        if value.is_Add or isinstance(value, sympy.Min | sympy.Max):
            parts = set(map(self._factored, value.args))
            if parts == {(1, _NONE)} or (isinstance(value, sympy.Max) and (1, _NONE) in parts):
                return 1, _NONE
        known = self.proved(value)
        return (1, frozenset([value])) if known is None else (known, _NONE)

    def _sign_of_log(self, value: sympy.Expr) -> Signed:
        if isinstance(value, sympy.Max) and 1 in value.args and len(value.args) == 2:
            (value,) = (part for part in value.args if part != 1)
            if self.proved(value - 1) is None:
                self.suppose_positive(value - 1)
                return 1, _NONE
            return max(self.proved(value - 1) or 0, 0), _NONE
        return self._factored(value - 1)

    def _inside(self, symbol: sympy.Symbol) -> sympy.Expr:
        """The keyword in terms of a positive t, such as 1 + t for a size, so that sympy knows its range."""
        if symbol not in self._insides:
            domain, t = domain_of(symbol), sympy.Dummy(positive=True)
            low = max([domain.low, *(c.lts for c in self._limits if c.gts == symbol and c.lts.is_Number)])
            high = min([domain.high, *(c.gts for c in self._limits if c.lts == symbol and c.gts.is_Number)])
            if low == -math.inf:
                inside = symbol if high == math.inf else sympy.Rational(high) - t
            else:
                span = t if high == math.inf else sympy.Rational(high - low) / (1 + t)
                inside = sympy.Rational(low) + span
            self._insides[symbol] = inside
        return self._insides[symbol]


def _without_common_power(product: sympy.Expr) -> sympy.Expr:
    """Reduce λ^(2/3) to λ, so that λ^(2/3) > 1 and λ > 1 print as one condition."""
    factors = [factor.as_base_exp() for factor in sympy.Mul.make_args(product)]
    powers = {power for base, power in factors if not base.is_number}
    power = powers.pop() if len(powers) == 1 else sympy.S.One
    if power.is_Rational and power > 0 and power.q > 1:
        return sympy.Mul(*(base ** (own / power) for base, own in factors))
    return product


def exponential_minus_one(value: sympy.Expr) -> tuple[int, sympy.Expr] | None:
    """(s, x) if the value is s·(e^x − 1)."""
    if value.is_Add and len(value.args) == 2:
        for sign in (1, -1):
            rest = sign * value + 1
            if isinstance(rest, sympy.exp):
                return sign, rest.exp
    return None


def usual_branch(cases: sympy.Piecewise) -> sympy.Expr:
    """The value outside cases such as λ = 1, which open keywords meet only by coincidence."""
    *special, (usual, otherwise) = cases.args
    for _, condition in special:
        if not _is_coincidence(condition):
            raise NoOrder(f"it has a separate case for {brief(condition)}")
    if otherwise != sympy.true:
        raise NoOrder(f"it is defined only where {brief(otherwise)}")
    return usual


def usual_condition(condition: sympy.Basic) -> sympy.Basic:
    """A condition outside cases such as λ = 1, which sympy writes as an if-then-else."""
    while isinstance(condition, sympy.ITE) and _is_coincidence(condition.args[0]):
        condition = condition.args[2]
    return condition


def _is_coincidence(condition: sympy.Basic) -> bool:
    return all(isinstance(part, sympy.Equality) for part in sympy.Or.make_args(condition))


def named(expr: sympy.Basic) -> sympy.Basic:
    """The expression with ordinary symbols in place of dummies, which print with an underscore."""
    return expr.xreplace({dummy: sympy.Symbol(dummy.name) for dummy in expr.atoms(sympy.Dummy)})


def brief(expr: sympy.Basic) -> str:
    """A part of a formula, short enough for a message."""
    text = str(named(expr))
    return text if len(text) <= 70 else text[:67] + "..."
