"""What a worker is handed: a batch of runs, and where to train them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Run = dict[str, Any]
"""All that determines one result, as JSON values. It always has an integer ``seed``."""

Metrics = dict[str, Any]
"""What one run measured, as JSON values. ``{"diverged": True}`` marks a run whose loss blew up."""


def _ignore(fraction: float) -> None:
    """The default progress callback."""


@dataclass(frozen=True)
class Job:
    """The device and the progress callback for one batch of runs."""

    device: str = "cpu"
    progress: Callable[[float], None] = _ignore
    """Takes the finished fraction of the batch. Cheap enough to call at every step."""
