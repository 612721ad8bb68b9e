import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import zeta
from torch import nn

import empirical
from bounds import InputError
from empirical.estimation.alpha.controls import MORE_STEPS, RETRY, SWEEP, WIDER_FF
from empirical.estimation.alpha.default_model import DefaultModels
from empirical.estimation.alpha.result import judge
from empirical.figures import style
from empirical.sweeps.job import Job

WIDTHS = np.array([1, 2, 4, 8, 16, 32])
IDEAL = 0.02 * zeta(2 * 1.2, WIDTHS + 1)
X = np.random.default_rng(0).normal(size=(200, 4, 2))
MEANS = X.mean(1, keepdims=True).repeat(4, 1)
QUICK = {"m_h": [1, 2], "m_FF": 12, "seeds": 1, "steps": 3, "rate": 0.005, "progress": False}


def verdict(errors=IDEAL, *, longer=1.0, wider=1.0, overfit=0.0, floor=None):
    """The controls' errors are multiples of the widest model's."""
    rows = [(SWEEP, width, error) for width, error in zip(WIDTHS, errors, strict=True)]
    rows += [(MORE_STEPS, 32, longer * errors[-1]), (WIDER_FF, 32, wider * errors[-1])]
    table = pd.DataFrame(rows, columns=["run", "m_h", "mse"]).assign(seed=0)
    table["train_mse"] = table["mse"] - overfit * errors[-1] * table["m_h"] / 32
    return judge(table, target_rank=None, floor=floor, notes=[])


def test_an_ideal_curve_is_reliable_and_its_interval_allows_for_bias():
    estimate = verdict(longer=0.9, wider=0.9, overfit=0.1)
    assert estimate.reliable
    assert (estimate.alpha, *estimate.alpha_interval) == pytest.approx((1.2, 1.1, 1.3), abs=1e-4)


def test_known_label_noise_is_taken_off():
    estimate = verdict(IDEAL + 0.5, floor=0.5)
    assert (estimate.alpha, estimate.reliable) == (pytest.approx(1.2, abs=1e-3), True)


@pytest.mark.parametrize(
    ("changes", "flag"),
    [
        ({"longer": 0.1}, "limited by training"),
        ({"wider": 0.1}, "limited by the feed-forward width"),
        ({"overfit": 2.0}, "limited by the data"),
        ({"wider": 10.0}, "control failed"),
        ({"wider": np.nan}, "diverged"),
    ],
)
def test_each_control_overrules_a_perfect_fit(changes, flag):
    estimate = verdict(**changes)
    assert estimate.fit.reliable and not estimate.reliable
    assert estimate.flags == [flag]
    assert f"UNRELIABLE: {flag}" in repr(estimate)


@pytest.mark.parametrize(("size", "reliable"), [(1, True), (2, False)])
def test_a_bend_counts_only_beyond_what_the_softmax_causes(size, reliable):
    widths = np.array([1, 2, 4, 8, 16, 24])
    errors = zeta(2, widths + 1) * (1 + size * np.array([0, 0, 0.012, -0.036, 0.037, -0.015]))
    rows = [
        (m_h, seed, error * (1 + seed / 1000))
        for m_h, error in zip(widths, errors, strict=True)
        for seed in range(3)
    ]
    table = pd.DataFrame(rows, columns=["m_h", "seed", "mse"]).eval("train_mse = mse").assign(run=SWEEP)
    estimate = judge(table, target_rank=None, floor=None, notes=[])
    assert estimate.fit.flags == ["break in slope"]
    assert estimate.warnings[0].startswith("break in slope")
    assert estimate.reliable == reliable


def test_a_spectrum_that_ends_counts_only_if_it_is_no_power_law():
    def of(spectrum):
        tails = np.array([sum(spectrum[m_h:] ** 2) for m_h in WIDTHS])
        return verdict(tails * (1 + 0.01 * (-1) ** np.arange(len(tails))))

    k = np.arange(1.0, 65)
    ended = of(k**-0.8)
    assert ended.fit.flags == ["spectrum ends"] and ended.warnings[0].startswith("spectrum ends")
    assert ended.reliable and ended.alpha == pytest.approx(0.8, abs=0.03)
    assert not any(of(ratio**k).reliable for ratio in (0.8, 0.9, 0.95, 0.98))


