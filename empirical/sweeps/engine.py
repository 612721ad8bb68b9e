"""Doing the runs that a folder lacks, and storing each as it finishes."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from queue import Empty, SimpleQueue

from bounds.core import InputError
from empirical.store.claims import Claims
from empirical.store.records import Record, Store
from empirical.sweeps.files_read import inputs_among
from empirical.sweeps.job import Metrics
from empirical.sweeps.pools import Pool, Workers, open_pool
from empirical.sweeps.progress import Meter
from empirical.sweeps.study import Batch, Study, batches
from empirical.sweeps.values import as_metric
from empirical.sweeps.worker import Outcome

Records = dict[Study, dict[str, Record]]

_POLL_SECONDS = 0.1
_FAILURES_ANNOUNCED = 3
_CALLERS_FRAME = 4


def finished_records(study: Study) -> dict[str, Record]:
    """The stored records that need not be run again."""
    found = Store(study.folder).find(study.runs)
    if found.damaged:
        warnings.warn(f"{found.describe_damage()} will be redone", stacklevel=_CALLERS_FRAME)
    return {key: record for key, record in found.records.items() if record.status != "failed"}


def complete(
    studies: Sequence[Study], workers: Workers, *, progress: bool, when_idle: Callable[[], None] | None = None
) -> list[list[Record]]:
    """Train whatever is missing, on one set of workers. Returns each study's records in its own order.

    ``when_idle`` is called once if the last batches leave a core free.
    """
    records = {}
    for study in studies:
        records[study] = finished_records(study)
    try:
        _train_missing(records, workers, progress, when_idle)
    except KeyboardInterrupt as interrupt:
        print(f"\nStopped. {_how_to_resume(records)}.", file=sys.stderr)
        raise interrupt from None  # whatever the loop was handling at that moment is no cause
    except InputError as error:
        if not any(records.values()):
            raise
        raise type(error)(f"{error}. {_how_to_resume(records)}") from error
    for study in studies:
        _warn_of_failures(study, records[study])
    return [[records[study][key] for key in study.runs] for study in studies]


def _train_missing(
    records: Records, workers: Workers, progress: bool, when_idle: Callable[[], None] | None
) -> None:
    missing = [(study, [key for key in study.runs if key not in found]) for study, found in records.items()]
    to_do = sum(len(keys) for _, keys in missing)
    title = ", ".join(study.name for study in records)
    if progress:
        stored = sum(map(len, records.values()))
        print(f"{title}: {to_do} of {to_do + stored} runs to do", file=sys.stderr, flush=True)
    if not to_do:
        return
    with ExitStack() as stack:
        claims = {study: stack.enter_context(closing(Claims(study.folder))) for study in records}
        for study in records:
            Store(study.folder).remove_abandoned_files()
        pool = stack.enter_context(open_pool(workers))
        queue = batches(missing, pool.width)
        meter = Meter("training", runs=to_do, cost=sum(batch.cost for batch in queue), shown=progress)
        with meter:
            _Dispatcher(records, claims, pool, meter).work_through(queue, when_idle)


class _Dispatcher:
    """Submits batches to the pool, and writes the records of those that finish."""

    def __init__(self, records: Records, claims: dict[Study, Claims], pool: Pool, meter: Meter) -> None:
        self._records, self._claims, self._pool, self._meter = records, claims, pool, meter
        self._waiting: deque[Batch] = deque()
        self._claimed_elsewhere: list[Batch] = []
        self._running: dict[Future[Outcome], Batch] = {}
        self._done: SimpleQueue[Future[Outcome]] = SimpleQueue()
        self._failures = 0

    def work_through(self, queue: Sequence[Batch], when_idle: Callable[[], None] | None) -> None:
        self._waiting.extend(queue)
        while self._waiting or self._running or self._claimed_elsewhere:
            while self._waiting and len(self._running) < self._pool.capacity:
                self._start(self._waiting.popleft())
            if when_idle and 0 < len(self._running) < self._pool.width:
                when_idle()
                when_idle = None
            try:
                self._collect(self._done.get(timeout=_POLL_SECONDS))
            except Empty:
                # The other process may have finished them by now, or died.
                self._waiting.extend(self._claimed_elsewhere)
                self._claimed_elsewhere.clear()
            self._pool.poll()
            self._meter.draw()

    def _start(self, batch: Batch) -> None:
        batch = self._claim(batch)
        if batch.keys:
            future = self._pool.submit(batch, lambda done: self._meter.advance(id(batch), done * batch.cost))
            self._running[future] = batch
            future.add_done_callback(self._done.put)

    def _claim(self, batch: Batch) -> Batch:
        """The part of a batch that no other process is doing or has done."""
        claims = self._claims[batch.study]
        ours = [key for key in batch.keys if claims.take(key)]
        if others := [key for key in batch.keys if key not in ours]:
            self._claimed_elsewhere.append(batch.only(others))
        for key, record in Store(batch.study.folder).find(ours).records.items():
            if record.status != "failed":
                if record.source != batch.study.source:
                    raise InputError(
                        f"another process is running a different {record.experiment} in this folder"
                    )
                ours.remove(key)
                self._keep(batch, key, record)
        return batch.only(ours)

    def _collect(self, future: Future[Outcome]) -> None:
        batch = self._running.pop(future)
        outcome = self._pool.outcome(future)
        if outcome.failure:
            self._announce(batch, outcome.failure)
        if outcome.failure and len(batch.keys) > 1:
            # One member may have spoilt the stack for the rest.
            self._meter.finish(id(batch), runs=0, cost=0.0)
            self._waiting.extend(batch.only([key]) for key in batch.keys)
            return
        for key, metrics in zip(batch.keys, outcome.metrics or [{}], strict=True):
            record = _record(batch, key, metrics, outcome)
            Store(batch.study.folder).write(record)
            self._keep(batch, key, record)

    def _keep(self, batch: Batch, key: str, record: Record) -> None:
        self._records[batch.study][key] = record
        self._claims[batch.study].release(key)
        self._meter.finish(id(batch), runs=1, cost=batch.cost_per_run)

    def _announce(self, batch: Batch, failure: str) -> None:
        self._failures += 1
        if self._failures <= _FAILURES_ANNOUNCED:
            what = (
                "a run" if len(batch.keys) == 1 else f"a stack of {len(batch.keys)} runs, to be tried singly,"
            )
            self._meter.say(f"{batch.study.name}: {what} failed: {failure}")


def _record(batch: Batch, key: str, metrics: Metrics, outcome: Outcome) -> Record:
    run = batch.study.runs[key]
    return Record(
        experiment=batch.study.name,
        version=batch.study.version,
        # As a stored record would give them back: tuples become lists.
        settings={name: as_metric(name, value) for name, value in run.items() if name != "seed"},
        seed=run["seed"],
        status="failed" if outcome.failure else "diverged" if metrics.get("diverged") is True else "ok",
        metrics=metrics,
        failure=outcome.failure,
        traceback=outcome.traceback,
        source=batch.study.source,
        hardware=outcome.hardware,
        packages=outcome.packages,
        started=round(outcome.started, 4),
        seconds=round(outcome.seconds, 4),
        cpu_seconds=round(outcome.cpu_seconds / len(batch.keys), 6),
        files=(outcome.files | inputs_among(batch.study.files, outcome.started))
        if batch.study.source
        else {},
    )


def _how_to_resume(records: Records) -> str:
    stored = sum(record.status != "failed" for found in records.values() for record in found.values())
    planned = sum(len(study.runs) for study in records)
    folders = [study.folder for study in records]
    folder = folders[0] if len(folders) == 1 else folders[0].parent
    return f"{stored} of {planned} runs are stored in {folder}: run the same command again to resume"


def _warn_of_failures(study: Study, records: dict[str, Record]) -> None:
    if failed := [record for record in records.values() if record.status == "failed"]:
        warnings.warn(
            f"{len(failed)} of {len(records)} runs of {study.name} failed, and will be tried again next "
            f"time. The first: {failed[0].failure} "
            f"(traceback in {Store(study.folder).folder / failed[0].key}.json)",
            stacklevel=_CALLERS_FRAME,
        )
