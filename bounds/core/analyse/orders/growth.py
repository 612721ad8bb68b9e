"""Arithmetic up to constants and logarithms.

A growth is the least of several sums of monomials. That form is closed under sums, products, powers, minima
and minimising over a variable. In logarithms a monomial is linear and the variables range over a cone, so one
monomial is below another exactly if it is below on each edge of the cone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from typing import TypeAlias, TypeVar

import sympy

from bounds.core.analyse.orders.signs import NoOrder, Signs

Exponent: TypeAlias = Fraction | sympy.Expr
Atom: TypeAlias = sympy.Expr
"""A variable, a power with a variable in its exponent, or a logarithm."""
Monomial: TypeAlias = frozenset[tuple[Atom, Exponent]]
Sum: TypeAlias = tuple[Monomial, ...]
Growth: TypeAlias = tuple[Sum, ...]
Edge: TypeAlias = dict[Atom, Fraction]
_Item = TypeVar("_Item")

UNIT: Monomial = frozenset()
ZERO: Growth = ((),)
ONE: Growth = ((UNIT,),)
_MOST_CASES = 400


def exponent(value: Exponent | int) -> Exponent:
    """An exponent in canonical form, so that equal monomials compare equal."""
    return Fraction(value) if isinstance(value, Fraction | int) else _canonical(value)


@lru_cache(maxsize=4096)
def _canonical(value: sympy.Expr) -> Exponent:
    decimals = {x: sympy.nsimplify(x, rational=True, tolerance=1e-14) for x in value.atoms(sympy.Float)}
    value = sympy.cancel(value.xreplace(decimals))
    return Fraction(int(value.p), int(value.q)) if value.is_Rational else value


def monomial(powers: Mapping[Atom, Exponent | int]) -> Monomial:
    normalised = ((atom, exponent(power)) for atom, power in powers.items())
    return frozenset((atom, power) for atom, power in normalised if power != 0)


def times(first: Monomial, second: Monomial, power: Exponent | int = 1) -> Monomial:
    """first · second^power."""
    powers = dict(first)
    for atom, raised in second:
        powers[atom] = powers.get(atom, 0) + raised * power
    return monomial(powers)


def single(term: Monomial) -> Growth:
    return ((term,),)


def terms_of(growth: Growth) -> list[Monomial]:
    return [term for terms in growth for term in terms]


def is_log(atom: Atom) -> bool:
    return isinstance(atom, sympy.log)


def without_logs(term: Monomial) -> Monomial:
    return frozenset(factor for factor in term if not is_log(factor[0]))


class Region:
    """Where the variables range, and the arithmetic of growths there. It drops logarithms."""

    def __init__(self, signs: Signs) -> None:
        self.signs = signs
        self.directions: dict[Atom, int] = {}
        """1 for an atom that is at least 1, −1 for one that is at most 1, and 0 for either."""
        self.edges: list[Edge] = []
        self.exponents: dict[Atom, Growth] = {}
        """The growth of the logarithm of each atom such as λ^L."""
        self.vacuous_level: Monomial | None = None
        self._vacuous: list[Edge] = []
        self._answers: dict[tuple[Monomial, Monomial, bool], bool] = {}

    def add_atom(self, atom: Atom, direction: int) -> None:
        self.directions[atom] = direction
        self.edges += [{atom: Fraction(way)} for way in ((direction,) if direction else (1, -1))]

    def require(self, small: Monomial, large: Monomial) -> None:
        """Narrow the cone to where small ≲ large. A wider one is safe, so symbolic exponents are skipped."""
        ratio = times(large, small, -1)
        if not is_numeric(ratio):
            return
        heights = [(edge, height(ratio, edge)) for edge in self.edges]
        self.edges = [edge for edge, h in heights if h >= 0] + [
            {atom: up * below.get(atom, 0) - down * above.get(atom, 0) for atom in above | below}
            for above, up in heights
            for below, down in heights
            if up > 0 > down
        ]
        self._answers.clear()

    def mark_vacuous(self, atom: Atom, direction: int) -> None:
        """Record that the bound is vacuous as a free parameter goes this way, so minima may ignore it."""
        self._vacuous.append({atom: Fraction(direction)})
        self._answers.clear()

    def below(self, small: Monomial, large: Monomial, *, if_useful: bool = False) -> bool:
        """Whether small ≲ large is proved, everywhere or only where the bound is not vacuous."""
        key = (small, large, if_useful)
        if key not in self._answers:
            ratio = times(large, small, -1)
            edges = [edge for edge in self.edges if not (if_useful and edge in self._vacuous)]
            signs = [self.signs.proved(height(ratio, edge)) for edge in edges]
            level = [edge for edge, sign in zip(edges, signs, strict=True) if sign == 0]
            self._answers[key] = {*signs} <= {0, 1} and self.logs_below(small, large, level)
        return self._answers[key]

    def logs_below(self, small: Monomial, large: Monomial, edges: list[Edge]) -> bool:
        """Whether the logarithms of ``small`` are below those of ``large`` along these edges."""
        return True

    def require_exact(self, growth: Growth) -> None:
        """Refuse a growth that is only an upper estimate."""

    def at_most(self, small: Growth, large: Growth) -> bool:
        return all(any(self._sum_below(low, high) for low in small) for high in large)

    def vanishes(self, growth: Growth) -> bool:
        """Whether it tends to zero as the variables go their ways, whatever their relative speeds."""

        def fades(term: Monomial) -> bool:
            powers = without_logs(term)
            # 2^(d/L) need not grow, since its logarithm need not.
            sizes = (self.inverse(self.exponents[atom]) for atom, _ in powers if atom in self.exponents)
            falls = all(self.signs.proved(-self.directions[atom] * power) == 1 for atom, power in powers)
            return bool(powers) and falls and all(map(self.vanishes, sizes))

        return any(all(map(fades, terms)) for terms in growth)

    def add(self, *growths: Growth) -> Growth:
        return reduce(lambda a, b: self._least(self._sum(x + y) for x in a for y in b), growths, ZERO)

    def multiply(self, *growths: Growth) -> Growth:
        def product(a: Growth, b: Growth) -> Growth:
            return self._least(self._sum([times(s, t) for s in x for t in y]) for x in a for y in b)

        return reduce(product, growths, ONE)

    def least(self, *growths: Growth) -> Growth:
        return self._least(terms for growth in growths for terms in growth)

    def power(self, growth: Growth, power: Exponent) -> Growth:
        """(a + b)^p ≍ a^p + b^p for a positive p."""
        if len(growth) == 1 and len(growth[0]) == 1:
            return single(times(UNIT, growth[0][0], power))
        if self.signs.of(power) < 0:
            return self.power(self.inverse(growth), exponent(-power))
        return self._least(self._sum([times(UNIT, term, power) for term in terms]) for terms in growth)

    def inverse(self, growth: Growth) -> Growth:
        """1/(a + b) ≍ min(1/a, 1/b), and 1/min(a, b) ≍ 1/a + 1/b."""
        if () in growth:
            raise NoOrder("it is infinite")
        return self.add(*(self._least((times(UNIT, term, -1),) for term in terms) for terms in growth))

    def log_size(self, growth: Growth) -> Growth:
        """The growth of ln(2 + x): a constant, except that ln(λ^L) ≍ L."""
        sizes = []
        for terms in growth:
            parts = [ONE]
            for term in terms:
                signs = {atom: self.signs.of(power) for atom, power in term if atom in self.exponents}
                if len(set(signs.values())) > 1:
                    raise NoOrder("it takes the logarithm of a ratio of exponentials")
                parts += [self.exponents[atom] for atom, sign in signs.items() if sign > 0]
            sizes.append(self.add(*parts))
        return self.least(*sizes)

    def integrate(self, growth: Growth, atom: Atom, low: Growth | None, high: Growth | None) -> Growth:
        """The integral in ln(atom) is the largest value, up to the logarithm of the range."""
        for way, end in ((-1, low), (1, high)):
            powers = ([dict(term).get(atom, Fraction(0)) for term in terms] for terms in growth)
            if end is None and not any(all(self.signs.of(p) == -way for p in case) for case in powers):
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
        by_sign: dict[int, list[tuple[Monomial, Exponent]]] = {-1: [], 0: [], 1: []}
        for term in terms:
            power = dict(term).get(atom, Fraction(0))
            by_sign[self.signs.of(power)].append((term - {(atom, power)}, power))
        falling, steady, rising = by_sign.values()
        crossings = [
            times(times(UNIT, a, exponent(q / (q - p))), b, exponent(-p / (q - p)))
            for a, p in falling
            for b, q in rising
        ]
        parts: list[Growth] = [(self._sum([*(term for term, _ in steady), *crossings]),)]
        for side, end, other_side in ((rising, low, falling), (falling, high, rising)):
            if end is not None:
                parts += [self.multiply(single(term), self.power(end, power)) for term, power in side]
            elif side and not other_side:
                staying = [term for term, _ in steady]
                self._check_vanishing([term for term, _ in side if not self.is_minor(term, staying)], terms)
        return self.add(*parts)

    def is_minor(self, term: Monomial, others: list[Monomial]) -> bool:
        """Whether the term is below one of the others where that is not vacuous, as K/n is below √(K/n)."""
        level, powers = self.vacuous_level, (Fraction(1), Fraction(1, 2))
        return level is not None and any(
            self.below(term, times(other, times(other, level, -1), power))
            for other in others
            for power in powers
        )

    def _check_vanishing(self, vanishing: list[Monomial], terms: Sum) -> None:
        """Refuse a free parameter that must be exponentially far out, since its logarithm then counts."""
        for sign, among in ((1, vanishing), (-1, terms)) if vanishing else ():
            for atom, power in (factor for term in among for factor in term):
                if atom in self.exponents and self.signs.proved(sign * power) != -1:
                    raise NoOrder("the best value of a free parameter is exponentially large or small")

    def _sum(self, terms: Sequence[Monomial]) -> Sum:
        return _undominated(terms, self.below)

    def _least(self, sums: Iterable[Sum]) -> Growth:
        distinct = list({frozenset(terms): terms for terms in sums}.values())
        if len(distinct) > _MOST_CASES:
            raise NoOrder(f"it splits into more than {_MOST_CASES} cases: ask for fewer variables")
        return _undominated(distinct, lambda large, small: self._sum_below(small, large))

    def _sum_below(self, small: Sum, large: Sum) -> bool:
        return all(any(self.below(s, t, if_useful=True) for t in large) for s in small)


def height(term: Monomial, edge: Edge) -> Exponent:
    """The monomial's logarithm along an edge of the cone."""
    return sum((power * edge[atom] for atom, power in term if atom in edge), Fraction(0))


def is_numeric(term: Monomial) -> bool:
    return all(isinstance(power, Fraction) for _, power in term)


def _undominated(items: Iterable[_Item], dominated_by: Callable[[_Item, _Item], bool]) -> tuple[_Item, ...]:
    kept: list[_Item] = []
    for item in dict.fromkeys(items):
        if not any(dominated_by(item, other) for other in kept):
            kept = [other for other in kept if not dominated_by(other, item)] + [item]
    return tuple(kept)
