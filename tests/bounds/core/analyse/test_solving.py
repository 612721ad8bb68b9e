import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sympy import Max, log

import bounds
from bounds.symbols import N, d, delta, m_h, n, rank
from tests.bounds.core.formulas import NORM_BASED, PARAMETRIC, K, risk_from, upper


@given(st.floats(-7, -1))
def test_the_least_n_meets_the_target_and_one_less_does_not(power):
    bound, target = PARAMETRIC.given(d=3), 10**power
    answer = bound.solve("n", target)
    assert isinstance(answer, int)
    assert bound(n=answer).value <= target < bound(n=answer - 1).value


@pytest.mark.parametrize("power", [27, 200])
def test_a_huge_answer_is_safe_and_tight(power):
    answer = NORM_BASED.solve("n", 10.0**-power, K=4)
    assert answer / (27 * 10 ** (3 * power)) == pytest.approx(1, rel=1e-9)
    assert NORM_BASED(n=answer, K=4).log10 <= -power


def test_an_exact_tie_meets_the_target():
    assert upper(1 / n).solve("n", target=[0.01, 1 / 49, 5]).tolist() == [100, 49, 1]


def test_a_rising_bound_gives_its_largest_value_up_to_an_assumption():
    bound = upper(rank * d / n, assumptions=[rank <= d]).given(d=37, rank=2)
    assert bound.solve("rank", 0.1, n=3700) == 10
    assert bound.solve("rank", 0.1, n=1e9) == 37
    assert bound.solve("rank", 0.1, n=1e9).edge == "largest"


def test_real_keywords():
    assert NORM_BASED.solve("K", 0.15, n=2000) == pytest.approx(1, rel=1e-10)
    assert upper(log(1 / delta) / n).solve("delta", 0.1, n=1000) == pytest.approx(math.exp(-100), rel=1e-9)


def test_an_early_dip_is_not_the_answer():
    assert upper(log(n) / n).solve("n", 0.1) == 36  # n = 1 gives 0


def test_a_narrow_valley_is_found():
    valley = upper(1e6 / m_h + m_h)
    assert valley.solve("m_h", 2000.5) == min(m for m in range(1, 2000) if 1e6 / m + m <= 2000.5)


def test_an_unreachable_target_gives_the_floor():
    with pytest.raises(bounds.InputError, match=r"floor is 0\.25"):
        risk_from(K, bias=0.25).solve("n", 0.1, K=1)
    with pytest.raises(bounds.InputError, match="floor is 2000"):
        upper(1e6 / m_h + m_h).solve("m_h", 1999)


@pytest.mark.parametrize("expr", [sympy.exp(-n), sympy.exp(-(2**2**n)), sympy.zeta(n + 1) - 1], ids=str)
def test_underflow_does_not_reach_zero(expr):
    with pytest.raises(bounds.InputError, match="cannot reach 0"):
        upper(expr).solve("n", 0)
    assert upper(expr * sympy.Max(0, 5 - n)).solve("n", 0) == 5


def test_rounding_error_does_not_reach_a_floor():
    with pytest.raises(bounds.InputError, match="cannot reach"):
        upper(1 + 1 / n).solve("n", 1)


def test_a_lower_bound_gives_a_necessary_condition():
    answer = upper(Max(0, 1 - n / (N * d)), side="lower").solve("n", 0.3, N=10, d=10)
    assert (answer, answer.necessary) == (70, True)
    assert "necessary" in repr(answer)


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [("N", 1, "does not depend on N"), ("m", 1, "unknown keyword"), ("n", -1, "target must be")],
)
def test_bad_questions(name, target, message):
    with pytest.raises(bounds.InputError, match=message):
        upper(1 / n).solve(name, target)


def test_no_edge_is_an_error():
    with pytest.raises(bounds.InputError, match="at every d"):
        upper(sympy.tanh(d)).solve("d", 2)


