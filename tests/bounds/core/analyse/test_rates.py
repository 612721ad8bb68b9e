import math
import tracemalloc

import pytest
import sympy
from sympy import exp, log, sqrt

import bounds
from bounds import Rate
from bounds.symbols import L, N, alpha, d, eps, n, rank
from tests.bounds.core.formulas import NORM_BASED, PARAMETRIC, K, risk_from, upper

M, gamma, a = sympy.symbols("M gamma a", positive=True)


@pytest.mark.parametrize(
    ("bound", "name", "expected"),
    [
        (PARAMETRIC, "n", Rate(-1, 1)),
        (NORM_BASED, "n", Rate(-1 / 3)),
        (NORM_BASED, "K", Rate(1 / 3)),
        (NORM_BASED, "N", Rate(0)),
        (risk_from(log(1 + 1 / eps) / eps), "n", Rate(-1 / 2, 1 / 2)),
        (upper(1e9 / n + sqrt(log(n) ** 3 / n)), "n", Rate(-1 / 2, 3 / 2)),
        (upper(log(1 + 1 / eps) / eps**2), "eps", Rate(-2, 1)),
        (upper(L * log(1 + 3**L)), "L", Rate(2)),
        (upper(3**L), "L", Rate(math.inf)),
        (upper(exp(-n)), "n", Rate(-math.inf)),
        (
            upper(a + sympy.Integral(1 / eps, (eps, a, 1)) / sqrt(n), free=[bounds.Free(a, high=1)]),
            "n",
            Rate(-0.5, 1),
        ),
    ],
    ids=range(11),
)
def test_rates_worked_by_hand(bound, name, expected):
    assert bound.rate(name) == expected


def test_two_free_parameters():
    truncated = upper(a + N / M**gamma, uses={a: NORM_BASED.given(K=M**6)}, free=[M])
    assert truncated.rate("n", gamma=4, N=8) == Rate(-4 / (3 * (4 + 2)))


def test_a_rate_that_depends_on_a_keyword_asks_for_it():
    power_law = upper(d * n**-alpha)
    assert power_law.rate("n", alpha=0.7371) == Rate(-0.7371)
    with pytest.raises(bounds.InputError, match="depends on alpha"):
        power_law.rate("n")


def test_a_keyword_may_be_named_by_its_symbol():
    assert upper(1 / eps).rate(eps) == Rate(-1)
    assert upper(d / n).solve(n, 0.1, d=3) == 30
    assert str(upper(d / n).order(n, d)) == "Õ(d/n)"


def test_a_floor_is_left_out_and_named():
    with_bias = risk_from(K, bias=bounds.symbols.sigma)
    assert str(with_bias.rate("n", sigma=0.1)) == "n^-1, above a floor (bias)"
    assert str(with_bias.rate("n", sigma=0)) == "n^-1"


def test_a_slower_factor_is_admitted():
    rate = upper(log(log(n)) / n).rate("n")
    assert (rate.power, rate.exact) == (-1, False)
    assert str(rate).startswith("about")


@pytest.mark.parametrize(
    ("bound", "name"),
    [
        (upper(rank, assumptions=[rank <= d]), "rank"),
        (upper(1 - n), "n"),
        (upper(sympy.zeta(1 + 1 / n)), "n"),
        (upper(sympy.Integral(1 / a, (a, 1, sympy.oo)) / n), "n"),
        (upper(sympy.Integral(a**n * (1 - a) ** 2, (a, 0, 1))), "n"),  # its peak is too close to 1 to find
    ],
    ids=range(5),
)
def test_a_limit_that_cannot_be_reached_is_an_error(bound, name):
    with pytest.raises(bounds.InputError, match="no rate"):
        bound.rate(name)


def test_a_keyword_that_matters_only_far_from_its_typical_value_is_asked_for():
    with pytest.raises(bounds.InputError, match="depends on d"):
        upper(1 + (d / 100) ** L).rate("L")


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (sqrt(n + 1) - sqrt(n), Rate(-0.5)),
        (sympy.gamma(n + sympy.S.Half) / sympy.gamma(n), Rate(0.5)),
        (sympy.binomial(2 * n, n) / 4**n, Rate(-0.5)),
        (exp(1 / n) - 1, Rate(-1)),
        (1 - n / (n + 1), Rate(-1)),
        (1 - sympy.Rational(1, 20) ** (1 / n), Rate(-1)),
        ((1e300 + log(n)) / n, Rate(-1, 1)),
        (log(n) ** 0.7371 / n, Rate(-1, 0.7371)),
        (n ** log(log(n)), Rate(math.inf)),
        (sympy.zeta(2, n) - sympy.zeta(2, n + 1), Rate(-2)),
        (sympy.zeta(n + 1) - 1, Rate(-math.inf)),
        ((1 - sympy.erf(sqrt(n))) / 2, Rate(-math.inf)),
        (sympy.Integral((1 - a**2) ** n, (a, 0, 1)), Rate(-0.5)),
    ],
    ids=str,
)
def test_differences_ratios_and_huge_constants_do_not_hide_the_rate(expr, expected):
    rate = upper(expr).rate("n")
    assert (rate, rate.exact, rate.floor) == (expected, True, ())


@pytest.mark.parametrize("searched", [False, True])
@pytest.mark.parametrize(
    ("factor", "log_power"),
    [
        (log(log(n)), 0),
        (sqrt(log(n) * log(log(n))), 0.5),
        (log(n) / log(log(n)) ** 3, 1),
        (1e4 + log(log(n)), 0),
        (log(log(log(n))), 0),
        (exp(sqrt(log(n))), math.inf),
    ],
    ids=str,
)
def test_no_exponent_is_invented_for_a_factor_that_has_none(factor, log_power, searched):
    bound = upper(factor**2 / (n**2 * eps) + eps, free=[eps]) if searched else upper(factor / n)
    rate = bound.rate("n")
    assert (rate.power, rate.log_power, rate.exact) == (-1, log_power, False)
    assert str(rate).startswith("about n^-1")


@pytest.mark.parametrize(
    "expr",
    [
        (exp(a) - 1 - a) / a + 1 / (n * a),
        a / 2 + log((n + 1) / n) / a,
        a / 2 + 1 / (2 * n * (sqrt(1 + a) - 1)),
    ],
    ids=str,
)
def test_a_search_is_not_misled_by_cancellation(expr):
    bound = upper(expr, free=[a])  # each tends to a/2 + 1/(na), which is least at √(2/n)
    assert bound(n=[1e16, 1e40]).value == pytest.approx([2**0.5 * 1e-8, 2**0.5 * 1e-20], rel=1e-6, abs=0)
    assert (bound.rate("n"), bound.rate("n").exact) == (Rate(-0.5), True)


def test_a_term_that_takes_over_beyond_the_search_makes_the_rate_inexact():
    assert not risk_from(1e15 + log(n)).rate("n").exact


@pytest.mark.verify
def test_a_rate_under_two_searches_and_an_integral_needs_little_memory():
    chained = bounds.excess_risk(d * log(1 + 1 / eps), method="chained", d=9, sigma=1, D=2, train_excess=0)
    tracemalloc.start()
    rate, peak = chained.rate("n"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rate == Rate(-1, 1) and peak < 100e6
