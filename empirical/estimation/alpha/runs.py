"""The models that an estimate trains, in this process or through the sweep engine."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch

from bounds.core import InputError
from empirical.estimation.alpha.arrays import Data
from empirical.estimation.alpha.controls import MORE_STEPS, SWEEP, WIDER_FF
from empirical.estimation.alpha.training import Dataset, Training, takes_keyword, train_general, train_own
from empirical.estimation.alpha.transformer_stack import Shape, member_bytes
from empirical.store.folder import Manifest, Results, begin
from empirical.sweeps.devices import one_thread
from empirical.sweeps.engine import complete
from empirical.sweeps.fingerprint import fingerprint
from empirical.sweeps.job import Job, Metrics, Run
from empirical.sweeps.pools import Workers
from empirical.sweeps.progress import Meter
from empirical.sweeps.study import Study, batches, keyed

MAX_STACK_BYTES = 2**30
_SMALL_MODEL_BYTES = 2**24
_MOST_STACKED = 16
_FEW_MEMBERS = 3
_NARROW = 8
"""A stack pads its heads to the widest. Those up to this wide share one, as do each next four times."""

_NAME = "estimate_alpha"
_VERSION = "1"
"""Part of every record's key. Raise it when a change to the model or its training changes the results."""


@dataclass
class Trainer:
    """Trains batches of runs on one data set. A worker is sent it once."""

    data: Data
    make_model: Callable[..., Any] | None
    _dataset: Dataset | None = field(default=None, repr=False)

    @property
    def columns(self) -> tuple[str, str]:
        """The names of the training error and of the held-out one."""
        loss = "cross_entropy" if self.data.classes else "mse"
        return f"train_{loss}", loss

    @property
    def varies_m_FF(self) -> bool:
        return self.make_model is None or takes_keyword(self.make_model, "m_FF")

    def __call__(self, runs: list[Run], job: Job) -> list[Metrics]:
        first = runs[0]
        self._dataset = self._dataset or Dataset(self.data, first["first_seed"], job.device)
        training = Training(first["steps"], first["batch"], first["rate"], job.progress)
        if self.make_model is None:
            members = [(run["m_h"], run["seed"]) for run in runs]
            is_small = self.bytes_for(runs[-1]) < _SMALL_MODEL_BYTES
            with _small_products(len(runs)) if is_small else nullcontext():
                errors = train_general(self._dataset, members, _shape(first), training)
        else:
            keywords = {"m_FF": first["m_FF"]} if self.varies_m_FF else {}
            build = partial(self.make_model, first["m_h"], **keywords)
            errors = [train_own(self._dataset, first["seed"], build, training)]
        return [
            {"diverged": True} if np.isnan(pair[0]) else dict(zip(self.columns, pair, strict=True))
            for pair in errors
        ]

    def bytes_for(self, run: Run) -> int:
        X = self.data.X
        sizes = {"N": X.shape[1], "d": X[0, 0].size, "outputs": self.data.outputs}
        return member_bytes(
            _shape(run), m_h=run["m_h"], batch=run["batch"], vocabulary=self.data.vocabulary, **sizes
        )


@contextmanager
def _small_products(members: int) -> Iterator[None]:
    """Small models gain nothing from threads, and for a few of them oneDNN's GELU is the slower one."""
    onednn: Any = torch.backends.mkldnn
    was_on = onednn.enabled
    onednn.enabled = was_on and members > _FEW_MEMBERS
    try:
        with one_thread():
            yield
    finally:
        onednn.enabled = was_on


def plan(trainer: Trainer, widths: Sequence[int], seeds: range, settings: dict[str, Any]) -> list[Run]:
    """The sweep over head dimensions, and then the widest model's controls."""
    models = [{"run": SWEEP, "m_h": width, **settings} for width in widths]
    widest = models[-1]
    models.append({**widest, "run": MORE_STEPS, "steps": 2 * settings["steps"]})
    if trainer.varies_m_FF:
        models.append({**widest, "run": WIDER_FF, "m_FF": 2 * settings["m_FF"]})
    return [{**model, "seed": seed} for model in models for seed in seeds]


