"""When a fit is called unreliable, and what it says against a theory."""

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import special

import bounds
import empirical
from tests.empirical.fitting.curves import broken, floored, runs

WIDTHS = 2 ** np.arange(6)


def fit(table, **options):
    return empirical.fit(table, x="n", y="loss", **options)


@pytest.mark.parametrize("options", [{}, {"form": "pod", "error": "mse"}])
@pytest.mark.parametrize(("seeds", "noise"), [(1, 0), (1, 0.01), (50, 0.001)])
@pytest.mark.parametrize("sizes", [[8], [4, 8], [4, 16, 64]])
def test_three_sizes_never_give_a_reliable_three_parameter_fit(sizes, seeds, noise, options):
    result = fit(runs(floored, sizes=np.array(sizes), seeds=seeds, noise=noise), **options)
    assert not result.reliable
    assert "too few sizes" in result.flags


@pytest.mark.parametrize("options", [{}, {"form": "power"}, {"huber": 1e-3}])
@pytest.mark.parametrize(("seeds", "noise"), [(1, 0), (3, 0.02)])
@pytest.mark.parametrize("slopes", [(0.5, 1), (1, 0.5), (1, 0.2), (1, 0)])
def test_a_break_is_flagged_even_where_a_floor_could_imitate_it(slopes, seeds, noise, options):
    assert "break in slope" in fit(runs(broken(*slopes), seeds=seeds, noise=noise), **options).flags


def test_the_break_is_located_in_a_dense_curve():
    result = fit(runs(broken(0.3, 0.8, knot=300), sizes=np.arange(1, 5000), noise=0.05))
    place = next(text for text in result.warnings if text.startswith("break")).split("= ")[1].split(";")[0]
    assert float(place) == pytest.approx(300, rel=0.2)


@pytest.mark.parametrize(
    ("table", "options", "flag"),
    [
        (runs(np.ones_like), {}, "no decay"),
        (runs(np.ones_like, seeds=3), {"residuals": "raw"}, "no decay"),
        (runs(np.ones_like, seeds=3, noise=0.05), {}, "no decay"),
        (runs(np.ones_like, noise=0.05), {"form": "power"}, "no decay"),
        (runs(np.sqrt, noise=0.01), {}, "no decay"),
        (runs(lambda n: 1 + n**-1.0, noise=0.03), {}, "floor swamps the signal"),
        (runs(lambda n: n**-0.3, noise=0.3), {"form": "power"}, "imprecise"),
        (
            runs(lambda n: np.exp(-0.1 * np.log(n) ** 2), noise=0.005),
            {"form": "power"},
            "exponent moves with the range",
        ),
        (runs(lambda n: np.exp(-n / 4)), {"residuals": "raw", "form": "power"}, "poor fit"),
    ],
)
def test_each_reason(table, options, flag):
    result = fit(table, **options)
    assert flag in result.flags
    assert not result.reliable
    assert any(warning.startswith(f"{flag}: ") for warning in result.warnings)


@pytest.mark.parametrize("stall", [4, 8, 16])
def test_an_error_that_stalls_gives_no_reliable_alpha(stall):
    table = runs(lambda m: special.zeta(2, np.minimum(m, stall) + 1), sizes=WIDTHS, seeds=3, noise=0.02)
    assert not fit(table, form="pod", error="mse").reliable


def test_rows_of_different_settings_are_not_taken_for_repeats():
    table = pd.concat([runs(lambda n, p=p: n**-p, seeds=2, noise=0.02).assign(depth=p) for p in (0.5, 0.7)])
    assert "'depth'" in next(text for text in fit(table).warnings if text.startswith("mixed settings"))
    assert "mixed settings" in fit(table.assign(seed=range(len(table)))).flags
    assert all(one.reliable for one in fit(table, by="depth").values())


def test_a_second_result_is_not_taken_for_a_setting():
    table = runs(floored, seeds=40, noise=0.05)
    off = table.loss / floored(table.n)
    table = table.assign(rounded=table.loss.round(2), good=off < 1, best_epoch=(10 * off).round())
    assert fit(table).reliable


def test_mostly_lower_limits():
    table = runs(np.square, seeds=3, noise=0.1)
    table = table.assign(ok=table.loss < 500, loss=table.loss.clip(upper=500))
    assert "mostly lower limits" in fit(table, form="power", reached="ok").flags


@pytest.mark.parametrize(
    ("curve", "theory", "side", "verdict", "contradicts"),
    [
        (floored, 0.7, "upper", "consistent", False),
        (floored, 0.5, "upper", "faster", False),
        (floored, 1, "upper", "slower", True),
        (floored, 0.5, "lower", "faster", True),
        (floored, 1, "lower", "slower", False),
        (floored, 0.5, "exact", "faster", True),
        (np.square, -1, "lower", "faster", False),
        (np.square, -1, "upper", "faster", True),
        (np.ones_like, 0.5, "upper", "cannot tell", False),
    ],
)
def test_against_an_exponent(curve, theory, side, verdict, contradicts):
    result = fit(runs(curve, seeds=3, noise=0.02), form="power-floor" if curve is floored else "power")
    comparison = result.against(theory, side=side)
    assert (comparison.verdict, comparison.contradicts) == (verdict, contradicts)


def test_a_log_factor_in_a_bound_is_not_mistaken_for_a_slower_fall():
    n = bounds.symbols.n
    bound = bounds.Bound("with_log", sympy.log(n) / n, quantity="excess risk", side="upper")
    result = fit(runs(lambda n: n**-0.85, seeds=3, noise=0.02))
    assert result.against(bound).verdict == "consistent"
    assert result.against(1).verdict == "slower"


@pytest.mark.parametrize("noise", [0, 0.001, 0.003])
def test_a_logarithm_above_a_floor_contradicts_neither_its_own_shape_nor_a_bound_of_its_rate(noise):
    n = bounds.symbols.n
    with_log, without = (
        bounds.Bound("claim", shape / n, quantity="excess risk", side="upper", constants="order-only")
        for shape in (sympy.log(n), 1)
    )
    result = fit(runs(lambda n: 0.25 + 20 * np.log(n) / n, sizes=1000 * 2 ** np.arange(7), noise=noise))
    assert result.against(with_log).verdict == "consistent"
    assert result.against(bounds.risk.offset_rank, keyword="n").verdict == "consistent"
    assert result.against(without).contradicts
