"""The models of ``state-bottleneck``, which recall a string from a few bits of state, and their training."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import softplus

from empirical.training.loop import Adam, cosine, train
from empirical.training.stacked import StackedLinear, StackedMLP, normal, uniform
from empirical.training.streams import stream


class TanhRNN(nn.Module):
    """h(t) = tanh(W·h(t − 1) + u·x(t) + b). Maps (strings, N) to last states (members, strings, width)."""

    def __init__(self, generators: Sequence[Generator], width: int) -> None:
        super().__init__()
        self.write = nn.Parameter(normal(generators, 1, width, std=0.3))
        # With this gain the transition starts near norm-preserving, so early bits reach the end.
        self.transition = StackedLinear(generators, width, width, gain=3**0.5)

    def forward(self, strings: Tensor) -> Tensor:
        state = self.write.new_zeros(len(self.write), len(strings), self.write.shape[-1])
        for bit in strings.T:
            state = torch.addcmul(self.transition(state), bit[:, None], self.write).tanh()
        return state


class DiagonalSSM(nn.Module):
    """h(t) = λ ⊙ h(t − 1) + x(t), with width/2 complex modes inside the unit circle. Shapes as `TanhRNN`."""

    def __init__(self, generators: Sequence[Generator], width: int) -> None:
        super().__init__()
        self.width, modes = width, (width + 1) // 2
        self.log_decay = nn.Parameter(uniform(generators, modes) - 3)
        self.frequency = nn.Parameter(uniform(generators, modes, bound=torch.pi))

    def forward(self, strings: Tensor) -> Tensor:
        N = strings.shape[-1]
        ages = torch.arange(N - 1, -1, -1, device=strings.device)[:, None]
        sizes = (-ages * self.log_decay.exp().unsqueeze(1)).exp()
        angles = ages * self.frequency.unsqueeze(1)
        responses = torch.cat([sizes * angles.cos(), sizes * angles.sin()], dim=-1)
        return strings @ responses[..., : self.width] / N**0.5


READERS = {"rnn": TanhRNN, "ssm": DiagonalSSM}


class Bottleneck(nn.Module):
    """A reader, ``state_bits[i]`` sign bits for member i, and an MLP that recalls the string from them."""

    kept: Tensor

    def __init__(
        self,
        generators: Sequence[Generator],
        *,
        reader: str,
        N: int,
        state_bits: Sequence[int],
        width: int,
        decoder_width: int,
    ) -> None:
        super().__init__()
        self.reader = READERS[reader](generators, width)
        self.to_bits = StackedLinear(generators, width, N)
        self.decoder = StackedMLP(generators, [N, decoder_width, N])
        self.register_buffer("kept", torch.arange(N) < torch.tensor(state_bits)[:, None, None])

    def state(self, strings: Tensor) -> Tensor:
        """All that the decoder sees: exactly ±1 in a member's own bits, and 0 in the others."""
        soft = self.to_bits(self.reader(strings)).tanh()
        # The bracket is exactly zero, so the gradient passes straight through and no rounding error leaks.
        return (torch.where(soft > 0, 1.0, -1.0) + (soft - soft.detach())) * self.kept

    def forward(self, strings: Tensor) -> Tensor:
        """The logit of each recalled bit, of shape (members, strings, N)."""
        return self.decoder(self.state(strings))


def all_strings(N: int) -> Tensor:
    """Every string of N bits as ±1, of shape (2^N, N). Scoring on all of them leaves no sampling error."""
    bits = (torch.arange(2**N)[:, None] >> torch.arange(N)) & 1
    return 2.0 * bits - 1


def train_bottleneck(
    runs: Sequence[Mapping[str, Any]], *, device: str, progress: Callable[[float], None] | None = None
) -> list[dict[str, Any]]:
    """Train runs that differ only in ``state_bits`` and ``seed``, as one stack."""
    shared = runs[0]
    strings = all_strings(shared["N"]).to(device)
    model = Bottleneck(
        [stream(run["seed"], shared["model"], run["state_bits"]) for run in runs],
        reader=shared["model"],
        N=shared["N"],
        state_bits=[run["state_bits"] for run in runs],
        width=shared["width"],
        decoder_width=shared["decoder_width"],
    ).to(device)
    history = train(
        model,
        lambda step: softplus(-strings * model(strings)).mean((1, 2)),
        steps=shared["steps"],
        adam=Adam(shared["rate"], schedule=cosine()),
        progress=progress,
    )
    with torch.no_grad():
        correct = ((model(strings) > 0) == (strings > 0)).cpu()
        states = model.state(strings)
    return [
        {"diverged": True}
        if diverged
        else {
            "copy_accuracy": right.all(-1).double().mean().item(),
            "lookup_accuracy": right.double().mean().item(),
            "states_used": len(state.unique(dim=0)),
        }
        for right, state, diverged in zip(correct, states, history.diverged, strict=True)
    ]
