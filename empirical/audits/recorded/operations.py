"""The operations that a module may apply on the way from its input to its output, each turned into steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from empirical.audits.network.steps import Activation, Attention, Embedding, Linear, Norm, main_input
from empirical.audits.network.token_steps import Centre, Gain, Insert, Mean, Scale, Shift
from empirical.audits.recorded import attention, pieces
from empirical.audits.recorded.flow import Flow, Raw, joined
from empirical.audits.recorded.replay import side_of
from empirical.audits.recorded.tape import Node, Tape, Unreadable, Value, fixed_number, varies
from empirical.audits.recorded.weights import Weights
from empirical.inputs.examples import Examples

Stream = Flow | Raw


class Reader:
    """Reads a tape from its output back, so an operation that the output does not need is never met."""

    def __init__(self, tape: Tape, main_input: Node, weights: Weights) -> None:
        self.tape, self.main_input, self.weights = tape, main_input, weights
        self.cut: Tensor | None = None
        """(tokens, width): how an example of floats became tokens, as `Cut.places`."""
        self._streams: dict[Node, Stream] = {}

    def stream(self, ids: Tensor) -> Stream:
        node = self.tape.owner(ids)
        if node not in self._streams:
            try:
                if node.name not in _RULES or node.result or node.given.get("rounding_mode"):
                    raise Unreadable("uses an operation that is not known")
                self._streams[node] = _RULES[node.name](self, node)
            except Unreadable as refusal:
                raise (
                    refusal if refusal.located or not node.line else Unreadable(str(refusal), node)
                ) from None
        whole = self._streams[node]
        return replace(whole, places=whole.places.take(ids - node.first_id))

    def flow(self, ids: Tensor) -> Flow:
        return self.as_tokens(self.stream(ids))

    def as_tokens(self, stream: Stream) -> Flow:
        """The input's tokens are what lies along its last axis when it is first computed with."""
        if isinstance(stream, Flow):
            return stream
        rows = stream.places.reshape(-1, stream.places.shape[-1])
        cut = self.cut = rows if self.cut is None else self.cut
        places = torch.arange(cut.numel())
        if not rows.equal(cut):
            places = torch.full([self.main_input.size], -1).scatter(0, cut.flatten(), places)[rows]
        if (places < 0).any():
            raise Unreadable("reads its input twice, as different tokens")
        steps = tuple(step(cut.shape[1]) for step in stream.waiting)
        return Flow(steps, len(cut), cut.shape[1], places.view(stream.places.shape))


def _input(reader: Reader, node: Node) -> Raw:
    if node is not reader.main_input or not node.dtype.is_floating_point:
        raise Unreadable("computes with whole numbers, or with a second input, other than as ids or a mask")
    return Raw(node.own_ids() - node.first_id)


def _lookup(reader: Reader, node: Node) -> tuple[Value, Tensor] | None:
    """The table and the ids of its indices, if the node looks rows up by the input."""
    if node.name not in ("embedding", "index", "index_select") or node.given.get("dim"):
        return None
    table, *indices = node.operands
    if table.varies or len(indices) != 1 or table.window[0][1:] != node.shape[-1:]:
        return None
    return None if node.name == "index" and not node.given["indices"][0] else (table, indices[0].ids())


def _embedding(reader: Reader, node: Node) -> Flow:
    if (lookup := _lookup(reader, node)) is None:
        return _picked(reader, node)
    table, ids = lookup
    if len(reader.main_input.shape) != 2 or not _is_main_input(reader, ids):
        raise Unreadable("looks up something other than its input's ids, in their order")
    weight = reader.weights.of(table, table.constant().T, "embedding")
    return Flow((Embedding(weight),), ids.numel(), weight.shape[0], node.own_ids() - node.first_id)


def _is_main_input(reader: Reader, ids: Tensor) -> bool:
    return ids.flatten().equal(reader.main_input.own_ids().flatten())


