"""Narrow heads, trained from random weights to reproduce one real head's output.

A student keeps the head's values and mask. It learns its own m_h queries and keys, as linear maps of the
head's, so its logits can be any kernel of rank m_h in the span of the head's modes.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from empirical.audits.network.truncation import pod_modes
from empirical.experiments.pod.real_heads_data import Head
from empirical.training.loop import Adam, cosine, train
from empirical.training.streams import stream

_HELD_OUT_SHARE = 1 / 6
_START = 0.02
_LEAST_VARIANCE = 1e-10
"""As a share of the largest. Whitening stretches no direction that holds only rounding."""


class Teacher:
    """A head as a target. Its spectrum and its whitening come from the training sequences alone."""

    def __init__(self, head: Head, device: str) -> None:
        self.sequences = len(head.queries)
        self.trained_on = seen = self.sequences - round(_HELD_OUT_SHARE * self.sequences)
        queries, keys = head.queries.double(), head.keys.double()
        keys = keys - keys[:seen].mean((0, 1))  # the softmax ignores a shift of every key
        self.spectrum = pod_modes(queries[:seen].flatten(0, 1)[None], keys[:seen].flatten(0, 1)[None])[0][0]
        self.queries, self.keys = (_whitened(part, seen).float().to(device) for part in (queries, keys))

        mask = torch.zeros(head.hidden.shape).masked_fill(head.hidden, -math.inf)
        attention = (queries @ keys.mT + mask).softmax(2).float()
        variance = (attention @ head.values)[:seen].flatten(0, 1).var(0, correction=0).sum()
        # Two attention rows differ by weights that add up to zero, so centring changes only the rounding.
        values = head.values - head.values.mean(1, keepdim=True)
        self.mask, self.attention = mask.to(device), attention.to(device)
        self.products = (values @ values.mT / variance).to(device)

    def errors(self, logits: Tensor, chosen: Tensor) -> Tensor:
        """Each student's mean squared error over the output's variance, from (batch, students, N, N)."""
        gaps = (logits + self.mask).softmax(3) - self.attention[chosen, None]
        squares = (gaps.flatten(1, 2) @ self.products[chosen]).view_as(gaps) * gaps
        return squares.sum((0, 2, 3)) / (len(chosen) * len(self.mask))


def _whitened(vectors: Tensor, seen: int) -> Tensor:
    """By the symmetric root, which is blind to the other side and so tells a student nothing of the modes."""
    sample = vectors[:seen].flatten(0, 1)
    variances, directions = torch.linalg.eigh(sample.T @ sample / len(sample))
    stretch = variances.clamp(min=_LEAST_VARIANCE * variances[-1]).rsqrt()
    return vectors @ ((directions * stretch) @ directions.T)


class Students(nn.Module):
    """One student for each head dimension, padded to the widest with queries and keys that stay zero."""

    scales: Tensor

    def __init__(self, widths: Sequence[int], dimension: int, seed: int) -> None:
        super().__init__()
        starts = [torch.randn(2, dimension, m_h, generator=stream(seed, "student", m_h)) for m_h in widths]
        padded = _START * torch.stack([pad(start, (0, max(widths) - start.shape[2])) for start in starts], 2)
        self.query, self.key = nn.Parameter(padded[0]), nn.Parameter(padded[1])
        self.register_buffer("scales", torch.tensor(widths)[:, None] ** -0.5)

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """From the head's whitened queries and keys to logits (batch, students, N, N)."""
        own_queries, own_keys = (
            (vectors @ weights.flatten(1)).unflatten(2, weights.shape[1:]).transpose(1, 2)
            for vectors, weights in ((queries, self.query * self.scales), (keys, self.key))
        )
        return own_queries @ own_keys.mT

    def keep_widest(self) -> None:
        self.query, self.key = (nn.Parameter(weights[:, -1:].clone()) for weights in (self.query, self.key))
        self.scales = self.scales[-1:]


def train_students(
    teacher: Teacher, widths: Sequence[int], *, seed: int, steps: int, batch: int, rate: float
) -> tuple[list[float], list[float]]:
    """The errors on the training sequences and on the held-out ones, for widths in rising order.

    Each list ends with one more entry: the widest student after as many steps again.
    """
    device = teacher.queries.device
    students = Students(widths, teacher.queries.shape[2], seed).to(device)
    order = stream(seed, "batches")
    # Many heads rest on the first token. A student that gets there fast overshoots, saturates its softmax and
    # never returns, so the warm-up is long and the momentum short.
    adam = Adam(rate, betas=(0.7, 0.95), eps=1e-12, schedule=cosine(warm_up=steps // 3))

    def errors(chosen: Tensor) -> Tensor:
        return teacher.errors(students(teacher.queries[chosen], teacher.keys[chosen]), chosen)

    @torch.no_grad()
    def errors_on(start: int, stop: int) -> list[float]:
        pieces = torch.arange(start, stop, device=device).split(batch)
        return (torch.stack([len(part) * errors(part) for part in pieces]).sum(0) / (stop - start)).tolist()

    def train_and_measure() -> tuple[list[float], list[float]]:
        picks = torch.randint(teacher.trained_on, (steps, batch), generator=order).to(device)
        train(students, lambda step: errors(picks[step]), steps=steps, adam=adam)
        return errors_on(0, teacher.trained_on), errors_on(teacher.trained_on, teacher.sequences)

    seen, unseen = train_and_measure()
    students.keep_widest()
    longer_seen, longer_unseen = train_and_measure()
    return seen + longer_seen, unseen + longer_unseen
