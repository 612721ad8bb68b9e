"""Where batches are trained: in this process, in local workers, or on an executor or Dask cluster."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from loky import cpu_count

from bounds.core import InputError
from empirical.inputs.numbers import whole_numbers
from empirical.sweeps.job import Job
from empirical.sweeps.local import LocalWorker
from empirical.sweeps.packing import pack
from empirical.sweeps.study import Batch, Study
from empirical.sweeps.worker import Outcome, one_line, train_batch

MAX_JOBS = 1024
_BACKLOG = 1000
"""Batches handed to an executor at once: enough for a cluster that scales with its queue."""
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """The caller's choice of where to train. None of it enters a record's key."""

    jobs: int | None = None
    executor: Any = None
    scheduler: str | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        whole_numbers(1, MAX_JOBS).check_if_given(jobs=self.jobs)
        if self.executor is not None and self.scheduler is not None:
            raise InputError("give an executor or a scheduler, not both")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise InputError(
                f"executor must be a concurrent.futures executor or a Dask client, not {self.executor!r}"
            )

    @property
    def are_local(self) -> bool:
        return self.executor is None and self.scheduler is None


class Pool:
    """Trains each batch in this process, at once. The subclasses send it elsewhere."""

    width = 1
    """How many batches can train at the same time."""
    capacity = 1
    """How many batches may be submitted and unfinished."""

    def __init__(self, device: str) -> None:
        self.device = device

    def submit(self, batch: Batch, progress: Callable[[float], None]) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(train_batch(batch.study.train, batch.runs, Job(self.device, progress)))
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        return future.result()

    def poll(self) -> None:
        """Pass the workers' progress on."""

    def close(self) -> None:
        """Drop whatever is unfinished."""


class LocalPool(Pool):
    def __init__(self, device: str, jobs: int) -> None:
        super().__init__(device)
        self.width = self.capacity = jobs
        self._idle: list[LocalWorker] = []
        self._busy: dict[LocalWorker, Callable[[float], None]] = {}
        self._packed: dict[Study, bytes] = {}

    def submit(self, batch: Batch, progress: Callable[[float], None]) -> Future[Outcome]:
        if batch.study not in self._packed:
            self._packed[batch.study] = pack(batch.study.train, remote=False)
        worker = self._idle.pop() if self._idle else LocalWorker(threads=max(1, cpu_count() // self.width))
        self._busy[worker] = progress
        return worker.submit(self._packed[batch.study], batch.runs, self.device)

    def outcome(self, future: Future[Outcome]) -> Outcome:
        worker = next(worker for worker in self._busy if worker.future is future)
        del self._busy[worker]
        if error := future.exception():
            worker.stop()
            failure = "the worker process died: it crashed, or was killed for want of memory"
            return Outcome(failure=failure, traceback=str(error))
        self._idle.append(worker)
        return future.result()

    def poll(self) -> None:
        for worker, progress in self._busy.items():
            progress(worker.fraction())

    def close(self) -> None:
        # A process that has loaded torch is slow to exit, so they all exit at once.
        with ThreadPoolExecutor(self.width) as threads:
            list(threads.map(LocalWorker.stop, [*self._busy, *self._idle]))


class ExecutorPool(Pool):
    """The caller's executor, which is left running."""

    capacity = _BACKLOG

    def __init__(self, device: str, executor: Executor, width: int) -> None:
        super().__init__(device)
        self.width = width
        self._executor = executor
        self._unfinished: set[Future[Outcome]] = set()
        self._packed: dict[Study, Any] = {}

    def submit(self, batch: Batch, progress: Callable[[float], None]) -> Future[Outcome]:
        try:
            if batch.study not in self._packed:
                self._packed[batch.study] = self._share(pack(batch.study.train, remote=True))
            future = self._executor.submit(
                train_batch, self._packed[batch.study], batch.runs, Job(self.device)
            )
        except RuntimeError as error:
            raise _lost(error) from error
        self._unfinished.add(future)
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        self._unfinished.remove(future)
        try:
            return future.result()
        except (CancelledError, BrokenExecutor) as error:
            raise _lost(error) from error
        except Exception as error:  # such as a run that killed every Dask worker that tried it
            return Outcome(failure=one_line(error))

    def close(self) -> None:
        for future in self._unfinished:
            future.cancel()

    def _share(self, packed: bytes) -> Any:
        return packed


class DaskPool(ExecutorPool):
    def __init__(self, device: str, client: Any, jobs: int | None) -> None:
        threads = sum(client.nthreads().values())
        if not threads:
            print("the cluster has no workers yet: waiting for one to join", file=sys.stderr)
        super().__init__(device, client.get_executor(pure=False), jobs or max(1, threads))
        self._client = client

    def _share(self, packed: bytes) -> Any:
        # Sent once for all batches. Unlike scattered data, a task's result outlives the loss of its worker.
        return self._client.submit(bytes, packed, pure=False)


@contextmanager
def open_pool(workers: Workers) -> Iterator[Pool]:
    if workers.scheduler is not None:
        with (
            _connect(workers.scheduler) as client,
            open_pool(Workers(workers.jobs, client, None, workers.device)) as pool,
        ):
            yield pool
        return
    if hasattr(workers.executor, "get_executor"):
        pool = DaskPool(workers.device, workers.executor, workers.jobs)
    elif workers.executor is not None:
        pool = ExecutorPool(workers.device, workers.executor, workers.jobs or cpu_count())
    else:
        # Several processes on one GPU only get in each other's way.
        jobs = workers.jobs or (cpu_count() if workers.device == "cpu" else 1)
        pool = LocalPool(workers.device, int(jobs)) if jobs > 1 else Pool(workers.device)
    try:
        yield pool
    finally:
        pool.close()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs Dask: pip install 'transformer-bounds[cluster]'") from error
    if not address.strip():
        raise InputError("the scheduler's address is empty: give one such as tcp://127.0.0.1:8786")
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address!r} ({one_line(error)})") from error


def _lost(error: BaseException) -> InputError:
    return InputError(f"the executor or cluster stopped working ({one_line(error)})")
