import json
import pickle
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sympy import Integral, Max, Min, exp, log

import bounds
from bounds.core.evaluate import formula
from bounds.symbols import B_x, L, N, d, eps, m_h, n, rank
from tests.bounds.core.formulas import NORM_BASED, PARAMETRIC, K, Lambda, by_mpmath, upper

x, y = sympy.symbols("x y", positive=True)

EXPRESSIONS = [
    x * y**3 + x**-2,
    log(1 + x * y),
    sympy.sqrt(x) / (y + 1) ** sympy.Rational(7, 3),
    Max(x, 1 / y) + Min(x, y),
    sympy.Abs(3 * x - sympy.pi * y),
    sympy.tanh(x) * y,
    1 - exp(-x / (1 + x)),
    sympy.ceiling(x / sympy.pi) * y,
    sympy.zeta(2 + 1 / (1 + y), 1 + x),
    sympy.Piecewise((x, x < y), (1 / x, True)),
]


@pytest.mark.parametrize("expr", EXPRESSIONS, ids=str)
@given(powers=st.tuples(*[st.integers(-6, 6) | st.integers(-3000, 3000)] * 2))
def test_any_magnitude_agrees_with_mpmath(expr, powers):
    bound = upper(expr)
    texts = {"x": f"1.7e{powers[0]}", "y": f"2.9e{powers[1]}"}
    with mpmath.workdps(3100 + 3000 * expr.has(log) if expr.has(log, exp) else 40):
        point = [mpmath.mpf(text) for text in texts.values()]
        exact = sympy.lambdify((x, y), expr, [{"zeta": _hurwitz}, "mpmath"])(*point)
    result = bound(**{key: Decimal(texts[key]) for key in bound.keywords})
    assert result.log10 == pytest.approx(float(mpmath.log10(exact)), abs=1e-9)


def _hurwitz(s, a):
    return mpmath.zeta(s, a) if a < 1e20 else a ** (1 - s) / (s - 1)


@pytest.mark.parametrize(
    ("expr", "point"),
    [
        (sympy.zeta(x, y), {"x": 800, "y": 9}),
        (sympy.zeta(x, y), {"x": 150, "y": 700}),
        (sympy.binomial(x, y), {"x": 5000, "y": 2000}),
        (sympy.factorial(x) / sympy.gamma(y), {"x": 500, "y": 300}),
        (sympy.loggamma(x) * sympy.erfc(y), {"x": 1e30, "y": 40}),
    ],
    ids=str,
)
def test_special_functions_past_the_float_range(expr, point):
    bound = upper(expr)
    if expr.has(sympy.zeta):
        exact = mpmath.fsum((mpmath.mpf(point["y"]) + k) ** -point["x"] for k in range(400))
    else:
        exact = by_mpmath(bound, **point)
    assert bound(**point).log10 == pytest.approx(float(mpmath.log10(exact)), abs=1e-9)


def test_ordinary_arithmetic_is_exact_even_beside_an_overflow():
    assert upper(2 ** (2**d))(d=[4, 20]).value.tolist() == [65536, np.inf]
    assert upper(x / y)(x=49, y=49).value == 1
    assert upper(sympy.floor(log(x) / log(10)))(x=1000).value == 3
    assert upper(d**6)(d=np.array([4096])).value[0] == 2.0**72


def test_a_deep_chain_has_a_finite_logarithm():
    radii = sympy.symbols("r0:97")
    chain = [
        (radii[0], B_x),
        *((after, 1e4 * before) for before, after in pairwise(radii)),
    ]
    result = upper(radii[-1] ** 2, definitions=chain)(B_x=1)
    assert (result.value, result.log10) == (np.inf, pytest.approx(768))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["value"] is None


def test_an_upper_bound_never_underflows_to_zero():
    result = upper(exp(-x))(x=1e4)
    assert result.value > 0
    assert result.to_dict()["value"] is None
    assert upper(Max(0, 1 - x))(x=2).to_dict()["log10"] is None


def test_keywords_broadcast_and_N_is_always_accepted():
    result = PARAMETRIC(n=[[1e3], [1e6]], d=2, N=[4, 8, 16])
    assert result.value.shape == result.vacuous.shape == result.chosen["eps"].shape == (2, 3)
    assert result.value[1, 2] == pytest.approx(float(PARAMETRIC(n=1e6, d=2)))
    assert np.asarray(PARAMETRIC(n=[], d=2)).shape == (0,)


