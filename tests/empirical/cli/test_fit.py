"""`tbounds fit`, as a user calls it."""

import json

import numpy as np
import pytest
from scipy.special import zeta

from empirical.cli import main
from empirical.figures import style
from tests.empirical.fitting.curves import runs

TABLE = runs(lambda m: zeta(3, m + 1) + 1e-5, sizes=2 ** np.arange(6), seeds=3, noise=0.01)
COMMAND = ["fit", "runs.csv", "--x", "n", "--y", "loss"]


@pytest.fixture(autouse=True)
def in_a_folder_with_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("runs.csv", index=False)


def test_json_has_the_fit_and_what_was_asked_of_it(capsys):
    asked = "--form pod --error mse --predict 64 --target 1e-3 --bound approximation.pod_tail --set alpha=1"
    assert main([*COMMAND, *asked.split(), "--set", "C=1", "--json"]) == 0
    (fit,) = json.loads(capsys.readouterr().out)["fits"]
    assert (fit["form"], fit["reliable"], fit["warnings"]) == ("pod", True, [])
    assert fit["alpha_interval"][0] < 1.5 < fit["alpha_interval"][1]
    assert fit["exponent_interval"][0] < 2 < fit["exponent_interval"][1]
    assert fit["predictions"][0]["value"] == pytest.approx(zeta(3, 65) + 1e-5, rel=0.1)
    assert fit["needed"]["size"] == 22
    assert (fit["theory"]["verdict"], fit["theory"]["contradicts"]) == ("faster", False)


def test_groups_and_an_unreachable_target(capsys):
    assert (
        main([*COMMAND, "--by", "seed", "--where", "seed<2", "--floor", "1e-5", "--target", "0", "--json"])
        == 0
    )
    fits = json.loads(capsys.readouterr().out)["fits"]
    assert [fit["group"] for fit in fits] == [{"seed": 0}, {"seed": 1}]
    assert "out of reach" in fits[0]["needed"]["note"]


def test_a_forecast_is_printed_and_drawn_for_each_group(tmp_path, capsys, monkeypatch):
    drawn = []
    monkeypatch.setattr(style, "save_as", lambda figure, *_, **__: drawn.append(figure))
    asked = "--by seed --where seed<2 --forecast 64 --forecast 1e4 --plot fit.png"
    assert main([*COMMAND, *asked.split(), "--json"]) == 0
    forecasts = [fit["forecast"] for fit in json.loads(capsys.readouterr().out)["fits"]]
    for ahead, bars in zip(forecasts, drawn[0].axes[0].containers, strict=True):
        assert ahead["low"][0] < zeta(3, 65) + 1e-5 < ahead["high"][0]
        assert "far beyond the data" in ahead["warnings"][0]
        assert list(bars[0].get_ydata()) == ahead["value"]
    assert main([*COMMAND, "--forecast", "64"]) == 0
    assert "forecast   at 64: " in capsys.readouterr().out


def test_users_text_stays_text(tmp_path, capsys):
    TABLE.rename(columns={"n": "$x_{", "loss": "<b>"}).assign(g="\x1b[31m$a$").to_csv("odd.csv", index=False)
    outputs = ["--plot", "fit.v2.svg", "--report", "fit.html"]
    assert main(["fit", "odd.csv", "--x", "$x_{", "--y", "<b>", "--by", "g", *outputs]) == 0
    assert capsys.readouterr().out.startswith(r"<b> against $x_{ for g = \x1b[31m$a$")
    page = (tmp_path / "fit.html").read_text()
    assert "&lt;b&gt; against $x_{" in page
    assert "<b>" not in page
    # Mathematics would be set in italics.
    assert "Oblique" not in (tmp_path / "fit.v2.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--seed-column", "sede"], "unknown column 'sede'"),
        (["--plot", "fit.bmp"], "--plot must end in"),
        (["--predict", "1,2"], "one number per --x"),
        (["--predict", "-1"], "must be positive"),
        (["--set", "C=1"], "--set goes with --bound"),
        (["absent.csv"], "cannot read absent.csv"),
    ],
)
def test_bad_input_exits_with_one_line(capsys, arguments, cause):
    assert main([*COMMAND, *arguments]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert cause in printed.err
