"""Finding rows that are slightly changed copies of each other, such as stored augmentations."""

import numpy as np
import torch

from empirical.inputs.examples import Examples, row_digests
from empirical.inputs.windows import most_varied

_PROBED, _MOST_COLUMNS = 128, 256
_GAP, _GAP_AFTER_A_PAIR, _GAP_AFTER_A_CLASS = 3, 20, 200
"""How many times farther than a row's near copies the next row must be. Close pairs also arise by chance."""
_FEWEST_SOURCES = 25
"""A cluster of more than one part in this many of the rows may be a class."""
_MOST_NEAR, _CHANCE_MATCHES = 0.35, 4
"""A share of the rows. Independent points on a line, the worst case, have such a gap a fifth of the time."""


def have_near_copies(examples: Examples, first: int = 0) -> bool:
    """Whether many of the rows from ``first`` on have some neighbours that are far nearer than the rest."""
    part = most_varied(examples)
    if part is None or part.is_complex():
        return False
    table = part.cpu().flatten(1)
    columns = torch.randperm(table.shape[1], generator=torch.Generator().manual_seed(0))
    table = table[:, columns[:_MOST_COLUMNS]]
    distinct = torch.from_numpy(np.unique(row_digests([table]), return_index=True)[1])
    rows = table[distinct].to(torch.promote_types(table.dtype, torch.float32))
    probes = rows[distinct >= first][:_PROBED]  # in the order of their hashes, which is random
    if len(probes) < _FEWEST_SOURCES:
        return False
    gaps = torch.full((len(rows) // 4,), _GAP_AFTER_A_CLASS)
    gaps[: len(rows) // _FEWEST_SOURCES] = _GAP
    gaps[0] = _GAP_AFTER_A_PAIR
    norm = 2 if part.is_floating_point() else 0  # rows of ids are as far apart as the places that differ
    near = 0
    for some in probes.split(8):
        distances = torch.cdist(some, rows, norm, compute_mode="donot_use_mm_for_euclid_dist")
        nearest = distances.topk(len(gaps) + 2, largest=False).values[:, 1:]
        near += int((nearest[:, 1:] > gaps * nearest[:, :-1]).any(1).sum())
    return near > _MOST_NEAR * len(probes) + _CHANCE_MATCHES
