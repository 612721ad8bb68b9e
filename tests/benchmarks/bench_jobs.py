"""Two jobs against one, by the wall clock, on sweeps of over a minute. It needs two idle cores."""

import json
import math
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

import empirical
from tests.benchmarks.timing import Ratio, cpu_seconds

TRAINING_SECONDS = 65
TARGET = 1.7
PRESET = "quick"
_COMMAND = "import sys; from empirical.cli import main; sys.exit(main())"


def _descend(seed):
    """A user's own function: a thousand steps of gradient descent on least squares."""
    rng = np.random.default_rng(seed)
    inputs, labels, weights = rng.normal(size=(256, 64)), rng.normal(size=(256, 64)), np.zeros((64, 64))
    for _ in range(1000):
        weights -= 1e-3 * inputs.T @ (inputs @ weights - labels)
    return np.mean((inputs @ weights - labels) ** 2)


def _own_sweep(seeds, jobs, folder):
    empirical.sweep(_descend, grid={}, seeds=seeds, out=folder, jobs=jobs, progress=False)


def _whole_command(seeds, jobs, folder):
    """From starting Python to the finished report."""
    arguments = [
        "run",
        "pod-rate",
        "--preset",
        PRESET,
        "--set",
        f"seeds={seeds}",
        "--jobs",
        str(jobs),
        "--out",
        folder,
    ]
    subprocess.run([sys.executable, "-c", _COMMAND, *arguments], check=True, capture_output=True)


def _seeds_that_fill_the_time():
    with tempfile.TemporaryDirectory() as folder:
        done = empirical.run("pod-rate", preset=PRESET, seeds=1, out=folder, jobs=1, progress=False)
        # Larger stacks are cheaper for each model, so aim high.
        manifest = json.loads(done.report.with_name("experiment.json").read_text())
        return math.ceil(1.3 * TRAINING_SECONDS / manifest["cpu_seconds"])


def _two_against_one(name, work):
    seconds = []
    for jobs in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            work(jobs, folder)
            seconds.append(time.perf_counter() - start)
    return Ratio(f"two jobs: {name}", "one job", *seconds, target=TARGET)


def measure():
    seeds = math.ceil(TRAINING_SECONDS / cpu_seconds(lambda: _descend(0), repeats=3))
    return [
        _two_against_one("a user's sweep", partial(_own_sweep, seeds)),
        _two_against_one("tbounds run pod-rate", partial(_whole_command, _seeds_that_fill_the_time())),
    ]
