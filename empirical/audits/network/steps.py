"""A forward pass, rebuilt in float64 from the very matrices whose norms are reported.

A step maps a list of sequences, each of shape (N, width), to another. It reads its weights when it runs
and keeps none, so only one step's weights are in memory at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from empirical.inputs.examples import Examples

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sin": torch.sin,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}

Side = Callable[[Examples], Tensor]
"""Gives a mask or ids for each example of a batch, from its inputs alone."""
Turn = Callable[[Tensor], Tensor]
"""Rotates (H, N, m_h) queries or keys, by fixed angles that depend on the position."""
Projected = tuple[Tensor, Tensor, Tensor, Tensor]
"""A sequence's queries, keys and values as (H, N, dimension), and the offsets of its logits."""

HIDDEN = -1e4
"""A term in the logits that is this low hides its key."""
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Weight:
    """A matrix as (out, in), or a vector, that has not been read yet."""

    role: str
    layer: int | None
    tensor: str | None
    """None for an identity that stands in for a projection which the model lacks."""
    shape: tuple[int, ...]
    read: Callable[[], Tensor]
    """Gives it in the stored precision."""

    @property
    def label(self) -> str:
        return self.role if self.layer is None else f"layer {self.layer} {self.role}"


@dataclass(frozen=True)
class Context:
    """What steps may need beside their sequences."""

    batches: Sequence[Examples]
    """The inputs from which the sequences came."""
    watch: Callable[["Attention", Tensor, Iterator[Projected]], None] | None = None
    """Is shown each attention step, with its W_O by head and its projections of each sequence."""

    def each(self, side: Side) -> Iterator[Tensor]:
        return (own for batch in self.batches for own in side(batch))

    def sequences(self) -> list[Tensor]:
        """Each example's main input, as the first step takes it."""
        return [x.cpu().double() if x.is_floating_point() else x.cpu().long() for x in self.each(main_input)]


def alone(sequence: Tensor) -> Examples:
    return Examples((sequence[None],), {}, torch.empty(1, 0))


def main_input(batch: Examples) -> Tensor:
    """The ids, vectors or images, as opposed to their masks."""
    names = sorted(
        batch.named_inputs, key=lambda name: (name not in ("input_ids", "pixel_values"), "mask" in name)
    )
    return batch.inputs[0] if batch.inputs else batch.named_inputs[names[0]]


class Step(Protocol):
    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]: ...


