"""Checks that a model which is said to be untrained does not already fit the data."""

import math
from collections.abc import Callable
from dataclasses import replace

from torch import nn

from bounds.core.errors import InputError
from empirical.inputs.examples import Examples
from empirical.inputs.losses import SQUARED, BoundedLoss, bounded_loss
from empirical.inputs.models import evaluation_copy, new_model
from empirical.inputs.purity import affordable_batch

_PROBED, _SEEDS = 1024, 8
_CLEARLY_BETTER = 0.6
_STANDARD_ERRORS = 3
_NEARLY_ALL = 0.8
_CURE = "if its weights never saw these examples, pass pretrained=True"


def check_untrained(make_model: Callable[[], nn.Module], examples: Examples, *, classes: bool) -> None:
    """Refuse a ``make_model`` that fits the data under every seed. Under one, that could be luck."""
    losses = [bounded_loss("zero-one", None), bounded_loss("clipped-cross-entropy", 20)]

    def fits(seed: int) -> bool:
        model = new_model(make_model, seed).eval()
        return any(_gain(model, examples, loss) for loss in (losses if classes else [SQUARED]))

    if all(map(fits, range(_SEEDS))):
        raise InputError(f"make_model already fits the data before training: build new weights, or {_CURE}")


def check_untrained_start(start: nn.Module, trained: float, examples: Examples, loss: BoundedLoss) -> None:
    """Refuse a start that has most of the gain over chance of a model whose loss is ``trained``."""
    if found := _gain(evaluation_copy(start), examples, loss):
        fit, chance = found
        if chance - fit >= _NEARLY_ALL * (chance - trained):
            raise InputError(
                f"start already has loss {fit:.3g} on the data, against {chance:.3g} by chance: copy the "
                f"model before training, or {_CURE}"
            )


def _gain(model: nn.Module, examples: Examples, loss: BoundedLoss) -> tuple[float, float] | None:
    """The model's loss, and that on shuffled targets, if the first is clearly lower."""
    some = examples.some(_PROBED)
    mismatched, size = replace(some, targets=some.shuffled(1).targets), affordable_batch(model, some, 512)
    fit, chance = (
        loss.values(model, each, size, allow_nan=True).reshape(len(some), -1).nanmean(1)
        for each in (some, mismatched)
    )
    gains = chance - fit
    is_significant = gains.mean() > _STANDARD_ERRORS * gains.std(correction=0) / math.sqrt(len(some))
    if is_significant and fit.mean() < _CLEARLY_BETTER * chance.mean():
        return float(fit.mean()), float(chance.mean())
    return None
