"""`learning_curve` as a user calls it, with trainers that take no time."""

import json
import math
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import beta
from torch import nn

import bounds
from bounds import InputError
from empirical import LearningCurve, learning_curve, load
from empirical.estimation.curves.planning import checked_plan
from empirical.estimation.curves.trial import run_trial
from empirical.figures.page import Page
from tests.empirical.estimation.curves.markov import ENTROPY_RATE, bigram, count_pairs, markov_text
from tests.empirical.figures.legibility import faults

QUIETLY = {"jobs": 1, "progress": False}


def linear():
    return nn.Linear(3, 1, bias=False)


def least_squares(model, inputs, targets):
    values = targets if targets.is_floating_point() else 2.0 * targets - 1
    model.weight.data = (torch.linalg.pinv(inputs) @ values)[None]


OWN = {"train": least_squares, "train_picked": least_squares, **QUIETLY}


@pytest.fixture
def points():
    return torch.randn(1500, 4, generator=torch.Generator().manual_seed(0)).split([3, 1], dim=1)


@pytest.fixture
def no_files(monkeypatch):
    """Saving the figure takes longer than these runs do."""
    monkeypatch.setattr("empirical.figures.style.save", lambda figure, stem: [])


def test_a_classifier_gets_all_four_guarantees(points, tmp_path):
    x, _ = points
    curve = learning_curve(linear, (x, x[:, 0] > 0), n=[400, 20], seeds=1, out=tmp_path, **OWN)
    assert list(curve.table["n"]) == [20, 400] and (tmp_path / "learning-curve.pdf").exists()
    last = curve.table.iloc[-1]
    for name in ("class", "weight_code", "compression", "held_out"):
        assert last[f"{name}_error"] < last[f"{name}_bound"] < last["trivial"]
    assert (
        last["compression_bound"]
        == bounds.risk.compression(picked=last["compression_picked"], n=400, delta=0.05).value
    )
    assert np.isclose(last["held_out_bound"], beta.ppf(0.95, np.arange(1, 20), 100 - np.arange(19))).any()
    assert curve.exponent == pytest.approx(math.log(curve.table["test_error"][0] / last["test_error"], 20))
    assert "sample compression" in curve._repr_html_()


@pytest.mark.usefixtures("no_files")
def test_regression_gets_a_prediction_and_guarantees_on_the_capped_loss(points, tmp_path):
    x, noise = points
    data = x, x.sum(1) + 0.1 * noise[:, 0]
    curve = learning_curve(linear, data, n=[600], seeds=1, b=1, tolerance=0.3, out=tmp_path, **OWN)
    row = curve.table.iloc[0]
    assert row["prediction"] == pytest.approx(0.01 * (1 + 3 / 600), rel=0.2)
    share = bounds.risk.compression(picked=row["compression_picked"], n=600, delta=0.05).value
    assert row["compression_bound"] == pytest.approx(0.09 + 0.91 * share)
    assert all(row[f"{name}_bound"] > row[f"{name}_error"] for name in ("class", "weight_code", "held_out"))
    assert pd.isna(row["class_note"])
    uncapped = learning_curve(linear, data, n=[600], seeds=1, out=tmp_path, **OWN)
    assert "held out            none: it needs b" in repr(uncapped)


@pytest.mark.usefixtures("no_files")
def test_a_stopped_curve_resumes_and_other_data_are_not_mistaken_for_it(points, tmp_path, monkeypatch):
    sizes, solve = [], torch.linalg.pinv

    def counted(inputs):
        sizes.append(len(inputs))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        return solve(inputs)

    monkeypatch.setattr(torch.linalg, "pinv", counted)
    x, _ = points
    options = {"n": [10, 30], "seeds": 1, "guarantees": [], "twins": False, "out": tmp_path, **OWN}
    with pytest.raises(KeyboardInterrupt):
        learning_curve(linear, (x, x[:, 0] > 0), **options)
    assert len(learning_curve(linear, (x, x[:, 0] > 0), **options).table) == 2
    assert sizes == [30, 10, 10]
    learning_curve(linear, (x, x[:, 1] > 0), **options)
    assert sizes[3:] == [30, 10]


KILLED_AT_THE_SECOND_RUN = """
import os, signal, sys, torch, empirical

def train(model, inputs, targets):
    print(len(inputs), flush=True)
    if len(inputs) == 10 and "KILL" in os.environ:
        os.kill(os.getpid(), signal.SIGKILL)
    model.weight.data = (torch.linalg.pinv(inputs) @ (2.0 * targets - 1))[None]

x = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
empirical.learning_curve(
    lambda: torch.nn.Linear(3, 1, bias=False), (x, x[:, 0] > 0),
    n=[10, 30], seeds=1, guarantees=["class"], twins=False, train=train, out=sys.argv[1], jobs=1,
)
"""


