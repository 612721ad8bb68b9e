"""A changed argument never meets old records in silence, and an unchanged one always finds them."""

import collections
import datetime
import decimal
import functools
import importlib
import pathlib
import re
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from torch.utils.data import DataLoader, TensorDataset

import bounds
import empirical
from empirical.inputs.reading import read_examples
from empirical.sweeps.fingerprint import examine, fingerprint
from empirical.sweeps.identity import model_identity, name_of
from empirical.training import Adam, cosine, train

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RELEASED = pathlib.Path(__file__).parent / "fingerprint_1"


class Slotted:
    __slots__ = ("size",)

    def __init__(self, size):
        self.size = size


def filled(module, value):
    for weights in module.parameters():
        torch.nn.init.constant_(weights, value)
    return module


def large(k):
    array = np.zeros(2**23 + 2)
    array[1] = k
    return array


MAKERS = {
    "dataset": lambda k: TensorDataset(torch.ones(k)),
    "loader": lambda k: DataLoader(TensorDataset(torch.ones(4)), batch_size=k),
    "torch dtype": lambda k: [torch.float32, torch.float64][k - 1],
    "numpy dtype": lambda k: np.dtype(f"f{4 * k}"),
    "device": lambda k: torch.device("cuda", k),
    "module's weights": lambda k: filled(torch.nn.TransformerEncoderLayer(4, 1, 4), k),
    "module's setting": lambda k: torch.nn.Dropout(k / 10),
    "bfloat16": lambda k: torch.full((2,), k, dtype=torch.bfloat16),
    "same bytes": lambda k: np.zeros(2, ["i8", "f8"][k - 1]),
    "large array": large,
    "mask": lambda k: np.ma.masked_equal([1, 2], k),
    "sparse": lambda k: scipy.sparse.eye_array(2).tocsr() * k,
    "text column": lambda k: pd.DataFrame({"a": ["x" * k]}),
    "column name": lambda k: pd.DataFrame({"a" * k: [1.0]}),
    "generator": np.random.default_rng,
    "bound's value": lambda k: bounds.approximation.pod_tail.given(alpha=1, C=1 + k * 1e-12),
    "bound's formula": lambda k: bounds.Bound("mine", k / bounds.symbols.n, quantity="risk", side="upper"),
    "schedule": lambda k: Adam(0.1, schedule=cosine(k)),
    "date": lambda k: datetime.date(2020, 1, k),
    "decimal": decimal.Decimal,
    "pattern": lambda k: re.compile("a" * k),
    "deque": lambda k: collections.deque([k]),
    "set of pairs": lambda k: {(0, k)},
    "slots": Slotted,
}


def size(seed, data):
    return len(data)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_the_name_follows_an_arguments_content(make):
    first, again, other = (name_of(functools.partial(size, data=make(k))) for k in (1, 1, 2))
    assert first == again != other


def test_using_an_argument_does_not_change_its_fingerprint():
    bound, table = bounds.approximation.pod_tail.given(alpha=1, C=1), pd.DataFrame({"a": [1], "b": ["x"]})
    before = fingerprint([bound, table])
    bound(m_h=4), bound.rate("m_h"), table.loc[0], table.values
    assert fingerprint([bound, table]) == before


def test_another_process_takes_the_same_fingerprints():
    script = f"from {__name__} import *; print([fingerprint(make(1)) for make in MAKERS.values()])"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == str([fingerprint(make(1)) for make in MAKERS.values()])


