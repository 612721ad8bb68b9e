"""The checks on an entropy that enters a risk bound, and the making of that bound."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import sympy

from bounds.core import AssumptionError, Bound, InputError, Note
from bounds.core.notation import KEYWORDS
from bounds.core.symbols import D, eps
from bounds.risk._symbols import Lambda, train_excess
from bounds.risk._train_excess import ExcessRiskBound

EXACT_MINIMISER = Note(
    "train_excess = 0 assumes that f* is in the class and that training does at least as well as f*",
    when=sympy.Eq(train_excess, 0, evaluate=False),
)
_EVERY_SCALE = "this entropy has no eps, so it must hold at every scale, as ln(size) does for a finite class"
_RISK_KEYWORDS = {"D", "sigma", "b", "delta", "noise_level", "sample_excess", "train_excess", "offset"}
_RISK_KEYWORDS |= {"kappa", "curvature", "bernstein", "cutoff", "eta", "margin", "margin_error"}
_RISK_KEYWORDS |= {"threshold", "nu", "moment", "moment_bound"}


def from_entropy(
    kind: str,
    entropy: Bound,
    terms: Any,
    *,
    limit: sympy.Symbol | None = None,
    enough: sympy.Expr | None = None,
    loss: str | None = None,
    **parts: Any,
) -> Bound:
    """An upper bound whose terms hold the entropy as Λ. ``parts`` are keywords of `Bound`.

    It is void where the class's outputs may exceed ``limit``, D or B_f, unless that is ``enough`` for any
    outputs. A bound with a ``loss`` is on an excess risk, and takes another bound as ``train_excess``.
    """
    radius_definitions, notes = _range_note(entropy, limit, enough)
    parts["side"], parts["uses"] = "upper", {**parts.get("uses", {}), Lambda: entropy}
    parts["definitions"] = [*radius_definitions, *parts.get("definitions", ())]
    parts["notes"] = [*parts.get("notes", ()), *notes]
    name = f"risk.{kind}[{entropy.name.removeprefix('covering.')}]"
    if loss is None:
        return Bound(name, terms, **parts).replace(example={})
    bound = ExcessRiskBound(name, terms, **parts).replace(example={})
    bound.loss = loss
    return bound


def as_entropy(entropy: Any, *, scalar: bool = True) -> Bound:
    """An upper bound on an entropy, from a Bound, a sympy expression in eps, or a number of nats.

    For a theorem about a ``scalar`` output, a class with several is marked as an indication.
    """
    if not isinstance(entropy, Bound):
        if hasattr(entropy, "entropy"):
            raise InputError('pass the entropy of the architecture, such as net.entropy("rank")')
        entropy = Bound("entropy", entropy, quantity="entropy", side="upper")
    if entropy.quantity != "entropy" or entropy.side not in ("upper", "exact"):
        raise InputError(f"{entropy.name} is not an upper bound on an entropy")
    if "eps" in entropy.values:
        raise InputError(f"{entropy.name} must leave eps open, since a risk bound chooses the scale")
    if entropy.expr.is_number and not entropy.expr >= 0:
        raise InputError(f"an entropy cannot be negative, but it is {entropy.expr}")
    if taken := sorted(_RISK_KEYWORDS & {symbol.name for symbol in _symbols_of(entropy)}):
        raise InputError(
            f"{taken[0]} is a keyword of the risk bounds: give the entropy's symbol another name"
        )
    outputs = outputs_of(entropy)
    if scalar and outputs not in (None, 1):
        reason = f"the theorem is for one output, and the class has {outputs}: see bounds.margin_bound"
        entropy = entropy.as_indication(reason)
    return _made_safe(entropy) if entropy.origin == "user" else entropy


def outputs_of(entropy: Bound) -> Any:
    """How many outputs the class has: a number, a sympy expression, or None if that is not known."""
    outputs = getattr(entropy, "outputs", None)
    given = entropy.values.get(str(outputs))
    return sympy.Integer(given) if isinstance(given, Real) else outputs


def needs_sample(entropy: Bound) -> bool:
    """Whether the cover may be built on the sample, as the (2,1) and vector covers are."""
    return "n" in entropy.accepted


def require_fixed_cover(entropy: Bound, theorem: str) -> None:
    """Refuse a cover that is built on the sample."""
    if needs_sample(entropy):
        raise AssumptionError(
            f"{theorem} needs a cover fixed before the sample, and {entropy.name} depends on the sample: "
            'use the "ball", "rank", "manifold", "schatten" or "entrywise" cover'
        )


def limit_on_scale(entropy: Bound) -> Any:
    """A condition that the entropy puts on eps, or None. An entropy integral needs every scale."""
    conditions = (item.condition for item in entropy.assumptions if item.condition is not None)
    return next((condition for condition in conditions if holds_eps([condition])), None)


def holds_eps(items: Iterable[Any]) -> bool:
    """Whether eps is in any of these formulas or values."""
    return any(symbol.name == eps.name for item in items for symbol in getattr(item, "free_symbols", ()))


def require_every_scale(entropy: Bound) -> None:
    """Refuse an entropy that holds only for some eps."""
    if (condition := limit_on_scale(entropy)) is not None:
        raise InputError(f"{entropy.name} assumes {condition}, but the entropy integral needs every scale")


def _range_note(entropy: Bound, limit: Any, enough: Any) -> tuple[list[Any], list[Note]]:
    """The definitions and the note that void a bound whose ``limit`` the outputs may exceed."""
    radius, definitions = getattr(entropy, "output_radius", None), getattr(entropy, "radius_definitions", ())
    if radius is None or limit is None:
        return [], []
    mentioned = radius.free_symbols.union(*(expr.free_symbols for _, expr in definitions))
    if not mentioned <= _symbols_of(entropy) | {symbol for symbol, _ in definitions}:
        text = f"{limit} could not be checked against the network's output radius, {radius}"
        return [], [Note(text, voids=True)]
    reach, words = (2 * radius, "twice the") if limit == D else (radius, "the")
    text = f"{limit} is below {words} network's output radius: raise it, or end the network with a Projection"
    reach = reach if enough is None else sympy.Min(reach, enough, evaluate=False)
    below = sympy.StrictLessThan(limit, reach, evaluate=False)
    return list(definitions), [Note(text, when=below, voids=True)]


def _made_safe(entropy: Bound) -> Bound:
    """A user's formula, such as ln(1/eps), may turn negative, and the search over eps would find that."""
    stated = sympy.Dummy("Lambda_0")
    steady = "eps" not in entropy.accepted
    if not (steady or entropy.definitions or entropy.values) and _is_nonnegative(entropy.expr):
        return entropy  # as it is, so that chaining can recognise a power of eps
    return Bound(
        entropy.name,
        sympy.Max(stated, 0, evaluate=False),
        uses={stated: entropy},
        notes=[_EVERY_SCALE] if steady else [],
        quantity="entropy",
        side="upper",
    )


def _is_nonnegative(expr: sympy.Expr) -> bool:
    """Evaluation checks a keyword's own range, so what sympy was told of its namesake does not count."""
    known = (symbol for symbol in expr.free_symbols if symbol.name in KEYWORDS)
    return all(symbol == KEYWORDS[symbol.name].symbol for symbol in known) and bool(expr.is_nonnegative)


def filled(bound: Bound, values: dict[str, Any]) -> Bound:
    """The bound with ``values`` given. Without any it stays uncompiled, which keeps the import fast."""
    return bound.given(**values) if values else bound


def _symbols_of(bound: Bound) -> set[sympy.Symbol]:
    formulas = [*bound.terms.values(), *(expr for _, expr in bound.definitions), *bound.values.values()]
    return set().union(*(getattr(formula, "free_symbols", ()) for formula in formulas))
