"""Steps that make, move, pick or rescale tokens. `steps` has the layers, and says what a step is."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from empirical.audits.network.steps import Context, Side, Weight


@dataclass(frozen=True, eq=False)
class Cut:
    """An example of any one shape to tokens, such as an image to its patches."""

    places: Tensor
    """(N, width): where each entry stands in the flattened example."""

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        return [example.flatten()[self.places] for example in sequences]


@dataclass(frozen=True)
class Shift:
    """Adds one vector to every token, or a table with a column for each position."""

    weight: Weight
    columns: Side | None = None
    """The column for each token, if the input says which: a token type, or a position that skips padding."""

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        added = self.weight.read()
        if self.columns:
            pairs = zip(sequences, context.each(self.columns), strict=True)
            return [x + added.T[columns[: len(x)].long()] for x, columns in pairs]
        return [x + (added if added.ndim == 1 else added.T[: len(x)]) for x in sequences]


@dataclass(frozen=True, eq=False)
class Insert:
    """Puts class tokens before or after each sequence. The table has a column for each."""

    weight: Weight
    before: bool

    @property
    def count(self) -> int:
        return math.prod(self.weight.shape[1:])

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        added = torch.atleast_2d(self.weight.read().double().t())
        return [torch.cat([added, x] if self.before else [x, added]) for x in sequences]


@dataclass(frozen=True)
class Gain:
    """Multiplies each coordinate by a weight of its own."""

    weight: Weight

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        gain = self.weight.read()
        return [x * gain for x in sequences]


@dataclass(frozen=True)
class Scale:
    factor: float

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        return [self.factor * x for x in sequences]


@dataclass(frozen=True)
class Select:
    """Keeps the tokens ``start:stop``."""

    start: int
    stop: int | None

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        return [x[self.start : self.stop] for x in sequences]


@dataclass(frozen=True)
class Centre:
    """Takes each token's mean from its coordinates."""

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        return [x - x.mean(1, keepdim=True) for x in sequences]


@dataclass(frozen=True)
class Mean:
    """Over all tokens, or over those that a mask keeps."""

    kept: Side | None = None

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        masks = context.each(self.kept) if self.kept else (torch.ones(len(x)) for x in sequences)
        weights = (mask[None, : len(x)].double().abs() for x, mask in zip(sequences, masks, strict=True))
        return [own @ x / own.sum().clamp(min=1e-300) for x, own in zip(sequences, weights, strict=True)]


@dataclass(frozen=True)
class Flatten:
    """Joins N tokens into one."""

    N: int
    width: int

    def __call__(self, sequences: list[Tensor], context: Context) -> list[Tensor]:
        return [x.reshape(1, -1) for x in sequences]
