"""Worker processes on this machine, which report their progress and never outlive the sweep."""

import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection
from types import SimpleNamespace

from loky import ProcessPoolExecutor

from empirical.store.records import Outcome
from empirical.sweeps.job import Job, Run
from empirical.sweeps.worker import train_batch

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
        self.future: Future[list[Outcome]] | None = None
        # Loky replaces a process that has grown, and starts the new one with what this list then holds.
        self._packed = [b""]
        self._job = Job()
        self._pipe, self._workers_end = Pipe()
        limits = {name: str(_thread_limit(name, threads)) for name in _THREAD_VARIABLES}
        self._executor = ProcessPoolExecutor(
            1, initializer=_start, initargs=(self._workers_end, self._packed), env=limits
        )

    def submit(self, packed: bytes, runs: list[Run], job: Job) -> Future[list[Outcome]]:
        self._job = job
        # The function may carry a whole data set, so the worker keeps it from one batch to the next.
        changed = None if packed is self._packed[0] else packed
        with _ctrl_c_held_back():
            self.future = self._executor.submit(_train, changed, runs, job.device)
        self._packed[0] = packed
        return self.future

    def poll(self) -> None:
        """Pass on the progress that the process has reported."""
        while self._pipe.poll():
            self._job.progress(self._pipe.recv())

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


_state = SimpleNamespace(packed=b"", fraction=0.0)


def _start(pipe: Connection, packed: list[bytes]) -> None:
    [_state.packed] = packed
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_report_until_orphaned, args=(pipe,), daemon=True).start()


def _report_until_orphaned(pipe: Connection) -> None:
    # The parent never writes, so the pipe turns readable only when the parent is gone, even by SIGKILL.
    with suppress(OSError, EOFError):
        while not pipe.poll(_REPORT_EVERY_SECONDS):
            if _state.fraction:
                pipe.send(_state.fraction)
    os._exit(1)


def _train(packed: bytes | None, runs: list[Run], device: str) -> list[Outcome]:
    def note_progress(fraction: float) -> None:
        _state.fraction = float(fraction)

    _state.packed = packed or _state.packed
    outcomes = train_batch(_state.packed, runs, Job(device, note_progress))
    _state.fraction = 0.0
    return outcomes
