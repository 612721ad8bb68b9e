"""The sum of two bounds: which labels it has, and how their symbols are kept from clashing."""

import copy
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import sympy

from bounds.core import symbols
from bounds.core.composition import inherit
from bounds.core.errors import InputError
from bounds.core.notation import KEYWORDS, domain_of
from bounds.core.parts import Free, Note
from bounds.core.statement import Setting, Statement, joined
from bounds.core.verbatim import mapped, substituted

_Bound = TypeVar("_Bound", bound=Statement)

MEAN_SQUARE = "output mean square"
_BY_CHANCE = "with probability 1 − δ"
# An excess risk is measured from a best predictor, whose own error or risk can be added to it.
_TOTALS = {("excess risk", "approximation error"): "excess risk", ("excess risk", "risk"): "risk"}


def add(a: Statement, b: Statement, make: Callable[..., _Bound]) -> _Bound:
    """The sum a + b, as a bound built by ``make``."""
    first, second = _kept_apart(a, b)
    name = f"{a.name} + {b.name}"
    total = make(name, first.terms | second.terms, **_labels(a, b))
    total.trivial = _trivial(total, first, second)
    inherit(total, first)
    inherit(total, second)
    total.indication = joined(total.indication, _doubt(a, b))
    return total.given()  # checks the shared values against both parts' assumptions


def _labels(a: Statement, b: Statement) -> dict[str, Any]:
    """The keywords of Bound that describe a + b. A sum that would mean nothing is refused."""

    def refusal(reason: str) -> InputError:
        return InputError(f"{a.name} and {b.name} cannot be added: {reason}")

    pair = (a.quantity, b.quantity)
    quantity = a.quantity if a.quantity == b.quantity else _TOTALS.get(pair) or _TOTALS.get(pair[::-1])
    if quantity is None:
        raise refusal(f"one is about {a.quantity} and the other about {b.quantity}")
    sides, holds = {a.side, b.side} - {"exact"}, {a.holds, b.holds} - {"always"}
    if len(sides) > 1:
        raise refusal(f"one is {a.side} and the other {b.side}")
    if len(holds) > 1:
        raise refusal(f"one holds {a.holds} and the other {b.holds}")
    if a.holds == b.holds == _BY_CHANCE and not all("delta" in part.formula.inputs for part in (a, b)):
        raise refusal("their chances of failing add up, and only the keyword delta can share that out")
    measures = {a.measure, b.measure, MEAN_SQUARE if a.quantity != b.quantity else None} - {None}
    if len(measures) > 1:
        raise refusal("they are measured differently, as " + " and as ".join(sorted(map(str, measures))))

    return {
        "quantity": quantity,
        "side": sides.pop() if sides else "exact",
        "holds": holds.pop() if holds else "always",
        "measure": (a.measure or b.measure) if a.quantity == b.quantity else None,
    }


def _trivial(total: Statement, *parts: Statement) -> sympy.Expr | None:
    """The level at which the sum is vacuous: the strictest of those of its parts."""
    levels = {part.trivial for part in parts if part.quantity == total.quantity} - {None}
    strictest = sympy.Max if total.side == "lower" else sympy.Min
    return strictest(*levels, evaluate=False) if len(levels) > 1 else next(iter(levels), None)


def _doubt(a: Statement, b: Statement) -> str | None:
    """Why a + b is no guarantee although both are, if there is such a reason."""
    for risk, error in ((a, b), (b, a)):
        if "train_excess" in risk.accepted and error.quantity == "approximation error":
            return f"the proof of {risk.name} needs {error.name} passed as train_excess, not added"
    return None


def _kept_apart(a: Statement, b: Statement) -> tuple[Statement, Statement]:
    """Rename the definitions, free parameters and terms that clash. Keywords stay shared."""
    b = _renamed(b, a)
    a = _renamed(a, b)
    if a.holds == b.holds == _BY_CHANCE:
        a, b = (_replaced(part, {"delta": symbols.delta / 2}) for part in (a, b))
        a.notes += (Note("each part of the sum may fail, so each is taken at delta/2"),)
    taken: set[str] = set()
    for part in (a, b):
        terms = {part.name: part.expr} if list(part.terms) == ["value"] else part.terms
        part.terms = {_fresh(name, taken, " "): term for name, term in terms.items()}
    return a, b


def _renamed(part: Statement, other: Statement) -> Statement:
    """A copy of ``part`` in which what it defines or chooses has names that ``other`` does not use."""
    own = [symbol for symbol, _ in part.definitions] + [parameter.symbol for parameter in part.free]
    own += [symbols.constant] if "constant" in part.values else []  # it says nothing of the other's
    theirs = _names(other)
    taken, new = theirs | _names(part) | KEYWORDS.keys(), {}
    for symbol in own:
        if symbol.name in theirs:
            whole = {"integer": True} if domain_of(symbol).whole else {}
            new[symbol.name] = sympy.Symbol(_fresh(symbol.name, taken, "_"), **symbol.assumptions0 | whole)
    part = copy.copy(part)
    part.free = tuple(_with_its_limit(free) if free.symbol.name in new else free for free in part.free)
    part = _replaced(part, new)
    part.setting = Setting(
        *({new[key].name if key in new else key: x for key, x in kind.items()} for kind in part.setting)
    )
    return part


def _replaced(part: Statement, by_name: dict[str, sympy.Expr]) -> Statement:
    part = copy.copy(part)
    part.__dict__.pop("formula", None)
    vars(part).update(mapped(vars(part), lambda expr: substituted(expr, by_name)))
    return part


def _with_its_limit(free: Free) -> Free:
    """Make a free parameter's range explicit, since a renamed keyword loses its own."""
    domain = domain_of(free.symbol)
    low = domain.low if free.low is None and domain.low > 0 else free.low
    return Free(free.symbol, low, domain.high if free.high is None and domain.high == 1 else free.high)


def _names(part: Statement) -> set[str]:
    return {*part.formula.program.symbols, *part.values, *(symbol.name for symbol, _ in part.definitions)}


def _fresh(name: str, taken: set[str], separator: str) -> str:
    numbered = (f"{name}{separator}{number}" for number in itertools.count(2))
    name = next(choice for choice in itertools.chain([name], numbered) if choice not in taken)
    taken.add(name)
    return name
