"""Ways to round one tensor, from the shortest to the most faithful."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from bounds.core.errors import InputError
from empirical.certificates.weight_code.arithmetic import Integers
from empirical.certificates.weight_code.integers import MAX_MAGNITUDE, MAX_RADIUS
from empirical.certificates.weight_code.recipes import (
    MAX_RANK,
    MAX_STEP_INDEX,
    STEPS_PER_OCTAVE,
    Recipe,
    matrix_shape,
    step_size,
)
from empirical.inputs.models import same_values

Floats = NDArray[np.float64]
Rounding = tuple[int, tuple[Integers, ...]]
"""A step index and the factors."""
Priced = list[tuple[Recipe, float]]
"""Recipes, each with the error or the loss that it adds."""

_OCTAVES = 9
_DEAD_ZONES = (0.5, 0.8, 2.0)
"""Entries smaller than this many steps become zero. The first is plain rounding."""
_LEFT_LEVELS = (1, 2, 4, 10, 30, 100)
_SMALL = 10_000
"""Larger tensors try one grid step per octave, as all do in a hasty search."""


def _round(values: Floats, dead_zone: float = 0.5) -> Integers:
    nearest = np.rint(values).clip(-MAX_RADIUS, MAX_RADIUS).astype(np.int64)
    return np.where(np.abs(values) < dead_zone, 0, nearest)


def _step_indices(values: Floats, *, octaves: float, stride: int) -> list[int]:
    """Steps from about the largest entry downwards."""
    largest = np.abs(values).max()
    if largest == 0:
        return []
    top = math.ceil(STEPS_PER_OCTAVE * math.log2(largest)) + 1
    indices = range(top, top - round(STEPS_PER_OCTAVE * octaves), -stride)
    return [index for index in indices if abs(index) < MAX_STEP_INDEX]


def _grids(offset: Floats, hasty: bool) -> Iterator[Rounding]:
    stride = STEPS_PER_OCTAVE if hasty or offset.size > _SMALL else 1
    for index in _step_indices(offset, octaves=_OCTAVES, stride=stride):
        roundings = (_round(offset / step_size(index), dead_zone) for dead_zone in _DEAD_ZONES)
        # Dead zones that leave the same number of non-zeros give the same integers.
        distinct = {np.count_nonzero(integers): integers for integers in roundings}
        yield from ((index, (integers,)) for non_zeros, integers in distinct.items() if non_zeros)


def _low_ranks(offset: Floats, hasty: bool) -> Iterator[Rounding]:
    """Round the leading singular vectors, fit and round the right factor to them, then refit the left."""
    if math.prod(offset.shape) <= sum(offset.shape) + 1 or not offset.any():
        return
    vectors, singular, _ = np.linalg.svd(offset, full_matrices=False)
    for rank in _promising_ranks(singular, offset.shape):
        leading = vectors[:, :rank] / np.abs(vectors[:, :rank]).max(axis=0)
        for levels in _LEFT_LEVELS[3:4] if hasty else _LEFT_LEVELS:
            right = np.linalg.pinv(np.rint(levels * leading)) @ offset
            stride = STEPS_PER_OCTAVE if hasty or offset.size > _SMALL else 2
            for index in _step_indices(right, octaves=4 + math.log2(levels) / 2, stride=stride):
                rounded = _round(right / step_size(index))
                yield index, (_round(offset @ np.linalg.pinv(rounded * step_size(index))), rounded)


def _promising_ranks(singular: Floats, shape: tuple[int, ...]) -> list[int]:
    """Up to four ranks that save entries: the widest gap in the spectrum, and three shares of its energy."""
    most = min(MAX_RANK, math.prod(shape) // sum(shape))
    energy = np.cumsum((singular / singular[0]) ** 2)
    ranks = {int(np.searchsorted(energy, share * energy[-1])) + 1 for share in (0.5, 0.9, 0.99)}
    ranks.add(int(np.argmax(singular[:most] / (singular[1 : most + 1] + 1e-4 * singular[0]))) + 1)
    return sorted(rank for rank in ranks if rank <= most)


def _exact_integers(name: str, trained: Tensor, like: Tensor) -> Recipe:
    values = trained.detach().cpu().long().numpy().reshape(matrix_shape(like.shape))
    if np.abs(values.astype(float)).max() > MAX_MAGNITUDE:
        raise InputError(f"{name!r} holds integers above {MAX_MAGNITUDE:.1e}, which cannot be coded")
    return Recipe(like, factors=(values.copy(),) if values.any() else ())


def candidates(name: str, trained: Tensor, like: Tensor, *, has_start: bool, hasty: bool = False) -> Priced:
    """Recipes with their squared errors, by rising length and falling error. ``hasty`` tries fewer."""
    if has_start and same_values(trained, like):
        return [(Recipe(like, from_start=True), 0.0)]
    if not trained.is_floating_point():
        return [(_exact_integers(name, trained, like), 0.0)]
    if not trained.isfinite().all():
        raise InputError(
            f"{name!r} holds NaN or infinity; if it is a fixed mask, pass `start`, which has it too"
        )
    front: Priced = []
    for from_start in (False, True) if has_start and like.isfinite().all() else (False,):
        base = Recipe(like, from_start)
        offset = (trained.detach().cpu().double() - base.tensor().double()).numpy()
        offset = offset.reshape(matrix_shape(like.shape))
        for index, factors in chain([(0, ())], _grids(offset, hasty), _low_ranks(offset, hasty)):
            recipe = Recipe(like, from_start, index, factors)
            front = _with(front, recipe, float(np.square(offset - recipe.offset()).sum()))
    return front


def _with(front: Priced, recipe: Recipe, error: float) -> Priced:
    """Add a recipe, keeping only those that no other beats in both length and error."""
    kept: Priced = []
    for entry in sorted([*front, (recipe, error)], key=lambda entry: (entry[0].bits, entry[1])):
        if not kept or entry[1] < kept[-1][1]:
            kept.append(entry)
    return kept
