import json
import math
import re

import pytest
import sympy
from matplotlib.figure import Figure

import bounds
import empirical
from bounds import Rate, published, risk
from bounds.symbols import B_QK, d, eps
from tests.empirical.figures.legibility import faults

SHARED = {
    "H": 2,
    "d": 16,
    "B_x": 1,
    "B_QK": 2,
    "B_V": 1,
    "B_C": 1,
    "B_w": 1,
    "sigma": 0.5,
    "D": 2,
    "train_excess": 0,
}


@pytest.fixture(scope="module")
def rows():
    compared = [risk.offset_rank, "risk.offset_norm", risk.offset_finite]
    return bounds.compare(compared, n=1e6, rank=2, B_11=8, functions=10, offset=1, **SHARED)


def test_each_bound_gets_its_own_keywords(rows):
    assert [row.result.value for row in rows] == pytest.approx(
        [0.138876, 27.1064, math.log(10) / 2e6], rel=5e-6
    )
    assert [row.rate for row in rows] == [Rate(-1, 1), Rate(-1 / 3), Rate(-1)]


def test_useful_from_is_the_first_n_that_is_not_vacuous(rows):
    for row in rows[:2]:
        assert list(row.bound(n=[row.useful_from - 1, row.useful_from]).vacuous) == [True, False]
    assert rows[2].useful_from is None


def test_a_capped_gap_is_not_called_useful_because_its_excess_rounds_away():
    gap = bounds.train_test_gap(1e200 / eps**2, B_f=1, kappa=1, b=2, delta=0.05)
    (row,) = bounds.compare(gap)
    assert 203 < row.useful_from.log10 < 204 and row.result is None


def test_a_vacuous_floor_is_never_useful():
    comparison = bounds.compare({"<b>stuck</b>": bounds.excess_risk(1)}, sigma=1, D=1, train_excess=1)
    assert comparison[0].useful_from is None and "never" in str(comparison)
    assert "&lt;b&gt;stuck" in comparison._repr_html_()


@pytest.mark.verify
def test_the_least_of_two_bounds_is_useful_as_soon_as_either_is():
    entropy = bounds.covering.matrix_entrywise.given(d=4, rows=1, B_11=8, B_x=1)
    best = bounds.excess_risk(entropy, method="best", sigma=1000, D=1, train_excess=0)
    (row,) = bounds.compare(best)
    assert best.first(n=row.useful_from * 1.01).vacuous
    assert list(best(n=[row.useful_from * 0.99, row.useful_from * 1.01]).vacuous) == [True, False]


def test_a_users_symbol_may_have_the_name_of_an_option():
    mine = bounds.Bound("mine", sympy.Symbol("order") * d, quantity="size", side="upper")
    assert bounds.compare(mine, order=3, d=2)[0].result.value == 6


def test_rows_print_and_export(rows):
    lines = str(rows).splitlines()
    assert "vacuous" not in lines[1] and "27.1064 (vacuous)" in lines[2]
    assert json.loads(json.dumps(rows.to_dicts(), allow_nan=False))[1]["rate"] == "n^(-1/3)"


def test_quantities_never_share_an_axis(rows):
    figure = empirical.plot_comparison(rows, n=[1e6, 1e8])
    assert [ax.get_ylabel() for ax in figure.axes] == ["excess risk", "complexity"]
    assert figure.axes[0].lines[0].get_ydata() == pytest.approx([0.138876, 1.92369e-3], rel=5e-6)
    with pytest.raises(bounds.InputError, match="one axis cannot hold"):
        empirical.plot_comparison(rows, ax=Figure().subplots())


def test_it_draws_on_a_given_axis():
    ax = Figure().subplots()
    comparison = bounds.compare(risk.offset_finite, functions=10, offset=1)
    assert empirical.plot_comparison(comparison, ax=ax) is ax.figure and len(ax.lines) == 1


@pytest.mark.parametrize(
    ("compared", "values", "words"),
    [
        ([], {}, "at least one bound"),
        ([3], {}, "not int"),
        (["risk.offset_finite"], {"functions": 2, "ofset": 1}, "did you mean 'offset'"),
        (["risk.offset_finite"], {"functions": 2}, "needs.*offset"),
        (
            ["risk.offset_finite"],
            {"functions": [2, 3], "offset": 1, "n": [1, 2]},
            "both functions and n vary",
        ),
        (["risk.offset_finite"], {"functions": 2, "offset": 1, "order": ["rank"]}, "unknown keyword 'rank'"),
        (["risk.offset_finite"], {"quantity": "train-test gap"}, "offset"),
        (["approximation.pod_tail"], {"quantity": "excess risk"}, "does not convert"),
    ],
)
def test_refusals(compared, values, words):
    with pytest.raises(bounds.InputError, match=words):
        bounds.compare(compared, **values)