def test_a_large_sweep_is_the_same_in_pieces(monkeypatch):
    settings = {"n": np.geomspace(10, 1e9, 300)[:, None], "K": [1, 5]}
    whole = NORM_BASED(**settings).value
    monkeypatch.setattr(formula, "_NUMBERS_IN_MEMORY", 20_000)
    assert NORM_BASED(**settings).value == pytest.approx(whole, rel=1e-13)


@given(st.integers(0, 3000), st.integers(-3000, 3000))
def test_minimising_finds_the_closed_form(n_power, K_power):
    result = NORM_BASED(n=10**n_power, K=Fraction(10) ** K_power)
    assert result.log10 == pytest.approx(np.log10(1.5) + (np.log10(2) + K_power - n_power) / 3, abs=1e-10)


def test_two_free_parameters_meet_the_am_gm_inequality():
    result = upper(K / (x * y) + x + y, free=[x, y])(K=[8, 1e30])
    assert result.value == pytest.approx([6, 3e10], rel=1e-10)


def test_free_parameters_keep_to_their_range_or_take_the_value_passed():
    limited = upper(1 / (n * eps) + eps, free=[bounds.Free(eps, low=0.01, high=0.1)])
    assert limited(n=[1, 1e3, 1e9]).chosen["eps"] == pytest.approx([0.1, 1e3**-0.5, 0.01], rel=1e-6)
    assert limited(n=1, eps=0.05).value == pytest.approx(20.05)
    with pytest.raises(bounds.AssumptionError, match=r"eps = 0\.5"):
        limited(n=1, eps=0.5)


def test_a_whole_free_parameter_matches_brute_force():
    amplitudes = np.geomspace(0.1, 1e4, 50)
    widths = np.arange(1, 200)[:, None]
    result = upper(K / m_h + m_h, free=[m_h])(K=amplitudes)
    assert result.value == pytest.approx((amplitudes / widths + widths).min(axis=0))


def test_a_lower_bound_is_maximised():
    result = upper(x * exp(-x), free=[x], side="lower", trivial=0)()
    assert (result.value, result.vacuous) == (pytest.approx(1 / np.e), False)


@pytest.mark.parametrize("count", [1, 3000])
def test_the_terms_under_a_search_may_be_negative(count):
    sizes = np.geomspace(5, 1e4, count)
    assert upper(K**2 + 1 + x**2 - 2 * x * K, free=[x])(K=sizes / 1e3).value == pytest.approx(1, rel=1e-6)
    floor = upper(1 - x - 1 / (n * x), free=[x], side="lower")
    assert floor(n=sizes).value == pytest.approx(1 - 2 / np.sqrt(sizes), rel=1e-6)


def test_terms_add_up_and_vacuity_follows_the_trivial_bound():
    result = NORM_BASED(n=[1, 1e6], K=1)
    assert sum(result.terms.values()) == pytest.approx(result.value)
    assert result.vacuous.tolist() == [True, False]
    assert "vacuous" in repr(result)


def test_a_divergent_integral_or_undefined_value_is_an_error():
    with pytest.raises(bounds.InputError, match="infinite"):
        upper(Integral(1 / eps, (eps, 0, x)))(x=1)
    with pytest.raises(bounds.InputError, match="undefined"):
        upper(Min(1, sympy.sqrt(x - 2), evaluate=False))(x=1)


def test_given_can_be_overridden_and_tied_to_other_keywords():
    small = NORM_BASED.given(K=1)
    assert (small.keywords, NORM_BASED.keywords) == (("n",), ("n", "K"))
    assert small(n=2, K=8).value == pytest.approx(3)
    tied = NORM_BASED.given(K=N**3)
    assert tied(n=2, N=4).value == pytest.approx(6)
    assert tied(n=2, K=8).value == pytest.approx(3)
    with pytest.raises(bounds.InputError, match="in terms of itself"):
        NORM_BASED.given(K=2 * K)


def test_symbols_match_by_name_even_where_sympy_has_a_built_in():
    mixed = upper(sympy.Symbol("N") * sympy.Symbol("gamma") + N + sympy.Symbol("E"))
    assert mixed(N=10, gamma=2, E=1).value == 31


