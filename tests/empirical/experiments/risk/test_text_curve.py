"""`text-curve`: what its kept table shows, and the settings that it refuses."""

from pathlib import Path

import pytest

import bounds
import empirical
from empirical.experiments.runner.reporting import Analysis
from empirical.store.folder import read_results

KEPT = Path(__file__).parents[4] / "docs" / "results" / "text-curve"


def test_the_kept_curves_lie_on_their_prediction_and_under_their_bounds():
    models = Analysis.of(read_results(KEPT)).summary["points_by_width"]
    assert len(models) == 2
    for points in models.values():
        for point in points:
            assert point["test_loss"] < point["guarantee"] < 1.05 * point["test_loss"]
            assert 0 < point["excess_risk"] < 10 ** point["excess_log10_bound"]
            assert point["count"] == pytest.approx(point["parameters"] / (2 * point["n"] * point["N"]))
        ahead = [point for point in points if point["n"] > point["teacher_n"]]
        assert [point["n"] / point["teacher_n"] for point in ahead] == [2, 6]
        assert all(abs(point["predicted"] - point["test_loss"]) < 0.05 for point in ahead)


@pytest.mark.parametrize(
    ("settings", "words"), [({"n": 900_000}, "n must be from"), ({"H": 3}, "H must divide")]
)
def test_bad_settings_are_refused(tmp_path, settings, words):
    with pytest.raises(bounds.InputError, match=words):
        empirical.run("text-curve", out=tmp_path, **settings)
