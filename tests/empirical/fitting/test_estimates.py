"""The estimates, against exact curves and against other optimisers."""

import json
import subprocess
import sys

import lmfit
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import empirical
from tests.empirical.fitting.curves import floored, runs

WIDTHS = 2 ** np.arange(6)


@pytest.mark.parametrize("residuals", ["log", "relative", "raw"])
@pytest.mark.parametrize(
    ("floor", "amplitude", "exponent", "sizes"),
    [
        pytest.param(0.02, 1, 1.5, 2.0 ** np.arange(2, 8), id="a line through the floor gives 0.55"),
        pytest.param(1.7, 400, 0.34, np.geomspace(1e7, 1e10, 7), id="optimisers stall"),
        pytest.param(0, 3e-20, 4, np.geomspace(1e-3, 1e-2, 6), id="odd units"),
    ],
)
def test_exact_curves_are_recovered(floor, amplitude, exponent, sizes, residuals):
    y = floor + amplitude * sizes**-exponent
    fit = empirical.fit(x=sizes, y=y, residuals=residuals)
    assert (fit.exponent, fit.amplitude) == pytest.approx((exponent, amplitude), rel=1e-6, abs=0)
    assert fit.floor == pytest.approx(floor, abs=1e-6 * y.min())
    assert fit.reliable


def test_a_growing_power_on_raw_residuals_agrees_with_lmfit():
    table = runs(lambda n: 0.8 * n**3.9, sizes=np.linspace(1.3, 1.7, 6), noise=0.01)
    fit = empirical.fit(table, x="n", y="loss", form="power", residuals="raw")
    model = lmfit.models.PowerLawModel()
    other = model.fit(table.loss.to_numpy(), x=table.n.to_numpy(), amplitude=1, exponent=4).params
    assert (-fit.exponent, fit.amplitude) == pytest.approx(
        (other["exponent"].value, other["amplitude"].value), rel=1e-6
    )
    assert fit.standard_error == pytest.approx(other["exponent"].stderr, rel=1e-4)
    assert fit.reliable


def reference_fit(table, scale, **options):
    def residuals(p):
        fitted = p[2] + p[1] * table.n.to_numpy(float) ** -p[0]
        return np.log(fitted / table.loss) if scale is None else (fitted - table.loss) / scale

    return optimize.least_squares(residuals, (0.7, 1, 0.02), xtol=1e-14, ftol=1e-14, gtol=1e-14, **options).x


@pytest.mark.parametrize("residuals", ["log", "relative", "raw"])
def test_unbalanced_repeats_give_least_squares_over_the_rows(residuals):
    table = runs(floored, seeds=3, noise=0.05).drop([0, 1, 9, 23])
    scale = {"log": None, "relative": table.groupby("n").loss.transform("mean"), "raw": 1}[residuals]
    fit = empirical.fit(table, x="n", y="loss", residuals=residuals)
    assert [fit.exponent, fit.amplitude, fit.floor] == pytest.approx(reference_fit(table, scale), rel=1e-5)


@pytest.mark.parametrize(("residuals", "delta"), [("log", 0.02), ("raw", 0.002)])
def test_huber_agrees_with_scipy_and_resists_an_outlier(residuals, delta):
    table = runs(floored, seeds=3, noise=0.01)
    table.loc[1, "loss"] *= 3
    fit = empirical.fit(table, x="n", y="loss", huber=delta, residuals=residuals)
    expected = reference_fit(table, None if residuals == "log" else 1, loss="huber", f_scale=delta)
    assert fit.exponent == pytest.approx(expected[0], rel=1e-4)
    assert fit.exponent == pytest.approx(0.7, abs=0.02)
    assert any("outliers" in warning for warning in fit.warnings)


def test_lower_limits_give_the_censored_likelihood_maximum():
    table = runs(lambda n: 3 * n**1.2, seeds=30, noise=0.4)
    table["ok"] = table.loss < 2000
    table["loss"] = table.loss.clip(upper=2000)

    def cost(p):
        z = (np.log(table.loss) - p[1] - p[0] * np.log(table.n)) / p[2]
        return -np.sum(np.where(table.ok, stats.norm.logpdf(z) - np.log(p[2]), stats.norm.logsf(z)))

    fit = empirical.fit(table, x="n", y="loss", form="power", reached="ok")
    best = optimize.minimize(cost, (1.2, 1, 0.4), method="Nelder-Mead").x[0]
    assert -fit.exponent == pytest.approx(best, abs=2e-3)
    assert -empirical.fit(table, x="n", y="loss", form="power").exponent < best - 0.05
    assert fit.lower_limits == (~table.ok).sum()


