"""One JSON file per run, named by a hash of all that determines its result."""

import hashlib
import json
import os
import re
import time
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


@dataclass(frozen=True)
class Record:
    """What one run was, what it measured, and where. `docs/reference/formats.md` describes each field."""

    experiment: str
    version: str
    settings: dict[str, Any]
    seed: int
    status: Literal["ok", "diverged", "failed"]
    metrics: dict[str, Any]
    failure: str | None
    traceback: str | None
    source: str | None
    hardware: str
    packages: dict[str, str]
    started: float
    seconds: float
    cpu_seconds: float
    files: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return key_of(self.experiment, self.version, {**self.settings, "seed": self.seed})


@dataclass(frozen=True)
class Found:
    """The outcome of looking for records. Keys with no file are in neither part."""

    records: dict[str, Record]
    damaged: list[Path]

    def describe_damage(self) -> str:
        names = ", ".join(path.name for path in self.damaged[:3]) + (", ..." if self.damaged[3:] else "")
        return f"{len(self.damaged)} damaged record(s) in {self.damaged[0].parent} ({names})"


def key_of(experiment: str, version: str, run: Mapping[str, Any]) -> str:
    """The name of a run's record. The order of the settings does not matter."""
    return _digest({"experiment": experiment, "version": version, "run": run})


def refuse_newer_format(data: Any, path: str | Path) -> None:
    """Stop at a file from a later release, which must be neither misread nor replaced."""
    found = data.get("format") if isinstance(data, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise InputError(
            f"{path} has format version {found}, which is newer than this release can read "
            f"(version {FORMAT}): upgrade transformer-bounds"
        )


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

    def find(self, keys: Iterable[str]) -> Found:
        found = Found({}, [])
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
                found.records[key] = record
            else:
                found.damaged.append(Path(path))
        return found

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
    try:
        data = json.loads(content)
        refuse_newer_format(data, path)
        if data.pop("checksum") != _digest(data):
            return None
        return Record(**{name: data[name] for name in _FIELDS if name in data})
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None


def _digest(data: Any) -> str:
    return hashlib.sha256(_CANONICAL.encode(data).encode()).hexdigest()[:32]
