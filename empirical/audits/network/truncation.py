"""Each head's POD under sample inputs, and what cutting it to m modes does to the head's output."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from bounds.approximation import pod_mean_square, pod_pointwise
from bounds.approximation.heads import tails, weighted_modes
from empirical.audits.network.network import Network
from empirical.audits.network.steps import HIDDEN, Attention, Context, Projected, Step
from empirical.inputs.examples import Examples

_ROUNDING = 1e-9
"""A change below this share of the values' diameter is not held against its bound."""

Truncation = dict[str, np.ndarray]
"""One layer's columns of `Audit.heads`, with the heads along the first axis.

A curve runs over m = 0 to m_h modes kept. It is a root mean square over the queries, divided by that of the
head's output about its mean.
"""


def truncations(
    network: Network, batches: list[Examples], track: Callable[[list[Step]], Iterable[Step]] = iter
) -> dict[Attention, Truncation]:
    """Each head is cut alone: its input comes from the whole model, uncut."""
    found: dict[Attention, Truncation] = {}

    def watch(attention: Attention, W_O: Tensor, projected: Iterator[Projected]) -> None:
        found[attention] = _truncation(W_O, projected)

    context = Context(batches, watch)
    sequences = context.sequences()
    for step in track(list(network.steps)):
        if len(found) < len(set(network.attentions)):
            sequences = step(sequences, context)
    return found


def _truncation(W_O: Tensor, sequences: Iterator[Projected]) -> Truncation:
    projected, masks = [], []
    for *vectors, offsets in sequences:
        # Padding is left out: a token that no query sees, or that sees none.
        real = (offsets > HIDDEN).any(1).all(0) & (offsets > HIDDEN).any(2).all(0)
        if real.any():
            projected.append([part[:, real] for part in vectors])
            masks.append(offsets[:, real][:, :, real])
    queries, keys, values = (torch.cat(parts, 1) for parts in zip(*projected, strict=True))
    # W_O has the lengths of its triangular factor, which keeps the values as narrow as the head.
    values = (values - values.mean(1, keepdim=True)) @ torch.linalg.qr(W_O, mode="r").R.mT
    # The plain POD is the weighted one, with the keys' covariance for the weight. The products of a query's
    # and a key's coordinates add up to their logit, less its mean over keys.
    centred = keys - keys.mean(1, keepdim=True)
    modes = weighted_modes(*(x.mT @ x / x.shape[1] for x in (queries, centred)))
    query_modes, key_modes = queries @ torch.tensor(modes.encoder), centred @ torch.tensor(modes.decoder).mT

    outputs, visible_keys = [], 0
    changes, ceilings = np.zeros((2, len(W_O), queries.shape[2] + 1))
    closest = np.zeros(len(W_O))
    lengths = [mask.shape[1] for mask in masks]
    per_sequence = (whole.split(lengths, 1) for whole in (queries, keys, values, query_modes, key_modes))
    for q, k, v, phi, psi, offsets in zip(*per_sequence, masks, strict=True):
        hidden = offsets <= HIDDEN
        output, change, oscillation = _cut(q @ k.mT + offsets, hidden, v, phi, psi)
        diameter = torch.cdist(v, v, compute_mode="donot_use_mm_for_euclid_dist").amax((1, 2))[:, None, None]
        ceiling = pod_pointwise(K_F=1, R_f=diameter.numpy(), oscillation=oscillation).value
        changes += np.square(change).sum(2)
        ceilings += np.square(ceiling).sum(2)
        telling = change > _ROUNDING * diameter.numpy() + 1e-13 * v.abs().amax((1, 2), keepdim=True).numpy()
        ratios = np.divide(change, ceiling, out=np.zeros_like(change), where=telling)
        closest = np.maximum(closest, ratios.max((1, 2)))
        outputs.append(output)
        visible_keys += int((~hidden[0]).sum())

    tokens = sum(lengths)
    iid = pod_mean_square(
        K_F=1,
        R_f=2 * values.norm(dim=2).amax(1, keepdim=True).numpy(),
        N=math.ceil(visible_keys / tokens),
        tail=tails(modes.spectrum),
        diagonal=_sums_after(query_modes * key_modes).square().mean(1).numpy(),
    ).value
    variance = torch.cat(outputs, 1).var(1, correction=0).sum(1, keepdim=True).numpy()

    def relative(mean_square: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(mean_square > 1e-300, np.sqrt(mean_square / variance), 0)

    return {
        "pod_spectrum": modes.spectrum,
        "change": relative(changes / tokens),
        "change_bound": relative(ceilings / tokens),
        "change_iid_bound": relative(iid),
        "closest_to_bound": closest,
    }


def _cut(
    logits: Tensor, hidden: Tensor, values: Tensor, query_modes: Tensor, key_modes: Tensor
) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """The uncut output, and as (H, m, query) the size of its change and the range of the logits dropped."""
    mask = torch.zeros_like(logits).masked_fill(hidden, -math.inf)
    logits = logits + mask
    output = logits.softmax(2) @ values
    heads, N, modes = query_modes.shape
    change, oscillation = logits.new_zeros(2, heads, modes + 1, N)
    dropped = torch.zeros_like(logits)
    for m in reversed(range(modes)):
        dropped.baddbmm_(query_modes[:, :, m, None], key_modes[:, None, :, m])
        change[:, m] = ((logits - dropped).softmax(2) @ values - output).norm(dim=2)
        oscillation[:, m] = (dropped + mask).amax(2) - (dropped - mask).amin(2)
    return output, change.numpy(), oscillation.numpy()


def _sums_after(terms: Tensor) -> Tensor:
    """Along the last axis, the sum of the terms after the first m, for m = 0 to their number."""
    return torch.nn.functional.pad(terms, (0, 1)).flip(-1).cumsum(-1).flip(-1)
