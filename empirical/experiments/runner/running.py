"""Running built-in experiments: settings → runs → records, and then the report."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from bounds.core import InputError
from empirical.experiments.runner.pace import estimate_time
from empirical.experiments.runner.registry import get_experiment
from empirical.experiments.runner.reporting import Report, report_demo, report_results
from empirical.experiments.runner.request import Request, StrPath, make_request
from empirical.store.folder import Manifest, Results, begin, check_can_hold
from empirical.store.plain import plain
from empirical.sweeps.devices import check_device, one_thread
from empirical.sweeps.engine import complete, finished_records
from empirical.sweeps.job import Job, Metrics, Run
from empirical.sweeps.pools import Workers
from empirical.sweeps.study import Study, keyed

DEMO_EXPERIMENTS = ("alpha-of-text", "pod-rate", "excess-risk")


def run(
    experiment: StrPath,
    /,
    *,
    out: StrPath | None = None,
    preset: str | None = None,
    device: str = "cpu",
    jobs: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Report:
    """Run a built-in experiment, or whatever part of it the folder lacks, and write its report.

    Args:
        experiment: A name from ``tbounds run --list``, or the path of a TOML file of settings.
        out: The results folder, by default ``runs/NAME``.
        preset: The settings to start from: ``"quick"`` by default, ``"tiny"``, ``"demo"`` or ``"paper"``.
        device: ``"cpu"``, ``"cuda"`` or ``"cuda:INDEX"``.
        jobs: Worker processes, by default one per core, or one on a GPU. With 1 this process trains.
        executor: Any ``concurrent.futures`` executor, or a Dask client, in place of local workers.
        scheduler: The address of a Dask scheduler, in place of local workers.
        progress: Whether to show progress and time left on stderr.
        settings: Changes to the preset.

    Returns:
        A Report: the table of runs, the summary, and the paths of the figures and of `report.html`.

    >>> import empirical, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     done = empirical.run("pod-rate", preset="tiny", alpha=1.2, out=folder, jobs=1)
    >>> done.summary["fits"][0]["true_alpha"], done.report.name
    (1.2, 'report.html')
    """
    request = make_request(experiment, out, preset, settings)
    return run_request(request, Workers(jobs, executor, scheduler, device), progress=progress)


def dry_run(
    experiment: StrPath, /, *, out: StrPath | None = None, preset: str | None = None, **settings: Any
) -> dict[str, Any]:
    """Count and time the runs that :func:`empirical.run` would do. Nothing is trained or written.

    The time is a rough guess for CPUs. It is scaled from the folder's own runs if it has enough, and
    otherwise from those of the manual's results page.

    Args:
        experiment: A name from ``tbounds run --list``, or the path of a TOML file of settings.
        out: The results folder, whose stored runs are not counted as work.
        preset: The settings to start from.
        settings: Changes to the preset.

    Returns:
        ``runs``, ``stored`` and ``to_do``; the estimates ``cpu_seconds``, and ``seconds`` on ``jobs``
        workers; and ``timed_on``, the hardware that they are for.

    >>> from empirical.experiments import dry_run
    >>> counts = dry_run("pod-rate", preset="tiny", out="not/yet/there")
    >>> counts["stored"], counts["to_do"] == counts["runs"]
    (0, True)
    """
    return count_runs(make_request(experiment, out, preset, settings))


def run_request(request: Request, workers: Workers, *, progress: bool = True) -> Report:
    [results] = _train([request], workers, progress)
    return report_results(results, request.folder)


def count_runs(request: Request, jobs: int | None = None) -> dict[str, Any]:
    study, manifest = _study(request)
    check_can_hold(request.folder, manifest)
    stored = finished_records(study)
    counts = {"runs": len(study.runs), "stored": len(stored), "to_do": len(study.runs) - len(stored)}
    counts |= estimate_time(study, stored, jobs)
    return {"experiment": study.name, "out": request.folder, **counts, "settings": manifest.settings}


def run_demo(folder: StrPath, workers: Workers) -> Report:
    """The headline experiments on one set of workers, each in its own subfolder, under one report."""
    requests = [make_request(name, folder, "demo", {}) for name in DEMO_EXPERIMENTS]
    top = requests[0].folder
    requests = [replace(request, folder=top / request.experiment.name) for request in requests]
    check_device(workers.device, on_this_machine=workers.are_local)
    begin(top, Manifest("demo", "demo", settings={"experiments": DEMO_EXPERIMENTS}, command="tbounds demo"))
    return report_demo(_train(requests, workers, progress=True), top)


def _train(requests: Sequence[Request], workers: Workers, progress: bool) -> list[Results]:
    check_device(workers.device, on_this_machine=workers.are_local)
    for request in requests:
        if request.experiment.prepare:
            request.experiment.prepare(request.settings)
    studies = dict(map(_study, requests))
    return complete(studies, workers, progress=progress, when_idle=_load_report_code)


def _load_report_code() -> None:
    """Seconds of imports, which would otherwise follow the training with every other core idle."""
    for module in (
        "empirical.figures.overlay",
        "empirical.figures.report",
        "matplotlib.backends.backend_pdf",
    ):
        import_module(module)


def _study(request: Request) -> tuple[Study, Manifest]:
    experiment, settings = request.experiment, request.settings
    version = str(experiment.version)
    study = Study(
        experiment.name,
        version,
        request.folder,
        runs=keyed(experiment.name, version, experiment.runs(settings)),
        train=partial(_train_batch, experiment.name, experiment.version),
        stack_by=experiment.stack_by,
        max_stack=experiment.max_stack,
        cost=experiment.cost,
    )
    command = experiment.command_for(request.preset, settings)
    return study, study.manifest(
        "experiment", preset=request.preset, settings=plain(dict(settings)), command=command
    )


def _train_batch(name: str, version: int, runs: list[Run], job: Job) -> list[Metrics]:
    """Runs in the worker, which on a cluster has its own installation."""
    import torch

    from empirical.training.loop import without_subnormals

    experiment = get_experiment(name)
    if experiment.version != version:
        raise InputError(
            f"this worker has version {experiment.version} of {name}, not {version}: upgrade both"
        )
    with one_thread(), without_subnormals(), torch.enable_grad():
        return experiment.train(runs, job)
