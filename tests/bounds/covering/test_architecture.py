"""Entropies of whole networks, against sums written out with plain floats."""

import itertools
import math
import pickle

import numpy as np
import pytest
import sympy
from scipy.optimize import minimize

import bounds
from bounds import (
    Activation,
    Architecture,
    Attention,
    LayerNorm,
    Linear,
    Projection,
    Residual,
    covering,
    symbols,
)

SIZES = {"H": 2, "d": 16, "B_x": 1, "B_QK": 2, "B_V": 1, "B_C": 1, "B_w": 1}
UNEVEN = {"H": 3, "d": 10, "B_x": 1.3, "B_QK": 0.7, "B_V": 1.9, "B_C": 2.3, "B_w": 0.4}
COVERS = ["ball", "rank", "schatten", "entrywise", "l21", "norm", "best"]


def one_layer(H, d, B_x, B_QK, B_V, B_C, B_w, rank=None, **norms):
    attention = Attention(d=d, H=H, B_QK=B_QK, B_V=B_V, rank=rank, **norms)
    C, w = Linear(d, d, norm=B_C, name="C", **norms), Linear(d, 1, norm=B_w, name="w", **norms)
    return Architecture([attention, Activation("relu"), C, w], B_x=B_x)


def many_layers(L, H, d, B_QK, B_V, B_C, B_w, rank=None, B_11=None):
    attention = Attention(d=d, H=H, B_QK=B_QK, B_V=B_V, rank=rank, B_11=B_11)
    layer = [attention, Projection(), Activation("relu"), Linear(d, d, norm=B_C, B_11=B_11), Projection()]
    return Architecture([*layer * L, Linear(d, 1, norm=B_w, B_11=B_11)], B_x=1)


def table(H, d, B_x, B_QK, B_V, B_C, B_w):
    """Each matrix of the one-layer class: rows, spectral norm, input radius, total gain."""
    heads = [(d, B_QK, B_x, B_w * B_C * B_V * B_x**2), (d, B_V, B_x, B_w * B_C)] * H
    return [*heads, (d, B_C, H * B_V * B_x, B_w), (1, B_w, B_C * H * B_V * B_x, 1)]


def at(bound, **values):
    return bound(**{key: value for key, value in values.items() if key in bound.accepted})


def test_reference_values():
    assert covering.transformer_rank(eps=1e-3, rank=2, **SIZES).value == pytest.approx(5249.50, abs=0.005)
    assert covering.transformer_norm(eps=1, B_11=8, **SIZES).value == pytest.approx(130975.2, abs=0.05)


def test_one_layer_by_rank_is_the_sum_over_its_matrices():
    d, rank, eps = UNEVEN["d"], 3, 0.02
    kinds = [(2 * d * rank, 4)] * 2 * UNEVEN["H"] + [(d * d, 2), (d, 2)]
    total = sum(size for size, _ in kinds)
    expected = sum(
        size * math.log1p(widening * norm * radius / (size / total * eps / gain))
        for (size, widening), (_, norm, radius, gain) in zip(kinds, table(**UNEVEN), strict=True)
    )
    assert covering.transformer_rank(eps=eps, rank=rank, **UNEVEN).value == pytest.approx(expected)
    assert one_layer(**UNEVEN, rank=rank).entropy("rank")(eps=eps).value == pytest.approx(expected)


def test_norm_covers_take_the_best_shares():
    costs = np.array([(5 * r * gain) ** 2 * math.log(20 * k + 1) for k, _, r, gain in table(**UNEVEN)])
    best = minimize(lambda z: np.log(costs @ (np.exp(z).sum() / np.exp(z)) ** 2), np.zeros(len(costs)))
    assert covering.transformer_norm(eps=1, B_11=5, **UNEVEN).value == pytest.approx(
        math.exp(best.fun), rel=1e-6
    )


def test_the_row_cover_counts_one_position_unless_all_are_read():
    net = one_layer(**UNEVEN, B_21=5)

    def expected(m):
        steps = [(5, 4 * math.log(2 * m + 1) + math.log(11))] * 7 + [(0.4, math.log(2 * m + 1))]
        pairs = zip(steps, table(**UNEVEN), strict=True)
        return sum(((norm * r * gain) ** 2 * cost) ** (1 / 3) for (norm, cost), (*_, r, gain) in pairs) ** 3

    assert net.entropy("l21")(eps=1, n=100, N=7).value == pytest.approx(expected(100))
    everywhere = Architecture(net.blocks, B_x=net.B_x, readout="all")
    assert everywhere.entropy("l21")(eps=1, n=100, N=7).value == pytest.approx(expected(700))