def train_all(
    trainer: Trainer, runs: list[Run], workers: Workers, out: str | os.PathLike[str] | None, progress: bool
) -> pd.DataFrame:
    """One row for each run. Without ``out`` and further workers, nothing is written."""
    stack_size = 1
    if trainer.make_model is None:
        if (need := trainer.bytes_for(runs[-1])) > MAX_STACK_BYTES:
            remedy = "lower batch or m_FF" + (", or merge rare token ids" if trainer.data.tokens else "")
            raise InputError(
                f"one model needs {need >> 20:,} MB, and the limit is {MAX_STACK_BYTES >> 20} MB: {remedy}"
            )
        stack_size = min(MAX_STACK_BYTES // need, _MOST_STACKED)

    def study(folder: str | os.PathLike[str], identity: dict[str, str]) -> Study:
        listed = keyed(_NAME, _VERSION, [run | identity for run in runs])
        path = Path(folder).expanduser()
        return Study(_NAME, _VERSION, path, listed, trainer, None, _stack_of, stack_size, _cost)

    if out is None and workers.jobs in (None, 1):
        metrics = _here(study("", {}), workers.device, progress)
    else:
        identity = {"data": trainer.data.digest()}
        if trainer.make_model:
            identity["make_model"] = fingerprint(trainer.make_model)
            # The engine would store a model of the wrong shape as so many failed runs.
            Trainer(trainer.data, trainer.make_model)([runs[0] | {"steps": 1}], Job(workers.device))
        with TemporaryDirectory() if out is None else nullcontext(out) as folder:
            metrics = _stored(study(folder, identity), workers, progress)
    rows = [run | measured for run, measured in zip(runs, metrics, strict=True)]
    return pd.DataFrame(rows, columns=["run", "m_h", "seed", *trainer.columns])


def _here(study: Study, device: str, progress: bool) -> list[Metrics]:
    """An error in the user's model reaches them as it was raised."""
    keys = list(study.runs)
    found: dict[str, Metrics] = {}
    stacks = sorted(batches([(study, keys)], 1), key=lambda stack: keys.index(stack.keys[0]))
    with Meter("alpha", runs=len(keys), cost=sum(stack.cost for stack in stacks), shown=progress) as meter:

        def advance(cost: float, fraction: float) -> None:
            meter.advance(study, fraction * cost)

        for stack in stacks:
            metrics = study.train(stack.runs, Job(device, partial(advance, stack.cost)))
            found.update(zip(stack.keys, metrics, strict=True))
            meter.finish(study, runs=len(stack.keys), cost=stack.cost)
    return [found[key] for key in keys]


def _stored(study: Study, workers: Workers, progress: bool) -> list[Metrics]:
    runs = list(study.runs.values())
    # The first setting that varies is the axis of the folder's report.
    axes = {name: list(dict.fromkeys(run[name] for run in runs)) for name in ("m_h", *runs[0])}
    manifest = Manifest("sweep", _NAME, _VERSION, settings=axes, planned=len(runs), keys=list(study.runs))
    begin(study.folder, manifest)
    [records] = complete([study], workers, progress=progress)
    Results.of(manifest, records).write(study.folder)
    if failures := [record.failure for record in records if record.status == "failed"]:
        raise InputError(f"{len(failures)} of {len(records)} models failed, the first with {failures[0]}")
    return [record.metrics for record in records]


def _shape(run: Run) -> Shape:
    return Shape(**{item.name: run[item.name] for item in fields(Shape)})


def _stack_of(run: Run) -> Hashable:
    return run["run"], (((run["m_h"] - 1) // _NARROW).bit_length() + 1) // 2


def _cost(run: Run) -> float:
    return run["steps"] * (run["m_FF"] + 4 * run["m_h"] + 64)
