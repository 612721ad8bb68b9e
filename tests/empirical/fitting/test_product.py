"""The product form, and a claim held against it in each size."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

import bounds
import empirical
from tests.empirical.fitting import claims

GRID = claims.DESIGNS["four sizes, 162 rows"]
TABLE = claims.simulated(GRID)


def fit(table, x=tuple(GRID), **options):
    return empirical.fit(table, x=x, y="loss", form="product", **options)


@pytest.mark.parametrize("floor", [0, 0.3, 20])
def test_an_exact_product_is_recovered_even_if_a_size_does_not_matter(floor):
    result = fit(TABLE.eval(f"loss = {floor} + 7 * H * d**0.5 * n**-0.6"))
    assert [*result.exponent, result.amplitude] == pytest.approx([-1, 0, -0.5, 0.6, 7], abs=1e-5)
    assert result.predict(8, 1, 4, 1e5) == pytest.approx(floor + 0.112)
    assert result.reliable
    assert result.against([-1, 0, -0.5, 0.6], side="exact").verdict == "consistent"


def test_a_noisy_fit_agrees_with_scipy():
    def model(logs, *p):
        return np.log(p[5] + np.exp(p[4] - logs @ p[:4]))

    best, covariance = curve_fit(
        model, np.log(TABLE[list(GRID)]), np.log(TABLE.loss), (-1, -1, -1, 1, 1, 0.2)
    )
    result = fit(TABLE)
    assert result.exponent == pytest.approx(best[:4], rel=1e-5)
    assert result.standard_error == pytest.approx(np.sqrt(np.diag(covariance))[:4], rel=1e-3)


def test_only_the_size_whose_exponent_is_too_large_contradicts_an_upper_bound():
    comparison = claims.judged(GRID, H=0.3, d=-0.3)
    found = {name: (one.verdict, one.contradicts) for name, one in comparison.variables.items()}
    assert (found["H"], found["d"]) == (("faster", True), ("slower", False))
    assert not found["n"][1] and not found["rank"][1]
    assert comparison.contradicts
    assert comparison.to_dict()["theory_exponent"] == [-1, -1, -1, 1]


def test_columns_may_have_other_names_than_the_keywords():
    result = fit(TABLE.rename(columns={"rank": "r"}), x=["H", "r", "d", "n"])
    assert result.against(claims.CLAIM, keyword=["H", "rank", "d", "n"]).verdict == "consistent"
    with pytest.raises(bounds.InputError, match="'r'"):
        result.against(claims.CLAIM)


def test_a_catalogue_bound_is_judged_against_its_own_values_though_its_rank_has_no_limit():
    norms = {"B_x": 1, "B_QK": 2, "B_V": 1, "B_C": 1, "B_w": 1}
    bound = bounds.risk.offset_rank.given(**norms, sigma=0.5, D=2, train_excess=0)
    # Its terms without the rank make it grow more slowly in the rank than the table does.
    found = fit(TABLE).against(bound).variables
    assert [name for name, one in found.items() if one.contradicts] == ["rank"]
    low, high = (bound(H=2, d=16, n=4000, rank=rank).value for rank in (1, 4))
    assert found["rank"].theory_exponent == pytest.approx(-np.log(high / low) / np.log(4), abs=0.1)


def test_a_sum_of_terms_is_no_reliable_product():
    assert not fit(TABLE.eval("loss = 0.1 + H**2 / 100 + d / n**0.5")).reliable


@pytest.mark.parametrize(
    ("rule", "names"),
    [("d = 16 * H", "'H' and 'd' always"), ("d = H * rank", "'H' and 'rank' and 'd' always")],
)
def test_sizes_that_move_together_are_refused(rule, names):
    with pytest.raises(bounds.InputError, match=f"^{names} move together"):
        fit(TABLE.eval(rule))


@pytest.mark.verify
def test_true_claims_stand_and_false_ones_fall():
    results = claims.study()
    assert results["true"].max() <= 0.05
    assert results["false"].min() >= 0.9


def test_no_sum_of_more_terms_than_a_fit_takes_is_tried_as_advice():
    rng = np.random.default_rng(0)
    result = empirical.fit(x=rng.uniform(1, 9, (40, 5)), y=rng.lognormal(size=40), form="product")
    assert not result.reliable
    assert not any(warning.startswith("advice") for warning in result.warnings)