DEEP = {"H": 1, "d": 16, "rank": 2, "B_11": 8, "B_x": 1, "B_QK": 2, "B_V": 1, "B_C": 1, "B_w": 1}
LOSS = {"B_f": 1, "kappa": 1, "b": 2, "delta": 0.05}
ENTROPIES = ["covering.multi_layer_rank", "published.trauger_tewari_entropy"]


def test_a_list_chooses_the_keyword_to_compare_over():
    comparison = bounds.compare(ENTROPIES, L=[1, 2, 6], eps=1, **DEEP)
    assert comparison[1].result.value == pytest.approx([18438.4, 771768, 2.63976e13], rel=5e-6)
    assert comparison[0].rate == Rate(2) and "rate in L" in str(comparison)
    (ax,) = empirical.plot_comparison(comparison).axes
    assert ax.get_xlabel() == "layers $L$" and ax.get_xscale() == "linear"
    assert ax.lines[1].get_ydata() == pytest.approx(comparison[1].result.value)


def test_a_figure_may_go_over_another_keyword_than_the_table(rows):
    ax = empirical.plot_comparison(rows, rank=[2, 4]).axes[0]
    assert ax.lines[0].get_ydata()[0] == pytest.approx(0.138876, rel=5e-6)
    assert ax.lines[1].get_ydata() == pytest.approx([27.1064] * 2, rel=5e-6)  # it has no rank


def test_each_keyword_gets_a_panel_that_fits_the_page():
    comparison = bounds.compare(ENTROPIES, L=2, eps=1, **DEEP)
    figure = empirical.plot_comparison(comparison, L=[1, 2, 6], B_11=[8, 800], width=5.5)
    by_depth, by_norm = (ax.lines[1].get_ydata() for ax in figure.axes)
    assert by_depth == pytest.approx([18438.4, 771768, 2.63976e13], rel=5e-6)
    assert by_norm == pytest.approx([771768, 771768e4], rel=5e-6)
    assert figure.get_figwidth() == 5.5 and faults(figure) == []
    ours, theirs = (text.get_text() for text in figure.axes[0].get_legend().get_texts())
    assert "claim" in theirs and "claim" not in ours


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"H": [1], "ax": Figure().subplots()}, "one axis cannot hold"),
        ({"H": [1], "width": "wide"}, "width must be"),
        ({"q": [1, 2]}, "has the keyword q"),
        ({"H": "x"}, "list of numbers"),
    ],
)
def test_refusals_to_draw(rows, values, words):
    with pytest.raises(bounds.InputError, match=words):
        empirical.plot_comparison(rows, **values)


@pytest.mark.verify
def test_ours_wins_and_loses_where_the_guide_says():
    model = DEEP | LOSS | {"L": 1, "d": 768, "rank": 8}
    rows = bounds.compare(*ENTROPIES, "covering.multi_layer_norm", quantity="train-test gap", **model)
    by_rank, theirs, by_norm = (row.bound.given(n=1e14) for row in rows)
    assert [by_rank(n=1e9).value, theirs(n=1e9).value] == pytest.approx([0.86, 0.76], abs=0.005)
    assert [bound(n=1e8).vacuous for bound in (by_rank, theirs, by_norm)] == [True, False, False]
    assert by_rank().value / theirs().value == pytest.approx(0.5, abs=0.03)
    assert by_norm().value / theirs().value == pytest.approx(1.08, abs=0.005)
    assert list(by_norm(L=[2, 3, 4]).value < theirs(L=[2, 3, 4]).value) == [False, True, True]
    assert list(by_rank(rank=[192, 384]).value < theirs().value) == [True, False]


def test_conversions_are_the_risk_theorems_and_are_stated():
    one_layer = published.trauger_tewari_rademacher.given(B_w_l1=1, B_C_l1=1, B_V_l1=1, constant=1)
    entropy, complexity = comparison = bounds.compare(
        ENTROPIES[1], one_layer, quantity="train-test gap", n=1e12, L=1, H=1, **LOSS,
        **{key: x for key, x in DEEP.items() if key not in ("H", "rank")},
    )  # fmt: skip
    confidence = 2 * math.sqrt(math.log(20) / 2e12)
    cutoff = 3 * math.sqrt(18438.4 / 1e12)
    assert entropy.result.value == pytest.approx(8 * cutoff * (1 - math.log(cutoff)) + confidence, rel=1e-4)
    rademacher = one_layer(n=1e12, d=16, H=1, B_x=1, B_11=8).value
    assert complexity.result.value == pytest.approx(2 * rademacher + confidence)
    for table in (str(comparison), comparison._repr_html_(), comparison.to_latex(), comparison.to_markdown()):
        assert "Dudley" in table and "from its Rademacher complexity" in table and "claim" in table


