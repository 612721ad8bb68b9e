"""Losses with values in [0, b], and their mean over a training set."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError, unknown
from empirical.inputs import trivial
from empirical.inputs.classes import are_probabilities, check_logits
from empirical.inputs.examples import IGNORED, Examples, is_scored, scored_among
from empirical.inputs.models import evaluation_copy, predictions_in
from empirical.inputs.numbers import POSITIVE
from empirical.inputs.ordered import check_shifted, check_tokens_are_hidden
from empirical.inputs.purity import check_is_a_function
from empirical.inputs.smoothing import SMOOTHING, Smoothed, smoothed_log

LossFunction = Callable[[Any, Tensor], Tensor]


def scores_and_labels(outputs: Any, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Logits along the last axis, and class indices or else probabilities of the logits' shape.

    A lone logit speaks for class 1 against class 0. A target that is not scored is read as zero.
    """
    scores, known = predictions_in(outputs).double(), targets.masked_fill(~is_scored(targets), 0)
    has_columns = math.prod(targets.shape[1:][-1:]) > 1
    if scores.shape == targets.shape and targets.is_floating_point() and has_columns:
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
            + f"; padding is {IGNORED}" * bool((labels < 0).any())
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


def squared_error(outputs: Any, targets: Tensor) -> Tensor:
    predictions = predictions_in(outputs).double()
    shape, wanted = tuple(predictions.shape), tuple(targets.shape)
    if shape not in (wanted, (*wanted, 1)) and wanted != (*shape, 1):
        raise InputError(f"outputs of shape {shape} do not fit targets of shape {wanted}")
    return (predictions.reshape(targets.shape) - targets.double()).square()


_NAMED = {
    "zero-one": (_zero_one, trivial.always_the_commonest),
    "clipped-squared": (squared_error, trivial.always_the_mean),
    "clipped-cross-entropy": (cross_entropy, trivial.always_the_frequencies),
}


@dataclass(frozen=True)
class BoundedLoss:
    """A loss with its range. ``baseline(targets, b)`` is the training loss of a constant prediction."""

    name: str
    function: LossFunction
    b: float
    baseline: Callable[[Tensor, float], float]
    users_function: LossFunction | None = None
    scored_model: Callable[[nn.Module], nn.Module] = lambda model: model
    """The model whose loss this is: under ``"cross-entropy"``, the smoothed one."""

    def values(
        self,
        model: nn.Module,
        examples: Examples,
        batch_size: int,
        *,
        allow_nan: bool,
        progress: Callable[[float], None] = lambda fraction: None,
    ) -> Tensor:
        """One or more losses for each example, and NaN where nothing is scored. A model's NaN counts as b."""
        # Shuffled, so that a batch of sorted data cannot give its labels away.
        order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(0))
        found, seen = [], 0
        for batch in examples[order].batches(batch_size):
            with torch.no_grad():
                values = self.function(*batch.run(model))
            found.append(self._checked(values, batch.targets, allow_nan=allow_nan))
            seen += len(batch)
            progress(seen / len(examples))
        return torch.cat(found)[order.argsort()]

    def mean(self, model: nn.Module, examples: Examples, batch_size: int, *, allow_nan: bool) -> float:
        """The mean over examples, each of which averages its scored values first."""
        values = self.values(model, examples, batch_size, allow_nan=allow_nan)
        return min(self.b, float(values.reshape(len(examples), -1).nanmean(1).mean()))

    def trivial(self, model: nn.Module, examples: Examples, batch_size: int) -> float:
        """The loss of a constant prediction. For a user's function it is the best of a few."""
        least = self.baseline(examples.targets, self.b)
        for constant in trivial.constants_like(model, examples) if self.users_function else ():
            with suppress(InputError, RuntimeError, ValueError):  # a guess that this loss does not take
                least = min(least, self.mean(constant, examples, batch_size, allow_nan=True))
        return least

    def _checked(self, values: Any, targets: Tensor, *, allow_nan: bool) -> Tensor:
        if not isinstance(values, Tensor) or values.ndim == 0 or len(values) != len(targets):
            raise InputError("the loss must return a tensor with one value per example: use reduction='none'")
        # Compared in the loss's own precision: float32 values clamped at 0.1 lie a hair above it.
        values = values.cpu() if values.is_floating_point() else values.cpu().double()
        scored = scored_among(values, targets)
        values = values.where(scored, 0)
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
        return values.double().nan_to_num(self.b).clamp(max=self.b).where(scored, math.nan)


