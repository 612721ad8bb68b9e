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
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import metadata
from numbers import Real
from pathlib import Path
from typing import Any

from loky import cpu_count

from empirical.sweeps.files_read import files_read
from empirical.sweeps.job import Job, Metrics, Run
from empirical.sweeps.values import RESERVED_COLUMNS, as_metric

Train = Callable[[list[Run], Job], list[Metrics]]

MAX_METRICS_BYTES = 8 * 2**20
_MAX_FAILURE_CHARACTERS = 500
_MAX_TRACEBACK_CHARACTERS = 20_000
_ONE_THREAD_AT_A_TIME = threading.RLock()
"""Threads share the global generators of torch, numpy and Python, so their runs would mix their seeds."""


@dataclass(frozen=True)
class Outcome:
    """The metrics of every run of a batch, or why there are none."""

    metrics: list[Metrics] = field(default_factory=list)
    failure: str | None = None
    traceback: str | None = None
    hardware: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    started: float = field(default_factory=time.time)
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    files: dict[str, str] = field(default_factory=dict)


def train_batch(train: Train | bytes, runs: list[Run], job: Job) -> Outcome:
    """Call ``train``, which may be pickled, and catch any error in it."""
    if threading.current_thread() is threading.main_thread():
        return _train_timed(train, runs, job, time.process_time)
    with _ONE_THREAD_AT_A_TIME:
        return _train_timed(train, runs, job, time.thread_time)


def _train_timed(train: Train | bytes, runs: list[Run], job: Job, cpu_clock: Callable[[], float]) -> Outcome:
    metrics, failure, trace, files = [], None, None, dict[str, str]()
    started, cpu_started = time.time(), cpu_clock()
    try:
        function = _unpack(train) if isinstance(train, bytes) else train
        with files_read(files):
            answers = function(copy.deepcopy(runs), job)
        metrics = [_checked(answer, run) for answer, run in zip(answers, runs, strict=True)]
    except (Exception, SystemExit) as error:
        failure, trace = one_line(error), traceback.format_exc()[-_MAX_TRACEBACK_CHARACTERS:]
    seconds, cpu_seconds = time.time() - started, cpu_clock() - cpu_started
    hardware = _hardware(job.device)
    return Outcome(metrics, failure, trace, hardware, _packages(), started, seconds, cpu_seconds, files)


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


def _checked(answer: Any, run: Run) -> Metrics:
    if not isinstance(answer, Mapping):
        raise ValueError(f"the function must return a dictionary of metrics, not {type(answer).__name__}")
    metrics = {str(name): as_metric(name, value) for name, value in answer.items()}
    for name, value in list(metrics.items()):
        if name in run and value == as_metric(name, run[name]):
            del metrics[name]
        elif name in run or name in RESERVED_COLUMNS:
            raise ValueError(f"the table already has a column {name!r}: give the metric another name")
    if len(json.dumps(metrics)) > MAX_METRICS_BYTES:
        raise ValueError(f"the metrics of one run are over the limit of {MAX_METRICS_BYTES // 2**20} MB")
    return metrics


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
