"""How far fine-tuning moved each weight. docs/theory/real-models.md proves what the bounds may make of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bounds.core import InputError
from empirical.audits.network.measure import Measured
from empirical.audits.network.network import Network
from empirical.audits.network.norms import Norms, matrix_norms, product_norms
from empirical.audits.network.steps import Attention, OfHead, Weight, walk, weights_of

UNCHANGED = replace(matrix_norms(torch.zeros(1)), rank_limit=0)


def changes(network: Network, start: Network) -> Measured:
    """Pair each weight with the start's, and measure the difference. A new task head gets no entry.

    The bounds hold around any weights fixed before the data, so a wrong pairing can only loosen them.
    """
    if list(map(_form, network.attentions)) != list(map(_form, start.attentions)):
        raise InputError(f"start must have the same attention layers as the model, and {start.name} does not")
    found: Measured = {}
    weights, starts = dict(_labelled(network)), dict(_labelled(start))
    for key, weight in weights.items():
        if old := starts.get(key) or _stored_beside(weight, start):
            found[weight] = _change(weight.read(), old.read(), _rank_limit(network, weight, start, old))
    if all(found.get(weight) is UNCHANGED for weight in weights.values()):
        raise InputError("the model has the same weights as start: was start copied before training?")
    for attention, old_attention in zip(network.attentions, start.attentions, strict=True):
        found.update(_heads(attention, old_attention, found))
    return found


def _change(after: Tensor, before: Tensor, rank: int) -> Norms:
    return UNCHANGED if torch.equal(after, before) else matrix_norms(after.double() - before).of_rank(rank)


def _form(attention: Attention) -> tuple[Any, ...]:
    return attention.H, attention.biased, [getattr(attention, role).weight.shape for role in "qkvo"]


def _labelled(network: Network) -> Iterator[tuple[Any, Weight]]:
    """Files and live models name tensors differently, so a weight is known by its part in the network."""
    seen: Counter[str] = Counter()
    for step in walk(network.steps):
        for weight in weights_of(step):
            seen[weight.label] += 1
            yield (weight.label, weight.shape, seen[weight.label]), weight


def _stored_beside(weight: Weight, start: Network) -> Weight | None:
    """A tensor that the start holds but does not use, such as the pooler in BERT's own file."""
    for name in str(weight.tensor), str(weight.tensor).partition(".")[2]:
        if name in start.unused and start.checkpoint.tensors[name].shape == weight.shape:
            return replace(weight, tensor=name, read=partial(start.checkpoint.read, name))
    return None


def _rank_limit(network: Network, weight: Weight, start: Network, old: Weight) -> int:
    """The rank of a LoRA adapter, if the weight is exactly its start plus that adapter. Else full rank."""
    stored = network.checkpoint.tensors.get(str(weight.tensor))
    base = start.checkpoint.tensors.get(str(old.tensor))
    if stored and stored.adapted and base:
        under, rank = stored.adapted
        if torch.equal(under.load().double().cpu(), base.load().double().cpu()):
            return rank
    return min(weight.shape)


def _heads(attention: Attention, start: Attention, found: Measured) -> Iterator[tuple[OfHead, Norms]]:
    """The change in each matrix that a head's bound covers: Q and V, or q, k, v and o if it is rotary."""
    now, before, limits = attention.weights(), start.weights(), {}
    for role in now:
        linear = getattr(attention, role)
        limits[role] = found[linear.weight].rank_limit if linear.weight in found else min(linear.weight.shape)
        # A bias is one more column.
        limits[role] += role != "o" and attention.biased and found.get(linear.bias) is not UNCHANGED
    for head in range(attention.H):
        new, old = ({role: whole[role][head] for role in whole} for whole in (now, before))
        step = {role: new[role] - old[role] for role in new}
        rank = {role: min(limits[role], *step[role].shape) if step[role].any() else 0 for role in new}
        if attention.turns:
            moved = {role: _change(new[role], old[role], rank[role]) for role in new}
        else:
            # A·B − A₀·B₀ = (A − A₀)·B + A₀·(B − B₀), which can have twice the rank of A·B.
            Q = torch.cat([step["k"], old["k"]]).T, attention.logit_scale * torch.cat([new["q"], step["q"]])
            V = torch.cat([step["o"], old["o"]], 1), torch.cat([new["v"], step["v"]])
            moved = {"Q": _of_product(*Q, rank["q"] + rank["k"]), "V": _of_product(*V, rank["v"] + rank["o"])}
        yield from ((OfHead(attention, head, role), change) for role, change in moved.items())


def _of_product(left: Tensor, right: Tensor, rank: int) -> Norms:
    return product_norms(left, right, torch.float64).of_rank(rank) if rank else UNCHANGED
