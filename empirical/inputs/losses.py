"""Losses with values in [0, b], and their mean over a training set."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError, unknown
from empirical.inputs.examples import IGNORED, Examples, is_scored
from empirical.inputs.models import predictions_in
from empirical.inputs.numbers import POSITIVE

LossFunction = Callable[[Any, Tensor], Tensor]

_SUM_TOLERANCE = 0.01
"""Probabilities that were rounded, or stored in half precision, add up to 1 within this."""


def are_probabilities(targets: Tensor) -> bool:
    """Whether the scored targets are floats that add up to 1 along the last axis."""
    if not targets.is_floating_point() or targets.ndim < 2 or targets.shape[-1] < 2:
        return False
    rows = targets[is_scored(targets).any(-1)].double()
    return bool((rows >= 0).all() and ((rows.sum(-1) - 1).abs() < _SUM_TOLERANCE).all())


def scores_and_labels(outputs: Any, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Logits along the last axis, and class indices or else probabilities of the logits' shape.

    A lone logit speaks for class 1 against class 0. A target that is not scored is read as zero.
    """
    scores, known = predictions_in(outputs).double(), targets.masked_fill(~is_scored(targets), 0)
    if (
        scores.shape == targets.shape
        and targets.is_floating_point()
        and math.prod(targets.shape[1:][-1:]) > 1
    ):
        if not are_probabilities(targets):
            raise InputError(
                "class probabilities must not be negative and must add up to 1; "
                "for a yes-or-no label in each column, pass integers"
            )
        return scores, nn.functional.normalize(known.double(), p=1, dim=-1)
    if scores.shape == targets.shape or scores.shape == (*targets.shape, 1):
        lone = scores.reshape(targets.shape)
        scores = torch.stack([torch.zeros_like(lone), lone], dim=-1)
    if scores.shape[:-1] != targets.shape:
        raise InputError(
            f"outputs of shape {tuple(scores.shape)} do not fit targets of shape {tuple(targets.shape)}: "
            "the classes must lie along the outputs' last axis"
        )
    labels = known.long()
    wrong = (labels != known) | (labels < 0) | (labels >= scores.shape[-1])
    if wrong.any():
        raise InputError(
            f"targets must be classes from 0 to {scores.shape[-1] - 1}, but one is {targets[wrong][0].item()}"
        )
    return scores, labels


def at_label(values: Tensor, labels: Tensor) -> Tensor:
    """Of one value for each class, that of the label, or their mean under class probabilities."""
    if labels.ndim == values.ndim:
        return (labels * values.masked_fill(labels == 0, 0)).sum(-1)
    return values.gather(-1, labels[..., None])[..., 0]


def _zero_one(outputs: Any, targets: Tensor) -> Tensor:
    scores, labels = scores_and_labels(outputs, targets)
    chosen = scores.argmax(-1)
    right = at_label(labels, chosen) if labels.ndim == scores.ndim else (chosen == labels).double()
    return (1 - right).masked_fill(scores.isnan().any(-1), math.nan)


def cross_entropy(outputs: Any, targets: Tensor) -> Tensor:
    scores, labels = scores_and_labels(outputs, targets)
    return -at_label(scores.log_softmax(-1), labels)


def scored_among(values: Tensor, targets: Tensor) -> Tensor:
    """Which of a loss's values count. They may be one for each target, each position or each example."""
    scored = is_scored(targets).to(values.device)
    if scored.all():
        return torch.ones_like(values, dtype=torch.bool)
    while scored.ndim > values.ndim:
        scored = scored.any(-1)
    if scored.shape != values.shape[: scored.ndim]:
        raise InputError("with padded targets, the loss must give one value for each target or each example")
    return scored.reshape(*scored.shape, *[1] * (values.ndim - scored.ndim)).expand_as(values)


def example_means(values: Tensor, targets: Tensor) -> Tensor:
    """Each example's mean over its scored values."""
    scored = scored_among(values, targets).reshape(len(values), -1)
    return values.reshape(len(values), -1).where(scored, 0).sum(1) / scored.sum(1)


def squared_error(outputs: Any, targets: Tensor) -> Tensor:
    predictions = predictions_in(outputs).double()
    if predictions.shape not in (targets.shape, (*targets.shape, 1)) and targets.shape != (
        *predictions.shape,
        1,
    ):
        raise InputError(
            f"outputs of shape {tuple(predictions.shape)} do not fit targets of shape {tuple(targets.shape)}"
        )
    return (predictions.reshape(targets.shape) - targets.double()).square()


def _shares(targets: Tensor) -> Tensor:
    """Of each class. Every example counts alike, however many labels it has."""
    if are_probabilities(targets):
        return torch.stack([example_means(share, targets).mean() for share in targets.double().unbind(-1)])
    scored = is_scored(targets).reshape(len(targets), -1)
    weights = (scored / scored.sum(1, keepdim=True).double())[scored] / len(targets)
    return torch.bincount(targets.reshape(scored.shape)[scored].unique(return_inverse=True)[1], weights)


def _always_the_commonest(targets: Tensor, b: float) -> float:
    return 1 - float(_shares(targets).max())


def _always_the_frequencies(targets: Tensor, b: float) -> float:
    shares = _shares(targets)
    return float((shares * (-shares.log()).clamp(max=b)).sum())


