"""The POD of every head, weighted by the loss. The formulas are in `bounds.approximation.heads`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from bounds.approximation.heads import Modes, extra_loss, weighted_modes
from bounds.core.errors import InputError
from empirical.heads.gradients import Recorder, Seen, Subject
from empirical.heads.sites import Part, Role, Site, role_of
from empirical.inputs.examples import Examples


@dataclass(frozen=True, eq=False)
class WeightedPod:
    """For each site, the modes of its key heads or value heads. Query heads that share one are pooled."""

    sites: Sequence[Site]
    part: Part
    regression: bool
    modes: Sequence[Modes]
    plain_modes: Sequence[Modes]
    """Without the loss: weighted by the keys' covariance or, for values, not at all."""
    tokens: Sequence[int]
    """For each site, how many of its queries the scored outputs depend on."""

    @property
    def spectra(self) -> list[np.ndarray]:
        """For each site, the singular values, of shape (key heads, dimension)."""
        return [modes.spectrum for modes in self.modes]

    def extra_loss(self, m_h: int) -> float:
        """How much worse a model trained with heads of this dimension is predicted to be.

        The unit is nats a scored label or, for regression, mean square an output.
        """
        return sum(extra_loss(spectra, m_h, regression=self.regression) for spectra in self.spectra)


def weighted_pod(
    model: nn.Module,
    examples: Examples,
    *,
    part: Part = "keys",
    regression: bool | None = None,
    seed: int = 0,
) -> WeightedPod:
    """Find the directions of each head that matter most to a model's outputs. The model is not changed.

    Args:
        model: Any module in which `find_attention` finds attention.
        examples: Each is run forwards and backwards once. Targets only say which outputs count.
        part: "keys" or "values".
        regression: Whether the outputs are numbers and not logits. By default the targets decide.
        seed: Of the random gradients.

    Returns:
        A `WeightedPod`.

    >>> from empirical.inputs.reading import read_inputs
    >>> layer = nn.TransformerEncoderLayer(12, 3, batch_first=True)
    >>> pod = weighted_pod(layer, read_inputs(torch.randn(20, 5, 12), layer), regression=True)
    >>> pod.spectra[0].shape, pod.extra_loss(1) > pod.extra_loss(3) > pod.extra_loss(4) == 0
    ((3, 4), True)
    """
    return pod_of(Subject(model, examples, regression), examples, part, torch.Generator().manual_seed(seed))


class _Moments:
    """Running sums over the rows of each head, in double precision."""

    def __init__(self) -> None:
        self.count = 0
        self.total: Tensor | float = 0.0
        self.products: Tensor | float = 0.0

    def add(self, tensor: Tensor, counted: Tensor) -> None:
        """``counted`` has the shape (examples, positions)."""
        rows = tensor.transpose(0, 1).expand(-1, len(counted), -1, -1)[:, counted].cpu().double()
        self.count += rows.shape[1]
        self.total += rows.sum(1, keepdim=True)
        self.products += rows.mT @ rows

    def mean_square(self) -> np.ndarray:
        return np.asarray(self.products) / max(self.count, 1)

    def covariance(self) -> np.ndarray:
        mean = np.asarray(self.total) / max(self.count, 1)
        return self.mean_square() - mean.mT @ mean


def _matters(seen: Seen, role: Role) -> Tensor:
    """The positions that a scored output depends on. That leaves out padding, however it was masked."""
    return (seen.gradients[role][0] != 0).any(3).any(1)


def pod_of(
    subject: Subject,
    examples: Examples,
    part: Part,
    generator: torch.Generator,
    advance: Callable[[int], None] = lambda examples: None,
) -> WeightedPod:
    """`weighted_pod` for a `Subject`. Only sums are kept, so memory does not grow with the examples."""
    role = role_of(part)
    roles: tuple[Role, ...] = ("queries", "keys", "outputs") if part == "keys" else ("outputs",)
    sums = {site.name: (_Moments(), _Moments(), _Moments()) for site in subject.sites}
    labels = 0
    for batch in examples.batches(subject.batch_size):
        calls, count = subject.gradients(batch, Recorder(roles), generator)
        labels += count
        for seen in calls:
            vectors, gradients, keys = sums[seen.site.name]
            vectors.add(seen.tensors[role], _matters(seen, "outputs"))
            gradients.add(seen.gradients[role][0], _matters(seen, role))
            if part == "keys":
                repeats = seen.site.heads // seen.tensors["keys"].shape[1]
                keys.add(seen.tensors["keys"].repeat_interleave(repeats, 1), _matters(seen, "keys"))
        advance(len(batch))
    modes, plain_modes = [], []
    for site in subject.sites:
        vectors, gradients, keys = sums[site.name]
        groups = np.array(site.groups(part))
        members = np.eye(groups.max() + 1)[groups]
        moment = np.einsum("hg,hij->gij", members / members.sum(0), vectors.mean_square())
        weight = np.einsum("hg,hij->gij", members, np.asarray(gradients.products)) / labels
        if not np.isfinite([moment, weight]).all():
            raise InputError(
                f"the gradients in {site.name} are not finite: is a whole row of its mask hidden?"
            )
        plain = keys.covariance()[members.argmax(0)] if part == "keys" else np.eye(site.value_dim)
        modes.append(weighted_modes(moment, weight))
        plain_modes.append(weighted_modes(moment, plain))
    tokens = [sums[site.name][0].count for site in subject.sites]
    return WeightedPod(subject.sites, part, subject.regression, modes, plain_modes, tokens)
