"""What `fit` takes, what it leaves out and what it refuses."""

import pickle
from functools import partial

import numpy as np
import pytest

import bounds
import empirical
from tests.empirical.fitting.curves import floored, runs

TABLE = runs(floored, seeds=3, noise=0.02)


def test_every_kind_of_table_gives_the_same_fit(tmp_path):
    TABLE.to_csv(tmp_path / "runs.csv")
    sources = [tmp_path / "runs.csv", TABLE.to_dict("list"), TABLE.to_dict("records"), TABLE.astype(str)]
    sources += [TABLE.set_index(["n", "seed"]), TABLE.convert_dtypes(), TABLE.rename(columns=str.upper)]
    sources += [TABLE.set_index(["n", "seed"]).loss, TABLE.assign(a=1, b=2).rename(columns={"b": "a"})]
    sources += [tmp_path.glob("*.csv"), [row | {"loss": np.array(row["loss"])} for row in sources[2]]]
    fits = [empirical.fit(source, x="n", y="loss") for source in sources]
    fits.append(empirical.fit(x=TABLE.n, y=list(TABLE.loss), seed_column=TABLE.seed))
    expected = empirical.fit(TABLE, x="n", y="loss").exponent_interval
    assert [fit.exponent_interval for fit in fits] == [pytest.approx(expected)] * len(fits)


def test_a_sweep_and_its_folder(tmp_path):
    def train(n, seed):
        return {"loss": floored(n), "diverged": (n, seed) == (8, 1)}

    table = empirical.sweep(train, grid={"n": [4, 8, 16, 32, 64]}, seeds=2, out=tmp_path, jobs=1)
    for source in (table, tmp_path):
        fit = empirical.fit(source, x="n", y="loss")
        assert (fit.exponent, fit.seeds) == (pytest.approx(0.7), 2)
        assert fit.left_out == {"the status is diverged": 1}


def test_rows_left_out_are_counted_and_reported():
    table = TABLE.astype({"n": float})
    table.loc[[0, 1], "loss"] = np.nan, np.inf
    table.loc[2, "n"] = np.nan
    fit = empirical.fit(table, x="n", y="loss", where="n!=512")
    assert (fit.rows, sorted(fit.left_out.values())) == (18, [1, 2, 3])
    assert "left out 2 row(s) because 'loss' is blank, NaN or infinite" in str(fit)
    assert "6 more left out" in str(fit)


@pytest.mark.parametrize(
    ("where", "rows"),
    [({"seed": 1}, 8), ({"seed": [0, 2]}, 16), (["seed=0", "seed = 2.0", "n>=8"], 14), ("lr<=1=big", 8)],
)
def test_where(where, rows):
    table = TABLE.assign(**{"lr<=1": np.where(TABLE.seed == 0, "Big ", "small")})
    assert empirical.fit(table, x="n", y="loss", where=where).rows == rows


def test_a_group_without_usable_rows_does_not_stop_the_others():
    table = TABLE.assign(model=np.where(TABLE.seed == 0, "a", "b"))
    table.loc[table.model == "a", "loss"] = np.nan
    fits = empirical.fit(table, x="n", y="loss", by="model")
    assert {name: fit.reliable for name, fit in fits.items()} == {"a": False, "b": True}
    assert fits["b"].group == {"model": "b"}


def test_a_column_for_each_fold_gives_the_fit_of_the_long_table():
    wide = TABLE.pivot(index="n", columns="seed", values="loss").add_prefix("fold ")
    fits = [empirical.fit(wide, x="n", y=list(wide)), empirical.fit(x=wide.index, y=wide.to_numpy())]
    expected = empirical.fit(TABLE, x="n", y="loss").exponent_interval
    assert [fit.exponent_interval for fit in fits] == [pytest.approx(expected)] * 2


def test_a_table_of_aggregates():
    means = TABLE.groupby("n").agg({"loss": ["mean", "std"]})
    expected = empirical.fit(x=means.index, y=means["loss", "mean"])
    assert empirical.fit(means, x="n", y="loss.mean").exponent == expected.exponent


