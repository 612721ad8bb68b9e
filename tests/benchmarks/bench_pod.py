"""The POD sweep against a plain torch.nn loop over the same models, steps and batches, on one thread each."""

from unittest.mock import patch

import torch

from empirical.experiments.pod.pod_rate import EXPERIMENT
from empirical.experiments.pod.rate_settings import Settings, runs
from empirical.sweeps.devices import one_thread
from empirical.sweeps.job import Job
from tests.benchmarks.timing import Ratio, cpu_seconds
from tests.empirical.experiments.pod.plain_pod import PlainPod, plain_batches, plain_loop

STEPS = 100


def _sweep(planned):
    """As the runner does it, drawing the data and building the models included."""
    for start in range(0, len(planned), EXPERIMENT.max_stack):
        EXPERIMENT.train(planned[start : start + EXPERIMENT.max_stack], Job())


def _plain_seconds(run):
    """The loop alone: its model and its data come free."""
    model, data = PlainPod(run), plain_batches(run, "training", run["steps"])
    return cpu_seconds(lambda: plain_loop(model, data, run["rate"]))


def _heads_by_autograd(rows, frequencies, tokens, groups, owners):
    """What `_Heads` computes, without its hand-written backward pass."""
    flat = tokens.flatten(2)
    phases = frequencies.unsqueeze(2) * flat[:, :1]
    features = torch.cat([phases.sin(), phases.cos(), flat, torch.ones_like(flat[:, :1])], 1)
    group_rows = rows.split([members * (2 * m_h + 1) for members, m_h in groups])
    group_features = features.split([members for members, _ in groups])
    logits, values = [], []
    for (members, m_h), own_rows, own_features in zip(groups, group_rows, group_features, strict=True):
        projected = own_rows.view(members, 2 * m_h + 1, -1) @ own_features
        query, key, value = projected.unflatten(2, tokens.shape[2:]).split([m_h, m_h, 1], 1)
        logits.append((query.unsqueeze(3) * key.unsqueeze(2)).sum(1))
        values.append(value)
    return torch.cat(logits), torch.cat(values)


def _operations(run):
    """Multiplications and additions in the products of one run, forward and backward."""
    rows, features, tokens = 2 * run["m_h"] + 1, run["m_FF"] + 3, run["batch"] * run["N"]
    products = rows * features * (3 * tokens + 2 * features) + 3 * run["m_h"] * run["N"] * tokens
    return 2 * products * run["steps"]


def measure():
    settings = Settings(**{**EXPERIMENT.presets["demo"], "steps": STEPS, "test_sequences": 32})
    planned = list(runs(settings))
    square = torch.randn(1024, 1024)
    with one_thread():
        _plain_seconds(planned[0])  # torch.optim loads much on its first use
        plain = sum(map(_plain_seconds, planned))
        ours = cpu_seconds(lambda: _sweep(planned), repeats=2)
        with patch("empirical.experiments.pod.model._Heads.apply", _heads_by_autograd):
            by_autograd = cpu_seconds(lambda: _sweep(planned), repeats=2)
        peak = 2 * 1024**3 / cpu_seconds(lambda: square @ square, repeats=10)
    name = f"pod-rate, {len(planned)} models for {STEPS} steps"
    at_peak = sum(map(_operations, planned)) / peak
    return [
        Ratio(name, "a plain torch.nn loop", plain, ours, target=2.5),
        Ratio(name, "the same stacks with autograd's backward pass", by_autograd, ours, target=1.3),
        Ratio(
            f"{name}: share of the matmul rate", f"its products at {peak / 1e9:.0f} GFLOP/s", at_peak, ours
        ),
    ]
