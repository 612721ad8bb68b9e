"""Models whose heads are narrower than they were written, for training or for measuring."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from empirical.heads.finding import find_attention
from empirical.heads.pod import WeightedPod
from empirical.heads.sites import Part, Role, Site, role_of
from empirical.heads.watching import Observer, watch
from empirical.inputs.examples import Examples
from empirical.inputs.models import evaluation_copy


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
    def onto(cls, pod: WeightedPod, ranks: Sequence[ArrayLike], *, plain: bool = False) -> "Projections":
        """``ranks`` has, for each site, one rank or one for each of its key heads or value heads."""
        matrices = {
            site.name: torch.from_numpy(own.projection(rank))
            for site, own, rank in zip(pod.sites, pod.plain_modes if plain else pod.modes, ranks, strict=True)
            if np.min(rank) < site.dimension(pod.part)
        }
        return cls(pod.part, matrices)

    def see(self, site: Site, role: Role, tensor: Tensor) -> Tensor:
        if site.name not in self.matrices:
            return tensor
        # The matrices are oblique, and half precision would lose what their large entries cancel.
        precision = torch.promote_types(tensor.dtype, torch.float32)
        matrices = self.matrices[site.name].to(tensor.device, precision)[list(site.groups(self.part))]
        with torch.autocast(tensor.device.type, enabled=False):
            return torch.ops.aten.matmul(tensor.to(precision), matrices).to(tensor.dtype)  # see Observer


def narrowed(model: nn.Module, examples: Examples, m_h: int) -> nn.Module:
    """Narrow every head's queries and keys to their first ``m_h`` coordinates, for training from scratch.

    With rotary positions that keeps only some of the frequencies.

    Args:
        model: Any module in which `find_attention` finds attention.
        examples: Inputs to find the attention with.
        m_h: The head dimension, at most the model's own.

    Returns:
        A copy, in evaluation mode.

    >>> from empirical.inputs.reading import read_inputs
    >>> layer = nn.TransformerEncoderLayer(12, 3, batch_first=True)
    >>> narrow = narrowed(layer, read_inputs(torch.randn(8, 5, 12), layer), m_h=2)
    >>> narrow(torch.randn(1, 5, 12)).shape
    torch.Size([1, 5, 12])
    """
    sites = find_attention(evaluation_copy(model), examples)  # on its own copy, since a run may leave state
    narrow = evaluation_copy(model)
    watch(narrow, sites, _FirstCoordinates(m_h))
    return narrow


def projected(model: nn.Module, pod: WeightedPod, ranks: Sequence[ArrayLike]) -> nn.Module:
    """Cut every head of a trained model to the first modes of its POD.

    Args:
        model: The model that the POD came from. It is not changed.
        pod: From `weighted_pod`.
        ranks: As for `Projections.onto`.

    Returns:
        A copy, in evaluation mode. Its weights can be trained further, and its projections stay fixed.
    """
    cut = evaluation_copy(model)
    watch(cut, pod.sites, Projections.onto(pod, ranks))
    return cut
