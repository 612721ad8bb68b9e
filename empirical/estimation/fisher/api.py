"""`predict_risk`: from a model and its inputs to a Fisher spectrum, and so to a predicted risk."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bounds.core import InputError, unknown
from bounds.risk import RiskPrediction, fisher_prediction
from empirical.estimation.fisher.coordinates import coordinates_of
from empirical.estimation.fisher.information import Information, measure_information
from empirical.inputs.classes import are_classes, check_logits
from empirical.inputs.examples import IGNORED, Examples
from empirical.inputs.models import evaluation_copy, precision_of, predictions_in
from empirical.inputs.numbers import POSITIVE
from empirical.inputs.ordered import check_tokens_are_hidden
from empirical.inputs.padding import check_padding_is_ignored, find_padding
from empirical.inputs.purity import check_is_a_function
from empirical.inputs.reading import read_examples, read_inputs

MOST_PARAMETERS = 5000
MOST_INPUTS = 1_000_000
_INPUTS_PER_DIRECTION = 2
_SATURATED = 0.9
"""A Fisher matrix whose rank is this share of the most that its inputs allow has directions still unseen."""
_LOSSES = ("squared", "cross-entropy")


def predict_risk(
    model: nn.Module,
    inputs: Any,
    targets: Any = None,
    *,
    sigma: float | None = None,
    loss: str | None = None,
    scales: float | Mapping[str, float] | None = None,
    ranks: Mapping[str, int] | None = None,
) -> RiskPrediction:
    """Predict the excess risk of fitting a small model to n examples, without training it.

    The model is linearised at its present weights, which stand in for the true function. The prediction is
    σ²·P_eff/n for least squares and P_eff/(2n) for cross-entropy, where P_eff counts the directions of the
    weights that n examples pin down. It is for training run to its minimum. For early stopping, weight decay
    or a larger model, use :func:`predict_curve`.

    Args:
        model: A module with at most 5,000 trainable parameters, which gives numbers or logits. It runs in
            eval mode, and is left unchanged.
        inputs: Up to a million inputs from the population, in any form that :func:`certify` takes, with
            or without targets. Give at least two for each parameter.
        targets: The targets, if ``inputs`` does not hold them. Where they show that the model is
            under-fitted, the loss that it leaves is added to the prediction.
        sigma: For regression, the standard deviation of the label noise. By default it is estimated from the
            targets.
        loss: ``"squared"`` or ``"cross-entropy"``. By default ``sigma`` or the targets decide, and without
            either the outputs are logits.
        scales: The bound that training keeps on each tensor's spectral norm, by its name in
            ``model.named_parameters()``, or one number for all. By default there is none.
        ranks: The bound on the rank of some matrices, by name.

    Returns:
        A Bound in ``n`` whose side is "approximate". It also has ``gap``, the predicted train-test gap;
        ``doubtful(n=...)``, which is true outside the prediction's regime; ``effective_parameters(n=...)``;
        and ``spectrum``.

    Example:
        >>> import empirical, torch
        >>> _ = torch.manual_seed(0)
        >>> risk = empirical.predict_risk(torch.nn.Linear(7, 1), torch.randn(1000, 7), sigma=0.1)
        >>> round(risk(n=800).value, 5), round(risk.gap(n=800).value, 5), risk.doubtful(n=800)
        (0.0001, 0.0002, False)
        >>> risk(n=20).notes[-1]
        'doubtful: fewer than 4 samples for each of 8 parameters'
        >>> empirical.predict_risk(torch.nn.Linear(7, 3), torch.randn(1000, 7))(n=800).value  # logits
        0.01
    """
    POSITIVE.check_if_given(sigma=sigma)
    original, model = model, evaluation_copy(model)
    weights = _trainable(model)
    coordinates = coordinates_of(weights, scales, ranks)
    examples = _checked_examples(original, inputs, targets)
    has_targets = examples.labelled
    regression, examples = _task(model, examples, loss, sigma)
    found = measure_information(model, weights, coordinates, examples, regression=regression)
    is_free = torch.cat([torch.full((axes.directions,), axes.is_free) for axes in coordinates.values()])
    precision = max(torch.finfo(weight.dtype).eps for weight in weights.values())
    spectrum = _spectrum(found.fisher, is_free, precision)
    free = int(is_free.sum())
    if np.count_nonzero(spectrum[:free]) >= _SATURATED * found.rows:
        # Each input still shows a new direction, so a zero is one not seen yet. Count every weight.
        spectrum[:free] = spectrum[:free].clip(min=np.finfo(float).eps * spectrum.max())
    doubts = [f"{name} is above its stated rank" for name, axes in coordinates.items() if axes.above_rank]
    if found.rows < _INPUTS_PER_DIRECTION * len(spectrum):
        doubts.append(f"{len(examples):,} inputs are too few to measure {len(spectrum):,} directions")
    misfit = 0.0
    if has_targets and sigma:
        misfit = _loss_beyond_the_noise(found, sigma, int(np.count_nonzero(spectrum)))
    elif has_targets:
        misfit, sigma = _loss_that_a_step_removes(found, len(examples), precision, regression=regression)
    if misfit:
        doubts.append(f"the model is under-fitted by {misfit:.3g}, which is taken to stay so at every n")
    return fisher_prediction(
        spectrum,
        unlimited=np.arange(len(spectrum)) < free,
        loss=_LOSSES[not regression],
        labels=len(found.losses) / len(examples),
        misfit=misfit,
        signal_variance=found.signal,
        doubts=doubts,
        **({"sigma": sigma} if regression else {}),
    )


def _trainable(model: nn.Module) -> dict[str, Tensor]:
    if torch.is_inference_mode_enabled():
        raise InputError("a prediction needs gradients, so call it outside torch.inference_mode()")
    weights: dict[str, Tensor] = {
        name: weight for name, weight in model.named_parameters() if weight.requires_grad and weight.numel()
    }
    count = sum(weight.numel() for weight in weights.values())
    if not 0 < count <= MOST_PARAMETERS:
        raise InputError(
            f"the model has {count:,} trainable parameters, and predict_risk needs 1 to {MOST_PARAMETERS:,}: "
            "predict_curve takes any size"
        )
    for name, weight in weights.items():
        if weight.dtype not in (torch.float32, torch.float64):
            raise InputError(f"{name} is {weight.dtype}, too coarse for a spectrum: call model.float() first")
        if not weight.isfinite().all():
            raise InputError(f"{name} holds a value that is not finite")
    return weights


def _checked_examples(model: nn.Module, inputs: Any, targets: Any) -> Examples:
    examples = read_inputs(inputs, model) if targets is None else read_examples((inputs, targets), model)
    examples = examples.map(lambda part: part.to(precision_of(model)) if part.is_floating_point() else part)
    if not 2 <= len(examples) <= MOST_INPUTS:
        raise InputError(f"inputs must hold 2 to {MOST_INPUTS:,} examples, not {len(examples):,}")
    if any(part.isnan().any() for part in examples.all_inputs):
        raise InputError("inputs hold a value that is not finite")
    check_is_a_function(model, examples)
    check_padding_is_ignored(examples, model)
    if examples.labelled and not examples.targets.is_floating_point():
        check_tokens_are_hidden(model, examples)
    return examples


def _task(
    model: nn.Module, examples: Examples, loss: str | None, sigma: float | None
) -> tuple[bool, Examples]:
    """Whether it is regression, and the examples with zeros for the targets if they have none."""
    if loss not in (None, *_LOSSES):
        raise InputError(unknown("loss", str(loss), _LOSSES))
    if loss == "cross-entropy" and sigma:
        raise InputError("sigma is for regression, and the loss is cross-entropy")
    if examples.labelled:
        if loss == "cross-entropy":
            check_logits(model, examples)
        return (loss == "squared" if loss else bool(sigma) or not are_classes(model, examples)), examples
    shape = predictions_in(examples[:2].run(model)[0]).shape[1:]
    is_lone = shape[-1:] in ((), (1,))
    regression = loss == "squared" if loss else bool(sigma) or is_lone
    if regression and not sigma:
        raise InputError("regression needs sigma or targets; for a lone logit, pass loss='cross-entropy'")
    if regression and not (is_lone or loss):
        raise InputError(
            f"with sigma the model must return one number for each input, not {shape.numel()}: "
            "leave sigma out for logits, or pass loss='squared'"
        )
    targets = torch.zeros(len(examples), *(shape if regression else shape[:-1]))
    padding = find_padding(examples, model, targets.shape[:2])
    if padding:
        targets[padding.of(examples).cpu()] = IGNORED
    examples = replace(examples, targets=targets)
    if not regression:
        check_logits(model, examples)
    return regression, examples


def _rounding(fisher: Tensor, precision: float) -> float:
    """Below this an eigenvalue is the rounding error of a symmetry, which no amount of data pins down."""
    return len(fisher) * max(np.finfo(float).eps, precision**2) * float(torch.linalg.matrix_norm(fisher))


def _spectrum(fisher: Tensor, is_free: Tensor, precision: float) -> np.ndarray:
    """The eigenvalues of the weights that no norm holds, and then of what the others add to those."""
    if not fisher.any():
        raise InputError("the model's output has zero gradient in every weight, on all of these inputs")
    free, held = fisher[is_free][:, is_free], fisher[~is_free][:, ~is_free]
    floors = _rounding(free, precision), _rounding(held, precision)
    if len(free) and len(held):
        across = fisher[is_free][:, ~is_free]
        held = held - across.T @ torch.linalg.pinv(free, atol=floors[0], hermitian=True) @ across
    values = torch.linalg.eigvalsh(free), torch.linalg.eigvalsh(held)
    return torch.cat(
        [part.where(part > floor, 0) for part, floor in zip(values, floors, strict=True)]
    ).numpy()


def _loss_beyond_the_noise(found: Information, sigma: float, directions: int) -> float:
    """The mean squared error above σ², or 0 if chance and a fit to as many other labels explain it."""
    excess, labels = float(found.losses.mean()) - sigma**2, len(found.losses)
    chance = 3 * float(found.losses.std()) / math.sqrt(labels) + sigma**2 * directions / labels
    return excess if excess > chance else 0


def _loss_that_a_step_removes(
    found: Information, examples: int, precision: float, *, regression: bool
) -> tuple[float, float]:
    """What a Gauss-Newton step would gain beyond chance (the score test), and the noise that it leaves."""
    labels, loss = len(found.losses), float(found.losses.mean())
    values, vectors = torch.linalg.eigh(found.fisher)
    kept = values > _rounding(found.fisher, precision)
    directions = int(kept.sum())
    # A class that is seen less than once would make the quadratic model of the cross-entropy absurd.
    damping = 0 if regression else 1 / examples
    gain = float(((found.gradient @ vectors)[kept].square() / (values[kept] + damping)).sum()) * examples
    if regression and (labels < _INPUTS_PER_DIRECTION * directions or loss * labels - gain <= 0):
        raise InputError("these targets are too few, or fitted too exactly, to show the noise: pass sigma")
    noise = (loss * labels - gain) / (labels - directions) if regression else 1
    # In units of the noise, the gain has mean P at the truth, and 2P after a fit to as many other labels.
    is_clear = gain > noise * (3 * directions + 20)
    misfit = (gain - noise * directions) / labels / (1 if regression else 2)
    return min(misfit, loss) if is_clear else 0, math.sqrt(noise)
