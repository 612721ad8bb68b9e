"""One tensor's description: (zero or its value at the start) + step · (integers, or a product of two)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from empirical.certificates.weight_code.arithmetic import (
    Integers,
    Message,
    Reader,
    damaged,
    joined,
    positive,
    signed,
    uniform,
)
from empirical.certificates.weight_code.integers import MAX_RADIUS, integers, read_integers

STEPS_PER_OCTAVE = 4
MAX_STEP_INDEX = 800
MAX_RANK = 1024
"""With entries up to MAX_RADIUS, a product of factors is exact in float64, so it is the same everywhere."""

_STEP_GROUP = 8
_CHEAPEST_STEP_INDEX = -12


def step_size(index: int) -> float:
    """The grid steps …, 1, 1.25, 1.5, 1.75, 2, 2.5, …, all exact in binary. Index 0 is 1."""
    octave, part = divmod(index, STEPS_PER_OCTAVE)
    return math.ldexp(1 + part / STEPS_PER_OCTAVE, octave)


def matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """A tensor seen as a matrix: its first axis longer than 1, against all the others."""
    rows = next((size for size in shape if size > 1), 1)
    return rows, math.prod(shape) // rows


def _forms(like: Tensor) -> int:
    """How many numbers of factors a tensor can have: 0 and 1, and 2 for a matrix of floats."""
    return 3 if like.is_floating_point() and min(matrix_shape(like.shape)) > 1 else 2


@dataclass(frozen=True, eq=False)
class Recipe:
    """The description of a tensor with the shape and type of ``like``."""

    like: Tensor
    """The tensor of the template model. Its values matter only if ``from_start``."""
    from_start: bool = False
    step_index: int = 0
    factors: tuple[Integers, ...] = ()
    """None for the base alone, one for a grid, two for a low-rank matrix."""

    def offset(self) -> NDArray[np.float64]:
        """What is added to the base, as a matrix."""
        if not self.factors:
            return np.zeros(matrix_shape(self.like.shape))
        first, *rest = (factor.astype(np.float64) for factor in self.factors)
        # Adding zero turns −0, whose appearance depends on the matrix library, into 0.
        return step_size(self.step_index) * (first @ rest[0] if rest else first) + 0.0

    def tensor(self) -> Tensor:
        """The tensor described, on the CPU."""
        like = self.like.detach().cpu()
        base = like if self.from_start else torch.zeros(like.shape, dtype=like.dtype)
        if not self.factors:
            return base
        if like.is_floating_point():
            return (base.double() + torch.from_numpy(self.offset()).reshape(like.shape)).to(like.dtype)
        return (base.long() + torch.from_numpy(self.factors[0]).reshape(like.shape)).to(like.dtype)

    def message(self, *, has_start: bool) -> Message:
        parts = [uniform(self.from_start, 2)] if has_start else []
        parts.append(uniform(len(self.factors), _forms(self.like)))
        if self.factors and self.like.is_floating_point():
            group, within = divmod(self.step_index - _CHEAPEST_STEP_INDEX, _STEP_GROUP)
            parts += [signed(group), uniform(within, _STEP_GROUP)]
        if len(self.factors) == 2:
            parts.append(positive(len(self.factors[1])))
        return joined(*parts, *map(integers, self.factors))

    @cached_property
    def bits(self) -> float:
        """The ideal length, leaving out the one bit that names the base."""
        return self.message(has_start=False).bits

    def describe(self) -> str:
        """The recipe in words."""
        if not self.factors:
            return "as at the start" if self.from_start else "zero"
        parts = ["change from the start"] if self.from_start else []
        if len(self.factors) == 2:
            parts.append(f"rank {len(self.factors[1])}")
        non_zeros = sum(np.count_nonzero(factor) for factor in self.factors)
        size = sum(factor.size for factor in self.factors)
        return ", ".join(
            [*parts, f"step {step_size(self.step_index):.3g}", f"{non_zeros} of {size} non-zero"]
        )


def read_recipe(reader: Reader, like: Tensor, *, has_start: bool) -> Recipe:
    """Read what :meth:`Recipe.message` sent."""
    from_start = has_start and bool(reader.uniform(2))
    form = reader.uniform(_forms(like))
    if form == 0:
        return Recipe(like, from_start)
    step_index = 0
    if like.is_floating_point():
        step_index = _CHEAPEST_STEP_INDEX + _STEP_GROUP * reader.signed() + reader.uniform(_STEP_GROUP)
        if abs(step_index) > MAX_STEP_INDEX:
            raise damaged("a grid step in it is out of range")
    rows, columns = matrix_shape(like.shape)
    if form == 1:
        return Recipe(like, from_start, step_index, (read_integers(reader, (rows, columns)),))
    rank = reader.positive(at_most=min(rows, columns, MAX_RANK))
    factors = read_integers(reader, (rows, rank)), read_integers(reader, (rank, columns))
    if max(np.abs(factor).max() for factor in factors) > MAX_RADIUS:
        raise damaged("a factor in it is out of range")
    return Recipe(like, from_start, step_index, factors)
