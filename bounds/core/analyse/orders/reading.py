"""Work out a formula's sign and growth, one operation at a time, and refuse what has no rule."""

from __future__ import annotations

import math
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import sympy

from bounds.core.analyse.expansion import Expander
from bounds.core.analyse.orders.growth import ONE, ZERO, Growth, Region, atoms_of, single
from bounds.core.analyse.orders.logarithms import LogRegion
from bounds.core.analyse.orders.monomials import UNIT, Atom, Monomial, exponent
from bounds.core.analyse.orders.signs import (
    NoOrder,
    brief,
    exponential_minus_one,
    usual_branch,
    usual_condition,
)
from bounds.core.evaluate.program import name_of, outermost
from bounds.core.notation import domain_of

SignedGrowth = tuple[int, Growth]
OVERESTIMATED = "it needs a lower estimate of the logarithm of a ratio"
_ANY_POWER = 64  # λ^L is above every power of L, and a formula holds none higher than this


class Sweep(NamedTuple):
    """A searched or integrated variable, as ``point``: a multiple of an atom that runs between two ends."""

    atom: sympy.Symbol
    point: sympy.Expr
    low: Growth | None
    high: Growth | None


class Reader:
    """Converts sympy expressions to growths in the variables of a region.

    ``safe`` says that a smaller value of the expression only makes the bound worse. Only then may a free
    parameter be in a difference such as 1 − t, since the search would otherwise drive that to zero.
    """

    def __init__(self, region: Region) -> None:
        self.region, self.signs = region, region.signs
        self.searched: set[sympy.Symbol] = set()
        self.ceilings: dict[sympy.Symbol, list[sympy.Expr]] = {}
        """Assumptions such as rank ≤ d."""
        self.gaps: dict[Atom, sympy.Expr] = {}
        """Atoms for differences such as d − rank, which have no order and so must not reach the answer."""
        self.keeps_logs = isinstance(region, LogRegion)
        self._read: dict[tuple[sympy.Expr, bool], SignedGrowth] = {}

    def positive(self, expr: sympy.Expr, safe: bool = False) -> Growth:
        sign, growth = self.signed(expr, safe)
        if sign < 0:
            raise NoOrder(f"{brief(expr)} is negative")
        return growth

    def signed(self, expr: sympy.Expr, safe: bool = False) -> SignedGrowth:
        if (expr, safe) not in self._read:
            sign, growth = self._dispatch(expr, safe) if self.moves(expr) else (self.signs.of(expr), ONE)
            self._read[expr, safe] = (sign, growth) if sign and growth != ZERO else (0, ZERO)
        return self._read[expr, safe]

    def moves(self, expr: sympy.Basic) -> bool:
        return not expr.free_symbols.isdisjoint(self.region.directions)

    def assume(self, assumption: sympy.Basic) -> None:
        """Use an assumption such as rank ≤ d to compare monomials, unless it stops a variable growing."""
        if not isinstance(assumption, sympy.core.relational._Inequality) or not self.moves(assumption.lts):
            return
        small, large = assumption.lts, assumption.gts
        if small.is_Symbol:
            self.ceilings.setdefault(small, []).append(large)
        if self.moves(large):
            with suppress(NoOrder, ValueError):
                (terms,), ((ceiling,),) = self.positive(small), self.positive(large)
                for term in terms:
                    self.region.require(term, ceiling)

    def sweep(self, name: str, low: sympy.Expr, high: sympy.Expr, *, from_high: bool = False) -> Sweep:
        """Add a variable that runs from ``low`` to ``high``. Its atom is 1 at an end that is not open."""
        atom, has_low, has_high = sympy.Dummy(name, positive=True), low != 0, not high.is_infinite
        direction = -1 if has_high and (from_high or not has_low) else int(has_low)
        self.region.add_atom(atom, direction)
        self.searched.add(atom)
        start = {-1: high, 0: 1, 1: low}[direction]
        least = self.positive(low / start) if has_low else None
        return Sweep(atom, start * atom, least, self.positive(high / start) if has_high else None)

    def _dispatch(self, expr: sympy.Expr, safe: bool) -> SignedGrowth:
        region = self.region
        if expr.is_Symbol:
            return 1, single(Monomial({expr: 1}))
        if expr.is_Add:
            return self._sum(expr, safe)
        if expr.is_Mul:
            return self._product(expr, safe)
        if expr.is_Pow or isinstance(expr, sympy.exp):
            rule = self._exponential if self.moves(expr.exp) else self._power
            return rule(expr.base, expr.exp, safe)
        if isinstance(expr, sympy.log) and len(expr.args) == 1:
            return self._logarithm(expr.args[0], safe)
        if isinstance(expr, sympy.Min):
            return 1, region.least(*(self.positive(part, safe) for part in expr.args))
        if isinstance(expr, sympy.Max):
            parts = [self.signed(part, safe) for part in expr.args]
            if any(sign >= 0 for sign, _ in parts):
                return 1, region.add(*(growth for sign, growth in parts if sign > 0))
        if isinstance(expr, sympy.Piecewise):
            value, condition = expr.args[0].expr, usual_condition(expr.args[0].cond)
            is_nonzero_case = isinstance(condition, sympy.StrictGreaterThan) and condition.rhs == 0
            holds = is_nonzero_case and self.signed(condition.lhs, safe)[0] > 0
            return self.signed(value if holds else usual_branch(expr), safe)
        if isinstance(expr, sympy.Integral):
            return 1, self._integral(*outermost(expr), safe=safe)
        return 1, self._function(expr, safe)

    def _function(self, expr: sympy.Expr, safe: bool) -> Growth:
        region, first, last = self.region, expr.args[0], expr.args[-1]
        if getattr(expr, "same_order", None):
            return self.positive(expr.same_order(*expr.args), safe)
        if isinstance(expr, sympy.Abs):
            return self.signed(last, safe)[1]
        if isinstance(expr, sympy.tanh):
            return region.least(ONE, self.positive(last, safe))
        if isinstance(expr, sympy.ceiling):
            return region.add(ONE, self.positive(last, safe))
        if isinstance(expr, sympy.floor) and region.at_most(ONE, self.positive(last, safe)):
            return self.positive(last, safe)
        if isinstance(expr, sympy.zeta) and len(expr.args) == 2 and not self.moves(first):
            return self.positive(last ** (1 - first) + last**-first, safe)
        raise NoOrder(f"{brief(expr)} is not a sum of powers")

    def _product(self, expr: sympy.Expr, safe: bool) -> SignedGrowth:
        moving, fixed = sympy.sift(expr.args, self.moves, binary=True)
        sign = self.signs.of(sympy.Mul(*fixed))
        factors = [self.signed(factor, safe == (sign > 0)) for factor in moving] if sign else []
        for factor_sign, _ in factors:
            sign *= factor_sign
        return sign, self.region.multiply(*(growth for _, growth in factors))

    def _power(self, base: sympy.Expr, power: sympy.Expr, safe: bool) -> SignedGrowth:
        rising = self.signs.proved(power)
        sign, growth = self.signed(base, rising is not None and safe == (rising > 0))
        if sign < 0 and not power.is_Integer:
            raise NoOrder(f"{brief(base)} is negative")
        if rising != 1 and self.region.overestimates & atoms_of(growth):
            raise NoOrder(OVERESTIMATED)
        return sign if power.is_odd else abs(sign), self.region.power(growth, exponent(power))

    def _sum(self, expr: sympy.Expr, safe: bool) -> SignedGrowth:
        region = self.region
        if found := exponential_minus_one(expr):
            outer, x = found
            sign, growth = self.signed(x, safe == (outer > 0))
            rise = self.positive(sympy.exp(x), safe) if sign > 0 else ONE
            return outer * sign, region.multiply(region.least(ONE, growth), rise)
        moving, fixed = sympy.sift(expr.args, self.moves, binary=True)
        parts = {term: self.signed(term, safe) for term in [sympy.Add(*fixed), *moving]}
        added, subtracted = (region.add(*(g for sign, g in parts.values() if sign == s)) for s in (1, -1))
        if ZERO in (added, subtracted):
            return (1, added) if subtracted == ZERO else (-1, subtracted)
        if cases := _cases_of_min(expr):
            with suppress(NoOrder):
                return 1, region.least(*(self.positive(case, safe) for case in cases))
        negative = [term for term, (sign, _) in parts.items() if sign < 0]
        if safe or self.searched.isdisjoint(sympy.Add(*negative).free_symbols):
            if region.vanishes(region.multiply(subtracted, region.inverse(added))):
                return 1, added
            if self._stays_above(expr, negative, added, safe):
                return 1, added
            if not safe and self._is_gap(expr):
                if self.keeps_logs:  # the order without logarithms has shown that the gap is inside one
                    return 1, added
                atom = sympy.Dummy("gap", positive=True)
                region.add_atom(atom, 1)
                self.gaps[atom] = expr
                return 1, single(Monomial({atom: 1}))
            is_unlimited = expr.free_symbols.isdisjoint({*self.ceilings, *self.searched})
            if is_unlimited and region.vanishes(region.multiply(added, region.inverse(subtracted))):
                return -1, subtracted
        raise NoOrder(f"the terms of {brief(expr)} can cancel")

    def _is_gap(self, expr: sympy.Expr) -> bool:
        """Whether it is a size's distance from its ceiling, such as d − rank, plus at most a constant."""
        gaps = (top - size for size, tops in self.ceilings.items() for top in tops if domain_of(size).counts)
        return any((expr - gap).is_Number and expr - gap >= 0 for gap in gaps)

    def _stays_above(self, expr: sympy.Expr, negative: list[sympy.Expr], added: Growth, safe: bool) -> bool:
        """Whether a difference such as 2d − rank keeps its order when rank is as large as it may be."""
        # Of several ceilings the mean is one too, and it leaves a share of each in d + rows − rank.
        for pick in (lambda ceilings: ceilings[0], lambda ceilings: sympy.Add(*ceilings) / len(ceilings)):
            worst = expr
            for term in negative:
                for symbol, ceilings in self.ceilings.items():
                    if term.as_independent(symbol, as_Add=False)[1] == symbol:
                        worst += term.xreplace({symbol: pick(ceilings)}) - term
                        break
            if worst != expr:
                with suppress(NoOrder):
                    sign, growth = self.signed(worst, safe)
                    if sign > 0 and self.region.at_most(added, growth):
                        return True
        return False

    def _logarithm(self, x: sympy.Expr, safe: bool) -> SignedGrowth:
        region = self.region
        base, power = x.as_base_exp()
        if power != 1 and self.moves(power):
            return self.signed(power * sympy.log(base), safe)
        constant = sympy.Add(*(term for term in sympy.Add.make_args(x) if not self.moves(term)))
        if constant == 1:
            return self._log_of_one_plus(x - 1, safe)
        growth = self.positive(x, safe)
        # A ratio such as (n + d)/n tends to 1 for some sizes, so it is read as 1 + d/n.
        may_be_one = any(UNIT in terms for terms in growth + region.inverse(growth))
        if may_be_one and not x.is_Add and any(map(self.moves, x.atoms(sympy.Add))) and x.count_ops() < 40:
            degree = math.lcm(*(power.exp.q for power in x.atoms(sympy.Pow) if power.exp.is_Rational))
            for way in (1, -1):
                with suppress(NoOrder):
                    sign, size = self._log_of_one_plus(sympy.factor(x ** (way * degree) - 1), safe)
                    return way * sign, size
        if growth == ONE:
            if self.signs.proved(constant - 1) == 1 and self.signed(x - constant, safe)[0] >= 0:
                return 1, ONE
            if isinstance(x, sympy.log) and region.vanishes(region.inverse(self.positive(x.args[0], safe))):
                return 1, ONE  # ln ln n
            if cases := _cases_of_min(x):
                return 1, region.least(*(self.positive(sympy.log(case), safe) for case in cases))
            raise NoOrder(f"{brief(x)} may be near 1, where its logarithm is near 0")
        if region.at_most(growth, ONE):
            return -1, region.log_size(region.inverse(growth))
        if not region.at_most(ONE, growth):
            self.signs.suppose_positive(x - 1)
        return 1, region.log_size(growth)

    def _log_of_one_plus(self, x: sympy.Expr, safe: bool) -> SignedGrowth:
        region = self.region
        sign, growth = self.signed(x, safe)
        if sign >= 0:
            size = region.log_size(growth)
            return 1, size if self.keeps_logs and region.at_most(ONE, growth) else region.least(growth, size)
        if region.vanishes(growth):
            return -1, growth
        raise NoOrder(f"the terms of {brief(1 + x)} can cancel")

    def _exponential(self, base: sympy.Expr, power: sympy.Expr, safe: bool) -> SignedGrowth:
        if not self.searched.isdisjoint(base.free_symbols | power.free_symbols):
            return self._searched_tail(base, power, safe)
        factors = []
        for term in sympy.Add.make_args(sympy.expand_mul(power, deep=False)):
            root = base
            logs = [factor for factor in sympy.Mul.make_args(term) if isinstance(factor, sympy.log)]
            if base is sympy.E and len(logs) == 1:
                root, term = logs[0].args[0], term / logs[0]
            moving, fixed = sympy.sift(sympy.Mul.make_args(term), self.moves, binary=True)
            atom = self._atom(root, sympy.Mul(*moving)) if moving else self.positive(root, False)
            factors.append(self.region.power(atom, exponent(sympy.Mul(*fixed))))
        return 1, self.region.multiply(*factors)

    def _atom(self, base: sympy.Expr, power: sympy.Expr) -> Growth:
        """Make base^power a new variable, which keeps the constants inside it."""
        region = self.region
        rising, logarithm = self.signed(sympy.log(base, evaluate=False))
        sign, size = self.signed(power)
        if rising * sign == 0:
            return ONE
        if rising * sign < 0:
            return region.inverse(self._atom(base**rising, sign * power))
        size = region.multiply(size, logarithm)
        if region.at_most(size, ONE):
            if power.has(sympy.log) and not region.vanishes(size):
                raise NoOrder(f"the logarithms in the exponent of {brief(base**power)} matter")
            # 2^(1/L) and n^(1/n) are bounded, but d^(1/L) is not.
            falling = atoms_of(size) if region.vanishes(size) else set()
            inner = base * power if power.has(sympy.log) else base
            if inner.free_symbols & region.directions.keys() <= falling:
                return ONE
        atom = sympy.Pow(base, power, evaluate=False)
        if atom not in region.exponents:
            region.add_atom(atom, 1)
            floors = [region.power(size, Fraction(_ANY_POWER))]
            if power.is_Symbol and region.directions[power] == 1:
                floors.append(self.positive(base))
            for term in (term for floor in floors if len(floor) == 1 for term in floor[0]):
                region.require(term, Monomial({atom: 1}))
            for other in region.exponents:
                if other.exp == power and other.base.is_number and base.is_number:  # 9^L is (3^L)²
                    ratio = Fraction(math.log(base) / math.log(other.base)).limit_denominator(10**6)
                    region.require(Monomial({atom: 1}), Monomial({other: ratio}))
                    region.require(Monomial({other: ratio}), Monomial({atom: 1}))
            region.exponents[atom] = size
        return single(Monomial({atom: 1}))

    def _searched_tail(self, base: sympy.Expr, power: sympy.Expr, safe: bool) -> SignedGrowth:
        """Drop a tail such as e^(−t²) in a free parameter t ≥ 1, which costs only a power of a logarithm."""
        region = self.region
        atoms = self.searched & power.free_symbols
        if base is sympy.E and len(atoms) == 1 and not region.exponents:
            (atom,) = atoms
            sign, growth = self.signed(power, safe)
            slow = single(Monomial({atom: Fraction(region.directions[atom], _ANY_POWER)}))
            if sign < 0 and region.directions[atom] and region.at_most(slow, growth):
                if self.keeps_logs:
                    raise NoOrder("the best value of a free parameter is itself a power of a logarithm")
                return 0, ZERO
            if region.at_most(growth, ONE) and not power.has(sympy.log):
                return 1, ONE
        raise NoOrder(f"a free parameter is in the exponential {brief(base**power)}")

    def _integral(self, integrand: sympy.Expr, x: sympy.Symbol, *ends: sympy.Expr, safe: bool) -> Growth:
        atom, point, low, high = self.sweep(x.name, *ends, from_high=True)
        integrand = Expander("the integral", {name_of(x): point})(integrand)
        growth = self.region.multiply(self.positive(point), self.positive(integrand, safe))
        whole = self.region.integrate(growth, atom, low, high)
        return self.region.multiply(whole, self._relative_width(*ends, safe=safe))

    def _relative_width(self, low: sympy.Expr, high: sympy.Expr, *, safe: bool) -> Growth:
        """min(1, (high − low)/high), which is small for an integral from n to n + 1."""
        if low == 0 or high.is_infinite or not self.searched.isdisjoint((high - low).free_symbols):
            return ONE
        try:
            return self.region.least(ONE, self.positive((high - low) / high, safe))
        except NoOrder:
            if safe:
                raise
            return ONE  # the limits may meet, which only lowers the integral


def _cases_of_min(expr: sympy.Expr) -> list[sympy.Expr]:
    """For a sum such as min(a, b) − c, the sums of which it is the least. Otherwise nothing."""
    least = next((term for term in sympy.Add.make_args(expr) if isinstance(term, sympy.Min)), None)
    return [] if least is None else [expr - least + part for part in least.args]
