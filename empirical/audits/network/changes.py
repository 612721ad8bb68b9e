"""How far fine-tuning moved each weight. docs/theory/real-models.md proves what the bounds may make of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from bounds.core import InputError
from empirical.audits.network.measure import weights_of
from empirical.audits.network.norms import Norms, matrix_norms, product_norms
from empirical.audits.network.opening import Model
from empirical.audits.network.steps import Attention, Linear, Weight, walk


@dataclass(frozen=True)
class Change:
    """The difference between a matrix and its start."""

    rank: int
    """A bound that follows from shapes and adapters, never from rounding. It is 0 for no change."""
    norms: Norms | None = None


@dataclass
class Changes:
    """A weight that the start lacks, such as a new task head, has no entry."""

    matrices: dict[Weight, Change] = field(default_factory=dict)
    vectors: dict[Weight, Tensor] = field(default_factory=dict)
    heads: dict[Attention, list[dict[str, Change]]] = field(default_factory=dict)


def changes(model: Model, start: Model) -> Changes:
    """Pair each weight with the start's, and measure the difference.

    The bounds hold around any weights fixed before the data, so a wrong pairing can only loosen them.
    """
    attentions = model.network.attentions, start.network.attentions
    if list(map(_form, attentions[0])) != list(map(_form, attentions[1])):
        raise InputError(
            f"start must have the same attention layers as the model, and {start.checkpoint.name} does not"
        )
    found, starts = Changes(), dict(_labelled(start))
    for key, weight in _labelled(model):
        if (old := starts.get(key) or _stored_beside(weight, model, start)) is None:
            continue
        after, before = weight.read(), old.read()
        if after.ndim == 1:
            found.vectors[weight] = after.double() - before
        elif (after == before).all():
            found.matrices[weight] = Change(0)
        else:
            rank = min(*weight.shape, *_adapter_rank(model, weight, start, old))
            found.matrices[weight] = Change(rank, matrix_norms(after.double() - before))
    for attention, old_attention in zip(*attentions, strict=True):
        found.heads[attention] = list(_heads(attention, old_attention, found))
    moved = any(c.rank for c in found.matrices.values()) or any(v.any() for v in found.vectors.values())
    if not moved and len(found.matrices) + len(found.vectors) == len(list(_labelled(model))):
        raise InputError("the model has the same weights as start: was start copied before training?")
    return found


def _form(attention: Attention) -> tuple[Any, ...]:
    parts = attention.q, attention.k, attention.v, attention.o
    return attention.H, attention.biased, [part.weight.shape for part in parts]


def _labelled(model: Model) -> Iterator[tuple[Any, Weight]]:
    """Files and live models name tensors differently, so a weight is known by its part in the network."""
    seen: Counter[Any] = Counter()
    for step in walk(model.network.steps):
        for weight in weights_of(step):
            seen[weight.label] += 1
            yield (weight.label, weight.shape, seen[weight.label]), weight


def _stored_beside(weight: Weight, model: Model, start: Model) -> Weight | None:
    """A tensor that the start holds but does not use, such as the pooler in BERT's own file."""
    name = str(weight.tensor)
    for old in name, name.partition(".")[2]:
        stored = start.checkpoint.tensors.get(old)
        if old in start.network.unused and stored and stored.shape == weight.shape:
            return Weight(weight.role, weight.layer, old, weight.shape, lambda: start.checkpoint.read(old))  # noqa: B023
    return None


def _adapter_rank(model: Model, weight: Weight, start: Model, old: Weight) -> list[int]:
    """The rank of a LoRA adapter, if the weight is exactly its start plus that adapter."""
    stored, base = (
        model.checkpoint.tensors.get(str(weight.tensor)),
        start.checkpoint.tensors.get(str(old.tensor)),
    )
    if not (stored and stored.adapted and base):
        return []
    under, rank = stored.adapted
    return [rank] if torch.equal(under.load().double().cpu(), base.load().double().cpu()) else []


def _heads(attention: Attention, start: Attention, found: Changes) -> Iterator[dict[str, Change]]:
    """The change in each matrix that a head's bound covers: Q and V, or q, k, v and o if it is rotary."""

    def rank(part: Linear, *, with_bias: bool = True) -> int:
        if part.weight.tensor is None:
            return 0
        moved = (
            with_bias
            and attention.biased
            and (part.bias not in found.vectors or found.vectors[part.bias].any())
        )
        return found.matrices.get(part.weight, Change(min(part.weight.shape))).rank + bool(moved)

    ranks = {
        "q": rank(attention.q),
        "k": rank(attention.k),
        "v": rank(attention.v),
        "o": rank(attention.o, with_bias=False),
    }
    now, before = attention.weights(), start.weights()
    for head in range(attention.H):
        new = dict(zip("qkvo", (whole[head] for whole in vars(now).values()), strict=True))
        old = dict(zip("qkvo", (whole[head] for whole in vars(before).values()), strict=True))
        step = {role: new[role] - old[role] for role in new}
        most = {role: min(ranks[role], *step[role].shape) * bool(step[role].any()) for role in new}
        if attention.turns:
            yield {role: Change(most[role], matrix_norms(step[role]) if most[role] else None) for role in new}
            continue
        # A·B − A₀·B₀ = (A − A₀)·B + A₀·(B − B₀), which can have twice the rank of A·B.
        Q = torch.cat([step["k"], old["k"]]).T, attention.logit_scale * torch.cat([new["q"], step["q"]])
        V = torch.cat([step["o"], old["o"]], 1), torch.cat([new["v"], step["v"]])
        yield {"Q": _of_product(*Q, most["q"] + most["k"]), "V": _of_product(*V, most["v"] + most["o"])}


def _of_product(left: Tensor, right: Tensor, rank: int) -> Change:
    rank = min(rank, len(left), right.shape[1])
    return Change(rank, product_norms(left, right, torch.float64) if rank else None)
