"""Which examples a model gets most wrong, in an order that depends on their content and the model alone."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bounds.core import InputError
from empirical.inputs.examples import Examples, example_means, scored_among
from empirical.inputs.losses import LossFunction, scores_and_labels, squared_error
from empirical.inputs.models import predictions_in
from empirical.inputs.purity import MIXES_ITS_BATCH, rounding_slack


@dataclass(frozen=True)
class Criterion:
    """What counts as wrong: a wrong class, or an error or a mean ``loss`` above ``tolerance``."""

    tolerance: float | None
    loss: LossFunction | None = None

    @property
    def regression(self) -> bool:
        return self.tolerance is not None and self.loss is None

    def score(self, model: nn.Module, batch: Examples) -> tuple[Tensor, float]:
        """How wrong each example is (negative where it is right), and how far rounding may move that."""
        outputs, targets = batch.run(model)
        if self.tolerance is None:
            logits, labels = scores_and_labels(outputs, targets)
            labels = labels.argmax(-1) if labels.ndim == logits.ndim else labels  # one-hot
            rival = logits.scatter(-1, labels[..., None], -torch.inf).amax(-1)
            scores = rival - logits.gather(-1, labels[..., None])[..., 0]
        else:
            if self.loss is None:
                errors = squared_error(outputs, targets).sqrt()
            else:
                errors = example_means(self.loss(outputs, targets), targets)
            # The next float up, so that an error of exactly the tolerance is right.
            scores = errors - np.nextafter(self.tolerance, np.inf)
        scored = scored_among(scores, targets)
        if not scores[scored].isfinite().all():
            raise InputError("the model's output is not finite on some example")
        worst = scores.where(scored, -torch.inf).reshape(len(batch), -1).amax(1)
        return worst.cpu(), 2 * rounding_slack(predictions_in(outputs))


class Unpicked:
    """The distinct examples that are not yet picked. How often one occurs has no effect on the model."""

    def __init__(self, examples: Examples, criterion: Criterion, batch_size: int) -> None:
        _, self._rows, self._kinds = np.unique(examples.digests(), return_index=True, return_inverse=True)
        self._distinct = examples[torch.from_numpy(self._rows)]
        self._left = np.ones(len(self._rows), dtype=bool)
        self._criterion, self._batch_size = criterion, batch_size

    def take_worst(self, model: nn.Module, most: int) -> tuple[list[int], int]:
        """Remove up to ``most`` wrong examples, worst first. Gives their rows, and about how many err."""
        worst, wrong = self._worst(model, self._left, most)
        self._left[worst] = False
        return self._rows[worst].tolist(), wrong

    def wrong_copies(self, model: nn.Module) -> list[int]:
        """The other rows of picked examples that the model still gets wrong."""
        repeated = ~self._left & (np.bincount(self._kinds) > 1)
        if not repeated.any():
            return []
        worst, _ = self._worst(model, repeated, len(repeated))
        return np.setdiff1d(np.flatnonzero(np.isin(self._kinds, worst)), self._rows).tolist()

    def _worst(self, model: nn.Module, among: NDArray[np.bool_], most: int) -> tuple[NDArray[np.intp], int]:
        """A batch rounds an example's outputs in its own way.

        So batches only make a shortlist, with room for that rounding, and each example on it is scored alone.
        """
        scored = [self._criterion.score(model, batch) for batch in self._distinct.batches(self._batch_size)]
        rough = np.where(among, torch.cat([scores for scores, _ in scored]).numpy(), -np.inf)
        slack = max(slack for _, slack in scored)
        last_needed = np.sort(rough)[-min(most, len(rough))]
        shortlist = np.flatnonzero(rough >= max(last_needed, 0) - 2 * slack)
        # Twice over, since some models would squeeze a batch of one away.
        pairs = (self._distinct[torch.tensor([index] * 2)] for index in shortlist)
        exact = np.array([float(self._criterion.score(model, pair)[0][0]) for pair in pairs])
        if (np.abs(exact - rough[shortlist]) > slack).any():
            raise InputError(MIXES_ITS_BATCH)
        places = np.argsort(-exact, kind="stable")[: min(most, np.count_nonzero(exact >= 0))]
        return shortlist[places], int(np.count_nonzero(rough >= 0))
