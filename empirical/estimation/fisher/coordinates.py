"""The directions in which each weight tensor may move, in units of its size."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from bounds.core import InputError, unknown
from empirical.inputs.numbers import COUNT, POSITIVE

_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Coordinates:
    """One tensor's unit and, under a rank constraint, the tangent space of the matrices of that rank."""

    unit: float
    directions: int
    is_free: bool
    """Whether no bound holds its norm. The unit is then its present norm, and only steadies the numbers."""
    tangent: tuple[Tensor, Tensor, Tensor] | None = None
    """The left and right singular bases, and a mask of the entries in them that may move."""
    above_rank: bool = False

    @classmethod
    def of(cls, weight: Tensor, scale: float | None, rank: int | None) -> "Coordinates":
        matrix = weight.detach().cpu().double().reshape(len(weight) if weight.ndim else 1, -1)
        values = torch.linalg.svdvals(matrix)
        # A tensor of about zero, such as a bias, is still free to move.
        unit = scale or (float(values[0]) if values[0] > _TOLERANCE else 1.0)
        if rank is None or rank >= len(values):
            return cls(unit, weight.numel(), scale is None)
        left, _, right = torch.linalg.svd(matrix)
        moves = (torch.arange(len(left))[:, None] < rank) | (torch.arange(len(right)) < rank)
        above_rank = bool(values[rank] > _TOLERANCE * values[0])
        return cls(unit, int(moves.sum()), scale is None, (left, right, moves), above_rank)

    def express(self, gradients: Tensor) -> Tensor:
        """Gradients (m, *shape) as (m, directions)."""
        gradients = self.unit * gradients.cpu().double()
        if self.tangent is None:
            return gradients.reshape(len(gradients), -1)
        left, right, moves = self.tangent
        return (left.T @ gradients @ right.T)[:, moves]


def coordinates_of(weights: Mapping[str, Tensor], scales: Any, ranks: Any) -> dict[str, Coordinates]:
    """Each weight's coordinates, from the ``scales`` and ``ranks`` of `predict_risk`."""
    scales = dict.fromkeys(weights, scales) if isinstance(scales, Real) else scales
    scales, ranks = _by_name("scales", scales, weights), _by_name("ranks", ranks, weights)
    POSITIVE.check(**{f"the scale of {name}": scale for name, scale in scales.items()})
    COUNT.check(**{f"the rank of {name}": rank for name, rank in ranks.items()})
    for name in ranks:
        if weights[name].ndim != 2:
            raise InputError(f"{name} has shape {tuple(weights[name].shape)}, and only a matrix has a rank")
    return {
        name: Coordinates.of(weight, scales.get(name), ranks.get(name)) for name, weight in weights.items()
    }


def _by_name(role: str, given: Any, weights: Mapping[str, Tensor]) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{role} must map the names of parameters to numbers, not be {given!r}")
    for name in given or {}:
        if name not in weights:
            raise InputError(f"{role}: {unknown('trainable parameter', str(name), weights)}")
    return dict(given or {})
