"""The POD sweep against a plain torch.nn loop over the same models, steps and batches, on one thread each."""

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
        peak = 2 * 1024**3 / cpu_seconds(lambda: square @ square, repeats=10)
    name = f"pod-rate, {len(planned)} models for {STEPS} steps"
    at_peak = sum(map(_operations, planned)) / peak
    return [
        Ratio(name, "a plain torch.nn loop", plain, ours, target=2.5),
        Ratio(
            f"{name}: share of the matmul rate", f"its products at {peak / 1e9:.0f} GFLOP/s", at_peak, ours
        ),
    ]
