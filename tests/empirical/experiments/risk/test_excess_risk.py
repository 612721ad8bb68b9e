"""`excess-risk`: the measurement lies on its prediction, and between its bounds.

The prior, the panels' noise and the rule for doubt were set on seeds below 300, far from those of the checks.
"""

import math
from pathlib import Path

import pytest

import empirical
from empirical.experiments.risk.excess_risk import EXPERIMENT, Settings
from empirical.experiments.runner.reporting import Analysis
from empirical.store.folder import read_results

KEPT = Path(__file__).parents[4] / "docs" / "results" / "excess-risk"
NO_PANELS = {"ranks": (), "heads": (), "layers": (), "lengths": ()}
ADDED_IN_VERSION_2 = ["prior_scale", "predicted", "predicted_gap", "doubtful", "lower", "lower_error"]


def agree(predicted, measured):
    return 1 / 1.5 < predicted / measured < 1.5


def assert_theory_lands(summary):
    large = [point for point in summary["points"] if point["n"] >= 4096]
    for point in large:
        measured = point["measured"]
        assert agree(point["predicted"], measured) and agree(point["predicted_gap"], point["mean_gap"])
        assert measured / 5 < point["lower"] < measured < point["best_bound"] < 400 * measured
        assert point["lower_error"] < 0.05 * point["lower"]
        assert point["train_excess"] <= 0 and point["best_bound"] < point["bound"]
    assert large[-1]["n"] == 65536 and large[-1]["best_bound"] < large[-1]["best_constant"]
    assert all(0 < point["measured"] <= point["bound"] for point in summary["gap_points"])


def assert_panels_agree(summary):
    points = [point for panel in ("rank", "H", "L", "N") for point in summary[f"points_by_{panel}"]]
    sound = [point for point in points if not point["doubtful"]]
    assert len(sound) >= 0.75 * len(points)
    assert all(agree(point["predicted"], point["measured"]) for point in sound)
    assert all(point["measured"] < point["best_bound"] < point["bound"] for point in points)
    assert len({point["best_bound"] for point in summary["points_by_N"] if point["train_excess"] <= 0}) == 1


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return empirical.run("excess-risk", preset="tiny", out=tmp_path_factory.mktemp("tiny"), jobs=1)


def test_the_kept_table_supports_what_the_docs_say():
    summary = Analysis.of(read_results(KEPT)).summary
    assert_theory_lands(summary)
    assert_panels_agree(summary)
    assert summary["slope"] == pytest.approx(-1, abs=0.1)
    # A 4 × 4 matrix of rank 2 has 12 free parameters, V has 16 and w has 4.
    assert summary["points"][0]["parameter_count"] == pytest.approx(0.5**2 * 32 / 256, rel=1e-3)
    assert "5 of 15" in [row["measured"] for row in summary["findings"]]


@pytest.mark.verify
@pytest.mark.parametrize("seed", [710_000, 720_000])
def test_theory_lands_on_other_teachers(verify_runs, seed):
    settings = {"n": (4096, 16384, 65536), "starts": 2, "seeds": 8, "teacher_seed": seed, "first_seed": seed}
    out = verify_runs / f"excess-risk-{seed}"
    assert_theory_lands(empirical.run("excess-risk", out=out, jobs=1, **settings, **NO_PANELS).summary)


@pytest.mark.verify
def test_the_panels_agree_on_other_teachers(verify_runs):
    panels = {"ranks": (1, 4), "heads": (2, 4), "layers": (1, 2), "lengths": (4, 64)}
    settings = {"n": 256, "seeds": 1, "teacher_seed": 730_000, "first_seed": 730_000, **panels}
    assert_panels_agree(
        empirical.run("excess-risk", out=verify_runs / "excess-risk-panels", jobs=1, **settings).summary
    )


def test_the_causes_multiply_to_the_ratio(tiny):
    for point in tiny.summary["points"]:
        split = point["split"]
        assert math.prod(split.values()) == pytest.approx(point["best_bound"] / point["measured"])
        # At D = 2 and σ = 1/2, k is at least 4/(1 − e⁻²). The class has 10 weights, of which 9 are free.
        assert 16 / (1 - math.exp(-2)) <= split["constant"] < 22
        dimension = split["unused_dimensions"] * point["predicted"] * point["n"] / 0.25
        assert dimension == pytest.approx(9, abs=0.01)


def test_a_student_that_trains_badly_raises_the_bounds_and_is_doubted(tiny):
    good, bad = (
        EXPERIMENT.summarise(tiny.table.assign(train_excess=x, doubtful=False), Settings())["points"][0]
        for x in (-1, 0.5)
    )
    assert bad["bound"] == pytest.approx(good["bound"] + 2)
    assert bad["best_bound"] > good["best_bound"] + 0.5
    assert (good["doubtful"], bad["doubtful"]) == (False, True)


@pytest.mark.parametrize(
    ("missing", "curves"),
    [
        ([], {"upper", "predicting", "trained", "prediction", "counting", "lower"}),
        (ADDED_IN_VERSION_2[1:], {"upper", "predicting", "trained"}),
        (ADDED_IN_VERSION_2, {"offset", "predicting", "trained"}),
    ],
    ids=["today", "too large for a spectrum", "version 1"],
)
def test_it_draws_the_curves_that_the_table_allows(tiny, missing, curves):
    table, settings = tiny.table.drop(columns=missing), Settings(**EXPERIMENT.presets["tiny"])
    summary = EXPERIMENT.summarise(table, settings)
    figure = EXPERIMENT.plots[0].draw(table, settings, summary)
    assert {label.split()[0].strip(",") for label in figure.axes[0].get_legend_handles_labels()[1]} == curves
    assert ("lower" in summary["points"][0]) == (len(figure.axes) == 2) == (not missing)
