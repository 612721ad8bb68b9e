"""Forecasts of the next sizes."""

import json

import numpy as np
import pandas as pd
import pytest

import bounds
import empirical
from tests.empirical.fitting import form_coverage
from tests.empirical.fitting.curves import broken, floored, runs


def forecast(table, at, **options):
    return empirical.forecast(table, **{"x": "n", "y": "loss", "at": at, **options})


@pytest.mark.parametrize(
    "curve", [floored, lambda n: n**-1.5, lambda n: 3 * n**2, lambda n: -1 - 5 * n**-0.5, np.ones_like]
)
def test_an_exact_power_law_is_continued_exactly(curve):
    at = np.array([[700.0, 2048]])
    ahead = forecast(runs(curve), at)
    np.testing.assert_allclose([ahead.value, ahead.low, ahead.high], [curve(at)] * 3, rtol=1e-5)
    assert ahead.warnings == []


def test_the_latest_slope_is_followed_where_a_fit_to_the_whole_curve_is_not():
    curve = broken(0.1, 0.7)
    table = runs(curve, sizes=np.geomspace(4, 4096, 40), noise=0.005)
    ahead, whole = forecast(table, 8192), empirical.fit(table, x="n", y="loss", advice=False)
    assert ahead.low < curve(8192) < ahead.high
    assert abs(np.log(ahead.value / curve(8192))) < abs(np.log(whole.predict(8192) / curve(8192))) / 3


def test_the_interval_widens_with_the_distance_and_with_the_curves_own_surprises():
    calm, rough = (forecast(runs(floored, noise=noise), [600, 2000]) for noise in (0.003, 0.03))
    calm, rough = (np.log(ahead.high / ahead.low) for ahead in (calm, rough))
    assert calm[0] < calm[1] < rough[1] / 3


def test_the_interval_is_for_a_single_run_of_a_long_log():
    steps = np.arange(1, 20_001)
    table = runs(floored, sizes=steps, noise=0.05)
    seen, later = table[table.n <= 10_000], table[table.n > 10_000]
    ahead = forecast(seen, later.n)
    assert 0.93 < later.loss.between(ahead.low, ahead.high).mean() < 0.995


@pytest.mark.parametrize(
    ("name", "values", "options", "ends"),
    [
        ("accuracy", [0.1, 0.2, 0.35, 0.5, 0.7, 0.9], {}, (0, 1)),
        ("accuracy", [0.5, 0.8, 0.95, 0.99, 1, 1], {}, (0, 1)),
        ("val_acc", [50, 60, 70, 80, 90, 97], {}, (0, 100)),
        ("score", [0.5, 0.6, 0.7, 0.8, 0.9, 0.97], {"floor": 1}, (0, 1)),
        ("eval/precision_at_5", [0.5, 0.6, 0.7, 0.8, 0.9, 0.97], {}, (0, 1)),
        ("reward", [-5, -2, 1, 4, 7, 9], {"floor": 10}, (-np.inf, 10)),
        ("loss", [9, 7, 5.5, 4, 3, 2.1], {"floor": 2}, (2, np.inf)),
        ("errors", [40, 22, 9, 3, 1, 0], {}, (0, np.inf)),
    ],
)
def test_it_stays_within_the_known_range(name, values, options, ends):
    ahead = forecast({"n": 2 ** np.arange(6), name: values}, [64, 1e3, 1e30], y=name, **options)
    assert ahead.range == ends
    assert (np.diff([[ends[0]] * 3, ahead.low, ahead.value, ahead.high, [ends[1]] * 3], axis=0) >= 0).all()
    assert (ahead.value[1] - values[-2]) * (values[-1] - values[0]) >= 0


def test_a_small_cost_that_grows_is_not_taken_for_a_proportion():
    assert forecast(runs(lambda n: n / 1000), 2000).value == pytest.approx(2)


