"""Integrals against mpmath and closed forms."""

import math
import random

import mpmath
import pytest
import sympy
from sympy import Abs, Integral, Min, Piecewise, Rational, erfc, exp, floor, log, oo, sqrt

import bounds
from bounds.symbols import eps, n
from tests.bounds.core.formulas import K, Lambda, upper

u = sympy.Symbol("u", real=True)


def value(integrand, low, high):
    return upper(Integral(integrand, (u, low, high)))().value


@pytest.mark.parametrize(
    ("integrand", "low", "high", "true"),
    [
        (exp(-u), 0, oo, 1),
        (exp(-(u**2) / 2), -oo, oo, math.sqrt(2 * math.pi)),
        (u**2, -2, 1, 3),
        (u**3 / (exp(u) - 1), 0, oo, math.pi**4 / 15),
        (1 - (1 - exp(-u)) ** 4, 0, oo, 25 / 12),  # the mean of the largest of four exponentials
        (1 - sympy.erf(u), 0, oo, math.pi**-0.5),
        (erfc(u), 0, oo, math.pi**-0.5),
        (u ** Rational(-101, 100), 1, oo, 100),
        (u ** Rational(-99, 100), 0, 1, 100),
        (1 / (u * log(u) ** 2), sympy.E, oo, 1),
        (1 / sqrt(1 - u), 0, 1, 2),
        (exp(-u) + exp(-((u - 1000) ** 2)), 0, oo, 1 + math.pi**0.5),
        (1 / (1 + u) ** 2 + exp(-u / 10**60) / 10**60, 0, oo, 2),
        (Piecewise((1, Abs(u - 5) < 0.001), (0, True)), 0, 100, 0.002),
        (floor(u), 0, 10, 45),
    ],
    ids=str,
)
def test_closed_forms(integrand, low, high, true):
    assert value(integrand, low, high) == pytest.approx(true, rel=2e-5)


@pytest.mark.parametrize("low", [0, 1e-30, 0.3])
def test_integrals_err_upward_and_only_just(low):
    dudley = upper(
        Integral(sympy.sqrt(Lambda), (eps, sympy.Symbol("a"), 1)), definitions={Lambda: log(1 + 4 / eps)}
    )
    exact = mpmath.quad(lambda e: mpmath.sqrt(mpmath.log(1 + 4 / e)), [low, 1])
    assert exact <= dudley(a=low).value <= exact * (1 + 1e-3)


def random_integrand(rng):
    """A sum of two integrable shapes at random scales, and the points at which mpmath must cut the range."""
    shapes, cuts = [], []
    for _ in range(2):
        scale, p = sympy.Float(10 ** rng.uniform(-4, 4)), Rational(rng.randint(1, 12), 4)
        x = u / scale
        shape = [
            x ** (p - Rational(1, 2)) * exp(-x),
            exp(-(x**p)),
            (1 + x) ** (-1 - p),
            Min(1, 2 * exp(-(x**2))),
            exp(-((10 * p * (x - 1)) ** 2)),
            sqrt(log(1 + 1 / x)) / (1 + x**2),
            Abs(x - 1) ** p * exp(-x),
        ]
        shapes.append(rng.choice(shape) / scale)
        cuts += [float(scale) * k for k in (1e-3, 0.1, 0.5, math.log(2) ** 0.5, 1, 1.2, 2, 5, 30, 1e3, 1e6)]
    return sum(shapes), cuts


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(s, marks=pytest.mark.verify) for s in range(8, 120))]
)
def test_random_integrands_agree_with_mpmath(seed):
    rng = random.Random(seed)
    integrand, cuts = random_integrand(rng)
    low = 0 if seed % 2 else min(cuts) * 10 ** rng.uniform(0, 3)
    high = math.inf if seed % 4 < 2 else low + max(cuts) * 10 ** rng.uniform(-8, -4)
    f = sympy.lambdify(u, integrand, "mpmath")
    edges = [
        mpmath.log(x) for x in (low or 1e-60, *sorted(c for c in cuts if low < c < high), min(high, 1e60))
    ]
    true = float(mpmath.quad(lambda t: f(mpmath.exp(t)) * mpmath.exp(t), edges))
    assert value(integrand, low, high) == pytest.approx(true, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("integrand", "low", "high"),
    [
        (1 / (1 + u), 0, oo),
        (exp(-u) + 1e-30 / (1 + u), 0, oo),
        (1 / (u * log(u)), 2, oo),
        (1 / (1 - u), 0, 1),
        (sympy.erf(2 * u) - sympy.erf(u), 100, 200),
        (u**1e30 * (1 - u) ** 2, 0, 1),
        (u - 1, 0, 3),
        (u, 2, 1),
    ],
    ids=str,
)
def test_what_cannot_be_integrated_is_refused(integrand, low, high):
    with pytest.raises(bounds.InputError, match="an integral must converge"):
        value(integrand, low, high)


def test_a_tail_bound_integrates_at_any_n_and_has_its_rate_and_inverse():
    tail = upper(Integral(Min(1, 2 * exp(-2 * n * u**2)), (u, 0, 1)))
    kink = math.log(2) ** 0.5
    constant = (kink + math.pi**0.5 * math.erfc(kink)) / 2**0.5
    assert tail(n=[1e2, 1e12, 1e200]).value == pytest.approx(
        [constant / 10**k for k in (1, 6, 100)], rel=1e-5, abs=0
    )
    assert tail.rate("n") == bounds.Rate(-0.5)
    assert tail.solve("n", 0.01) == math.ceil((constant / 0.01) ** 2)


def test_a_subtracted_integral_and_a_lower_bound_err_on_the_safe_side():
    mass = Integral(exp(-u), (u, 0, n))
    assert 1 <= upper(1 - mass)(n=4).value / math.exp(-4) < 1.001
    assert 0.99999 < upper(mass, side="lower")(n=4).value / -math.expm1(-4) <= 1
    with pytest.raises(bounds.InputError, match="lost to rounding"):
        upper(1 - mass)(n=20)


@pytest.mark.parametrize(
    ("mass", "true"),
    [
        (Integral(1 / sqrt(1 - u), (u, 0, 1)), 2),
        (Integral(floor(u), (u, 0, 10)), 45),
        (Integral(Min(1, u**2), (u, 0, 3)), 7 / 3),
        (Integral(Integral(sqrt(u), (u, 0, K)), (K, 0, 1)), 4 / 15),
    ],
    ids=str,
)
def test_an_integral_errs_on_the_safe_side_under_a_minus_sign_or_a_fraction_bar(mass, true):
    for expr, exact in ((mass, true), (2 * true - mass, true), (1 / mass, 1 / true)):
        assert exact <= upper(expr)().value <= exact * (1 + 1e-4)
        assert exact >= upper(expr, side="lower")().value >= exact * (1 - 1e-4)


def test_a_double_integral_has_its_value_and_order():
    inner = Integral(u, (u, 0, K))
    for bound in (
        upper(Integral(inner, (K, 0, n))),
        upper(Integral(Lambda, (K, 0, n)), definitions={Lambda: inner}),
    ):
        assert bound(n=3).value == pytest.approx(4.5, rel=1e-5)
        assert bound.order("n").expr == n**3


def test_a_free_parameter_is_chosen_by_the_true_integral():
    truncated = upper(K / n + Integral(exp(-u), (u, K, oo)), free=[K])(n=1000)
    assert truncated.value == pytest.approx((math.log(1000) + 1) / 1000, rel=1e-4)
