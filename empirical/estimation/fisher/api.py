"""`predict_risk`: from a model and its inputs to a Fisher spectrum, and so to a predicted risk."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bounds.core import InputError
from bounds.risk import RiskPrediction, fisher_prediction
from empirical.estimation.fisher.coordinates import coordinates_of
from empirical.estimation.fisher.gradients import outputs_and_gradients
from empirical.inputs.models import evaluation_copy, precision_of
from empirical.inputs.purity import check_is_a_function
from empirical.inputs.reading import read_inputs

MOST_PARAMETERS = 5000
MOST_INPUTS = 1_000_000
_INPUTS_PER_DIRECTION = 2


def predict_risk(
    model: nn.Module,
    inputs: Any,
    *,
    sigma: float,
    scales: float | Mapping[str, float] | None = None,
    ranks: Mapping[str, int] | None = None,
) -> RiskPrediction:
    """Predict the excess risk of fitting a regression model to n noisy labels, without labels or training.

    The model is linearised at its present weights, which stand in for the true function. The prediction is
    σ²·P_eff/n, where P_eff counts the directions of the weights that n samples pin down. It is for least
    squares run to its minimum, and says nothing of early stopping or interpolation.

    Args:
        model: A module that maps a batch of inputs to one number each, with at most 5,000 trainable
            parameters. It runs in eval mode, and is left unchanged.
        inputs: Up to a million inputs from the population, in any form that :func:`certify` takes, with
            or without targets. Give at least two for each parameter.
        sigma: The standard deviation of the label noise.
        scales: The bound that training keeps on each tensor's spectral norm, by its name in
            ``model.named_parameters()``, or one number for all. The default is each tensor's own norm. If
            training lets the weights grow freely, pass a large number.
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
    """
    original, model = model, evaluation_copy(model)
    weights = _trainable(model)
    coordinates = coordinates_of(weights, scales, ranks)
    precision = precision_of(model)
    batch = read_inputs(inputs, model).map(
        lambda part: part.to(precision) if part.is_floating_point() else part
    )
    if not 2 <= len(batch) <= MOST_INPUTS:
        raise InputError(f"inputs must hold 2 to {MOST_INPUTS:,} examples, not {len(batch):,}")
    if any(part.isnan().any() for part in batch.all_inputs):
        raise InputError("inputs hold a value that is not finite")
    check_is_a_function(original, batch)
    fisher, outputs = torch.zeros((), dtype=torch.float64), []
    for predictions, gradients in outputs_and_gradients(model, weights, batch):
        jacobian = torch.cat([coordinates[name].express(part) for name, part in gradients.items()], dim=1)
        if not (jacobian.isfinite().all() and predictions.isfinite().all()):
            raise InputError("the model's output or its gradient is not finite on some input")
        fisher = torch.addmm(fisher, jacobian.T, jacobian, alpha=1 / len(batch))
        outputs.append(predictions.cpu().double())
    if not fisher.isfinite().all():
        raise InputError("the Fisher matrix overflows: the scales or the gradients are too large")
    spectrum = torch.linalg.eigvalsh(fisher).numpy()
    if spectrum[-1] <= 0:
        raise InputError("the model's output has zero gradient in every weight, on all of these inputs")
    doubts = [f"{name} is above its stated rank" for name, axes in coordinates.items() if axes.above_rank]
    if len(batch) < _INPUTS_PER_DIRECTION * len(spectrum):
        doubts.append(f"{len(batch):,} inputs are too few to measure {len(spectrum):,} directions")
    # Below this an eigenvalue is the rounding error of a symmetry, which no amount of data pins down.
    of_gradients = max(torch.finfo(weight.dtype).eps for weight in weights.values())
    rounding = len(spectrum) * max(np.finfo(float).eps, of_gradients**2)
    return fisher_prediction(
        np.where(spectrum > rounding * spectrum[-1], spectrum, 0),
        signal_variance=float(torch.cat(outputs).var()),
        doubts=doubts,
        sigma=sigma,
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
            f"the model has {count:,} trainable parameters, and a prediction needs 1 to {MOST_PARAMETERS:,}"
        )
    for name, weight in weights.items():
        if weight.dtype not in (torch.float32, torch.float64):
            raise InputError(f"{name} is {weight.dtype}, too coarse for a spectrum: call model.float() first")
        if not weight.isfinite().all():
            raise InputError(f"{name} holds a value that is not finite")
    return weights