def test_a_composed_bound_inherits_conditions_and_caveats():
    inner = (
        upper(rank * d, assumptions=[rank <= d], constants="order-only").given(d=4).as_indication("a guess")
    )
    outer = upper(Lambda / n, uses={Lambda: inner}, trivial=1)
    result = outer(n=2, rank=2, constant=3)
    assert (result.value, result.indication, result.vacuous) == (12, True, None)
    with pytest.raises(bounds.AssumptionError, match="rank <= d, but d = 4, rank = 5"):
        outer(n=2, rank=5, constant=1)


def test_an_order_only_bound_needs_its_constant_or_an_anchor():
    shape = upper(1 / n, constants="order-only")
    with pytest.raises(TypeError, match="needs constant"):
        shape(n=10)
    anchored = shape.anchored(0.5, n=10)
    assert anchored(n=100).value == pytest.approx(0.05)
    assert "anchored at n = 10" in repr(anchored(n=100))
    assert "order-only" in anchored.latex()
    with_floor = upper(0.1 + bounds.symbols.constant / n, constants="order-only")
    assert with_floor.anchored(0.5, n=10)(n=20).value == pytest.approx(0.3)
    with pytest.raises(bounds.InputError, match="never anchored"):
        NORM_BASED.anchored(1, n=1, K=1)


def test_a_bound_can_be_sent_to_a_worker():
    copy = pickle.loads(pickle.dumps(NORM_BASED.given(K=8)))
    assert copy(n=2).value == pytest.approx(3)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"n": 10}, "needs d"),
        ({"n": 10, "D": 2}, "unknown keyword 'D': did you mean 'd'"),
        ({"n": [10, 0], "d": 2}, "at least 1, but n = 0"),
        ({"n": 10, "d": 2.5}, "whole number.*d = 2.5"),
        ({"n": 10, "d": 2, "N": -1}, "N = -1"),
        ({"n": float("nan"), "d": 2}, "n must be finite"),
        ({"n": "10", "d": 2}, "n must be a number"),
        ({"n": True, "d": 2}, "n must be a number"),
        ({"n": None, "d": 2}, "n must be a number"),
        ({"n": [1, 2], "d": [1, 2, 3]}, "do not broadcast"),
        ({"n": np.ones((5000, 1)), "d": np.ones(5000)}, "limit"),
    ],
)
def test_bad_keywords_get_one_line_that_names_the_cause(values, message):
    with pytest.raises(bounds.InputError, match=message) as refusal:
        PARAMETRIC(**values)
    assert "\n" not in str(refusal.value)


def test_bad_definitions_are_refused():
    with pytest.raises(bounds.InputError, match="not str"):
        upper("1/n")
    with pytest.raises(bounds.InputError, match="did you mean 'upper'"):
        upper(1 / n, side="uper")
    with pytest.raises(bounds.InputError, match="besselj cannot be evaluated"):
        upper(sympy.besselj(1, L))(L=1)
    with pytest.raises(bounds.InputError, match=r"Sum cannot be evaluated.*closed form"):
        upper(sympy.Sum(1 / x**2, (x, n, sympy.oo)))(n=1)
    with pytest.raises(bounds.InputError, match="two different definitions"):
        upper(Lambda, definitions=[(Lambda, 1), (Lambda, 2)])


def test_text_stays_text():
    odd = bounds.Bound("<b>", sympy.Symbol("$x_{") + 1, quantity="risk", side="upper", notes=["<i>"])
    assert r"\text{\$x\_\{}" in odd.latex()
    page = odd(**{"$x_{": 1})._repr_html_()
    assert "&lt;b&gt;" in page
    assert "<i>" not in page


def test_a_definition_never_captures_a_users_symbol():
    inner = upper(x * y, definitions={y: 2 * n})
    for compose in (
        lambda: upper(Lambda + y, uses={Lambda: inner}),
        lambda: upper(Lambda * x, definitions={x: 3}, uses={Lambda: inner}),
        lambda: inner.given(x=y),
    ):
        with pytest.raises(bounds.InputError, match="its own definition of"):
            compose()


def test_a_prediction_as_an_input_makes_an_indication():
    assert upper(x)(x=upper(y, side="approximate")(y=1)).indication
    assert not upper(x)(x=upper(y)(y=1)).indication
