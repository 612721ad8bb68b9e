"""Formulas that floats get wrong, against mpmath and against values worked by hand."""

import math
import random
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational, binomial, ceiling, erf, exp, floor, gamma, log, sqrt, tanh, zeta

import bounds
from bounds.core.evaluate import high_precision, refinement
from bounds.symbols import eps, n
from empirical.experiments.risk.transformer_class import TransformerClass
from tests.bounds.core.formulas import K, upper

x, y = sympy.symbols("x y", positive=True)
RULE_OF_THREE = 1 - Rational(1, 20) ** (1 / n)


@pytest.mark.parametrize(
    ("expr", "size", "true"),
    [
        (RULE_OF_THREE, 1e18, math.log(20) / 1e18),
        (binomial(2 * n, n) / 4**n, 1e17, (math.pi * 1e17) ** -0.5),
        (sqrt(n + 1) - sqrt(n), 1e100, 0.5e-50),
        (1 / (sqrt(n + 1) - sqrt(n)), 1e40, 2e20),
        (gamma(n + Rational(1, 2)) / gamma(n), 1e16, 1e8),
        ((1 + 1 / n) ** n, 1e20, math.e),
        (log(n / (n - 1)), 1e30, 1e-30),
        (1 - tanh(n), 100, 2 * math.exp(-200)),
        (1 - erf(n), 20, math.erfc(20)),
        (zeta(n) - 1, 200, 2.0**-200),
        (zeta(2, n) - zeta(2, n + 1), 1e15, 1e-30),
        (zeta(2, n) - 1 / n - 1 / (2 * n**2), 1e90, 1e-270 / 6),
        (2 ** (n + 1) / (2**n + 1), 1e25, 2),
        (sympy.Max(0, (n + 1) ** 2 - n**2 - 2 * n), 1e20, 1),
        (sympy.Piecewise((1, log(n + 1) > log(n)), (0, True)), 1e20, 1),
        (ceiling(log(n, 2)), 2**50 + 1, 51),
        (ceiling(log(n, 2)), 2**50, 50),
    ],
    ids=str,
)
def test_a_value_that_floats_lose_is_redone(expr, size, true):
    assert upper(expr)(n=size).value == pytest.approx(true, rel=1e-12, abs=0)


def test_only_the_lost_settings_of_a_sweep_change():
    sizes = np.geomspace(1, 1e30, 16).reshape(4, 4)
    result = upper({"miss": RULE_OF_THREE, "rest": 1 / n})(n=sizes)
    assert result.terms["miss"] == pytest.approx(-np.expm1(-math.log(20) / sizes), rel=1e-10, abs=0)
    assert result.value == pytest.approx(result.terms["miss"] + 1 / sizes, rel=1e-10, abs=0)


def test_inputs_keep_the_digits_that_a_float_drops():
    assert upper(x - y)(x=[10**18 + 1, 10**18 + 2], y=10**18).value.tolist() == [1, 2]
    assert upper(1 - x)(x=1 - Fraction(1, 10**40)).log10 == pytest.approx(-40)


def test_a_true_zero_stays_zero_and_a_typed_decimal_stays_round():
    assert upper(sqrt(x**2 + 2 * x + 1) - x - 1)(x=0.7).value == 0
    assert upper(floor(1 / x) + ceiling(1 / x))(x=[0.1, 1 / 3, 1e-5]).value.tolist() == [20, 6, 200_000]


def test_lost_digits_are_redone_under_a_search_and_an_integral():
    searched = upper(RULE_OF_THREE + K / (n**2 * eps) + eps, free=[eps])(n=1e18, K=1)
    assert searched.value == pytest.approx((math.log(20) + 2) / 1e18, rel=1e-6, abs=0)
    integral = upper(sympy.Integral(sqrt(n + eps) - sqrt(n), (eps, 1, 3)))
    assert integral(n=1e20).value == pytest.approx(2e-10, rel=1e-5, abs=0)
    assert integral(n=1e12).value == pytest.approx(2e-6, rel=2e-6, abs=0)


def test_an_integral_between_close_ends_errs_upward_or_is_refused():
    step = upper(sympy.Integral(1 / eps, (eps, n, n + 1)))
    for size in (10, 1e6, 1e8, 1e10):
        assert 1 - 1e-12 < step(n=size).value / math.log1p(1 / size) < 1.001
    for size in (1e14, 1e20):
        with pytest.raises(bounds.InputError, match="lost to rounding"):
            step(n=size)
    assert upper(sympy.Integral(1 / eps, (eps, n, 2 * n - 1)))(n=1).value == 0


