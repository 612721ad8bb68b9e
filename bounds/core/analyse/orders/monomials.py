"""Products of powers, whose exponents may hold symbols."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import TypeAlias

import sympy

Exponent: TypeAlias = Fraction | sympy.Expr
Atom: TypeAlias = sympy.Expr
"""A variable, a power with a variable in its exponent, or a logarithm."""


class Monomial(dict[Atom, Exponent]):
    """The power of each atom, which is 0 for one that it lacks. It is never changed once it is made."""

    def __init__(self, powers: Mapping[Atom, Exponent | int]) -> None:
        normalised = ((atom, exponent(power)) for atom, power in powers.items())
        super().__init__((atom, power) for atom, power in normalised if power != 0)
        self._hash = hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash

    def __missing__(self, atom: Atom) -> Exponent:
        return Fraction(0)

    def __mul__(self, other: Monomial) -> Monomial:
        return Monomial(self | {atom: self[atom] + power for atom, power in other.items()})

    def __truediv__(self, other: Monomial) -> Monomial:
        return Monomial(self | {atom: self[atom] - power for atom, power in other.items()})

    def __pow__(self, raised: Exponent | int) -> Monomial:
        return Monomial({atom: power * raised for atom, power in self.items()})

    def without(self, *atoms: Atom) -> Monomial:
        return Monomial({atom: power for atom, power in self.items() if atom not in atoms})

    @cached_property
    def logs(self) -> Monomial:
        """Its factors that are logarithms."""
        return Monomial({atom: power for atom, power in self.items() if isinstance(atom, sympy.log)})

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(power, Fraction) for power in self.values())

    def height(self, edge: Monomial) -> Exponent:
        """Its logarithm, where each atom's logarithm is the power that ``edge`` gives it."""
        return sum((power * edge[atom] for atom, power in self.items() if atom in edge), Fraction(0))


UNIT = Monomial({})


def exponent(value: Exponent | int) -> Exponent:
    """An exponent in canonical form, so that equal monomials compare equal."""
    return value if type(value) is Fraction else _canonical(value)


@lru_cache(maxsize=4096)
def _canonical(number: sympy.Expr | int) -> Exponent:
    value = sympy.S(number)
    decimals = {x: sympy.nsimplify(x, rational=True, tolerance=1e-14) for x in value.atoms(sympy.Float)}
    value = sympy.cancel(value.xreplace(decimals))
    return Fraction(int(value.p), int(value.q)) if value.is_Rational else value
