"""A results folder: `experiment.json` says what was asked for, and the records what came of it."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from bounds.core import InputError
from empirical.store import tables
from empirical.store.atomic import write_json
from empirical.store.limited import read_bytes
from empirical.store.records import FORMAT, KEY_PATTERN, Record, Store, parse_stored

if TYPE_CHECKING:
    from pandas import DataFrame

MANIFEST = "experiment.json"
TABLE = "results.csv"
MAX_MANIFEST_BYTES = 64 * 2**20
_REDO = "are left out: run it again to redo them"


@dataclass(frozen=True)
class Manifest:
    """The content of `experiment.json`. `docs/reference/formats.md` describes each field."""

    kind: Literal["experiment", "sweep", "demo"]
    name: str
    version: str = ""
    preset: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    command: str = ""
    planned: int = 0
    hardware: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0
    table: dict[str, Any] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format": FORMAT, **vars(self)})


@dataclass(frozen=True)
class Results:
    """A folder's manifest, and a row for each of its stored runs."""

    manifest: Manifest
    columns: tables.Columns
    from_records: bool = True

    @classmethod
    def of(cls, manifest: Manifest, records: Sequence[Record]) -> Results:
        """Gather records, with where they were made and what they cost, however often the sweep resumed."""
        versions: dict[str, dict[str, None]] = {}
        for record in records:
            for package, version in record.packages.items():
                versions.setdefault(package, {})[version] = None
        described = replace(
            manifest,
            hardware="; ".join(dict.fromkeys(record.hardware for record in records if record.hardware)),
            packages={package: ", ".join(found) for package, found in versions.items()},
            wall_seconds=round(_busy_seconds(records), 2),
            cpu_seconds=round(sum(record.cpu_seconds for record in records), 2),
        )
        return cls(described, tables.columns_of(records))

    @cached_property
    def table(self) -> DataFrame:
        return tables.frame(self.columns)

    @property
    def statuses(self) -> list[str]:
        return self.columns["status"]

    def without_failures(self) -> DataFrame:
        """The table, with the column types that it would have if the failed runs had never been asked for."""
        kept = [row for row, status in enumerate(self.statuses) if status != "failed"]
        names = [name for name in self.columns if name != "failure"]
        return tables.frame({name: [self.columns[name][row] for row in kept] for name in names})

    def write(self, folder: Path) -> None:
        layout = tables.write_csv(folder / TABLE, self.columns)
        replace(self.manifest, table=layout).write(folder)


def load(folder: str | os.PathLike[str], *, everything: bool = False) -> DataFrame:
    """Read the stored runs of a sweep or an experiment into a DataFrame, without training anything.

    Args:
        folder: A results folder, as given to ``sweep`` or ``run`` as ``out``.
        everything: Whether to include the runs of earlier grids and versions, which a folder keeps too.
            They come with the columns ``record_experiment`` and ``record_version``.

    Returns:
        A row for each run. The columns are its settings, ``seed``, ``status`` (ok, diverged or failed)
        and its metrics, and ``failure`` if any run failed.

    >>> import empirical, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = empirical.sweep(lambda n, seed: {"loss": 1 / n}, grid={"n": [2, 4]}, out=folder, jobs=1)
    ...     print(empirical.load(folder))
       n  seed status  loss
    0  2     0     ok  0.50
    1  4     0     ok  0.25
    """
    path = Path(folder).expanduser()
    store = Store(path)
    if not everything and ((path / MANIFEST).exists() or not store.stored_keys()):
        return read_results(path).table
    records = sorted(store.find(store.stored_keys(), if_damaged=_REDO).values(), key=lambda one: one.started)
    if not records:
        raise InputError(f"{store.folder} holds no records")
    origins = {
        "record_experiment": [record.experiment for record in records],
        "record_version": [record.version for record in records],
    }
    return tables.frame(origins | tables.columns_of(records))


def read_results(folder: Path) -> Results:
    """From the records, or from `results.csv` where that has more, as in a copy without `runs/`."""
    manifest = read_manifest(folder)
    if manifest.kind == "demo":
        raise InputError(f"{folder} holds several experiments: name one of its subfolders")
    records = list(Store(folder).find(manifest.keys, if_damaged=_REDO).values())
    csv_has_more = manifest.table.get("rows", 0) > len(records)
    if csv_has_more and (not records or (folder / TABLE).exists()):
        results = Results(manifest, tables.read_csv(folder / TABLE, manifest.table), from_records=False)
    else:
        results = Results.of(manifest, records)
    if not results.statuses:
        raise InputError(f"{folder} holds no finished run yet")
    if missing := manifest.planned - len(results.statuses):
        message = f"{missing} of {manifest.planned} runs in {folder} are missing: run it again to finish them"
        warnings.warn(message, stacklevel=3)
    return results


def read_manifest(folder: Path) -> Manifest:
    from pydantic import TypeAdapter  # slow to import, and only a results folder needs it

    path = folder / MANIFEST
    if not path.is_file():
        problem = f"it has no {MANIFEST}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a results folder: {problem}")
    data = parse_stored(read_bytes(path, MAX_MANIFEST_BYTES), path)
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        manifest = TypeAdapter(Manifest).validate_json(json.dumps(data), strict=True)
        layout = manifest.table
        has_layout = not layout or (layout["rows"] >= 0 and "status" in dict(layout["columns"]))
        if has_layout and all(map(KEY_PATTERN.fullmatch, manifest.keys)):
            return manifest
    raise DamagedManifest(f"{path} is damaged: run the sweep again to rewrite it")


class DamagedManifest(InputError):
    """`experiment.json` is not as it was written. The records do not depend on it."""


def begin(folder: Path, manifest: Manifest) -> None:
    """Write the manifest before training, so that a sweep that is killed can still be loaded."""
    check_can_hold(folder, manifest)
    manifest.write(folder)


def check_can_hold(folder: Path, manifest: Manifest) -> None:
    """Refuse a folder whose report is another experiment's. Users' own sweeps may follow one another."""
    if not (folder / MANIFEST).is_file():
        return
    try:
        earlier = read_manifest(folder)
    except DamagedManifest:
        if not Store(folder).folder.is_dir():
            raise InputError(
                f"{folder / MANIFEST} is not a file of this package: choose another folder"
            ) from None
        return
    if earlier.kind != manifest.kind or (manifest.kind != "sweep" and earlier.name != manifest.name):
        raise InputError(f"{folder} holds the results of {earlier.name!r}: choose another folder")


def _busy_seconds(records: Sequence[Record]) -> float:
    """The time during which at least one of the runs was training."""
    total, reached = 0.0, 0.0
    for start, end in sorted((record.started, record.started + record.seconds) for record in records):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
