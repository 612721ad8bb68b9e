"""One JSON file per run, named by a hash of all that determines its result."""

import hashlib
import json
import os
import re
import time
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from bounds.core import InputError
from empirical.store.atomic import PARTIAL_SUFFIX, write_atomically

FORMAT = 1
MAX_RECORD_BYTES = 16 * 2**20
KEY_PATTERN = re.compile("[0-9a-f]{32}")
_ABANDONED_AFTER_SECONDS = 3600
# Waiting for the disk would slow short runs down, and the checksum catches what a power cut does to them.
_WORTH_SYNCING_SECONDS = 1.0


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one run measured, or why it failed. `docs/reference/formats.md` describes each field."""

    status: Literal["ok", "diverged", "failed"]
    metrics: dict[str, Any] = field(default_factory=dict)
    failure: str | None = None
    traceback: str | None = None
    hardware: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    started: float = field(default_factory=time.time)
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Record(Outcome):
    """An outcome, with all that determined it."""

    experiment: str
    version: str
    settings: dict[str, Any]
    seed: int
    source: str | None

    @property
    def key(self) -> str:
        return key_of(self.experiment, self.version, {**self.settings, "seed": self.seed})


def key_of(experiment: str, version: str, run: Mapping[str, Any]) -> str:
    """The name of a run's record. The order of the settings does not matter."""
    return _digest({"experiment": experiment, "version": version, "run": run})


def parse_stored(content: bytes, path: str | Path) -> dict[str, Any]:
    """The JSON object in a record or a manifest, or an empty one if there is none.

    A file from a later release is refused, since it must be neither misread nor replaced.
    """
    try:
        data = json.loads(content)
        found = data.get("format")
    except (ValueError, AttributeError, RecursionError):
        return {}
    if isinstance(found, int) and found > FORMAT:
        raise InputError(
            f"{path} has format version {found}, which is newer than this release can read "
            f"(version {FORMAT}): upgrade transformer-bounds"
        )
    return data


class Store:
    """The `runs` folder of a results folder."""

    def __init__(self, results_folder: Path) -> None:
        self.folder = results_folder / "runs"

    def write(self, record: Record) -> None:
        content = {"format": FORMAT, **vars(record)}
        text = json.dumps({**content, "checksum": _digest(content)}, allow_nan=False)
        if len(text) >= MAX_RECORD_BYTES:
            raise InputError(f"a run's record is larger than the limit of {MAX_RECORD_BYTES // 2**20} MB")
        write_atomically(
            self.folder / f"{record.key}.json", text + "\n", sync=record.seconds > _WORTH_SYNCING_SECONDS
        )

    def find(self, keys: Iterable[str], *, if_damaged: str | None = None) -> dict[str, Record]:
        """The whole records among ``keys``. With ``if_damaged``, a warning that ends so names the others."""
        records, damaged = {}, []
        for key in keys:
            path = os.path.join(self.folder, f"{key}.json")  # pathlib would cost as much as the reading
            try:
                with open(path, "rb", buffering=0) as file:
                    too_large = os.fstat(file.fileno()).st_size > MAX_RECORD_BYTES
                    record = None if too_large else _parse(file.read(), path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}") from error
            if record and record.key == key:
                records[key] = record
            else:
                damaged.append(f"{key}.json")
        if damaged and if_damaged:
            names = ", ".join(damaged[:3]) + (", ..." if damaged[3:] else "")
            message = f"{len(damaged)} damaged record(s) in {self.folder} ({names}) {if_damaged}"
            warnings.warn(message, stacklevel=4)
        return records

    def finished(self, keys: Iterable[str], *, if_damaged: str | None = None) -> dict[str, Record]:
        """The records among ``keys`` that need not be run again."""
        found = self.find(keys, if_damaged=if_damaged)
        return {key: record for key, record in found.items() if record.status != "failed"}

    def stored_keys(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.json") if KEY_PATTERN.fullmatch(path.stem))

    def remove_abandoned_files(self) -> None:
        """Delete what killed writers left. A recent file may belong to a living one."""
        for path in self.folder.glob(f".*{PARTIAL_SUFFIX}"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    path.unlink()


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False)
_FIELDS = [one.name for one in fields(Record)]


def _parse(content: bytes, path: str) -> Record | None:
    """The record, or None if it is not as it was written."""
    data = parse_stored(content, path)
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        if data.pop("checksum") == _digest(data):
            return Record(**{name: data[name] for name in _FIELDS if name in data})
    return None


def _digest(data: Any) -> str:
    return hashlib.sha256(_CANONICAL.encode(data).encode()).hexdigest()[:32]