SQUARED = BoundedLoss("squared", squared_error, math.inf, trivial.always_the_mean)
"""Squared error without a cap, which can be measured but not certified."""


def checked_loss(
    model: nn.Module, examples: Examples, loss: str | LossFunction, b: float | None
) -> BoundedLoss:
    """The loss that a name or a function stands for, once the model and targets are seen to suit it."""
    name = name_of(loss)
    scored = _smoothed_cross_entropy(model, examples, b) if name == "cross-entropy" else bounded_loss(loss, b)
    check_is_a_function(model, examples, scored.users_function)
    if name not in (None, "clipped-squared"):
        check_logits(model, examples, only_the_largest=name == "zero-one")
        check_tokens_are_hidden(model, examples)
    return scored


def _smoothed_cross_entropy(model: nn.Module, examples: Examples, b: float | None) -> BoundedLoss:
    """With a uniform share a in the prediction, no label costs more than b = ln(classes/a)."""
    POSITIVE.check_if_given(b=b)
    if examples.targets.ndim == 2 and not examples.targets.is_floating_point():
        check_shifted(examples)
    outputs, targets = examples[:2].run(evaluation_copy(model))
    logits = scores_and_labels(outputs, targets)[0]
    classes, is_lone = logits.shape[-1], predictions_in(outputs).numel() < logits.numel()
    cap = math.log(classes / SMOOTHING) if b is None else float(b)
    share = classes * math.exp(-cap)
    if not 0 < share < 1:
        raise InputError(f"b must lie between ln({classes}) and 700 for the smoothed cross-entropy, not {b}")

    def smoothed(outputs: Any, targets: Tensor) -> Tensor:
        scores, labels = scores_and_labels(outputs, targets)
        if labels.ndim == scores.ndim:
            return -at_label(smoothed_log(scores.log_softmax(-1), share, classes), labels).clamp(-cap, 0)
        return -smoothed_log(at_label(scores, labels) - scores.logsumexp(-1), share, classes).clamp(-cap, 0)

    def smoothed_model(model: nn.Module) -> nn.Module:
        return Smoothed(model, share, lone=is_lone).eval()

    return BoundedLoss("cross-entropy", smoothed, cap, trivial.always_the_frequencies, None, smoothed_model)


def name_of(loss: object) -> str | None:
    """A loss's name in its standard spelling, or None if it is not given by name."""
    return loss.lower().replace("_", "-").replace(" ", "-") if isinstance(loss, str) else None


def bounded_loss(loss: str | LossFunction, b: float | None) -> BoundedLoss:
    """A loss whose range does not depend on the model. `checked_loss` also takes ``"cross-entropy"``."""
    if not isinstance(loss, str) and not callable(loss):
        raise InputError(f"the loss must be a name or a function, not {type(loss).__name__}")
    if isinstance(loss, nn.Module) and list(loss.parameters()):
        raise InputError("the loss has parameters, which the code would not pay for: move them to the model")
    name = name_of(loss)
    if name is not None and name not in _NAMED:
        raise InputError(unknown("loss", loss, [*_NAMED, "cross-entropy"]))
    if name == "zero-one" and b not in (None, 1):
        raise InputError(f"the zero-one loss has b = 1, not {b}")
    if b is None and name != "zero-one":
        raise InputError("this loss needs b, the upper end of its range, chosen before looking at the data")
    POSITIVE.check_if_given(b=b)
    cap = 1.0 if b is None else float(b)
    if callable(loss):
        return BoundedLoss(getattr(loss, "__name__", type(loss).__name__), loss, cap, lambda _, b: b, loss)
    unclipped, baseline = _NAMED[str(name)]

    def clipped(outputs: Any, targets: Tensor) -> Tensor:
        return unclipped(outputs, targets).clamp(0, cap)

    return BoundedLoss(str(name), clipped, cap, baseline)
