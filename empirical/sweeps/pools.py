"""Where batches are trained: in this process, in local workers, or on an executor or Dask cluster."""

import sys
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from typing import Any

from loky import cpu_count

from bounds.core import InputError
from empirical.inputs.numbers import whole_numbers
from empirical.store.records import Outcome
from empirical.sweeps.job import Job
from empirical.sweeps.local import LocalWorker
from empirical.sweeps.packing import pack
from empirical.sweeps.study import Batch, Study
from empirical.sweeps.worker import one_line, train_batch

MAX_JOBS = 1024
_BACKLOG = 1000
"""Batches handed to an executor at once: enough for a cluster that scales with its queue."""
_CONNECT_SECONDS = 10

Pending = Future[list[Outcome]]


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

    def submit(self, batch: Batch, job: Job) -> Pending:
        future = Pending()
        future.set_result(train_batch(batch.study.train, batch.runs, job))
        return future

    def outcomes(self, future: Pending) -> list[Outcome]:
        """Those of a finished batch's runs, or one failure if it never came back."""
        try:
            return future.result()
        except (CancelledError, BrokenExecutor) as error:
            raise _lost(error) from error
        except Exception as error:  # such as a run that killed every Dask worker that tried it
            return [Outcome(status="failed", failure=one_line(error))]

    def poll(self) -> None:
        """Pass the workers' progress on."""


class LocalPool(Pool):
    def __init__(self, jobs: int) -> None:
        self.width = self.capacity = jobs
        self._idle: list[LocalWorker] = []
        self._busy: list[LocalWorker] = []
        self._packed = cache(lambda study: pack(study.train, remote=False))

    def submit(self, batch: Batch, job: Job) -> Pending:
        worker = self._idle.pop() if self._idle else LocalWorker(threads=max(1, cpu_count() // self.width))
        self._busy.append(worker)
        return worker.submit(self._packed(batch.study), batch.runs, job)

    def outcomes(self, future: Pending) -> list[Outcome]:
        worker = next(worker for worker in self._busy if worker.future is future)
        worker.poll()  # or its last report would count for its next batch
        self._busy.remove(worker)
        if error := future.exception():
            worker.stop()
            failure = "the worker process died: it crashed, or was killed for want of memory"
            return [Outcome(status="failed", failure=failure, traceback=str(error))]
        self._idle.append(worker)
        return future.result()

    def poll(self) -> None:
        for worker in self._busy:
            worker.poll()

    def close(self) -> None:
        # A process that has loaded torch is slow to exit, so they all exit at once.
        with ThreadPoolExecutor(self.width) as threads:
            list(threads.map(LocalWorker.stop, [*self._busy, *self._idle]))


class ExecutorPool(Pool):
    """The caller's executor or Dask client, which is left running."""

    capacity = _BACKLOG

    def __init__(self, executor: Any, jobs: int | None) -> None:
        self._client = executor if hasattr(executor, "get_executor") else None
        self._executor = executor.get_executor(pure=False) if self._client else executor
        self._packed = cache(self._pack)
        threads = sum(executor.nthreads().values()) if self._client else cpu_count()
        if not threads:
            print("the cluster has no workers yet: waiting for one to join", file=sys.stderr)
        self.width = jobs or max(1, threads)

    def submit(self, batch: Batch, job: Job) -> Pending:
        try:
            return self._executor.submit(train_batch, self._packed(batch.study), batch.runs, Job(job.device))
        except RuntimeError as error:
            raise _lost(error) from error

    def _pack(self, study: Study) -> Any:
        packed = pack(study.train, remote=True)
        # Sent once for all batches. Unlike scattered data, a task's result outlives the loss of its worker.
        return self._client.submit(bytes, packed, pure=False) if self._client else packed


def open_pool(workers: Workers, stack: ExitStack) -> Pool:
    """The pool that ``workers`` asks for. What is started for it ends with ``stack``."""
    if workers.scheduler is not None:
        return ExecutorPool(stack.enter_context(_connect(workers.scheduler)), workers.jobs)
    if workers.executor is not None:
        return ExecutorPool(workers.executor, workers.jobs)
    # Several processes on one GPU only get in each other's way.
    jobs = workers.jobs or (cpu_count() if workers.device == "cpu" else 1)
    return stack.enter_context(closing(LocalPool(int(jobs)))) if jobs > 1 else Pool()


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
