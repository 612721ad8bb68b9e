"""Orders against hand-derived ones, and against the evaluator far out along random rays."""

import math
import random
from decimal import Decimal

import numpy as np
import pytest
import sympy
from sympy import Integral, Max, Min, Rational, exp, log, sqrt

import bounds
from bounds import Free, covering, risk
from bounds.core.analyse.orders.search import sizes
from bounds.symbols import (
    B_11,
    B_C,
    B_QK,
    B_V,
    H,
    L,
    N,
    alpha,
    d,
    eps,
    m_h,
    margin_error,
    n,
    rank,
    train_excess,
)
from tests.bounds.core.formulas import risk_from, upper

PARAMETERS = H * d * rank + d**2
t = sympy.Symbol("t", positive=True)


def same(found, expected):
    return sympy.simplify(found.expr / expected) == 1


@pytest.mark.parametrize(
    ("bound", "names", "expected"),
    [
        (risk.offset_rank, "n H d rank", PARAMETERS / n),
        (risk.offset_multi_layer_rank, "n H d rank L", L**2 * PARAMETERS / n),
        (risk.offset_norm, "n H B_11", H * B_11 ** Rational(2, 3) / n ** Rational(1, 3)),
        (risk.offset_norm, "H", H),
        (risk.offset_rank, "n H rank", H * rank / n),
        (risk.direct_rank, "n H d rank", PARAMETERS / n),
        (risk.chained_norm, "n H B_11", sqrt(H**3 * B_11**2 / n)),
    ],
)
def test_excess_risks(bound, names, expected):
    assert same(bound.order(*names.split(), train_excess=0), expected)


def test_the_cap_of_a_gap_is_dropped_whether_or_not_n_varies():
    assert same(risk.gap_rank.order("n", "H", "d", "rank"), sqrt(PARAMETERS / n))
    assert same(risk.gap_rank.order("H", "d", "rank"), sqrt(PARAMETERS))


def test_the_best_width_gives_the_data_scaling_law():
    total = upper(sympy.zeta(2 * alpha, m_h + 1) + m_h * log(n) / n, free=[m_h], assumptions=[alpha > 0.5])
    assert same(total.order("n"), n ** (-(2 * alpha - 1) / (2 * alpha)))
    assert same(total.order("n", alpha=1.5), n ** Rational(-2, 3))


@pytest.mark.parametrize(("p", "power"), [(1, 2), (2, 2), (3, 3), (5, 5)])
def test_dudleys_integral(p, power):
    complexity = bounds.rademacher_complexity(d / eps**p)
    assert same(complexity.order("n", "d"), (d / n) ** Rational(1, power))


@pytest.mark.parametrize("method", ["chained", "best"])
def test_chaining_gives_a_norm_cover_the_square_root_at_any_depth(method):
    norms = {"H": 1, "B_QK": 2, "B_C": 1, "B_V": 1}
    bound = bounds.excess_risk(covering.multi_layer_norm, method=method, train_excess=0, **norms)
    assert same(bound.order("n", "L"), 5**L / sqrt(n))


def test_a_margin_bound_is_fast_but_for_its_margin_error():
    found = bounds.margin_bound(covering.transformer_rank).order()
    assert same(found, PARAMETERS / n + margin_error)


def test_a_training_error_is_never_hidden():
    assert same(risk.offset_rank.order("n"), 1 / n + train_excess)
    assert risk.offset_rank.order("n", train_excess=0.01).expr == 1


@pytest.mark.parametrize(("B_V", "expected"), [(1, 5 ** (2 * L)), (Rational(1, 5), L**3), (0.1, 1)])
def test_depth_costs_what_a_layer_stretches(B_V, expected):
    found = covering.multi_layer_norm.order("L", H=1, B_QK=2, B_C=1, B_V=B_V)
    assert same(found, expected) and not found.conditions


def test_an_unknown_stretch_is_kept_whole_and_supposed_above_one():
    stretch = B_C * B_V * H * (2 * B_QK + 1)
    found = covering.multi_layer_norm.order("L")
    assert found.expr == stretch ** (2 * L)
    assert [condition.lhs - condition.rhs for condition in found.conditions] == [stretch - 1]
    assert str(found).endswith("> 1") and r"\text{ if }" in found.latex()


