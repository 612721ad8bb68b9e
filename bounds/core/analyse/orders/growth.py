"""Arithmetic up to constants and logarithms.

A growth is the least of several sums of monomials. That form is closed under sums, products, powers, minima
and minimising over a variable. In logarithms a monomial is linear and the variables range over a cone, so one
monomial is below another exactly if it is below on each edge of the cone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import TypeAlias, TypeVar

from bounds.core.analyse.orders.monomials import UNIT, Atom, Exponent, Monomial
from bounds.core.analyse.orders.signs import NoOrder, Signs

Sum: TypeAlias = tuple[Monomial, ...]
Growth: TypeAlias = tuple[Sum, ...]
_Item = TypeVar("_Item")

ZERO: Growth = ((),)
ONE: Growth = ((UNIT,),)
_MOST_CASES = 400


def single(term: Monomial) -> Growth:
    return ((term,),)


def atoms_of(growth: Growth) -> set[Atom]:
    return {atom for terms in growth for term in terms for atom in term}


class Region:
    """Where the variables range, and the arithmetic of growths there. It drops logarithms."""

    def __init__(self, signs: Signs) -> None:
        self.signs = signs
        self.directions: dict[Atom, int] = {}
        """1 for an atom that is at least 1, −1 for one that is at most 1, and 0 for either."""
        self.edges: list[Monomial] = []
        """Along an edge of the cone, each atom is its power of one large number."""
        self.exponents: dict[Atom, Growth] = {}
        """The growth of the logarithm of each atom such as λ^L."""
        self.vacuous_level: Monomial | None = None
        self.overestimates: set[Atom] = set()
        """Logarithms that stand for something smaller, as ln n does for ln(n/d)."""
        self._vacuous: list[Monomial] = []
        self._answers: dict[tuple[Monomial, Monomial, bool], bool] = {}

    def add_atom(self, atom: Atom, direction: int) -> None:
        self.directions[atom] = direction
        self.edges += [Monomial({atom: way}) for way in ((direction,) if direction else (1, -1))]

    def require(self, small: Monomial, large: Monomial) -> None:
        """Narrow the cone to where small ≲ large. A wider one is safe, so symbolic exponents are skipped."""
        ratio = large / small
        if not ratio.is_numeric:
            return
        heights = {edge: ratio.height(edge) for edge in self.edges}
        pairs = product(heights.items(), repeat=2)
        crossings = [outside**up / inside**down for (inside, up), (outside, down) in pairs if up > 0 > down]
        self.edges = [edge for edge, height in heights.items() if height >= 0] + crossings
        self._answers.clear()

    def mark_vacuous(self, atom: Atom, direction: int) -> None:
        """Record that the bound is vacuous as a free parameter goes this way, so minima may ignore it."""
        self._vacuous.append(Monomial({atom: direction}))
        self._answers.clear()

    def below(self, small: Monomial, large: Monomial, *, if_useful: bool = False) -> bool:
        """Whether small ≲ large is proved, everywhere or only where the bound is not vacuous."""
        key = (small, large, if_useful)
        if key not in self._answers:
            ratio = large / small
            edges = [edge for edge in self.edges if not (if_useful and edge in self._vacuous)]
            signs = [self.signs.proved(ratio.height(edge)) for edge in edges]
            level = [edge for edge, sign in zip(edges, signs, strict=True) if sign == 0]
            self._answers[key] = {*signs} <= {0, 1} and self.logs_rise(ratio, level)
        return self._answers[key]

    def logs_rise(self, ratio: Monomial, edges: list[Monomial]) -> bool:
        """Whether the logarithms of a ratio keep it from falling along these edges."""
        return True

    def at_most(self, small: Growth, large: Growth) -> bool:
        return all(any(self._sum_below(low, high) for low in small) for high in large)

    def vanishes(self, growth: Growth) -> bool:
        """Whether it tends to zero as the variables go their ways, whatever their relative speeds."""

        def fades(term: Monomial) -> bool:
            powers = (term / term.logs).items()
            # 2^(d/L) need not grow, since its logarithm need not.
            sizes = (self.inverse(self.exponents[atom]) for atom, _ in powers if atom in self.exponents)
            falls = all(self.signs.proved(-self.directions[atom] * power) == 1 for atom, power in powers)
            return bool(powers) and falls and all(map(self.vanishes, sizes))

        return any(all(map(fades, terms)) for terms in growth)

    def add(self, *growths: Growth) -> Growth:
        return reduce(lambda a, b: self._least(self._sum(x + y) for x in a for y in b), growths, ZERO)

    def multiply(self, *growths: Growth) -> Growth:
        def times(a: Growth, b: Growth) -> Growth:
            return self._least(self._sum(s * t for s in x for t in y) for x in a for y in b)

        return reduce(times, growths, ONE)

    def least(self, *growths: Growth) -> Growth:
        return self._least(terms for growth in growths for terms in growth)

    def power(self, growth: Growth, power: Exponent) -> Growth:
        """(a + b)^p ≍ a^p + b^p for a positive p."""
        if len(growth) == 1 and len(growth[0]) == 1:
            return single(growth[0][0] ** power)
        if self.signs.of(power) < 0:
            return self.power(self.inverse(growth), -power)
        return self._least(self._sum(term**power for term in terms) for terms in growth)

    def inverse(self, growth: Growth) -> Growth:
        """1/(a + b) ≍ min(1/a, 1/b), and 1/min(a, b) ≍ 1/a + 1/b."""
        if () in growth:
            raise NoOrder("it is infinite")
        return self.add(*(self._least((term**-1,) for term in terms) for terms in growth))

    def log_size(self, growth: Growth) -> Growth:
        """The growth of ln(2 + x): a constant, except that ln(λ^L) ≍ L."""
        sizes = []
        for terms in growth:
            parts = [ONE]
            for term in terms:
                signs = {atom: self.signs.of(term[atom]) for atom in term if atom in self.exponents}
                if len(set(signs.values())) > 1:
                    raise NoOrder("it takes the logarithm of a ratio of exponentials")
                parts += [self.exponents[atom] for atom, sign in signs.items() if sign > 0]
            sizes.append(self.add(*parts))
        return self.least(*sizes)

    def integrate(self, growth: Growth, atom: Atom, low: Growth | None, high: Growth | None) -> Growth:
        """The integral in ln(atom) is the largest value, up to the logarithm of the range."""
        for way, end in ((-1, low), (1, high)):
            fading = (all(self.signs.of(term[atom]) == -way for term in terms) for terms in growth)
            if end is None and not any(fading):
                raise NoOrder("its integral may diverge")
        return self.maximise(growth, atom, low, high)

    def at(self, growth: Growth, atom: Atom, value: Growth) -> Growth:
        """The growth with ``value`` in place of ``atom``."""
        return self.minimise(growth, atom, value, value)

    def shortened(self, terms: Sum, level: Monomial) -> Sum:
        """The same sum, written more simply where it is below the vacuous level."""
        return terms

    def minimise(self, growth: Growth, atom: Atom, low: Growth | None, high: Growth | None) -> Growth:
        """The least value as ``atom`` runs from ``low`` to ``high``. None is an open end."""
        return self.least(*(self._minimise_sum(terms, atom, low, high) for terms in growth))

    def maximise(self, growth: Growth, atom: Atom, low: Growth | None, high: Growth | None) -> Growth:
        if growth == ZERO:
            return ZERO
        return self.inverse(self.minimise(self.inverse(growth), atom, low, high))

    def _minimise_sum(self, terms: Sum, atom: Atom, low: Growth | None, high: Growth | None) -> Growth:
        """Balance each falling term against each rising one, and add their values at the ends."""
        falling, steady, rising = ([t for t in terms if self.signs.of(t[atom]) == s] for s in (-1, 0, 1))
        crossings = [
            (a ** b[atom] / b ** a[atom]) ** (1 / (b[atom] - a[atom])) for a in falling for b in rising
        ]
        parts: list[Growth] = [(self._sum([*steady, *crossings]),)]
        for side, end, other_side in ((rising, low, falling), (falling, high, rising)):
            if end is not None:
                parts += [self.multiply(single(t.without(atom)), self.power(end, t[atom])) for t in side]
            elif not other_side:
                for term in side:
                    if not self.is_minor(term.without(atom), steady, self.vacuous_level):
                        self._check_vanishing(term, terms)
        return self.add(*parts)

    def is_minor(self, term: Monomial, others: Iterable[Monomial], level: Monomial | None) -> bool:
        """Whether the term is below another wherever that is below the level, as K/n is below √(K/n)."""
        pairs = product(others, (Fraction(1), Fraction(1, 2)))
        return level is not None and any(self.below(term, other * (other / level) ** p) for other, p in pairs)

    def _check_vanishing(self, term: Monomial, terms: Sum) -> None:
        """Refuse a free parameter that must be exponentially far out, since its logarithm then counts."""
        for factor in (term, *(other**-1 for other in terms)):
            if any(self.signs.proved(factor[atom]) != -1 for atom in factor if atom in self.exponents):
                raise NoOrder("the best value of a free parameter is exponentially large or small")

    def _sum(self, terms: Iterable[Monomial]) -> Sum:
        return _undominated(terms, self.below)

    def _least(self, sums: Iterable[Sum]) -> Growth:
        distinct = list({frozenset(terms): terms for terms in sums}.values())
        if len(distinct) > _MOST_CASES:
            raise NoOrder(f"it splits into more than {_MOST_CASES} cases: ask for fewer variables")
        return _undominated(distinct, lambda large, small: self._sum_below(small, large))

    def _sum_below(self, small: Sum, large: Sum) -> bool:
        return all(any(self.below(s, t, if_useful=True) for t in large) for s in small)


def _undominated(items: Iterable[_Item], dominated_by: Callable[[_Item, _Item], bool]) -> tuple[_Item, ...]:
    kept: list[_Item] = []
    for item in dict.fromkeys(items):
        if not any(dominated_by(item, other) for other in kept):
            kept = [other for other in kept if not dominated_by(other, item)] + [item]
    return tuple(kept)
