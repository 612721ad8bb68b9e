"""Models whose heads are narrower than they were written, for training or for measuring."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from bounds.approximation.heads import Modes
from bounds.core.errors import InputError
from empirical.heads.finding import find_attention
from empirical.heads.pod import WeightedPod
from empirical.heads.sites import Part, Role, Site, role_of
from empirical.heads.watching import Observer, watch
from empirical.inputs.copying import copy_with_closures
from empirical.inputs.examples import Examples
from empirical.inputs.models import evaluation_copy
from empirical.inputs.numbers import COUNT


class _FirstCoordinates(Observer):
    roles = ("queries",)

    def __init__(self, m_h: int) -> None:
        self.m_h = m_h

    def see(self, site: Site, role: Role, tensor: Tensor) -> Tensor:
        if self.m_h == site.key_dim:
            return tensor
        # The model divides its logits by √D, and a head of dimension m would divide them by √m.
        scale = tensor.new_zeros(site.key_dim)
        scale[: self.m_h] = math.sqrt(site.key_dim / self.m_h)
        return tensor * scale


class Projections(Observer):
    """Multiplies each head's queries, or its outputs, by a matrix. A site without matrices is left alone."""

    def __init__(self, part: Part, matrices: Mapping[str, Tensor]) -> None:
        self.part, self.roles, self.matrices = part, (role_of(part),), matrices

    @classmethod
    def onto(
        cls, sites: Sequence[Site], part: Part, modes: Sequence[Modes], ranks: Sequence[ArrayLike]
    ) -> "Projections":
        """``ranks`` has, for each site, one rank or one for each of its key heads or value heads."""
        matrices = {
            site.name: torch.from_numpy(own.projection(rank))
            for site, own, rank in zip(sites, modes, ranks, strict=True)
            if np.min(rank) < site.dimension(part)
        }
        return cls(part, matrices)

    def see(self, site: Site, role: Role, tensor: Tensor) -> Tensor:
        if site.name not in self.matrices:
            return tensor
        # The matrices are oblique, and half precision would lose what their large entries cancel.
        precision = torch.promote_types(tensor.dtype, torch.float32)
        matrices = self.matrices[site.name].to(tensor.device, precision)[list(site.groups(self.part))]
        with torch.autocast(tensor.device.type, enabled=False):
            return (tensor.to(precision) @ matrices).to(tensor.dtype)


def _check_dimension(m_h: int, sites: Sequence[Site], part: Part) -> None:
    COUNT.check(m_h=m_h)
    narrowest = min(sites, key=lambda site: site.dimension(part))
    if m_h > narrowest.dimension(part):
        raise InputError(
            f"m_h = {m_h} is above {narrowest.dimension(part)}, the head dimension of {narrowest.name}: "
            "a head can be narrowed but not widened"
        )


def narrowed(model: nn.Module, examples: Examples, m_h: int) -> nn.Module:
    """Narrow every head's queries and keys to their first ``m_h`` coordinates, for training from scratch.

    With rotary positions that keeps only some of the frequencies.

    Args:
        model: Any module in which `find_attention` finds attention.
        examples: Inputs to find the attention with.
        m_h: The head dimension, at most the model's own.

    Returns:
        A module of the model's class that shares its parameters and buffers. The model itself stays wide.

    >>> from empirical.inputs.reading import read_inputs
    >>> layer = nn.TransformerEncoderLayer(12, 3, batch_first=True)
    >>> narrow = narrowed(layer, read_inputs(torch.randn(8, 5, 12), layer), m_h=2)
    >>> narrow.linear1.weight is layer.linear1.weight
    True
    """
    sites = find_attention(model, examples)
    _check_dimension(m_h, sites, "keys")
    plain = (value for part in model.modules() for value in vars(part).values() if isinstance(value, Tensor))
    twin = copy_with_closures(model, {id(t): t for t in chain(model.parameters(), model.buffers(), plain)})
    watch(twin, sites, _FirstCoordinates(m_h))
    return twin


def projected(model: nn.Module, pod: WeightedPod, m_h: int) -> nn.Module:
    """Cut every head of a trained model to the first ``m_h`` modes of its POD.

    Args:
        model: The model that the POD came from. It is not changed.
        pod: From `weighted_pod`.
        m_h: The head dimension, at most the model's own.

    Returns:
        An independent copy. Its weights can be trained further, and its projections stay fixed.
    """
    _check_dimension(m_h, pod.sites, pod.part)
    return cut_copy(
        model, pod.sites, Projections.onto(pod.sites, pod.part, pod.modes, [m_h] * len(pod.sites))
    )


def cut_copy(model: nn.Module, sites: Sequence[Site], projections: Projections) -> nn.Module:
    """A copy with these projections in place, and each of its modules in the mode that it was in."""
    duplicate = evaluation_copy(model)
    for copied, original in zip(duplicate.modules(), model.modules(), strict=True):
        copied.training = original.training
    watch(duplicate, sites, projections)
    return duplicate
