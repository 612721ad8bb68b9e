"""A data set split in two, the loss on it, and the default training loop."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.estimation.alpha.arrays import MIN_SEQUENCES
from empirical.inputs.classes import are_probabilities
from empirical.inputs.examples import Examples, is_scored, scored_among
from empirical.inputs.independence import split
from empirical.inputs.losses import cross_entropy, squared_error
from empirical.inputs.models import predictions_in
from empirical.sweeps.job import Job, Run
from empirical.training.loop import fine_adam, train
from empirical.training.streams import stream

MOST_MEASURED = 8192
"""The most sequences that are held out."""
_HELD_OUT_SHARE = 0.2
_BATCH = 32
_IDS_IN_A_BATCH = 2048
_TOKENS_AT_ONCE = 4096


@dataclass(frozen=True)
class Task:
    """What is trained on, what is held out, and how an output is scored."""

    seen: Examples
    unseen: Examples
    classes: bool
    soft: bool
    """Whether the labels are class probabilities."""
    unit: float = 1.0
    """An error times this is in the units of the user's labels."""

    @classmethod
    def of(cls, examples: Examples, *, classes: bool, soft: bool, seed: int, independent: bool) -> "Task":
        _check(examples)
        if classes and not soft and not is_whole(examples.targets):
            raise InputError(
                "class labels must be whole numbers, or probabilities that are not negative and add up to 1"
            )
        held_out = min(round(_HELD_OUT_SHARE * len(examples)), MOST_MEASURED)
        seen, unseen = split(examples, held_out, seed, independent=independent)
        return cls(seen, unseen, classes, soft)

    def usual_batch(self, *, tokens: bool) -> int:
        """An id's row of a table learns only from the batches that hold it, so ids need larger ones."""
        if tokens:
            return max(_BATCH, min(256, _IDS_IN_A_BATCH // self.seen.all_inputs[0].shape[1]))
        has_one_label = self.seen.targets.shape[1:2] in ((), (1,))
        return 2 * _BATCH if has_one_label else _BATCH

    def losses(self, outputs: Any, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each label's loss, which is zero where it is not scored, and which labels are scored.

        The entropy of class probabilities is taken off, so that a perfect model has zero.
        """
        outputs, targets = squeezed(predictions_in(outputs)), squeezed(targets)
        if not self.classes:
            values = squared_error(outputs, targets)
        elif self.soft:
            shares = nn.functional.normalize(targets.double().clamp(min=0), p=1, dim=-1)
            values = cross_entropy(outputs, targets.double()) + torch.xlogy(shares, shares).sum(-1)
        else:
            values = cross_entropy(outputs, targets.long())
        scored = scored_among(values, targets)
        return values.where(scored, 0), scored

    def errors(self, model: nn.Module) -> tuple[float, float]:
        """The mean loss of a label on the training and on the held-out sequences."""
        model.eval()
        sample = self.seen[: max(len(self.unseen), MOST_MEASURED // 2)]
        return self._error(model, sample), self._error(model, self.unseen)

    def _error(self, model: nn.Module, examples: Examples) -> float:
        length = max(math.prod(part.shape[1:2]) for part in examples.all_inputs)
        total, count = 0.0, 0
        for batch in examples.batches(max(2, _TOKENS_AT_ONCE // length)):
            losses, scored = self.losses(*batch.run(model))
            total += float(losses.detach().sum())
            count += int(scored.sum())
        return self.unit * total / count

    def train(self, model: nn.Module, run: Run, job: Job, *, seed: int, members: int = 1) -> None:
        """Adam, at the run's ``steps``, ``batch`` and ``rate``. A stack's outputs lie end to end."""
        seen, order = self.seen.map(lambda tensor: tensor.to(job.device)), stream(seed, "batches")

        def loss(step: int) -> Tensor:
            """A sum, since Adam ignores the scale. Every label counts alike, in any batch."""
            batch = seen[torch.randint(len(seen), (run["batch"],), generator=order)]
            losses, _ = self.losses(batch.call(model), torch.cat([batch.targets] * members))
            return losses.reshape(members, -1).sum(1)

        train(model.train(), loss, steps=run["steps"], adam=fine_adam(run["rate"]), progress=job.progress)


def squeezed(values: Tensor) -> Tensor:
    """Without axes of length 1, but for the batch's."""
    return values.reshape(len(values), *(size for size in values.shape[1:] if size > 1))


def is_whole(values: Tensor) -> bool:
    return not values.is_floating_point() or bool((values == values.round()).all())


def are_distributions(targets: Tensor) -> bool:
    """Whether the last axis holds class probabilities, or one-hot integers."""
    return are_probabilities(targets.double())


def check_are_numbers(targets: Tensor) -> None:
    if is_whole(targets):
        raise InputError(
            "the labels are whole numbers: pass classes=True (--classes) if they are classes, "
            "or classes=False (--no-classes) to regress them"
        )


def _check(examples: Examples) -> None:
    if len(examples) < MIN_SEQUENCES:
        raise InputError(f"the data have {len(examples)} sequences, and at least {MIN_SEQUENCES} are needed")
    targets = examples.targets.reshape(len(examples), -1).double()
    scored = is_scored(targets)
    if targets.abs().max() > 1e30:
        raise InputError("the labels have values beyond 1e30: rescale them")
    first_of_each_column = targets.gather(0, scored.int().argmax(0, keepdim=True))
    if (targets == first_of_each_column)[scored].all():
        raise InputError("the labels are the same for every sequence, so there is nothing to learn")
