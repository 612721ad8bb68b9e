"""Worker processes on this machine, which report their progress and never outlive the sweep."""

import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection

from loky import ProcessPoolExecutor

from empirical.sweeps.job import Job, Run
from empirical.sweeps.worker import Outcome, train_batch

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
_REPORT_EVERY_SECONDS = 0.2


class LocalWorker:
    """One process with an executor to itself, so that a crash takes down one batch and no other."""

    def __init__(self, threads: int) -> None:
        self.future: Future[Outcome] | None = None
        # Loky replaces a process that has grown, and starts the new one with what this list then holds.
        self._packed = [b""]
        self._batches = 0
        self._fraction = 0.0
        self._pipe, self._workers_end = Pipe()
        limits = {name: str(_thread_limit(name, threads)) for name in _THREAD_VARIABLES}
        self._executor = ProcessPoolExecutor(
            1, initializer=_start, initargs=(self._workers_end, self._packed), env=limits
        )

    def submit(self, packed: bytes, runs: list[Run], device: str) -> Future[Outcome]:
        self._batches += 1
        self._fraction = 0.0
        # The function may carry a whole data set, so the worker keeps it from one batch to the next.
        changed = None if packed is self._packed[0] else packed
        with _ctrl_c_held_back():
            self.future = self._executor.submit(_train, self._batches, changed, runs, device)
        self._packed[0] = packed
        return self.future

    def fraction(self) -> float:
        """How much of its batch the worker has done."""
        while self._pipe.poll():
            batch, fraction = self._pipe.recv()
            if batch == self._batches:
                self._fraction = fraction
        return self._fraction

    def stop(self) -> None:
        busy = self.future is not None and not self.future.done()
        self._executor.shutdown(kill_workers=busy)
        self._pipe.close()
        self._workers_end.close()


def _thread_limit(variable: str, share: int) -> int:
    """The worker's share of the cores, unless the user has asked for less."""
    asked = os.environ.get(variable) or os.environ.get("OMP_NUM_THREADS", "")
    return min(share, int(asked)) if asked.isdecimal() and int(asked) > 0 else share


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Block Ctrl-C. A process started meanwhile inherits that, and so cannot be hit during its imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    # Python starts this helper with its first worker, and lifts the mask when it does.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


# The rest runs in the worker.


@dataclass
class _State:
    packed: bytes = b""
    progress: tuple[int, float] = (0, 0.0)
    """The number of the batch, and its finished fraction."""


_state = _State()


def _start(pipe: Connection, packed: list[bytes]) -> None:
    [_state.packed] = packed
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_report_until_orphaned, args=(pipe,), daemon=True).start()


def _report_until_orphaned(pipe: Connection) -> None:
    reported = _state.progress
    # The parent never writes, so the pipe turns readable only when the parent is gone, even by SIGKILL.
    with suppress(OSError, EOFError):
        while not pipe.poll(_REPORT_EVERY_SECONDS):
            if _state.progress != reported:
                reported = _state.progress
                pipe.send(reported)
    os._exit(1)


def _train(batch: int, packed: bytes | None, runs: list[Run], device: str) -> Outcome:
    def note_progress(fraction: float) -> None:
        _state.progress = (batch, float(fraction))

    _state.packed = packed or _state.packed
    return train_batch(_state.packed, runs, Job(device, note_progress))
