"""Optimise the free parameters out of a bound's growth, and drop the terms that never dominate."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import sympy

from bounds.core.analyse.expansion import Expander
from bounds.core.analyse.orders.growth import Growth, Region, Sum, atoms_of, single
from bounds.core.analyse.orders.monomials import UNIT, Monomial
from bounds.core.analyse.orders.reading import Reader
from bounds.core.analyse.orders.signs import NoOrder, brief
from bounds.core.notation import KEYWORDS, domain_of
from bounds.core.statement import Statement

# Errors that a user measures or assumes, often as zero. Counted as constants they would hide every rate.
CARRIED = ("train_excess", "train_loss", "sample_excess", "margin_error", "link_error", "token_tail")
_SHRINKING = ("eps", "target_risk", *CARRIED)
_SIZES_BY_NORM = ("eps", "B_11", "B_21", "bits")


def sizes(keywords: Iterable[str]) -> list[str]:
    """The keywords in which a paper would state an order."""
    return [k for k in keywords if k in _SIZES_BY_NORM or (k in KEYWORDS and KEYWORDS[k].domain.counts)]


def new_reader(
    region: Region, variables: list[sympy.Symbol], assumptions: list[sympy.Basic], trivial: sympy.Expr | None
) -> Reader:
    """A reader for formulas in these variables, which are vacuous above ``trivial``."""
    for symbol in variables:
        region.add_atom(symbol, -1 if symbol.name in _SHRINKING or domain_of(symbol).high == 1 else 1)
    reader = Reader(region)
    for assumption in assumptions:
        reader.assume(assumption)
    if trivial is not None:
        with suppress(NoOrder, ValueError):
            ((region.vacuous_level,),) = reader.positive(trivial)
    return reader


def optimised_growth(reader: Reader, bound: Statement, expand: Expander, searched: set[str]) -> Growth:
    """The bound's growth, with the free parameters that are ``searched`` at their best."""
    region, total, sweeps = reader.region, expand(bound.expr), []
    points: dict[str, sympy.Expr] = {}
    conditions = [expand(item.condition) for item in bound.assumptions if item.condition is not None]
    for parameter in bound.free:
        name, domain = parameter.symbol.name, domain_of(parameter.symbol)
        if name in searched and name in bound.formula.free:
            low = sympy.S(max(domain.low, 0)) if parameter.low is None else expand(parameter.low)
            high = sympy.S(domain.high) if parameter.high is None else expand(parameter.high)
            for condition in conditions:
                low, high = _narrowed(name, low, high, condition, searched)
            sweeps.append(reader.sweep(name, *map(Expander(bound.name, points), (low, high))))
            points[name] = sweeps[-1].point
    total = Expander(bound.name, points)(total)
    if region.vacuous_level is not None:
        _mark_vacuous_ends(reader, total, region.vacuous_level)

    growth = reader.positive(total, safe=bound.side == "lower")
    for atom in atoms_of(growth) & reader.gaps.keys():
        raise NoOrder(f"the terms of {brief(reader.gaps[atom])} can cancel")
    growth = _without_cap(region, growth, region.vacuous_level)
    best = region.maximise if bound.side == "lower" else region.minimise
    for atom, _, low, high in reversed(sweeps):
        growth = best(growth, atom, low, high)
    return growth


def _narrowed(name: str, low: Any, high: Any, condition: Any, searched: set[str]) -> tuple[Any, Any]:
    """A free parameter's range under one assumption, which must be a plain limit if it names it."""
    named = searched.intersection(map(str, condition.free_symbols))
    if name not in named:
        return low, high
    small, large = getattr(condition, "lts", condition), getattr(condition, "gts", condition)
    if len(named) == 1 and str(small) == name and not large.has(small):
        return low, large if high.is_infinite else sympy.Min(high, large, evaluate=False)
    if len(named) == 1 and str(large) == name and not small.has(large):
        return small if low == 0 else sympy.Max(low, small, evaluate=False), high
    raise NoOrder(f"the assumption {condition} is no plain limit on the free parameter {name}")


def _mark_vacuous_ends(reader: Reader, total: sympy.Expr, trivial: Monomial) -> None:
    """Find the free parameters that make one term vacuous by itself, as a large ε does to D·ε."""
    for atom in [atom for atom in reader.searched if reader.region.directions[atom] == 0]:
        for term in sympy.Add.make_args(total):
            factor, moving = term.as_independent(*reader.searched, as_Add=False)
            base, power = moving.as_base_exp()
            if base == atom and not reader.moves(power):
                sign, growth = reader.signed(factor)
                if sign > 0 and reader.region.at_most(single(trivial), growth):
                    reader.region.mark_vacuous(atom, reader.signs.of(power))


def _without_cap(region: Region, growth: Growth, trivial: Monomial | None) -> Growth:
    """Drop the cases that are always vacuous, such as the 1 of min(1, √(d/n)), unless all are."""
    if trivial is None:
        return growth
    return tuple(terms for terms in growth if not region.at_most(single(trivial), (terms,))) or growth


def simplified(region: Region, growth: Growth, trivial: Monomial | None) -> Growth:
    """Drop each case that another beats, and each term that the rest outweigh, where it is not vacuous."""
    growth = _without_cap(region, growth, trivial)
    if trivial is not None and region.at_most(single(trivial), growth):
        trivial = None  # vacuous or not by its constants alone, so all of it matters

    def beats(term: Monomial, case: Sum) -> bool:
        return region.is_minor(term / term.logs, case, trivial) or outweighed(region, term, case, trivial)

    cases = sorted(growth, key=len)
    for case in cases[::-1]:
        if any(all(beats(term, case) for term in other) for other in cases if other != case):
            cases.remove(case)
    for position, case in enumerate(cases):
        for term in case:
            rest = tuple(other for other in cases[position] if other != term)
            if rest and outweighed(region, term, rest, trivial):
                cases[position] = rest
    return tuple(cases)


def outweighed(region: Region, term: Monomial, others: Sum, trivial: Monomial | None) -> bool:
    """Whether the term is below the sum of the others, wherever that is below the vacuous level."""
    if any(region.below(term, other) for other in others) or region.is_minor(term, others, trivial):
        return True
    rivals = [other for other in others if other.is_numeric and region.logs_rise(other / term, region.edges)]
    if not (rivals and term.is_numeric and (trivial or UNIT).is_numeric):
        return False
    # Look for a mixture of the edges on which the term exceeds every rival, and no rival is vacuous.
    leads = [[float((other / term).height(edge)) for edge in region.edges] for other in rivals]
    useful = [] if trivial is None else [other / trivial for other in rivals]
    limits = [[float(ratio.height(edge)) for edge in region.edges] for ratio in useful]
    if any(max(column[: len(leads)]) < 0 >= max(column) for column in zip(*leads, *limits, strict=True)):
        return False

    from scipy.optimize import linprog  # slow to import, and the edges alone often answer

    found = linprog([0] * len(region.edges), leads + limits, [-1] * len(leads) + [0] * len(limits))
    return bool(found.status == 2)  # only proved infeasibility drops a term
