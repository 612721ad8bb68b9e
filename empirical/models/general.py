"""A stack of small Transformers for any data set, whose head dimension is the only narrow part.

With one head and one layer it is the model of the POD rate: feed-forward, attention, feed-forward, with no
residual path from a token to its own output. Further layers are residual blocks in front of that one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Generator, Tensor, nn

from empirical.models.sinusoids import frequency_ladder, whitening
from empirical.models.stacked import StackedLinear, normal

_SMALL_START = 0.15
"""The gain on starting weights that should begin near zero: queries, keys and every nonlinear branch."""

_SAMPLE_TOKENS = 2**15
_POSITION_SCALE = 0.1


@dataclass(frozen=True)
class Shape:
    """Everything about the model but its head dimension."""

    m_FF: int
    H: int
    L: int
    channels: int
    positions: bool
    sinusoids: bool


class _FixedFeatures(nn.Module):
    """The token's coordinates and a ladder of sinusoids in each, whitened on a sample of the data."""

    low: Tensor
    span: Tensor
    waves: Tensor
    centre: Tensor
    whitening: Tensor

    def __init__(self, sample: Tensor, sinusoids: int) -> None:
        super().__init__()
        low, high = sample.aminmax(dim=0)
        # Every function of a coordinate with two values is linear already.
        graded = ((sample > low) & (sample < high)).any(0)
        rungs = sinusoids // 2 // max(1, int(graded.sum()))
        self.register_buffer("low", low)
        self.register_buffer("span", torch.where(high > low, high - low, 1))
        self.register_buffer(
            "waves", torch.kron(torch.eye(len(low))[:, graded].contiguous(), frequency_ladder(rungs)[None])
        )
        raw = self._raw(sample)
        self.register_buffer("centre", raw.mean(0))
        self.register_buffer("whitening", whitening((raw - self.centre).T))
        self.sinusoids, self.width = raw.shape[1] - len(low), raw.shape[1]

    def _raw(self, tokens: Tensor) -> Tensor:
        phases = ((tokens - self.low) / self.span) @ self.waves
        return torch.cat([tokens, phases.sin(), phases.cos()], -1)

    def forward(self, tokens: Tensor) -> Tensor:
        return (self._raw(tokens) - self.centre) @ self.whitening


class _Layer(nn.Module):
    """Attention, then a feed-forward network with a linear skip."""

    def __init__(
        self, generators: Sequence[Generator], inputs: int, outputs: int, m_h: int, shape: Shape
    ) -> None:
        super().__init__()
        self.H, self.sizes = shape.H, [m_h, m_h, shape.channels]
        self.project = StackedLinear(generators, inputs, shape.H * sum(self.sizes), gain=_SMALL_START)
        mixed, hidden = shape.H * shape.channels, max(1, shape.m_FF // 3)
        self.skip = StackedLinear(generators, mixed, outputs)
        self.expand = StackedLinear(generators, mixed, hidden)
        self.contract = StackedLinear(generators, hidden, outputs, bias=False, gain=_SMALL_START)

    def forward(self, stream: Tensor) -> Tensor:
        heads = self.project(stream).unflatten(-1, (self.H, -1)).transpose(2, 3)
        query, key, value = heads.split(self.sizes, -1)
        mixed = ((query @ key.mT).softmax(-1) @ value).transpose(2, 3).flatten(3)
        return self.skip(mixed) + self.contract(nn.functional.gelu(self.expand(mixed)))


class GeneralStack(nn.Module):
    """One model per generator: (members, batch, N, d) → (members, batch, N, outputs).

    ``tokens``, of shape (n, N, d), is the standardised training data, which sets the scale of the sinusoids.
    Up to two thirds of the ``m_FF`` units in front of attention are sinusoids, and the rest are GELU units.
    """

    def __init__(
        self, generators: Sequence[Generator], tokens: Tensor, *, outputs: int, m_h: int, shape: Shape
    ) -> None:
        super().__init__()
        _, N, d = tokens.shape
        sample = tokens[: max(1, _SAMPLE_TOKENS // N)].flatten(0, 1)
        self.fixed = _FixedFeatures(sample, 2 * shape.m_FF // 3 if shape.sinusoids else 0)
        units = shape.m_FF - self.fixed.sinusoids
        self.units = StackedLinear(generators, d, units)
        self.position_codes = (
            nn.Parameter(normal(generators, 1, N, units, std=_POSITION_SCALE)) if shape.positions else None
        )
        width = self.fixed.width + units
        self.blocks = nn.ModuleList(_Layer(generators, width, width, m_h, shape) for _ in range(shape.L - 1))
        self.last = _Layer(generators, width, outputs, m_h, shape)

    def forward(self, tokens: Tensor) -> Tensor:
        units = self.units(tokens)
        if self.position_codes is not None:
            units = units + self.position_codes
        stream = torch.cat([self.fixed(tokens), nn.functional.gelu(units)], -1)
        for block in self.blocks:
            stream = stream + block(stream)
        return self.last(stream)


def member_bytes(shape: Shape, *, m_h: int, batch: int, N: int, d: int) -> int:
    """An upper estimate of the memory that training one model takes."""
    width, projected = shape.m_FF + d, shape.H * (2 * m_h + shape.channels)
    per_token = 8 * width + 4 * projected + 4 * shape.H * N
    weights = 4 * width * (projected + shape.m_FF)
    return 4 * shape.L * (batch * N * per_token + weights)
