import json
import re
import shlex
import shutil
import sys
from html import unescape
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import empirical
from bounds import InputError
from docs import redraw
from empirical import experiments
from empirical.cli import main
from empirical.experiments.runner import pace


@pytest.fixture(autouse=True)
def toy(monkeypatch, tmp_path):
    """Adding an experiment is adding a module to a topic's folder: here, a topic on the package's path."""
    monkeypatch.setattr(experiments, "__path__", [*experiments.__path__, str(Path(__file__).parent / "toys")])
    monkeypatch.chdir(tmp_path)
    yield import_module("empirical.experiments.toy.toy_decay")
    del sys.modules["empirical.experiments.toy.toy_decay"], sys.modules["empirical.experiments.toy"]


def run(**arguments):
    return empirical.run("toy-decay", **{"out": "out", "jobs": 1, **arguments})


def tbounds(capsys, line):
    status = main(shlex.split(line))
    return status, *capsys.readouterr()


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_folder_holds_everything_and_the_report_stands_alone():
    done = run(exponent=2, label="<b>x</b>")
    assert {path.name for path in Path("out").glob("[!.]*")} == {
        *("runs", "experiment.json", "results.csv", "summary.json", "decay.png", "decay.pdf", "report.html")
    }
    assert done.table["error"].tolist() == [1 / 4, 1 / 4, 1 / 16, 1 / 16, 1 / 64, 1 / 64]
    assert strict_json(Path("out/summary.json").read_text()) == done.summary
    assert done.summary["nothing"] is None and done.figures == {"decay": Path("out/decay.png")}
    page = done.report.read_text()
    assert "&lt;b&gt;x" in page and "<b>" not in page and "<script" not in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"]


def test_the_recorded_command_asks_for_the_same_runs(capsys):
    run(preset="demo", sizes=np.array([3, 5]), exponent=0.1, cap=7, label="two words", draw=False)
    manifest = json.loads(Path("out/experiment.json").read_text())
    arguments = manifest["command"].removeprefix("tbounds ")
    counts = strict_json(tbounds(capsys, f"{arguments} --out out --dry-run --json")[1])
    assert (counts["stored"], counts["to_do"], counts["settings"]) == (4, 0, manifest["settings"])


def test_runs_are_stacked_within_the_cap_and_only_the_missing_ones_train(toy):
    run(sizes=2, seeds=6)
    assert toy.BATCHES == [[(2, 0), (2, 1), (2, 2)], [(2, 3), (2, 4), (2, 5)]]
    toy.BATCHES.clear()
    run(sizes=[2], seeds=7, exponent=1.0, draw=False)
    assert toy.BATCHES == [[(2, 6)]]
    assert not Path("out/decay.png").exists(), "a figure of the earlier settings would mislead"


def test_a_member_that_spoils_its_stack_fails_alone(toy, capsys):
    toy.BROKEN_SIZES.add(4)
    status, out, err = tbounds(capsys, "run toy-decay --out out --jobs 1 --set sizes=2,4,13")
    assert status == 1 and "3 ok, 2 diverged, 1 failed" in out
    assert "warning: 1 of 6 runs of toy-decay failed" in err and "Traceback" not in err
    assert json.loads(Path("out/summary.json").read_text())["rows"] == 5
    page = unescape(Path("out/report.html").read_text())
    assert "1 of 6 runs failed" in page and "out of <memory>" in page and "2 of 6 runs diverged" in page
    status, _, err = tbounds(capsys, "run toy-decay --out out --jobs 1 --set sizes=4 --set seeds=1")
    assert status == 2 and "every run of toy-decay failed" in err


def test_a_report_needs_only_the_table_and_the_manifest(toy):
    first = run(sizes=[2, 13])
    Path("copy").mkdir()
    for name in ("results.csv", "experiment.json"):
        shutil.copy(f"out/{name}", "copy")
    toy.BATCHES.clear()
    again = empirical.report("copy")
    pd.testing.assert_frame_equal(again.table, first.table)
    assert again.report.read_bytes() == first.report.read_bytes() and not toy.BATCHES


