"""Orders with their logarithms, against hand-derived ones and against values along rays."""

import json
import random

import numpy as np
import pytest
import sympy
from sympy import Integral, Min, exp, log, sqrt

import bounds
from bounds import Free, risk
from bounds.core.analyse.orders.search import sizes
from bounds.symbols import H, L, N, d, eps, n, rank
from tests.bounds.core.analyse.test_orders import _ray
from tests.bounds.core.formulas import risk_from, upper

t = sympy.Symbol("t", positive=True)
_NEVER_REFUSED = ("risk.offset", "risk.cross_entropy", "risk.next_token")


@pytest.mark.parametrize(
    ("bound", "expected"),
    [
        (upper(d * log(N) / n + log(n) / n), "O((d·ln(N) + ln(n))/n)"),
        (upper(sqrt(log(2 * n * N**3) / n)), "O(√(ln(n·N)/n))"),
        (upper(log(2 + N / (1 + N)) / n), "O(1/n)"),
        (upper(log(2 + d + rank), assumptions=[rank <= d]), "O(ln(d))"),
        (upper(d / log(n)), "O(d/ln(n))"),
        (upper(L * log(1 + 3**L / eps)), "O(L·ln(1/eps) + L^2)"),
        (upper(Integral(1 / t, (t, 1 / n, 1))), "O(ln(n))"),
        (upper(H * d * log(n) + H**2 + d**2), "O(H·d·ln(n) + H^2 + d^2)"),
        (risk_from(d * log(1 + N / eps)), "O(d·ln(n·N)/n)"),
        (risk_from(d * log(1 + d / eps)), "O(d·ln(n)/n)"),
        (risk_from(log(2 * d) / eps**2), "O(ln(d)^(1/3)/n^(1/3))"),
        (upper(log(t) / n + N / t, free=[Free(t, low=2)]), "O(ln(n·N)/n)"),
        (bounds.rademacher_complexity(d / eps**2), "O(√(d·ln(n)^2/n))"),
        (bounds.rademacher_complexity(d * log(1 + 1 / eps)), "O(√(d/n))"),
        (upper(log(2 + n * log(d) / d)), "O(ln(n))"),
        (upper(log(n) / n, side="lower"), "Ω(ln(n)/n)"),
        (upper(log(n + d), side="exact"), "Θ(ln(d·n))"),
        (upper(log(2 + n / d), side="exact"), "O(ln(n))"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_orders_worked_by_hand(bound, expected):
    assert str(bound.order(logs=True)) == expected


@pytest.mark.parametrize(
    ("bound", "reason"),
    [
        (upper(log(2 + log(n)) / n), "logarithm of a logarithm"),
        (upper(log(n) / log(2 + n / d)), "lower estimate"),
        (upper(log(2 + n / d), side="lower"), "lower estimate"),
        (upper(t / n + N * exp(-(t**2)), free=[Free(t, low=1)]), "itself a power of a logarithm"),
        (upper(Integral(Min(1, 1 / (n * t**2)), (t, 0, 1))), "overstate its powers"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_what_the_rules_cannot_settle_is_refused(bound, reason):
    with pytest.raises(bounds.InputError, match=f"no order with logarithms.*{reason}"):
        bound.order(logs=True)


def test_printing():
    found = risk.offset_multi_layer_rank.order(logs=True, train_excess=0)
    assert str(found) == "O((H·d·rank + d^2)·(L·ln(n) + L^2·ln(H))/n)"
    assert risk.offset_rank.order("n", logs=True, train_excess=0).latex() == r"O\left(\frac{\ln(n)}{n}\right)"
    assert found.expr.subs({H: 1, d: 1, rank: 1, L: 3, n: 1}) == 18
    assert json.loads(json.dumps(found.to_dict()))["text"] == str(found)


def test_two_orders_are_compared():
    def order(expr, logs=True, **options):
        return upper(expr, **options).order(logs=logs)

    assert order(1 / n) < order(log(n) / n) < order(log(n * N) / n) < order(N / sqrt(n))
    assert order(1 / n, logs=False) == order(log(n) / n)
    assert order(3**L) < order(5**L) and order(9**L) == order(3 ** (2 * L))
    assert order(log(n * d)) == order(log(n) + log(d))
    assert order(H * d) <= order(H**2 + d**2)
    assert order(d * rank, assumptions=[rank <= d]) < order(d**2)
    assert not order(d / n) <= order(H / n) and not order(d / n) >= order(H / n)
    assert order(d / n, trivial=1) < order(sqrt(d / n), trivial=1)
    assert not order(d / n) <= order(sqrt(d / n))
    assert order(1 / sympy.Symbol("n")) == order(2 / n)
    with pytest.raises(bounds.InputError, match="treats d as a constant"):
        assert upper(d / n).order("n") <= order(d / n)


def _changes_of_ratio(bound, tries):
    """The change in log10(value/order) along each useful ray. Every other ray holds some variables fixed."""
    names, draw = sizes(bound.keywords) or ["N"], random.Random(bound.name)
    given = bound.given(**{key: x for key, x in bound.example.items() if key not in names})
    try:
        found = given.order(*names, logs=True)
    except bounds.InputError as refusal:
        assert "has no order" in str(refusal)
        return
    shape = upper(found.expr)
    in_exponents = {s.name for power in found.expr.atoms(sympy.Pow) for s in power.exp.free_symbols}
    for attempt in range(tries):
        ray = _ray(names, in_exponents, draw, ends=(300, 4800))
        fixed = [name for name in names if attempt % 2 and name != "n" and draw.random() < 0.5]
        ray |= {name: bound.example.get(name, 2) for name in fixed}
        try:
            result = given(**ray)
        except bounds.InputError:
            continue
        if not np.any(result.vacuous) and np.all(np.isfinite(result.log10)) and np.ndim(result.log10):
            yield fixed, np.diff(result.log10 - shape(**{key: ray[key] for key in shape.keywords}).log10)[0]


@pytest.mark.parametrize(
    "bound",
    [
        b if b.name.startswith(_NEVER_REFUSED) else pytest.param(b, marks=pytest.mark.verify)
        for b in bounds.catalogue()
    ],
    ids=lambda bound: bound.name,
)
def test_every_entry_keeps_a_bounded_ratio_to_its_order_or_is_refused(bound):
    # Logarithms grow 16-fold along a ray, so a missing or a spare ln^(1/3) would change the ratio by 10^0.4.
    changes = list(_changes_of_ratio(bound, tries=10))
    assert not [(fixed, change) for fixed, change in changes if abs(change) > 0.2]
    assert changes or not bound.name.startswith(_NEVER_REFUSED)
