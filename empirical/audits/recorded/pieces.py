"""Norms, activations and masked means that a module writes out in pieces.

Each is known by its formula, never by trying it on some inputs, so a term that is rarely active shows too.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sympy
import torch
from torch import Tensor

from empirical.audits.network.steps import Activation, Norm, Projection, Step
from empirical.audits.network.token_steps import Centre, Gain, Mean, Scale
from empirical.audits.recorded.flow import Flow, FlowOf
from empirical.audits.recorded.replay import side_of
from empirical.audits.recorded.tape import Node, Tape, Unreadable, fixed_number, varies

X = sympy.Symbol("x", real=True)
RMS = sympy.Symbol("rms", positive=True)
_TANH, _ERF, _SIGMOID = map(sympy.Function, ["Tanh", "Erf", "Sigmoid"])
_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda x, other, alpha: x + alpha * other,
    "sub": lambda x, other, alpha: x - alpha * other,
    "mul": lambda x, other: x * other,
    "div": lambda x, other: x / other,
    "pow": lambda x, exponent: x ** sympy.Rational(exponent),
    "sqrt": sympy.sqrt,
    "rsqrt": lambda x: 1 / sympy.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "clamp_min": sympy.Max,
    "clamp": sympy.Max,
    "tanh": _TANH,
    "erf": _ERF,
    "sigmoid": _SIGMOID,
}
_SIZES = {"mean": 2, "sum": 2, "var": 2, "std": 1, "linalg_vector_norm": 1}
"""The reductions that measure a token, each with its power of the root mean square."""
# Each activation is x·(gate(argument) + offset) / (1 + offset).
_GATED = {
    _TANH: ("gelu_tanh", math.sqrt(2 / math.pi) * (X + 0.044715 * X**3), 1),
    _ERF: ("gelu", X / math.sqrt(2), 1),
    _SIGMOID: ("silu", X, 0),
}


def formula(tape: Tape, ids: Tensor, depth: int = 12) -> tuple[Any, Tensor | None]:
    """These entries as a function of X, and the ids of X. Those are None if there is no single X."""
    leaves: list[Tensor] = []

    def of(ids: Tensor, depth: int) -> Any:
        node = tape.owner(ids)
        operands = [operand for operand in node.given.values() if operand is not None]
        known = node.name in _FORMULAS and not node.given.get("rounding_mode")
        known = known and node.given.get("max") is None and not varies(node.given.get("exponent"))
        if not (known and depth) or any(not varies(x) and fixed_number(x) is None for x in operands):
            leaves.append(ids)
            return X
        return _FORMULAS[node.name](
            *(of(node.operand_ids(x, ids), depth - 1) if varies(x) else fixed_number(x) for x in operands)
        )

    expression = of(ids, depth)
    return expression, leaves[0] if all(torch.equal(leaf, leaves[0]) for leaf in leaves) else None


def activation(expression: Any) -> list[Step] | None:
    """The steps of a·σ(c·x) for GELU or SiLU, if that is what the expression is."""
    gates = list(expression.atoms(sympy.Function))
    if len(gates) != 1 or gates[0].func not in _GATED:
        return None
    (name, argument, offset), gate = _GATED[gates[0].func], sympy.Dummy()
    inner, outer = gates[0].args[0].expand(), expression.xreplace({gates[0]: gate}).expand()
    c, a = inner.coeff(X) / argument.coeff(X), outer.coeff(X * gate)
    if not (c and _close(inner, argument.subs(X, c * X)) and _close(outer, a * X * (gate + offset))):
        return None
    return [*scaled(float(c)), Activation(name), *scaled(float(a * (1 + offset) / c))]


def _close(first: Any, second: Any) -> bool:
    """Whether two polynomials agree, to the digits with which constants such as √(2/π) are written."""
    ours, theirs = first.as_coefficients_dict(), second.expand().as_coefficients_dict()
    return all(math.isclose(ours[term], theirs[term], rel_tol=1e-6) for term in {*ours, *theirs})


def scaled(factor: float) -> list[Step]:
    return [] if math.isclose(factor, 1, rel_tol=1e-7) else [Scale(factor)]


def normalised(tape: Tape, flow_of: FlowOf, tokens: Tensor, factor: Tensor, power: int) -> Flow | None:
    """The tokens times the factor to this power, or None unless that is a function of a sum of squares."""
    expression, ids = formula(tape, factor)
    if ids is None:
        return None
    size = tape.owner(ids)
    if size.name not in _SIZES or size.given.get("ord", 2) != 2:
        return None
    rows: Any = reduced_ids(size, size.own_ids())
    width, centred = rows.shape[-1], size.name in ("var", "std")
    count = width if size.name == "mean" else 1
    if centred:
        count = width - (1 if size.given["correction"] is None else size.given["correction"])
    elif size.name in ("mean", "sum"):
        square, rows = formula(tape, rows, depth=1)
        if rows is None or square != X**2:
            return None
    measured = (math.sqrt(width / count) * RMS) ** _SIZES[size.name]
    flow = flow_of(tokens).settled()
    # A gain may be applied before the division as well as after it.
    gains = [
        step for step in flow.steps[-1:] if isinstance(step, Gain) and step not in flow_of(rows).steps[-1:]
    ]
    flow = replace(flow, steps=flow.steps[: len(flow.steps) - len(gains)])
    require_own_token(flow_of, flow, rows, ids - size.first_id, centred=centred)
    return flow.then(*_normalisation(expression.subs(X, measured) ** -power, width), *gains)


def require_own_token(flow_of: FlowOf, flow: Flow, rows: Tensor, row: Tensor, centred: bool = False) -> None:
    """Refuse a mean or spread, taken over ``rows``, that is applied to another token than its own."""
    source = flow_of(rows).by_token()
    if centred and source.steps[-1:] != (Centre(),):
        source = source.then(Centre())
    same_tokens = (source.places[..., 0].take(row) // flow.width).equal(flow.places // flow.width)
    if source.steps != flow.steps or not same_tokens:
        raise Unreadable("normalises by other than each token's own mean and spread")


def _normalisation(divisor: Any, width: int) -> list[Step]:
    """The steps of x / divisor, for a divisor that is a function of the token's root mean square."""
    a, c, e = (sympy.Wild(name, properties=[lambda x: x.is_number and x.is_positive]) for name in "ace")
    factor, divisor = divisor.as_independent(RMS, as_Add=False)
    if found := (divisor**2).match(a * RMS**2 + e):
        norm = Norm(width, float(found[e] / found[a]))
        return [norm, *scaled(1 / float(factor * sympy.sqrt(found[a])))]
    if found := divisor.match(a * RMS + e):
        norm = Norm(width, float(found[e] / found[a]) ** 2, outside_root=True)
        return [norm, *scaled(1 / float(factor * found[a]))]
    found = sympy.Add(*divisor.args).match(a * RMS + c) if isinstance(divisor, sympy.Max) else None
    if found:
        return [Projection(float(found[c] / found[a]) * width**0.5), *scaled(1 / float(factor * found[c]))]
    raise Unreadable("normalises by an unknown formula, or with eps = 0")