@pytest.mark.parametrize(
    ("expr", "options", "expected"),
    [
        (log(1 + 1 / n), {}, 1 / n),
        (log((n + 1) / n), {}, 1 / n),
        (log((n + d) / n), {}, Min(1, d / n)),
        (log(sqrt(n + d) / sqrt(n)), {}, Min(1, d / n)),
        (-log(n / (n + d)), {}, Min(1, d / n)),
        (n ** (1 / d), {}, n ** (1 / d)),
        (n ** (-2 / (2 + d)), {}, n ** (-2 / (2 + d))),
        (exp(log(n) / d), {}, n ** (1 / d)),
        (log(n ** (1 / d)), {}, 1 / d),
        (n ** (1 / n) * 2 ** (1 / d) / n, {}, 1 / n),
        (1 - exp(-d / n), {}, Min(1, d / n)),
        (log(1 + 3**d) / n, {}, d / n),
        (2**d + d**9, {}, 2**d),
        (n**2 + n * d + d**2, {}, n**2 + d**2),
        (1 / (n + d), {}, Min(1 / n, 1 / d)),
        (Max(n, d) ** Rational(1, 3), {}, n ** Rational(1, 3) + d ** Rational(1, 3)),
        (d / t + t / n, {"free": [t]}, sqrt(d / n)),
        (d / t + t / n, {"free": [Free(t, high=1)]}, d),
        (1 / (n * t) + t, {"free": [Free(t, low=1 / d)]}, 1 / sqrt(n) + 1 / d),
        (d / t + n / (1 - t), {"free": [Free(t, high=1)]}, d + n),
        (Integral(t**2, (t, 0, n)), {}, n**3),
        (Integral(1 / t, (t, n, n + 1)), {}, 1 / n),
        (Integral(1 / t**2, (t, n, sympy.oo)), {}, 1 / n),
        (log(log(n)) / n, {}, 1 / n),
        (d * (2 * n - d), {"assumptions": [d <= n]}, n * d),
    ],
)
def test_single_rules(expr, options, expected):
    found = upper(expr, **options)
    assert same(found.order(*(name for name in ("n", "d") if name in found.accepted)), expected)


def test_a_lower_bound_takes_its_best_parameter_too():
    floor = upper(Min(t / n, d / t), free=[t], side="lower")
    assert str(floor.order("n", "d")) == "Ω̃(√(d/n))"


@pytest.mark.parametrize(
    ("expr", "options", "reason"),
    [
        (sqrt(n + 1) - sqrt(n), {}, "can cancel"),
        (n * log(n) - n, {}, "can cancel"),
        (n - d, {"assumptions": [d <= n]}, "can cancel"),
        (t * n + (1 - t) * d, {"free": [Free(t, high=1)]}, "can cancel"),
        (log(1 + 1 / n) - log(1 + 1 / d), {}, "can cancel"),
        (exp(log(n) ** 2), {}, "logarithms in the exponent"),
        (1 - 2 ** (-d / n), {}, "can cancel"),
        (1 - n ** (-1 / d), {}, "can cancel"),
        (Integral(1 / t, (t, n, sympy.oo)), {}, "may diverge"),
        (Integral(1 / t**2, (t, 0, n)), {}, "may diverge"),
        (sympy.gamma(n), {}, "not a sum of powers"),
        (sympy.floor(d / n), {}, "not a sum of powers"),
        (sympy.Piecewise((n, n > d), (1, True)), {}, "separate case"),
        (log(1 + 1 / t) / n + t * 2**d, {"free": [Free(t, high=1)]}, "exponentially"),
        (t + d / (n * t), {"free": [Free(t)], "assumptions": [n * t < 1]}, "no plain limit"),
    ],
)
def test_what_does_not_fit_is_refused(expr, options, reason):
    bound = upper(expr, **options)
    with pytest.raises(bounds.InputError, match=f"mine has no order in .*{reason}"):
        bound.order(*(name for name in ("n", "d") if name in bound.accepted))


@pytest.mark.parametrize(("limit", "order"), [(t < 1 / n, "Õ(d)"), (t >= d, "Õ(d)"), (t > 0, "Õ(√(d/n))")])
def test_an_assumption_limits_a_free_parameter(limit, order):
    assert str(upper(t + d / (n * t), free=[Free(t)], assumptions=[limit]).order("n", "d")) == order


def test_a_distance_from_full_rank_may_stand_only_inside_a_logarithm():
    d, rank, rows = (getattr(bounds.symbols, name) for name in ("d", "rank", "rows"))
    assert str(bounds.covering.matrix_manifold.order("d", "rank", "rows")) == "Õ(rank·(d + rows))"
    unused = sympy.Min(d, rows) - rank
    for expr, fits in [(unused * log(d), [rank <= d, rank <= rows]), (d * log(2 + unused), [rank <= d])]:
        with pytest.raises(bounds.InputError, match="can cancel"):
            upper(expr, assumptions=fits).order("d", "rank", "rows")


