"""The two models that learn a convolution in ``order-and-mixing``, and their training on fresh inputs.

Both map (members, batch, N) to the same shape.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn

from bounds.approximation import causal_floor
from empirical.experiments.recurrence.convolution_task import causal_matrix, target_matrix
from empirical.training.loop import Adam, cosine, train
from empirical.training.stacked import StackedLinear, StackedMLP, normal
from empirical.training.streams import stream

TEST_SEQUENCES = 2048
_TEST_BATCHES = 32
_VALUE_SIZE, _CODE_SIZE = 8, 31


def impulse_response(transition: Tensor, write: Tensor, read: Tensor, lags: int) -> Tensor:
    """k(s) = readᵀ·transitionˢ·write for s < lags, by repeated squaring. Leading axes are members."""
    states, power = write.unsqueeze(-1), transition
    while states.shape[-1] < lags:
        states = torch.cat([states, power @ states], dim=-1)
        power = power @ power
    return (read.unsqueeze(-2) @ states[..., :lags]).squeeze(-2)


class LinearRNN(nn.Module):
    """h(t) = W·h(t − 1) + u·x(t) and y(t) = cᵀh(t), evaluated as the convolution that it is."""

    def __init__(self, generators: Sequence[Generator], width: int) -> None:
        super().__init__()
        self.transition = nn.Parameter(normal(generators, width, width, std=0.5 / width**0.5))
        self.write = nn.Parameter(normal(generators, width, std=1 / width**0.5))
        self.read = nn.Parameter(normal(generators, width, std=1 / width**0.5))

    def forward(self, x: Tensor) -> Tensor:
        N = x.shape[-1]
        return x @ causal_matrix(impulse_response(self.transition, self.write, self.read, N), N).mT


class _FeedForward(nn.Module):
    """One GELU layer with a linear skip."""

    def __init__(self, generators: Sequence[Generator], inputs: int, m_FF: int, outputs: int) -> None:
        super().__init__()
        self.branch = StackedMLP(generators, [inputs, m_FF, outputs], activation=nn.GELU)
        self.skip = StackedLinear(generators, inputs, outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.skip(x)


class PositionalTransformer(nn.Module):
    """Jiang and Li's model: f̂, one unmasked softmax head, F̂, with a learned code for each position.

    W_Q, W_K and W_V are folded into the last layer of f̂, which leaves the class of functions as it is.
    """

    def __init__(self, generators: Sequence[Generator], *, N: int, m_h: int, m_FF: int) -> None:
        super().__init__()
        self.parts = [m_h, m_h, _VALUE_SIZE]
        self.positions = nn.Parameter(normal(generators, 1, N, _CODE_SIZE))
        self.inner = _FeedForward(generators, 1 + _CODE_SIZE, m_FF, sum(self.parts))
        self.outer = _FeedForward(generators, _VALUE_SIZE, m_FF, 1)

    def forward(self, x: Tensor) -> Tensor:
        # Inputs are uniform on [0, 1]. Standardising them is an affine map that f̂ could absorb.
        standardised = (x.unsqueeze(-1) - 0.5) * 12**0.5
        tokens = torch.cat([standardised, self.positions.expand(*x.shape, -1)], dim=-1)
        queries, keys, values = self.inner(tokens).split(self.parts, dim=-1)
        attention = (queries @ keys.mT / queries.shape[-1] ** 0.5).softmax(-1)
        return self.outer(attention @ values).squeeze(-1)


def train_convolution(
    runs: Sequence[Mapping[str, Any]], *, device: str, progress: Callable[[float], None] | None = None
) -> list[dict[str, Any]]:
    """Train runs that differ only in ``target`` and ``seed``, as one stack.

    The targets of one seed share their starting weights and their inputs, so a ratio of errors is paired.
    """
    shared = runs[0]
    N = shared["N"]

    def streams(purpose: str) -> list[Generator]:
        return [stream(run["seed"], shared["model"], purpose) for run in runs]

    matrices = [
        target_matrix(run["target"], N=N, swapped=run["swapped"], mixed=run["mixed"], seed=run["seed"])
        for run in runs
    ]
    targets = torch.stack(matrices).to(device)
    model: nn.Module
    if shared["model"] == "rnn":
        model = LinearRNN(streams("weights"), shared["width"])
    else:
        model = PositionalTransformer(streams("weights"), N=N, m_h=shared["m_h"], m_FF=shared["m_FF"])
    model.to(device)

    def errors(sources: list[Generator], sequences: int) -> Tensor:
        x = torch.stack([torch.rand(sequences, N, generator=source) for source in sources]).to(device)
        return (model(x) - x @ targets.mT).square().mean((1, 2))

    batches = streams("batches")
    schedule = cosine(warm_up=shared["steps"] // 30)
    history = train(
        model,
        lambda step: errors(batches, shared["batch"]),
        steps=shared["steps"],
        adam=Adam(shared["rate"], betas=(0.9, 0.99), eps=1e-12, schedule=schedule),
        progress=progress,
    )
    with torch.no_grad():
        tests = streams("test")
        parts = [errors(tests, TEST_SEQUENCES // _TEST_BATCHES) for _ in range(_TEST_BATCHES)]
        held_out = torch.stack(parts).mean(0).tolist()
    return [
        {"diverged": True}
        if diverged
        else {
            "mse": mse,
            "causal_floor": causal_floor(matrix.numpy(), input_mean=1 / 2, input_variance=1 / 12),
        }
        for mse, matrix, diverged in zip(held_out, matrices, history.diverged, strict=True)
    ]