def test_sizes_with_a_suffix():
    table = {
        "params": ["500k", "70m", "410M", "1.4B", "12 B"],
        "loss": floored(np.array([0.5, 70, 410, 1400, 12e3])),
    }
    assert empirical.fit(table, x="params", y="loss").predict(1e6) == pytest.approx(floored(1))
    assert empirical.fit(table, x="params", y="loss", where="params<1B").rows == 3


@pytest.mark.parametrize("where", [None, "epoch>=5"])
def test_epochs_from_zero_are_counted_from_one(where):
    epochs = np.arange(30)
    fit = empirical.fit({"epoch": epochs, "loss": floored(epochs + 1)}, x="epoch", y="loss", where=where)
    assert (fit.exponent, fit.x) == (pytest.approx(0.7), "epoch + 1")


@pytest.mark.parametrize("steps", [[0, 100, 200, 300, 400, 500], [0, 1, 2, 4, 8, 16]])
def test_an_evaluation_before_the_first_step_is_left_out(steps):
    fit = empirical.fit({"step": steps, "loss": [9, *floored(np.array(steps[1:]))]}, x="step", y="loss")
    assert (fit.exponent, fit.rows) == (pytest.approx(0.7), 5)


def test_a_column_named_reached_marks_lower_limits_by_default():
    table = runs(np.square, seeds=3, noise=0.1).eval("reached = loss < 50000")
    table["loss"] = table.loss.clip(upper=50000)
    assert empirical.fit(table, x="n", y="loss", form="power").exponent == pytest.approx(-2, abs=0.05)
    assert empirical.fit(table, x="n", y="loss", form="power", reached=False).lower_limits == 0


def changed(column, value):
    table = TABLE.astype({column: object})
    table.loc[4, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"y": "los"}, "unknown column 'los': did you mean 'loss'"),
        (TABLE, {"y": "n"}, "different columns"),
        (TABLE.assign(Loss=1), {"y": "LOSS"}, "ambiguous"),
        (changed("n", 0), {}, "'n' is 0 in data row 5: sizes must be positive"),
        (changed("n", -4), {}, "'n' is -4 in data row 5"),
        (changed("loss", 0), {}, "only raw residuals"),
        (changed("loss", "about 3"), {}, "data row 5 has 'about 3'"),
        (TABLE.assign(loss=np.nan), {}, "no row is left to fit"),
        (TABLE.iloc[:0], {}, "the table is empty"),
        (TABLE, {"form": "powr"}, "did you mean 'power'"),
        (TABLE, {"form": "pod"}, "give error as mse, rmse or mae"),
        (TABLE, {"huber": 0}, "huber must be a positive number"),
        (TABLE, {"floor": np.nan}, "floor must be a finite number"),
        (TABLE, {"floor": (1, 0)}, "or a range"),
        (TABLE.assign(part=["train", "Val"] * 12), {}, "--where part=NAME"),
        (TABLE, {"target_rank": 8}, "belongs to the pod form"),
        (TABLE, {"reached": "seed"}, "must hold true or false"),
        (TABLE, {"where": "seed=7"}, "no row has 'seed' = '7'"),
        (TABLE, {"where": TABLE.n > 4}, "for a mask"),
        (None, {"x": ["1B", "2B"], "y": [1, 2]}, "x must be a number or an array"),
        (TABLE, {"where": "seed"}, "must read COLUMN=VALUE"),
        (None, {"x": [1, 2, 3], "y": [1, 2]}, "equally long"),
        (None, {}, "no table was given"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(bounds.InputError, match=message):
        empirical.fit(table, **{"x": "n", "y": "loss", **options})


@pytest.mark.parametrize("answer", [empirical.fit, partial(empirical.forecast, at=1e4)])
def test_a_result_does_not_keep_the_other_columns_of_the_table(answer):
    table = TABLE.assign(schedule=[lambda step: 1] * len(TABLE))
    result = answer(table, x="n", y="loss")
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
