"""Steps that make, move, pick or rescale tokens. `steps` has the layers, and says what a step is."""

from dataclasses import dataclass

import torch
from torch import Tensor

from empirical.audits.network.steps import Watch, Weight


@dataclass(frozen=True, eq=False)
class Cut:
    """An example of any one shape to tokens, as a module's own reshaping does it."""

    shape: tuple[int, ...]
    places: Tensor
    """(N, width): where each entry stands in the flattened example."""

    def cut(self, example: Tensor) -> Tensor:
        return example.flatten()[self.places]

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        return [self.cut(example) for example in sequences]


@dataclass(frozen=True, eq=False)
class Shift:
    """Adds one vector to every token, or a table with a column for each position."""

    weight: Weight

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        added = self.weight.read()
        return [x + (added if added.ndim == 1 else added.T[: len(x)]) for x in sequences]


@dataclass(frozen=True, eq=False)
class Insert:
    """Puts class tokens before or after each sequence. The table has a column for each."""

    weight: Weight
    before: bool

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        added = self.weight.read().double().T
        return [torch.cat([added, x] if self.before else [x, added]) for x in sequences]


@dataclass(frozen=True, eq=False)
class Gain:
    """Multiplies each coordinate by a weight of its own."""

    weight: Weight

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        gain = self.weight.read()
        return [x * gain for x in sequences]


@dataclass(frozen=True)
class Scale:
    factor: float

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        return [self.factor * x for x in sequences]


@dataclass(frozen=True)
class Select:
    """Keeps the tokens ``start:stop``."""

    start: int
    stop: int | None

    @property
    def single(self) -> bool:
        return self.stop == self.start + 1 or self.start == -1

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        return [x[self.start : self.stop] for x in sequences]


@dataclass(frozen=True)
class Mean:
    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        return [x.mean(0, keepdim=True) for x in sequences]


@dataclass(frozen=True)
class Flatten:
    """Joins N tokens into one."""

    N: int
    width: int

    def __call__(self, sequences: list[Tensor], watch: Watch | None) -> list[Tensor]:
        return [x.reshape(1, -1) for x in sequences]
