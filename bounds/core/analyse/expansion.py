"""A bound as one sympy expression, with its definitions and given values put in."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from bounds.core.errors import InputError
from bounds.core.evaluate.arguments import as_wide
from bounds.core.evaluate.program import name_of, outermost
from bounds.core.notation import KEYWORDS
from bounds.core.statement import Statement

MOST_NODES = 50_000
_MOST_EXACT_NODES = 12  # a longer constant becomes a decimal, or a deep network's would double at each layer
_MOST_EXACT_POWER = 1000


def expand(bound: Statement) -> sympy.Expr:
    """The whole formula, in the symbols of its open keywords and free parameters."""
    try:
        return Expander(bound.name, meanings(bound))(bound.expr)
    except RecursionError:
        raise InputError(f"{bound.name} nests too deeply to expand: give more keywords a value") from None


def meanings(bound: Statement, but: Iterable[str] = ()) -> dict[str, sympy.Expr]:
    """What each name stands for: a given value, or a definition. The keywords of ``but`` stay open."""
    given = {name: value for name, value in bound.values.items() if name not in but}
    defined = {name_of(symbol): expr for symbol, expr in bound.definitions}
    if "N" not in (*bound.formula.inputs, *bound.setting.ties):  # every bound accepts a list of lengths
        given.pop("N", None)
    return {name: _as_sympy(name, value) for name, value in given.items()} | defined


class Expander:
    """Replaces names by their meanings. As in evaluation, symbols of one name are one symbol."""

    def __init__(self, owner: str, meanings: Mapping[str, sympy.Expr]) -> None:
        self._owner, self._meanings = owner, dict(meanings)
        self._open: dict[str, sympy.Symbol] = {}
        self._named: dict[str, sympy.Expr] = {}
        self._done: dict[sympy.Basic, sympy.Basic] = {}
        self._sizes: dict[sympy.Basic, int] = {}
        for name in meanings:  # in order, so that a long chain never recurses deeply
            self._meaning(name)

    def __call__(self, expr: sympy.Basic) -> sympy.Basic:
        if expr.is_Symbol:
            name = name_of(expr)
            return self._meaning(name) if name in self._meanings else self._open.setdefault(name, expr)
        if expr.is_Atom:
            return expr
        if expr not in self._done:
            built = self._done[expr] = self._rebuilt(expr)
            if self._size(built) > MOST_NODES:
                raise InputError(
                    f"{self._owner} expands to more than {MOST_NODES:,} operations and symbols: "
                    "give more keywords a value"
                )
        return self._done[expr]

    def symbol(self, name: str) -> sympy.Symbol:
        """The symbol that expanded formulas use for an open keyword."""
        return self._open.setdefault(name, KEYWORDS[name].symbol if name in KEYWORDS else sympy.Symbol(name))

    def _meaning(self, name: str) -> sympy.Expr:
        if name not in self._named:
            expr = self(self._meanings[name])
            is_long = self._size(expr) > _MOST_EXACT_NODES and not expr.has(sympy.Integral)
            self._named[name] = expr.evalf(20) if is_long and expr.is_number else expr
        return self._named[name]

    def _size(self, expr: sympy.Basic) -> int:
        if expr not in self._sizes:
            self._sizes[expr] = 1 + sum(map(self._size, expr.args))
        return self._sizes[expr]

    def _rebuilt(self, expr: sympy.Basic) -> sympy.Basic:
        if isinstance(expr, sympy.Integral):
            return self._integral(*outermost(expr))
        if isinstance(expr, sympy.Piecewise):
            return self._piecewise(expr)
        if isinstance(expr, sympy.UnevaluatedExpr):
            return self(expr.args[0])
        parts = [self(part) for part in expr.args]
        if expr.is_Pow and all(part.is_number for part in parts):
            return self._number_power(*parts)
        if expr.is_Add or expr.is_Mul or expr.is_Pow or isinstance(expr, sympy.log | sympy.exp):
            return expr.func(*parts)
        if isinstance(expr, sympy.zeta | sympy.gamma | sympy.loggamma | sympy.factorial | sympy.binomial):
            return expr.func(*parts, evaluate=False)  # exact values at large integers take for ever
        if isinstance(expr, sympy.Min | sympy.Max):  # a later subs can lose an argument of a nested one
            parts = [item for part in parts for item in (part.args if part.func is expr.func else [part])]
        # sympy's attempts to order symbols are slow and seldom succeed, and an integral takes it seconds.
        is_comparison = expr.is_Relational or isinstance(expr, sympy.Min | sympy.Max)
        if is_comparison and not all(part.is_number and not part.has(sympy.Integral) for part in parts):
            return expr.func(*parts, evaluate=False)
        return expr.func(*parts)

    def _number_power(self, base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
        size = abs(exponent.evalf())
        if not size.is_Number or size <= _MOST_EXACT_POWER:
            return base**exponent
        if size > 1e300:
            raise InputError(f"{self._owner} is too large to write out at these values")
        return base.evalf(40) ** exponent

    def _integral(self, integrand: sympy.Expr, variable: sympy.Symbol, *ends: sympy.Expr) -> sympy.Expr:
        """Expand an integral. Inside it, its variable hides any keyword of the same name."""
        inner = sympy.Dummy(variable.name, positive=True)
        within = copy.copy(self)
        within._meanings, within._named, within._done = self._meanings | {name_of(variable): inner}, {}, {}
        for name in self._named:
            within._meaning(name)
        return sympy.Integral(within(integrand), (inner, *map(self, ends)))

    def _piecewise(self, expr: sympy.Piecewise) -> sympy.Expr:
        """A branch that cannot be taken is never built, since it may divide by zero."""
        branches = []
        for value, condition in expr.args:
            when = self(condition)
            if when != sympy.false:
                branches.append((self(value), when))
            if when == sympy.true:
                break
        if not branches:
            raise InputError(f"{self._owner} is undefined at these values")
        return branches[0][0] if branches[0][1] == sympy.true else sympy.Piecewise(*branches, evaluate=False)


def _as_sympy(name: str, value: Any) -> sympy.Expr:
    if isinstance(value, sympy.Expr | Fraction):
        return sympy.S(value)
    number = as_wide(name, value)
    if np.ndim(number.value):
        raise InputError(f"symbolic work takes one value per keyword, but {name} has {np.size(number.value)}")
    if not number.fits:
        return int(number.sign) * sympy.exp(sympy.Float(float(number.log), 20))
    plain = float(number.value)
    return sympy.Integer(plain) if plain.is_integer() and abs(plain) < 2**53 else sympy.Float(plain)
