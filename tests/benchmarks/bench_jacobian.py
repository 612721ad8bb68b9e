"""The risk experiments' own per-example gradients, against torch.func, over the runs of `excess-risk`."""

from unittest.mock import patch

import torch
from torch.func import functional_call, grad_and_value, vmap

from empirical.experiments.risk import least_squares, prior, student
from empirical.experiments.risk.excess_risk import EXPERIMENT
from empirical.sweeps.job import Job
from tests.benchmarks.timing import Ratio, cpu_seconds


def with_vmap(model, tokens):
    def predict(weights, sequence):
        return functional_call(model, weights, (sequence[None],))[0]

    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    gradients, predictions = vmap(grad_and_value(predict), (None, 0))(weights, tokens)
    return predictions, torch.cat([part.flatten(1) for part in gradients.values()], 1)


def seconds():
    EXPERIMENT.train(
        list(EXPERIMENT.runs(EXPERIMENT.make_settings("tiny", {}))), Job()
    )  # loads what it needs
    student._lower_bound.cache_clear()
    runs = list(EXPERIMENT.runs(EXPERIMENT.make_settings("demo", {})))
    return cpu_seconds(lambda: EXPERIMENT.train(runs, Job()))


def measure():
    ours = seconds()
    with (
        patch.object(least_squares, "predictions_and_jacobian", with_vmap),
        patch.object(prior, "predictions_and_jacobian", with_vmap),
    ):
        baseline = seconds()
    name = "excess-risk, the demo's runs"
    return [Ratio(name, "the same with torch.func.vmap for the Jacobians", baseline, ours, target=1.3)]
