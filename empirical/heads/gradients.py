"""One pass through a model that keeps what its heads saw, and the gradients of the loss there."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.heads.finding import check_same_calls, find_attention
from empirical.heads.scoring import Scores, is_regression, scores_of
from empirical.heads.sites import Role, Site
from empirical.heads.watching import Observer, watch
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
    gradients: dict[Role, list[Tensor]] = field(default_factory=dict)
    """One for each draw of the loss."""
    attend: Callable[[Tensor], Tensor] | None = None


def _at_least_single(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


class Recorder(Observer):
    """Keeps what each call of attention saw, in one pass."""

    def __init__(self, roles: tuple[Role, ...], replays: bool = False) -> None:
        self.roles, self.replays = roles, replays
        self.calls: list[Seen] = []
        self._latest: dict[str, Seen] = {}

    def see(self, site: Site, role: Role, tensor: Tensor) -> Tensor:
        if role == self.roles[0]:
            self._latest[site.name] = Seen(site)
            self.calls.append(self._latest[site.name])
        seen = self._latest[site.name]
        seen.tensors[role] = _at_least_single(tensor.detach())  # the model may use autocast
        if self.replays and role == "queries":  # a replay needs no gradient in them, which saves memory
            return tensor
        seen.probes[role] = tensor.new_zeros(()).expand_as(tensor).requires_grad_()
        return tensor + seen.probes[role]

    def attended(self, site: Site, attend: Callable[[Tensor], Tensor]) -> None:
        self._latest[site.name].attend = attend


class Subject:
    """A copy of a model, in evaluation mode and at least single precision, with its attention found."""

    @running()
    def __init__(self, model: nn.Module, examples: Examples, regression: bool | None) -> None:
        precision = torch.float64 if precision_of(model) == torch.float64 else torch.float32
        with torch.inference_mode(False):
            self.model = evaluation_copy(model, precision).requires_grad_(False)
        examples = examples.map(_at_least_single)
        self.sites = find_attention(self.model, examples)
        pair = examples[torch.zeros(2, dtype=torch.long)]
        outputs = predictions_in(pair.run(self.model)[0])
        self.regression = is_regression(examples, outputs) if regression is None else regression
        if regression is None and examples.labelled and not self.regression:
            check_logits(self.model, examples, only_the_largest=True)
        self.padding = find_padding(examples, model, (len(examples), *outputs.shape[1:2]))
        self.labels = outputs.shape[1 : None if self.regression else -1].numel()
        """For each example, with any padding."""

        recorder = Recorder(("queries", "outputs"))
        self._watched = watch(self.model, self.sites, recorder)
        pair.run(self.model)
        in_heads = sum(tensor.numel() for seen in recorder.calls for tensor in seen.tensors.values())
        each = (outputs.numel() + _COPIES_OF_A_HEAD * in_heads) // 2
        self.batch_size = min(max(_NUMBERS_AT_ONCE // each, 2), _LARGEST_BATCH)
        self.positions = max(seen.tensors["outputs"].shape[2] for seen in recorder.calls)

    def scores(self, batch: Examples, observer: Observer) -> Scores:
        """The outputs under this observer, which stays in place for any backward pass."""
        for forward in self._watched:
            forward.observer = observer
        batch = batch.map(_at_least_single).copied_to(self.model)
        return scores_of(batch.call(self.model), batch, self.regression, self.padding)

    @torch.inference_mode(False)
    @running()
    @torch.enable_grad()
    def gradients(
        self, batch: Examples, recorder: Recorder, generator: torch.Generator, draws: int = 1
    ) -> tuple[list[Seen], int]:
        """Run the batch once. Returns every call, with its gradients for each draw, and the label count."""
        scores = self.scores(batch, recorder)
        calls = list(recorder.calls)  # a checkpointed layer adds more during the backward pass
        expected = Counter(site.module for site in self.sites for _ in range(site.calls))
        check_same_calls(expected, Counter(seen.site.module for seen in calls))
        places = [(seen, role) for seen in calls for role in seen.probes]
        probes = [seen.probes[role] for seen, role in places]
        for draw in range(draws):
            slope, again = scores.random_gradient(generator), draw < draws - 1
            gradients: Sequence[Tensor | None] = [None] * len(probes)
            try:
                if scores.values.requires_grad:
                    gradients = torch.autograd.grad(scores.values, probes, slope, again, allow_unused=True)
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                raise InputError(f"the model's backward pass fails: {cause}") from error
            for (seen, role), gradient in zip(places, gradients, strict=True):
                if gradient is None:
                    raise InputError(
                        f"no gradient reaches {seen.site.name} from the outputs: it is unused, detached, "
                        "under no_grad, or in a reentrant checkpoint"
                    )
                seen.gradients.setdefault(role, []).append(_at_least_single(gradient))
        return calls, len(scores)