def run(steps: Sequence[Step], sequences: list[Tensor], context: Context | None = None) -> list[Tensor]:
    """With no context, the sequences are the model's only input."""
    context = context or Context(list(map(alone, sequences)))
    for step in steps:
        sequences = step(sequences, context)
    return sequences


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Every step that holds no others, from input to output."""
    for step in steps:
        if isinstance(step, Branches):
            for branch in step.branches:
                yield from walk(branch)
        else:
            yield step


def weights_of(step: Step) -> Iterator[Weight]:
    for part in vars(step).values():
        if isinstance(part, Linear):
            yield from weights_of(part)
        elif isinstance(part, Weight) and part.tensor is not None:
            yield part


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Weight
    bias: Weight | None = None

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        tokens = torch.cat(sequences)
        output = torch.cat([tokens @ rows.double().T for rows in self.weight.read().split(_ROWS_AT_ONCE)], 1)
        if self.bias:
            output += self.bias.read()
        return list(output.split([len(x) for x in sequences]))

    def rows(self, kept: Tensor) -> "Linear":
        """The map to these coordinates alone."""

        def of(whole: Weight) -> Weight:
            return replace(whole, shape=(len(kept), *whole.shape[1:]), read=lambda: whole.read()[kept])

        return Linear(of(self.weight), self.bias and of(self.bias))

    def labelled(self, role: str, layer: int | None) -> "Linear":
        bias = self.bias and replace(self.bias, role=f"{role} bias", layer=layer)
        return Linear(replace(self.weight, role=role, layer=layer), bias)


def identity(role: str, layer: int | None, width: int) -> Linear:
    """Stands in for a projection that the model lacks."""
    return Linear(Weight(role, layer, None, (width, width), lambda: torch.eye(width, dtype=torch.float64)))


@dataclass(frozen=True, eq=False)
class Embedding:
    """Token ids to vectors. The table holds one column per token."""

    weight: Weight

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        return list(self.weight.read().T[torch.cat(sequences)].double().split([len(x) for x in sequences]))


@dataclass(frozen=True)
class Norm:
    """Layer norm if ``centred``, RMS norm otherwise. A gain and a bias are steps of their own."""

    width: int
    epsilon: float
    centred: bool = False
    outside_root: bool = False
    """Whether √epsilon is added after the square root. That only enlarges the divisor."""

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        if self.centred:
            sequences = [x - x.mean(1, keepdim=True) for x in sequences]
        inside, outside = (0, self.epsilon**0.5) if self.outside_root else (self.epsilon, 0)
        return [x / ((x.square().mean(1, True) + inside).sqrt() + outside) for x in sequences]


@dataclass(frozen=True, eq=False)
class Activation:
    name: str

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        return [ACTIVATIONS[self.name](x) for x in sequences]


@dataclass(frozen=True)
class Projection:
    radius: float

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        return [x / (x.norm(dim=1, keepdim=True) / self.radius).clamp(min=1) for x in sequences]


@dataclass(frozen=True, eq=False)
class Branches:
    """Lists of steps that read the same input. An empty one passes it on, which makes a residual."""

    branches: tuple[tuple[Step, ...], ...]
    multiplied: bool = False

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        join = torch.prod if self.multiplied else torch.sum
        outputs = [run(branch, sequences, context) for branch in self.branches]
        return [join(torch.stack(parts), 0) for parts in zip(*outputs, strict=True)]


@dataclass(frozen=True, eq=False)
class Attention:
    """Several heads may share their keys or values, which the shapes show."""

    q: Linear
    k: Linear
    v: Linear
    o: Linear
    H: int
    logit_scale: float
    offsets: Side
    """What masks and fixed biases add to the logits, as (H or 1, queries, keys) for each example."""
    turns: tuple[Turn, Turn] | None = None
    """For rotary positions: that of the queries, and that of the keys."""

    @property
    def layer(self) -> int | None:
        return self.q.weight.layer

    @property
    def biased(self) -> bool:
        return any(part.bias for part in (self.q, self.k, self.v))

    def weights(self) -> dict[str, Tensor]:
        """The matrices q, k, v and o as (H, out, in) in float64, with shared ones repeated for each head.

        If any of the first three has a bias, each has a last column for it, which meets a constant 1.
        """

        def by_head(part: Linear, size: int) -> Tensor:
            matrix = part.weight.read().double()
            if self.biased:
                bias = part.bias.read().double() if part.bias else matrix.new_zeros(len(matrix))
                matrix = torch.column_stack([matrix, bias])
            return matrix.unflatten(0, (-1, size)).repeat_interleave(self.H * size // len(matrix), 0)

        o = self.o.weight.read().double().unflatten(1, (self.H, -1)).transpose(0, 1)
        q = by_head(self.q, self.q.weight.shape[0] // self.H)
        return {"q": q, "k": by_head(self.k, q.shape[1]), "v": by_head(self.v, o.shape[2]), "o": o}

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        weights, bias = self.weights(), self.o.bias.read() if self.o.bias else 0

        def projected() -> Iterator[Projected]:
            """A logit is a query times a key, with no factor."""
            for x, offsets in zip(sequences, context.each(self.offsets), strict=True):
                tokens = functional.pad(x, (0, 1), value=1) if self.biased else x
                queries, keys, values = (tokens @ weights[role].mT for role in "qkv")
                if self.turns:
                    queries, keys = self.turns[0](queries), self.turns[1](keys)
                yield self.logit_scale * queries, keys, values, offsets[:, : len(x), : len(x)]

        if context.watch:
            context.watch(self, weights["o"], projected())
        outputs = []
        for queries, keys, values, offsets in projected():
            # A query that sees no key gets no weights, as in torch's own attention.
            attention = ((queries @ keys.mT) * (offsets > HIDDEN) + offsets).softmax(2).nan_to_num(0)
            outputs.append(torch.einsum("hod,hnd->no", weights["o"], attention @ values) + bias)
        return outputs


class OfHead(NamedTuple):
    """One of a head's matrices.

    Bounds cover Q = logit_scale·W_Kᵀ W_Q and V = W_O W_V, with their biases, or q, k, v and o if the head is
    rotary. "plain Q" and "plain V" are without biases, and are only reported.
    """

    attention: Attention
    head: int
    role: str

    @property
    def label(self) -> str:
        where = "" if self.attention.layer is None else f"layer {self.attention.layer} "
        return f"{where}head {self.head} {self.role}"