def _picked(reader: Reader, node: Node) -> Flow:
    """Read the choice of one token, at a position that the input gives."""
    indices = list(enumerate(node.given.get("indices", ())))
    axes = [(axis, index) for axis, index in indices if index and node.given["self"].window[0][axis] > 1]
    if len(axes) != 1 or not axes[0][1].varies or axes[0][1].ids().numel() != 1:
        raise Unreadable("indexes by a stored tensor, or picks other than one token")
    axis, index = axes[0]
    position = side_of(reader.tape, index.ids().flatten())
    flow = reader.flow(node.given["self"].ids().movedim(axis, -1))
    recorded = reader.main_input.shape[1]

    def chosen(batch: Examples) -> Tensor:
        last = flow.tokens - 1 - (recorded - main_input(batch).shape[1])
        return functional.one_hot((position(batch)[:, 0].long() % flow.tokens).clamp(max=last), flow.tokens)

    return flow.pooled(Mean(chosen))


def _mean(reader: Reader, node: Node) -> Flow:
    rows = pieces.reduced_ids(node, node.own_ids())
    return reader.flow(rows).pooled(Mean()).then(*pieces.scaled(rows.shape[-1] if node.name == "sum" else 1))


def _product(reader: Reader, node: Node) -> Flow:
    left, right = attention.factors(node)
    first, second = (x.ids() if x.varies else x.constant() for x in (left, right))
    first, second = (x.reshape(-1, *x.shape[-2:]) for x in (first, second))
    both = left.varies and right.varies
    weighs = [both and attention.softmax_behind(reader.tape, x)[0].name in _SOFTMAX for x in (first, second)]
    flipped = weighs[1] or not left.varies
    if flipped:
        left, right, first, second = right, left, second.mT, first.mT
    bias = node.operands[0] if len(node.operands) == 3 else None
    if both and any(weighs) and not bias:
        flow = attention.read_attention(reader.tape, reader.flow, first, second)
        reader.weights.start_layer(next(s for s in flow.steps[::-1] if isinstance(s, Attention)).q.weight)
    elif both or node.given.get("alpha", 1) != 1 or node.given.get("beta", 1) != 1:
        # An operand that cannot be read is the likelier cause, and names itself.
        reader.stream(first)
        raise Unreadable("multiplies two tensors that depend on its input, other than as attention")
    elif len(second) > 1 and right.window[1][0]:
        raise Unreadable("multiplies by other than one stored matrix")
    else:
        flow = _linear(reader, reader.flow(first), right, second[0].T)
    flow = replace(flow, places=(flow.places.mT if flipped else flow.places).reshape(node.shape))
    return _with_constant(reader, flow, bias, bias.constant(), Shift) if bias else flow


def _linear(reader: Reader, flow: Flow, origin: Value, matrix: Tensor) -> Flow:
    flow = flow.by_token()
    if flow.order.diff().ne(1).any():
        matrix = matrix[:, flow.order.argsort()]
    step: Any = Linear(reader.weights.of(origin, matrix))
    last = flow.steps[-1] if flow.steps else None
    if attention.lacks_output(last):
        step = replace(last, o=step.labelled("o", last.layer))
        return flow.mapped((*flow.steps[:-1], step), len(matrix))
    return flow.mapped((*flow.steps, step), len(matrix))


def _convolution(reader: Reader, node: Node) -> Flow:
    """Read a convolution that cuts the input into patches, or whose kernel is a single token."""
    given, weight = node.given, node.given["weight"].constant()
    if any(given["padding"]) or max(given["dilation"]) > 1 or given["groups"] > 1 or given["transposed"]:
        raise Unreadable("convolves with padding, dilation or groups")
    ids, kernel = given["input"].ids(), weight.shape[2:]
    for axis, size in enumerate(kernel):
        ids = ids.unfold(2 + axis, size, given["stride"][axis % len(given["stride"])])
    patches = ids.movedim(1, 1 + len(kernel)).flatten(1 + len(kernel))
    flow = _linear(reader, reader.flow(patches), given["weight"], weight.flatten(1))
    if given["bias"]:
        flow = _with_constant(reader, flow, given["bias"], given["bias"].constant(), Shift)
    return replace(flow, places=flow.places.movedim(-1, 1))


def _layer_norm(reader: Reader, node: Node) -> Flow:
    given = node.given
    if len(given["normalized_shape"]) != 1 or not given["eps"] > 0:
        raise Unreadable("normalises over several axes, or with eps = 0")
    flow = reader.flow(given["input"].ids()).by_token()
    flow = flow.then(Norm(flow.width, given["eps"], centred=True))
    for origin, kind in (given["weight"], Gain), (given["bias"], Shift):
        flow = _with_constant(reader, flow, origin, origin.constant(), kind) if origin else flow
    return flow


