"""What a theorem says, as data. Evaluation, composition and display read this, and `Bound` builds on it."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple, Self

import sympy

from bounds.core.evaluate.formula import Formula
from bounds.core.evaluate.wide import Wide
from bounds.core.labels import LABELS
from bounds.core.parts import Assumption, Definition, Free, Note
from bounds.core.sources import Source
from bounds.core.verbatim import for_pickle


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
        """What a value of this bound is worth, in a few words."""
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
        return {key: for_pickle(value) for key, value in self.__dict__.items() if key != "formula"}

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
