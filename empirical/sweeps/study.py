"""A set of runs to be stored in one folder, and its division into batches."""

import heapq
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from bounds.core import InputError
from empirical.store.folder import Manifest
from empirical.store.records import key_of
from empirical.sweeps.job import Run
from empirical.sweeps.values import RESERVED_COLUMNS, storable
from empirical.sweeps.worker import Train

MAX_RUNS = 100_000
# Stacks are split until the busiest worker has at most this much more than an even share.
_TOLERATED_IMBALANCE = 1.15


@dataclass(frozen=True, eq=False)
class Study:
    """What the built-in experiments and users' sweeps have in common. ``runs`` is from :func:`keyed`."""

    name: str
    version: str
    folder: Path
    runs: dict[str, Run]
    train: Train
    source: str | None = None
    stack_by: Callable[[Run], Hashable] | None = None
    max_stack: int = 1
    cost: Callable[[Run], float] | None = None
    files: Sequence[str] = ()
    """Files that the runs may read without that being noticed."""

    def cost_of(self, run: Run) -> float:
        return self.cost(run) if self.cost else 1.0

    def manifest(self, kind: Literal["experiment", "sweep"], **details: Any) -> Manifest:
        return Manifest(
            kind, self.name, self.version, planned=len(self.runs), keys=list(self.runs), **details
        )


@dataclass(frozen=True)
class Batch:
    """Runs that one worker trains in one call."""

    study: Study
    keys: Sequence[str]
    cost_per_run: float

    @property
    def cost(self) -> float:
        return self.cost_per_run * len(self.keys)

    @property
    def runs(self) -> list[Run]:
        return [self.study.runs[key] for key in self.keys]

    def only(self, keys: Sequence[str]) -> "Batch":
        return Batch(self.study, keys, self.cost_per_run)


def keyed(name: str, version: str, runs: Iterable[Run]) -> dict[str, Run]:
    """The runs by the keys of their records. A run that is listed twice counts once."""
    listed = list(islice(runs, MAX_RUNS + 1))
    if len(listed) > MAX_RUNS:
        raise InputError(f"these settings ask for more than the limit of {MAX_RUNS:,} runs: split the sweep")
    if not listed:
        raise InputError("these settings ask for no runs")
    checked = [{key: storable(f"the setting {key!r}", value) for key, value in run.items()} for run in listed]
    for column in RESERVED_COLUMNS:
        if any(column in run for run in checked):
            raise InputError(f"{column!r} is a column of every table: give the setting another name")
    return {key_of(name, version, run): run for run in checked}


def batches(to_do: Sequence[tuple[Study, Sequence[str]]], workers: int) -> list[Batch]:
    """Stacks as large as is allowed and leaves no worker idle, the costliest first.

    A run's result does not depend on its neighbours in a stack, so this changes only the time taken.
    """
    stacks = [stack for study, keys in to_do for stack in _stacks(study, keys, len(to_do))]
    stacks.sort(key=lambda stack: -stack.cost)
    for _ in range(workers):
        divisible = [stack for stack in stacks if len(stack.keys) > 1]
        if not divisible or imbalance(stacks, workers) <= _TOLERATED_IMBALANCE:
            break
        largest = divisible[0]
        stacks.remove(largest)
        stacks += [largest.only(half) for half in _even_parts(largest.keys, 2)]
        stacks.sort(key=lambda stack: -stack.cost)
    return stacks


def _stacks(study: Study, keys: Sequence[str], studies: int) -> list[Batch]:
    costs = {key: study.cost_of(run) for key, run in study.runs.items()}
    # Each study has its own unit of cost, so studies that share the workers are taken to cost the same.
    whole = sum(costs.values()) * studies
    groups: dict[Hashable, list[str]] = {}
    for key in keys:
        groups.setdefault(study.stack_by(study.runs[key]) if study.stack_by else key, []).append(key)
    return [
        Batch(study, part, sum(costs[key] for key in part) / len(part) / whole)
        for group in groups.values()
        for part in _even_parts(group, math.ceil(len(group) / study.max_stack))
    ]


def _even_parts(keys: Sequence[str], parts: int) -> list[Sequence[str]]:
    return [keys[len(keys) * part // parts : len(keys) * (part + 1) // parts] for part in range(parts)]


def imbalance(stacks: Sequence[Batch], workers: int) -> float:
    """The busiest worker's load over an even share, if each stack goes to the first worker that is free."""
    loads = [0.0] * workers
    for stack in stacks:
        heapq.heapreplace(loads, loads[0] + stack.cost)
    return max(loads) * workers / sum(loads)