def _batch_norm(reader: Reader, node: Node) -> Flow:
    """In evaluation mode it is a gain and a shift for each channel."""
    if node.given["training"]:
        raise Unreadable("normalises by the statistics of the batch")
    weight, bias, mean, variance = (node.given[x] for x in ("weight", "bias", "running_mean", "running_var"))
    gain = (weight.constant() if weight else 1) / (variance.constant().double() + node.given["eps"]).sqrt()
    shift = (bias.constant() if bias else 0) - gain * mean.constant()
    flow = _with_constant(reader, reader.flow(node.given["input"].ids().movedim(1, -1)), variance, gain, Gain)
    flow = _with_constant(reader, flow, mean, shift, Shift)
    return replace(flow, places=flow.places.movedim(-1, 1))


def _activation(reader: Reader, node: Node) -> Stream:
    name = "gelu_tanh" if node.given.get("approximate") == "tanh" else node.name
    return reader.stream(node.given["self"].ids()).then(Activation(name))


def _operands(node: Node) -> tuple[Any, Any]:
    """The two operands of an elementwise operation, as ids where they depend on the input."""
    first, second = node.given["self"], node.given.get("other", -1)
    return tuple(x.ids().expand(node.shape) if varies(x) else x for x in (first, second))


def _add(reader: Reader, node: Node) -> Stream:
    first, second = _operands(node)
    alpha = node.given["alpha"]
    signs = {"add": (1, alpha), "sub": (1, -alpha), "rsub": (-alpha, 1)}[node.name]
    terms = list(zip((first, second), signs, strict=True))
    if not isinstance(first, Tensor) or _side_lookup(reader, first):
        terms.reverse()
    (ids, sign), (other, other_sign) = terms
    stream = reader.stream(ids).then(*pieces.scaled(sign))
    if not isinstance(other, Tensor):
        origin, value = _constant(other)
        adds_nothing = origin is None and not value
        return stream if adds_nothing else _with_constant(reader, stream, origin, value * other_sign, Shift)
    flow, source = reader.as_tokens(stream).settled(), reader.tape.owner(other)
    if lookup := _side_lookup(reader, other):
        table, rows = lookup
        local = flow.spread(other - source.first_id)
        if not local.equal(local[:, :1] // flow.width * flow.width + torch.arange(source.shape[-1])):
            raise Unreadable("joins tensors whose tokens do not line up")
        weight = reader.weights.of(table, other_sign * table.constant().T)
        return flow.then(Shift(weight, side_of(reader.tape, rows.take(local[:, 0] // flow.width))))
    if source.name == "mean" and (sign, other_sign) == (1, -1):
        pieces.require_own_token(
            reader.flow, flow, pieces.reduced_ids(source, source.own_ids()), other - source.first_id
        )
        return flow.then(Centre())
    return joined(flow, reader.flow(other).then(*pieces.scaled(other_sign)), multiplied=False)


def _side_lookup(reader: Reader, ids: Tensor) -> tuple[Value, Tensor] | None:
    """A table that is read by token types, or by positions that skip the padding."""
    lookup = _lookup(reader, reader.tape.owner(ids))
    return None if lookup is None or _is_main_input(reader, lookup[1]) else lookup


def _constant(operand: Any) -> tuple[Value | None, Tensor]:
    if isinstance(operand, Value):
        return operand, operand.constant()
    return None, torch.tensor(operand, dtype=torch.float64)


def _with_constant(reader: Reader, stream: Any, origin: Value | None, value: Tensor, kind: Any) -> Any:
    """Append a step that adds a vector or a table of positions, or multiplies by a vector."""
    role = " bias" if kind is Shift else " gain"
    if isinstance(stream, Raw) and value.numel() == 1:
        made = cache(lambda width: kind(reader.weights.of(origin, value.flatten().repeat(width), role)))
        return replace(stream, waiting=(*stream.waiting, made))
    flow = reader.as_tokens(stream).settled()
    # The shape, and not the values, says whether it is one vector or a table.
    entries = flow.spread(torch.arange(value.numel()).view(value.shape))
    if not (entries == entries[0]).all():
        if kind is Gain:
            raise Unreadable("scales each position differently")
        return flow.then(Shift(reader.weights.of(origin, value.take(entries).T, "positions")))
    vector, last = reader.weights.of(origin, value.take(entries[0]), role), (None, *flow.steps)[-1]
    if kind is Shift and isinstance(last, Linear) and not last.bias:
        return replace(flow, steps=(*flow.steps[:-1], replace(last, bias=vector)))
    return flow.then(kind(vector))


def _multiply(reader: Reader, node: Node) -> Stream:
    first, second = _operands(node)
    power = -1 if node.name == "div" else 1
    if not isinstance(first, Tensor):
        if power < 0:
            raise Unreadable("divides by a tensor that depends on its input")
        first, second = second, first
    if not isinstance(second, Tensor):
        origin, value = _constant(second)
        if origin is None or (value.numel() == 1 and not origin.node.sources):
            return reader.stream(first).then(Scale(float(value) ** power))
        return _with_constant(reader, reader.stream(first), origin, value**power, Gain)
    expression, argument = pieces.formula(reader.tape, node.own_ids())
    steps = None if argument is None else pieces.activation(expression)
    if argument is not None and steps:
        return reader.stream(argument).then(*steps)
    if power < 0 and reader.tape.owner(first).name == "sum":
        return pieces.masked_mean(reader.tape, reader.flow, first, second)
    for tokens, factor in [(first, second), (second, first)][: 1 + (power > 0)]:
        if normalised := pieces.normalised(reader.tape, reader.flow, tokens, factor, power):
            return normalised
    if power < 0:
        raise Unreadable("divides by a tensor that depends on its input")
    return joined(reader.flow(first), reader.flow(second), multiplied=True)


def _square(reader: Reader, node: Node) -> Flow:
    if fixed_number(node.given["exponent"]) != 2:
        raise Unreadable("raises to a power other than 2, outside a norm or a GELU")
    flow = reader.flow(node.given["self"].ids())
    return joined(flow, flow, multiplied=True)


def _cat(reader: Reader, node: Node) -> Flow:
    """Class tokens at either end of the sequence, or heads that were computed one by one."""
    parts, axis = [part for part in node.operands if all(part.window[0])], node.given["dim"] % len(node.shape)
    flows = [reader.flow(part.ids()).by_token() for part in parts if part.varies]
    flow = flows[0]
    if not all(each.in_order() for each in flows):
        raise Unreadable("concatenates tensors that it has rearranged")
    if len(flows) == len(parts) and axis == len(node.shape) - 1:
        heads: list[Any] = [
            each.steps[-1] for each in flows if each.steps and each.steps[:-1] == flow.steps[:-1]
        ]
        if len(heads) < len(flows) or not all(map(attention.lacks_output, heads)):
            raise Unreadable("concatenates features other than the outputs of a layer's heads")
        layer = attention.side_by_side(heads)
        return flow.mapped((*flow.steps[:-1], layer), node.shape[-1])
    if len(flows) > 1 or axis == len(node.shape) - 1 or flow.places.shape[axis] != flow.tokens:
        raise Unreadable("concatenates other than learnt tokens to one sequence")
    place = next(place for place, part in enumerate(parts) if part.varies)
    for part in [*parts[:place][::-1], *parts[place + 1 :]]:
        table = reader.weights.of(part, part.constant().reshape(-1, flow.width).T, "class token")
        flow = flow.then(Insert(table, before=part in parts[:place]))
    return replace(flow, tokens=node.shape[axis], places=node.own_ids() - node.first_id)


_SOFTMAX = ("_softmax", "_safe_softmax")
_RULES: dict[str, Callable[[Reader, Node], Stream]] = {
    "input": _input,
    **dict.fromkeys(["embedding", "index", "index_select"], _embedding),
    **dict.fromkeys(["mm", "addmm", "bmm", "baddbmm"], _product),
    "convolution": _convolution,
    "native_layer_norm": _layer_norm,
    "native_batch_norm": _batch_norm,
    **dict.fromkeys(["relu", "gelu", "silu", "tanh", "sin"], _activation),
    **dict.fromkeys(["add", "sub", "rsub"], _add),
    **dict.fromkeys(["mul", "div", "neg"], _multiply),
    "pow": _square,
    **dict.fromkeys(["mean", "sum"], _mean),
    "cat": _cat,
}
