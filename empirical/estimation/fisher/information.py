"""A model's Fisher matrix and its fit to the targets, measured in one pass over the examples."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils._pytree import tree_flatten, tree_unflatten

from bounds.core import InputError
from empirical.estimation.fisher.coordinates import Coordinates
from empirical.inputs.examples import Examples, is_scored, scored_among
from empirical.inputs.losses import cross_entropy, scores_and_labels, squared_error
from empirical.inputs.models import predictions_in, unfused_attention
from empirical.inputs.purity import MIXES_ITS_BATCH

_CHUNK = 512  # examples per Jacobian, so that memory does not grow with their number
_ROWS_PER_DIRECTION = 4


@dataclass(frozen=True)
class Information:
    """The matrix and the gradient are means over the examples, and sums over an example's labels."""

    fisher: Tensor
    gradient: Tensor
    """Of the cross-entropy, or of half the squared error."""
    rows: int
    """The highest rank that these examples could give the Fisher matrix."""
    losses: Tensor
    """Of each scored label."""
    signal: float
    """How much lower the model's loss is than a constant's, if the labels follow the model."""


@torch.enable_grad()
def measure_information(
    model: nn.Module,
    weights: Mapping[str, Tensor],
    coordinates: Mapping[str, Coordinates],
    examples: Examples,
    *,
    regression: bool,
) -> Information:
    """The Fisher matrix is E JᵀJ for numbers, and E Jᵀ(diag p − ppᵀ)J for logits.

    With several outputs for an example, J would take a backward pass for each. The gradient of their sum
    with random signs has the same second moment, and takes one.
    """
    generator, size = torch.Generator().manual_seed(0), sum(weight.numel() for weight in weights.values())
    fisher, gradient = torch.zeros((), dtype=torch.float64), torch.zeros((), dtype=torch.float64)
    losses, means, rows = [], [], 0
    for chunk in examples.batches(_CHUNK):
        outputs, copies = _outputs_of_copies(model, weights, chunk)
        targets = chunk.targets.to(outputs.device)
        loss = (squared_error if regression else cross_entropy)(outputs, targets)
        scored = scored_among(loss, targets)
        mean, whitened = _numbers(outputs, targets) if regression else _classes(outputs, targets)
        wanted = math.ceil(_ROWS_PER_DIRECTION * size / len(examples))
        draws = 1 if outputs[0].numel() == 1 and regression else min(wanted, 4 * whitened[0].numel())
        for _ in range(draws):
            signs = 2 * torch.randint(2, whitened.shape, generator=generator).to(outputs.device) - 1
            jacobian = _gradients((whitened * signs)[scored].sum(), copies, coordinates)
            fisher = torch.addmm(fisher, jacobian.T, jacobian, alpha=1 / (draws * len(examples)))
        total = loss[scored].sum() / (2 if regression else 1)
        gradient = gradient + _gradients(total, copies, coordinates).sum(0) / len(examples)
        # Probabilities add up to 1, so a label has one direction fewer than it has classes.
        directions = scored.reshape(len(chunk), -1).sum(1) * (1 if regression else mean.shape[-1] - 1)
        rows += int(directions.clamp(max=draws).sum())
        losses.append(loss[scored].detach().cpu())
        means.append(mean[scored].cpu())
    if not fisher.isfinite().all():
        raise InputError("the Fisher matrix overflows: the scales or the gradients are too large")
    mean = torch.cat(means)
    entropy = torch.special.entr
    signal = mean.var() if regression else (entropy(mean.mean(0)).sum() - entropy(mean).sum(1).mean())
    return Information(fisher, gradient, rows, torch.cat(losses), max(0, float(signal)))


@unfused_attention()
def _outputs_of_copies(
    model: nn.Module, weights: Mapping[str, Tensor], chunk: Examples
) -> tuple[Tensor, dict[str, Tensor]]:
    """The outputs for m examples, and views (m, *shape) of the weights, of which each example used its own.

    One backward pass to those views then gives every example's gradient.
    """
    together = predictions_in(chunk.run(model)[0])  # first, since it reports a failure in one line
    copies = {
        name: weight.detach().expand(len(chunk), *weight.shape).requires_grad_()
        for name, weight in weights.items()
    }
    singly = chunk.copied_to(model).map(lambda part: part[:, None])
    arguments = copies, singly.inputs, dict(singly.named_inputs)

    def predict(own: dict[str, Tensor], inputs: tuple[Tensor, ...], named: dict[str, Tensor]) -> Tensor:
        return predictions_in(functional_call(model, own, inputs, named))

    try:
        with warnings.catch_warnings(action="ignore"):  # of a drop in performance
            alone = torch.vmap(predict)(*arguments)
    except RuntimeError:  # recurrent layers and branches on data cannot be vectorised
        tensors, structure = tree_flatten(arguments)
        rows = zip(*map(torch.unbind, tensors), strict=True)
        alone = torch.stack([predict(*tree_unflatten(row, structure)) for row in rows])
    if not alone.requires_grad:
        raise InputError("the model's output has no gradient in its weights")
    if together.shape[:1] != (len(chunk),) or alone.numel() != together.numel():
        raise InputError("the model's output must have the batch as its first axis")
    alone = alone.reshape(together.shape)
    if (alone - together).abs().max() > 1e-3 * together.abs().max() + 1e-6:
        raise InputError(MIXES_ITS_BATCH)
    return alone, copies


def _numbers(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The labels' means, and values whose Jacobian is a square root of the Fisher matrix."""
    values = outputs.double().reshape(targets.shape).where(is_scored(targets), 0)
    return values.detach(), values


def _classes(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The same for logits, with the classes' probabilities as the means."""
    log_p = scores_and_labels(outputs, targets)[0].log_softmax(-1)
    p = log_p.detach().exp()
    return p, p.sqrt() * log_p.where(p > 0, 0)


def _gradients(total: Tensor, copies: dict[str, Tensor], coordinates: Mapping[str, Coordinates]) -> Tensor:
    """Of each example's share of ``total``, as (examples, directions)."""
    parts = torch.autograd.grad(total, list(copies.values()), materialize_grads=True, retain_graph=True)
    rows = torch.cat([coordinates[name].express(part) for name, part in zip(copies, parts, strict=True)], 1)
    if not (rows.isfinite().all() and total.isfinite()):
        raise InputError("the model's output, its gradient or a target is not finite on some example")
    return rows