@pytest.mark.verify
def test_a_killed_curve_resumes_in_a_new_process(tmp_path):
    command = [sys.executable, "-c", KILLED_AT_THE_SECOND_RUN, str(tmp_path)]
    killed = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"KILL": "1"})
    assert (killed.returncode, killed.stdout.split()) == (-signal.SIGKILL, ["30", "10"])
    resumed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert resumed.stdout.split() == ["10"] and "Warning" not in resumed.stderr
    assert sorted(load(tmp_path)["n"]) == [10, 30]


@pytest.mark.usefixtures("no_files")
def test_a_model_that_fits_before_training_gets_no_guarantee_unless_vouched_for(points, tmp_path):
    def trained_already():
        model = linear()
        model.weight.data = torch.tensor([[1.0, 0.0, 0.0]])
        return model

    x, _ = points
    options = {"n": [100], "seeds": 1, "guarantees": ["held_out"], "out": tmp_path, **OWN}
    with pytest.raises(InputError, match="pretrained=True"):
        learning_curve(trained_already, (x, x[:, 0] > 0), **options)
    curve = learning_curve(trained_already, (x, x[:, 0] > 0), pretrained=True, **options)
    assert curve.table["held_out_bound"][0] < 0.3


@pytest.mark.usefixtures("no_files")
def test_copies_flatter_neither_the_test_error_nor_a_bound(tmp_path):
    """The labels are coin flips, and a model of 300 weights learns its 250 distinct rows by heart."""
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(250, 300, generator=generator), torch.randint(2, (250,), generator=generator)
    rows = torch.cat([torch.arange(250), torch.arange(10).repeat(100)])
    options = {"n": [1000], "seeds": 1, "twins": False, "out": tmp_path, **OWN}
    table = learning_curve(lambda: nn.Linear(300, 1, bias=False), (x[rows], y[rows]), **options).table
    assert table["train_error"].max() == 0 and table["test_error"].min() >= 0.3
    assert table.filter(regex="_bound$").astype(float).min(axis=None) >= 0.5
    with pytest.raises(InputError, match="remove the copies"):
        learning_curve(linear, (x[rows[250:], :3], y[rows[250:]]), **options | {"n": [10]})


def test_an_input_that_repeats_by_chance_is_in_every_training_set_and_test_error():
    """A tenth of the inputs are zero and have a coin for a label, so no model errs less than 5%."""
    generator = torch.Generator().manual_seed(0)
    options = {"loss": None, "guarantees": ("held_out",), "delta": 0.05, "independent": False}
    for _ in range(15):
        x = torch.randn(2000, 3, generator=generator) * (torch.rand(2000, 1, generator=generator) > 0.1)
        y = torch.where(x[:, 0] == 0, torch.rand(2000, generator=generator) < 0.5, x[:, 0] > 0)
        plan = checked_plan(linear, (x, y), None, train=least_squares, pretrained=True, **options)
        found = run_trial(plan, n=1600, seed=0)
        assert found["held_out_bound"] > 0.05 and 0.02 < found["test_error"] < 0.12


@pytest.mark.usefixtures("no_files")
def test_labels_of_0_and_1_are_classes_whatever_their_type(points, tmp_path):
    x, _ = points
    data, options = (x, (x[:, 0] > 0).float()), {"n": [50], "seeds": 1, "guarantees": [], "out": tmp_path}
    assert learning_curve(linear, data, **options, **OWN).loss == "error rate"
    assert learning_curve(linear, data, loss="squared", **options, **OWN).loss == "mean squared error"


@pytest.mark.usefixtures("no_files")
def test_a_model_that_a_file_changes_is_trained_again(points, tmp_path, capsys):
    def from_a_file():
        model = linear()
        model.weight.data = torch.tensor([[float((tmp_path / "sign").read_text()), 0, 0]])
        return model

    x, errors = points[0], []
    options = {"n": [20], "seeds": 1, "guarantees": [], "out": tmp_path / "out", "jobs": 1}
    for sign in ("1", "-1", "1"):
        (tmp_path / "sign").write_text(sign)
        curve = learning_curve(from_a_file, (x, x[:, 0] > 0), train=lambda _, x, y: len(x), **options)
        errors.append(curve.table["test_error"][0])
    assert errors == [0, 1, 0]
    assert capsys.readouterr().err.endswith("learning curve, twins: 0 of 2 runs to do\n")


