"""Training and measuring the runs of an estimate, in this process or through the sweep engine."""

import math
from collections.abc import Hashable
from functools import cache
from pathlib import Path

from pandas import DataFrame
from torch import nn

from empirical.estimation.alpha.controls import RETRY
from empirical.estimation.alpha.task import Task
from empirical.estimation.stored import check_all_ran, tables_of
from empirical.heads.narrowing import projected
from empirical.heads.pod import WeightedPod, weighted_pod
from empirical.sweeps.fingerprint import fingerprint
from empirical.sweeps.job import Job, Metrics, Run
from empirical.sweeps.pools import Workers
from empirical.sweeps.progress import progress_bar
from empirical.sweeps.study import Study, batches, keyed

_NAME = "estimate_alpha"
_VERSION = "2"
"""Part of every record's key. Raise it when a change to the model or its training changes the results."""

_POD_LABELS = 2**14
_MOST_POD_SEQUENCES = 4096
_REFIT_SHARE = 1 / 4
_NARROW = 8
"""A stack pads its heads to the widest. Those up to this wide share one, as do each next four times."""


class Models:
    """The default model or a user's, with the data in the form that it reads. A worker is sent it once."""

    varies_m_FF = True
    predicts = True
    """Whether its heads can be found, which a prediction and a retry need."""
    readouts: tuple[str, ...] = ("own",)
    """The places at which a label could be read."""

    def __init__(self, task: Task) -> None:
        self.task = task
        loss = "cross_entropy" if task.classes else "mse"
        self.columns = f"train_{loss}", loss
        self._widest: dict[int, tuple[Hashable, nn.Module]] = {}
        """Each seed's latest widest model, which a retry would otherwise train again."""

    def identity(self, m_h: int, m_FF: int) -> dict[str, str]:
        """What tells a run's model and trainer from any other, besides its settings."""
        return {}

    def stack_size(self, largest: Run) -> int:
        return 1

    def train(self, runs: list[Run], job: Job) -> list[nn.Module]:
        raise NotImplementedError

    def refit(self, model: nn.Module, run: Run, job: Job) -> None:
        self.task.train(model, run, job, seed=run["seed"] + 1)

    def __call__(self, runs: list[Run], job: Job) -> list[Metrics]:
        is_retry = runs[0]["run"] == RETRY
        trained = [self._retried(run, job) for run in runs] if is_retry else self.train(runs, job)
        return [self._measure(model, run) for model, run in zip(trained, runs, strict=True)]

    def _measure(self, model: nn.Module, run: Run) -> Metrics:
        errors = self.task.errors(model)
        if not math.isfinite(sum(errors)):
            return {"diverged": True}
        metrics: Metrics = dict(zip(self.columns, errors, strict=True))
        if run["predict"]:
            self._widest[run["seed"]] = _training_of(run), model
            pod, unit = self._pod(model, run), self.task.unit
            metrics["extra_losses"] = [unit * pod.extra_loss(m_h) for m_h in range(1, run["m_h"] + 1)]
        return metrics

    def _pod(self, model: nn.Module, run: Run) -> WeightedPod:
        labels_each = math.prod(self.task.seen.targets.shape[1:2])
        sample = self.task.seen[: min(max(_POD_LABELS // labels_each, 64), _MOST_POD_SEQUENCES)]
        return weighted_pod(model, sample, regression=not self.task.classes, seed=run["seed"])

    def _retried(self, run: Run, job: Job) -> nn.Module:
        """The widest model, cut down and refitted."""
        widest = run | {"m_h": run["cut_from"]}
        training, model = self._widest.get(run["seed"], (None, None))
        if model is None or training != _training_of(widest):
            [model] = self.train([widest], job)
            self._widest[run["seed"]] = _training_of(widest), model
        pod = self._pod(model, run)
        model = projected(model, pod, [run["m_h"]] * len(pod.sites))
        self.refit(model, run | {"steps": math.ceil(_REFIT_SHARE * run["steps"])}, job)
        return model


def _training_of(run: Run) -> Hashable:
    return tuple(run[name] for name in ("m_h", "steps", "rate", "read_at"))


class Runner:
    """Gives the errors of any runs, and trains none twice. Without a ``folder``, nothing is written."""

    def __init__(self, models: Models, workers: Workers, folder: Path | None, progress: bool) -> None:
        self.models, self._workers, self._folder, self._progress = models, workers, folder, progress
        self._found: dict[str, Metrics] = {}
        self._identity = cache(models.identity)
        self._data = {"data": fingerprint(models.task)} if folder else {}

    def __call__(self, title: str, runs: list[Run]) -> DataFrame:
        """One row for each run. A stored folder's table lists the runs of the last call."""
        if self._folder:
            runs = [run | self._data | self._identity(run["m_h"], run["m_FF"]) for run in runs]
        listed, most = keyed(_NAME, _VERSION, runs), self.models.stack_size(max(runs, key=_size))
        study = Study(_NAME, _VERSION, self._folder or Path(), listed, self.models, None, _stack, most, _cost)
        if self._folder:
            [table] = tables_of([study], self._workers, progress=self._progress)
            check_all_ran(table, "m_h")
            self._found.update(zip(listed, table.to_dict("records"), strict=True))
        else:
            self._train_here(study, title)
        rows = [self._found[key] | run for key, run in listed.items()]
        return DataFrame(rows, columns=["run", "m_h", "seed", *self.models.columns, "extra_losses"])

    def _train_here(self, study: Study, title: str) -> None:
        """An error in the user's model reaches them as it was raised."""
        keys = [key for key in study.runs if key not in self._found]
        stacks = batches([(study, keys)], 1)
        done, whole = 0.0, sum(stack.cost for stack in stacks)
        with progress_bar(title, shown=self._progress) as show:
            for stack in sorted(stacks, key=lambda stack: keys.index(stack.keys[0])):
                job = Job(self._workers.device, lambda part: show((done + part * stack.cost) / whole))  # noqa: B023
                self._found.update(zip(stack.keys, self.models(stack.runs, job), strict=True))
                done += stack.cost
                show(done / whole)


def _stack(run: Run) -> Hashable:
    group = (((run["m_h"] - 1) // _NARROW).bit_length() + 1) // 2
    return run["run"], run["rate"], run["read_at"], group


def _size(run: Run) -> int:
    return int(run["m_FF"] + 4 * run["m_h"] + 64)


def _cost(run: Run) -> float:
    return float(run["steps"] * _size(run))
