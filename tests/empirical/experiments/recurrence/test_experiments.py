import numpy as np
import pandas as pd
import pytest

import empirical
from bounds import InputError
from bounds.approximation import dilated_cnn_for
from bounds.separation import HardAttentionTransformer, nodup_fooling_set
from empirical.experiments.recurrence import order_and_mixing, state_bottleneck, succinctness
from empirical.experiments.recurrence.memory_kernels import memory_kernel
from empirical.experiments.recurrence.order_settings import KERNELS
from empirical.sweeps.job import Job


def trained(experiment, settings, keep):
    runs = [run for run in experiment.runs(settings) if keep(run)]
    results = experiment.train(runs, Job())
    return pd.DataFrame(
        [run | metrics | {"status": "ok"} for run, metrics in zip(runs, results, strict=True)]
    )


def costs(summary):
    return {(row["model"], row["target"]): row["cost"] for row in summary["errors"]}


def test_a_linear_rnn_learns_a_convolution_but_stays_above_the_causal_floor_after_reordering():
    settings = order_and_mixing.Settings(N=8, swapped=2, seeds=1, rnn_units=8, rnn_steps=400, rnn_rate=0.02)
    table = trained(order_and_mixing, settings, lambda run: (run["part"], run["model"]) == ("order", "rnn"))
    rows = table.set_index("target")
    assert rows.loc["reordered", "mse"] > rows.loc["reordered", "causal_floor"] > 0.01
    assert rows.loc["reordered", "mse"] > 100 * rows["mse"].drop("reordered").max()


def test_costs_are_geometric_means_of_paired_and_floored_ratios():
    errors = {(0, "original"): 1e-9, (0, "mixed"): 4e-6, (1, "original"): 1e-5, (1, "mixed"): 9e-5}
    rows = [
        {"seed": seed, "target": target, "mse": mse, "status": "ok"} for (seed, target), mse in errors.items()
    ]
    rows += [{"seed": 2, "target": "original", "status": "diverged"}]
    rows += [{"seed": 2, "target": "mixed", "mse": 1.0, "status": "ok"}]
    table = pd.DataFrame(rows).assign(part="order", model="transformer", causal_floor=0.0)
    summary = order_and_mixing.summarise(table, order_and_mixing.Settings())
    assert costs(summary)["transformer", "mixed"] == pytest.approx(6)


@pytest.mark.parametrize("kernel", KERNELS)
def test_constructed_cnns_are_under_their_bound(kernel):
    settings = order_and_mixing.Settings()
    table = trained(
        order_and_mixing, settings, lambda run: (run["model"], run.get("kernel")) == ("cnn", kernel)
    )
    bound = dilated_cnn_for(memory_kernel(kernel, 256), filter_length=4, L=4)(channels=table["width"]).value
    assert (table["kernel_error"] <= bound + 1e-12).all()
    assert table["kernel_error"].iloc[-1] == pytest.approx(bound[-1], abs=1e-12)


def test_each_model_wins_on_its_own_kernel():
    settings = order_and_mixing.Settings(widths=(8,), L=3)

    def error(model, kernel):
        table = trained(
            order_and_mixing, settings, lambda run: (run["model"], run.get("kernel")) == (model, kernel)
        )
        return table["kernel_error"].item()

    assert error("rnn", "smooth") < error("cnn", "smooth") / 100
    assert error("cnn", "sparse") < error("rnn", "sparse") / 100


def test_an_accuracy_above_a_ceiling_is_reported():
    table = pd.DataFrame({"copy_accuracy": [1 / 128, 3 / 256, 0.0], "lookup_accuracy": [0.6, 0.6, 164 / 256]})
    table = table.assign(model="rnn", state_bits=1, status="ok")
    findings = state_bottleneck.summarise(table, state_bottleneck.Settings())["findings"]
    assert [row["measured"] for row in findings] == [2, 1, 0]


@pytest.mark.parametrize("model", ["rnn", "ssm"])
def test_short_strings_are_copied_as_well_as_the_state_allows(model):
    settings = state_bottleneck.Settings(N=3, state_bits=(0, 1, 2, 3), steps=200, seeds=1)
    table = trained(state_bottleneck, settings, lambda run: run["model"] == model)
    assert table["copy_accuracy"].tolist() == [1 / 8, 1 / 4, 1 / 2, 1]
    assert table["states_used"].tolist() == [1, 2, 4, 8]


def test_weights_that_accept_everything_fool_nothing():
    careless = HardAttentionTransformer(
        embedding={symbol: {} for symbol in "01#"}, layers=[], readout={"1": 1}
    )
    assert succinctness._fooling_pairs(careless, nodup_fooling_set(block_bits=1)) == 0


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("order-and-mixing", {"swapped": 17}, "swapped must be from 1 to 16"),
        ("order-and-mixing", {"L": 6}, "4,096"),
        ("state-bottleneck", {"state_bits": 9}, "state_bits must be from 0 to 8"),
        ("state-bottleneck", {"N": 40}, "N must be"),
        ("succinctness", {"minimise_up_to": 5}, r"at least 2\^\(2\^5\)"),
        ("succinctness", {"block_bits": []}, "at least one"),
    ],
)
def test_bad_settings_are_refused(name, setting, message, tmp_path):
    with pytest.raises(InputError, match=message):
        empirical.run(name, out=tmp_path, **setting)


@pytest.mark.verify
def test_reordering_hurts_the_rnn_and_mixing_the_transformer(verify_runs):
    done = empirical.run("order-and-mixing", out=verify_runs / "order-and-mixing", jobs=1)
    cost = costs(done.summary)
    assert (done.table["status"] == "ok").all()
    assert cost["rnn", "reordered"] >= 1000
    assert cost["transformer", "reordered"] < 3
    assert cost["transformer", "mixed"] >= 3
    assert cost["rnn", "mixed"] < 3
    assert cost["transformer", "mixed-positive"] < 1


@pytest.mark.verify
def test_no_model_is_above_a_ceiling_and_the_rnn_meets_the_copy_ceiling(verify_runs):
    done = empirical.run("state-bottleneck", out=verify_runs / "state-bottleneck", jobs=1)
    best = pd.DataFrame(done.summary["best_over_seeds"])
    assert (done.table["status"] == "ok").all()
    assert (best["copy_accuracy"] <= 2.0 ** (best["state_bits"] - 8)).all()
    assert (best["lookup_accuracy"] <= best["lookup_ceiling"] + 1e-9).all()
    assert best.query("model == 'rnn'")["copy_accuracy"].tolist() == (2.0 ** np.arange(-7, 1)).tolist()
