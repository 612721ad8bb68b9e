"""One pass through a model that keeps what its heads saw, and the gradients of the loss there."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.heads.finding import check_same_calls, sites_in
from empirical.heads.scoring import Scores, is_regression, scores_of
from empirical.heads.sites import Role, Site
from empirical.heads.watching import Observer, watching
from empirical.inputs.classes import check_logits
from empirical.inputs.examples import Examples
from empirical.inputs.models import evaluation_copy, precision_of, predictions_in, running
from empirical.inputs.padding import find_padding

_NUMBERS_AT_ONCE = 2**25
"""A batch holds about this many outputs and entries of heads, which is what sets the memory used."""
_COPIES_OF_A_HEAD = 4
"""The backward pass keeps several tensors as large as the heads' for each layer."""
_LARGEST_BATCH = 256


@dataclass
class Seen:
    """One call of one attention. Tensors have the shape (examples, heads, positions, features)."""

    site: Site
    tensors: dict[Role, Tensor] = field(default_factory=dict)
    probes: dict[Role, Tensor] = field(default_factory=dict)
    """Zeros that were added to the tensors, so that a gradient belongs to this use of them alone."""
    gradients: dict[Role, Tensor] = field(default_factory=dict)
    attend: Callable[[Tensor], Tensor] | None = None


def _at_least_single(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


class _Recorder(Observer):
    def __init__(self, roles: tuple[Role, ...], differentiated: tuple[Role, ...], replays: bool) -> None:
        self.roles, self.differentiated, self.replays = roles, differentiated, replays
        self.calls: list[Seen] = []
        self._latest: dict[str, Seen] = {}

    def see(self, site: Site, role: Role, tensor: Tensor) -> Tensor:
        if role == self.roles[0]:
            self._latest[site.name] = Seen(site)
            self.calls.append(self._latest[site.name])
        seen = self._latest[site.name]
        seen.tensors[role] = _at_least_single(tensor.detach())  # the model may use autocast
        if role not in self.differentiated:
            return tensor
        seen.probes[role] = tensor.new_zeros(()).expand_as(tensor).requires_grad_()
        return tensor + seen.probes[role]

    def attended(self, site: Site, attend: Callable[[Tensor], Tensor]) -> None:
        self._latest[site.name].attend = attend


class Subject:
    """A copy of a model, in evaluation mode and at least single precision, with its attention found."""

    def __init__(self, model: nn.Module, examples: Examples, regression: bool | None) -> None:
        precision = torch.float64 if precision_of(model) == torch.float64 else torch.float32
        with torch.inference_mode(False):
            self.model = evaluation_copy(model, precision).requires_grad_(False)
        pair = self.prepared(examples[torch.zeros(2, dtype=torch.long)])
        examples = examples.map(_at_least_single)
        self.sites = sites_in(self.model, examples)
        recorder = _Recorder(("queries", "outputs"), (), False)
        with running(), watching(self.model, self.sites, recorder):
            outputs = predictions_in(pair.call(self.model))
        self.regression = is_regression(examples, outputs) if regression is None else regression
        if regression is None and examples.labelled and not self.regression:
            check_logits(self.model, examples, only_the_largest=True)
        self.padding = find_padding(examples, model, (len(examples), *outputs.shape[1:2]))
        in_heads = sum(tensor.numel() for seen in recorder.calls for tensor in seen.tensors.values())
        each = (outputs.numel() + _COPIES_OF_A_HEAD * in_heads) // 2
        self.batch_size = min(max(_NUMBERS_AT_ONCE // each, 2), _LARGEST_BATCH)
        self.positions = max(seen.tensors["outputs"].shape[2] for seen in recorder.calls)
        self.labels = outputs.shape[1 : None if self.regression else -1].numel()
        """For each example, with any padding."""

    def prepared(self, batch: Examples) -> Examples:
        return batch.map(_at_least_single).copied_to(self.model)

    def scores(self, batch: Examples, observer: Observer) -> Scores:
        """The outputs under this observer, without gradients."""
        batch = self.prepared(batch)
        with running(), watching(self.model, self.sites, observer):
            return scores_of(batch.call(self.model), batch, self.regression, self.padding)

    def gradients(
        self,
        batch: Examples,
        roles: tuple[Role, ...],
        generator: torch.Generator,
        *,
        draws: int = 1,
        replays: bool = False,
    ) -> Iterator[tuple[list[Seen], Scores]]:
        """Run the batch once, and give every call's gradients for each draw of the loss.

        With ``replays``, queries are kept but not differentiated, and each call has its ``attend``.
        """
        recorder = _Recorder(("queries", *roles) if replays else roles, roles, replays)
        with self._differentiating(recorder):
            batch = self.prepared(batch)
            scores = scores_of(batch.call(self.model), batch, self.regression, self.padding)
        calls = list(recorder.calls)  # a checkpointed layer adds more during the backward pass
        check_same_calls(_by_module(self.sites), Counter(seen.site.module for seen in calls))
        places = [(seen, role) for seen in calls for role in roles]
        probes = [seen.probes[role] for seen, role in places]
        for draw in range(draws):
            gradients: Sequence[Tensor | None] = [None] * len(places)
            if scores.values.requires_grad:
                with self._differentiating(recorder):
                    slope, again = scores.random_gradient(generator), draw < draws - 1
                    try:
                        gradients = torch.autograd.grad(
                            scores.values, probes, slope, again, allow_unused=True
                        )
                    except RuntimeError as error:
                        cause = str(error).partition("\n")[0]
                        raise InputError(f"the model's backward pass fails: {cause}") from error
            for (seen, role), gradient in zip(places, gradients, strict=True):
                if gradient is None:
                    raise InputError(
                        f"no gradient reaches {seen.site.name} from the outputs: it is unused, detached, "
                        "under no_grad, or in a reentrant checkpoint"
                    )
                seen.gradients[role] = _at_least_single(gradient)
            yield calls, scores

    @contextmanager
    def _differentiating(self, recorder: _Recorder) -> Iterator[None]:
        with (
            torch.inference_mode(False),
            running(),
            torch.enable_grad(),
            watching(self.model, self.sites, recorder),
        ):
            yield


def _by_module(sites: Sequence[Site]) -> Counter[str]:
    return Counter(site.module for site in sites for _ in range(site.calls))
