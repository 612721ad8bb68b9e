"""Attention, however it is spelt: a product of queries and keys, masks, a softmax, a product with values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeGuard

import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from empirical.audits.network import steps
from empirical.audits.network.steps import HIDDEN, Attention, Branches, Linear, Step, Weight, identity, run
from empirical.audits.network.token_steps import Gain, Scale, Shift
from empirical.audits.recorded.flow import Flow, FlowOf, shared_steps
from empirical.audits.recorded.pieces import scaled
from empirical.audits.recorded.replay import replay
from empirical.audits.recorded.tape import PRODUCTS, Node, Tape, Unreadable, Value, fixed_number, varies
from empirical.inputs.examples import Examples


def factors(product: Node) -> list[Value]:
    return product.operands[-2:]


def softmax_behind(tape: Tape, ids: Tensor) -> tuple[Node, Tensor]:
    """The node that gave these weights, and their ids there. Setting NaN to 0 is passed over."""
    node = tape.owner(ids)
    if node.name == "where" and varies(node.given["other"]) and not varies(node.given["self"]):
        kept, fill = node.given["other"], node.given["self"]
        test = tape.owner(node.operand_ids(node.given["condition"], ids))
        if test.name == "isnan" and test.given["self"].ids().equal(kept.ids()) and not fill.constant().any():
            return softmax_behind(tape, node.operand_ids(kept, ids))
    return node, ids


def read_attention(tape: Tape, flow_of: FlowOf, weights: Tensor, values: Tensor) -> Flow:
    """Read a product of softmax weights and values as an attention step, which gets its W_O later.

    ``weights`` holds the ids of (heads, queries, keys), and ``values`` those of (heads, keys, dimension).
    """
    softmax, weights = softmax_behind(tape, weights)
    N, H = weights.shape[2], weights.numel() // weights.shape[2] ** 2
    if N == 1:
        raise Unreadable("attends across the examples of a batch, or over one token: is batch_first right?")

    def by_head(whole: Tensor) -> Tensor:
        """With the softmax's axis last. It is counted from the end, since a batch has one more."""
        return whole.movedim(softmax.given["dim"] % len(softmax.shape) - len(softmax.shape), -1)

    # Heads that share their values may come as one tall matrix of weights, with its rows in any order.
    order = weights[..., 0].flatten().argsort()
    groups = order.div(weights.shape[1], rounding_mode="floor")
    whole_rows = weights.reshape(-1, N)[order].flatten().equal(by_head(softmax.own_ids()).flatten())
    if weights.shape[1] % N or not whole_rows or groups.view(H, N).diff().any():
        raise Unreadable("attends with other than one softmax for each token, over the same tokens")
    values = values[groups[::N]]
    product, scale, query_ids, key_ids = _logits(tape, by_head(softmax.given["self"].ids()).reshape(H, N, N))
    q, k, v = (_by_head(tape, flow_of, ids) for ids in (query_ids, key_ids, values))
    if v.turn or scale <= 0:
        raise Unreadable("turns its values, or negates its logits")
    shared = shared_steps(q.flow, k.flow, v.flow)
    if len(shared) == len(q.flow.steps) == len(k.flow.steps) == len(v.flow.steps):
        shared = shared[:-1]
    _, sizes = torch.cat([k.rows, v.rows], 1).unique_consecutive(dim=0, return_counts=True)
    group = int(sizes[0]) if (sizes == sizes[0]).all() else 1
    layer = sum(isinstance(step, Attention) for step in steps.walk(shared))
    query, key, value = (
        _projection(part, shared, every, role, layer)
        for part, every, role in [(q, 1, "q"), (k, group, "k"), (v, group, "v")]
    )
    zeroed = {factor.node for factor in factors(product)}

    def offsets(batch: Examples) -> Tensor:
        """What the logits would be if every query and key were zero."""
        logits = by_head(replay(tape, softmax.given["self"], batch, zeroed))
        return logits.reshape(-1, H, N, N).expand(len(batch), -1, -1, -1)

    turns = (q.turn or torch.clone, k.turn or torch.clone) if q.turn or k.turn else None
    output = identity("o", layer, v.rows.numel())
    attention = Attention(query, key, value, output, H, scale * q.scale * k.scale, offsets, turns)
    places = torch.arange(values.numel()).view(N, H, -1).transpose(0, 1).flatten(0, 1)[order.argsort()]
    places = places.reshape(*weights.shape[:2], -1)
    return Flow((*shared, attention, *scaled(v.scale)), N, v.rows.numel(), places)


