"""One-layer Transformers for qSTR, as stacks: tokens (members, n, N, D_e) → predictions (members, n, N)."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn

from empirical.models.stacked import StackedLinear, normal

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
        members, n, _, size = tokens.shape
        asking = tokens[:, :, queries].reshape(members, -1, size)
        probes = torch.bmm(asking, self.attention.transpose(1, 2).flatten(2)).view(members, n, -1, size)
        mixed = (probes @ tokens.mT).softmax(-1) @ tokens
        return mixed.view(members, n, -1, self.attention.shape[1], size)

    def forward(self, tokens: Tensor, queries: slice | Tensor = EVERY_POSITION) -> Tensor:
        """Predict at ``queries``, a slice or a vector of positions. Each still attends to all N tokens."""
        return self.readout(self.hidden(self.heads(tokens, queries).flatten(-2)).relu()).squeeze(-1)
