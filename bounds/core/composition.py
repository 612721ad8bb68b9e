"""Building one bound from others: an entropy inside a risk bound, for example."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy

from bounds.core.errors import InputError
from bounds.core.evaluate.program import name_of
from bounds.core.notation import KEYWORDS
from bounds.core.parts import Definition
from bounds.core.statement import Statement, defined_names, joined, refuse_shared


def inline(bound: Statement, uses: Mapping[sympy.Symbol, Statement]) -> None:
    """Make each used bound a definition of ``bound``, which inherits its conditions, values and caveats."""
    bound.definitions, bound.free = _unique(bound.definitions), _unique(bound.free)
    bound.assumptions, bound.notes = _unique(bound.assumptions), _unique(bound.notes)
    for symbol, part in reversed(list(uses.items())):
        _refuse_capture(part, bound, also_defined=uses)
        _refuse_capture(bound, part)
        bound.definitions = (Definition(symbol, part.expr), *bound.definitions)
        inherit(bound, part)
    seen = set()
    for symbol, _ in bound.definitions:
        if name_of(symbol) in seen:
            raise InputError(f"{bound.name} has two different definitions of {symbol}")
        seen.add(name_of(symbol))


def inherit(bound: Statement, part: Statement) -> None:
    """Give ``bound`` the definitions, conditions, values and caveats of one of its parts."""
    bound.definitions = _unique([*part.definitions, *bound.definitions])
    bound.assumptions = _unique([*bound.assumptions, *part.assumptions])
    bound.free = _unique([*bound.free, *part.free])
    bound.notes = _unique([*bound.notes, *part.notes])
    bound.example = {**part.example, **bound.example}
    for name in bound.values.keys() & part.values.keys():
        if not np.array_equal(bound.values[name], part.values[name]):
            raise InputError(f"{bound.name} uses bounds that were given different values of {name}")
    bound.setting = part.setting.updated(bound.setting)
    bound.indication = joined(bound.indication, part.indication)
    bound.claim = joined(bound.claim, part.claim)
    if part.constants == "order-only":
        bound.constants, bound.anchor = "order-only", part.anchor
    elif bound.constants == "explicit":
        bound.constants = part.constants


def _refuse_capture(user: Statement, definer: Statement, also_defined: Iterable[sympy.Symbol] = ()) -> None:
    """Refuse a symbol of ``user`` that would silently take a meaning from ``definer``."""
    defined = defined_names(definer) | set(map(name_of, also_defined))
    formulas = [*user.terms.values(), *(expr for _, expr in user.definitions), *user.setting.ties.values()]
    mentioned = {name_of(symbol) for formula in formulas for symbol in formula.free_symbols}
    # Defining an open keyword of the notation table is deliberate: that is how B_x becomes a threshold.
    deliberate = KEYWORDS.keys() - user.values.keys()
    refuse_shared(definer.name, mentioned - defined_names(user) - deliberate, defined)


def _unique(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(items))
