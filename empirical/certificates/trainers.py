"""Training for users who bring only a model: on a whole sample, and on a growing list of picked examples.

Each looks at nothing but the examples that it is handed, and draws from torch's global generator.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.certificates.weight_code.tensors import recompute_weights
from empirical.certificates.worst_examples import Criterion
from empirical.inputs.examples import Examples, example_means
from empirical.inputs.losses import cross_entropy, squared_error
from empirical.inputs.models import evaluation_copy
from empirical.training.loop import Adam, cosine, train

_BATCH = 64
_RATE, _RATE_ON_PICKS = 5e-3, 2e-3
"""Larger steps let attention memorise the picks, and what it then gets wrong costs more of them."""
_NOISE = 0.5
"""Gaussian noise on a classifier's inputs, as a share of their standard deviation."""
_AVERAGED_SHARE, _MOST_AVERAGED = 0.2, 40
"""The average is over this share of the steps so far, so that it never lags far behind early training."""
_UNDERFITTED = 0.15
"""The share of wrong picks above which a round trains on."""
_SHORT_LIST, _MOST_REPEATS = 256, 16
_IMAGE_REDUNDANCY = 0.7
"""That of handwritten digits, for which the full blur is best."""
_MOST_STEPS = 20_000


def fit_sample(model: nn.Module, examples: Examples, *, regression: bool) -> None:
    """AdamW with cosine decay. Least squares takes longer to settle than a class does."""
    steps = min(_MOST_STEPS, (300 + len(examples)) * (2 if regression else 1))
    adam = Adam(_RATE, weight_decay=0.01, schedule=cosine(warm_up=30))
    train(model, _batch_loss(model, examples, regression=regression), steps=steps, adam=adam)


class AveragingTrainer:
    """Trains a private copy further at each call, and keeps a running average of it in the model.

    Every example that a jittery model gets wrong costs a pick, and the average jitters far less. So does
    every example that is wrong only because training stopped early.
    """

    def __init__(self, model: nn.Module, criterion: Criterion) -> None:
        self._fast, self._criterion = evaluation_copy(model), criterion
        self._steps_taken = 0

    def __call__(self, model: nn.Module, picked: Examples) -> None:
        # A short list can always be fitted. A long one may hold wrong labels, and gets less patience.
        for _ in range(max(2, min(_MOST_REPEATS, _SHORT_LIST // len(picked)))):
            self._take_steps(model, picked)
            batches = picked.batches(_BATCH)
            scores = torch.cat([self._criterion.score(model.eval(), batch)[0] for batch in batches])
            if (scores >= 0).double().mean() <= _UNDERFITTED:
                return

    def _take_steps(self, model: nn.Module, picked: Examples) -> None:
        averages, latest = list(model.parameters()), list(self._fast.parameters())

        def average(step: int, losses: Tensor) -> None:
            self._steps_taken += 1
            window = min(_MOST_AVERAGED, max(1, _AVERAGED_SHARE * self._steps_taken))
            for mean, weights in zip(averages, latest, strict=True):
                mean.lerp_(weights, 1 / window)

        adam = Adam(_RATE_ON_PICKS, weight_decay=0.01, schedule=lambda step, steps: min(1, (step + 1) / 4))
        steps = min(_MOST_STEPS, 25 + len(picked) // 8)
        blur = min(1, _redundancy(picked[:_SHORT_LIST].all_inputs[0]) / _IMAGE_REDUNDANCY) ** 2
        loss = _batch_loss(self._fast, picked, regression=self._criterion.regression, blur=blur)
        train(self._fast, loss, steps=steps, adam=adam, after_step=average)
        for buffer, fresh in zip(model.buffers(), self._fast.buffers(), strict=True):
            buffer.copy_(fresh)
        recompute_weights(model)


def _batch_loss(
    model: nn.Module, examples: Examples, *, regression: bool, blur: float = 1
) -> Callable[[int], Tensor]:
    """The loss on a new random batch at each step. The model is put in training mode."""
    if not any(weights.requires_grad for weights in model.parameters()):
        raise InputError("the model has no trainable parameters")
    examples = examples.copied_to(model.train())
    inputs = examples.all_inputs
    # With several inputs, one may be a mask, which must stay as it is.
    blurs = not regression and len(inputs) == len(examples.inputs) == 1 and inputs[0].is_floating_point()
    noise = blur * _NOISE * _spread(inputs[0]) if blurs else None

    def loss(step: int) -> Tensor:
        batch = examples[torch.randint(len(examples), (_BATCH,))]
        if noise is not None:
            mean = _blurred_loss(model, batch, noise, blur)
        else:
            values = (squared_error if regression else cross_entropy)(batch.call(model), batch.targets)
            mean = example_means(values, batch.targets).mean()
        if not mean.isfinite():
            raise InputError("the training loss is not finite: rescale the data, or pass your own training")
        return mean

    return loss


def _blurred_loss(model: nn.Module, batch: Examples, noise: Tensor, mixing: float) -> Tensor:
    """Mixup and input noise, which push the class boundaries away from a small sample."""
    [inputs] = batch.inputs
    share = mixing * torch.rand(len(batch), dtype=inputs.dtype, device=inputs.device) / 2
    mixed = inputs.lerp(inputs.roll(1, 0), share.view(-1, *[1] * (inputs.ndim - 1)))
    outputs = model(mixed + noise * torch.randn_like(mixed))
    both = batch.targets, batch.targets.roll(1, 0)
    own, other = (example_means(cross_entropy(outputs, targets), targets) for targets in both)
    return own.lerp(other, share.double()).mean()


def _redundancy(inputs: Tensor) -> float:
    """1 less the inputs' effective dimension as a share of their size: 0 for independent features.

    Noise mostly leaves the directions in which redundant inputs vary. On other inputs it changes the label.
    """
    rows = inputs.reshape(len(inputs), -1).double()
    varying = rows[:, rows.std(0, correction=0) > 0]
    if varying.shape[1] == 0 or len(rows) < 3:
        return 0.0
    standard = (varying - varying.mean(0)) / varying.std(0, correction=0)
    # Between independent features, the product of two rows has a variance of their number.
    first, second = torch.triu_indices(len(rows), len(rows), 1)
    return max(0.0, 1 - standard.shape[1] / float((standard @ standard.T)[first, second].var() + 1e-12))


def _spread(inputs: Tensor) -> Tensor:
    """The standard deviation of each feature, which is the last axis."""
    return inputs.reshape(-1, inputs.shape[-1] if inputs.ndim > 1 else 1).std(0, correction=0)
