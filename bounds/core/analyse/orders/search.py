"""Optimise the free parameters out of a bound's growth, and drop the terms that never dominate."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import sympy

from bounds.core.analyse.expansion import Expander, meanings
from bounds.core.analyse.orders.growth import (
    UNIT,
    Growth,
    Monomial,
    Region,
    Sum,
    height,
    is_numeric,
    single,
    terms_of,
    times,
    without_logs,
)
from bounds.core.analyse.orders.reading import Reader, Sweep
from bounds.core.analyse.orders.signs import NoOrder, Signs, brief
from bounds.core.notation import KEYWORDS, domain_of
from bounds.core.statement import Statement

# Errors that a user measures or assumes, often as zero. Counted as constants they would hide every rate.
CARRIED = ("train_excess", "train_loss", "sample_excess", "margin_error", "link_error", "token_tail")
_SHRINKING = ("eps", "target_risk", *CARRIED)
_SIZES_BY_NORM = ("eps", "B_11", "B_21", "bits")


def sizes(keywords: Iterable[str]) -> list[str]:
    """The keywords in which a paper would state an order."""
    return [k for k in keywords if k in _SIZES_BY_NORM or (k in KEYWORDS and KEYWORDS[k].domain.counts)]


def is_capped(bound: Statement) -> bool:
    return bound.side == "upper" and bound.trivial is not None


def new_reader(
    region: Region, variables: Iterable[sympy.Symbol], sweeps: list[Sweep], assumptions: list[sympy.Basic]
) -> Reader:
    for symbol in variables:
        region.add_atom(symbol, -1 if symbol.name in _SHRINKING or domain_of(symbol).high == 1 else 1)
    for sweep in sweeps:
        region.add_atom(sweep.atom, sweep.direction)
    reader = Reader(region, (sweep.atom for sweep in sweeps))
    for assumption in assumptions:
        _assume(reader, assumption)
    return reader


def optimised_growth(
    bound: Statement, moving: list[str], kind: type[Region]
) -> tuple[Region, Growth, list[sympy.Basic]]:
    """The region, the growth with free parameters at their best, and the assumptions on the keywords."""
    expand, sweeps = _with_sweeps(bound, moving)
    total = expand(bound.expr)
    assumptions = [expand(item.condition) for item in bound.assumptions if item.condition is not None]
    region = kind(Signs(assumptions, bound.example))
    reader = new_reader(region, map(expand.symbol, moving), sweeps, assumptions)
    trivial = region.vacuous_level = (
        vacuous_level(reader, expand(bound.trivial)) if is_capped(bound) else None
    )
    if trivial is not None:
        _mark_vacuous_ends(reader, total, trivial)

    growth = reader.positive(total, safe=bound.side == "lower")
    for atom in (atom for term in terms_of(growth) for atom, _ in term if atom in reader.gaps):
        raise NoOrder(f"the terms of {brief(reader.gaps[atom])} can cancel")
    growth = _without_cap(region, growth, trivial)
    for sweep in reversed(sweeps):
        best = region.maximise if bound.side == "lower" else region.minimise
        growth = best(growth, sweep.atom, *reader.ends(sweep))
    return region, growth, [item for item in assumptions if reader.searched.isdisjoint(item.free_symbols)]


def _with_sweeps(bound: Statement, moving: list[str]) -> tuple[Expander, list[Sweep]]:
    """An expander that substitutes t = (an end of t's range)·(a new variable) for each free parameter t."""
    known, sweeps = meanings(bound, but=moving), []
    expand = Expander(bound.name, known)
    for parameter in bound.free:
        symbol, domain = parameter.symbol, domain_of(parameter.symbol)
        if symbol.name in bound.formula.free and symbol.name not in (*moving, *known):
            low = sympy.S(max(domain.low, 0)) if parameter.low is None else parameter.low
            high = sympy.S(domain.high) if parameter.high is None else parameter.high
            unknown_ends = Sweep.over(
                symbol, *(end if expand(end) != 0 else sympy.S.Zero for end in (low, high))
            )
            known = {symbol.name: unknown_ends.start * unknown_ends.atom} | known
            sweeps.append(unknown_ends)
    expand = Expander(bound.name, known)
    return expand, [
        Sweep(s.atom, expand(s.start), s.direction, None if s.far is None else expand(s.far)) for s in sweeps
    ]


def _assume(reader: Reader, assumption: sympy.Basic) -> None:
    """Use an assumption such as rank ≤ d to compare monomials, unless it stops a variable from growing."""
    if not isinstance(assumption, sympy.core.relational._Inequality):
        return
    small, large = assumption.lts, assumption.gts
    if not reader.moves(small) or not reader.searched.isdisjoint(assumption.free_symbols):
        return
    if small.is_Symbol:
        reader.ceilings.setdefault(small, []).append(large)
    if reader.moves(large):
        with suppress(NoOrder, ValueError):
            (terms,), ((ceiling,),) = reader.positive(small), reader.positive(large)
            for term in terms:
                reader.region.require(term, ceiling)


def vacuous_level(reader: Reader, trivial: sympy.Expr) -> Monomial | None:
    with suppress(NoOrder, ValueError):
        ((level,),) = reader.positive(trivial)
        return level
    return None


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
        is_minor = trivial is not None and region.is_minor(without_logs(term), list(case))
        return is_minor or outweighed(region, term, case, trivial)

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
    if any(region.below(term, other) for other in others):
        return True
    if trivial is not None and region.is_minor(term, list(others)):
        return True
    with_its_logs = tuple(other for other in others if region.logs_below(term, other, region.edges))
    return not _can_lead(region, term, with_its_logs, trivial)


def _can_lead(region: Region, term: Monomial, others: Sum, trivial: Monomial | None) -> bool:
    """Whether ``term`` may exceed all the others, somewhere that they are below the vacuous level."""
    others = tuple(filter(is_numeric, others))
    if not (others and is_numeric(term) and is_numeric(trivial or UNIT)):
        return True
    leads = [[float(height(times(other, term, -1), edge)) for edge in region.edges] for other in others]
    useful = [] if trivial is None else [times(other, trivial, -1) for other in others]
    limits = [[float(height(ratio, edge)) for edge in region.edges] for ratio in useful]
    if any(max(column[: len(leads)]) < 0 >= max(column) for column in zip(*leads, *limits, strict=True)):
        return True

    from scipy.optimize import linprog  # slow to import, and the edges alone often answer

    found = linprog([0] * len(region.edges), leads + limits, [-1] * len(leads) + [0] * len(limits))
    return bool(found.status != 2)  # only proved infeasibility drops a term