@pytest.mark.parametrize(("exponents", "tied"), [((0.34, 0.28), False), ((0.27, 0.27), True)])
def test_two_columns(exponents, tied):
    params, tokens = (
        grid.ravel() for grid in np.meshgrid(np.geomspace(1e7, 1e9, 4), np.geomspace(1e8, 1e11, 4))
    )

    def law(params, tokens):
        return 1.8 + 400 * params ** -exponents[0] + 300 * tokens ** -exponents[1]

    table = pd.DataFrame({"params": params, "tokens": tokens, "loss": law(params, tokens)})
    fit = empirical.fit(table, x=["params", "tokens"], y="loss", tie_exponents=tied)
    assert [*fit.exponent, *fit.amplitude, fit.floor] == pytest.approx([*exponents, 400, 300, 1.8], rel=1e-6)
    assert fit.predict(7e9, 1e12) == pytest.approx(law(7e9, 1e12))
    assert fit.reliable


@pytest.mark.parametrize("alpha", [0.6, 1.5, 2])
@pytest.mark.parametrize(("error", "power"), [("mse", 1), ("rmse", 0.5), ("mae", 0.5)])
def test_pod_form_separates_alpha_from_the_exponent(alpha, error, power):
    y = (0.03 * special.zeta(2 * alpha, WIDTHS + 1) + 1e-6) ** power
    fit = empirical.fit(x=WIDTHS, y=y, form="pod", error=error)
    assert (fit.alpha, fit.exponent, fit.amplitude) == pytest.approx((alpha, power * (2 * alpha - 1), 0.03))
    assert fit.floor == pytest.approx(1e-6**power, rel=1e-3)
    assert fit.predict(WIDTHS) == pytest.approx(y)
    assert fit.reliable


def test_noisy_mse_and_rmse_give_the_same_alpha_and_interval():
    table = runs(lambda m: special.zeta(3, m + 1), sizes=WIDTHS, seeds=3, noise=0.03)
    table = table.assign(mse=table.loss, val_rmse=np.sqrt(table.loss))
    squared, root = (empirical.fit(table, x="n", y=name, form="pod") for name in ("mse", "val_rmse"))
    assert (root.alpha, *root.alpha_interval) == pytest.approx((squared.alpha, *squared.alpha_interval))
    assert squared.alpha_interval[0] < 1.5 < squared.alpha_interval[1]
    misread = empirical.fit(table, x="n", y="val_rmse", form="pod", error="mse")
    assert any("its name says rmse" in warning for warning in misread.warnings)


def test_a_known_cut_off_and_floor():
    y = [sum(k**-1.5 for k in range(m + 1, 21)) for m in WIDTHS]
    fit = empirical.fit(x=WIDTHS, y=y, form="pod", error="mse", target_rank=20, floor=0)
    assert fit.alpha == pytest.approx(0.75)
    assert (fit.rows, fit.floor, fit.floor_interval) == (5, 0, None)
    assert fit.predict(25) == 0
    assert fit.size_for(1e-9)[0] == 20


def test_a_floor_stays_in_its_range():
    fit = empirical.fit(runs(floored), x="n", y="loss", floor=(0, 0.01))
    assert fit.floor == pytest.approx(0.01)
    assert fit.exponent == pytest.approx(empirical.fit(runs(floored), x="n", y="loss", floor=0.01).exponent)


def test_pooling_many_sizes_does_not_move_the_estimate():
    table = runs(floored, sizes=np.arange(1, 20_001), noise=0.05)
    fit = empirical.fit(table, x="n", y="loss")
    assert fit.sizes < 4097
    assert fit.exponent == pytest.approx(reference_fit(table, None)[0], rel=1e-5)


def test_a_fit_is_strict_json_even_when_it_is_undetermined():
    data = json.loads(json.dumps(empirical.fit(x=[1, 2], y=[2, 1]).to_dict(), allow_nan=False))
    assert (data["exponent"], data["reliable"], data["flags"]) == (None, False, ["too few sizes"])


def test_fitting_imports_neither_torch_nor_matplotlib():
    code = (
        "import sys, empirical; empirical.fit(x=[1, 2, 4, 8], y=[4, 3, 2, 1.5]);"
        "assert 'sympy' not in sys.modules;"
        "empirical.fit(x=[1, 2, 4, 8], y=[4, 3, 2, 1.5], form='pod', error='mse');"
        "assert not {'torch', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_flat_curve_is_fitted_to_a_finite_spectrum_in_floats(monkeypatch):
    monkeypatch.setattr("bounds.core.evaluate.refinement.MOST_REDONE", 0)
    flat = {"m_h": [1, 2, 4, 8, 16, 32], "mse": [1, 1.01, 0.99, 1.02, 1, 1.01]}
    assert "no decay" in empirical.fit(flat, x="m_h", y="mse", form="pod", error="mse", target_rank=256).flags
