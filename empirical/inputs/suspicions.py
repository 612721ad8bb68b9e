"""Signs that something the user vouches for is untrue. None is proof, so each is a warning."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from empirical.inputs.examples import Examples
from empirical.inputs.losses import BoundedLoss, are_probabilities
from empirical.inputs.models import evaluation_copy, predictions_in, same_values
from empirical.inputs.reachable import leaves

_CLEARLY_BETTER = 0.75
_NEARLY_ALL = 0.8
_REREAD, _PROBED = 16, 256


def repeated_examples(examples: Examples) -> list[str]:
    repeats = len(examples) - len(np.unique(examples.digests()))
    note = (
        f"{repeats:,} of the {len(examples):,} examples repeat an earlier one: the bound holds if they are "
        "independent draws that happen to agree, and not if they were copied"
    )
    return [note] if repeats else []


def random_dataset(data: Any) -> list[str]:
    """Whether a Dataset gives other values when it is read again, as one with augmentation does."""
    dataset: Any = data.dataset if isinstance(data, DataLoader) else data
    if not isinstance(dataset, Dataset):
        return []

    def read(source: Any) -> list[Tensor]:
        found = leaves([source[index] for index in range(min(_REREAD, len(source)))])
        arrays = (leaf.value for leaf in found if isinstance(leaf.value, Tensor | np.ndarray))
        return [part.clone() if isinstance(part, Tensor) else torch.tensor(part.copy()) for part in arrays]

    note = (
        "the Dataset gives new values at each reading: the bound is about examples altered in that way, and "
        "holds only if each comes from a source of its own"
    )
    return [] if all(map(same_values, read(dataset), read(dataset))) else [note]


def misread_classes(model: nn.Module, examples: Examples, loss: BoundedLoss) -> list[str]:
    """Whether outputs that count as yes-or-no logits look like something else."""
    if not loss.reads_classes:
        return []
    outputs, targets = examples.shuffled()[:_PROBED].run(evaluation_copy(model))
    scores, notes = predictions_in(outputs), []
    if scores.numel() != targets.numel() or are_probabilities(targets):
        return []
    if 0 <= scores.min() < scores.max() <= 1 and scores.min() < 0.5:
        notes.append(
            "the outputs look like probabilities, but a lone output is read as a logit, which means class 1 "
            "if it is above 0: drop the last sigmoid"
        )
    if targets.ndim > 1 and targets.shape[-1] > 1 and (targets.sum(-1) == 1).all():
        notes.append(
            "the targets look one-hot, but each column is read as a yes-or-no label of its own: "
            "pass class indices"
        )
    return notes


def start_that_fits(
    start: nn.Module, trained_loss: float, examples: Examples, loss: BoundedLoss, batch_size: int
) -> list[str]:
    """Whether the start has most of the trained model's advantage over its own loss on shuffled targets."""
    mismatched = replace(examples, targets=examples.shuffled(seed=1).targets)
    fit, chance = (loss.mean(start, each, batch_size, allow_nan=True) for each in (examples, mismatched))
    note = (
        f"before training the model already has loss {fit:.3g} on these examples, against {chance:.3g} by "
        "chance: the bound holds only if its initial weights never saw them"
    )
    fits = fit < _CLEARLY_BETTER * chance and chance - fit >= _NEARLY_ALL * (chance - trained_loss)
    return [note] if fits else []


def warn_of(notes: tuple[str, ...]) -> None:
    """Called by a public function, and points at that function's caller."""
    for note in notes:
        warnings.warn(note, stacklevel=3)