def reduced_ids(node: Node, ids: Tensor) -> Tensor:
    """Of a sum, mean or norm: the entries behind each of these, along a new last axis."""
    whole = node.given["self"].ids()
    axes = list(node.given.get("dim") or range(whole.ndim))
    rows = whole.movedim(axes, list(range(-len(axes), 0))).reshape(math.prod(node.shape), -1)
    return rows[ids - node.first_id]


def masked_mean(tape: Tape, flow_of: FlowOf, total: Tensor, divisor: Tensor) -> Flow:
    """Σ mask·token / Σ mask. The divisor may be larger, by a floor or a small term."""
    refusal = Unreadable("divides a sum by other than the number of tokens that its mask keeps")
    terms = reduced_ids(tape.owner(total), total)
    masked, (expression, count) = tape.owner(terms), formula(tape, divisor)
    zeroes = masked.name == "masked_fill" and fixed_number(masked.given["value"]) == 0
    operands = sorted(filter(varies, masked.operands), key=lambda value: not value.node.learnt)
    floored = isinstance(expression, sympy.Max) and X in expression.args
    large_enough = floored or ((expression - X).is_number and expression - X >= 0)
    if count is None or not large_enough or len(operands) != 2 or not (zeroes or masked.name == "mul"):
        raise refusal
    while (counting := tape.owner(count)).name == "_to_copy":
        count = counting.operand_ids(counting.given["self"], count)
    tokens, mask = (masked.operand_ids(operand, terms) for operand in operands)
    row = mask.reshape(-1, mask.shape[-1])[0]
    if counting.name != "sum" or (mask != row).any():
        raise refusal
    if _mask_behind(tape, mask, negated=zeroes) != _mask_behind(tape, reduced_ids(counting, count)):
        raise refusal
    kept = side_of(tape, row)
    return flow_of(tokens).pooled(Mean(lambda batch: ~kept(batch) if zeroes else kept(batch)))


def _mask_behind(tape: Tape, ids: Tensor, *, negated: bool = False) -> tuple[Any, ...]:
    """A mask's entries without casts and negations, so that two spellings of one mask compare equal."""
    node = tape.owner(ids)
    source = node.given.get("self")
    inverts = node.name in ("bitwise_not", "logical_not") and node.dtype == torch.bool
    if inverts or node.name == "_to_copy":
        return _mask_behind(tape, node.operand_ids(source, ids), negated=negated != inverts)
    other = fixed_number(node.given["other"]) if node.name in ("eq", "ne") else None
    if other is not None:
        return node.operand_ids(source, ids).tolist(), other, negated != (node.name == "eq")
    if node.dtype != torch.bool and node.name != "input":
        raise Unreadable("weights its tokens by other than a mask", node)
    # A mask that is passed in holds 0 and 1, so it says where it differs from 0.
    return ids.tolist(), 0.0, negated