def _logits(tape: Tape, ids: Tensor) -> tuple[Node, float, Tensor, Tensor]:
    """Trace logits back through factors and masks to their product: its node, scale, query and key ids."""
    scale, node = 1.0, tape.owner(ids)
    while node.name not in PRODUCTS:
        operands = list(node.given.values())
        logits = next((x for x in operands if varies(x) and x.node.learnt), None)
        others = [x for x in operands if x is not logits and x is not None]
        if any(isinstance(x, Value) and x.node.learnt for x in others):
            raise Unreadable("computes a mask, a factor or a term of its logits from its weights", node)
        number = fixed_number(others[-1]) if others and not isinstance(others[-1], str) else None
        scales = node.name == "mul" or (node.name == "div" and logits is operands[0])
        if logits and scales and number is not None:
            scale = scale * number if node.name == "mul" else scale / number
        elif logits and node.name in ("add", "sub") and number == 1:
            scale = -scale if node.name == "sub" and logits is not operands[0] else scale
            _require_fixed_term(others[0], node)
        elif not (logits and node.name in ("masked_fill", "where", "maximum") and (number or 0) <= HIDDEN):
            raise Unreadable("uses an operation on attention logits that is not known", node)
        ids = node.operand_ids(logits, ids)
        node = tape.owner(ids)
    if len(node.operands) == 3:
        _require_fixed_term(node.operands[0], node)
    left, right = (x.ids().reshape(-1, *x.window[0][-2:]) for x in factors(node))
    own = node.own_ids().view(len(left), left.shape[1], -1)
    group, row, column = torch.unravel_index(ids[:, :, 0] - node.first_id, own.shape)
    _, key_row, key_column = torch.unravel_index(ids[:, 0] - node.first_id, own.shape)
    scale, group = scale * node.given.get("alpha", 1), group[:, :1]
    if own[group[..., None], row[..., None], key_column[:, None]].equal(ids):
        return node, scale, left[group, row], right.mT[group, key_column]
    if own[group[..., None], key_row[:, None], column[..., None]].equal(ids):
        return node, scale, right.mT[group, column], left[group, key_row]
    raise Unreadable("rearranges its attention logits", node)


def _require_fixed_term(term: object, node: Node) -> None:
    """A stored term may have been learnt, unless it only hides keys."""
    if isinstance(term, Value) and not term.varies and term.node.sources:
        is_mask = ((term.constant() == 0) | (term.constant() <= HIDDEN)).all()
        if not is_mask or term.node.learnt:
            raise Unreadable(f"adds the stored tensor {term.node.sources[0]!r} to its logits", node)
    elif isinstance(term, Value) and term.node.learnt:
        raise Unreadable("computes a term of its logits from its weights", node)


@dataclass(frozen=True)
class _ByHead:
    """Queries, keys or values, as ``scale`` times ``turn`` of some of a flow's coordinates."""

    flow: Flow
    rows: Tensor
    """(heads, dimension): those coordinates."""
    scale: float
    turn: steps.Turn | None


