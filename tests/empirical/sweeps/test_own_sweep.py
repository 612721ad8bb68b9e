import functools
import json
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import empirical
from bounds import InputError
from empirical.sweeps.study import MAX_RUNS
from tests.empirical.sweeps.support import record_files, ridge

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def sweep(tmp_path):
    return functools.partial(empirical.sweep, out=tmp_path, jobs=1)


@pytest.fixture
def calls():
    return []


@pytest.fixture
def counted(calls):
    def train(n, seed, rate=0.1):
        calls.append((n, seed))
        return {"loss": rate / n + seed}

    return train


def test_the_table_holds_what_a_plain_loop_gives(sweep, tmp_path):
    table = sweep(ridge, grid={"n": np.array([32, 8])}, seeds=2)
    assert list(table) == ["n", "seed", "status", "excess_risk", "estimate"]
    assert table[["n", "seed"]].to_numpy().tolist() == [[32, 0], [32, 1], [8, 0], [8, 1]]
    assert table["excess_risk"].tolist() == [ridge(n, s)["excess_risk"] for n in (32, 8) for s in (0, 1)]
    pd.testing.assert_frame_equal(empirical.load(tmp_path), table)


def test_a_lone_value_a_repeated_value_and_listed_seeds(sweep):
    table = sweep(lambda kind, n, seed: len(kind) * n, grid={"kind": "abc", "n": [2, 2]}, seeds=[7, 9])
    assert table.to_dict("list") == {
        "kind": ["abc"] * 2,
        "n": [2, 2],
        "seed": [7, 9],
        "status": ["ok"] * 2,
        "value": [6, 6],
    }


def test_a_function_cannot_change_its_own_record_through_its_arguments(sweep, tmp_path):
    def train(widths, shape, seed):
        widths.append(1)
        return {"layers": len(widths), "is_tuple": isinstance(shape, tuple)}

    table = sweep(train, grid={"widths": [[4, 4]], "shape": [(2, 3)]}, seeds=2)
    assert table["widths"].tolist() == [[4, 4]] * 2
    assert table["layers"].tolist() == [3, 3] and table["is_tuple"].all()
    pd.testing.assert_frame_equal(empirical.load(tmp_path), table)


def test_running_again_does_only_what_the_grown_grid_lacks(sweep, counted, calls):
    sweep(counted, grid={"n": [1, 2]}, seeds=1)
    calls.clear()
    table = sweep(counted, grid={"n": [4, 2, 1]}, seeds=2)
    assert sorted(calls) == [(1, 1), (2, 1), (4, 0), (4, 1)]
    assert table["n"].tolist() == [4, 4, 2, 2, 1, 1]


def test_a_changed_setting_version_or_partial_never_reuses_a_record(sweep, counted, calls, tmp_path):
    assert sweep(counted, grid={"n": 1, "rate": 0.5})["loss"][0] == 0.5
    assert sweep(counted, grid={"n": 1, "rate": math.nextafter(0.5, 1)})["loss"][0] > 0.5
    sweep(counted, grid={"n": 1, "rate": 0.5}, version="2")
    for rate in (2, 3):
        assert sweep(functools.partial(counted, rate=rate), grid={"n": 1})["loss"][0] == rate
    assert len(calls) == 5
    assert empirical.load(tmp_path)["loss"].tolist() == [3]
    assert sorted(empirical.load(tmp_path, everything=True)["record_version"]) == ["1"] * 4 + ["2"]


def test_the_order_of_the_grid_does_not_matter(sweep, counted, calls):
    sweep(counted, grid={"n": 1, "rate": 2})
    sweep(counted, grid={"rate": 2, "n": 1})
    assert len(calls) == 1


def test_an_edited_function_runs_afresh_and_its_old_records_are_kept(sweep, calls, tmp_path):
    for function, value in [
        (lambda seed: calls.append(1) or 1, 1),
        (lambda seed: calls.append(2) or 2, 2),
    ] * 2:
        assert sweep(function, grid={})["value"].tolist() == [value]
    assert calls == [1, 2]
    assert sorted(empirical.load(tmp_path, everything=True)["value"]) == [1, 2]


def test_runs_on_threads_do_not_share_the_global_generator(tmp_path):
    def draw(seed):
        random.seed(seed)
        time.sleep(0.02)
        return random.random()

    with ThreadPoolExecutor(3) as threads:
        table = empirical.sweep(draw, grid={}, seeds=3, out=tmp_path, executor=threads)
    assert table["value"].tolist() == [random.Random(seed).random() for seed in range(3)]


