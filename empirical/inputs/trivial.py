"""The loss of a constant prediction, which a guarantee must beat to say anything."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from empirical.inputs.classes import are_probabilities
from empirical.inputs.examples import IGNORED, Examples, example_means, is_scored

_OWN_OUTPUTS = 8


def always_the_commonest(targets: Tensor, b: float) -> float:
    return 1 - float(_shares(targets).max())


def always_the_frequencies(targets: Tensor, b: float) -> float:
    shares = _shares(targets)
    return float((shares * (-shares.log()).clamp(max=b)).sum())


def always_the_mean(targets: Tensor, b: float) -> float:
    known = targets.double().where(is_scored(targets), math.nan)
    errors = (known - known.nanmean(0)).square().nan_to_num(b).clamp(max=b)
    return float(example_means(errors, targets).mean())


def always_the_usual(targets: Tensor, tolerance: float | None) -> float:
    """The share of examples with any error, when each position's commonest class or median is predicted."""
    if tolerance is None and are_probabilities(targets):
        targets = targets.argmax(-1).where(is_scored(targets).any(-1), IGNORED)
    rows = targets.reshape(len(targets), -1).double()
    rows = rows.where(is_scored(rows), math.nan)  # NaN equals nothing and exceeds nothing
    usual = rows.mode(0).values if tolerance is None else rows.nanmedian(0).values
    return float(((rows - usual).abs() > (tolerance or 0)).any(1).double().mean())


class Constant(nn.Module):
    """Ignores its inputs. ``outputs(size)`` gives a batch of one and the same prediction."""

    def __init__(self, outputs: Callable[[int], Any], device: torch.device) -> None:
        super().__init__()
        self.outputs = cache(outputs)
        self.register_buffer("marks_the_device", torch.zeros(1, device=device))

    def forward(self, *inputs: Tensor, **named_inputs: Tensor) -> Any:
        return self.outputs(len([*inputs, *named_inputs.values()][0]))


def constants_like(model: nn.Module, examples: Examples) -> Iterator[Constant]:
    """Constant predictions to try under a loss that is known only as a function.

    They are some of the model's own outputs, whatever their form, and for a tensor the usual best constants.
    """
    outputs, on_device = examples[:2].run(model)
    for row in torch.randperm(len(examples), generator=torch.Generator().manual_seed(0))[:_OWN_OUTPUTS]:
        yield Constant(lambda size, row=row: examples[row.repeat(size)].run(model)[0], on_device.device)  # type: ignore[misc]
    if not isinstance(outputs, Tensor) or outputs.ndim == 0:
        return
    known = examples.targets.double().where(is_scored(examples.targets), math.nan)
    guesses = [torch.zeros(outputs.shape[1:])]
    if known[0].numel() == outputs[0].numel():
        mean = known.nanmean(0)
        guesses += [mean, known.nanmedian(0).values, mean.logit(1e-9), mean.clamp(min=1e-9).log()]
    else:
        with suppress(RuntimeError):  # the targets are not class indices
            counts = torch.bincount(known[~known.isnan()].long(), minlength=outputs.shape[-1])
            shares = (counts / counts.sum()).expand(outputs.shape[1:])
            guesses += [shares, shares.clamp(min=1e-9).log()]
    for guess in (guess.to(outputs).reshape(outputs.shape[1:]) for guess in guesses):
        yield Constant(lambda size, guess=guess: torch.stack([guess] * size), on_device.device)  # type: ignore[misc]


def _shares(targets: Tensor) -> Tensor:
    """Of each class. Every example counts alike, however many labels it has."""
    if are_probabilities(targets):
        return torch.stack([example_means(share, targets).mean() for share in targets.double().unbind(-1)])
    scored = is_scored(targets).reshape(len(targets), -1)
    weights = (scored / scored.sum(1, keepdim=True).double())[scored] / len(targets)
    return torch.bincount(targets.reshape(scored.shape)[scored].unique(return_inverse=True)[1], weights)