def test_bad_names():
    with pytest.raises(bounds.InputError, match="did you mean 'rank'"):
        risk.offset_rank.order("rnak")
    with pytest.raises(bounds.InputError, match="names of keywords"):
        risk.offset_rank.order(["n", "H"])


def test_given_keywords_are_reopened_and_ties_are_followed():
    tied = risk_from(d * log(1 + 1 / eps)).given(n=10, d=N**2)
    assert same(tied.order("n", "N"), N**2 / n)


def test_printing():
    found = risk.offset_multi_layer_rank.order("n", "H", "d", "rank", "L", train_excess=0)
    assert str(found) == "Õ(L^2·(H·d·rank + d^2)/n)"
    assert found.latex() == r"\tilde O\left(\frac{L^{2} \left(H d r + d^{2}\right)}{n}\right)"


def _is_standard(bound):
    is_risk = bound.quantity in ("excess risk", "train-test gap") and "B_QK" in bound.keywords
    return is_risk or bound.name.startswith("covering.")


_NORMS = ("B_x", "B_QK", "B_V", "B_C", "B_w", "B_W")
_NEAR, _FAR = 300, 600  # logarithms of the one large number


def _ray(names, in_exponents, draw, ends=(_NEAR, _FAR)):
    """Each variable as a power of the large number. One in an exponent grows as its logarithm."""
    speeds = {name: draw.uniform(0.1, 1) for name in names}
    speeds |= {"n": draw.uniform(1, 40)} if "n" in names else {}
    speeds |= {"rank": speeds["rank"] * speeds.get("d", 0) * speeds.get("rows", 1)} if "rank" in names else {}

    def value(name, far):
        if name in in_exponents:
            return 2 + round(speeds[name] * far / (1 + far / 6 * ("H" in names)))
        return (
            Decimal(speeds[name] * far * (-1 if name == "eps" else 1)).exp().to_integral()
            or Decimal(-speeds[name] * far).exp()
        )

    return {name: [value(name, far) for far in ends] for name in names}


def _gaps_from_the_evaluator(bound, names, draw, tries):
    """For each useful ray, the slope of the value minus that of the order. None if the order is refused."""
    given = bound.given(**{key: x for key, x in bound.example.items() if key not in names})
    try:
        found = given.order(*names)
    except bounds.InputError as refusal:
        assert not _is_standard(bound) and "has no order in" in str(refusal)
        return None
    shape = upper(found.expr)
    in_exponents = {s.name for power in found.expr.atoms(sympy.Pow) for s in power.exp.free_symbols}
    gaps = []
    for _ in range(tries):
        ray = _ray(names, in_exponents, draw)
        try:
            result = given(**ray)
        except bounds.InputError:
            continue
        if not np.any(result.vacuous) and np.all(np.isfinite(result.log10)):
            ratio = result.log10 - shape(**{key: ray[key] for key in shape.keywords}).log10
            gaps.append(np.diff(ratio)[0] * math.log(10) / (_FAR - _NEAR))
    return gaps


def _check_along_rays(bound, choices, tries):
    draw, useful = random.Random(bound.name), 0
    for names in choices(draw):
        gaps = _gaps_from_the_evaluator(bound, names, draw, tries)
        assert np.abs(gaps or [0]).max() < 0.02, (names, gaps)
        useful += len(gaps or ())
    assert useful or not _is_standard(bound)


@pytest.mark.parametrize("bound", bounds.catalogue(), ids=lambda bound: bound.name)
def test_every_entry_agrees_with_its_values_or_is_refused(bound):
    _check_along_rays(bound, lambda draw: [sizes(bound.keywords) or ["N"]], tries=3)


@pytest.mark.verify
@pytest.mark.parametrize("bound", bounds.catalogue(), ids=lambda bound: bound.name)
def test_so_it_does_in_any_of_its_sizes_and_norms(bound):
    pool = [*sizes(bound.keywords), *(name for name in _NORMS if name in bound.keywords)]

    def choices(draw):
        for _ in range(6):
            names = [name for name in pool if name == "n" or draw.random() < 0.6]
            yield [name for name in names if name != "rank" or "d" in names] or ["N"]

    _check_along_rays(bound, choices, tries=6)