@pytest.mark.parametrize(
    ("sizes", "at", "words"),
    [
        (8, 1e5, "far beyond the data"),
        (8, 100, "interpolated"),
        (4, 64, "only 1 forecast"),
        (2, 64, "too few"),
    ],
)
def test_warnings(sizes, at, words):
    assert words in str(forecast(runs(floored, sizes=2 ** np.arange(2, 2 + sizes)), at))


def test_three_sizes_give_no_interval_but_the_range():
    ahead = forecast(runs(floored, sizes=np.array([4, 8, 16])), 32)
    assert (ahead.low, ahead.high, ahead.backtests) == (0, np.inf, 0)
    assert json.loads(json.dumps(ahead.to_dict(), allow_nan=False))["high"] is None


def test_groups_conditions_copies_and_failed_runs():
    parts = [runs(lambda n, p=p: n**-p, seeds=3).assign(model=f"<{p}>", status="ok") for p in (0.5, 1.0)]
    table = pd.concat([*parts, parts[0], parts[0].assign(loss=9.0, status="failed")])
    ahead = forecast(table, 1024, by="model")
    assert {name: one.value for name, one in ahead.items()} == pytest.approx(
        {"<0.5>": 1 / 32, "<1.0>": 1 / 1024}
    )
    assert "model = &lt;0.5&gt;" in ahead._repr_html_()
    assert forecast(table, 1024, where={"model": "<1.0>"}).value == pytest.approx(1 / 1024)
    with pytest.raises(bounds.InputError, match=r"not repeats.*'model'"):
        forecast(table.drop(columns="seed").assign(trial=range(len(table))), 1024)


@pytest.mark.parametrize("name", ["mixed_precision_time", "steps_to_accuracy", "recall_seconds"])
def test_a_word_inside_a_name_sets_no_limit(name):
    assert forecast({"n": [1, 2, 4, 8, 16], name: [5, 10, 20, 40, 80]}, 64, y=name).value == pytest.approx(
        320
    )


def test_a_curve_that_may_be_a_proportion_is_neither_capped_nor_carried_past_one():
    table = runs(lambda n: np.log(n) / 6.5)
    with pytest.raises(bounds.InputError, match="if it is a proportion"):
        forecast(table, 2048)
    assert forecast(table, 2048, floor=np.inf).value == pytest.approx(np.log(2048) / 6.5, rel=0.06)


def test_tied_scores_keep_their_weight():
    table = runs(lambda n: 0.95 - 0.5 * n**-0.5, seeds=5).round(2)
    table.loc[table.seed == 4, "loss"] -= 0.1
    assert forecast(table.drop(columns="seed"), 1024).value == forecast(table, 1024).value


def test_the_interval_of_a_bent_curve_holds_a_share_of_the_forecast_change():
    table = runs(broken(0.1, 0.7, knot=8), sizes=np.geomspace(4, 4096, 40))
    ahead = forecast(table, 8192)
    assert np.log(ahead.high / ahead.value) >= 0.4 * np.log(table.loss.min() / ahead.value)


def test_lower_limits_are_refused():
    with pytest.raises(bounds.InputError, match="lower limits"):
        forecast(runs(floored).eval("reached = n < 500"), 1024)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": []}, "1 to 1000000 sizes"),
        ({"at": -1}, "positive and finite"),
        ({"at": "soon"}, "at must be a number"),
        ({"at": 2}, "below all the measured"),
        ({"floor": 5}, "floor must lie below"),
        ({"floor": (0, 1)}, "must be a finite number"),
        ({"x": ["n", "seed"]}, "one column of sizes"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(bounds.InputError, match=message):
        forecast(runs(floored), **{"at": 1024, **options})


@pytest.mark.verify
def test_forecasts_of_bent_curves_beat_the_last_value_and_their_intervals_hold():
    results = form_coverage.forecast_study()
    assert (results.error < results["last value"]).all()
    assert results.coverage.min() >= 0.85
    assert results["half-width"].mean() <= 0.12
