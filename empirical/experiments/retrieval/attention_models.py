"""One-layer Transformers for qSTR, as stacks: tokens (members, n, N, D_e) → predictions (members, n, N)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn

from empirical.training.stacked import StackedLinear, normal, uniform

EVERY_POSITION = slice(None)
_SHORT_PROMPT = 16

_RELU_READOUT = [
    {"step": "linear", "tensor": "hidden", "role": "up"},
    {"step": "activation", "name": "relu"},
    {"step": "linear", "tensor": "readout", "role": "output"},
]


class _Stack(nn.Module):
    """How the audit reads one member of either Transformer."""

    members: int

    def audit_forward(self, batch: Tensor, member: int) -> Tensor:
        """One member's predictions for tokens (n, N, D_e), as (n, N, 1)."""
        return self(batch.expand(self.members, *batch.shape).contiguous())[member, ..., None]

    def _weights_of(self, member: int) -> dict[str, Tensor]:
        return {name: stacked.chunk(self.members)[member] for name, stacked in self.state_dict().items()}


class TheoryTransformer(_Stack):
    """The theorems' class: no residual path, normalisation or value matrix.

    head_h(i) = Σ_j softmax_j(z_iᵀ W_h z_j) z_j, and the prediction is aᵀ ReLU(W [head_1; …; head_H] + c).

    >>> from empirical import QSTR
    >>> task = QSTR(N=8, seeds=[0, 1])
    >>> model = TheoryTransformer(task.streams("weights"), token_size=task.token_size, H=1, width=4)
    >>> tokens = task.sample(5, task.streams("train")).tokens
    >>> tuple(model(tokens).shape), tuple(model(tokens, queries=slice(2)).shape)
    ((2, 5, 8), (2, 5, 2))
    """

    def __init__(self, generators: Sequence[Generator], *, token_size: int, H: int, width: int) -> None:
        super().__init__()
        self.members = len(generators)
        self.attention = nn.Parameter(normal(generators, H, token_size, token_size, std=1 / token_size))
        """W_h, as (members, H, query feature, key feature)."""
        self.hidden = StackedLinear(generators, H * token_size, width)
        self.readout = StackedLinear(generators, width, 1, bias=False)

    def forward(self, tokens: Tensor, queries: slice | Tensor = EVERY_POSITION) -> Tensor:
        """Predict at ``queries``, a slice or a vector of positions. Each still attends to all N tokens."""
        members, n, _, size = tokens.shape
        H, width = self.attention.shape[1], self.hidden.weight.shape[1]
        probes = torch.bmm(_query_tokens(tokens, queries), self.attention.transpose(1, 2).flatten(2))
        if H == 1 and 2 * width <= size:
            # The weights sum to 1, so a narrow hidden layer can go first, and less is averaged.
            units = _attend(tokens, probes, self.hidden(tokens))
        else:
            units = self.hidden(_attend(tokens, probes, tokens).view(members, n, -1, H * size))
        return self.readout(units.relu()).squeeze(-1)

    def audit_layout(self, member: int) -> dict[str, Any]:
        """One member's tensors and steps, for `empirical.audit`."""
        stored = self._weights_of(member)
        forms = stored.pop("attention")[0]
        state = {name: tensor[0] for name, tensor in stored.items()} | {"layers.0.q": forms.mT.flatten(0, 1)}
        attention = {"step": "attention", "q": "q"}
        return {
            "tensors": state,
            "H": len(forms),
            "logit_scale": 1.0,
            "layer": [attention],
            "final": _RELU_READOUT,
        }


