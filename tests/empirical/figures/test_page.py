"""Figures at the size of a page, drawn from the tables that the docs keep."""

import json
import shutil
from pathlib import Path

import matplotlib
import pytest
from matplotlib.figure import Figure

import empirical
from bounds import InputError
from empirical.cli import main
from empirical.experiments.runner.registry import all_experiments
from empirical.figures.page import panels_of
from tests.empirical.figures.legibility import faults

KEPT = Path(__file__).parents[3] / "docs" / "results"
PLOTS = [(name, plot.name) for name, experiment in all_experiments().items() for plot in experiment.plots]


@pytest.mark.verify
@pytest.mark.parametrize(("experiment", "figure"), PLOTS)
def test_every_figure_is_legible_whole_and_by_panel(experiment, figure):
    whole = empirical.draw(KEPT / experiment, figure, width=5.5)
    assert whole.get_figwidth() == 5.5 and whole.get_figheight() < 9
    assert faults(whole) == []
    for panel in range(1, len(panels_of(whole)) + 1):
        assert faults(empirical.draw(KEPT / experiment, figure, panel=panel, width="3.25in")) == []


def test_a_crowded_figure_is_legible_whole_and_by_panel():
    assert faults(empirical.draw(KEPT / "qstr-separation", width=5.5)) == []
    alone = empirical.draw(KEPT / "qstr-separation", panel=2, width="8.255cm")
    assert alone.get_figwidth() == pytest.approx(3.25) and len(alone.axes) == 1
    assert faults(alone) == []


def test_the_check_sees_each_kind_of_fault():
    figure = Figure(figsize=(2, 2))
    figure.text(0.1, 0.9, "tiny", fontsize=5)
    figure.text(0.9, 0.1, "past the edge")
    figure.text(0.1, 0.5, "one")
    figure.text(0.12, 0.5, "two", rotation=30)
    assert faults(figure) == ["small: 'tiny'", "clipped: 'past the edge'", "overlap: 'one' and 'two'"]


def test_sizes_follow_rcparams_unless_they_are_given():
    with matplotlib.rc_context({"figure.figsize": (4.0, 2.0), "font.size": 9, "xtick.labelsize": 6.5}):
        before = dict(matplotlib.rcParams)
        styled = empirical.draw(KEPT / "qstr-sparsity")
        given = empirical.draw(KEPT / "qstr-sparsity", width=3, font_size=7)
        assert dict(matplotlib.rcParams) == before
    assert (styled.get_figwidth(), styled.axes[0].xaxis.label.get_fontsize()) == (4, 9)
    assert styled.axes[0].get_xticklabels()[0].get_fontsize() == 6.5
    assert (given.get_figwidth(), given.axes[0].xaxis.label.get_fontsize()) == (3, 7)


def test_report_writes_the_width_and_format_asked_for(tmp_path, capsys):
    folder = shutil.copytree(KEPT / "qstr-sparsity", tmp_path / "run")
    main(["report", str(folder), "--width", "3.25in", "--font-size", "8", "--panels", "--json"])
    assert json.loads(capsys.readouterr().out)
    for name in ("qstr-sparsity.pdf", "qstr-sparsity-1.pdf"):
        pdf = (folder / name).read_bytes()
        assert b"/MediaBox [ 0 0 234 " in pdf and b"/FontFile2" in pdf and b"/Type3" not in pdf
    done = empirical.report(folder, width="234pt", format="svg")
    assert "<svg" in (folder / "qstr-sparsity.svg").read_text(encoding="utf-8")
    assert done._repr_html_().count("<tr>") == len(done.summary["findings"]) + 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"width": "wide"}, "such as 3.25in"),
        ({"width": 1.2, "font_size": 12}, "needs a width of at least"),
        ({"font_size": 0}, "from 4 to 40 points"),
        ({"panel": 2}, "panel must be a whole number from 1 to 1"),
        ({"figure": "qstr-sparse"}, "qstr-sparsity"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        empirical.draw(KEPT / "qstr-sparsity", **arguments)
