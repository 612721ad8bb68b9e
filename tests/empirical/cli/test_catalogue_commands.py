import json

import pytest

import bounds
from empirical.cli import main

TAIL = "approximation.pod_tail"


@pytest.fixture
def as_json(capsys):
    def call(command):
        assert main([*command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return call


def test_list_and_show_cover_the_catalogue(as_json):
    names = [entry["name"] for entry in as_json("list")]
    assert names == [bound.name for bound in bounds.catalogue()]
    assert [as_json(f"show {name}")["name"] for name in names] == names


def test_the_help_cuts_no_summary_short(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert main(["--help"]) == 0
    commands = capsys.readouterr().out.partition("Commands:")[2]
    assert "audit" in commands
    assert "..." not in commands


def test_show_latex_prints_only_latex(capsys):
    assert main(["show", TAIL, "--latex"]) == 0
    assert capsys.readouterr().out.strip() == bounds.get(TAIL).latex()


def test_logs_keeps_the_logarithms_of_orders(as_json):
    assert as_json("show risk.offset_rank --order n,d --logs train_excess=0")["order"] == "O(d^2·ln(n)/n)"
    (row,) = as_json("compare covering.matrix_ball --order eps --logs")
    assert (row["order"], row["value"]) == ("O(ln(1/eps))", None)


def test_eval(as_json):
    answer = as_json(f"eval {TAIL} alpha=1 m_h=8,1e400 C=1/2")
    assert answer["value"] == [pytest.approx(0.0293780, rel=1e-6), None]
    assert answer["log10"][1] == pytest.approx(-400.60206)
    assert {"vacuous", "terms", "chosen"} <= answer.keys()


def test_the_log_of_zero_is_null(as_json):
    answer = as_json(f"eval {TAIL}_finite alpha=1 m_h=8 C=1 target_rank=6")
    assert (answer["value"], answer["log10"]) == (0, None)


def test_solve(as_json):
    assert as_json(f"solve {TAIL} --for m_h --target 0.01 alpha=1 C=0.5")["m_h"] == 25
    far = as_json(f"solve {TAIL} --for m_h --target 1e-500 alpha=1 C=1")
    assert (far["m_h"], far["log10"]) == (None, pytest.approx(500))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"eval {TAIL} alpha=0.5 m_h=8 C=1", "alpha = 0.5"),
        (f"eval {TAIL} alpha=1 m_h=0 C=1", "m_h = 0"),
        (f"eval {TAIL} alpah=1 m_h=8 C=1", "did you mean 'alpha'"),
        (f"eval {TAIL} alpha=1 m_h=8", "needs C"),
        (f"eval {TAIL} alpha=1 alpha=2", "given twice"),
        (f"eval {TAIL} alpha 1", "KEY=VALUE"),
        (f"eval {TAIL} alpha=1 m_h=8 C=0,5", "ambiguous"),
        (f"eval {TAIL} alpha=1 m_h=1,000 C=1", "ambiguous"),
        (f"eval {TAIL} alpha=print(1) m_h=8 C=1", "must be a number"),
        (f"eval {TAIL} alpha=nan m_h=8 C=1", "must be finite"),
        ("eval pod_tail", f"did you mean '{TAIL}'"),
        ("eval pod_tial", f"did you mean '{TAIL}'"),
        (f"solve {TAIL} --target 1", "--for"),
        (f"solve {TAIL} --for m_h --target 1 alpha=1,2 C=1", "one value"),
        ("evaluate", "No such command"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(command, cause, capsys):
    assert main([*command.split(), "--json"]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert cause in printed.err
    assert printed.err.count("\n") == 1


def test_list_filters(as_json):
    names = [entry["name"] for entry in as_json("list --family covering --quantity entropy --word schatten")]
    assert names == ["covering.matrix_schatten"]


def test_list_keeps_the_case_of_a_symbol(capsys):
    assert main(["list", "--word", "multi_layer"]) == 0
    titles = capsys.readouterr().out.splitlines()[1:]
    assert len(titles) >= 4 and all("L layers" in title for title in titles)


def test_show_gives_the_order(as_json, capsys):
    command = "show risk.offset_rank --order n,H,rank"
    assert as_json(command)["order"] == "Õ(H·rank/n + train_excess)"
    assert main([*command.split(), "train_excess=0", "--latex"]) == 0
    assert capsys.readouterr().out.strip() == r"\tilde O\left(\frac{H r}{n}\right)"
    assert main(["show", "separation.head_floor", "--order", "H,q"]) == 2
    assert "can cancel" in capsys.readouterr().err


def test_compare(as_json, capsys, tmp_path):
    names = "covering.matrix_ball published.trauger_tewari_entrywise"
    command = f"compare {names} d=1,4 rows=1 B_W=1 B_11=1 B_x=1 eps=2"
    ours, theirs = as_json(command)
    assert ours["value"] == pytest.approx([0.693147, 2.772589]) and ours["claim"] is None
    assert "Lemma 3.6" in theirs["claim"]
    assert main([*command.split(), "--latex", "--bibtex", "--plot", str(tmp_path / "both.pdf")]) == 0
    printed = capsys.readouterr().out
    assert r"\toprule" in printed and "@inproceedings{trauger" in printed
    assert (tmp_path / "both.pdf").read_bytes().startswith(b"%PDF")
