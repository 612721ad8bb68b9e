"""Name intermediate expressions, so that a formula grows only linearly with the network's depth."""

from collections import Counter
from collections.abc import Iterable

import sympy

from bounds.covering._matrix import Quantity

_MOST_FACTORS = 5
_LARGEST_EXACT = 2**53


class _Defined(sympy.Dummy):
    """A symbol that cannot collide with a user's own of the same name, yet prints as plainly."""

    def _sympystr(self, printer: object) -> str:
        return str(self.name)


class Definitions:
    """Named subexpressions in order, as in "where r_2 = ...". Numbers and short products get no name."""

    def __init__(self) -> None:
        self.symbols: dict[sympy.Expr, sympy.Dummy] = {}
        self._counts: Counter[str] = Counter()

    def copy(self) -> "Definitions":
        names = Definitions()
        names.symbols, names._counts = dict(self.symbols), self._counts.copy()
        return names

    def define(self, letter: str, quantity: Quantity) -> sympy.Expr:
        expr = sympy.S.One * quantity
        if expr.is_number:
            return expr if expr.is_Integer and abs(expr) < _LARGEST_EXACT else expr.evalf()
        factors = sympy.Mul.make_args(expr)
        if len(factors) <= _MOST_FACTORS and all(factor.as_base_exp()[0].is_Atom for factor in factors):
            return expr
        if expr not in self.symbols:
            self._counts[letter] += 1
            self.symbols[expr] = _Defined(f"{letter}_{self._counts[letter]}", nonnegative=True)
        return self.symbols[expr]

    def needed_by(self, formulas: Iterable[sympy.Basic]) -> list[tuple[sympy.Dummy, sympy.Expr]]:
        """The definitions on which the formulas rest, in order."""
        needed = set().union(*(formula.free_symbols for formula in formulas))
        backwards = []
        for expr, symbol in reversed(self.symbols.items()):
            if symbol in needed:
                backwards.append((symbol, expr))
                needed |= expr.free_symbols
        return backwards[::-1]

    def numbers(self, values: dict[sympy.Symbol, sympy.Expr]) -> dict[sympy.Symbol, sympy.Expr]:
        """``values``, with the number that each definition then takes."""
        numbers = dict(values)
        for expr, symbol in self.symbols.items():
            numbers[symbol] = expr.xreplace(numbers).evalf()
        return numbers