def test_the_training_error_can_be_the_measure_and_overfitting_is_then_a_warning():
    table = verdict().table.assign(mse=1.0)
    assert not judge(table, target_rank=None, floor=None, notes=[]).reliable
    estimate = judge(table, target_rank=None, floor=None, notes=[], measure="train")
    assert (estimate.alpha, estimate.reliable) == (pytest.approx(1.2, abs=1e-4), True)
    assert "describes the training set" in estimate.warnings[-1]
    assert estimate.plot(style.new_figure()[1][0]).get_ylabel() == "training MSE"


def test_a_notebook_shows_a_short_table_in_which_warnings_stay_text():
    html = replace(verdict(longer=0.1), warnings=["<b>"])._repr_html_()
    assert "α = 1.2 (1.1 to 1.3)" in html and "UNRELIABLE: limited by training" in html
    assert "&lt;b&gt;" in html and html.count("<tr") == 2 + len(WIDTHS)


def test_a_stalled_curve_is_not_limited_by_the_head_dimension():
    assert "not limited by m_h" in verdict(np.maximum(IDEAL, IDEAL[2])).flags


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"longer": 0.1}, "limited by training"), ({"overfit": 2.0}, "limited by the data")],
)
def test_an_error_that_rises_with_width_is_blamed_on_its_cause_and_not_on_the_rank(changes, cause):
    flags = verdict(IDEAL[::-1], **changes).flags
    assert flags[:2] == [cause, "error rises with m_h"] and "not limited by m_h" not in flags


def test_curves_of_noise_give_no_alpha_or_a_sane_interval():
    for errors in 1 + 0.01 * np.random.default_rng(0).normal(size=(12, len(WIDTHS))):
        estimate = verdict(errors)
        assert not estimate.reliable
        assert np.isnan([estimate.alpha, *estimate.alpha_interval]).all() or estimate.alpha_interval[1] < 20


def table_of(rows):
    return pd.DataFrame(rows, columns=["run", "m_h", "seed", "mse"]).eval("train_mse = mse")


def test_each_seed_has_its_own_floor():
    floors = {0: 0.002, 1: 0.003, 2: 0.007}
    rows = [
        (SWEEP, m_h, seed, error + floor)
        for seed, floor in floors.items()
        for m_h, error in zip(WIDTHS, IDEAL, strict=True)
    ]
    estimate = judge(table_of(rows), target_rank=None, floor=None, notes=[])
    assert estimate.fit.alpha_interval == pytest.approx((1.2, 1.2), abs=1e-3)
    np.testing.assert_allclose(estimate.curve["measured"], IDEAL + 0.004)


def test_a_retry_replaces_a_failed_width_without_the_gain_of_its_further_training():
    rows = [
        (SWEEP, m_h, 0, 1.0 if m_h == 4 else 0.1 + error) for m_h, error in zip(WIDTHS, IDEAL, strict=True)
    ]
    rows += [(RETRY, 4, 0, 0.07 + IDEAL[2]), (RETRY, 32, 0, 0.07 + IDEAL[-1])]
    estimate = judge(table_of(rows), target_rank=None, floor=None, notes=[])
    np.testing.assert_allclose(estimate.curve["measured"], 0.1 + IDEAL)
    assert estimate.table["mse"].max() == 1
    assert any(warning.startswith("m_h = 4 of seed 0 lost") for warning in estimate.warnings)


@pytest.mark.parametrize(("modes", "said"), [(1, 1), (3, 3), (32, None)])
def test_a_flat_prediction_says_how_many_modes_were_learnt(modes, said):
    squares = np.where(np.arange(32) < modes, np.arange(1.0, 33) ** -2, 1e-9)
    extra = [squares[m_h:].sum() for m_h in range(1, 33)]
    table = table_of([(SWEEP, m_h, 0, 2 + 3 * extra[m_h - 1]) for m_h in WIDTHS])
    table["extra_losses"] = [None] * 5 + [extra]
    estimate = judge(table, target_rank=None, floor=None, notes=[])
    assert estimate.modes == said
    assert any(f"learnt {modes} mode" in warning for warning in estimate.warnings) == bool(said)
    np.testing.assert_allclose(estimate.curve["ratio"][:-1], 3, rtol=1e-4)


def test_when_every_run_diverges_there_is_still_an_answer_and_a_figure():
    estimate = empirical.estimate_alpha(X, X[..., 0], **QUICK | {"rate": 1e30})
    assert json.loads(json.dumps(estimate.to_dict(), allow_nan=False))["alpha"] is None
    assert "diverged" in estimate.flags
    figure, (ax,) = style.new_figure()
    assert estimate.plot(ax).get_title("left").startswith("α is not determined")
    assert style.render(figure, "svg")