def _by_head(tape: Tape, flow_of: FlowOf, ids: Tensor) -> _ByHead:
    H, N, size = ids.shape
    every = torch.arange(ids.numel())
    terms = _terms(tape, every, ids.flatten(), torch.ones(ids.numel(), dtype=torch.float64))
    entry, source, factor = map(torch.cat, zip(*terms, strict=True))
    flow = flow_of(source)
    head, token, coordinate = entry // (N * size), entry // size % N, flow.places % flow.width
    uses = torch.zeros(H, flow.width, dtype=torch.bool).index_put_((head, coordinate), torch.tensor(True))
    if flow.tokens != N or not token.equal(flow.places // flow.width) or (uses.sum(1) != size).any():
        raise Unreadable("attends with vectors that are not each made from one token")
    rows, read = (
        uses.nonzero()[:, 1].view(H, size),
        entry // size * size + uses.cumsum(1)[head, coordinate] - 1,
    )
    if entry.equal(every) and read.equal(every) and (factor == factor[0]).all() and factor[0] > 0:
        return _ByHead(flow, rows, float(factor[0]), None)
    # The bound needs only that no turn lengthens a vector. This limit on their norms is exact for rotations.
    turns = sparse.csr_array((factor.numpy(), (entry.numpy(), read.numpy())), shape=(ids.numel(),) * 2)
    scale = float(abs(turns.T @ turns).sum(1).max()) ** 0.5
    return _ByHead(flow, rows, scale, partial(_turned, turns / scale, N))


def _turned(turns: sparse.csr_array, N: int, vectors: Tensor) -> Tensor:
    whole = functional.pad(vectors, (0, 0, 0, N - vectors.shape[1]))
    return torch.from_numpy(turns @ whole.flatten().numpy()).view_as(whole)[:, : vectors.shape[1]]


def _terms(tape: Tape, entry: Tensor, ids: Tensor, factor: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Each entry as a sum of fixed multiples of earlier ones, which is how rotary positions arrive."""
    while len(ids):
        node = tape.node_of(int(ids.max()))
        own = ids >= node.first_id
        here, local, multiple = entry[own], ids[own], factor[own]
        entry, ids, factor = entry[~own], ids[~own], factor[~own]
        first, second = node.given.get("self"), node.given.get("other")
        if node.name == "mul" and not varies(first):
            first, second = second, first
        fixed = not (isinstance(second, Value) and (second.varies or second.node.learnt))
        parts: list[tuple[Tensor, Any]]
        if (moved := node.moved_ids()) is not None:
            parts = [(moved.take(local - node.first_id), 1)]
        elif node.name == "neg":
            parts = [(node.operand_ids(first, local), -1)]
        elif node.name in ("mul", "div") and fixed and not node.given.get("rounding_mode"):
            by = second.constant() if isinstance(second, Value) else torch.tensor(second, dtype=factor.dtype)
            by = by.double().expand(node.shape).take(local - node.first_id)
            parts = [(node.operand_ids(first, local), by if node.name == "mul" else 1 / by)]
        elif node.name in ("add", "sub") and all(_is_multiple(tape, x) for x in (first, second)):
            sign = node.given["alpha"] * (1 if node.name == "add" else -1)
            parts = [(node.operand_ids(first, local), 1), (node.operand_ids(second, local), sign)]
        else:
            yield here, local, multiple
            continue
        for earlier, times in parts:
            yield from _terms(tape, here, earlier, multiple * times)


def _is_multiple(tape: Tape, operand: object) -> bool:
    return isinstance(operand, Value) and operand.varies and tape.owner(operand.ids()).name in ("mul", "neg")


def _projection(part: _ByHead, shared: tuple[Step, ...], every: int, role: str, layer: int) -> Linear:
    """The part's own steps as one linear map, for every so many heads."""
    own = part.flow.steps[len(shared) :] or (identity(role, layer, part.flow.width),)
    first = next(steps.walk(own), None)
    if not (isinstance(first, Linear) and all(map(_is_affine, own))):
        raise Unreadable("attends with queries, keys and values that are not linear maps of the same tokens")
    if own != (first,):
        # Several steps, such as a matrix and its adapter, are multiplied out.
        basis = functional.pad(torch.eye(first.weight.shape[1], dtype=torch.float64), (0, 0, 0, 1))
        (images,) = run(own, [basis])
        biased = any(isinstance(step, Shift) or getattr(step, "bias", None) for step in steps.walk(own))
        bias = _holding(first.weight, images[-1]) if biased else None
        first = Linear(_holding(first.weight, (images[:-1] - images[-1]).T), bias)
    return first.rows(part.rows[::every].flatten()).labelled(role, layer)


def _holding(weight: Weight, value: Tensor) -> Weight:
    return replace(weight, shape=tuple(value.shape), read=lambda: value)


def _is_affine(step: Step) -> bool:
    if isinstance(step, Branches):
        return not step.multiplied and all(_is_affine(part) for branch in step.branches for part in branch)
    return isinstance(step, Linear | Scale | Gain) or (
        isinstance(step, Shift) and len(step.weight.shape) == 1
    )


def lacks_output(step: Step | None) -> TypeGuard[Attention]:
    return isinstance(step, Attention) and step.o.weight.tensor is None


def side_by_side(heads: list[Attention]) -> Attention:
    """Heads that were computed one by one, from the same tokens, as one layer."""
    forms = {(h.H, h.logit_scale, h.turns, *(x.weight.shape for x in (h.q, h.k, h.v))) for h in heads}
    if len(forms) > 1 or heads[0].turns:
        raise Unreadable("concatenates heads that differ in their sizes, or that are rotary")

    def stacked(weights: list[Weight]) -> Weight:
        return _holding(weights[0], torch.cat([weight.read() for weight in weights]))

    def linear(parts: list[Linear]) -> Linear:
        biases = [part.bias for part in parts if part.bias]
        if len({(part.bias is None, part.weight.tensor is None) for part in parts}) > 1:
            raise Unreadable("concatenates heads of which only some have a bias or a projection")
        return Linear(stacked([part.weight for part in parts]), stacked(biases) if biases else None)

    first, count = heads[0], len(heads)
    return replace(
        first,
        q=linear([head.q for head in heads]),
        k=linear([head.k for head in heads]),
        v=linear([head.v for head in heads]),
        H=count * first.H,
        o=identity("o", first.layer, count * first.o.weight.shape[0]),
        offsets=lambda batch: torch.cat([head.offsets(batch) for head in heads], 1),
    )
