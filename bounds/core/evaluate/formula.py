"""Compile a bound's formula and conditions once, and evaluate them on many settings."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
import sympy

from bounds.core.errors import AssumptionError, InputError
from bounds.core.evaluate import quadrature, wide
from bounds.core.evaluate.free_parameters import Range, optimise
from bounds.core.evaluate.program import Program, Slot, State, name_of
from bounds.core.evaluate.refinement import Accuracy, Refined
from bounds.core.evaluate.wide import Array, Wide
from bounds.core.notation import DOMAINS, KEYWORDS, Domain, domain_of
from bounds.core.parts import Assumption, Definition, Free, Note

MOST_FREE = 3  # each one multiplies the cost of the search by about a hundred
_NUMBERS_IN_MEMORY = 20_000_000
_HARMLESS = 1e-3  # a search whose objective errs by less than this loosens the bound by about as much
_WHILE_SEARCHING = Accuracy(most_bits=4096)  # a search visits far points that it does not need


@dataclass(frozen=True)
class Requirement:
    """A condition that a setting must meet, and the keywords to name in the error if it does not."""

    statement: str
    names: tuple[str, ...]
    needs: frozenset[str]
    holds: Callable[[State], Array]
    condition: Slot | None = None


class Evaluation(NamedTuple):
    """The values ``found``, where the settings are ``allowed``, and where the first value is ``lost``."""

    found: list[Wide]
    chosen: dict[str, Wide]
    allowed: Array
    lost: Array


class Formula:
    """Terms, definitions, free parameters and conditions as one program.

    ``ties`` are keywords that were given as expressions in other keywords.
    """

    def __init__(
        self,
        *,
        terms: Mapping[str, sympy.Expr],
        definitions: Sequence[Definition],
        ties: dict[str, sympy.Expr],
        free: Sequence[Free],
        assumptions: Sequence[Assumption],
        notes: Sequence[Note],
        trivial: sympy.Expr | None,
        maximise: bool,
    ) -> None:
        defined = {name_of(symbol): expr for symbol, expr in definitions} | ties
        self.program = program = Program(defined, [parameter.symbol.name for parameter in free])
        self.maximise = maximise
        self.terms = {name: program.add(expr) for name, expr in terms.items()}
        self.addends = self.terms if len(self.terms) > 1 else _addends(program, *terms.values())
        self.total = program.total(self.terms.values())
        self.trivial = None if trivial is None else program.add(trivial)
        self.notes = [
            (note.text, program.add(sympy.true if note.when is None else note.when)) for note in notes
        ]
        shown = [self.total, *self.terms.values(), self.trivial, *(slot for _, slot in self.notes)]
        self.outputs = [slot for slot in dict.fromkeys(shown) if slot is not None]

        ranges = [self._range(parameter) for parameter in free]
        self.ranges = [r for r in ranges if r.name not in ties and r.name in program.needs(self.total)]
        requirements = [self._assumed(item) for item in assumptions if item.condition is not None]
        requirements += [self._within(r) for r in ranges if r in self.ranges or r.name in ties]
        used = frozenset().union(*map(program.needs, self.outputs), *(item.needs for item in requirements))
        self.free = tuple(r.name for r in self.ranges)
        self._searches = self._separate_searches()
        self.inputs = tuple(sorted(used - set(self.free), key=_reading_order))
        self.requirements = [
            *map(self._in_domain, dict.fromkeys([*self.inputs, "N", *self.free, *ties])),
            *requirements,
        ]
        self._nodes = quadrature.NODES if program.has_integral else 1

    def domain(self, name: str) -> Domain:
        return domain_of(self.program.symbols.get(name) or sympy.Symbol(name))

    def effort(self, given: Collection[str]) -> int:
        """About how many passes through the program one setting takes, with its searches and integrals."""
        nested = max((sum(r.name not in given for r in ranges) for ranges, _ in self._searches), default=0)
        return int(self._nodes * 25**nested)

    def allows(self, values: Mapping[str, Wide], shape: tuple[int, ...]) -> Array:
        """Where the settings meet every requirement that these values decide."""
        state = State(self.program, shape, values)
        allowed = np.ones(shape, dtype=bool)
        for requirement in self.requirements:
            if requirement.needs <= values.keys():
                allowed &= requirement.holds(state)
        return allowed

    def check(self, bound: str, values: Mapping[str, Wide], shape: tuple[int, ...]) -> None:
        """Raise AssumptionError if the values given so far break a requirement."""
        state = State(self.program, shape, values)
        for requirement in self.requirements:
            holds = requirement.holds(state) if requirement.needs <= values.keys() else True
            if not np.all(holds):
                first = np.unravel_index(np.argmin(np.broadcast_to(holds, shape)), shape)
                found = ", ".join(
                    f"{name} = {wide.show(state[self.program.named(name)].broadcast_to(shape)[first], 12)}"
                    for name in requirement.names
                )
                verdict = f"but {found}" if found else "which does not hold"
                raise AssumptionError(f"{bound} assumes {requirement.statement}, {verdict}")

    def notes_at(self, values: Mapping[str, Wide]) -> list[str]:
        """The notes that apply at one setting."""
        state = State(self.program, (), {**values, **self.choices(values, ())})
        return [text for text, slot in self.notes if state[slot].value]

    def choices(
        self,
        values: Mapping[str, Wide],
        shape: tuple[int, ...],
        *,
        as_if_alone: bool = False,
        in_floats: bool = False,
    ) -> dict[str, Wide]:
        """The best value of each free parameter that ``values`` lacks. Requirements are not checked.

        Few settings get a denser search than many, unless ``as_if_alone`` asks for that of a single one.
        A search that rounding misled is repeated with more digits, unless it must stay ``in_floats``.
        """
        names = [name for name in self.free if name not in values]
        if not names:
            return {}
        searches = [([r for r in ranges if r.name in names], slot) for ranges, slot in self._searches]
        nested = max(len(ranges) for ranges, _ in searches)
        points = self._points(1 if as_if_alone else prod(shape), nested)

        def searched(state: State) -> list[Wide]:
            for ranges, objective in searches:
                state = optimise(state, ranges, objective, maximise=self.maximise, points=points)
                if ranges and not (in_floats or self.program.has_integral):
                    state = self._searched_again(state, ranges, objective)
            return [state.inputs[name].broadcast_to(state.shape) for name in names]

        found = self._in_pieces(searched, values, shape, (8 * points + 1) ** nested)
        return dict(zip(names, found, strict=True))

    def evaluate(
        self,
        values: Mapping[str, Wide],
        shape: tuple[int, ...],
        wanted: Sequence[Slot],
        accuracy: Accuracy,
        as_if_alone: bool = False,
    ) -> Evaluation:
        """The ``wanted`` slots at the best choices. Settings that are not allowed are not redone."""

        def computed(given: State) -> list[Wide]:
            state = Refined(given, wanted, accuracy, self.allows(given.inputs, given.shape))
            flags = np.broadcast_arrays(state.only, state.lost(wanted[0]), state.had_doubts)
            return [*(state.result(slot, upward=not self.maximise) for slot in wanted), *map(Wide, flags)]

        for in_floats in (True, False):  # a search is checked only if rounding spoilt the value that it found
            chosen = self.choices(values, shape, as_if_alone=as_if_alone, in_floats=in_floats)
            *found, allowed, lost, had_doubts = self._in_pieces(computed, {**values, **chosen}, shape, 3)
            if not chosen or self.program.has_integral or not had_doubts.value.any():
                break
        return Evaluation(found, chosen, allowed.value, lost.value)

    def probe(
        self,
        values: Mapping[str, Wide],
        shape: tuple[int, ...],
        part: Slot | None = None,
        *,
        as_if_alone: bool = True,
        accuracy: Accuracy = _WHILE_SEARCHING,
    ) -> tuple[Wide, Array]:
        """The value, or a ``part`` of it, and where the settings meet the assumptions."""
        addends = self.addends.values() if part is None and not self.maximise else ()
        wanted = [self.total if part is None else part, *addends]
        (value, *terms), _, allowed, _ = self.evaluate(values, shape, wanted, accuracy, as_if_alone)
        return _rounded_up(value, terms), allowed

    def _searched_again(self, state: State, ranges: list[Range], objective: Slot) -> State:
        """Repeat the search with mpmath where floats lost the objective, as that of e^t − 1 − t near 0."""

        def read(trial: State, _: Slot) -> Wide:
            return Refined(trial, [objective], _WHILE_SEARCHING, misled).result(
                objective, upward=not self.maximise
            )

        misled = Refined(state, [objective], Accuracy(_HARMLESS, 0)).lost(objective)
        if misled.any():  # the error is an upper estimate, so see if floats are really wrong near the choice
            near, offsets = state, np.reshape([-2, 0, 2], (3,) + (1,) * len(state.shape))
            for r in ranges:
                near = near.with_input(r.name, Wide.from_log(state.inputs[r.name].log + offsets))
            precise = read(near, objective).log
            agree = np.isclose(precise, near[objective].log, 1e-12, _HARMLESS, equal_nan=True)
            misled = misled & ~agree.all(axis=0)
        if not misled.any():
            return state
        found = optimise(state, ranges, objective, maximise=self.maximise, points=1, read=read)
        # A choice that needs most of the digits is where they ran out, and no optimum.
        half = Accuracy(1e-6, _WHILE_SEARCHING.most_bits // 2)
        lost = Refined(found, [objective], half, misled).lost(objective)
        for name in (r.name for r in ranges):
            choice = wide.where(misled, found.inputs[name], state.inputs[name])
            state = state.with_input(name, wide.where(lost, wide.NAN, choice))
        return state

    def _in_pieces(
        self,
        work: Callable[[State], list[Wide]],
        values: Mapping[str, Wide],
        shape: tuple[int, ...],
        numbers_per_step: int,
    ) -> list[Wide]:
        """Run ``work`` on as many settings at a time as memory allows."""
        size = prod(shape)
        chunk = max(1, _NUMBERS_IN_MEMORY // (self._nodes * numbers_per_step * len(self.program.steps)))
        if size <= chunk:
            return work(State(self.program, shape, values))
        flat = {
            name: x.broadcast_to(shape).rearranged(np.ravel) for name, x in values.items() if np.ndim(x.value)
        }
        parts = []
        for start in range(0, size, chunk):
            piece = {name: x[start : start + chunk] for name, x in flat.items()}
            parts.append(work(State(self.program, (min(chunk, size - start),), {**values, **piece})))
        return [
            wide.concatenate(list(pieces)).rearranged(lambda x: x.reshape(shape))
            for pieces in zip(*parts, strict=True)
        ]

    def _separate_searches(self) -> list[tuple[list[Range], Slot]]:
        """Free parameters that share no term are searched one after the other, each on its own terms.

        That is faster, and a large term that does not move would round away what tells candidates apart.
        """
        needs = self.program.needs
        links = [needs(slot) for slot in self.addends.values()]
        links += [needs(r.low) | needs(r.high) | {r.name} for r in self.ranges]
        groups: list[frozenset[str]] = []
        for link in filter(None, (names.intersection(self.free) for names in links)):
            merged = link.union(*(group for group in groups if group & link))
            groups = [*(group for group in groups if not group & link), merged]
        most = max(map(len, groups), default=0)
        if most > MOST_FREE:
            raise InputError(f"a bound may have {MOST_FREE} free parameters, not {most}")
        return [
            (
                [r for r in self.ranges if r.name in group],
                self.program.total(slot for slot in self.addends.values() if needs(slot) & group),
            )
            for group in groups
        ]

    def _points(self, size: int, searches: int) -> int:
        """Candidates to try on each side in a round: more for few settings, where they cost nothing extra."""
        return next((k for k in (8, 3) if size * self._nodes * (2 * k) ** searches <= 2048), 1)

    def _range(self, parameter: Free) -> Range:
        self.program.add(parameter.symbol)
        domain = domain_of(parameter.symbol)
        low = sympy.Float(max(domain.low, 0)) if parameter.low is None else parameter.low
        high = sympy.Float(domain.high) if parameter.high is None else parameter.high
        return Range(parameter.symbol.name, self.program.add(low), self.program.add(high), domain.whole)

    def _assumed(self, assumption: Assumption) -> Requirement:
        assert assumption.condition is not None
        slot = self.program.add(assumption.condition)
        names = tuple(sorted(map(name_of, assumption.condition.free_symbols), key=_reading_order))
        return Requirement(
            str(assumption), names, self.program.needs(slot), lambda state: state[slot].value != 0, slot
        )

    def _within(self, limits: Range) -> Requirement:
        slot = self.program.named(limits.name)
        ends = self.program.needs(limits.low) | self.program.needs(limits.high)
        return Requirement(
            f"{limits.name} is within the range of this free parameter",
            (limits.name, *sorted(ends)),
            self.program.needs(slot) | ends,
            lambda state: (
                wide.at_most(state[limits.low], state[slot]) & wide.at_most(state[slot], state[limits.high])
            ),
        )

    def _in_domain(self, name: str) -> Requirement:
        slot, domain = self.program.named(name), self.domain(name)
        meaning = f" ({KEYWORDS[name].meaning})" if name in KEYWORDS and domain is not DOMAINS["real"] else ""
        return Requirement(
            f"{name}{meaning} is {domain.words}",
            (name,),
            self.program.needs(slot),
            lambda state: domain.holds(state[slot]),
        )


def _rounded_up(total: Wide, terms: Sequence[Wide]) -> Wide:
    """Round up by one float where a term was absorbed, so that 0.1 + 1e-30 still counts as above 0.1."""
    lost = np.any([(term.sign > 0) & (term.log < total.log - 36) for term in terms], axis=0)
    return wide.where(lost & total.fits, Wide(np.nextafter(total.value, np.inf)), total)


def _addends(program: Program, expr: sympy.Expr) -> dict[str, Slot]:
    parts = sympy.Add.make_args(expr)
    return {str(part) if len(parts) > 1 else "value": program.add(part) for part in parts}


def _reading_order(name: str) -> tuple[int, str]:
    """Sort keywords as the notation table does, with users' own symbols last."""
    return (list(KEYWORDS).index(name) if name in KEYWORDS else len(KEYWORDS), name)