@pytest.mark.parametrize(
    ("tokens", "labels"),
    [
        (X, MEANS),
        (X, MEANS[..., 0]),
        (X, MEANS[:, 0]),
        (X, MEANS[:, 0, 0]),
        (X[..., 0] > 0, (X[..., 0] > 0).sum(1)),
    ],
    ids=["vector per position", "number per position", "vector", "number", "booleans"],
)
def test_every_shape_of_label_is_learnt(tokens, labels):
    models = DefaultModels((tokens, labels, None), tokens=False, classes=False, seed=0, independent=True)
    shape = {"m_FF": 12, "H": 1, "L": 1, "channels": 4, "positions": True, "sinusoids": True}
    run = {"m_h": 2, "steps": 200, "batch": 32, "rate": 0.02, "first_seed": 0, "read_at": models.readouts[0]}
    trained = models.train([shape | run | {"seed": seed} for seed in range(4)], Job())
    # In so few steps about a third of the starts stall. A label in the wrong place would stall them all.
    seen, held_out = min(map(models.task.errors, trained))
    assert seen < 0.05 * labels.var()
    assert held_out < 0.25 * labels.var()  # 160 sequences are few enough to overfit


def test_errors_are_in_the_units_of_y_and_blind_to_those_of_x():
    plain = empirical.estimate_alpha(X, X[..., 0], **QUICK).table["mse"]
    scaled = empirical.estimate_alpha(1e9 + 1e3 * X, torch.tensor(1e6 + 10 * X[..., 0]), **QUICK).table["mse"]
    assert scaled.tolist() == pytest.approx((100 * plain).tolist(), rel=1e-3)


def test_a_users_model_gets_its_widths_and_leaves_the_global_generator_alone():
    calls, state = [], torch.get_rng_state()

    def make_model(m_h, m_FF):
        calls.append((m_h, m_FF))
        return nn.Sequential(nn.Linear(2, m_h), nn.Dropout(), nn.Linear(m_h, 1))

    first, again = (empirical.estimate_alpha(X, X[..., 0], make_model=make_model, **QUICK) for _ in range(2))
    assert set(calls) == {(1, 12), (2, 12), (2, 24)}
    assert first.table.equals(again.table)
    assert torch.get_rng_state().equal(state)


def test_integer_tokens_reach_an_embedding_and_an_unchecked_width_is_said():
    tokens = (X[..., 0] > 0).astype("u1")
    estimate = empirical.estimate_alpha(tokens, X[..., 0], make_model=lambda m_h: nn.Embedding(2, 1), **QUICK)
    assert "the feed-forward width was not checked" in estimate.warnings[-2]
    assert "no predicted curve, because no softmax attention ran" in estimate.warnings[-1]
    assert estimate.curve["predicted"].isna().all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"X": X[:, 0, 0]}, "X must have shape"),
        ({"y": X[:100]}, "200 inputs and 100 targets"),
        ({"y": X[:, :3]}, r"y must have shape \(200, 4\)"),
        ({"X": X[:10], "y": X[:10]}, "10 sequences"),
        ({"X": X[:, :1], "y": X[:, :1]}, "N = 1"),
        ({"X": [[[1, 2]], [[3]]] * 100}, "rectangular"),
        ({"X": X.astype(complex)}, "must be numbers"),
        ({"y": np.where(np.arange(200) == 7, np.nan, 1)}, "the targets hold NaN"),
        (
            {"X": np.where(np.arange(200)[:, None] == 7, np.nan, X[..., 0])},
            "in 1 sequences, the first at index 7",
        ),
        ({"train": print}, "needs make_model"),
        ({"y": np.full(200, 0.5)}, "nothing to learn"),
        ({"m_h": [0, 1]}, "m_h must be a whole number"),
        ({"m_h": 4}, "m_h must list from 2"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"rate": 0}, "rate must be a positive"),
        ({"measure": "test"}, "unknown measure 'test'"),
        ({"out": __file__}, "out must be a folder"),
        ({"device": "tpu"}, "device must be"),
        ({"batch": 2**16, "m_FF": 4096}, "the limit is 1024 MB"),
        ({"make_model": lambda m_h: 3}, "must return a torch.nn.Module"),
        ({"make_model": lambda m_h: nn.Linear(2, 4), "classes": False}, r"shape \(8, 4, 4\) do not fit"),
        ({"make_model": lambda m_h: nn.Linear(2, 1), "H": 2}, "shape the default model"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        empirical.estimate_alpha(**{"X": X, "y": X[..., 0], **QUICK, **changes})
