"""What the tests of sweeps share: a small real training run, and processes and clusters of their own."""

import functools
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd

import bounds
import empirical

# The tolerance that docs/guides/sweeps.md states for tables from different workers.
RELATIVE_TOLERANCE = 1e-4


def ridge(n, seed):
    """The excess risk of ridge regression on n points."""
    rng = np.random.default_rng([seed, n])
    inputs, truth = rng.normal(size=(n, 4)), rng.normal(size=4)
    labels = inputs @ truth + rng.normal(size=n)
    estimate = np.linalg.solve(inputs.T @ inputs + np.eye(4), inputs.T @ labels)
    return {"excess_risk": np.sum((estimate - truth) ** 2), "estimate": estimate}


def assert_same_table(left, right):
    assert list(left) == list(right)
    pd.testing.assert_frame_equal(left, right, rtol=RELATIVE_TOLERANCE, atol=1e-7)


def record_files(folder):
    return sorted((folder / "runs").glob("*.json"))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


@contextmanager
def process(*arguments, **options):
    """Python in a process group of its own, as a terminal would start it. It is ended on the way out."""
    # A job in the background ignores Ctrl-C, and its children would inherit that.
    hear_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [sys.executable, *map(str, arguments)]
    child = subprocess.Popen(command, start_new_session=True, preexec_fn=hear_ctrl_c, **options)
    try:
        yield child
    finally:
        child.kill()
        child.communicate()


@contextmanager
def cluster(folder):
    """`dask scheduler` and two `dask worker` processes on loopback, which cannot import the tests."""
    folder.mkdir()
    for package in (bounds, empirical):  # those under test, even if another copy is installed
        (folder / package.__name__).symlink_to(package.__path__[0])
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    contact = folder / "scheduler.json"
    common = [*loopback, "--scheduler-file", contact]
    worker = ["-m", "dask", "worker", *common, "--no-nanny", "--nthreads", 1, "--local-directory", folder]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    options = {"cwd": folder, "env": environment, "stderr": subprocess.DEVNULL}
    with (
        process("-m", "dask", "scheduler", "--port", 0, *common, **options) as scheduler,
        process(*worker, **options) as first,
        process(*worker, **options) as second,
    ):
        from distributed import Client

        wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("\n}"))
        address = json.loads(contact.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, [first, second], scheduler
