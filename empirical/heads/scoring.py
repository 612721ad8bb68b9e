"""What a change in a model's outputs costs, and random gradients whose covariance measures that cost."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bounds.core.errors import InputError
from empirical.inputs.classes import are_probabilities
from empirical.inputs.examples import Examples, is_scored
from empirical.inputs.models import predictions_in
from empirical.inputs.padding import Padding

_LOGITS_IN_CACHE = 2**17
_LARGEST_EXPONENT = 50


def is_regression(examples: Examples, outputs: Tensor) -> bool:
    """Whether these outputs, for two examples, are numbers and not logits.

    Targets that are all 0 or 1 are classes, and other whole numbers are unless each has just one output.
    Without targets, outputs are logits unless there is only one to a row.
    """
    if not examples.labelled:
        return outputs.ndim == 1 or outputs.shape[-1] == 1
    known = examples.targets[is_scored(examples.targets)].double()
    if are_probabilities(examples.targets) or ((known == 0) | (known == 1)).all():
        return False
    return bool((known % 1).any()) or outputs.squeeze().shape == examples.targets[:2].squeeze().shape


@dataclass(frozen=True)
class Scores:
    """A model's outputs at the labels that count: a row of logits, or one number, for each."""

    values: Tensor
    examples: Tensor
    """The example that each row belongs to."""
    regression: bool

    def __len__(self) -> int:
        return len(self.values)

    def random_gradient(self, generator: torch.Generator) -> Tensor:
        """A gradient for the values. Its covariance is the Fisher information, or 1 for regression.

        The gradient of the log loss at a label drawn from the model has the same covariance. Random signs
        spread the weight over all classes at once, so a confident model does not wait for its rare labels.
        """

        def signs(*shape: int) -> Tensor:
            return (2.0 * torch.randint(2, shape, generator=generator) - 1).to(self.values)

        by_row = signs(len(self), 1)
        if self.regression:
            return by_row
        probabilities = self.values.detach().softmax(1)
        gradient = signs(int(self.examples.max()) + 1, probabilities.shape[1])[self.examples]
        gradient *= probabilities.sqrt()
        return gradient.addcmul_(probabilities, gradient.sum(1, keepdim=True), value=-1).mul_(by_row)

    def cost_of(self, changed: "Scores") -> Tensor:
        """For each row, the KL divergence of the changed outputs from these, or their squared difference."""
        if self.regression:
            return (changed.values - self.values).square()[:, 0]
        rows = max(_LOGITS_IN_CACHE // self.values.shape[1], 1)
        return torch.cat(list(map(_divergence, self.values.split(rows), changed.values.split(rows))))


def _divergence(logits: Tensor, changed: Tensor) -> Tensor:
    """It is ln E[exp d], for the centred change d. Summing exp d − 1 − d keeps a small one's digits."""
    probabilities = logits.softmax(1)
    change = (changed - logits).nan_to_num_(0)  # a class that both rule out
    change -= (probabilities * change).sum(1, keepdim=True)
    if change.max() > _LARGEST_EXPONENT:
        return (logits.log_softmax(1) + change).logsumexp(1)
    return (change.expm1() - change).mul_(probabilities).sum(1).log1p()


def scores_of(outputs: Any, batch: Examples, regression: bool, padding: Padding | None) -> Scores:
    """Positions are left out by targets of −100 or, without those, by the inputs' padding."""
    values = predictions_in(outputs)
    if not values.is_floating_point() or values.ndim == 0 or len(values) != len(batch):
        raise InputError(
            f"the model must return logits or numbers for each of {len(batch)} examples, "
            f"not {values.dtype} of shape {tuple(values.shape)}"
        )
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    lone_logit = values.ndim == 1 or values.shape[-1] == 1
    lone_logit |= batch.targets.shape == values.shape and not are_probabilities(batch.targets)
    if regression:
        values = values[..., None]
    elif lone_logit:
        values = torch.stack([torch.zeros_like(values), values], -1)
    elif (values.detach().sum(-1) - 1).abs().max() < 1e-4 and values.min() >= 0:  # already probabilities
        values = values.clamp(min=torch.finfo(values.dtype).tiny).log()
    counted = _counted(batch, values.shape[:-1], padding).to(values.device)
    kept = values.flatten(0, -2) if counted.all() else values[counted]
    if not kept.detach().amax(1).isfinite().all():
        raise InputError("the model's outputs are not finite: check its weights, the inputs and the masks")
    return Scores(kept, counted.nonzero()[:, 0], regression)


def _counted(batch: Examples, shape: torch.Size, padding: Padding | None) -> Tensor:
    counted = is_scored(batch.targets)
    if counted.all():
        counted = ~padding.of(batch) if padding and len(shape) > 1 else counted.new_ones(len(batch))
    elif counted.ndim > len(shape):
        counted = counted.flatten(len(shape)).any(-1)
    if counted.shape != shape[: counted.ndim]:
        raise InputError(f"targets of shape {tuple(batch.targets.shape)} do not fit the model's outputs")
    return counted.reshape(*counted.shape, *[1] * (len(shape) - counted.ndim)).expand(shape)
