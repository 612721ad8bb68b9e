"""A stack of small Transformers for any data set, whose head dimension is the only narrow part.

With one head and one layer it is the model of the POD rate: feed-forward, attention, feed-forward, with no
residual path from a token to its own output. Further layers are residual blocks in front of that one.
Activations have shape (members, features, N·batch).
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import gelu, pad, scaled_dot_product_attention

from empirical.estimation.alpha.features import Ids, Vectors
from empirical.training.stacked import normal, uniform

_SMALL_START = 0.15
"""The gain on starting weights that should begin near zero: queries, keys and every nonlinear branch."""

_VALUE_GAIN = 0.1
"""Values take this much of their weights on nonlinear features. At full gain a narrow head learns to make
up for its rank with its values, which bends the curve of error against m_h."""

_POSITION_SCALE = 0.1
FEW_QUERIES = 12
"""Up to here, attention's matrices are too small for a matrix product: a step is 1.1 to 1.3 times slower."""


@dataclass(frozen=True)
class Shape:
    """Everything about the model but its head dimension."""

    m_FF: int
    H: int
    L: int
    channels: int
    positions: bool
    sinusoids: bool
    read_at: str
    """``"each"`` position has a label, or a sequence's is read at ``"last"``, ``"first"`` or ``"mean"``."""


def attend(query: Tensor, key: Tensor, value: Tensor, padding: Tensor | None, *, standard: bool) -> Tensor:
    """Attention without a scale, on tensors of shape (heads, dimension, 1, position, batch).

    ``padding``, of shape (position, batch), is added to the logits of those keys. The result lacks the 1.
    ``standard`` asks for torch's own attention, which `empirical.heads` can find, even where it is slower.
    """
    if query.shape[3] <= FEW_QUERIES and not standard:
        logits = (query.transpose(2, 3) * key).sum(1, keepdim=True)
        weights = (logits if padding is None else logits + padding).softmax(3)
        return (weights * value).sum(3)
    query, key, value = (part[:, :, 0].permute(3, 0, 2, 1).contiguous() for part in (query, key, value))
    mask = None if padding is None else padding.T[:, None, None].to(query.dtype)
    return scaled_dot_product_attention(query, key, value, mask, scale=1.0).permute(1, 3, 2, 0)


def _linear(generators: Sequence[Generator], outputs: int, inputs: int, gain: float = 1.0) -> Tensor:
    return uniform(generators, outputs, inputs, bound=gain / inputs**0.5)


