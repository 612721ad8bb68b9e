"""The margin bound on a classifier's error rate, from its labelled training data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bounds import Bound, margin_bound
from bounds.core import InputError
from empirical.audits.network.forward_check import compared, rebuilt_outputs
from empirical.audits.network.model_class import ModelClass
from empirical.audits.network.network import Network
from empirical.inputs.examples import Examples, example_means
from empirical.inputs.independence import Draws
from empirical.inputs.losses import at_label, scores_and_labels

MAX_EXAMPLES = 1_000_000
MARGINS = 2.0 ** np.arange(-20, 12)
"""Fixed in advance. Each gets an equal share of δ, so the best may be taken."""
_LARGER_SAMPLES = 10.0 ** np.arange(0, 20, 0.5)


def small_margins(network: Network, batches: Sequence[Examples], *, checked: bool) -> Tensor:
    """(examples, margins): each example's share of labels with a margin of at most 0, and each of `MARGINS`.

    They are the real model's, and the rebuilt one must agree on every example. Where rounding leaves the
    two on either side of a margin, the worse counts.
    """
    if sum(map(len, batches)) > MAX_EXAMPLES:
        raise InputError(f"data are limited to {MAX_EXAMPLES:,} examples")
    signs = network.output_width == 1 and all(batch.targets.double().abs().eq(1).all() for batch in batches)
    shares = []
    for batch in batches:
        targets = batch.targets.cpu().clamp(min=0) if signs else batch.targets.cpu()
        versions = compared(network, batch)[:2] if checked else (rebuilt_outputs(network, batch),)
        shares.append(torch.stack([_shares(logits, targets) for logits in versions]).amax(0))
    return torch.cat(shares)


def _shares(logits: Tensor, targets: Tensor) -> Tensor:
    if logits.shape[1] == 1:
        logits, targets = logits[:, 0], targets.flatten() if targets.numel() == len(targets) else targets
    elif targets.ndim == 1:
        raise InputError("this model gives an output at every position, so it needs a label at each")
    if logits.shape == targets.shape and logits.shape[-1] > 1 and not targets.is_floating_point():
        raise InputError("the labels have a column for each class: pass class indices, or else floats")
    scores, labels = scores_and_labels(logits, targets)
    if scores.isnan().any():
        raise InputError("the model's logits on the data are not finite")
    top = scores.topk(2)
    chosen, lead = top.indices[..., 0], top.values[..., 0] - top.values[..., 1]
    # Only the top class has a positive margin, which is its lead over the next.
    right = at_label(labels, chosen) if labels.ndim == scores.ndim else (chosen == labels).double()
    return torch.column_stack([example_means(1 - right * (lead > gamma), targets) for gamma in (0, *MARGINS)])


def best_margin(
    held: ModelClass, B_x: float, shares: Tensor, draws: Draws, delta: float, doubts: Sequence[str]
) -> tuple[Bound, dict[str, Any]]:
    """The bound on the error rate, free in ``n`` alone, and the measurements that its row reports.

    ``B_x`` is the largest norm in the data, and ``shares`` are their `small_margins`.
    Where every margin's bound is vacuous, the best is the one that would first stop being so.
    """
    # A test input outside the training data's ball is counted as an error, so no B_x has to be assumed.
    net, rounded = held.on_a_grid(B_x, doubts, B_x_from_data=True)
    bound = margin_bound(net.entropy("rank"), delta=rounded.delta(delta / len(MARGINS)))
    trivial = 1 - 1 / max(held.network.output_width, 2)
    errors = np.array([draws.mean(column) for column in shares.T[1:]]).clip(0, 1)
    values = bound(n=np.ceil(draws.n * _LARGER_SAMPLES)[:, None], margin=MARGINS, margin_error=errors).value
    best = values[(values.min(1) < trivial).argmax()].argmin()
    chosen = {"margin": float(MARGINS[best]), "margin_error": float(errors[best])}
    measured = {"n": draws.n, "training_error": float(shares[:, 0].mean()), "trivial": trivial}
    return bound.given(**chosen), chosen | measured
