"""The operations that a traced module may use, each turned into steps."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from empirical.audits.network import steps
from empirical.audits.network.steps import Step, Weight
from empirical.audits.network.token_steps import Gain, Insert, Mean, Scale, Shift
from empirical.audits.recorded.flow import BATCH, Flow, joined
from empirical.audits.recorded.graph import Unreadable
from empirical.audits.recorded.inputs import Input, Raw
from empirical.audits.recorded.weights import Constant, Weights

Stream = Flow | Raw


@dataclass(frozen=True)
class Linked:
    """Logits after a softmax or a sigmoid, which may only be the module's output."""

    logits: Flow
    link: Callable[[Tensor], Tensor]


class Operations:
    """Has one public method for each operation, with the name and the parameters that torch gives it."""

    def __init__(self, source: Input, weights: Weights) -> None:
        self._flow, self._source, self._weights = source.flow, source, weights

    def linear(self, input: Stream, weight: Constant, bias: Constant | None = None) -> Flow:
        step = self._weights.linear(weight, bias)
        return self._flow(input).by_token().mapped(step, step.weight.shape[0])

    def conv2d(
        self, input: Stream, weight: Constant, bias: Any = None, stride: Any = 1, padding: Any = 0, *rest: Any
    ) -> Flow:
        """A convolution that cuts the input into patches, or one whose kernel is a single token."""
        kernel, plain = weight.value.shape[2:], all(torch.tensor(option).eq(1).all() for option in rest)
        if not plain or isinstance(padding, str) or torch.tensor(padding).any():
            raise Unreadable("convolves with padding, dilation or groups")
        places, strides = input.places, torch.tensor(stride).expand(len(kernel)).tolist()
        for axis, (size, step) in enumerate(zip(kernel, strides, strict=True), start=2):
            places = places.unfold(axis, size, step)
        patches = replace(input, places=places.movedim(1, 1 + len(kernel)).flatten(1 + len(kernel)))
        output = self.linear(patches, replace(weight, value=weight.value.flatten(1)), bias)
        return replace(output, places=output.places.movedim(-1, 1))

    conv1d = conv2d

    def embedding(
        self,
        input: Stream,
        weight: Constant,
        padding_idx: Any = None,
        max_norm: Any = None,
        *_: Any,
        **__: Any,
    ) -> Flow:
        if max_norm is not None:
            raise Unreadable("renormalises an embedding, with max_norm")
        table = self._weights.of(weight, weight.value.T, "embedding")
        return self._source.ids(input).mapped(steps.Embedding(table), table.shape[0])

    def layer_norm(
        self, input: Stream, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
    ) -> Flow:
        return self._norm(input, normalized_shape, weight, bias, eps, centred=True)

    def rms_norm(
        self, input: Stream, normalized_shape: Any, weight: Any = None, eps: float | None = None
    ) -> Flow:
        default = torch.finfo(self._weights.precision).eps
        return self._norm(
            input, normalized_shape, weight, None, default if eps is None else eps, centred=False
        )

    def _norm(self, input: Stream, shape: Any, gain: Any, bias: Any, eps: float, *, centred: bool) -> Flow:
        if len(shape) != 1 or not eps > 0:
            raise Unreadable("normalises over several axes, or with eps = 0")
        flow, vector = self._flow(input).by_token(), self._weights.vector
        return flow.then(steps.Norm(flow.width, vector(gain, " gain"), vector(bias, " bias"), centred, eps))

    def multi_head_attention_forward(self, *arguments: Any, **keywords: Any) -> tuple[Flow, None]:
        bound = inspect.signature(functional.multi_head_attention_forward).bind(*arguments, **keywords)
        given = {
            name: value for name, value in bound.arguments.items() if value is not None and value is not False
        }
        unread = "bias_k add_zero_attn key_padding_mask use_separate_proj_weight static_k static_v".split()  # noqa: SIM905
        if option := next((name for name in unread if name in given), None):
            raise Unreadable(f"attends with {option}")
        query, key, value = (self._flow(given[name]).by_token() for name in ("query", "key", "value"))
        if not all(
            other.steps == query.steps and torch.equal(other.places, query.places) for other in (key, value)
        ):
            raise Unreadable("attends with queries, keys and values from different tokens")
        # The function takes (tokens, examples, width).
        if (
            query.places.shape[:-1] != (query.tokens, BATCH)
            or not replace(query, places=query.places.transpose(0, 1)).in_order()
        ):
            raise Unreadable("attends across the examples of a batch: is batch_first right?")
        H = given["num_heads"]
        q, k, v, o = self._weights.attention(
            given["in_proj_weight"],
            given.get("in_proj_bias"),
            given["out_proj_weight"],
            given.get("out_proj_bias"),
        )
        attention = steps.Attention(
            *(q, k, v, o),
            H=H,
            key_heads=H,
            value_heads=H,
            logit_scale=(query.width // H) ** -0.5,
            causal=_is_causal(given.get("attn_mask")),
        )
        if "attn_mask" in given:
            self._weights.note(given["attn_mask"])
        return query.then(attention), None

    def dropout(self, input: Stream, *_: Any, **__: Any) -> Stream:
        """A module that is random in evaluation mode was refused before it was traced."""
        return input

    dropout1d = dropout2d = alpha_dropout = dropout

    def relu(self, input: Stream, inplace: bool = False) -> Stream:
        return input.then(steps.Activation("relu"))

    def silu(self, input: Stream, inplace: bool = False) -> Stream:
        return input.then(steps.Activation("silu"))

    def gelu(self, input: Stream, approximate: str = "none") -> Stream:
        return input.then(steps.Activation("gelu" if approximate == "none" else "gelu_tanh"))

    def tanh(self, input: Stream) -> Stream:
        return input.then(steps.Activation("tanh"))

    def sin(self, input: Stream) -> Stream:
        return input.then(steps.Activation("sin"))

    def softmax(self, input: Stream, dim: int, **_: Any) -> Linked:
        return self._linked(input, dim, partial(torch.softmax, dim=-1))

    def log_softmax(self, input: Stream, dim: int, **_: Any) -> Linked:
        return self._linked(input, dim, partial(torch.log_softmax, dim=-1))

    def sigmoid(self, input: Stream) -> Linked:
        return Linked(self._flow(input), torch.sigmoid)

    def _linked(self, input: Stream, dim: int, link: Callable[[Tensor], Tensor]) -> Linked:
        flow = self._flow(input)
        replace(flow, places=flow.places.movedim(dim, -1)).by_token()
        return Linked(flow, link)

    def add(self, input: Any, other: Any, *, alpha: float = 1) -> Stream:
        stream, term = _stream_first(input, other if alpha == 1 else self.mul(other, alpha))
        if isinstance(term, Stream):
            return joined(self._flow(stream), self._flow(term), multiplied=False)
        return self._with_constant(stream, term, Shift, tables=True)

    def sub(self, input: Any, other: Any, *, alpha: float = 1) -> Stream:
        return self.add(input, other, alpha=-alpha)

    def neg(self, input: Stream) -> Stream:
        return self.mul(input, -1)

    def mul(self, input: Any, other: Any) -> Any:
        stream, factor = _stream_first(input, other)
        if isinstance(stream, Constant):
            return replace(stream, value=stream.value * factor)
        if not isinstance(stream, Stream):
            return stream * factor
        if isinstance(factor, Stream):
            return joined(self._flow(stream), self._flow(factor), multiplied=True)
        if isinstance(factor, Constant):
            return self._with_constant(stream, factor, Gain, tables=False)
        return stream.then(Scale(float(factor)))

    def div(self, input: Stream, other: Any) -> Stream:
        if isinstance(other, Stream):
            raise Unreadable("divides by a tensor that depends on its input")
        return self.mul(
            input, replace(other, value=1 / other.value) if isinstance(other, Constant) else 1 / other
        )

    truediv = div

    def matmul(self, input: Any, other: Any) -> Flow:
        if not isinstance(other, Constant) or other.value.ndim != 2:
            raise Unreadable("multiplies by other than one stored matrix, as attention written by hand does")
        return self.linear(input, replace(other, value=other.value.T))

    def _with_constant(
        self, stream: Stream, constant: Any, kind: Callable[[Weight], Step], *, tables: bool
    ) -> Stream:
        if not isinstance(constant, Constant):
            constant = Constant(torch.tensor(float(constant), dtype=torch.float64), ())
        if constant.value.numel() == 1:
            return stream.then_at_width(
                lambda width: kind(self._weights.of(constant, constant.value.flatten().repeat(width)))
            )
        flow = self._flow(stream).settled()
        values = _same_for_each_example(flow.spread(constant.value))
        # The shape, and not the values, says whether it is one vector or a table.
        entries = flow.spread(torch.arange(constant.value.numel()).view(constant.value.shape))[0]
        if (entries == entries[0]).all():
            return flow.then(kind(self._weights.of(constant, values[0])))
        if not tables:
            raise Unreadable("scales each position differently")
        return flow.then(kind(self._weights.of(constant, values.T, "positions")))

    def cat(self, tensors: Any, dim: int = 0, *, axis: int = 0) -> Flow:
        """Class tokens, joined to the sequence at either end."""
        dim = dim or axis
        streams = [place for place, part in enumerate(tensors) if isinstance(part, Stream)]
        if len(streams) > 1:
            raise Unreadable("concatenates several tensors that depend on its input")
        flow = self._flow(tensors[streams[0]]).by_token()
        for part, before in [
            *((part, True) for part in tensors[: streams[0]][::-1]),
            *((part, False) for part in tensors[streams[0] + 1 :]),
        ]:
            if (
                flow.places.ndim != 3
                or not replace(flow, places=flow.places.movedim(dim, 1)).in_order()
                or flow.places.shape[dim] != flow.tokens
            ):
                raise Unreadable("concatenates along an axis other than that of the tokens")
            added = _same_for_each_example(part.value.movedim(dim, 1))
            step, tokens = (
                Insert(self._weights.of(part, added.T, "class token"), before),
                flow.tokens + len(added),
            )
            places = torch.arange(BATCH * tokens * flow.width).view(BATCH, tokens, -1).movedim(1, dim)
            flow = Flow((*flow.steps, step), tokens, flow.width, places)
        return flow

    concat = concatenate = cat

    def mean(self, input: Stream, dim: Any = None, keepdim: bool = False, *, axis: Any = None) -> Flow:
        flow, dim = self._flow(input).settled(), axis if dim is None else dim
        firsts, lasts = flow.places.amin(dim or 0, keepdim), flow.places.amax(dim or 0, keepdim)
        example, token, coordinate = torch.unravel_index(firsts, (BATCH, flow.tokens, flow.width))
        over_tokens = (
            firsts.numel() == BATCH * flow.width and (lasts - firsts == (flow.tokens - 1) * flow.width).all()
        )
        if dim is None or token.any() or not over_tokens:
            raise Unreadable("averages over an axis other than that of the tokens")
        return Flow((*flow.steps, Mean()), 1, flow.width, example * flow.width + coordinate)

    def sum(self, input: Stream, *arguments: Any, **keywords: Any) -> Flow:
        return self.mean(input, *arguments, **keywords).then(Scale(self._flow(input).settled().tokens))

    def adaptive_avg_pool1d(self, input: Stream, output_size: Any) -> Flow:
        if math.prod(torch.tensor(output_size).flatten().tolist()) != 1:
            raise Unreadable("pools to more than one token")
        return self.mean(input, -1, keepdim=True)


def _stream_first(first: Any, second: Any) -> tuple[Any, Any]:
    return (
        (second, first) if isinstance(second, Stream) and not isinstance(first, Stream) else (first, second)
    )


def _same_for_each_example(values: Tensor) -> Tensor:
    if not (values == values[0]).all():
        raise Unreadable(
            "adds a constant that depends on an example's place in the batch: is batch_first right?"
        )
    return values[0]


def _is_causal(mask: Any) -> bool:
    if mask is None:
        return False
    if isinstance(mask, Constant):
        hidden = mask.value if mask.value.dtype == torch.bool else mask.value == -math.inf
        if not mask.value[~hidden].any():
            for causal in True, False:
                if (hidden == (torch.ones_like(hidden).triu(1) & causal)).all():
                    return causal
    raise Unreadable("attends under a mask other than the causal one")
