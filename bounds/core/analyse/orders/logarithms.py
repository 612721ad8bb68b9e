"""Arithmetic up to constants alone, with logarithms kept as factors.

A logarithm is one more atom, such as ln(n·N): that of the product of the variables that make its argument
grow. It counts as at least 1, and as less than any power of those variables.
"""

from __future__ import annotations

import copy
from fractions import Fraction

import sympy

from bounds.core.analyse.orders.growth import ONE, ZERO, Growth, Region, Sum, atoms_of, single
from bounds.core.analyse.orders.monomials import UNIT, Atom, Monomial
from bounds.core.analyse.orders.signs import NoOrder

Inside = set[tuple[Atom, int]]
"""The variables in a logarithm, each with 1, or with −1 if it is the reciprocal that grows."""


def inside(log: Atom) -> Inside:
    return {(atom, int(way)) for atom, way in log.args[0].as_powers_dict().items()}


class LogRegion(Region):
    """A region whose growths keep their logarithms."""

    def logs_rise(self, ratio: Monomial, edges: list[Monomial]) -> bool:
        """Each logarithm that divides must be matched by one that multiplies, and grows wherever it does."""
        logs = [(_growing(inside(log), edges), power) for log, power in ratio.logs.items()]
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

    def integrate(self, growth: Growth, atom: Atom, low: Growth | None, high: Growth | None) -> Growth:
        """A power of the variable is dominated by one end. A term without one gains ln(high/low)."""

        def integral(term: Monomial) -> Growth:
            sign = self.signs.of(term[atom])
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
            rest = self._replaced_in_logs(term.without(atom), atom, {1: value, -1: self.inverse(value)})
            return self.multiply(rest, self.power(value, term[atom]) if atom in term else ONE)

        return self.least(*(self.add(*map(put, terms)) for terms in growth))

    def shortened(self, terms: Sum, level: Monomial) -> Sum:
        """Drop from each logarithm the variables that others bound while the terms are below the level."""
        useful = copy.copy(self)
        for term in terms:
            useful.require(term, level)

        def shorter(term: Monomial) -> Monomial:
            result = term / term.logs
            for log, power in term.logs.items():
                result *= useful._logarithm(inside(log), _growing(inside(log), useful.edges)) ** power
            return result

        return self._sum(map(shorter, terms))

    def _minimise_sum(self, terms: Sum, atom: Atom, low: Growth | None, high: Growth | None) -> Growth:
        """Minimise as if the logarithms were constant, and then put the best value into them.

        For ln(1/t) that value is the largest t at which the rising terms stay below the rest.
        """
        least = super()._minimise_sum(terms, atom, low, high)
        ways = {way for log in atoms_of(least) for way in _ways(log, atom)}
        if not ways:
            return least
        if len(ways) > 1:
            raise NoOrder("a free parameter is in its logarithms both ways up")
        (way,) = ways
        end = low if way > 0 else high
        limit = ZERO if end is None else self.power(end, Fraction(way))
        opposing = [self.at(single(term), atom, ONE) for term in terms if self.signs.of(term[atom]) == -way]

        def put(term: Monomial) -> Growth:
            inverse = term.logs / term
            ratios = self.multiply(self.add(*opposing), single(inverse))
            own = {log for log, power in term.logs.items() if self.signs.of(power) > 0}
            if self.vacuous_level is not None and own & atoms_of(ratios):
                # While the term is not vacuous, its own logarithms are below a power of the rest's inverse.
                kept = tuple(tuple(ratio.without(*own) for ratio in case) for case in ratios)
                ratios = self.add(kept, single(inverse * self.vacuous_level))
            return self._replaced_in_logs(term, atom, {way: self.add(limit, ratios)})

        return self.least(*(self.add(*map(put, case)) for case in least))

    def _replaced_in_logs(self, term: Monomial, atom: Atom, sizes: dict[int, Growth]) -> Growth:
        """The term with ``sizes[way]`` in place of atom^way inside its logarithms."""
        holding = [log for log in term if _ways(log, atom)]
        factors = [single(term.without(*holding))]
        for log in holding:
            if self.signs.of(term[log]) < 0:
                raise NoOrder("it divides by the logarithm of a free parameter")
            others = Monomial(dict(inside(log))).without(atom)
            argument = tuple((others, *terms) for terms in sizes[_ways(log, atom).pop()])
            factors.append(self.power(self.log_size(argument), term[log]))
        return self.multiply(*factors)

    def _log_of(self, terms: Sum) -> Growth:
        """ln(2 + Σ terms), without what their exponentials add."""
        plain = [term.without(*term.logs, *self.exponents) for term in terms]
        factors = {(atom, self.signs.of(term[atom])) for term in plain for atom in term}
        variables = {(atom, way) for atom, way in factors if self.directions[atom] != -way}
        allowed, rising = _growing(variables, self.edges), set()
        for term, powers in zip(terms, plain, strict=True):
            signs = [self.signs.proved(powers.height(edge)) for edge in self.edges]
            nested = {x for log in term.logs if self.signs.of(term[log]) > 0 for x in inside(log)}
            # A logarithm inside this one counts only where the powers beside it do not fall.
            by_logs = {i for i in _growing(nested, self.edges) if signs[i] != -1}
            if not by_logs <= allowed:
                raise NoOrder("it takes the logarithm of a logarithm")
            rising |= by_logs | {i for i in allowed if signs[i] not in (-1, 0)}
        log = self._logarithm(variables, rising)
        if any(self.directions.get(atom) != self.signs.of(term[atom]) for term in terms for atom in term):
            self.overestimates.update(log)
        return single(log)

    def _logarithm(self, variables: Inside, edges: set[int]) -> Monomial:
        """The logarithm of as few of the variables as still grow along all these edges."""
        for variable in sorted(variables, key=lambda factor: (factor[0].name == "n", factor[0].name)):
            if edges <= _growing(variables - {variable}, self.edges):
                variables = variables - {variable}
        product = sympy.Mul(*(atom**way for atom, way in variables))
        return Monomial({sympy.log(product, evaluate=False): 1}) if variables else UNIT


def _growing(variables: Inside, edges: list[Monomial]) -> set[int]:
    """The edges along which the logarithm of these variables grows."""
    return {i for i, edge in enumerate(edges) for atom, way in variables if way * edge[atom] > 0}


def _ways(atom: Atom, variable: Atom) -> set[int]:
    """Which way up the variable stands in an atom, if that is a logarithm that holds it."""
    return {way for other, way in inside(atom) if other == variable} if isinstance(atom, sympy.log) else set()