def test_a_data_set_that_the_function_reads_from_outside_is_watched(tmp_path):
    def sweep(data):
        return empirical.sweep(lambda seed: len(data), grid={}, out=tmp_path, jobs=1)

    assert [sweep(TensorDataset(torch.ones(rows)))["value"][0] for rows in (3, 5)] == [3, 5]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_changed_file_runs_afresh_and_an_unchanged_one_does_not(tmp_path, jobs):
    def run(n, seed):
        (tmp_path / "best.txt").write_text(str(time.time()))  # an output, though it is read again
        (tmp_path / "best.txt").read_text()
        return {"value": n * np.load(tmp_path / f"data{n}.npy").item(), "at": time.time()}

    tables = []
    for value in (1, 1, 2, 3, 2):
        np.save(tmp_path / "data10.npy", value)
        tables.append(empirical.sweep(run, grid={"n": [10]}, out=tmp_path / "out", jobs=jobs))
    assert [table["value"][0] for table in tables] == [10, 10, 20, 30, 20]
    assert tables[0].equals(tables[1]) and tables[2].equals(tables[4])
    assert len(empirical.load(tmp_path / "out", everything=True)) == 3


def test_a_file_that_compiled_code_opens_is_found_by_its_name(tmp_path):
    def run(seed):
        pd.DataFrame({"at": [time.time()]}).to_parquet(tmp_path / "output.parquet")
        return {"value": pd.read_parquet(tmp_path / "data.parquet").a[0], "at": time.time()}

    tables = []
    for value in (1, 1, 2, 2):
        pd.DataFrame({"a": [value]}).to_parquet(tmp_path / "data.parquet")
        tables.append(empirical.sweep(run, grid={}, out=tmp_path / "out", jobs=1))
    assert [table["value"][0] for table in tables] == [1, 1, 2, 2]
    assert tables[0].equals(tables[1]) and tables[2].equals(tables[3])


def test_an_argument_that_cannot_be_read_reuses_no_record(tmp_path, capsys):
    for value in (1, 2):
        first = functools.partial(lambda seed, data: next(data), data=(number for number in [value]))
        assert empirical.sweep(first, grid={}, out=tmp_path, jobs=1)["value"][0] == value
    assert "holds a generator" in capsys.readouterr().err
    assert not examine([threading.Lock(), train]).unseen


WAYS_TO_REACH_A_MODULE = [
    "import mine.parts\ndef run(): return mine.parts.Net().value()",
    "from mine import parts\ndef run(): return parts.Net().value()",
    "import mine.parts as p\nKIND = 'Net'\ndef run(): return getattr(p, KIND)().value()",
    "def run():\n    from mine.parts import Net\n    return Net().value()",
    "def run():\n    from mine import parts\n    return parts.Net().value()",
    "def run():\n    import mine.parts\n    return mine.parts.Net().value()",
    "from mine.parts import Net\nKINDS = {'a': Net}\ndef run(): return KINDS.setdefault('a', int)().value()",
]


@pytest.mark.parametrize("script", WAYS_TO_REACH_A_MODULE)
def test_an_edit_to_a_module_is_noticed_however_it_is_reached(script, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine").mkdir()
    found = []
    for value in (1, 1, 2):
        source = f"class Net:\n    _value = {value}\n    def value(self): return self._value"
        (tmp_path / "mine/parts.py").write_text(source)
        importlib.invalidate_caches()
        scope = {"__name__": "__main__"}
        exec(script, scope)
        found.append(fingerprint(scope["run"]))
        assert scope["run"]() == value and fingerprint(scope["run"]) == found[-1]
        del sys.modules["mine"], sys.modules["mine.parts"]
    assert found[0] == found[1] != found[2]


def test_a_model_is_known_by_what_is_built_and_what_it_does(tmp_path):
    setting, examples = tmp_path / "setting", read_examples((torch.ones(4, 2), torch.ones(4)))

    class ReadsAFile(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) * float(setting.read_text())

    for make in (
        lambda: ReadsAFile(2, 1),
        lambda: torch.nn.Linear(2, int(setting.read_text())),
        lambda: torch.nn.Dropout(int(setting.read_text()) / 10),
    ):
        found = []
        for text in "112":
            setting.write_text(text)
            found.append(model_identity(make, examples))
        assert found[0] == found[1] != found[2]


def test_records_with_the_first_kind_of_fingerprint_still_load():
    assert empirical.load(RELEASED)["value"].tolist() == [3, 3]
