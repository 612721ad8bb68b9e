"""Arithmetic up to constants alone, with logarithms kept as factors.

A logarithm is one more atom, such as ln(n·N): that of the product of the variables that make its argument
grow. It counts as at least 1, and as less than any power of those variables.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from fractions import Fraction

import sympy

from bounds.core.analyse.orders.growth import (
    ONE,
    UNIT,
    ZERO,
    Atom,
    Edge,
    Growth,
    Monomial,
    Region,
    Sum,
    height,
    is_log,
    monomial,
    single,
    terms_of,
    times,
    without_logs,
)
from bounds.core.analyse.orders.signs import NoOrder, Signs

Inside = frozenset[tuple[Atom, int]]
"""The variables in a logarithm, each with 1, or with −1 if it is the reciprocal that grows."""


def inside(log: Atom) -> Inside:
    return frozenset((atom, int(way)) for atom, way in log.args[0].as_powers_dict().items())


class LogRegion(Region):
    """A region whose growths keep their logarithms."""

    def __init__(self, signs: Signs) -> None:
        super().__init__(signs)
        self.overestimates: set[Atom] = set()
        """Logarithms that stand for something smaller, as ln n does for ln(n/d)."""

    def logs_below(self, small: Monomial, large: Monomial, edges: list[Edge]) -> bool:
        """Each logarithm of ``small`` must be matched by one of ``large`` that grows wherever it does."""
        logs = [(_growing(inside(atom), edges), p) for atom, p in times(large, small, -1) if is_log(atom)]
        logs.sort(key=lambda log: len(log[0]))
        spare = [[where, power] for where, power in logs if self.signs.proved(power) == 1]
        for where, power in reversed(logs):
            for other in spare:
                if where <= other[0] and self.signs.proved(power) == -1:
                    is_enough = self.signs.proved(other[1] + power) in (0, 1)
                    other[1], power = (other[1] + power, 0) if is_enough else (0, other[1] + power)
            if where and self.signs.proved(power) not in (0, 1):
                return False
        return True

    def log_size(self, growth: Growth) -> Growth:
        plain = super().log_size
        return self.least(*(self.add(plain((terms,)), self._log_of(terms)) for terms in growth))

    def require_exact(self, growth: Growth) -> None:
        if any(atom in self.overestimates for term in terms_of(growth) for atom, _ in term):
            raise NoOrder("it needs a lower estimate of the logarithm of a ratio")

    def integrate(self, growth: Growth, atom: Atom, low: Growth | None, high: Growth | None) -> Growth:
        """A power of the variable is dominated by one end. A term without one gains ln(high/low)."""

        def integral(term: Monomial) -> Growth:
            sign = self.signs.of(dict(term).get(atom, Fraction(0)))
            ends = [end for end in {1: [high], -1: [low], 0: [low, high]}[sign] if end is not None]
            span = self.log_size(self.multiply(ends[1], self.inverse(ends[0]))) if len(ends) == 2 else ONE
            if len(ends) < (1 if sign else 2):
                return ()  # the least of no cases is infinite
            return self.multiply(span, self.add(*(self.at(single(term), atom, end) for end in ends)))

        cases = self.least(*(self.add(*map(integral, terms)) for terms in growth))
        if not cases:
            raise NoOrder("the logarithm that its integral adds is not known")
        return cases

    def at(self, growth: Growth, atom: Atom, value: Growth) -> Growth:
        def put(term: Monomial) -> Growth:
            power = dict(term).get(atom, Fraction(0))
            rest = self._replaced_in_logs(term - {(atom, power)}, atom, {1: value, -1: self.inverse(value)})
            return self.multiply(rest, self.power(value, power) if power else ONE)

        return self.least(*(self.add(*map(put, terms)) for terms in growth))

    def shortened(self, terms: Sum, level: Monomial) -> Sum:
        """Drop from each logarithm the variables that others bound while the terms are below the level."""
        useful = copy.copy(self)
        for term in terms:
            useful.require(term, level)

        def shorter(term: Monomial) -> Monomial:
            result = without_logs(term)
            for log, power in term - result:
                result = times(
                    result, useful._logarithm(inside(log), _growing(inside(log), useful.edges)), power
                )
            return result

        return self._sum(list(map(shorter, terms)))

    def _minimise_sum(self, terms: Sum, atom: Atom, low: Growth | None, high: Growth | None) -> Growth:
        """Minimise as if the logarithms were constant, and then put the best value into them.

        For ln(1/t) that value is the largest t at which the rising terms stay below the rest.
        """
        least = super()._minimise_sum(terms, atom, low, high)
        ways = {way for term in terms_of(least) for way in _ways(term, atom)}
        if not ways:
            return least
        if len(ways) > 1:
            raise NoOrder("a free parameter is in its logarithms both ways up")
        (way,) = ways
        end = low if way > 0 else high
        limit = ZERO if end is None else self.power(end, Fraction(way))
        opposing = [
            self.at(single(term), atom, ONE)
            for term in terms
            if self.signs.of(dict(term).get(atom, Fraction(0))) == -way
        ]

        def put(term: Monomial) -> Growth:
            inverse = times(UNIT, without_logs(term), -1)
            ratios = self.multiply(self.add(*opposing), single(inverse))
            if self.vacuous_level is not None:
                # While the term is not vacuous, its own logarithms are below a power of the rest's inverse.
                own = {log for log, power in term if is_log(log) and self.signs.of(power) > 0}
                kept = tuple(
                    tuple(frozenset(f for f in t if f[0] not in own) for t in case) for case in ratios
                )
                if kept != ratios:
                    ratios = self.add(kept, single(times(inverse, self.vacuous_level)))
            return self._replaced_in_logs(term, atom, {way: self.add(limit, ratios)})

        return self.least(*(self.add(*map(put, case)) for case in least))

    def _replaced_in_logs(self, term: Monomial, atom: Atom, sizes: dict[int, Growth]) -> Growth:
        """The term with ``sizes[way]`` in place of atom^way inside its logarithms."""
        factors = []
        for log, power in term:
            ways = _ways(monomial({log: 1}), atom)
            if not ways:
                factors.append(single(monomial({log: power})))
                continue
            if self.signs.of(power) < 0:
                raise NoOrder("it divides by the logarithm of a free parameter")
            others = monomial({variable: way for variable, way in inside(log) if variable != atom})
            argument = tuple((others, *terms) for terms in sizes[ways.pop()])
            factors.append(self.power(self.log_size(argument), power))
        return self.multiply(*factors)

    def _log_of(self, terms: Sum) -> Growth:
        """ln(2 + Σ terms), without what their exponentials add."""
        plain = [monomial({atom: power for atom, power in term if atom.is_Symbol}) for term in terms]
        factors = {(atom, self.signs.of(power)) for term in plain for atom, power in term}
        variables = frozenset((atom, way) for atom, way in factors if self.directions[atom] != -way)
        allowed, rising = _growing(variables, self.edges), set()
        for term, powers in zip(terms, plain, strict=True):
            signs = [self.signs.proved(height(powers, edge)) for edge in self.edges]
            nested = [x for log, p in term if is_log(log) and self.signs.of(p) > 0 for x in inside(log)]
            # A logarithm inside this one counts only where the powers beside it do not fall.
            by_logs = {i for i in _growing(nested, self.edges) if signs[i] != -1}
            if not by_logs <= allowed:
                raise NoOrder("it takes the logarithm of a logarithm")
            rising |= by_logs | {i for i in allowed if signs[i] not in (-1, 0)}
        log = self._logarithm(variables, rising)
        is_ratio = any(self.directions.get(a) != self.signs.of(p) for term in terms for a, p in term)
        self.overestimates.update(atom for atom, _ in log if is_ratio)
        return single(log)

    def _logarithm(self, variables: Inside, edges: set[int]) -> Monomial:
        """The logarithm of as few of the variables as still grow along all these edges."""
        for variable in sorted(variables, key=lambda factor: (factor[0].name == "n", factor[0].name)):
            if edges <= _growing(variables - {variable}, self.edges):
                variables -= {variable}
        product = sympy.Mul(*(atom**way for atom, way in variables))
        return monomial({sympy.log(product, evaluate=False): 1}) if variables else UNIT


def _growing(variables: Iterable[tuple[Atom, int]], edges: list[Edge]) -> set[int]:
    """The edges along which the logarithm of these variables grows."""
    return {i for i, edge in enumerate(edges) for atom, way in variables if way * edge.get(atom, 0) > 0}


def _ways(term: Monomial, variable: Atom) -> set[int]:
    return {way for log, _ in term if is_log(log) for atom, way in inside(log) if atom == variable}