def test_gaps_in_the_allowed_values_are_stepped_over():
    odd = upper(1 / n, assumptions=[sympy.Eq(2 * sympy.floor(n / 2) + 1, n)])
    assert odd.solve("n", [1 / 9602, 1 / 9603, 1 / 4, 1e-7]).tolist() == [9603, 9603, 5, 10_000_001]


def test_an_edge_just_above_zero_is_not_zero():
    assert upper(sympy.tanh(bounds.symbols.sigma)).solve("sigma", 1e-30) == pytest.approx(
        1e-30, rel=1e-9, abs=0
    )


@pytest.mark.parametrize(
    "formula",
    [
        lambda lib, n: 10 * lib.ceiling(lib.log(n) / lib.log(2)) / n,
        lambda lib, n: lib.ceiling(n / 700) ** 2 * 700 / n**2 + 30 / n,
        lambda lib, n: lib.ceiling(n**0.5) / n,
        lambda lib, n: 100 / n + lib.exp(-(((n - 5000) / 3) ** 2)) / 10,
    ],
    ids=["doublings", "batches", "roots", "bump"],
)
def test_the_bound_stays_below_the_target_from_the_answer_on(formula):
    sizes = np.arange(1.0, 200_000)
    with np.errstate(under="ignore"):
        values = formula(SimpleNamespace(ceiling=lambda x: np.ceil(x - 1e-12), log=np.log, exp=np.exp), sizes)
    for target in (0.058, 0.0311, 0.00713):
        answer = upper(formula(sympy, n)).solve("n", target)
        assert (answer, answer.note) == (sizes[values > target].max() + 1, "")


def test_a_step_is_seen_under_a_free_parameter_and_on_the_way_up():
    doublings = sympy.ceiling(log(n, 2))
    assert upper(25 * doublings**2 / (n**2 * K) + K, free=[K]).solve("n", 0.058) == 2069
    assert upper(n / sympy.ceiling(log(n + 1, 2))).solve("n", 185) == 2035  # it is met again from 2048


def test_a_valley_has_two_edges_and_says_so():
    rate = bounds.approximation.pod_rate.given(constant=1, N=1, C=1, alpha=1, C_ff=1, beta_ff=1, m_FF=1e6)
    meeting = [m for m in range(1, 1000) if 1 / m + m**2 / 1e6 <= 0.03]
    answer = rate.solve("m_h", 0.03)
    assert (answer, answer.other_edge) == (meeting[0], meeting[-1])
    assert f"only up to m_h = {meeting[-1]}" in repr(answer)
    with pytest.warns(UserWarning, match="rises past the target again at 1 of 2"):
        rate.solve("m_h", [0.03, 2])
    assert upper(1 / n + n / 1e40).solve("n", 0.01001).other_edge == pytest.approx(1.001e38)


def test_a_difference_is_inverted_past_the_digits_of_floats():
    answer = upper(1 - sympy.Rational(1, 20) ** (1 / n)).solve("n", 1e-18)
    assert answer == pytest.approx(math.log(20) * 1e18, rel=1e-9)


def test_a_note_that_voids_the_guarantee_marks_values_sums_and_solutions():
    bound = upper(1 / n, notes=[bounds.Note("too few samples", when=n < 100, voids=True)])
    assert (bound(n=10).indication, bound(n=1000).indication) == (True, False)
    assert (bound + upper(2 / n))(n=10).indication
    assert repr(bound(n=10)).count("too few samples") == 1
    assert "not a guarantee: too few samples" in bound.solve("n", 0.1).note
    assert bound.solve("n", 0.001).note == ""


def test_a_solution_and_a_rate_convert_to_strict_json():
    records = [upper(1 / n).solve("n", 0.1), upper(1 / log(n)).solve("n", 1e-3), upper(2**n).rate("n")]
    small, huge, rate = json.loads(json.dumps([record.to_dict() for record in records], allow_nan=False))
    assert (small["value"], small["edge"]) == (10, "least")
    assert (huge["value"], huge["log10"]) == (None, pytest.approx(1000 / math.log(10)))
    assert (rate["power"], rate["text"]) == (None, "grows faster than any power of n")