def test_a_report_on_an_unfinished_folder_says_so():
    run()
    Path("out/results.csv").unlink()
    next(Path("out/runs").iterdir()).unlink()
    with pytest.warns(UserWarning, match="1 of 6 runs"):
        assert "1 of 6 runs are missing" in empirical.report("out").report.read_text()


def test_a_report_on_a_users_own_sweep():
    grid = {"kind": ["$a_{", "<i>"], "n": [1, 10], "shape": [[1, 2]]}
    empirical.sweep(lambda kind, n, shape, seed: {"$loss": n + seed}, grid=grid, seeds=3, out="own", jobs=1)
    done = empirical.report("own")
    assert done.summary["means"][1] == {"kind": "$a_{", "n": 10, "seeds": 3, "$loss": 11, "$loss sd": 1}
    assert done.figures["overview"].exists() and "<i>" not in done.report.read_text()


def test_a_seed_without_a_number_blanks_the_mean():
    empirical.sweep(lambda seed: {"a": seed, "b": seed or np.inf}, grid={}, seeds=3, out="own", jobs=1)
    assert empirical.report("own").summary["means"] == [
        {"seeds": 3, "a": 1, "a sd": 1, "b": None, "b sd": None}
    ]


def test_the_demo_gathers_its_experiments_and_prints_a_line_for_each(monkeypatch, capsys):
    monkeypatch.setattr("empirical.experiments.runner.running.DEMO_EXPERIMENTS", ["toy-decay"])
    status, out, _ = tbounds(capsys, "demo --jobs 1")
    assert (
        status == 0 and out == f"toy-decay: error falls as a power\nReport: {Path('runs/demo/report.html')}\n"
    )
    assert json.loads(Path("runs/demo/toy-decay/summary.json").read_text())["rows"] == 4
    page = Path("runs/demo/report.html").read_text()
    assert page.count("<img") == 1
    assert tbounds(capsys, "report runs/demo")[1] == out
    assert Path("runs/demo/report.html").read_text() == page


def test_a_dry_run_counts_and_writes_nothing(capsys):
    assert "6 of 6 runs to do" in tbounds(capsys, "run toy-decay --dry-run")[1]
    assert not list(Path().iterdir())
    run(seeds=1)
    assert experiments.dry_run("toy-decay", out="out", seeds=3)["to_do"] == 6


