"""Settings shared by the tests and the docstring examples."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

# The models are tiny and the tests run side by side: more threads only slow them down.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def verify_runs(tmp_path_factory):
    """Where the long checks store their runs. Set VERIFY_RUNS to a folder to keep and resume them."""
    kept = os.environ.get("VERIFY_RUNS")
    return Path(kept) if kept else tmp_path_factory.mktemp("verify")
