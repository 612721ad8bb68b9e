import importlib
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from loky import cpu_count

import empirical
from bounds import InputError
from empirical.sweeps.job import Job
from empirical.sweeps.local import LocalWorker
from empirical.sweeps.packing import pack
from empirical.sweeps.worker import train_batch
from tests.empirical.sweeps.support import assert_same_table, cluster, record_files, ridge, wait_until

GRID = {"grid": {"n": [8, 16, 32, 64]}, "seeds": 3}


def test_one_job_two_jobs_an_executor_and_a_cluster_give_the_same_table(tmp_path):
    def train(n, seed):
        time.sleep(0.02)
        return {**ridge(n, seed), "process": os.getpid()}

    alone = empirical.sweep(train, **GRID, out=tmp_path / "one", jobs=1)
    assert set(alone.pop("process")) == {os.getpid()}

    local = empirical.sweep(train, **GRID, out=tmp_path / "two", jobs=2)
    assert len(set(local.pop("process")) - {os.getpid()}) == 2
    assert_same_table(local, alone)

    with ThreadPoolExecutor(3) as executor:
        threaded = empirical.sweep(train, **GRID, out=tmp_path / "threads", executor=executor)
        assert executor.submit(int).result() == 0, "the caller's executor is left running"
    assert_same_table(threaded.drop(columns="process"), alone)

    with cluster(tmp_path / "cluster") as (address, workers, _):
        remote = empirical.sweep(train, **GRID, out=tmp_path / "dask", scheduler=address)
    assert set(remote.pop("process")) <= {worker.pid for worker in workers}
    assert_same_table(remote, alone)
    assert not list((tmp_path / "cluster").rglob("runs"))