def test_a_dry_run_scales_the_time_from_the_folder_or_else_from_the_kept_run(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(pace, "PACES", tmp_path / "paces.json")
    pace.PACES.write_text(json.dumps({"toy-decay": {"seconds_per_cost": 100, "hardware": "an abacus"}}))
    said = tbounds(capsys, "run toy-decay --dry-run --jobs 3")[1]
    assert "Roughly 3.3 min with --jobs 3 (10 min of processor time), scaled from runs on an abacus" in said
    run(seeds=1)
    spent = sum(json.loads(path.read_text())["cpu_seconds"] for path in Path("out/runs").glob("*.json"))
    counts = experiments.dry_run("toy-decay", out="out", seeds=3)
    assert counts["cpu_seconds"] == pytest.approx(2 * spent) and counts["timed_on"] != "an abacus"


def test_the_list_names_experiments_and_their_settings(capsys):
    assert re.search(r"toy-decay +Does the error fall\?", tbounds(capsys, "run --list")[1])
    settings = tbounds(capsys, "run toy-decay --list")[1]
    assert re.search(r"sizes +2,4,8", settings) and "--preset demo: sizes=2,4" in settings


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("sizes=3", [3]),
        ("'sizes=[1, 2e1]'", [1, 20]),
        ("sizes=1_000,2,", [1000, 2]),
        ("exponent=2", 2.0),
        ("cap=None", None),
        ("cap=5", 5),
        ("draw=False", False),
        ("label=12", "12"),
    ],
)
def test_a_setting_takes_the_type_of_its_field(capsys, text, value):
    out = tbounds(capsys, f"run toy-decay --dry-run --json --set {text}")[1]
    assert repr(strict_json(out)["settings"][text.strip("'").partition("=")[0]]) == repr(value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run", "name an experiment"),
        ("run toy-decai", "did you mean 'toy-decay'"),
        ("run toy-decay --set exponant=2", "did you mean 'exponent'"),
        ("run toy-decay --set jobs=2", "unknown setting"),
        ("run toy-decay --preset dmeo", "did you mean 'demo'"),
        ("run toy-decay --set exponent", "KEY=VALUE"),
        ("run toy-decay --set exponent=nan", "exponent must be a finite number"),
        ("run toy-decay --set exponent=-1", "exponent must be positive"),
        ("run toy-decay --set sizes=2.5", "sizes must be a whole number"),
        ("run toy-decay --set sizes=1e999", "sizes must be a whole number"),
        ("run toy-decay --set draw=maybe", "draw must be true or false"),
        ("run toy-decay --set sizes=1 --set sizes=2", "sizes=1,2"),
        ("run toy-decay --set seeds=0", "seeds must be from 1 to 10,000, not"),
        ("run toy-decay --set seeds=1e12", "seeds must be from 1 to 10,000"),
        ("run toy-decay --jobs 0", "jobs must be"),
        ("run toy-decay --device gpu", "cpu, cuda or cuda:INDEX"),
        ("run toy-decay --device cuda:99", "not available"),
        ("run missing.toml", "cannot read missing.toml"),
        ("report nowhere", "does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(capsys, line, cause):
    status, out, err = tbounds(capsys, line)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
    assert not list(Path().iterdir())


def test_a_folder_of_other_results_is_not_overwritten():
    empirical.sweep(lambda seed: 1, grid={}, out="out", jobs=1)
    with pytest.raises(InputError, match="holds the results of '<lambda>'"):
        run()


TOML = 'experiment = "toy-decay"\npreset = "tiny"\nexponent = 3\n\n[settings]\nsizes = [2, 4]\nlabel = "é"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_toml_file_sits_between_its_preset_and_the_command_line(capsys, encoding):
    Path("mine.toml").write_text(TOML, encoding, newline="\r\n")
    counts = strict_json(tbounds(capsys, "run mine.toml --set sizes=8 --dry-run --json")[1])
    assert {"sizes": [8], "exponent": 3, "seeds": 1, "label": "é"}.items() <= counts["settings"].items()
    assert Path(counts["out"]) == Path("runs/mine")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TOML.replace("sizes", "size").encode(), "did you mean 'sizes'"),
        (TOML.replace("= 3", "= true").encode(), "exponent must be"),
        (TOML.replace("= 3", "= 1,5").encode(), "not valid TOML.*line 3"),
        (TOML.encode() + b"exponent = 2", "sets exponent twice"),
        (b"", "must name its experiment"),
        (b"experiment = 3", "must be text"),
        (b"a = " + b"[" * 5000, "nested too deeply"),
        (b"a" + b".a" * 5000 + b" = 1", "nested too deeply"),
        (b"#" * 10**6, "larger than the limit"),
    ],
    ids=range(9),
)
def test_a_bad_toml_file_is_refused_with_the_cause(content, cause):
    Path("bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        empirical.run("bad.toml")


def test_the_docs_keep_a_table_and_redraw_from_it(tmp_path):
    docs = tmp_path / "docs"
    run(exponent=2)
    redraw.redraw(redraw.keep(Path("out"), docs), docs)
    assert [path.name for path in (docs / "figures").iterdir()] == ["decay.png"]
    (kept,) = redraw.kept_results(docs)
    assert kept.command == "tbounds run toy-decay --set exponent=2.0"
    assert kept.captions == {"decay.png": "Error against size."} and kept.findings[0]["measured"] == 0.25
