"""`Bound.minimise`, against brute force in plain numpy."""

import json

import numpy as np
import pytest
import sympy

import bounds
from bounds.core.analyse import minimising
from bounds.symbols import H, L, d, m_FF, m_h, n, rank
from tests.bounds.core.formulas import PARAMETRIC, K, upper

SIZES = ["m_h", "m_FF", "H", "L"]


def random_problem(seed):
    """An error and a cost, as functions that take symbols or arrays, and a budget."""
    rng = np.random.default_rng(seed)
    weights, powers = rng.uniform(0.2, 5, 5).tolist(), rng.uniform(0.3, 2, 4).tolist()
    noise = float(10 ** rng.uniform(-5, -1))

    def cost(m_h, m_FF, H, L):
        return L * (4 * H * m_h + 2 * m_FF)

    def error(*sizes):
        falling = sum(w * size**-p for w, size, p in zip(weights, sizes, powers, strict=False))
        return falling + weights[4] * sizes[0] / (sizes[1] * sizes[2]) + noise * cost(*sizes)

    return error, cost, int(rng.integers(20, 100))


@pytest.mark.parametrize(
    ("seed", "most_tried"), [(s, minimising.MOST_TRIED) for s in range(4)] + [(4, 1), (5, 1)]
)
def test_four_sizes_agree_with_brute_force(seed, most_tried, monkeypatch):
    monkeypatch.setattr(minimising, "MOST_TRIED", most_tried)
    error, cost, budget = random_problem(seed)
    grid = np.indices((25, 50, 25, 17)).reshape(4, -1) + 1.0
    grid = grid[:, cost(*grid) <= budget]
    best = upper(error(m_h, m_FF, H, L)).minimise(over=SIZES, subject_to=[cost(m_h, m_FF, H, L) <= budget])
    assert list(best.chosen.values()) == grid[:, error(*grid).argmin()].tolist()
    assert best.value == pytest.approx(error(*grid).min(), rel=1e-12)
    assert bool(best.notes) == (most_tried == 1)


def test_a_large_budget_is_searched_and_says_so():
    budget, widths = 10**7, np.arange(1, 10**7 // 64)
    errors = 1 / widths + 3 / np.sqrt((budget - 64 * widths) // 7)
    best = upper(1 / m_h + 3 / sympy.sqrt(m_FF)).minimise([m_h, m_FF], 64 * m_h + 7 * m_FF <= budget)
    assert best.chosen["m_h"] == widths[errors.argmin()]
    assert "search" in best.notes[0]


def test_each_setting_gets_its_own_sizes_and_free_parameters():
    total = PARAMETRIC + upper(1 / d)
    sizes, widths = np.array([1e3, 1e5]), np.arange(1, 400)
    table = total(n=sizes, d=widths[:, None]).value
    best = total.given(d=3).minimise("d", n=sizes)
    assert best.chosen["d"].tolist() == widths[table.argmin(axis=0)].tolist()
    assert best.value == pytest.approx(table.min(axis=0))
    assert list(json.loads(json.dumps(best.to_dict()))["chosen"]) == ["d", "eps"]


def test_assumptions_equalities_and_divisibility_are_kept():
    assert upper(1 / rank, assumptions=[rank <= d]).minimise("rank", d=37).chosen == {"rank": 37}
    split = upper(1 / m_h + 3 / H)
    assert split.minimise([m_h, H], [sympy.Eq(H * m_h, d)], d=768).chosen == {"m_h": 16, "H": 48}
    assert upper(1 / H).minimise(H, [sympy.Eq(d % H, 0), H <= 100], d=770).chosen == {"H": 77}


def test_a_keyword_may_be_tied_to_a_size():
    assert upper(K / n + 1 / m_h).minimise("m_h", K=4 * m_h, n=400).chosen == {"m_h": 10}


def test_of_equally_good_sizes_the_smallest_wins():
    finite = bounds.approximation.pod_tail_finite
    assert finite.minimise("m_h", alpha=1, C=1, target_rank=20).chosen == {"m_h": 20}
    assert upper(1 / m_h).minimise([m_h, H], H + m_h <= 9 + H).chosen == {"m_h": 9, "H": 1}


@pytest.mark.parametrize(
    ("over", "subject_to", "message"),
    [
        ([m_h, H], [H <= 9, 64 * H * m_h <= 63], r"no whole m_h, H can meet the budget 64\*H\*m_h <= 63$"),
        ([m_h, H], [H >= 4, H * m_h <= 3], r"the budget H >= 4 and the budget H\*m_h <= 3"),
        ([m_h, H], [m_h <= 9], "keeps falling as H grows"),
        ([m_h, H], [H * m_h == 8], "sympy.Eq"),
        ([m_h, H], ["H <= 8"], "must be a sympy condition"),
        ([m_h, H], [d * H * m_h <= 99], "needs d"),
        ([m_h], [m_h <= 9], "needs H"),
        (["mh", H], [], "did you mean 'm_h'"),
        ([m_h, H, "sigma"], [bounds.symbols.sigma <= 1], "not a whole-number size"),
        ([], [], "over must list"),
    ],
)
def test_what_cannot_be_answered_is_refused_by_name(over, subject_to, message):
    with pytest.raises(bounds.InputError, match=message):
        upper(1 / m_h + 1 / H**2).minimise(over, subject_to)
