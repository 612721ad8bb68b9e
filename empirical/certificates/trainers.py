"""Training for users who bring only a model: on a whole sample, and on a growing list of picked examples.

Each looks at nothing but the examples that it is handed, and draws from torch's global generator.
"""

from typing import Any

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.certificates.weight_code.computed_weights import recompute_weights
from empirical.inputs.examples import Examples, example_means
from empirical.inputs.losses import cross_entropy, squared_error
from empirical.inputs.models import evaluation_copy
from empirical.training.loop import Adam, cosine, train

_BATCH = 64
_RATE = 5e-3
_NOISE = 0.5
"""Gaussian noise on a classifier's inputs, as a share of their standard deviation."""
_AVERAGED_STEPS = 80
_MOST_STEPS = 20_000


def fit_sample(model: nn.Module, examples: Examples, *, regression: bool) -> None:
    """AdamW with cosine decay. Least squares takes longer to settle than a class does."""
    steps = min(_MOST_STEPS, (300 + len(examples)) * (2 if regression else 1))
    adam = Adam(_RATE, weight_decay=0.01, schedule=cosine(warm_up=30))
    _descend(model, examples, regression=regression, steps=steps, adam=adam)


class AveragingTrainer:
    """Trains a private copy further at each call, and keeps a running average of it in the model.

    Every example that a jittery model gets wrong costs a pick, and the average jitters far less.
    """

    def __init__(self, model: nn.Module, *, regression: bool) -> None:
        self._fast, self._regression = evaluation_copy(model), regression

    def __call__(self, model: nn.Module, picked: Examples) -> None:
        averages, latest = list(model.parameters()), list(self._fast.parameters())

        def average(step: int, losses: Tensor) -> None:
            for mean, weights in zip(averages, latest, strict=True):
                mean.lerp_(weights, 1 / _AVERAGED_STEPS)

        adam = Adam(_RATE, weight_decay=0.01, schedule=lambda step, steps: min(1, (step + 1) / 4))
        steps = min(_MOST_STEPS, 25 + len(picked) // 8)
        _descend(self._fast, picked, regression=self._regression, steps=steps, adam=adam, after_step=average)
        for buffer, fresh in zip(model.buffers(), self._fast.buffers(), strict=True):
            buffer.copy_(fresh)
        recompute_weights(model)


def _descend(model: nn.Module, examples: Examples, *, regression: bool, **options: Any) -> None:
    if not any(weights.requires_grad for weights in model.parameters()):
        raise InputError("the model has no trainable parameters")
    examples = examples.copied_to(model.train())
    inputs = examples.all_inputs
    # With several inputs, one may be a mask, which must stay as it is.
    blurs = not regression and len(inputs) == len(examples.inputs) == 1 and inputs[0].is_floating_point()
    noise = _NOISE * _spread(inputs[0]) if blurs else None

    def loss(step: int) -> Tensor:
        batch = examples[torch.randint(len(examples), (_BATCH,))]
        if noise is not None:
            mean = _blurred_loss(model, batch, noise)
        else:
            values = (squared_error if regression else cross_entropy)(batch.call(model), batch.targets)
            mean = example_means(values, batch.targets).mean()
        if not mean.isfinite():
            raise InputError("the training loss is not finite: rescale the data, or pass your own training")
        return mean

    train(model, loss, **options)


def _blurred_loss(model: nn.Module, batch: Examples, noise: Tensor) -> Tensor:
    """Mixup and input noise, which push the class boundaries away from a small sample."""
    [inputs] = batch.inputs
    share = torch.rand(len(batch), dtype=inputs.dtype, device=inputs.device) / 2
    mixed = inputs.lerp(inputs.roll(1, 0), share.view(-1, *[1] * (inputs.ndim - 1)))
    outputs = model(mixed + noise * torch.randn_like(mixed))
    both = batch.targets, batch.targets.roll(1, 0)
    own, other = (example_means(cross_entropy(outputs, targets), targets) for targets in both)
    return own.lerp(other, share.double()).mean()


def _spread(inputs: Tensor) -> Tensor:
    """The standard deviation of each feature, which is the last axis."""
    return inputs.reshape(-1, inputs.shape[-1] if inputs.ndim > 1 else 1).std(0, correction=0)
