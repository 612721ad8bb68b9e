"""A bound's data, and the methods that only change it. `Bound` adds evaluation, analysis and display."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import sympy

from bounds.core.errors import InputError, KeywordError, unknown
from bounds.core.evaluate.arguments import as_wide, common_shape
from bounds.core.evaluate.formula import Formula
from bounds.core.evaluate.program import name_of
from bounds.core.evaluate.wide import Wide
from bounds.core.labels import LABELS, checked
from bounds.core.parts import Assumption, Definition, Free, Note
from bounds.core.result import Result
from bounds.core.sources import Source
from bounds.core.verbatim import Verbatim, mapped

_DESCRIPTIVE = ("name", "title", "description", "lhs", "source", "example", "measure")
_REPLACEABLE = (*_DESCRIPTIVE, "quantity", "holds", "origin")


class Setting(NamedTuple):
    """The ``values`` that keywords were given, and those of them that are ``numbers``, ready to evaluate."""

    values: dict[str, Any]
    numbers: dict[str, Wide]

    @property
    def ties(self) -> dict[str, sympy.Expr]:
        """The keywords that were given as expressions in other keywords."""
        return {name: value for name, value in self.values.items() if name not in self.numbers}

    def without(self, *names: str) -> Setting:
        return Setting(*({key: x for key, x in part.items() if key not in names} for part in self))

    def updated(self, newer: Setting) -> Setting:
        return Setting(self.values | newer.values, self.without(*newer.values).numbers | newer.numbers)


class Statement:
    """A formula with its conditions, its labels and the values given so far. See `Bound` for the fields."""

    name: str
    title: str
    description: str
    lhs: str | None
    source: Source | str | None
    quantity: str
    side: str
    holds: str
    constants: str
    origin: str
    example: dict[str, float]
    terms: dict[str, sympy.Expr]
    definitions: tuple[Definition, ...]
    free: tuple[Free, ...]
    assumptions: tuple[Assumption, ...]
    notes: tuple[Note, ...]
    trivial: sympy.Expr | None
    indication: str | None = None
    """Why a value is no guarantee, if it is none."""
    claim: str | None = None
    """Whose statement this is, if it is a paper's that this package does not vouch for."""
    measure: str | None = None
    """How an approximation error is measured, such as ``"output mean square"``."""
    anchor: str | None = None
    """The point through which an order-only bound was made to pass."""
    setting = Setting({}, {})

    @property
    def values(self) -> dict[str, Any]:
        """What was given so far."""
        return dict(self.setting.values)

    @property
    def expr(self) -> sympy.Expr:
        """The formula as a paper writes it, with the symbols of ``definitions`` left in.

        To differentiate it or put values in, use `Bound.expand`: a derivative of this one misses whatever is
        inside a definition.
        """
        return sympy.Add(*self.terms.values())

    @property
    def keywords(self) -> tuple[str, ...]:
        """The keywords that still need a value."""
        return tuple(name for name in self.formula.inputs if name not in self.setting.values)

    @property
    def accepted(self) -> tuple[str, ...]:
        """Every keyword that may be passed: needed, given or free, and always ``N``."""
        return tuple(dict.fromkeys([*self.formula.inputs, *self.formula.free, *self.setting.values, "N"]))

    @property
    def labels(self) -> dict[str, str]:
        """``quantity``, ``side``, ``holds``, ``constants`` and ``origin``."""
        return {label: getattr(self, label) for label in LABELS}

    @property
    def status(self) -> str:
        """What a value of this bound guarantees, in a few words."""
        kind = {"exact": "exact value", "approximate": "prediction, not a bound"}.get(self.side)
        words = kind or f"{self.side} bound" + ("" if self.holds == "always" else f", {self.holds}")
        if self.constants == "order-only":
            words = f"order-only {words}: " + (
                f"anchored at {self.anchor}" if self.anchor else "its constant is not known"
            )
        elif not kind:
            words = f"{self.constants} {words}"
        if self.claim:
            words += f"; the claim of {self.claim}, not a guarantee of this package"
        return f"{words}; an indication, not a guarantee: {self.indication}" if self.indication else words

    def __copy__(self) -> Self:
        bound = object.__new__(type(self))
        bound.__dict__.update(self.__dict__)
        return bound

    def __getstate__(self) -> dict[str, Any]:
        return mapped({key: value for key, value in vars(self).items() if key != "formula"}, Verbatim)

    @property
    def guarantees(self) -> bool:
        """Whether a value is a proved number: no prediction, indication, claim or unknown constant."""
        return (
            self.constants == "explicit"
            and self.side != "approximate"
            and not (self.indication or self.claim)
        )

    @cached_property
    def formula(self) -> Formula:
        """The compiled form, which is built on first use."""
        return Formula(
            terms=self.terms,
            definitions=self.definitions,
            ties=self.setting.ties,
            free=self.free,
            assumptions=self.assumptions,
            notes=self.notes,
            trivial=self.trivial,
            maximise=self.side == "lower",
        )

    def given(self, /, **values: Any) -> Self:
        """Fix some keywords. A later call may override them.

        Args:
            values: Numbers, arrays, or sympy expressions in other keywords.

        Returns:
            A new `Bound` that needs only the remaining keywords.

        Example:
            >>> import bounds
            >>> bounds.approximation.pod_tail.given(alpha=1, C=0.5).keywords
            ('m_h',)
        """
        accepted = self.accepted
        for name in values:
            if name not in accepted:
                raise KeywordError(f"{self.name}: {unknown('keyword', name, accepted)}")
        numbers = {name: as_wide(name, value) for name, value in values.items() if not is_symbolic(value)}
        bound = self._at(self.setting.updated(Setting(values, numbers)))
        if "constant" in values:
            bound.anchor = None
        for name, value in values.items():
            if isinstance(value, Result) and not value.bound.guarantees:
                bound.indication = joined(
                    bound.indication, f"{name} is itself no guarantee", value.bound.indication
                )
        bound.formula.check(self.name, bound.setting.numbers, common_shape(bound.setting.numbers))
        return bound

    def as_indication(self, reason: str) -> Self:
        """Mark the bound as no guarantee, as when an input was estimated from the sample.

        Args:
            reason: Why, in words that are shown with every value.

        Returns:
            A new `Bound`. Bounds and results that are built from it keep the mark.

        Example:
            >>> import bounds
            >>> fitted = bounds.approximation.pod_tail.as_indication("alpha was fitted")
            >>> fitted(alpha=1, m_h=8, C=0.5).indication
            True
        """
        bound = copy.copy(self)
        bound.indication = joined(self.indication, reason)
        return bound

    def replace(self, **changes: Any) -> Self:
        """Change how the bound is described, and keep its formula.

        Args:
            changes: New values for any of name, title, description, lhs, source, example, quantity, holds,
                origin and measure.

        Returns:
            A new `Bound`.

        Example:
            >>> import bounds
            >>> bounds.approximation.pod_tail.replace(name="tail").name
            'tail'
        """
        bound = copy.copy(self)
        for field, value in changes.items():
            if field not in _REPLACEABLE:
                raise KeywordError(unknown("field", field, _REPLACEABLE))
            setattr(bound, field, checked(field, value) if field in LABELS else value)
        bound._document()
        return bound

    def bibtex(self) -> str:
        """Cite the bound's source.

        Returns:
            A BibTeX entry, or the empty string if the bound has no `Source`.

        Example:
            >>> import bounds
            >>> "Jiang" in bounds.approximation.pod_rate.bibtex()
            True
        """
        return self.source.bibtex() if isinstance(self.source, Source) else ""

    def _varying(self, name: str, values: Mapping[str, Any]) -> Self:
        """The bound with ``values`` given and ``name`` open, even if it was given earlier."""
        if name not in self.accepted:
            raise KeywordError(f"{self.name}: {unknown('keyword', name, self.accepted)}")
        if name in values:
            raise KeywordError(f"{name} is the keyword that varies, so it takes no value")
        return self._at(self.setting.without(name)).given(**values)

    def _at(self, setting: Setting) -> Self:
        bound = copy.copy(self)
        bound.setting = setting
        if setting.ties != self.setting.ties:
            mentioned = (name_of(s) for tie in setting.ties.values() for s in tie.free_symbols)
            refuse_shared(self.name, mentioned, defined_names(self))
            bound.__dict__.pop("formula", None)
        return bound

    def _document(self) -> None:
        """Let ``help()`` describe this bound and not the class."""
        call = ", ".join(f"{name}={value!r}" for name, value in self.example.items())
        example = f">>> result = bounds.get({self.name!r})({call})" if call and self.origin != "user" else ""
        self.__doc__ = "\n\n".join(filter(None, [self.title or self.name, self.description, example]))


def is_symbolic(value: Any) -> bool:
    """Whether a keyword's value is an expression in other keywords."""
    return isinstance(value, sympy.Expr) and bool(value.free_symbols)


def joined(*caveats: str | None) -> str | None:
    """Join caveats into one text, without repeats."""
    return "; ".join(dict.fromkeys(item for text in caveats if text for item in text.split("; "))) or None


def defined_names(bound: Statement) -> set[str]:
    return {name_of(symbol) for symbol, _ in bound.definitions}


def refuse_shared(definer: str, names: Iterable[str], defined: set[str]) -> None:
    """Refuse a user's symbol that has the name of one of a bound's own definitions."""
    if shared := sorted(defined.intersection(names)):
        raise InputError(f"{definer} has its own definition of {shared[0]}: give your symbol another name")
