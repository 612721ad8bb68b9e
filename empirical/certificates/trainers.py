"""Training for users who bring only a model: on a whole sample, and on a growing list of picked examples.

Each looks at nothing but the examples that it is handed, and draws from torch's global generator.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.certificates.weight_code.computed_weights import recompute_weights
from empirical.inputs.examples import Examples
from empirical.inputs.losses import cross_entropy, scores_and_labels, squared_error
from empirical.inputs.models import dense_tensors, evaluation_copy, same_values
from empirical.training.loop import Adam, cosine, train

UsersTrainer = Callable[[nn.Module, Any, Tensor], Any]
"""``train(model, inputs, targets)``, which changes the model in place."""

_BATCH = 64
_RATE = 5e-3
_NOISE = 0.5
"""Gaussian noise on a classifier's inputs, as a share of their standard deviation."""
_AVERAGED_STEPS = 80
_MOST_STEPS = 20_000


@contextmanager
def seeded(*keys: int) -> Iterator[None]:
    """Seed the global generators of torch, numpy and Python, and put them back afterwards."""
    seed = int(np.random.SeedSequence([int(key) % 2**64 for key in keys]).generate_state(1)[0])
    pythons, numpys = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng():
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            torch.manual_seed(seed)
            yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)  # noqa: NPY002


def new_model(make_model: Callable[[], nn.Module], seed: int) -> nn.Module:
    """A model that depends on the seed alone, and shares no weights with any other."""
    if isinstance(make_model, nn.Module) or not callable(make_model):
        raise InputError("make_model must be a function or a class that builds a new model, not a model")
    made = []
    for _ in range(2):
        with seeded(seed):
            made.append(make_model())
        if not isinstance(made[-1], nn.Module):
            raise InputError(f"make_model must return a torch.nn.Module, not {type(made[-1]).__name__}")
    first, second = map(dense_tensors, made)
    trainable = [name for name, weights in first.items() if weights.requires_grad]
    if first.keys() != second.keys() or not all(same_values(first[name], second[name]) for name in first):
        raise InputError(
            "make_model gives different weights under one seed: draw them with torch's generator"
        )
    if any(first[name].data_ptr() == second[name].data_ptr() for name in trainable):
        raise InputError("make_model returns the same weights each time: build a new model, or a deep copy")
    return evaluation_copy(made[0]).train()


def call_users(trainer: UsersTrainer, model: nn.Module, examples: Examples) -> None:
    """Hands over copies, with the inputs in the form in which they came."""
    here = examples.copied_to(model)
    parts = (*here.inputs, *([dict(here.named_inputs)] if here.named_inputs else []))
    with torch.enable_grad():
        returned = trainer(model.train(), parts[0] if len(parts) == 1 else parts, here.targets)
    if isinstance(returned, nn.Module) and returned is not model:
        raise InputError("train returned another model: it must change the one that it is given")
    if not all(weights.isfinite().all() for weights in model.parameters()):
        raise InputError("training gave weights that are not finite")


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
    inputs = [*examples.inputs, *examples.named_inputs.values()]
    # With several inputs, one may be a mask, which must stay as it is.
    blurs = not regression and len(inputs) == len(examples.inputs) == 1 and inputs[0].is_floating_point()
    noise = _NOISE * _spread(inputs[0]) if blurs else None

    def loss(step: int) -> Tensor:
        batch = examples[torch.randint(len(examples), (_BATCH,))]
        if noise is not None:
            mean = _blurred_loss(model, batch, noise)
        else:
            outputs = model(*batch.inputs, **batch.named_inputs)
            mean = (squared_error if regression else cross_entropy)(outputs, batch.targets).mean()
        if not mean.isfinite():
            raise InputError("the training loss is not finite: rescale the data, or pass your own training")
        return mean

    train(model, loss, **options)


def _blurred_loss(model: nn.Module, batch: Examples, noise: Tensor) -> Tensor:
    """Mixup and input noise, which push the class boundaries away from a small sample."""
    [inputs] = batch.inputs
    share = torch.rand(len(batch), dtype=inputs.dtype, device=inputs.device) / 2
    mixed = inputs.lerp(inputs.roll(1, 0), share.view(-1, *[1] * (inputs.ndim - 1)))
    scores, labels = scores_and_labels(model(mixed + noise * torch.randn_like(mixed)), batch.targets)
    both = scores.log_softmax(-1).gather(-1, torch.stack([labels, labels.roll(1, 0)], dim=-1))
    own, other = both.reshape(len(batch), -1, 2).mean(1).unbind(1)
    return -own.lerp(other, share.double()).mean()


def _spread(inputs: Tensor) -> Tensor:
    """The standard deviation of each feature, which is the last axis."""
    return inputs.reshape(-1, inputs.shape[-1] if inputs.ndim > 1 else 1).std(0, correction=0)
