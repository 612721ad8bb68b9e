"""Training for ``state-bottleneck``: full batches of all strings, scored on the same strings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from empirical.experiments.recurrence.bottleneck_models import Bottleneck
from empirical.training.loop import Adam, cosine, train
from empirical.training.streams import stream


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
