"""One pass over a network's weights, which keeps their norms and nothing else."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import torch

from empirical.audits.network.norms import Norms, matrix_norms, product_norms
from empirical.audits.network.steps import Attention, OfHead, Step, Weight, walk, weights_of

Part = Weight | OfHead
Measured = dict[Part, Norms]


def measure(steps: Sequence[Step], track: Callable[[list[Step]], Iterable[Step]] = iter) -> Measured:
    """Measure every weight and head. ``track`` wraps the loop over steps, for a progress bar."""
    measured: Measured = {}
    for step in track(list(walk(steps))):
        measured |= {weight: matrix_norms(weight.read()) for weight in weights_of(step)}
        if isinstance(step, Attention):
            precisions = [measured[weight].precision for weight in weights_of(step)]
            measured.update(_heads(step, max(precisions, key=lambda dtype: torch.finfo(dtype).eps)))
    return measured


def _heads(attention: Attention, precision: torch.dtype) -> Iterator[tuple[OfHead, Norms]]:
    width, scale = attention.q.weight.shape[1], attention.logit_scale
    for head, (q, k, v, o) in enumerate(zip(*attention.weights().values(), strict=True)):
        norms = {
            "plain Q": product_norms(k[:, :width].T, scale * q[:, :width], precision),
            "plain V": product_norms(o, v[:, :width], precision),
        }
        if attention.turns:
            norms |= dict(zip("qkvo", map(matrix_norms, (q, k, v, o)), strict=True))
        elif attention.biased:
            norms |= {"Q": product_norms(k.T, scale * q, precision), "V": product_norms(o, v, precision)}
        else:
            norms |= {"Q": norms["plain Q"], "V": norms["plain V"]}
        yield from ((OfHead(attention, head, role), found) for role, found in norms.items())