def test_a_failed_run_is_recorded_spares_the_others_and_is_tried_again(sweep, calls, tmp_path):
    flag = tmp_path / "broken"
    flag.touch()

    def train(n, seed):
        calls.append(n)
        if n == 2 and flag.exists():
            raise SystemExit("no\nluck")
        return {"error": 1 / n}

    with pytest.warns(UserWarning, match="1 of 3 runs of train failed.*SystemExit: no luck"):
        table = sweep(train, grid={"n": [1, 2, 4]})
    assert table["status"].tolist() == ["ok", "failed", "ok"]
    assert table["failure"][1] == "SystemExit: no luck"
    traces = [json.loads(path.read_text())["traceback"] for path in record_files(tmp_path)]
    assert sum("in train" in (trace or "") for trace in traces) == 1
    flag.unlink()
    table = sweep(train, grid={"n": [1, 2, 4]})
    assert calls == [1, 2, 4, 2]
    assert table["error"].tolist() == [1, 0.5, 0.25] and "failure" not in table


def test_a_diverged_run_is_kept_and_not_repeated(sweep, calls):
    def train(seed):
        calls.append(seed)
        return {"diverged": np.True_, "loss": math.inf}

    sweep(train, grid={})
    table = sweep(train, grid={})
    assert calls == [0] and table["status"][0] == "diverged" and math.isnan(table["loss"][0])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "must return a dictionary"),
        ({"model": object()}, "'model' holds a"),
        ({"status": 1}, "already has a column 'status'"),
        ({"n": 5}, "already has a column 'n'"),
        ({"deep": json.loads("[" * 40 + "]" * 40)}, "nested deeper"),
        ({"text": "x" * 2**23}, "over the limit"),
    ],
    ids=range(6),
)
def test_an_answer_that_cannot_be_stored_fails_its_run_with_the_cause(sweep, answer, cause):
    with pytest.warns(UserWarning, match=cause):
        assert sweep(lambda n, seed: answer, grid={"n": 1})["status"][0] == "failed"


def test_a_function_may_echo_its_settings(sweep):
    table = sweep(lambda n, seed: {"n": n, "seed": seed, "loss": 1}, grid={"n": 3})
    assert list(table) == ["n", "seed", "status", "loss"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"grid": {"nn": [1]}}, "did you mean 'n'"),
        ({"grid": {}}, "missing a required argument: 'n'"),
        ({"grid": {"n": []}}, "no values for 'n'"),
        ({"grid": [1]}, "grid must map"),
        ({"grid": {"n": 1, "seed": [1]}}, "pass seeds="),
        ({"grid": {"n": [math.inf]}}, "'n' is inf"),
        ({"grid": {"n": [len]}}, "'n' holds a"),
        ({"grid": {"n": [{1: 2}]}}, "keys are not all text"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": 2.5}, "seeds must be"),
        ({"seeds": 10**30}, f"limit of {MAX_RUNS:,}"),
        ({"grid": {"n": range(10**30)}}, "limit of"),
        ({"grid": {"n": range(10**4)}, "seeds": 10**4}, "limit of 100,000"),
        ({"version": None}, "version must be"),
        ({"jobs": 0}, "jobs must be"),
        ({"executor": 4}, "executor must be"),
        ({"executor": ThreadPoolExecutor(), "scheduler": "unused"}, "not both"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(sweep, tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        sweep(ridge, **{"grid": {"n": [4]}, **arguments})
    assert not any(tmp_path.iterdir())


def test_a_function_without_a_seed_is_refused(sweep):
    with pytest.raises(InputError, match="keyword 'seed'"):
        sweep(lambda n: n, grid={"n": 1})


def test_progress_goes_to_stderr_with_the_time_left(sweep, monkeypatch, capsys):
    monkeypatch.setattr("empirical.sweeps.progress._LINE_EVERY_SECONDS", 0)
    sweep(ridge, grid={"n": [4, 8]})
    out, err = capsys.readouterr()
    assert not out and "2 of 2 runs to do" in err and "50%, 1/2 runs, about 0:00:" in err
    sweep(ridge, grid={"n": [16]}, progress=False)
    assert capsys.readouterr() == ("", "")
