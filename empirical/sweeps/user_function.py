"""A user's own function over a grid of settings and seeds."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from itertools import chain, islice, product
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bounds.core import InputError, unknown
from empirical.sweeps.engine import complete
from empirical.sweeps.files_read import named_files
from empirical.sweeps.fingerprint import examine
from empirical.sweeps.identity import name_of, version_for
from empirical.sweeps.pools import Workers
from empirical.sweeps.study import MAX_RUNS, Study, keyed
from empirical.sweeps.values import storable
from empirical.sweeps.worker import call_for_each

if TYPE_CHECKING:
    from pandas import DataFrame


def sweep(
    function: Callable[..., Any],
    *,
    grid: Mapping[str, Any],
    out: str | os.PathLike[str],
    seeds: int | Iterable[int] = 1,
    version: str | int = "1",
    jobs: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> DataFrame:
    """Call ``function(**setting, seed=seed)`` at every point of a grid, and return the table of results.

    Each result is stored under ``out`` as it arrives, so calling again does only what is missing. A run that
    raises is recorded as failed, does not stop the others, and is tried again next time.

    Args:
        function: Returns a dictionary of metrics, or one number, which becomes the column ``value``. It must
            draw all its randomness from ``seed``.
        grid: The values of each setting. Every combination is run. A lone value holds for all runs.
        out: The results folder. :func:`empirical.load` reads it again.
        seeds: A count, for the seeds 0, 1, 2 and so on, or the seeds themselves.
        version: Part of every record's key. A changed function, or a changed file that it opens, runs
            afresh by itself. Change this for a new database or installed library.
        jobs: Worker processes, by default one per core. With 1 the function runs in this process.
        executor: Any ``concurrent.futures`` executor, or a Dask client, in place of local workers.
        scheduler: The address of a Dask scheduler, in place of local workers.
        progress: Whether to show progress and time left on stderr.

    Returns:
        A DataFrame with a row per run: its settings, ``seed``, ``status`` and metrics.

    >>> import empirical, tempfile
    >>> def train_once(n, seed):
    ...     return {"excess_risk": (1 + seed) / n}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     print(empirical.sweep(train_once, grid={"n": [10, 100]}, seeds=2, out=folder, jobs=1))
         n  seed status  excess_risk
    0   10     0     ok         0.10
    1   10     1     ok         0.20
    2  100     0     ok         0.01
    3  100     1     ok         0.02
    """
    workers = Workers(jobs, executor, scheduler)
    if not isinstance(version, str | int):
        raise InputError(f"version must be text or a whole number, not {version!r}")
    axes = _axes(grid, seeds)
    _check_signature(function, list(axes))
    name, folder = name_of(function), Path(out).expanduser()
    points = (dict(zip(axes, point, strict=True)) for point in product(*axes.values()))
    runs = keyed(name, str(version), points)
    train = functools.partial(call_for_each, function)
    seen = examine(function)
    files = named_files(chain(seen.paths, *axes.values()))
    study = Study(name, str(version), folder, runs, train, source=seen.digest, files=files)
    own_version = version_for(study, function)
    if own_version != study.version:
        study = replace(study, version=own_version, runs=keyed(name, own_version, runs.values()))
    [results] = complete({study: study.manifest("sweep", settings=axes)}, workers, progress=progress)
    return results.table


def _axes(grid: Mapping[str, Any], seeds: int | Iterable[int]) -> dict[str, list[Any]]:
    """The values of each setting and of the seed."""
    if not isinstance(grid, Mapping) or not all(isinstance(name, str) for name in grid):
        raise InputError("grid must map the names of settings to their values, as in {'n': [256, 512]}")
    if "seed" in grid:
        raise InputError(
            "'seed' does not go in the grid: pass seeds=3 for a count, or seeds=[7, 8] for a list"
        )
    seeds = range(int(seeds)) if isinstance(seeds, Integral) else seeds
    listed = {name: _values(name, values) for name, values in {**grid, "seed": seeds}.items()}
    if not listed["seed"] or not all(type(seed) is int for seed in listed["seed"]):
        raise InputError("seeds must be a count of at least 1, or a list of whole numbers")
    if empty := [name for name, values in listed.items() if not values]:
        raise InputError(f"the grid has no values for {empty[0]!r}")
    return listed


def _values(name: str, values: Any) -> list[Any]:
    """A setting's values. An endless list is cut just past the limit, which ``keyed`` then refuses."""
    is_lone = isinstance(values, str | bytes | Mapping) or getattr(values, "shape", None) == ()
    values = [values] if is_lone or not isinstance(values, Iterable) else islice(values, MAX_RUNS + 1)
    return [storable(f"the setting {name!r}", value) for value in values]


def _check_signature(function: Callable[..., Any], names: list[str]) -> None:
    """Refuse at once a call that would fail in every run."""
    if not callable(function):
        raise InputError(f"the first argument of sweep must be a function, not {function!r}")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return
    parameters = signature.parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        if "seed" not in parameters:
            raise InputError("the function must take the keyword 'seed', and draw its randomness from it")
        for name in names:
            if name not in parameters:
                raise InputError(unknown("parameter of the function", name, parameters))
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(f"the function cannot be called with the grid's settings: {error}") from error