def test_what_no_precision_can_settle_is_refused():
    class nearly_one(bounds.Special):
        numeric = staticmethod(lambda z: z / (1 + z))

    for expr in (1 - nearly_one(n), tanh(2 * n) - tanh(n)):
        with pytest.raises(bounds.InputError, match="lost to rounding"):
            upper(expr)(n=1e20)


def test_an_overflow_is_not_taken_for_infinity():
    assert upper(gamma(1 / n) ** -x)(n=10**400, x=2).log10 == pytest.approx(-800)
    assert upper(1 / (1 + 2**2**n))(n=2000).value > 0
    assert upper(exp(-1 / (1 - x)))(x=1).value == 0


def test_ordinary_sweeps_need_no_redoing_and_the_limit_is_stated(monkeypatch):
    monkeypatch.setattr(refinement, "MOST_REDONE", 0)
    sizes = np.arange(1, 2000)
    assert upper(floor(n / 2) + sympy.Max(0, 1 - n / 7))(n=sizes).value[6:] == pytest.approx(sizes[6:] // 2)
    tails = bounds.approximation.pod_tail_finite(m_h=sizes, target_rank=64, alpha=0.7, C=1).value
    assert (tails > 0).tolist() == (sizes < 64).tolist()
    with pytest.raises(bounds.InputError, match="at most 0 are redone"):
        upper(RULE_OF_THREE)(n=1e18)


def test_noise_on_a_plateau_does_not_send_a_nested_search_to_mpmath(monkeypatch):
    calls, enclose = [], high_precision.enclose

    def counted(*arguments, **options):
        calls.append(1)
        assert len(calls) < 1000
        return enclose(*arguments, **options)

    monkeypatch.setattr(high_precision, "enclose", counted)
    entropy = bounds.Architecture(TransformerClass().blocks()).entropy("entrywise")
    tails = {"tokens": "heavy-tailed", "moment": 2.5, "moment_bound": 1.8}
    bound = bounds.excess_risk(entropy, method="best", N=2, sigma=0.5, D=2, eta=1, train_excess=0, **tails)
    assert (np.diff(bound(n=np.geomspace(1e5, 1e30, 6)).value) < 0).all()


def test_what_a_whole_sweep_shares_is_redone_once(monkeypatch):
    monkeypatch.setattr(refinement, "MOST_REDONE", 1)
    sizes = np.arange(1.0, 2000)
    depth = upper(9 ** (2 * x / 3 - Rational(2, 3)) / n)
    assert depth(x=[[1], [4]], n=sizes).value == pytest.approx([[1], [81]] / sizes, rel=1e-14)
    shared = upper(sympy.Integral(RULE_OF_THREE / eps, (eps, 1, x)))(n=1e18, x=sizes + 1)
    assert shared.value == pytest.approx(np.log(sizes + 1) * math.log(20) / 1e18, rel=1e-6, abs=0)
    branch = upper(sympy.Piecewise((1 / n, log(x + 1) > log(x)), (0, True)))
    assert branch(x=1e20, n=sizes).value == pytest.approx(1 / sizes)


def test_a_tie_is_settled_whatever_is_built_on_it():
    assert upper(2**2 ** floor(n ** Rational(1, 3)))(n=8000).log10 == pytest.approx(2**20 * math.log10(2))


def test_zeta_has_every_digit():
    s, a = np.meshgrid([1 + 1e-9, 1.01, 1.5, 2, 3.7, 9, 20, 45], [1e-3, 0.5, 1, 2, 7.5, 19, 64, 1e3, 1e6])
    with mpmath.workdps(320):  # mpmath's error is absolute
        true = np.vectorize(lambda s, a: float(mpmath.zeta(s, a)))(s, a)
    assert upper(zeta(x, y))(x=s, y=a).value == pytest.approx(true, rel=4e-15, abs=0)
    assert upper(zeta(2, x))(x=Fraction(1, 10**500)).log10 == pytest.approx(1000)
    assert upper(zeta(2, x - 1))(x=0.5).value == pytest.approx(4 + math.pi**2 / 2)


def random_formula(rng):
    """A formula that is positive for large n, with its power and log power, which are known by construction.

    A log power of None marks a factor, such as ln ln n, that no exact rate describes.
    """
    a, b = Rational(rng.randint(1, 9), 4), Rational(rng.randint(1, 9), 2)
    pieces = [
        ((n + b) ** a - n**a, a - 1, 0),
        (log(n + b) - log(n), -1, 0),
        (1 - (1 + b) ** (-1 / n**a), -a, 0),
        (exp(b / n) - 1 - b / n, -2, 0),
        (1 - n**a / (n**a + b), -a, 0),
        (gamma(n + a) / gamma(n), a, 0),
        ((n + 1) * log(n + 1) - n * log(n), 0, 1),
        (sqrt(n + log(n)) - sqrt(n), Rational(-1, 2), 1),
        (10 ** rng.randint(0, 30) + log(n) ** a, 0, a),
        (n**a + 10 ** rng.randint(0, 30), a, 0),
        (10 ** rng.randint(0, 6) + log(log(n)), 0, None),
    ]
    (top, p, k), (other, q, j) = rng.sample(pieces, 2)
    sign = rng.choice([1, -1])
    return top * other**sign, p + sign * q, None if None in (k, j) else k + sign * j


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(s, marks=pytest.mark.verify) for s in range(12, 150))]
)
def test_random_differences_and_ratios_have_the_true_value_and_no_false_rate(seed):
    rng = random.Random(seed)
    expr, power, log_power = random_formula(rng)
    sizes = [10 ** rng.uniform(1, top) for top in (4, 9, 18, 18, 40, 80)]
    with mpmath.workdps(400):
        function = sympy.lambdify(n, expr, "mpmath")
        true = [function(mpmath.mpf(size)) for size in sizes]
    assert upper(expr)(n=sizes).log10 == pytest.approx([float(mpmath.log10(z)) for z in true], abs=1e-10)

    rate = upper(expr).rate("n")
    assert rate.power == float(power)
    assert not rate.exact or (log_power is not None and rate.log_power == float(log_power))