class _Layer(nn.Module):
    """Attention on the fixed and the learnt features, then a feed-forward network with a linear skip.

    A narrow head is padded to the widest with queries and keys of zero. Each one's gradient is a multiple of
    the other, so they stay zero.
    """

    fixed_gains: Tensor
    learnt_gains: Tensor
    standard_attention = False

    def __init__(
        self,
        generators: Sequence[Generator],
        m_h: Sequence[int],
        inputs: Vectors | Ids,
        units: int,
        outputs: int,
        shape: Shape,
    ) -> None:
        super().__init__()
        H, widest, channels = shape.H, max(m_h), shape.channels
        self.sizes = [widest, widest, channels]
        self.rows = sum(self.sizes)
        from_fixed, from_learnt = [], []
        for generator, width in zip(generators, m_h, strict=True):
            own, rows = [generator] * H, 2 * width + channels
            from_fixed.append(self._padded(inputs.start(own, rows, inputs.size, _SMALL_START), width))
            from_learnt.append(self._padded(_linear(own, rows, units, _SMALL_START), width))
        self.from_fixed = nn.Parameter(torch.stack(from_fixed))
        self.from_learnt = nn.Parameter(torch.stack(from_learnt))

        gains = torch.tensor([1.0] * 2 * widest + [_VALUE_GAIN] * channels).repeat(H)[:, None]
        self.register_buffer("learnt_gains", gains)
        nonlinear = gains.expand(-1, inputs.size - inputs.linear)
        self.register_buffer("fixed_gains", pad(nonlinear, (inputs.linear, 0), value=1))

        mixed, hidden = H * channels, max(1, shape.m_FF // 6)
        expand, expand_bias = _linear(generators, hidden, mixed), _linear(generators, hidden, 1, 0.5)
        skip, skip_bias = _linear(generators, outputs, mixed), _linear(generators, outputs, 1, 0)
        # One product gives both the hidden units and the skip.
        self.after_sizes = [hidden, outputs]
        self.after = nn.Parameter(torch.cat([expand, skip], 1))
        self.after_bias = nn.Parameter(torch.cat([expand_bias, skip_bias], 1))
        self.contract = nn.Parameter(_linear(generators, outputs, hidden, _SMALL_START))

    def _padded(self, weights: Tensor, width: int) -> Tensor:
        """From (H, queries, keys and values, inputs) to the rows of a member."""
        query, key, value = weights.split([width, width, self.sizes[2]], 1)
        zeros = weights.new_zeros(len(weights), self.sizes[0] - width, weights.shape[2])
        return torch.cat([query, zeros, key, zeros, value], 1).flatten(0, 1)

    def forward(
        self,
        inputs: Vectors | Ids,
        fixed: Tensor,
        learnt: Tensor,
        N: int,
        padding: Tensor | None,
        at: Tensor | None,
    ) -> Tensor:
        """With ``at``, the output at that one position of each sequence."""
        members, _, tokens = learnt.shape
        projected = inputs.read(self.from_fixed * self.fixed_gains, fixed)
        projected = torch.baddbmm(projected, self.from_learnt * self.learnt_gains, learnt)
        query, key, value = projected.view(-1, self.rows, 1, N, tokens // N).split(self.sizes, 1)
        if at is not None:
            query = query.gather(3, at.expand(*query.shape[:3], 1, -1))
        mixed = attend(query, key, value, padding, standard=self.standard_attention)
        mixed = mixed.reshape(members, self.after.shape[2], -1)
        hidden, skip = torch.baddbmm(self.after_bias, self.after, mixed).split(self.after_sizes, 1)
        return torch.baddbmm(skip, self.contract, gelu(hidden))


class GeneralStack(nn.Module):
    """One model for each generator and head dimension, all on the same batch.

    Of the ``m_FF`` units in front of attention, those that are not sinusoids of ``inputs`` are GELU units.
    """

    def __init__(
        self,
        generators: Sequence[Generator],
        m_h: Sequence[int],
        inputs: Vectors | Ids,
        *,
        N: int,
        outputs: int,
        shape: Shape,
    ) -> None:
        super().__init__()
        self.inputs, self.read_at, units = inputs, shape.read_at, shape.m_FF - inputs.fixed_units
        self.units = nn.Parameter(inputs.start(generators, units, inputs.plain, 1.0))
        # A position code is a bias of its own at each position.
        biases = uniform(generators, units, 1, 1, bound=inputs.plain**-0.5)
        codes = normal(generators, units, N, 1, std=_POSITION_SCALE) if shape.positions else 0
        self.biases = nn.Parameter(biases + codes)
        self.blocks = nn.ModuleList(
            _Layer(generators, m_h, inputs, units, units, shape) for _ in range(shape.L - 1)
        )
        self.last = _Layer(generators, m_h, inputs, units, outputs, shape)

    def forward(self, tokens: Tensor, present: Tensor | None = None) -> Tensor:
        """From tokens (batch, N, d) or ids (batch, N) to (members·batch, N or 1, outputs).

        ``present`` is false on padding.
        """
        batch, N = tokens.shape[:2]
        plain, fixed = self.inputs(tokens)
        padding = None if present is None else torch.where(present.T, 0.0, -math.inf).contiguous()
        learnt = gelu(self.inputs.read(self.units, plain).unflatten(2, (N, batch)) + self.biases).flatten(2)
        for block in self.blocks:
            learnt = learnt + block(self.inputs, fixed, learnt, N, padding, None)

        real = learnt.new_ones(N, batch) if present is None else present.T.to(learnt.dtype)
        at = None
        if self.read_at in ("first", "last"):
            at = real.argmax(0) if self.read_at == "first" else N - 1 - real.flip(0).argmax(0)
        outputs = self.last(self.inputs, fixed, learnt, N, padding, at).unflatten(2, (-1, batch))
        if self.read_at == "mean":
            outputs = (outputs * (real / real.sum(0))).sum(2, keepdim=True)
        return outputs.permute(0, 3, 2, 1).flatten(0, 1)

    def member(self, index: int) -> "GeneralStack":
        """A copy of one member, which is an ordinary model."""
        own = {id(part): nn.Parameter(part.detach()[index, None].clone()) for part in self.parameters()}
        alone = deepcopy(self, own)
        for layer in (*alone.blocks, alone.last):
            layer.standard_attention = True
        return alone
