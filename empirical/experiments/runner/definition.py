"""What an experiment is: settings → runs → records → table → summary → figures."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from bounds.core import InputError, unknown
from empirical.experiments.runner.settings import BaseSettings, as_text
from empirical.sweeps.job import Job, Metrics, Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

DEFAULT_PRESET = "quick"

Settings = TypeVar("Settings", bound=BaseSettings)
Summary = dict[str, Any]


@dataclass(frozen=True)
class Plot(Generic[Settings]):
    """One figure of an experiment. ``draw`` returns None where the settings leave nothing to draw."""

    name: str
    caption: str
    draw: Callable[[DataFrame, Settings, Summary], Figure | None]
    where: Mapping[str, Any] = field(default_factory=dict)
    """``draw`` is given only the runs with these values. Without any, the figure is left out."""


@dataclass(frozen=True)
class Experiment(Generic[Settings]):
    """An experiment. A module in a topic's folder that defines ``EXPERIMENT`` is found by its name."""

    name: str
    question: str
    version: int
    """Part of every record's key. Raise it when a change to the code changes the results."""
    settings: type[Settings]
    presets: Mapping[str, Mapping[str, Any]]
    """Changes to the defaults, for ``tiny`` (the tests), ``demo`` and ``paper``."""
    runs: Callable[[Settings], Iterable[Run]]
    train: Callable[[list[Run], Job], list[Metrics]]
    """Trains one batch. It sees only the runs, so nothing else can change a result."""
    summarise: Callable[[DataFrame, Settings], Summary]
    """Its ``findings``, rows made by `findings.finding`, are printed, and in the demo its ``headline``."""
    plots: Sequence[Plot[Settings]]
    stack_by: Callable[[Run], Hashable] | None = None
    """Runs with equal keys may share a batch. Without it each run is a batch of its own."""
    max_stack: int = 16
    cost: Callable[[Run], float] | None = None
    """A run's cost, roughly in proportion to its time. The costliest start first, and a dry run sums it."""
    prepare: Callable[[Settings], None] | None = None
    """Fetches and checks what the runs read, such as a model. A dry run or a redraw never calls it."""
    redraws_from: int = 1
    """The oldest version whose tables this one can summarise and draw."""

    @property
    def preset_names(self) -> list[str]:
        return list(dict.fromkeys([DEFAULT_PRESET, *self.presets]))

    def make_settings(self, preset: str, changes: Mapping[str, Any]) -> Settings:
        """The preset with the changes applied."""
        if preset not in self.preset_names:
            raise InputError(unknown(f"preset of {self.name}", preset, self.preset_names))
        for name in changes:
            if name not in self.settings.model_fields:
                raise InputError(unknown(f"setting of {self.name}", name, self.settings.model_fields))
        return self.settings(**{**self.presets.get(preset, {}), **changes})

    def command_for(self, preset: str, settings: Settings) -> str:
        """The shortest command that asks for these settings."""
        usual = dict(self.make_settings(preset, {}))
        words = ["tbounds", "run", self.name, *(["--preset", preset] if preset != DEFAULT_PRESET else [])]
        for name, value in settings:
            if value != usual[name]:
                words += ["--set", f"{name}={as_text(value)}"]
        return shlex.join(words)
