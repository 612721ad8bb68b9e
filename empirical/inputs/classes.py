"""Whether a model and its targets are about classes or numbers, and whether its outputs are logits."""

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.inputs.examples import Examples, is_scored
from empirical.inputs.models import evaluation_copy, predictions_in

_SUM_TOLERANCE = 0.01
"""Probabilities that were rounded, or stored in half precision, add up to 1 within this."""
_PROBED, _REDRAWS, _LARGE_WEIGHT = 64, 8, 3.0


def are_probabilities(targets: Tensor) -> bool:
    """Whether the scored targets are floats that add up to 1 along the last axis."""
    if not targets.is_floating_point() or targets.ndim < 2 or targets.shape[-1] < 2:
        return False
    rows = targets[is_scored(targets).any(-1)].double()
    return bool((rows >= 0).all() and ((rows.sum(-1) - 1).abs() < _SUM_TOLERANCE).all())


def are_classes(model: nn.Module, examples: Examples) -> bool:
    """Whether the task is to classify. If it is, outputs that would be misread as logits are refused.

    It is if the outputs have an axis more than the targets, if every target is 0 or 1, or if the targets are
    class probabilities. Their type does not decide: whole numbers beside one output are counts.
    """
    targets = examples.targets
    known = targets[is_scored(targets)]
    has_class_axis = _outputs(evaluation_copy(model), examples[:2]).numel() > targets[:2].numel()
    if not (has_class_axis or are_probabilities(targets) or ((known == 0) | (known == 1)).all()):
        return False
    check_logits(model, examples)
    return True


def check_logits(model: nn.Module, examples: Examples, *, only_the_largest: bool = False) -> None:
    """Refuse probabilities in the place of logits, and integer targets that may be one-hot.

    A softmax does no harm where ``only_the_largest`` output is read.
    """
    subject, targets = evaluation_copy(model), examples.targets
    outputs = _outputs(subject, examples[:2])
    is_lone = outputs.numel() == targets[:2].numel() and not are_probabilities(targets)
    if is_lone and targets.dtype != torch.bool and are_probabilities(targets.double()):
        raise InputError(
            "the targets look one-hot: pass class indices or floats, or booleans for a yes-or-no label in "
            "each column"
        )
    if only_the_largest and not is_lone:
        return

    def may_be_probabilities(values: Tensor) -> bool:
        return not ((values < 0) | (values > 1)).any()

    # Small logits can look like probabilities, but only a last step that squashes them keeps them so
    # under any weights.
    generator, probe = torch.Generator().manual_seed(0), examples.some(_PROBED)
    if not may_be_probabilities(outputs):
        return
    for _ in range(1 + _REDRAWS):
        if not may_be_probabilities(_outputs(subject, probe)):
            return
        for weights in subject.parameters():
            weights.data.copy_(_LARGE_WEIGHT * torch.randn(weights.shape, generator=generator))
    raise InputError("the model's outputs are probabilities, not logits: drop its last softmax or sigmoid")


def _outputs(model: nn.Module, examples: Examples) -> Tensor:
    return predictions_in(examples.run(model)[0])