def test_rescaling_tokens_and_weights_together_changes_nothing():
    def constant(t):
        Q = covering.Matrix(rows=8, columns=8, norm=2 / t**2, B_11=9 / t**2)
        V = covering.Matrix(rows=8, columns=8, norm=3 / t, B_11=7 / t)
        blocks = [covering.Head(Q=Q, V=V, copies=2), Linear(8, 1, norm=1, B_11=2)]
        return Architecture(blocks, B_x=t).entropy("norm")(eps=1).value

    assert constant(5.0) == pytest.approx(constant(1.0))


@pytest.mark.parametrize("by", [{"rank": 2}, {"B_11": 8}])
def test_single_head_is_the_case_of_one_head(by):
    kind, setting = "rank" if "rank" in by else "norm", UNEVEN | by | {"eps": 0.1, "H": 1}
    single, several = bounds.get(f"covering.single_head_{kind}"), bounds.get(f"covering.transformer_{kind}")
    assert at(single, **setting).value == pytest.approx(several(**setting).value)


@pytest.mark.parametrize("L", [1, 2, 7])
@pytest.mark.parametrize("by", [{"rank": 2}, {"B_11": 8}])
@pytest.mark.parametrize(
    ("norms", "tight"),
    [
        ({"B_QK": 2, "B_V": 0.8, "B_C": 1.5}, True),
        ({"B_QK": 0.5, "B_V": 0.25, "B_C": 1}, False),
        ({"B_QK": 0.1, "B_V": 0.2, "B_C": 0.5}, False),
    ],
)
def test_symbolic_depth_against_the_chain(L, by, norms, tight):
    """The closed form takes every layer's input radius as 1, which it is unless the layers contract."""
    kind, setting = "rank" if "rank" in by else "norm", {"L": L, "H": 2, "d": 6, "B_w": 0.7, **by, **norms}
    closed = bounds.get(f"covering.multi_layer_{kind}")(eps=1e-6, **setting).value
    chain = many_layers(**setting).entropy(kind)(eps=1e-6).value
    assert closed >= chain * (1 - 1e-12)
    assert not tight or closed == pytest.approx(chain, rel=1e-6)


def test_depth_costs_a_square_by_rank_and_an_exponential_by_norm():
    setting = {"H": 2, "d": 16, "B_QK": 2, "B_V": 1, "B_C": 1, "B_w": 1, "eps": 0.01}
    assert covering.multi_layer_rank.rate("L", rank=2, **setting) == bounds.Rate(2)
    assert covering.multi_layer_norm.rate("L", B_11=8, **setting).power == math.inf


def test_96_layers_with_huge_norms_stay_finite():
    setting = {"L": 96, "H": 12, "d": 768, "B_QK": 1e4, "B_V": 1e4, "B_C": 1e4, "B_w": 1e4}
    for kind, by in ("rank", {"rank": 64}), ("norm", {"B_11": 1e6}):
        chain = many_layers(**setting, **by).entropy(kind)(eps=0.01)
        closed = bounds.get(f"covering.multi_layer_{kind}")(eps=0.01, **setting, **by)
        assert chain.log10 == pytest.approx(closed.log10, rel=1e-9)
    assert chain.value == math.inf and 2000 < chain.log10 < 3000


@pytest.mark.parametrize("cover", COVERS)
def test_symbols_give_what_numbers_give(cover):
    def net(d, norm, B_x):
        extra = {"B_11": 3 * norm, "B_21": 2 * norm, "schatten": (1, 2 * norm)}
        attention = Attention(d=d, H=2, rank=2, B_QK=norm, B_V=0.5, **extra)
        mlp = Linear(d, 4 * d, norm=norm, bias=0.3, **extra), Activation("gelu"), Linear(4 * d, d, norm=1)
        blocks = [Residual(LayerNorm(d, epsilon=0.5), attention), Residual(*mlp)]
        return Architecture([*blocks * 2, Linear(d, 1, norm=1)], B_x=B_x)

    setting = {"eps": 0.3, "n": 1000, "N": 9}
    symbolic, numeric = net(symbols.d, sympy.Symbol("P_1"), None), net(6, 1.2, 1.5)
    entropy, expected = symbolic.entropy(cover), at(numeric.entropy(cover), **setting).value
    values = {
        key: x for key, x in (setting | {"d": 6, "P_1": 1.2, "B_x": 1.5}).items() if key in entropy.accepted
    }
    assert entropy(**values).value == pytest.approx(expected, rel=1e-3)
    rows = symbolic.contributions(cover, **values)
    assert sum(row.entropy for row in rows) == pytest.approx(entropy(**values).value)


@pytest.mark.parametrize("eps", [1e-4, 0.1, 10, 1e4, 1e9])
def test_gathering_many_matrices_never_lowers_the_sum(eps):
    norms = np.random.default_rng(0).lognormal(0, 2, size=40)
    net = Architecture([covering.Sum([Linear(3, 3, norm=norm) for norm in norms])], B_x=1)
    exact = sum(9 * math.log1p(2 * norm * 40 / eps) for norm in norms)
    value = net.entropy("ball")(eps=eps).value
    assert exact * (1 - 1e-12) <= value <= exact * (1.001 if eps < 1 else 2)


