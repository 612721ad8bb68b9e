"""A forward pass, rebuilt in float64 from the very matrices whose norms are reported.

A step maps a list of sequences, each of shape (N, width), to another. It reads its weights when it runs
and keeps none, so only one step's weights are in memory at a time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from empirical.audits.saved.settings import ACTIVATIONS

Watch = Callable[["Attention", "HeadWeights", list[Tensor]], None]
"""Is shown each attention step, its weights and its input."""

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


class Step(Protocol):
    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]: ...


def run(steps: Sequence[Step], sequences: list[Tensor], watch: Watch | None = None) -> list[Tensor]:
    for step in steps:
        sequences = step(sequences, watch)
    return sequences


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Every step that holds no others, from input to output."""
    for step in steps:
        if isinstance(step, Branches):
            for branch in step.branches:
                yield from walk(branch)
        else:
            yield step


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Weight
    bias: Weight | None = None

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        tokens = torch.cat(sequences)
        output = torch.cat([tokens @ rows.double().T for rows in self.weight.read().split(_ROWS_AT_ONCE)], 1)
        if self.bias:
            output += self.bias.read()
        return list(output.split([len(x) for x in sequences]))


@dataclass(frozen=True, eq=False)
class Embedding:
    """Token ids to vectors. The tables hold one column per token, position and token type."""

    tokens: Weight
    positions: Weight | None = None
    types: Weight | None = None
    padding: int | None = None
    """RoBERTa counts positions from after this id, and does not count the padding token."""

    @property
    def longest(self) -> int | None:
        skipped = 0 if self.padding is None else self.padding + 1
        return self.positions.shape[1] - skipped if self.positions else None

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        output = self.tokens.read().T[torch.cat(sequences)].double()
        if self.positions:
            output += self.positions.read().T[torch.cat([self._places(ids) for ids in sequences])]
        if self.types:
            output += self.types.read()[:, 0]
        return list(output.split([len(ids) for ids in sequences]))

    def _places(self, ids: Tensor) -> Tensor:
        if self.padding is None:
            return torch.arange(len(ids))
        counted = ids != self.padding
        return counted.cumsum(0) * counted + self.padding


@dataclass(frozen=True, eq=False)
class Patches:
    """An image (channels, height, width) to one token per patch, after a class token."""

    projection: Linear
    patch: tuple[int, ...]
    """(channels, height, width) of one patch."""
    class_token: Weight
    positions: Weight

    def cut(self, image: Tensor) -> Tensor:
        return functional.unfold(image, self.patch[1:], stride=self.patch[1:]).T

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        first, positions = self.class_token.read().double()[None], self.positions.read().T
        projected = self.projection([self.cut(image) for image in sequences], watch)
        return [torch.cat([first, x]) + positions for x in projected]


@dataclass(frozen=True, eq=False)
class Norm:
    """Layer norm if ``centred``, RMS norm otherwise."""

    width: int
    gain: Weight | None
    bias: Weight | None
    centred: bool
    epsilon: float

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        gain, bias = self.gain.read() if self.gain else 1, self.bias.read() if self.bias else 0
        if self.centred:
            sequences = [x - x.mean(1, keepdim=True) for x in sequences]
        return [x / (x.square().mean(1, keepdim=True) + self.epsilon).sqrt() * gain + bias for x in sequences]


@dataclass(frozen=True, eq=False)
class Activation:
    name: str

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        return [ACTIVATIONS[self.name](x) for x in sequences]


@dataclass(frozen=True, eq=False)
class Projection:
    radius: float

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        return [x / (x.norm(dim=1, keepdim=True) / self.radius).clamp(min=1) for x in sequences]


@dataclass(frozen=True, eq=False)
class Branches:
    """Lists of steps that read the same input. An empty one passes it on, which makes a residual."""

    branches: tuple[tuple[Step, ...], ...]
    multiplied: bool = False

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        join = torch.prod if self.multiplied else torch.sum
        outputs = [run(branch, sequences, watch) for branch in self.branches]
        return [join(torch.stack(parts), 0) for parts in zip(*outputs, strict=True)]


@dataclass(frozen=True)
class HeadWeights:
    """One layer's projections by head, in float64, with shared keys and values repeated for each head.

    If any of the first three has a bias, each has a last column for it, which meets a constant 1.
    """

    query: Tensor
    """(H, m_h, width)"""
    key: Tensor
    """(H, m_h, width)"""
    value: Tensor
    """(H, value dimension, width)"""
    output: Tensor
    """(H, out, value dimension)"""


@dataclass(frozen=True, eq=False)
class Attention:
    q: Linear
    k: Linear
    v: Linear
    o: Linear
    H: int
    key_heads: int
    value_heads: int
    logit_scale: float
    causal: bool
    window: int | None = None
    """A query sees no key that is this far behind it, or further."""
    frequencies: Tensor | None = None
    """For rotary positions: coordinates j and j + m_h/2 turn together by this angle per position."""

    @property
    def layer(self) -> int | None:
        return self.q.weight.layer

    @property
    def biased(self) -> bool:
        return any(part.bias for part in (self.q, self.k, self.v))

    def weights(self) -> HeadWeights:
        def by_head(part: Linear, heads: int) -> Tensor:
            matrix = part.weight.read().double()
            if self.biased:
                bias = part.bias.read().double() if part.bias else matrix.new_zeros(len(matrix))
                matrix = torch.column_stack([matrix, bias])
            return matrix.unflatten(0, (heads, -1)).repeat_interleave(self.H // heads, 0)

        output = self.o.weight.read().double().unflatten(1, (self.H, -1)).transpose(0, 1)
        key, value = by_head(self.k, self.key_heads), by_head(self.v, self.value_heads)
        return HeadWeights(by_head(self.q, self.H), key, value, output)

    def project(self, weights: HeadWeights, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values as (H, N, dimension). A logit is a query times a key, with no factor."""
        if self.biased:
            x = functional.pad(x, (0, 1), value=1)
        queries, keys = self._rotated(x @ weights.query.mT), self._rotated(x @ weights.key.mT)
        return self.logit_scale * queries, keys, x @ weights.value.mT

    def hidden(self, N: int) -> Tensor:
        """(query, key): whether the mask hides that key from that query."""
        every = torch.ones(N, N, dtype=torch.bool)
        return every.triu(1 if self.causal else N) | every.tril(-min(self.window or N, N))

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        weights = self.weights()
        if watch:
            watch(self, weights, sequences)
        bias = self.o.bias.read() if self.o.bias else 0
        outputs = []
        for x in sequences:
            queries, keys, values = self.project(weights, x)
            attention = (queries @ keys.mT).masked_fill(self.hidden(len(x)), -math.inf).softmax(2)
            outputs.append(torch.einsum("hod,hnd->no", weights.output, attention @ values) + bias)
        return outputs

    def _rotated(self, vectors: Tensor) -> Tensor:
        if self.frequencies is None:
            return vectors
        angles = torch.arange(vectors.shape[1])[:, None] * self.frequencies
        first, second = vectors.chunk(2, dim=2)
        cosine, sine = angles.cos(), angles.sin()
        return torch.cat([first * cosine - second * sine, second * cosine + first * sine], dim=2)
