"""How a stack of models reads a batch of tokens: vectors through fixed features, ids through tables.

The members share each batch, so the fixed features are computed once for all of them. Tokens run along the
last axis of every tensor, which lets the processor vectorise over them although the models are narrow.
"""

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn

from empirical.training.sinusoids import frequency_ladder, whitening
from empirical.training.stacked import uniform

_TABLE_GAIN = 10.0
"""A table's row is trained only in the steps that meet its id, so its steps are this much longer."""


class Vectors(nn.Module):
    """Coordinates and a ladder of sinusoids in each, whitened on a ``sample`` (tokens, d), and a constant."""

    waves: Tensor
    phases: Tensor
    mixing: Tensor

    def __init__(self, sample: Tensor, most_sinusoids: int) -> None:
        super().__init__()
        self.plain = self.linear = d = sample.shape[1]
        low, high = sample.aminmax(dim=0)
        # Every function of a coordinate with two values is linear already.
        graded = ((sample > low) & (sample < high)).any(0)
        ladder = frequency_ladder(most_sinusoids // 2 // max(1, int(graded.sum())))
        waves = (torch.eye(d)[:, graded, None] / (high - low)[graded, None] * ladder).flatten(1).T
        starts, quarter = -waves @ low, torch.tensor([math.pi / 2])
        self.fixed_units = 2 * len(starts)
        self.size = d + self.fixed_units + 1
        self.register_buffer("waves", torch.cat([waves, waves, torch.zeros(1, d)]))
        self.register_buffer("phases", torch.cat([starts, starts + quarter, quarter])[:, None])

        unmixed = self._unmixed(sample.T)[:-1]
        centre = unmixed.mean(1, keepdim=True)
        white = whitening(unmixed - centre)
        mixing = torch.eye(self.size)
        mixing[:-1] = torch.cat([white, -white @ centre], 1)
        self.register_buffer("mixing", mixing)

    def _unmixed(self, coordinates: Tensor) -> Tensor:
        return torch.cat([coordinates, torch.addmm(self.phases, self.waves, coordinates).sin_()])

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """From (batch, N, d) to the plain coordinates and all the features, each (features, N·batch)."""
        coordinates = tokens.permute(2, 1, 0).flatten(1)
        return coordinates, self.mixing @ self._unmixed(coordinates)

    def start(self, generators: Sequence[Generator], outputs: int, inputs: int, gain: float) -> Tensor:
        return uniform(generators, outputs, inputs, bound=gain / inputs**0.5)

    def read(self, weights: Tensor, features: Tensor) -> Tensor:
        """(members, outputs, features) on one of `forward`'s results gives (members, outputs, N·batch)."""
        return (weights.flatten(0, 1) @ features).view(*weights.shape[:2], -1)


class Ids(nn.Module):
    """The same for ids below ``vocabulary``. Their features are one-hot, so a product is a look-up.

    A table can express any function of the id, so it stands in for the units that would be sinusoids.
    """

    linear = 0
    """How many of the features are linear in the token."""

    def __init__(self, vocabulary: int, replaced_units: int) -> None:
        super().__init__()
        self.fixed_units = replaced_units
        self.plain = self.size = vocabulary

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        ids = tokens.T.flatten()
        return ids, ids

    def start(self, generators: Sequence[Generator], outputs: int, inputs: int, gain: float) -> Tensor:
        return uniform(generators, outputs, inputs, bound=gain / _TABLE_GAIN)

    def read(self, weights: Tensor, features: Tensor) -> Tensor:
        return _TABLE_GAIN * weights.gather(2, features.expand(*weights.shape[:2], -1))