def test_a_contracting_network_is_not_gathered():
    net = Architecture([Residual(Linear(3, 3, norm=1)), Linear(3, 3, norm=0.01, bias=1)] * 20, B_x=1)
    exact = sum(row.entropy for row in net.contributions("ball", eps=0.01))
    assert net.entropy("ball")(eps=0.01).value == pytest.approx(exact)


def test_best_mixes_covers_and_is_near_the_optimum():
    """A wide sparse matrix is cheap by norm, and a small one of large norm is cheap by volume."""
    net = Architecture([Linear(2000, 2, norm=1, B_11=1, name="wide"), Linear(2, 1, norm=1, B_11=50)], B_x=1)
    scales = np.geomspace(1e-4, 1, 17)  # up to the output's radius
    best = net.entropy("best")(eps=scales).value
    assert all((best <= net.entropy(cover)(eps=scales).value * (1 + 1e-12)).all() for cover in COVERS[:4])
    wide = [lambda e: 4000 * np.log1p(2 / e), lambda e: math.log(8001) / e**2]
    small = [lambda e: 2 * np.log1p(2 / e), lambda e: 2500 * math.log(5) / e**2]
    share = 1 / (1 + np.exp(np.linspace(-12, 12, 2001)))[:, None]
    options = [f(share * scales) + g((1 - share) * scales) for f, g in itertools.product(wide, small)]
    optimum = np.min(options, axis=(0, 1))
    assert (optimum * (1 - 1e-4) <= best).all() and (best <= 1.01 * optimum).all()
    rows = net.contributions("best", eps=0.1)
    assert [(row.name, row.cover) for row in rows] == [("wide", "entrywise"), ("W", "ball")]


def test_contributions_name_the_matrix_that_drives_the_bound():
    blocks = [Linear(4, 4, norm=1, B_11=2), Linear(4, 4, norm=3, B_11=900), Linear(4, 1, norm=5, B_11=5)]
    rows = Architecture(blocks, B_x=1).contributions("norm", eps=0.1)
    assert rows[0].name == "W 2" and rows[0].share > 0.9
    assert rows[0].log10_gain == pytest.approx(math.log10(5))
    assert sum(row.to_dict()["share"] for row in rows) == pytest.approx(1)
    (huge,) = Architecture([Linear(4, 1, norm=1e200)], B_x=1).contributions("norm", eps=0.1)
    assert huge.to_dict()["entropy"] is None and huge.to_dict()["log10"] > 400


def test_implied_norms_hold_and_are_noted():
    result = Architecture([Linear(4, 4, norm=2)], B_x=1).entropy("entrywise")(eps=1)
    hadamard = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])
    assert np.linalg.norm(hadamard, 2) == pytest.approx(2)
    assert result.value == pytest.approx(np.abs(hadamard).sum() ** 2 * math.log(33))
    assert "spectral norm implies" in result.notes[0]


def test_a_zero_bias_costs_nothing():
    with_bias, without = (Architecture([Linear(4, 1, norm=1, bias=bias)], B_x=1) for bias in (0.0, None))
    assert with_bias.entropy()(eps=0.1).value == without.entropy()(eps=0.1).value


def test_an_entropy_survives_pickling():
    entropy = pickle.loads(pickle.dumps(covering.transformer_rank))
    assert entropy(eps=1e-3, rank=2, **SIZES).value == pytest.approx(5249.50, abs=0.005)


def _mine(**values):
    norm, rank = sympy.symbols("my_norm my_rank")
    net = Architecture([Linear(4, 4, norm=norm, rank=rank)], B_x=1)
    return net.entropy("rank")(**{"eps": 100, "my_norm": 1, "my_rank": 1} | values)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: covering.transformer_rank(eps=0.1, rank=17, **SIZES), "rank <= d.*rank = 17"),
        (lambda: covering.transformer_norm(eps=0.1, B_11=8, **SIZES | {"B_QK": -1}), "B_QK = -1"),
        (lambda: _mine(my_norm=-1), "my_norm = -1"),
        (lambda: _mine(my_rank=5), "my_rank = 5"),
        (lambda: _mine(my_rank=0.5), "my_rank = 0.5"),
        (lambda: one_layer(**SIZES).entropy("rnak"), "did you mean 'rank'"),
        (lambda: one_layer(**SIZES).contributions("ball", eps=[1, 2]), "one value per keyword"),
        (lambda: one_layer(**SIZES).contributions("ball"), "needs eps"),
        (lambda: Architecture([Activation("relu")]), "needs weights"),
        (lambda: Architecture([Linear(2, 1, norm=1)], B_x=0), "B_x = 0"),
        (lambda: Architecture([Linear(2, 1, norm=1)], readout="mean"), "unknown readout"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(bounds.InputError, match=words):
        call()
