"""A curve's runs as studies of the sweep engine."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from bounds.core import InputError
from empirical.estimation.curves.trial import Plan, run_trial
from empirical.estimation.curves.twins import run_twins
from empirical.store.folder import Manifest, Results, begin
from empirical.sweeps.engine import complete
from empirical.sweeps.fingerprint import fingerprint
from empirical.sweeps.identity import model_identity, version_for
from empirical.sweeps.job import Run
from empirical.sweeps.pools import Workers
from empirical.sweeps.study import Study, keyed
from empirical.sweeps.worker import Train, call_for_each

_VERSION = 2


def measured_study(plan: Plan, sizes: Sequence[int], seeds: Sequence[int], folder: Path) -> Study:
    runs = ({"n": n, "seed": seed} for n in sizes for seed in seeds)
    return _study("learning curve", plan, runs, partial(call_for_each, partial(run_trial, plan)), folder)


def twins_study(
    plan: Plan, teacher_n: int, sizes: Sequence[int], seeds: Sequence[int], folder: Path
) -> Study:
    """A seed's twins share a batch and so a teacher. A batch that is split trains the same teacher twice."""
    sizes = sorted({*sizes, teacher_n})
    runs = ({"n": n, "teacher_n": teacher_n, "seed": seed} for n in sizes for seed in seeds)
    study = _study("twins", plan, runs, partial(run_twins, plan), folder)
    return replace(study, stack_by=lambda run: run["seed"], max_stack=len(sizes))


def _study(name: str, plan: Plan, runs: Iterable[Run], train: Train, folder: Path) -> Study:
    """Any change to the data, the options, the trainer or the model that is built gives new keys."""
    version = f"{_VERSION}+{fingerprint([plan, model_identity(plan.make_model, plan.pool)])}"
    study = Study(name, version, folder, keyed(name, version, runs), train, cost=lambda run: 300 + run["n"])
    version = version_for(study, train)
    return replace(study, version=version, runs=keyed(name, version, study.runs.values()))


def tables_of(studies: Sequence[Study], workers: Workers, *, progress: bool) -> list[pd.DataFrame]:
    """Train what the folders lack, on one set of workers."""
    manifests = [
        Manifest("sweep", study.name, study.version, planned=len(study.runs), keys=list(study.runs))
        for study in studies
    ]
    for study, manifest in zip(studies, manifests, strict=True):
        begin(study.folder, manifest)
    found = list(map(Results.of, manifests, complete(studies, workers, progress=progress)))
    for study, results in zip(studies, found, strict=True):
        results.write(study.folder)
    return [results.table for results in found]


def check_all_ran(table: pd.DataFrame) -> None:
    """A curve of the runs that happened to survive would flatter."""
    failed = table[table["status"] != "ok"]
    if len(failed):
        first = failed.iloc[0]
        raise InputError(
            f"{len(failed)} of {len(table)} runs failed, the first at n = {first['n']}: "
            + first["failure"].removeprefix("InputError: ")
        )
