"""One pass over a network's weights, which keeps their norms and nothing else."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from empirical.audits.network.norms import Norms, matrix_norms, product_norms
from empirical.audits.network.steps import Attention, Embedding, Linear, Step, Weight, walk


@dataclass(frozen=True)
class HeadNorms:
    Q: Norms
    """Of logit_scale·W_Kᵀ W_Q, without biases."""
    V: Norms
    """Of W_O W_V, without biases."""
    covered: dict[str, Norms]
    """Of the matrices that the bound covers, with biases: Q and V, or q, k, v and o if rotary."""


@dataclass
class Measured:
    matrices: dict[Weight, Norms] = field(default_factory=dict)
    precisions: dict[Weight, torch.dtype] = field(default_factory=dict)
    vectors: dict[Weight, Tensor] = field(default_factory=dict)
    heads: dict[Attention, list[HeadNorms]] = field(default_factory=dict)


def measure(steps: Sequence[Step], track: Callable[[list[Step]], Iterable[Step]] = iter) -> Measured:
    """Measure every weight and head. ``track`` wraps the loop over steps, for a progress bar."""
    measured = Measured()
    embeddings: dict[str | None, Weight] = {}
    for step in track(list(walk(steps))):
        for weight in weights_of(step):
            stored = weight.read()
            measured.precisions[weight] = stored.dtype
            if stored.ndim == 1:
                measured.vectors[weight] = stored.to(torch.float64, copy=True)
            elif isinstance(step, Linear) and _is_transpose(stored, embeddings.get(weight.tensor)):
                measured.matrices[weight] = measured.matrices[embeddings[weight.tensor]].transposed()
            else:
                measured.matrices[weight] = matrix_norms(stored)
        if isinstance(step, Embedding):
            embeddings[step.weight.tensor] = step.weight
        if isinstance(step, Attention):
            precisions = [measured.precisions[weight] for weight in weights_of(step)]
            measured.heads[step] = _heads(step, max(precisions, key=lambda dtype: torch.finfo(dtype).eps))
    return measured


def _is_transpose(matrix: Tensor, table: Weight | None) -> bool:
    return table is not None and torch.equal(matrix, table.read().T)


def weights_of(step: Step) -> Iterator[Weight]:
    for part in vars(step).values():
        if isinstance(part, Linear):
            yield from weights_of(part)
        elif isinstance(part, Weight) and part.tensor is not None:
            yield part


def _heads(attention: Attention, precision: torch.dtype) -> list[HeadNorms]:
    weights = attention.weights()
    width = attention.q.weight.shape[1]

    def forms(q: Tensor, k: Tensor, v: Tensor, o: Tensor) -> dict[str, Norms]:
        return {
            "Q": product_norms(k.T, attention.logit_scale * q, precision),
            "V": product_norms(o, v, precision),
        }

    heads = []
    for q, k, v, o in zip(weights.query, weights.key, weights.value, weights.output, strict=True):
        plain = forms(q[:, :width], k[:, :width], v[:, :width], o)
        if attention.turns:
            covered = {role: matrix_norms(matrix) for role, matrix in zip("qkvo", (q, k, v, o), strict=True)}
        else:
            covered = forms(q, k, v, o) if attention.biased else plain
        heads.append(HeadNorms(plain["Q"], plain["V"], covered))
    return heads
