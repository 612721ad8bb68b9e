"""Training and measuring the runs of an estimate, in this process or through the sweep engine."""

import math
from collections.abc import Hashable
from functools import partial
from pathlib import Path
from typing import Protocol

import pandas as pd
from torch import nn

from bounds.core import InputError
from empirical.estimation.alpha.controls import RETRY
from empirical.estimation.alpha.task import Task
from empirical.heads.narrowing import projected
from empirical.heads.pod import WeightedPod, weighted_pod
from empirical.store.folder import Manifest, Results, begin
from empirical.sweeps.engine import complete
from empirical.sweeps.job import Job, Metrics, Run
from empirical.sweeps.pools import Workers
from empirical.sweeps.progress import Meter
from empirical.sweeps.study import Study, batches, keyed

_NAME = "estimate_alpha"
_VERSION = "2"
"""Part of every record's key. Raise it when a change to the model or its training changes the results."""

_POD_LABELS = 2**14
_MOST_POD_SEQUENCES = 4096
_REFIT_SHARE = 1 / 4


class Models(Protocol):
    """The default model or a user's, with the data in the form that it reads."""

    task: Task
    varies_m_FF: bool
    predicts: bool
    """Whether its heads can be found, which a prediction and a retry need."""

    @property
    def readouts(self) -> tuple[str, ...]:
        """The places at which a label could be read."""

    def identity(self, run: Run) -> dict[str, str]: ...
    def stack_size(self, largest: Run) -> int: ...
    def stack_of(self, run: Run) -> Hashable: ...
    def train(self, runs: list[Run], job: Job) -> list[nn.Module]: ...
    def refit(self, model: nn.Module, run: Run, job: Job) -> None: ...


class Trainer:
    """Trains and measures batches of runs. A worker is sent it once."""

    def __init__(self, models: Models) -> None:
        self.models = models
        loss = "cross_entropy" if models.task.classes else "mse"
        self.columns = f"train_{loss}", loss
        self._widest: dict[int, tuple[Hashable, nn.Module]] = {}
        """Each seed's latest widest model, which a retry would otherwise train again."""

    def __call__(self, runs: list[Run], job: Job) -> list[Metrics]:
        if runs[0]["run"] == RETRY:
            return [self._measure(self._cut_and_refitted(run, job), run) for run in runs]
        trained = self.models.train(runs, job)
        return [self._measure(model, run) for model, run in zip(trained, runs, strict=True)]

    def _measure(self, model: nn.Module, run: Run) -> Metrics:
        errors = self.models.task.errors(model)
        if not math.isfinite(sum(errors)):
            return {"diverged": True}
        metrics: Metrics = dict(zip(self.columns, errors, strict=True))
        if run["predict"]:
            self._widest[run["seed"]] = _training_of(run), model
            pod, unit = self._pod(model, run), self.models.task.unit
            metrics["extra_losses"] = [unit * pod.extra_loss(m_h) for m_h in range(1, run["m_h"] + 1)]
        return metrics

    def _pod(self, model: nn.Module, run: Run) -> WeightedPod:
        task = self.models.task
        labels_each = math.prod(task.seen.targets.shape[1:2])
        sample = task.seen[: min(max(_POD_LABELS // labels_each, 64), _MOST_POD_SEQUENCES)]
        return weighted_pod(model, sample, regression=not task.classes, seed=run["seed"])

    def _cut_and_refitted(self, run: Run, job: Job) -> nn.Module:
        widest = run | {"m_h": run["cut_from"]}
        training, model = self._widest.get(run["seed"], (None, None))
        if model is None or training != _training_of(widest):
            [model] = self.models.train([widest], job)
            self._widest[run["seed"]] = _training_of(widest), model
        pod = self._pod(model, run)
        model = projected(model, pod, [run["m_h"]] * len(pod.sites))
        self.models.refit(model, run | {"steps": math.ceil(_REFIT_SHARE * run["steps"])}, job)
        return model


def _training_of(run: Run) -> Hashable:
    return tuple(run[name] for name in ("m_h", "steps", "rate", "read_at"))


class Runner:
    """Gives the errors of any runs, and trains none twice. Without a ``folder``, nothing is written."""

    def __init__(self, models: Models, workers: Workers, folder: Path | None, progress: bool) -> None:
        self._trainer = Trainer(models)
        self._workers, self._folder, self._progress = workers, folder, progress
        self._found: dict[str, Metrics] = {}
        self._identities: dict[tuple[int, int], dict[str, str]] = {}

    def __call__(self, title: str, runs: list[Run]) -> pd.DataFrame:
        """One row for each run. A stored folder's table lists the runs of the last call."""
        models = self._trainer.models
        listed = keyed(_NAME, _VERSION, [run | self._identity(run) for run in runs])
        stack_size = models.stack_size(max(runs, key=_size))
        folder = self._folder or Path()
        study = Study(
            _NAME, _VERSION, folder, listed, self._trainer, None, models.stack_of, stack_size, _cost
        )
        if self._folder:
            self._train_and_store(study)
        else:
            self._train_here(study, title)
        rows = [run | self._found[key] for key, run in listed.items()]
        return pd.DataFrame(rows, columns=["run", "m_h", "seed", *self._trainer.columns, "extra_losses"])

    def _identity(self, run: Run) -> dict[str, str]:
        if not self._folder:
            return {}
        models, sizes = self._trainer.models, (run["m_h"], run["m_FF"])
        if sizes not in self._identities:
            self._identities[sizes] = {"data": models.task.digest, **models.identity(run)}
        return self._identities[sizes]

    def _train_here(self, study: Study, title: str) -> None:
        """An error in the user's model reaches them as it was raised."""
        keys = [key for key in study.runs if key not in self._found]
        if not keys:
            return
        stacks = sorted(batches([(study, keys)], 1), key=lambda stack: keys.index(stack.keys[0]))
        cost = sum(stack.cost for stack in stacks)
        with Meter(title, runs=len(keys), cost=cost, shown=self._progress) as meter:

            def advance(cost: float, fraction: float) -> None:
                meter.advance(study, fraction * cost)

            for stack in stacks:
                progress = partial(advance, stack.cost)
                metrics = study.train(stack.runs, Job(self._workers.device, progress))
                self._found.update(zip(stack.keys, metrics, strict=True))
                meter.finish(study, runs=len(stack.keys), cost=stack.cost)
                meter.draw()

    def _train_and_store(self, study: Study) -> None:
        runs = list(study.runs.values())
        # The first setting that varies is the axis of the folder's report.
        axes = {name: list(dict.fromkeys(run[name] for run in runs)) for name in ("m_h", *runs[0])}
        manifest = Manifest("sweep", _NAME, _VERSION, settings=axes, planned=len(runs), keys=list(study.runs))
        begin(study.folder, manifest)
        [records] = complete([study], self._workers, progress=self._progress)
        Results.of(manifest, records).write(study.folder)
        failures = [record.failure for record in records if record.status == "failed"]
        if failures:
            raise InputError(f"{len(failures)} of {len(records)} models failed, the first with {failures[0]}")
        self._found.update(zip(study.runs, (record.metrics for record in records), strict=True))


def _size(run: Run) -> int:
    return int(run["m_FF"] + 4 * run["m_h"] + 64)


def _cost(run: Run) -> float:
    return float(run["steps"] * _size(run))
