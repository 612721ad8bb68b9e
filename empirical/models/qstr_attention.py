"""One-layer Transformers for qSTR, as stacks: tokens (members, n, N, D_e) → predictions (members, n, N)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.autograd.function import once_differentiable

from empirical.models.stacked import StackedLinear, normal, uniform

EVERY_POSITION = slice(None)


class TheoryTransformer(nn.Module):
    """The theorems' class: no residual path, normalisation or value matrix.

    head_h(i) = Σ_j softmax_j(z_iᵀ W_h z_j) z_j, and the prediction is aᵀ ReLU(W [head_1; …; head_H] + c).

    >>> from empirical.tasks.qstr import QSTR
    >>> task = QSTR(N=8, seeds=[0, 1])
    >>> model = TheoryTransformer(task.streams("weights"), token_size=task.token_size, H=1, width=4)
    >>> tokens = task.sample(5, task.streams("train")).tokens
    >>> tuple(model(tokens).shape), tuple(model(tokens, queries=slice(2)).shape)
    ((2, 5, 8), (2, 5, 2))
    """

    def __init__(self, generators: Sequence[Generator], *, token_size: int, H: int, width: int) -> None:
        super().__init__()
        self.attention = nn.Parameter(normal(generators, H, token_size, token_size, std=1 / token_size))
        """W_h, as (members, H, query feature, key feature)."""
        self.hidden = StackedLinear(generators, H * token_size, width)
        self.readout = StackedLinear(generators, width, 1, bias=False)

    def heads(self, tokens: Tensor, queries: slice | Tensor = EVERY_POSITION) -> Tensor:
        """The heads' outputs at the positions ``queries``, as (members, n, queries, H, D_e)."""
        return _attend(tokens, queries, self.attention)

    def forward(self, tokens: Tensor, queries: slice | Tensor = EVERY_POSITION) -> Tensor:
        """Predict at ``queries``, a slice or a vector of positions. Each still attends to all N tokens."""
        return self.readout(self.hidden(self.heads(tokens, queries).flatten(-2)).relu()).squeeze(-1)


class PaperTransformer(nn.Module):
    """The model of the paper's experiments: attention with Q, K, V and output maps, then a ReLU layer.

    With one head it has the function, the start and the gradients of ``nn.MultiheadAttention`` followed by
    ``nn.Linear``, ``nn.ReLU`` and ``nn.Linear``. Further heads are each as wide as a token.

    >>> from empirical.tasks.qstr import QSTR
    >>> task = QSTR(N=8, seeds=[0, 1])
    >>> model = PaperTransformer(task.streams("weights"), token_size=task.token_size)
    >>> tuple(model(task.sample(5, task.streams("train")).tokens).shape)
    (2, 5, 8)
    """

    def __init__(
        self, generators: Sequence[Generator], *, token_size: int, H: int = 1, width: int = 100
    ) -> None:
        super().__init__()
        members, size = len(generators), token_size
        xavier = math.sqrt(6 / (4 * size))
        self.query, self.key, self.value = (
            nn.Parameter(uniform(generators, H, size, size, bound=xavier)) for _ in range(3)
        )
        # There is no key bias: it would shift all of a query's logits alike, which the softmax ignores.
        self.query_bias = nn.Parameter(torch.zeros(members, H, 1, size))
        self.value_bias = nn.Parameter(torch.zeros(members, H * size, 1))
        self.output = nn.Parameter(uniform(generators, size, H * size, bound=(H * size) ** -0.5))
        self.output_bias = nn.Parameter(torch.zeros(members, size, 1))
        self.hidden = StackedLinear(generators, size, width)
        self.readout = StackedLinear(generators, width, 1)

    def forms(self) -> Tensor:
        """W_QᵀW_K/√D_e for each head, as (members, H, query feature, key feature)."""
        return self.query.mT @ self.key / math.sqrt(self.key.shape[-1])

    def forward(self, tokens: Tensor, queries: slice | Tensor = EVERY_POSITION) -> Tensor:
        # Products of weights are multiplied out first, so that each token meets two matrices and not five.
        members, H, size, _ = self.query.shape
        mixed = _attend(tokens, queries, self.forms(), self.query_bias @ self.key / math.sqrt(size))
        values_to_output = self.output.view(members, size, H, size).transpose(1, 2) @ self.value
        weight = self.hidden.weight @ values_to_output.transpose(1, 2).flatten(2)
        shift = self.hidden.weight @ torch.baddbmm(self.output_bias, self.output, self.value_bias)
        predictions = _ReluLayer.apply(
            mixed.view(members, -1, H * size),
            weight,
            shift.mT + self.hidden.bias[:, None],
            self.readout.weight,
        )
        return (predictions + self.readout.bias).view(mixed.shape[:3])


def _attend(tokens: Tensor, queries: slice | Tensor, forms: Tensor, bias: Tensor | None = None) -> Tensor:
    """Mix the tokens by each head's logits (z_iᵀ·form + bias)·z_j: (members, n, queries, H, D_e)."""
    members, n, _, size = tokens.shape
    asking, side_by_side = tokens[:, :, queries].reshape(members, -1, size), forms.transpose(1, 2).flatten(2)
    if bias is None:
        probes = torch.bmm(asking, side_by_side)
    else:
        probes = torch.baddbmm(bias.view(members, 1, -1), asking, side_by_side)
    mixed = (probes.view(members, n, -1, size) @ tokens.mT).softmax(-1) @ tokens
    return mixed.view(members, n, -1, forms.shape[1], size)


class _ReluLayer(torch.autograd.Function):
    """aᵀ ReLU(Wx + c) for x of shape (members, rows, inputs), with a gradient that is cheap for one output.

    The hidden layer is a step's largest array. Autograd would make four more of its size; this makes none.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, W: Tensor, c: Tensor, a: Tensor) -> Tensor:
        hidden = torch.baddbmm(c, x, W.mT).relu_()
        predictions = torch.bmm(a, hidden.mT).squeeze(1)
        ctx.save_for_backward(x, W, c, a, hidden.gt_(0))
        return predictions

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x, W, c, a, active = ctx.saved_tensors
        column = gradient.unsqueeze(2)
        inputs_seen = torch.bmm(active.mT, x * column)
        ones_seen = torch.bmm(column.mT, active)
        # Where a unit is active it equals Wx + c, so the gradient of a follows from the same two sums.
        of_a = (inputs_seen * W).sum(2).unsqueeze(1) + ones_seen * c
        return torch.bmm(active, a.mT * W).mul_(column), inputs_seen * a.mT, ones_seen * a, of_a
