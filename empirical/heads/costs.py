"""What cutting heads costs: predicted for every head and rank at once, and measured for chosen ranks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bounds.approximation.heads import Modes, cut_costs, share_budget
from bounds.core.errors import InputError
from empirical.heads.gradients import Recorder, Seen, Subject
from empirical.heads.narrowing import Projections
from empirical.heads.pod import WeightedPod, pod_of
from empirical.heads.sites import Part
from empirical.heads.watching import Observer
from empirical.inputs.examples import Examples
from empirical.inputs.models import running

FEWEST_EXAMPLES = 16
_TOKENS_A_DIMENSION = 4
_DRAWS = 2
_FOLDS = 4

Advance = Callable[[float], None]
"""Told of work done, in forward passes over one example."""

_POD_WORK, _CHANGE_WORK = 2.5, 4.5


@dataclass(frozen=True)
class Split:
    """Three sets of different examples. A cut looks several times too cheap on those that found its POD."""

    pod: Examples
    predicting: Examples
    measuring: Examples

    @classmethod
    def of(cls, examples: Examples, most: int, generator: torch.Generator) -> "Split":
        order = torch.randperm(len(examples), generator=generator)
        drawn = examples[order[: 4 * most]]
        firsts = np.sort(np.unique(drawn.digests(), return_index=True)[1])
        drawn = drawn[torch.from_numpy(firsts[:most])]
        if len(drawn) < FEWEST_EXAMPLES:
            raise InputError(
                f"too few tokens: the inputs hold {len(drawn)} different examples, and {FEWEST_EXAMPLES} are "
                "needed to find the heads' modes, predict and measure on separate ones"
            )
        measured = max(len(drawn) // 8, min(len(drawn) // 4, FEWEST_EXAMPLES))
        first, last = len(drawn) // 3, len(drawn) - measured
        return cls(drawn[:first], drawn[first:last], drawn[last:])

    def advancing(self, show: Callable[[float], None], cuts: int) -> Advance:
        """Turn work done into the finished fraction of a `Study` that measures so many cuts."""
        whole = (
            _POD_WORK * len(self.pod) + _CHANGE_WORK * len(self.predicting) + (cuts + 1) * len(self.measuring)
        )
        done = 0.0

        def advance(work: float) -> None:
            nonlocal done
            done += work
            show(done / whole)

        return advance


class Study:
    """A model's POD and its cuts' first-order effects. Heads are numbered through all the sites."""

    def __init__(
        self, subject: Subject, split: Split, part: Part, generator: torch.Generator, advance: Advance
    ) -> None:
        self.subject, self.split = subject, split
        self.pod = pod_of(subject, split.pod, part, generator, lambda count: advance(_POD_WORK * count))
        self.dimensions = np.array([len(spectrum) for spectra in self.pod.spectra for spectrum in spectra])
        needed = _TOKENS_A_DIMENSION * self.dimensions.max()
        if max(self.pod.tokens) < needed:
            raise InputError(
                f"too few tokens for heads of dimension {self.dimensions.max()}: their modes would rest on "
                f"{max(self.pod.tokens)} and need {needed}, so pass {3 * needed} that the outputs use"
            )
        changes, labels = [], 0
        for batch in split.predicting.batches(subject.batch_size):
            own, count = _changes(subject, self.pod, batch, generator)
            changes.append(own)
            labels += count
            advance(_CHANGE_WORK * len(batch))
        self.changes = np.concatenate(changes)
        """The first-order change in the loss from each cut: (examples, draws, heads, ranks)."""
        self.labels = labels / len(split.predicting)

    def _costs(self, changes: np.ndarray) -> np.ndarray:
        return cut_costs(changes, labels=self.labels, regression=self.pod.regression)

    def _head_costs(self, rows: np.ndarray) -> np.ndarray:
        total = sum(self._costs(self.changes[row, None])[0] for row in rows)
        return np.where(
            np.arange(self.changes.shape[3]) > self.dimensions[:, None], np.inf, total / len(rows)
        )

    @cached_property
    def head_costs(self) -> np.ndarray:
        """(heads, ranks): the predicted cost of cutting one head alone."""
        return self._head_costs(np.arange(len(self.changes)))

    @cached_property
    def _folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Some examples, and the heads' costs on the others."""
        rows = np.arange(len(self.changes))
        return [(rows[fold::_FOLDS], self._head_costs(rows[rows % _FOLDS != fold])) for fold in range(_FOLDS)]

    def ranks(self, budget: int) -> np.ndarray:
        return share_budget(self.head_costs, budget)

    def predict(self, budget: int) -> tuple[float, float]:
        """The joint cost of sharing this budget, and its standard error.

        Ranks that were chosen on an example fit its noise, so each is scored with the ranks of the others.
        """
        heads, costs = np.arange(len(self.dimensions)), []
        for rows, head_costs in self._folds:
            ranks = share_budget(head_costs, budget)
            costs.append(self._costs(self.changes[:, :, heads, ranks][rows].sum(2)))
        each = np.concatenate(costs)
        return float(each.mean()), float(each.std(ddof=1) / math.sqrt(len(each)))

    def by_site(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum([len(spectra) for spectra in self.pod.spectra])[:-1])

    def projections(self, ranks: np.ndarray, *, plain: bool = False) -> Projections:
        return Projections.onto(self.pod, self.by_site(ranks), plain=plain)

    @running()
    def measure(
        self, cuts: Sequence[Projections], advance: Advance = lambda work: None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cut's cost on the examples kept for this, and its standard error."""
        sums, counts = [], []
        for batch in self.split.measuring.batches(self.subject.batch_size):
            whole = self.subject.scores(batch, Observer())
            advance(len(batch))
            owners, own = whole.examples.cpu().numpy(), np.zeros((len(cuts), len(batch)))
            for index, cut in enumerate(cuts):
                if cut.matrices:
                    costs = whole.cost_of(self.subject.scores(batch, cut))
                    own[index] = np.bincount(owners, costs.cpu().numpy(), len(batch))
                advance(len(batch))
            sums.append(own)
            counts.append(np.bincount(owners, minlength=len(batch)))
        totals, labels = np.concatenate(sums, 1), np.concatenate(counts)
        means = totals.sum(1) / labels.sum()
        spread = (totals - means[:, None] * labels).std(1, ddof=1)
        return means, spread * math.sqrt(len(labels)) / labels.sum()


def _changes(
    subject: Subject, pod: WeightedPod, batch: Examples, generator: torch.Generator
) -> tuple[np.ndarray, int]:
    """Each cut's first-order change in the loss on this batch, as in `Study.changes`, and the label count."""
    recorder = (
        Recorder(("queries", "outputs"), replays=True) if pod.part == "keys" else Recorder(("outputs",))
    )
    calls, labels = subject.gradients(batch, recorder, generator, _DRAWS)
    widest = max(site.dimension(pod.part) for site in pod.sites)
    changes = [
        np.zeros((len(batch), _DRAWS, len(spectra), widest + 1), np.float32) for spectra in pod.spectra
    ]
    for seen in calls:
        index = pod.sites.index(seen.site)
        groups = list(seen.site.groups(pod.part))
        by_query_head = _first_order(seen, pod.modes[index], groups).cpu().numpy()
        for head, group in enumerate(groups):
            changes[index][:, :, group, : by_query_head.shape[3]] += by_query_head[:, :, head]
    return np.concatenate(changes, 2), labels


@torch.no_grad()
def _first_order(seen: Seen, modes: Modes, groups: list[int]) -> Tensor:
    """Σ over positions of (o′ − o)·∂ℓ/∂o, for each example, draw, query head and rank below the full one."""
    outputs, gradients = seen.tensors["outputs"], torch.stack(seen.gradients["outputs"], 1)
    encoder, decoder = (
        torch.from_numpy(basis[groups]).to(outputs) for basis in (modes.encoder, modes.decoder)
    )
    if seen.attend is None:
        by_mode = ((outputs @ encoder)[:, None] * (gradients @ decoder.mT)).sum(3)
        return -by_mode.flip(3).cumsum(3).flip(3)
    # A saturated softmax has no gradient although a cut breaks it, so the new outputs are computed exactly.
    coordinates = seen.tensors["queries"] @ encoder
    queries, changes = torch.zeros_like(coordinates), []
    for rank in range(coordinates.shape[3]):
        changes.append(((seen.attend(queries) - outputs)[:, None] * gradients).sum((3, 4)))
        queries = queries.addcmul(coordinates[..., rank, None], decoder[:, None, rank])
    return torch.stack(changes, 3)
