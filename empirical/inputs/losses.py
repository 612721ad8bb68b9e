"""Losses with values in [0, b], and their mean over a training set."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError, unknown
from empirical.inputs.examples import Examples

LossFunction = Callable[[Any, Tensor], Tensor]


def predictions_in(outputs: Any) -> Tensor:
    predictions = getattr(outputs, "logits", outputs)
    if not isinstance(predictions, Tensor):
        raise InputError(
            f"the model returns {type(outputs).__name__}, not a tensor: pass a function as the loss"
        )
    return predictions


def scores_and_labels(outputs: Any, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Logits along the last axis and class indices. A lone logit speaks for class 1 against class 0."""
    scores = predictions_in(outputs).double()
    if scores.shape == targets.shape or scores.shape == (*targets.shape, 1):
        lone = scores.reshape(targets.shape)
        scores = torch.stack([torch.zeros_like(lone), lone], dim=-1)
        if targets.ndim > 1 and targets.shape[-1] > 1 and targets.is_floating_point():
            raise InputError("the targets look one-hot: pass class indices, as integers")
    if scores.shape[:-1] != targets.shape:
        raise InputError(
            f"outputs of shape {tuple(scores.shape)} do not fit targets of shape {tuple(targets.shape)}: "
            "the classes must lie along the outputs' last axis"
        )
    labels = targets.long()
    wrong = (labels != targets) | (labels < 0) | (labels >= scores.shape[-1])
    if wrong.any():
        raise InputError(
            f"targets must be classes from 0 to {scores.shape[-1] - 1}, but one is {targets[wrong][0].item()}"
        )
    return scores, labels


def _zero_one(outputs: Any, targets: Tensor) -> Tensor:
    scores, labels = scores_and_labels(outputs, targets)
    return (scores.argmax(-1) != labels).double().masked_fill(scores.isnan().any(-1), math.nan)


def cross_entropy(outputs: Any, targets: Tensor) -> Tensor:
    scores, labels = scores_and_labels(outputs, targets)
    return -scores.log_softmax(-1).gather(-1, labels[..., None])[..., 0]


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
    return targets.unique(return_counts=True)[1].double() / targets.numel()


def _always_the_commonest(targets: Tensor, b: float) -> float:
    return 1 - float(_shares(targets).max())


def _always_the_frequencies(targets: Tensor, b: float) -> float:
    shares = _shares(targets)
    return float((shares * (-shares.log()).clamp(max=b)).sum())


def _always_the_mean(targets: Tensor, b: float) -> float:
    return float((targets.double() - targets.double().mean(0)).square().nan_to_num(b).clamp(max=b).mean())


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
        """The mean over examples. Several values for one example are averaged first; NaN counts as b."""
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
            total += float(values.reshape(len(batch), -1).mean(1).sum())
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
    if not isinstance(cap, Real) or not 0 < cap < math.inf:
        raise InputError(f"b must be a positive number, not {b!r}")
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
        return wrong.reshape(len(targets), -1).amax(1)

    def always_the_usual(targets: Tensor, b: float) -> float:
        rows = targets.reshape(len(targets), -1).double()
        usual = rows.mode(0).values if tolerance is None else rows.median(0).values
        return float(((rows - usual).abs() > (tolerance or 0)).any(1).double().mean())

    return BoundedLoss("misses", any_wrong, 1.0, always_the_usual, reads_classes=tolerance is None)