def test_a_run_that_kills_its_worker_fails_alone_and_workers_share_the_cores(tmp_path, monkeypatch):
    def train(seed):
        if seed == 1:
            os._exit(3)
        from threadpoolctl import threadpool_info

        threads = max(pool["num_threads"] for pool in threadpool_info())
        return {"threads": threads, "slow_start": "sympy" in sys.modules, **ridge(4, seed)}

    monkeypatch.setenv("OMP_NUM_THREADS", "512")
    with pytest.warns(UserWarning, match="worker process died"):
        table = empirical.sweep(train, grid={}, seeds=2, out=tmp_path, jobs=2)
    assert table["status"].tolist() == ["ok", "failed"]
    assert table["threads"][0] <= max(1, cpu_count() // 2)
    assert not table["slow_start"][0]


def test_a_worker_reports_progress_while_it_trains():
    def train(runs, job):
        job.progress(0.25)
        time.sleep(600)

    worker, reported = LocalWorker(threads=1), []
    try:
        worker.submit(pack(train, remote=False), [{"seed": 0}], Job("cpu", reported.append))
        wait_until(lambda: worker.poll() or 0.25 in reported)
    finally:
        worker.stop()


def test_a_module_that_sweeps_while_it_is_imported_is_not_imported_again(tmp_path, monkeypatch):
    source = f"""
import os, empirical
assert os.getpid() == {os.getpid()}
def train(seed):
    return 2 * seed
table = empirical.sweep(train, grid={{}}, seeds=3, out={str(tmp_path)!r}, jobs=2)
"""
    (tmp_path / "unguarded.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("unguarded").table["value"].tolist() == [0, 2, 4]
    del sys.modules["unguarded"]


def test_torchs_default_dtype_travels_with_the_function():
    import torch

    torch.set_default_dtype(torch.float64)
    try:
        packed = pack(lambda runs, job: [{"bytes": torch.zeros(1).element_size()}], remote=False)
        torch.set_default_dtype(torch.float32)
        assert train_batch(packed, [{"seed": 0}], Job())[0].metrics == {"bytes": 8}
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_function_that_cannot_travel_is_refused_with_the_way_out(tmp_path):
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot be sent.*lock.*jobs=1"):
        empirical.sweep(lambda seed: lock.locked(), grid={}, out=tmp_path, jobs=2)


def test_an_executor_that_has_shut_down_is_named_as_the_cause(tmp_path):
    executor = ThreadPoolExecutor()
    executor.shutdown()
    with pytest.raises(InputError, match="executor or cluster stopped"):
        empirical.sweep(ridge, **GRID, out=tmp_path, executor=executor)


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("empirical.sweeps.pools._CONNECT_SECONDS", 0.1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
            empirical.sweep(ridge, **GRID, out=tmp_path, scheduler=address)


@pytest.mark.verify
def test_a_cluster_that_loses_a_worker_mid_sweep_still_gives_the_same_table(tmp_path):
    def train(n, seed):
        time.sleep(0.2)
        return {**ridge(n, seed), "process": os.getpid()}

    out, grid = tmp_path / "dask", {"grid": {"n": [8, 16, 32, 64]}, "seeds": 10}
    with cluster(tmp_path / "cluster") as (address, workers, _), ThreadPoolExecutor(1) as background:
        running = background.submit(empirical.sweep, train, **grid, out=out, scheduler=address)
        victim = f'"process": {workers[0].pid}'
        wait_until(lambda: any(victim in path.read_text() for path in record_files(out)))
        workers[0].kill()
        assert len(record_files(out)) < 40
        table = running.result(timeout=120)
    assert set(table.pop("process")) == {worker.pid for worker in workers}
    assert_same_table(table, empirical.sweep(ridge, **grid, out=tmp_path / "alone", jobs=1))


@pytest.mark.verify
def test_a_sweep_whose_scheduler_dies_stops_and_says_how_to_resume(tmp_path):
    def train(seed):
        time.sleep(0.2)
        return seed

    out = tmp_path / "dask"
    with cluster(tmp_path / "cluster") as (address, _, scheduler), ThreadPoolExecutor(1) as background:
        running = background.submit(empirical.sweep, train, grid={}, seeds=200, out=out, scheduler=address)
        wait_until(lambda: record_files(out))
        scheduler.kill()
        with pytest.raises(InputError, match=r"cluster stopped working.*to resume"):
            running.result(timeout=120)
    assert set(empirical.load(out, everything=True)["status"]) == {"ok"}


@pytest.mark.verify
def test_stacked_transformers_give_the_same_table_on_one_job_two_jobs_and_a_cluster(tmp_path):
    def table(name, **where):
        return empirical.run("pod-rate", preset="tiny", m_h=4, seeds=5, out=tmp_path / name, **where).table

    alone = table("one", jobs=1)
    assert_same_table(table("two", jobs=2), alone)
    with cluster(tmp_path / "cluster") as (address, *_):
        assert_same_table(table("dask", scheduler=address), alone)


# VmHWM is this process's own peak. `ru_maxrss` would start from that of the process that launched it.
PEAK_MEMORY = """
import pathlib, sys
import empirical

settings = {"alpha": 1, "m_h": 32, "steps": 2, "test_sequences": 256, "seeds": int(sys.argv[2])}
empirical.run("pod-rate", out=sys.argv[1], jobs=1, **settings)
print(int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024)
"""


@pytest.mark.verify
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_under_its_cap_however_many_models_are_asked_for(tmp_path):
    def peak_megabytes(seeds):
        command = [sys.executable, "-c", PEAK_MEMORY, tmp_path / str(seeds), str(seeds)]
        return float(subprocess.run(command, check=True, capture_output=True).stdout)

    few, many = peak_megabytes(20), peak_megabytes(200)
    print(f"peak memory: {few:.0f} MB, and {many:.0f} MB for ten times the models")
    assert many < min(1024, 1.2 * few)


def test_a_worker_forgets_the_default_dtype_of_an_earlier_sweep():
    import torch

    packed = pack(lambda runs, job: [{"bytes": torch.zeros(1).element_size()}], remote=True)
    torch.set_default_dtype(torch.float64)
    try:
        assert train_batch(packed, [{"seed": 0}], Job())[0].metrics == {"bytes": 4}
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.filterwarnings("ignore:A worker")
def test_a_worker_that_is_replaced_for_growing_still_has_the_function():
    def grow(runs, job):
        from loky import process_executor

        process_executor._MEMORY_LEAK_CHECK_DELAY, process_executor._MAX_MEMORY_LEAK_SIZE = 0, -(2**40)
        return [{"process": os.getpid()}]

    worker, packed = LocalWorker(threads=1), pack(grow, remote=False)
    try:
        outcomes = [worker.submit(packed, [{"seed": 0}], Job()).result()[0] for _ in range(4)]
    finally:
        worker.stop()
    assert [outcome.failure for outcome in outcomes] == [None] * 4
    assert len({outcome.metrics["process"] for outcome in outcomes}) > 1