@pytest.mark.usefixtures("no_files")
def test_cross_entropy_on_next_tokens(tmp_path):
    ids = markov_text(1500, seed=0)
    options = {"n": [200, 800], "seeds": 1, "train": count_pairs, "out": tmp_path, **QUIETLY}
    curve = learning_curve(bigram, (ids[:, :-1], ids[:, 1:]), loss="cross-entropy", **options)
    last = curve.table.iloc[-1]
    assert last["test_error"] == pytest.approx(ENTROPY_RATE, abs=0.07)
    no_change = curve.table["test_error"][0]
    assert abs(last["prediction"] - last["test_error"]) < abs(no_change - last["test_error"]) / 2
    assert (
        ENTROPY_RATE < last["held_out_bound"] < last["trivial"] and last["weight_code_bound"] > ENTROPY_RATE
    )
    assert (curve.table["excess_risk"] < 10 ** curve.table["excess_log10_bound"]).all()
    assert "perplexity" in repr(curve) and json.dumps(curve.to_dict(), allow_nan=False)
    assert len(curve.figure.axes) == 2 and not faults(Page.of(6.75).arrange(curve.figure))


@pytest.mark.usefixtures("no_files")
def test_a_lucky_constant_does_not_stand_for_the_weight_code(tmp_path):
    """One class is commoner in the sample than in the data, so an erased model beats the trivial loss."""
    x = torch.randn(2000, 100, generator=torch.Generator().manual_seed(0))
    options = {"n": [30], "seeds": 4, "twins": False, "guarantees": ["weight_code"], "out": tmp_path, **OWN}
    table = learning_curve(lambda: nn.Linear(100, 1, bias=False), (x, x.sum(1) > 0), **options).table
    assert table["weight_code_bits"].min() > 20


@pytest.mark.filterwarnings("ignore:2 of 2 runs")
def test_bad_input_is_refused(points, tmp_path):
    class Noisy(nn.Linear):
        def forward(self, x):
            return super().forward(x + torch.randn_like(x))

    x, _ = points
    y = (x[:, 0] > 0).long()
    for make_model, data, options, cause in [
        (lambda: Noisy(3, 2), (x, y), {}, "random"),
        (linear, (x, y + 1), {"loss": "zero-one"}, "classes from 0 to 1"),
        (linear, (x, y), {"n": [10, 1201]}, "n = 1,201 is above the data's 1,200 examples once 300"),
        (linear, (x, y), {"n": [10.5]}, "whole number"),
        (linear, (x / 0, x[:, 0]), {}, "finite"),
        (linear, (x, x[:, 0] / 0), {}, "must be finite, but it gave inf"),
        (
            linear,
            (x, y),
            {"train": lambda model, *_: model.weight.data.fill_(math.inf)},
            "2 of 2 runs failed",
        ),
        (linear, (x, y), {"train": lambda model, *_: least_squares(model, x, y)}, "whole data set"),
        (linear, (x, y), {"test": (x[:100], y[:100])}, "100 test inputs are also in the training data"),
        (lambda: nn.Linear(40, 1), (x[:, 0].unfold(0, 40, 1), y[39:]), {}, "overlapping windows"),
        (linear, (x, y), {"loss": "hinge"}, "hinge"),
        (linear, (x, y), {"b": 1}, "b is for regression"),
        (linear, (x, y), {"guarantees": ["heldout"]}, "did you mean 'held_out'"),
    ]:
        with pytest.raises(InputError, match=cause):
            learning_curve(make_model, data, out=tmp_path, **{"n": [10], **QUIETLY, **options})


def test_a_vacuous_bound_is_named_and_leaves_the_axes_alone():
    table = pd.DataFrame({"n": [100, 1000], "test_error": [0.02, 0.01], "trivial": 0.5})
    for name, bound, needs in [("class", [1e9, 1e8], [31, 32]), ("compression", [0.8, 0.2], [2.3, None])]:
        columns = {"bound": bound, "error": [0.03, 0.02], "log10_n_needed": needs, "note": None}
        table = table.assign(**{f"{name}_{key}": values for key, values in columns.items()})
    figure = LearningCurve(table=table, loss="error rate", delta=0.05).figure
    labels = figure.axes[0].get_legend_handles_labels()[1]
    assert "class bound: vacuous, needs $n$ ≈ $10^{32}$" in labels
    assert "sample compression (vacuous at $n$ = 100)" in labels
    assert figure.axes[0].get_ylim()[1] < 1
    drawn = [(x, y) for line in figure.axes[0].lines for x, y in line.get_xydata()]
    assert (1000, 0.02) in drawn and (100, 0.03) not in drawn
    assert not faults(Page.of(3.25).arrange(figure))