class PaperTransformer(_Stack):
    """The model of the paper's experiments: attention with Q, K, V and output maps, then a ReLU layer.

    With one head it has the function, the start and the gradients of ``nn.MultiheadAttention`` followed by
    ``nn.Linear``, ``nn.ReLU`` and ``nn.Linear``. Further heads are each as wide as a token.

    Args:
        generators: One for each model of the stack, as from ``task.streams("weights")``.
        token_size: The task's ``token_size``, D_e.
        H: Heads.
        width: Units of the ReLU layer.

    >>> from empirical import QSTR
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
        self.members = members

        def per_head(bound: float) -> nn.Parameter:
            return nn.Parameter(uniform(generators, H, size, size, bound=bound).flatten(0, 1))

        # A small step's time goes mostly to dispatching operations. So heads share the member axis, and every
        # weight is stored as its product needs it: query and key as (out, in), the others as (in, out).
        self.query, self.key, self.value = (per_head(math.sqrt(6 / (4 * size))) for _ in range(3))
        self.output = per_head((H * size) ** -0.5)
        self.hidden = nn.Parameter(uniform(generators, size, width, bound=size**-0.5))
        self.readout = nn.Parameter(uniform(generators, 1, width, bound=width**-0.5))
        # There is no key bias: it would shift all of a query's logits alike, which the softmax ignores.
        self.query_bias = nn.Parameter(torch.zeros(members * H, 1, size))
        self.value_bias = nn.Parameter(torch.zeros(members, 1, H * size))
        self.output_bias = nn.Parameter(torch.zeros(members, 1, size))
        self.hidden_bias = nn.Parameter(uniform(generators, 1, width, bound=size**-0.5))
        self.readout_bias = nn.Parameter(uniform(generators, 1, 1, bound=width**-0.5))
        self.scale = size**-0.5

    def forms(self) -> Tensor:
        """W_QᵀW_K/√D_e for each head, as (members, H, query feature, key feature)."""
        return (self.scale * self.query.mT @ self.key).unflatten(0, (len(self.hidden), -1))

    def forward(self, tokens: Tensor, queries: slice | Tensor = EVERY_POSITION) -> Tensor:
        """Weights are multiplied out first, so that each token meets two matrices and not five."""
        members, n, _, size = tokens.shape
        key = self.scale * self.key
        forms = torch.bmm(key.mT, self.query).view(members, -1, size).mT
        bias = torch.bmm(self.query_bias, key).view(members, 1, -1)
        probes = torch.bmm(_query_tokens(tokens, queries), forms).add_(bias)
        weight = torch.bmm(torch.bmm(self.value, self.output).view(members, -1, size), self.hidden)
        shift = torch.baddbmm(self.output_bias, self.value_bias, self.output.view(members, -1, size))
        shift = torch.baddbmm(self.hidden_bias, shift, self.hidden)
        mixed = _attend(tokens, probes, tokens).view_as(probes)
        # Units as rows, since long rows make the faster products.
        units = torch.baddbmm(shift.mT, weight.mT, mixed.mT).relu_()
        return torch.baddbmm(self.readout_bias, self.readout, units).view(members, n, -1)

    def audit_layout(self, member: int) -> dict[str, Any]:
        """Its value, output and hidden matrices are stored as (in, out), with the heads on axis 0."""
        stored = self._weights_of(member)
        state = {
            "layers.0.query": stored["query"].flatten(0, 1),
            "layers.0.key": stored["key"].flatten(0, 1),
            "layers.0.value": stored["value"].mT.flatten(0, 1),
            "layers.0.output": stored["output"].flatten(0, 1).T,
            "hidden": stored["hidden"][0].T,
            "readout": stored["readout"][0],
        }
        for matrix in list(state):
            if (bias := stored.get(f"{matrix.removeprefix('layers.0.')}_bias")) is not None:
                state[f"{matrix}.bias"] = bias.flatten()
        attention = {"step": "attention", "q": "query", "k": "key", "v": "value", "o": "output"}
        return {"tensors": state, "H": len(stored["query"]), "layer": [attention], "final": _RELU_READOUT}


def _query_tokens(tokens: Tensor, queries: slice | Tensor) -> Tensor:
    return tokens[:, :, queries].flatten(1, 2)


def _attend(tokens: Tensor, probes: Tensor, values: Tensor) -> Tensor:
    """For each probe, the values of its own prompt averaged by softmax(probe·token).

    The result is (members, n, probes in a prompt, width of a value).
    """
    logits = probes.view(*tokens.shape[:2], -1, tokens.shape[-1]) @ tokens.mT
    if tokens.shape[2] >= _SHORT_PROMPT:
        return logits.softmax(-1) @ values
    # Torch's softmax is slow along a last axis that does not fill a vector register.
    return logits.movedim(-1, 0).contiguous().softmax(0).movedim(0, -1).contiguous() @ values
