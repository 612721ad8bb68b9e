"""Doing the runs that a folder lacks, and storing each as it finishes."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from queue import Empty, SimpleQueue

from bounds.core import InputError
from empirical.store.claims import claim, open_claims
from empirical.store.folder import Manifest, Results, begin
from empirical.store.plain import plain
from empirical.store.records import Outcome, Record, Store
from empirical.sweeps.files_read import inputs_among
from empirical.sweeps.job import Job, Run
from empirical.sweeps.pools import Pending, Workers, open_pool
from empirical.sweeps.progress import Meter
from empirical.sweeps.study import Batch, Study, batches

Records = dict[Study, dict[str, Record]]

_POLL_SECONDS = 0.1
_FAILURES_ANNOUNCED = 3


def finished_records(study: Study) -> dict[str, Record]:
    """The stored records that need not be run again."""
    return Store(study.folder).finished(study.runs, if_damaged="will be redone")


def complete(
    studies: Mapping[Study, Manifest],
    workers: Workers,
    *,
    progress: bool,
    when_idle: Callable[[], None] | None = None,
) -> list[Results]:
    """Write each study's manifest, train the runs that its folder lacks, and write its table.

    ``when_idle`` is called once if the last batches leave a core free.
    """
    for study, manifest in studies.items():
        begin(study.folder, manifest)
    records = {study: finished_records(study) for study in studies}
    stored, planned = sum(map(len, records.values())), sum(len(study.runs) for study in studies)
    if progress:
        title = ", ".join(study.name for study in studies)
        print(f"{title}: {planned - stored} of {planned} runs to do", file=sys.stderr, flush=True)
    try:
        if stored < planned:
            with ExitStack() as stack:
                _Dispatcher(records, workers, progress, stack).train_missing(when_idle)
    except KeyboardInterrupt as interrupt:
        print(f"\nStopped. {_how_to_resume(records)}.", file=sys.stderr)
        raise interrupt from None  # whatever the loop was handling at that moment is no cause
    except InputError as error:
        if not any(records.values()):
            raise
        raise type(error)(f"{error}. {_how_to_resume(records)}") from error
    for study in studies:
        _warn_of_failures(study, records[study])
    results = {
        study: Results.of(studies[study], [records[study][key] for key in study.runs]) for study in studies
    }
    for study, found in results.items():
        found.write(study.folder)
    return list(results.values())


class _Dispatcher:
    """Submits the missing runs to a pool in batches, and writes the records of those that finish.

    When ``stack`` ends, for whatever reason, unfinished batches, workers and claims are dropped.
    """

    def __init__(self, records: Records, workers: Workers, progress: bool, stack: ExitStack) -> None:
        self._records, self._device = records, workers.device
        self._claims = {study: stack.enter_context(open_claims(study.folder)) for study in records}
        for study in records:
            Store(study.folder).remove_abandoned_files()
        self._pool = open_pool(workers, stack)
        missing = [(study, [key for key in study.runs if key not in records[study]]) for study in records]
        self._waiting = deque(batches(missing, self._pool.width))
        runs, cost = sum(len(keys) for _, keys in missing), sum(batch.cost for batch in self._waiting)
        self._meter = stack.enter_context(Meter("training", runs=runs, cost=cost, shown=progress))
        self._claimed_elsewhere: list[Batch] = []
        self._running: dict[Pending, Batch] = {}
        self._done: SimpleQueue[Pending] = SimpleQueue()
        self._failures = 0
        if not workers.are_local:
            stack.callback(self._cancel)

    def train_missing(self, when_idle: Callable[[], None] | None) -> None:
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
            job = Job(self._device, lambda done: self._meter.advance(id(batch), done * batch.cost))
            future = self._pool.submit(batch, job)
            self._running[future] = batch
            future.add_done_callback(self._done.put)

    def _cancel(self) -> None:
        for future in self._running:
            future.cancel()

    def _claim(self, batch: Batch) -> Batch:
        """The part of a batch that no other process is doing or has done."""
        ours = [key for key in batch.keys if claim(self._claims[batch.study], key)]
        if others := [key for key in batch.keys if key not in ours]:
            self._claimed_elsewhere.append(batch.only(others))
        for key, record in Store(batch.study.folder).finished(ours).items():
            if record.source != batch.study.source:
                raise InputError(f"another process is running a different {record.experiment} in this folder")
            ours.remove(key)
            self._keep(batch, key, record)
        return batch.only(ours)

    def _collect(self, future: Pending) -> None:
        batch = self._running.pop(future)
        outcomes = self._pool.outcomes(future)
        if failure := outcomes[0].failure:
            self._announce(batch, failure)
        if failure and len(batch.keys) > 1:
            # One member may have spoilt the stack for the rest.
            self._meter.finish(id(batch), runs=0, cost=0.0)
            self._waiting.extend(batch.only([key]) for key in batch.keys)
            return
        for key, outcome in zip(batch.keys, outcomes, strict=True):
            record = _record(batch.study, batch.study.runs[key], outcome)
            Store(batch.study.folder).write(record)
            self._keep(batch, key, record)

    def _keep(self, batch: Batch, key: str, record: Record) -> None:
        self._records[batch.study][key] = record
        claim(self._claims[batch.study], key, release=True)
        self._meter.finish(id(batch), runs=1, cost=batch.cost_per_run)

    def _announce(self, batch: Batch, failure: str) -> None:
        self._failures += 1
        if self._failures <= _FAILURES_ANNOUNCED:
            count = len(batch.keys)
            what = "a run" if count == 1 else f"a stack of {count} runs, to be tried singly,"
            self._meter.say(f"{batch.study.name}: {what} failed: {failure}")


def _record(study: Study, run: Run, outcome: Outcome) -> Record:
    files = outcome.files | inputs_among(study.files, outcome.started) if study.source else {}
    return Record(
        **vars(replace(outcome, files=files)),
        experiment=study.name,
        version=study.version,
        # As a stored record would give them back: tuples become lists.
        settings={name: plain(value) for name, value in run.items() if name != "seed"},
        seed=run["seed"],
        source=study.source,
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
            stacklevel=4,
        )