def random_tree(rng, depth):
    """A non-negative formula whose differences and ratios nest freely."""
    if not depth:
        a, b = Rational(rng.randint(1, 8), 4), Rational(rng.randint(1, 30), rng.choice([1, 3, 10]))
        return rng.choice([n, n + b, n**a, b / n, log(n + b), 1 + b / n**a, exp(b / n), b + n**-a])
    u, v = random_tree(rng, depth - 1), random_tree(rng, rng.randrange(depth))
    choices = [
        lambda: sympy.Abs(u.subs(n, n + rng.randint(1, 5)) - u, evaluate=False),
        lambda: sympy.Abs(u - v, evaluate=False),
        lambda: u ** Rational(rng.choice([-3, -2, -1, 1, 3, 5]), 2),
        lambda: rng.choice([u + v, u * v, log(1 + u), u / (1 + u)]),
        lambda: u / v,
    ]
    expr = rng.choice(choices)()
    return expr if expr.has(n) and abs(expr.evalf(30, {n: 3}, chop=True)) > 1e-20 else random_tree(rng, depth)


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(s, marks=pytest.mark.verify) for s in range(8, 200))]
)
def test_random_nested_formulas_agree_with_mpmath_in_value_and_rate(seed):
    rng = random.Random(seed)
    expr = random_tree(rng, rng.choice([2, 3]))
    bound, function = upper(expr), sympy.lambdify(n, expr, "mpmath")

    def true_log10(sizes, digits):
        with mpmath.workdps(digits):
            return np.array([float(mpmath.log10(function(mpmath.mpf(size)))) for size in sizes])

    sizes = [int(10 ** rng.uniform(top / 2, top)) for top in (3, 9, 18, 40)]
    assert bound(n=sizes).log10 == pytest.approx(true_log10(sizes, 700), abs=1e-10)

    rate = bound.rate("n")
    if rate.floor:
        function = sympy.lambdify(n, expr.as_independent(n, as_Add=True)[1], "mpmath")
    digits = np.array([100, 300])
    left = true_log10([10**100, 10**300], 4000) - rate.power * digits - rate.log_power * np.log10(digits)
    # A log power that is off by 1/4 would leave 0.12.
    assert not rate.exact or abs(left[1] - left[0]) < 0.06


def test_erfc_is_evaluated_and_inverted_at_any_size():
    tail = upper(sympy.erfc(sqrt(n / x)))
    assert tail(n=1e30, x=1).log10 == pytest.approx(-1e30 / math.log(10))
    assert tail.solve("n", target=0.1, x=100) == math.ceil(100 * mpmath.erfinv(0.9) ** 2) == 136
    assert tail.rate("n", x=100).power == -math.inf
    assert upper(sympy.erf(1 / n)).rate("n").power == -1


@pytest.mark.parametrize("kind", [float, Fraction])
@pytest.mark.parametrize("alpha", [0.6, 0.75, 1.3, 2.2])
def test_equal_terms_cancel_to_exactly_zero_in_a_sweep(kind, alpha):
    for rank in (3, 6, 17, 64):
        heads = [kind(rank - 1), kind(rank), kind(rank + 2)]
        tail = bounds.approximation.pod_tail_finite(alpha=alpha, m_h=heads, C=1, target_rank=kind(rank))
        assert tail.value[0] == pytest.approx(rank ** (-2 * alpha), rel=1e-9)
        assert tail.value[1:].tolist() == [0, 0]