def _always_the_mean(targets: Tensor, b: float) -> float:
    known = targets.double().where(is_scored(targets), math.nan)
    errors = (known - known.nanmean(0)).square().nan_to_num(b).clamp(max=b)
    return float(example_means(errors, targets).mean())


_NAMED = {
    "zero-one": (_zero_one, _always_the_commonest),
    "clipped-squared": (squared_error, _always_the_mean),
    "clipped-cross-entropy": (cross_entropy, _always_the_frequencies),
}


@dataclass(frozen=True)
class BoundedLoss:
    """A loss with its range. ``baseline(targets, b)`` is the training loss of a constant prediction."""

    name: str
    function: LossFunction
    b: float
    baseline: Callable[[Tensor, float], float]
    users_function: LossFunction | None = None
    reads_classes: bool = False

    def mean(
        self,
        model: nn.Module,
        examples: Examples,
        batch_size: int,
        *,
        allow_nan: bool,
        progress: Callable[[float], None] = lambda fraction: None,
    ) -> float:
        """The mean over examples. An example's scored values are averaged first; NaN counts as b."""
        total, seen = 0.0, 0
        for batch in examples.batches(batch_size):
            with torch.no_grad():
                values = self.function(*batch.run(model))
            if not isinstance(values, Tensor) or values.ndim == 0 or len(values) != len(batch):
                raise InputError(
                    "the loss must return a tensor with one value per example: use reduction='none'"
                )
            # Compared in the loss's own precision: float32 values clamped at 0.1 lie a hair above it.
            values = values.cpu() if values.is_floating_point() else values.cpu().double()
            values = values.where(scored_among(values, batch.targets), 0)
            if not allow_nan and values.isnan().any():
                raise InputError("the loss must be finite, but it gave nan: check the inputs and the weights")
            if self.b == math.inf and values.isinf().any():
                raise InputError("the loss must be finite, but it gave inf: check the targets and the inputs")
            outside = (values < 0) | (values > self.b)
            if outside.any():
                raise InputError(
                    f"the loss must lie in [0, b] = [0, {self.b:g}] for every possible input, "
                    f"but it gave {values[outside][0].item():.9g}: clip it"
                )
            values = values.double().nan_to_num(self.b).clamp(max=self.b)
            total += float(example_means(values, batch.targets).sum())
            seen += len(batch)
            progress(seen / len(examples))
        return min(self.b, total / len(examples))


def bounded_loss(loss: str | LossFunction, b: float | None) -> BoundedLoss:
    """The loss that a name or a function stands for."""
    if not isinstance(loss, str) and not callable(loss):
        raise InputError(f"the loss must be a name or a function, not {type(loss).__name__}")
    if isinstance(loss, nn.Module) and list(loss.parameters()):
        raise InputError("the loss has parameters, which the code would not pay for: move them to the model")
    name = loss.lower().replace("_", "-").replace(" ", "-") if isinstance(loss, str) else None
    if name is not None and name not in _NAMED:
        raise InputError(unknown("loss", loss, _NAMED))
    if name == "zero-one" and b not in (None, 1):
        raise InputError(f"the zero-one loss has b = 1, not {b}")
    if b is None and name != "zero-one":
        raise InputError("this loss needs b, the upper end of its range, chosen before looking at the data")
    cap = 1.0 if b is None else b
    POSITIVE.check(b=cap)
    if callable(loss):
        return BoundedLoss(
            getattr(loss, "__name__", type(loss).__name__), loss, float(cap), lambda targets, b: b, loss
        )
    unclipped, baseline = _NAMED[str(name)]

    def clipped(outputs: Any, targets: Tensor) -> Tensor:
        return unclipped(outputs, targets).clamp(0, cap)

    return BoundedLoss(str(name), clipped, float(cap), baseline, reads_classes=unclipped is not squared_error)


def misses(tolerance: float | None, targets: Tensor) -> BoundedLoss:
    """1 for an example with any wrong class or, given a ``tolerance``, with any error above it."""
    if tolerance is None and targets.is_floating_point() and (targets != targets.round()).any():
        raise InputError(
            "the targets are not classes: for regression give the tolerance that counts as right"
        )

    def any_wrong(outputs: Any, targets: Tensor) -> Tensor:
        if tolerance is None:
            wrong = _zero_one(outputs, targets)
        else:
            wrong = (squared_error(outputs, targets).sqrt() > tolerance).double()
        return wrong.where(scored_among(wrong, targets), 0).reshape(len(targets), -1).amax(1)

    def always_the_usual(targets: Tensor, b: float) -> float:
        if tolerance is None and are_probabilities(targets):
            targets = targets.argmax(-1).where(is_scored(targets).any(-1), IGNORED)
        rows = targets.reshape(len(targets), -1).double()
        rows = rows.where(is_scored(rows), math.nan)  # NaN equals nothing and exceeds nothing
        usual = rows.mode(0).values if tolerance is None else rows.nanmedian(0).values
        return float(((rows - usual).abs() > (tolerance or 0)).any(1).double().mean())

    return BoundedLoss("misses", any_wrong, 1.0, always_the_usual, reads_classes=tolerance is None)
