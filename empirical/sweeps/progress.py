"""Progress and time left, on stderr: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from rich.columns import Columns
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

_BAR_EVERY_SECONDS = 0.1
_LINE_EVERY_SECONDS = 15.0
_SETTLING_SECONDS = 2.0


class Meter:
    """Counts finished runs, if there are any, and weighs them by their cost to tell the time left."""

    def __init__(self, title: str, *, runs: int, cost: float, shown: bool) -> None:
        self._title, self._runs, self._cost, self._shown = title, runs, cost, shown
        self._runs_done, self._cost_done = 0, 0.0
        self._partly_done: dict[object, float] = {}
        self._started = self._drawn = time.monotonic()
        console = Console(stderr=True, force_jupyter=False)
        self._has_bar = shown and console.is_interactive
        self._bar = Live(Text(title), console=console, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._has_bar:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._has_bar:
            self._bar.stop()

    def advance(self, batch: object, cost_done: float) -> None:
        """Note how far an unfinished batch has come."""
        if cost_done and not self._runs_done and not any(self._partly_done.values()):
            self._started = time.monotonic()  # the wait for the workers to start says nothing of their speed
        self._partly_done[batch] = cost_done
        self.draw()

    def finish(self, batch: object, *, runs: int, cost: float) -> None:
        self._partly_done.pop(batch, None)
        self._runs_done += runs
        self._cost_done += cost

    def say(self, line: str) -> None:
        if self._shown:
            print(line, file=sys.stderr, flush=True)

    def draw(self) -> None:
        now = time.monotonic()
        if now - self._drawn < (_BAR_EVERY_SECONDS if self._has_bar else _LINE_EVERY_SECONDS):
            return
        self._drawn = now
        fraction = min(1.0, (self._cost_done + sum(self._partly_done.values())) / self._cost)
        state = f"{self._runs_done}/{self._runs} runs" if self._runs else "working"
        line = f"{self._title}: {fraction:.0%}, {state}"
        if fraction > 0 and (self._runs_done or now - self._started > _SETTLING_SECONDS):
            left = (now - self._started) * (1 - fraction) / fraction
            line += f", about {timedelta(seconds=round(min(left, 1e9)))} left"
        if self._has_bar:
            self._bar.update(Columns([ProgressBar(total=1, completed=fraction, width=24), Text(line)]))
        else:
            self.say(line)


@contextmanager
def progress_bar(title: str, *, shown: bool) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the finished fraction."""
    with Meter(title, runs=0, cost=1.0, shown=shown) as meter:
        yield lambda fraction: meter.advance(title, fraction)
