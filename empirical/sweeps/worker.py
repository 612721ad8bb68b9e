"""What happens where a batch is trained. A worker needs no disk: it hands its results back."""

import copy
import json
import pickle
import platform
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, lru_cache
from importlib import metadata
from numbers import Real
from pathlib import Path
from typing import Any

from loky import cpu_count

from empirical.store.plain import plain
from empirical.store.records import Outcome
from empirical.sweeps.files_read import files_read
from empirical.sweeps.job import Job, Metrics, Run
from empirical.sweeps.values import RESERVED_COLUMNS, storable

Train = Callable[[list[Run], Job], list[Metrics]]

MAX_METRICS_BYTES = 8 * 2**20
_MAX_FAILURE_CHARACTERS = 500
_MAX_TRACEBACK_CHARACTERS = 20_000
_ONE_THREAD_AT_A_TIME = threading.RLock()
"""Threads share the global generators of torch, numpy and Python, so their runs would mix their seeds."""


def train_batch(train: Train | bytes, runs: list[Run], job: Job) -> list[Outcome]:
    """Call ``train``, which may be pickled, and give each run's outcome. An error in it fails them all."""
    is_main = threading.current_thread() is threading.main_thread()
    cpu_clock = time.process_time if is_main else time.thread_time
    with nullcontext() if is_main else _ONE_THREAD_AT_A_TIME:
        started, cpu_started, files = time.time(), cpu_clock(), dict[str, str]()
        try:
            function = _unpack(train) if isinstance(train, bytes) else train
            with files_read(files):
                answers = function(copy.deepcopy(runs), job)
            outcomes = [_outcome(answer, run) for answer, run in zip(answers, runs, strict=True)]
        except (Exception, SystemExit) as error:
            trace = traceback.format_exc()[-_MAX_TRACEBACK_CHARACTERS:]
            outcomes = [Outcome(status="failed", failure=one_line(error), traceback=trace)] * len(runs)
        shared: dict[str, Any] = {
            "started": round(started, 4),
            "seconds": round(time.time() - started, 4),
            "cpu_seconds": round((cpu_clock() - cpu_started) / len(runs), 6),
            "hardware": _hardware(job.device),
            "packages": _packages(),
        }
    return [replace(outcome, files=files, **shared) for outcome in outcomes]


def call_for_each(function: Callable[..., Any], runs: list[Run], job: Job) -> list[Metrics]:
    """A user's function as a :data:`Train`. One number becomes the metric ``value``."""
    answers = [function(**run) for run in runs]
    return [
        {"value": answer} if isinstance(answer, Real) or getattr(answer, "shape", None) == () else answer
        for answer in answers
    ]


def with_default_dtype(dtype: str, train: Train, runs: list[Run], job: Job) -> list[Metrics]:
    if dtype != "float32" or "torch" in sys.modules:
        import torch

        torch.set_default_dtype(getattr(torch, dtype))
    return train(runs, job)


def cached_again(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    """Put a function back under ``lru_cache``, which ``pack`` removed in order to pickle it."""
    return lru_cache(**parameters)(function)


def one_line(error: BaseException) -> str:
    message = " ".join(str(error).split())[:_MAX_FAILURE_CHARACTERS]
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


@lru_cache(maxsize=4)
def _unpack(packed: bytes) -> Train:
    # These bytes are the caller's own function, sent by the process that started the sweep; never a file.
    return pickle.loads(packed)


def _outcome(answer: Any, run: Run) -> Outcome:
    if not isinstance(answer, Mapping):
        raise ValueError(f"the function must return a dictionary of metrics, not {type(answer).__name__}")
    metrics = {name: storable(f"the metric {name!r}", value) for name, value in plain(answer).items()}
    for name, value in list(metrics.items()):
        if name in run and value == plain(run[name]):
            del metrics[name]
        elif name in run or name in RESERVED_COLUMNS:
            raise ValueError(f"the table already has a column {name!r}: give the metric another name")
    if len(json.dumps(metrics)) > MAX_METRICS_BYTES:
        raise ValueError(f"the metrics of one run are over the limit of {MAX_METRICS_BYTES // 2**20} MB")
    return Outcome(status="diverged" if metrics.get("diverged") is True else "ok", metrics=metrics)


def _hardware(device: str) -> str:
    if device == "cpu":
        return _processor()
    torch = sys.modules.get("torch")
    gpu = torch.cuda.get_device_name(device) if torch and torch.cuda.is_available() else device
    return f"{gpu} with {_processor()}"


@cache
def _processor() -> str:
    name = platform.machine()
    if (listing := Path("/proc/cpuinfo")).exists():
        models = (line for line in listing.read_text().splitlines() if line.startswith("model name"))
        name = next(models, name).rpartition(":")[2].strip()
    return f"{name} ({cpu_count()} cores)"


def _packages() -> dict[str, str]:
    used = ["transformer-bounds", *(name for name in ("numpy", "scipy", "torch") if name in sys.modules)]
    return {"python": platform.python_version()} | {name: _version(name) for name in used}


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"
