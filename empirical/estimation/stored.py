"""An estimate's runs in a results folder."""

from collections.abc import Sequence

from pandas import DataFrame

from bounds.core import InputError
from empirical.sweeps.engine import complete
from empirical.sweeps.pools import Workers
from empirical.sweeps.study import Study


def tables_of(studies: Sequence[Study], workers: Workers, *, progress: bool) -> list[DataFrame]:
    """Train what the folders lack, on one set of workers. A folder's report is against the first setting."""
    manifests = {}
    for study in studies:
        runs = list(study.runs.values())
        axes = {name: list(dict.fromkeys(run[name] for run in runs)) for name in runs[0]}
        manifests[study] = study.manifest("sweep", settings=axes)
    return [results.table for results in complete(manifests, workers, progress=progress)]


def check_all_ran(table: DataFrame, size: str) -> None:
    """A curve of the runs that happened to survive would flatter. ``size`` names the curve's axis."""
    failed = table[table["status"] == "failed"]
    if len(failed):
        first = failed.iloc[0]
        raise InputError(
            f"{len(failed)} of {len(table)} runs failed, the first at {size} = {first[size]}: "
            + first["failure"].removeprefix("InputError: ")
        )
