"""Finding rows that are overlapping windows of one text or series.

Rows that are still in order are found because each starts with the end of the row before, and not of the row
after. Shuffled rows are found by overlaps that are too long to be chance.
"""

import math

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from empirical.inputs.examples import Examples

Codes = NDArray[np.uint64]
"""One number for each position of each row."""

_BASE = np.uint64(0x9E3779B97F4A7C15)
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_PAIRS_COMPARED = 256
_FEWEST_CHANGES = 10
"""An overlap counts once it has matched this many changes of value. Long runs of one value prove nothing."""
_MISSED_SHARE, _MOST_BACKWARD = 0.1, 0.75
_MOST_BY_PHRASES, _MOST_BY_PASSAGES = 0.55, 0.2
"""Shares of the rows. Separate windows of real text also overlap, since it repeats phrases and passages."""
_PASSAGE = 4
"""A passage fills one part in this many of a row, and has this many times the surprise that identifies it."""
_CHANCE_MATCHES = 4


def sequences_in(examples: Examples) -> dict[int | str, Tensor]:
    """The inputs that have positions and are not named as masks, by their place or name."""
    parts: dict[int | str, Tensor] = dict(enumerate(examples.inputs))
    parts |= {name: part for name, part in examples.named_inputs.items() if "mask" not in name}
    return {key: part for key, part in parts.items() if part.ndim > 1}


def most_varied(examples: Examples) -> Tensor | None:
    """The input with the most different rows: the tokens or features, and not a mask beside them."""
    parts = sequences_in(examples).values()
    return max(parts, key=lambda part: len(part[:_PAIRS_COMPARED].unique(dim=0)), default=None)


def are_windows(examples: Examples, first: int = 0) -> bool:
    """Whether the rows from ``first`` on start as others end, along any axis, more often than by chance."""
    views = (
        part.movedim(axis, 1)
        for part in sequences_in(examples).values()
        for axis in range(1, part.ndim)
        if part.shape[axis] > 1
    )
    return are_in_order(examples[first:]) or any(_have_long_overlaps(_codes(view), first) for view in views)


def are_in_order(examples: Examples) -> bool:
    """Whether the rows are overlapping windows, each of which continues the one before."""
    # A padding mask that is sorted by length also moves along by one, but the rows beside it do not.
    varied = most_varied(examples)
    if varied is None:
        return False
    return any(overlap_of(varied.movedim(axis, 1)) for axis in range(1, varied.ndim))


def overlap_of(rows: Tensor) -> int:
    """How many positions each row shares with the one before it, or 0."""
    pairs = (rows[1:] != rows[:-1]).flatten(1).any(1).nonzero()[:, 0]
    if len(pairs) == 0 or rows.shape[1] < 2:
        return 0
    pairs = pairs[:: math.ceil(len(pairs) / _PAIRS_COMPARED)]
    earlier, later = _codes(rows[pairs]), _codes(rows[pairs + 1])
    changes = later[:, 1:] != later[:, :-1]
    # Windows without overlap would differ about this often where they meet.
    at_a_seam = changes.mean()
    for size in range(rows.shape[1] - 1, 0, -1):
        forward = (earlier[:, -size:] == later[:, :size]).all(1)
        if 1 - forward.mean() > _MISSED_SHARE * at_a_seam:
            continue
        backward = (later[:, -size:] == earlier[:, :size]).all(1)
        evidence = changes[forward, : size - 1].sum() + at_a_seam * len(pairs)
        if evidence >= _FEWEST_CHANGES and backward.mean() <= _MOST_BACKWARD:
            return size
    return 0


def _codes(rows: Tensor) -> Codes:
    """A hash of each token, which is whatever lies beyond the second axis."""
    rows = torch.view_as_real(rows) if rows.is_complex() else rows
    bits = rows.cpu().view(_BITS[rows.element_size()]).numpy()
    weights = np.random.default_rng(0).integers(2**63, size=bits[0, 0].size, dtype=np.uint64) * 2 + 1
    tokens = (bits[:, place].reshape(len(bits), -1).astype(np.uint64) for place in range(bits.shape[1]))
    hashes = np.stack([(token ^ (token >> 32)) @ weights for token in tokens], axis=1)
    return pd.util.hash_array(hashes.ravel()).reshape(hashes.shape)


def _have_long_overlaps(codes: Codes, first: int) -> bool:
    """Whether many rows start as another ends, by an overlap that no third row starts with.

    The overlap must also be rare enough to identify a row, since rows from a small set all overlap.
    """
    powers = np.cumprod(np.full(codes.shape[1], _BASE))
    distinct = np.flatnonzero(~pd.Index(codes @ powers).duplicated())
    codes, judged = codes[distinct], distinct >= first
    rows, length = codes.shape
    rarity = _surprise(codes).cumsum(1) / (2 * math.log(rows) + 3)
    starts, ends = np.zeros((2, rows), np.uint64)
    by_phrase, by_passage = np.zeros((2, rows), bool)
    for size in range(1, length):
        starts = starts + codes[:, size - 1] * powers[size - 1]
        ends = (ends + codes[:, -size]) * _BASE
        found = judged & (rarity[:, size - 1] > 1) & (starts != ends) & pd.Index(starts).isin(ends)
        if found.any():
            found &= ~pd.Index(starts).duplicated(keep=False)
            by_phrase |= found
            by_passage |= found & (rarity[:, size - 1] > _PASSAGE) & (_PASSAGE * size >= length)
    limits = np.array([_MOST_BY_PHRASES, _MOST_BY_PASSAGES]) * judged.sum() + _CHANCE_MATCHES
    return bool(([by_phrase.sum(), by_passage.sum()] > limits).any())


def _surprise(codes: Codes) -> NDArray[np.float32]:
    """In nats: nothing for a token that repeats, and otherwise its rarity plus a bit for the change."""
    tokens = pd.factorize(codes.ravel())[0]
    rarity = np.log(2 * tokens.size / np.bincount(tokens)).astype(np.float32)[tokens].reshape(codes.shape)
    rarity[:, 1:] *= codes[:, 1:] != codes[:, :-1]
    return rarity
