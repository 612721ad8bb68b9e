"""Which examples a model gets most wrong, in an order that depends on their content and the model alone."""

import numpy as np
import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.inputs.examples import Examples
from empirical.inputs.losses import scored_among, scores_and_labels, squared_error
from empirical.inputs.models import predictions_in
from empirical.inputs.purity import MIXES_ITS_BATCH, rounding_slack


class Unpicked:
    """The examples that are not yet picked. Each copy of an example is picked by itself."""

    def __init__(self, examples: Examples, *, tolerance: float | None, batch_size: int) -> None:
        digests = examples.digests()
        self._rows = np.argsort(digests, kind="stable")
        _, self._next, self._left = np.unique(digests[self._rows], return_index=True, return_counts=True)
        self._distinct = examples[torch.from_numpy(self._rows[self._next])]
        self._tolerance, self._batch_size = tolerance, batch_size

    def take_worst(self, model: nn.Module, most: int) -> tuple[list[int], int]:
        """Remove up to ``most`` wrong examples, worst first. Gives their rows, and about how many are wrong.

        A batch rounds an example's outputs in its own way. So batches only make a shortlist, with room for
        that rounding, and each example on it is scored alone.
        """
        scored = [self._score(model, batch) for batch in self._distinct.batches(self._batch_size)]
        rough = np.where(self._left > 0, torch.cat([scores for scores, _ in scored]).numpy(), -np.inf)
        slack, wrong = max(slack for _, slack in scored), int(self._left[rough >= 0].sum())
        last_needed = np.sort(rough)[-min(most, len(rough))]
        shortlist = np.flatnonzero(rough >= max(last_needed, 0) - 2 * slack)
        # Twice over, since some models would squeeze a batch of one away.
        alone = (self._score(model, self._distinct[torch.tensor([index] * 2)]) for index in shortlist)
        exact = np.array([float(scores[0]) for scores, _ in alone])
        if (np.abs(exact - rough[shortlist]) > slack).any():
            raise InputError(MIXES_ITS_BATCH)
        rows: list[int] = []
        for place in np.argsort(-exact, kind="stable")[: np.count_nonzero(exact >= 0)]:
            index = shortlist[place]
            copies = min(self._left[index], most - len(rows))
            rows += self._rows[self._next[index] : self._next[index] + copies].tolist()
            self._next[index] += copies
            self._left[index] -= copies
        return rows, wrong

    def _score(self, model: nn.Module, batch: Examples) -> tuple[Tensor, float]:
        """How wrong each example is (negative where it is right), and how far rounding may move that."""
        outputs, targets = batch.run(model)
        if self._tolerance is None:
            logits, labels = scores_and_labels(outputs, targets)
            labels = labels.argmax(-1) if labels.ndim == logits.ndim else labels  # one-hot
            rival = logits.scatter(-1, labels[..., None], -torch.inf).amax(-1)
            scores = rival - logits.gather(-1, labels[..., None])[..., 0]
        else:
            # The next float up, so that an error of exactly the tolerance is right.
            scores = squared_error(outputs, targets).sqrt() - np.nextafter(self._tolerance, np.inf)
        scored = scored_among(scores, targets)
        if not scores[scored].isfinite().all():
            raise InputError("the model's output is not finite on some example")
        worst = scores.where(scored, -torch.inf).reshape(len(batch), -1).amax(1)
        return worst.cpu(), 2 * rounding_slack(predictions_in(outputs))
