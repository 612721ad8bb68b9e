"""How many independent draws a data set holds, and keeping the parts of a split apart.

Rows with the same inputs may agree by chance or be copies of one draw, and the data cannot tell which.
A bound taken at `Draws` holds if all repeats are chance, and if all are copies. With ``independent=True``
the user vouches that every row is a draw.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from bounds.core.errors import InputError
from empirical.inputs.examples import Examples, row_digests
from empirical.inputs.models import same_values
from empirical.inputs.near_copies import have_near_copies
from empirical.inputs.ordered import Steps, steps
from empirical.inputs.reachable import leaves, tensors_among
from empirical.inputs.windows import are_windows, sequences_in

_VOUCH = "if every row is an independent draw, pass independent=True"
_MOST_SHARED = 0.05
"""Leaving out this share of a test set moves a mean by at most this share of the loss's range."""
_REREAD = 16


@dataclass(frozen=True)
class Draws:
    """Which draw each row belongs to. Take a bound at ``mean(losses)`` and ``n``."""

    groups: Tensor
    """For each row, a number below ``n``."""

    @property
    def n(self) -> int:
        return int(self.groups.max()) + 1

    def each(self, losses: Tensor) -> Tensor:
        """Each draw's mean loss, from one or more losses for each row. NaN is not scored."""
        return torch.bincount(self.groups, _row_means(losses)) / torch.bincount(self.groups)

    def mean(self, losses: Tensor) -> float:
        """The mean over rows, which is right if repeats are chance, or that over draws if it is larger."""
        return max(float(_row_means(losses).mean()), float(self.each(losses).mean()))

    @property
    def notes(self) -> tuple[str, ...]:
        rows = len(self.groups)
        note = f"the {rows:,} rows hold {self.n:,} distinct inputs, and only those are counted: {_VOUCH}"
        return (note,) if self.n < rows else ()


def draws(examples: Examples, *, independent: bool = False) -> Draws:
    """Rows with the same inputs count as one draw. Overlapping windows and near copies are refused."""
    if independent:
        return Draws(torch.arange(len(examples)))
    check_are_apart(examples)
    return Draws(torch.from_numpy(np.unique(row_digests(examples.all_inputs), return_inverse=True)[1]))


def samples(
    model: nn.Module, data: Any, examples: Examples, *, ordered: bool, independent: bool
) -> Draws | Steps:
    """What a guarantee counts in ``examples``, which were read from the user's ``data``."""
    if ordered and independent:
        raise InputError("pass ordered=True for one series, or independent=True for separate draws: not both")
    if not independent:
        check_is_fixed(data)
    return steps(model, examples) if ordered else draws(examples, independent=independent)


def check_are_apart(examples: Examples) -> None:
    """Refuse rows that depend on each other without being equal, since they cannot be counted."""
    if are_windows(examples):
        raise InputError(
            "the rows are overlapping windows of one text or series, so they are not independent: cut them "
            f"without overlap, or pass ordered=True to certify_held_out or certify; {_VOUCH}"
        )
    if have_near_copies(examples):
        raise InputError(
            "many rows are near copies of others, as after augmentation, so they are not independent: "
            f"pass one for each source; {_VOUCH}"
        )


def split(
    examples: Examples, held_out: int, seed: int, *, independent: bool = False
) -> tuple[Examples, Examples]:
    """The rest and a random held-out part, both shuffled, with all the copies of an input on one side.

    The part has ``held_out`` rows, or the nearest count that whole groups of copies allow. This is for
    measuring. Where repeats are chance neither side is a fair sample, since a common input is missing from
    one: a guarantee needs rows of `Examples.shuffled`, and `are_new` then tells which to measure on.
    """
    groups = draws(examples, independent=independent).groups
    sizes, generator = torch.bincount(groups), torch.Generator().manual_seed(seed)
    if len(sizes) < 2:
        raise InputError(f"the data hold one distinct input, so none can be held out: {_VOUCH}")
    rows = torch.randperm(len(examples), generator=generator)
    # Without copies the part is the first rows of a shuffle, so that it does not depend on their hashes.
    order = groups[rows] if len(sizes) == len(rows) else torch.randperm(len(sizes), generator=generator)
    taken = int((sizes[order].cumsum(0)[:-1] - held_out).abs().argmin()) + 1
    is_held_out = torch.isin(groups[rows], order[:taken])
    return examples[rows[~is_held_out]], examples[rows[is_held_out]]


def are_new(test: Examples, training: Examples) -> Tensor:
    """For each test row, whether its inputs are absent from training."""
    return torch.from_numpy(~np.isin(row_digests(test.all_inputs), row_digests(training.all_inputs)))


def unseen(test: Examples, training: Examples, *, independent: bool = False) -> Examples:
    """The test set less the few rows whose inputs are in training. More than a few are refused."""
    if independent:
        return test
    shared = ~are_new(test, training)
    if shared.sum() > _MOST_SHARED * len(test):
        raise InputError(
            f"{int(shared.sum()):,} of the {len(test):,} test inputs are also in the training data: "
            f"leave them out; {_VOUCH}"
        )
    test = test[~shared]
    pairs = zip(sequences_in(training).values(), sequences_in(test).values(), strict=False)
    both = tuple(torch.cat(pair) for pair in pairs if pair[0].shape[1:] == pair[1].shape[1:])
    together = Examples(both, {}, torch.empty(len(training) + len(test), 0))
    if have_near_copies(together, first=len(training)):
        raise InputError(f"many test rows are near copies of training rows or of each other; {_VOUCH}")
    if are_windows(together, first=len(training)):
        raise InputError(
            "the test rows are windows that overlap each other or the training rows: cut the text or series "
            f"in two first, and then into windows without overlap; {_VOUCH}"
        )
    return test


def check_is_fixed(data: Any) -> None:
    """Refuse a Dataset that gives other values when it is read again: its copies could not be seen."""
    dataset: Any = data.dataset if isinstance(data, DataLoader) else data
    if not isinstance(dataset, Dataset):
        return

    def read(source: Any) -> list[Tensor]:
        first = [source[index] for index in range(min(_REREAD, len(source)))]
        return [part.clone() for part in tensors_among(leaves(first))]

    if not all(map(same_values, read(dataset), read(dataset))):
        raise InputError(
            f"the Dataset gives new values at each reading: switch its augmentation off; {_VOUCH}"
        )


def _row_means(losses: Tensor) -> Tensor:
    return losses.double().reshape(len(losses), -1).nanmean(1)
