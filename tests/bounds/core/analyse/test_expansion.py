from itertools import pairwise

import numpy as np
import pytest
import sympy

import bounds
from bounds.symbols import B_V, H, d, eps, n
from tests.bounds.core.formulas import upper


@pytest.mark.parametrize("bound", bounds.catalogue(), ids=lambda bound: bound.name)
def test_it_agrees_with_the_evaluator(bound):
    result = bound(**bound.example)
    point = bound.example | result.chosen
    for expanded in (bound, bound.given(**bound.example)):
        expr = expanded.expand()
        symbols = sorted(expr.free_symbols, key=str)
        assert {symbol.name for symbol in symbols} <= {*expanded.keywords, *result.chosen}
        numbers = [np.float64(point[symbol.name]) for symbol in symbols]
        value = sympy.lambdify(symbols, expr)(*numbers) if symbols else expr.evalf(10)
        assert float(value) == pytest.approx(result.value, rel=1e-4 if expr.has(sympy.Integral) else 1e-8)


def test_a_derivative_sees_inside_the_definitions():
    entropy = bounds.covering.transformer_norm
    fixed = entropy.given(**{key: x for key, x in entropy.example.items() if key != "H"})
    slope = sympy.diff(fixed.expand(), H)
    assert fixed(H=2).value < fixed(H=2).value + slope.subs(H, 2) < fixed(H=3).value  # it is convex in H
    assert sympy.diff(fixed.expr, H) == 0


def test_a_prediction_expands_to_its_sum_over_the_spectrum():
    predicted = bounds.risk.fisher_prediction([1, 1e-3], signal_variance=1, sigma=1)
    assert float(predicted.expand().subs(n, 1000)) == pytest.approx((1 / 1.001 + 0.5) / 1000)


def test_the_least_of_two_bounds_expands_to_the_lesser():
    entropy = bounds.covering.matrix_entrywise.given(d=4, rows=1, B_11=8, B_x=1)
    best = bounds.excess_risk(entropy, method="best", sigma=1, D=1, train_excess=0, n=1e24)
    result = best()
    point = {"eta": 0.25} | result.chosen
    expr = best.expand()
    assert float(expr.subs({s: point[s.name] for s in expr.free_symbols})) == pytest.approx(result.value)
    assert result.value < best.first().value


def test_ties_are_put_in_and_a_users_symbol_stays_theirs():
    x = sympy.Symbol("n")
    assert upper(d / x).given(d=H**2).expand() == H**2 / x
    assert len(upper(x + n**2).expand().free_symbols) == 1


def test_a_value_outside_an_integral_does_not_reach_its_variable():
    inner = sympy.Symbol("inner")
    bound = upper(sympy.Integral(inner, (eps, 0, 1)) + eps, definitions=[(inner, eps**2)]).given(eps=2)
    assert bound.expand().doit() == sympy.Rational(7, 3)


def test_a_case_that_divides_by_zero_is_not_built():
    flat = bounds.covering.multi_layer_norm
    point = flat.example | {"H": 1, "B_QK": 0}
    assert float(flat.given(**point).expand()) == pytest.approx(flat(**point).value)


def test_a_formula_that_doubles_at_every_step_is_refused_until_it_is_a_number():
    steps = [B_V, *sympy.symbols("x0:200")]
    definitions = [(new, sympy.sqrt(old) + sympy.log(1 + old)) for old, new in pairwise(steps)]
    deep = upper(steps[-1], definitions=definitions)
    with pytest.raises(bounds.InputError, match="more than 50,000"):
        deep.expand()
    assert float(deep.given(B_V=2).expand()) == pytest.approx(deep(B_V=2).value)


def test_huge_values_stay_quick():
    assert bounds.approximation.pod_tail.given(alpha=1, C=1, m_h=10**9).expand().evalf() == pytest.approx(
        1e-9
    )
    with pytest.raises(bounds.InputError, match="too large to write out"):
        bounds.separation.nodup_states.given(block_bits=10**6).expand()


def test_lists_are_refused_unless_unused():
    with pytest.raises(bounds.InputError, match="one value per keyword, but n has 2"):
        upper(d / n).given(n=[1, 2]).expand()
    assert upper(d / n).given(N=[1, 2]).expand() == d / n