def test_a_complexity_gives_an_excess_risk_only_if_it_is_an_upper_bound():
    def complexity(side):
        return bounds.Bound("mine", d / 100, quantity="complexity", side=side)

    setting = {"quantity": "excess risk", "d": 1, "kappa": 3, "B_f": 1, "train_excess": 0.5}
    assert bounds.compare(complexity("upper"), **setting)[0].result.value == pytest.approx(2 * 3 * 0.01 + 0.5)
    with pytest.raises(bounds.InputError, match="not an upper bound"):
        bounds.compare(complexity("lower"), **setting)


def test_an_unknown_constant_gives_an_order_but_no_value_and_no_curve():
    setting = published.edelman_entropy.example | {"N": [8, 64]}
    comparison = bounds.compare(
        published.edelman_entropy, **{k: x for k, x in setting.items() if k != "constant"}
    )
    assert comparison[0].result is None
    assert "constant unknown" in comparison.to_markdown() and "$N$ hidden" in comparison.to_markdown()
    with pytest.raises(bounds.InputError, match="anchor it"):
        empirical.plot_comparison(comparison)


def test_a_training_error_does_not_flatten_the_order_in_a_table():
    (row,) = bounds.compare(risk.offset_rank, order=["n"], rank=2, **SHARED | {"train_excess": 0.01})
    assert str(row.order) == "Õ(1/n + train_excess)"


def test_a_rate_alone_is_a_row_and_never_a_curve():
    comparison = bounds.compare(risk.offset_finite, "published.truong_gap", functions=10, offset=1)
    assert "Truong (2024)" in str(comparison) and r"O(1/\sqrt{n})" in comparison.to_latex()
    assert comparison.to_dicts()[1]["value"] is None
    assert len(empirical.plot_comparison(comparison).axes[0].lines) == 1
    cited = set(re.findall(r"\\cite\{(\w+)\}", comparison.to_latex()))
    assert len(cited) == 2 and cited == set(re.findall(r"@\w+\{(\w+),", comparison.bibtex()))


def test_the_table_lists_a_tie_between_norms():
    tied = published.trauger_tewari_entropy.given(B_11=d**2 * B_QK)
    table = bounds.compare(tied, L=2, eps=1, d=16, B_x=1, B_QK=2, B_V=1, B_C=1, B_w=1).to_markdown()
    assert "$B_{1,1} = B_{QK} d^{2}$" in table and "Corollary 4.2.1" in table


def test_users_text_stays_text_in_every_table():
    text = r"5% a_b & c|d \input{x} <i>"
    mine = bounds.Bound(text, d, quantity="risk", side="upper", assumptions=[text], notes=[text], source=text)
    comparison = bounds.compare(mine, d=2)
    escaped = r"5\% a\_b \& c\textbar{}d \textbackslash{}input\{x\} \textless{}i\textgreater{}"
    assert comparison.to_latex().count(escaped) == 5 and r"\input" not in comparison.to_latex()
    assert comparison.to_markdown().count(r"5% a\_b \& c\|d \\input{x} \<i\>") == 5
    assert "<i>" not in comparison._repr_html_() and text in str(comparison)


PRIOR = {key: x for key, x in SHARED.items() if key != "H"} | {"B_11": 8, "quantity": "excess risk"}


def test_prior_work_is_converted_by_our_least_bound_at_any_depth():
    theirs = published.trauger_tewari_entropy
    (row,) = bounds.compare(theirs, L=[1, 2], n=1e12, **PRIOR)
    setting = {key: x for key, x in PRIOR.items() if key != "quantity"}
    for method in ("offset", "direct", "localised", "chained"):
        other = bounds.excess_risk(theirs, method=method, **setting)(L=[1, 2], n=1e12)
        assert all(row.result.value <= other.value * (1 + 1e-9))
    assert row.result.value[1] == pytest.approx(0.068, abs=1e-3)
    assert "claim" in str(bounds.compare(theirs, L=1, n=1e8, **PRIOR))


def test_orders_alone_need_no_values():
    names, expected = ["risk.offset_rank", "risk.sub_gaussian_rank"], ["O(d^2·ln(n)/n)", "Õ(d^2/n)"]
    of_bounds = bounds.compare(names, order=["n", "d"], logs=True, train_excess=0)
    orders = [bounds.get(name).order("n", "d", logs=name == names[0], train_excess=0) for name in names]
    for table in (of_bounds, bounds.compare(orders)):
        assert [row["order"] for row in table.to_dict()["rows"]] == expected
        assert expected[0] in str(table) and "never" not in str(table) and "value" not in str(table)
        assert r"\ln(n)" in table.to_latex() and "Value" not in table.to_latex() + table.to_markdown()
    assert "needs B_11" in str(
        bounds.compare(risk.offset_rank, risk.offset_norm, logs=True, n=1e6, rank=2, **SHARED)
    )
    with pytest.raises(bounds.InputError, match="pass its bound"):
        bounds.compare(orders, n=10)
