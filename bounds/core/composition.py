"""Building one bound from others: an entropy inside a risk bound, for example."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from bounds.core.errors import InputError
from bounds.core.parts import Definition
from bounds.core.program import name_of

if TYPE_CHECKING:
    from bounds.core.bound import Bound


def inline(bound: Bound, uses: Mapping[sympy.Symbol, Bound]) -> None:
    """Make each used bound a definition of ``bound``, which inherits its conditions, values and caveats."""
    for symbol, part in reversed(list(uses.items())):
        bound.definitions = (*part.definitions, Definition(symbol, part.expr), *bound.definitions)
        bound.assumptions = (*bound.assumptions, *part.assumptions)
        bound.free = (*bound.free, *part.free)
        bound.notes = (*bound.notes, *part.notes)
        bound.example = {**part.example, **bound.example}
        for name in bound._given.keys() & part._given.keys():
            if not np.array_equal(bound._given[name], part._given[name]):
                raise InputError(f"{bound.name} uses bounds that were given different values of {name}")
        bound._given = {**part._given, **bound._given}
        bound._numbers = {**part._numbers, **bound._numbers}
        bound.indication = bound.indication or part.indication
        if part.constants == "order-only":
            bound.constants, bound.anchor = "order-only", part.anchor
    bound.assumptions, bound.free, bound.notes = (
        _unique(bound.assumptions),
        _unique(bound.free),
        _unique(bound.notes),
    )
    bound.definitions = _unique(bound.definitions)
    seen = set()
    for symbol, _ in bound.definitions:
        if name_of(symbol) in seen:
            raise InputError(f"{bound.name} has two different definitions of {symbol}")
        seen.add(name_of(symbol))


def _unique(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(items))
