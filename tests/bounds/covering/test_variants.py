"""Other attentions, grouped keys, cross attention and `Repeat`, against search and against plain sums."""

import math

import pytest
import sympy
import torch

import bounds
from bounds import Architecture, Attention, ClassToken, InputError, LayerNorm, Linear, Projection, Residual
from bounds.covering import Block, Chain, CrossAttention, Effect, Encoder, Repeat
from bounds.symbols import H, L, N, q
from tests.bounds.covering.attack import Halved, shares

NORMS = {"B_QK": 2, "B_V": 0.7}
WEIGHTS = {
    "softmax": lambda s: s.softmax(-1),
    "linear": lambda s: s,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
}
TOKENS = 4


def attention(kind, c=1, b=0, window=TOKENS):
    """Attention as a model computes it, from its queries, keys and values. Heads are on the first axis."""
    seen = torch.ones(TOKENS, TOKENS).triu(1 - window).tril(0 if window < TOKENS else TOKENS).double()
    return lambda queries, keys, values: c * (seen * WEIGHTS[kind](queries @ keys.mT + b)) @ values


def one_head(attend):
    return lambda x, Q, V: attend(x @ Q.T, x, x @ V.T)


def grouped(attend):
    def layer(x, W_Q, W_K, W_V, W_O):
        keys, values = ((x @ W.mT).repeat_interleave(2, dim=0) for W in (W_K, W_V))
        return (attend(x @ W_Q.mT, keys, values) @ W_O.mT).sum(0)

    return layer


def cross(attend, signs):
    source = 1.2 * torch.tensor([[sign, 0.0] for sign in signs], dtype=torch.float64)
    return lambda x, W, Q, V: attend(x @ Q.T, source @ W.T, source @ W.T @ V.T)


def head(**settings):
    return Attention(d=2, **NORMS, **settings)


def groups(**settings):
    return Attention(d=2, H=4, rank=2, key_heads=2, **NORMS, **settings)


def reader(**settings):
    return CrossAttention(Encoder(Linear(2, 2, norm=0.9), B_x=1.2), d=2, **NORMS, **settings)


USUAL_SIGMOID = attention("sigmoid", b=-math.log(TOKENS))
TIGHT = {
    "linear": (head(kind="linear"), one_head(attention("linear", 1 / TOKENS))),
    "relu": (head(kind="relu"), one_head(attention("relu", 1 / TOKENS))),
    "sigmoid": (head(kind="sigmoid"), one_head(USUAL_SIGMOID)),
    "sigmoid without a bias": (head(kind="sigmoid", logit_bias=0), one_head(attention("sigmoid"))),
    "windowed linear": (head(kind="linear", keys=2, weight_scale=1), one_head(attention("linear", window=2))),
    "linear with a bias": (head(kind="linear", logit_bias=-1), one_head(attention("linear", 1 / TOKENS, -1))),
    "relu with a bias": (head(kind="relu", logit_bias=-1), one_head(attention("relu", 1 / TOKENS, -1))),
    "scaled softmax": (head(weight_scale=3, logit_bias=5), one_head(attention("softmax", 3, 5))),
    "grouped softmax": (groups(), grouped(attention("softmax"))),
    "grouped linear": (groups(kind="linear"), grouped(attention("linear", 1 / TOKENS))),
    "cross linear": (reader(kind="linear"), cross(attention("linear", 1 / TOKENS), [1, 1, 1, 1])),
    "cross sigmoid": (reader(kind="sigmoid"), cross(USUAL_SIGMOID, [1, 1, 1, 1])),
}


@pytest.mark.parametrize("name", TIGHT)
def test_search_beats_no_constant_and_comes_within_a_fifth_of_each(name):
    found = shares(*TIGHT[name], N=TOKENS, steps=80)
    assert min(found) > 0.8 and max(found) <= 1


def test_softmax_cross_attention_on_equal_and_on_opposite_keys():
    equal, opposite = (
        shares(reader(), cross(attention("softmax"), signs), N=TOKENS, radius=(0.05, 1))
        for signs in ([1, 1, 1, 1], [1, -1, 1, -1])
    )
    assert min(map(max, equal, opposite)) > 0.8 and max(equal + opposite) <= 1


@pytest.mark.verify
@pytest.mark.parametrize("name", TIGHT)
def test_a_long_search_beats_no_constant_and_catches_each_halved_one(name):
    block, layer = TIGHT[name]
    assert max(shares(block, layer, N=TOKENS, steps=400, seed=1, radius=(0.1, 0.7, 1.5, 5))) <= 1
    assert min(shares(Halved(block), layer, N=TOKENS)) > 1


def entropy(*blocks, cover="rank", B_x=1):
    return Architecture([*blocks, Linear(8, 1, norm=1)], B_x=B_x).entropy(cover)


def test_sigmoid_constants_worked_by_hand():
    effect = head(kind="sigmoid", keys=10, H=3).on(radius=0.5)
    mass = 10 / (1 + 10 * math.exp(-0.5))
    assert float(effect.radius) == pytest.approx(3 * 0.7 * mass * 0.5)
    assert float(effect.lipschitz) == pytest.approx(3 * 0.7 * (mass + 2 * mass * 0.5))
    assert [float(x) for p in effect.pieces for x in (p.radius, p.gain)] == pytest.approx(
        [0.5, 0.7 * mass * 0.25, mass * 0.5, 1]
    )


def test_where_the_length_enters():
    def rate(cover, name="N", **settings):
        return entropy(Attention(d=8, **NORMS, **settings), cover=cover).rate(name, eps=0.1)

    assert rate("ball", kind="sigmoid") == rate("ball", kind="relu") == bounds.Rate(0)
    assert rate("ball", kind="sigmoid", logit_bias=0) == bounds.Rate(0, 1)
    assert rate("entrywise", "q", kind="linear", keys=q, weight_scale=1) == bounds.Rate(2)


def test_a_table_of_orders_shows_where_the_length_and_the_window_enter():
    kinds = [{}, {"kind": "sigmoid"}, {"kind": "sigmoid", "logit_bias": 0}]
    kinds.append({"kind": "linear", "keys": q, "weight_scale": 1})
    entropies = {str(kind): entropy(Attention(d=8, **NORMS, **kind)) for kind in kinds}
    rows = bounds.compare(entropies, order=("eps", "N", "q"), logs=True).to_markdown().splitlines()[2:6]
    orders = [row.split("|")[3] for row in rows]
    assert [("N" in order, "q" in order) for order in orders] == [(0, 0), (0, 0), (1, 0), (0, 1)]


def test_symbols_give_what_numbers_give_and_a_bias_may_be_negative():
    numbers = {"keys": 5, "weight_scale": 0.3, "logit_bias": -2, "key_heads": 2}
    symbols = {name: sympy.Symbol(name) for name in numbers}
    symbolic, numeric = (
        entropy(Attention(d=8, H=4, rank=2, kind="sigmoid", **NORMS, **given)) for given in (symbols, numbers)
    )
    assert symbolic(eps=0.1, **numbers).value == pytest.approx(numeric(eps=0.1).value)
    for name, value in ("keys", 0.5), ("weight_scale", -1), ("key_heads", 8):
        with pytest.raises(InputError, match=f"{name} = {value}"):
            symbolic(eps=0.1, **numbers | {name: value})


def test_grouped_keys_count_shared_matrices_once():
    def nats(key_heads):
        return entropy(Attention(d=8, H=H, rank=2, key_heads=key_heads, **NORMS))

    assert nats(sympy.Symbol("G"))(eps=0.1, H=4, G=4).value == pytest.approx(nats(None)(eps=0.1, H=4).value)
    per_halving = (nats(1)(eps=1e-9 / 2, H=4).value - nats(1)(eps=1e-9, H=4).value) / math.log(2)
    assert per_halving == pytest.approx(2 * (4 + 1) * 2 * 8 + 8)


def test_an_encoder_that_two_layers_read_counts_once():
    encoder = Encoder(Linear(2, 2, norm=0.9, name="E"), B_x=1.2)
    layer = Residual(CrossAttention(encoder, d=2, kind="linear", **NORMS))
    decoder = Chain(layer, layer)
    assert [piece.matrix.name for piece in decoder.on(radius=1).pieces] == ["E", "Q", "V", "Q", "V"]
    read = cross(attention("linear", 1 / TOKENS), [1, 1, 1, 1])

    def forward(x, E, *matrices):
        for Q, V in matrices[:2], matrices[2:]:
            x = x + read(x, E, Q, V)
        return x

    found = shares(decoder, forward, N=TOKENS, radius=1)
    assert min(found) > 0.8 and max(found) <= 1


HEADS = Attention(d=8, H=2, rank=2, B_11=9, **NORMS)
LAYERS = {
    "post-norm": [Residual(HEADS), LayerNorm(8, epsilon=0.1), Linear(8, 8, norm=0.8, bias=0.1)],
    "projected": [Attention(d=8, kind="linear", **NORMS), Projection(1)],
    "contracting": [Linear(8, 8, norm=0.5)],
    "bounded branches": bounds.covering.Sum(Chain(HEADS, Projection(2)), LayerNorm(8)),
    "decoder": [Residual(CrossAttention(Encoder(HEADS, B_x=1), d=8, **NORMS)), Projection(1)],
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("B_x", [0.3, 5])
def test_repeat_is_never_below_the_unrolled_chain(name, B_x):
    for cover in "rank", "entrywise":
        closed = entropy(Repeat(LAYERS[name], L), cover=cover, B_x=B_x)
        for depth in 1, 2, 5:
            unrolled = entropy(*[Chain(LAYERS[name])] * depth, cover=cover, B_x=B_x)(eps=0.01).log10
            assert closed(eps=0.01, L=depth).log10 >= unrolled - 1e-9


def test_repeat_unrolls_a_number_and_grows_as_a_square_in_a_symbol():
    growing = Residual(HEADS)
    assert entropy(Repeat(growing, 3))(eps=0.1).value == pytest.approx(entropy(*[growing] * 3)(eps=0.1).value)
    closed = entropy(Repeat(LAYERS["post-norm"], L))
    assert closed.rate("L", eps=0.1) == bounds.Rate(2)
    assert entropy(Repeat(LAYERS["post-norm"], 10**6))(eps=0.1).value == pytest.approx(
        closed(eps=0.1, L=10**6).value
    )


class Flat(Block):
    def __init__(self, lipschitz=0):
        self.lipschitz = lipschitz

    def act(self, radius, define):
        return Effect(radius=radius, lipschitz=self.lipschitz, mixes=False)


def test_a_bound_on_a_users_block_says_that_it_rests_on_its_claims():
    class Stock(Chain):
        pass

    for blocks in [Residual(Flat())], [CrossAttention(Encoder(Flat(), B_x=1), d=8, **NORMS)]:
        own = entropy(*blocks)
        risk = bounds.excess_risk(own, sigma=1, D=100, train_excess=0)
        assert own.origin == "user" and "your own block Flat claims" in str(risk(n=100))
    assert entropy(Stock(HEADS)).origin == "derived" and not entropy(Stock(HEADS)).notes


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: head(kind="top-k"), "not continuous.*fixed window"),
        (lambda: head(kind="sigmod"), "did you mean 'sigmoid'"),
        (lambda: head(keys=0), "keys = 0"),
        (lambda: head(weight_scale=-1), "weight_scale = -1"),
        (lambda: head(logit_bias=math.nan), "logit_bias = nan"),
        (lambda: head(H=4, key_heads=3), "must divide H"),
        (lambda: Chain(ClassToken(2, norm=1), Residual(head(kind="sigmoid"))), r"keys=N \+ 1"),
        (lambda: Chain(ClassToken(2, norm=1), head(kind="relu", weight_scale=1 / N)), r"keys=N \+ 1"),
        (lambda: entropy(Repeat(Residual(LayerNorm(8), HEADS), L)), "radius can grow"),
        (lambda: Repeat(Linear(4, 8, norm=1), L), "maps 4 to 8"),
        (lambda: Repeat(ClassToken(4, norm=1), L), "adds tokens"),
        (lambda: entropy(HEADS, Flat(-1)), "gain of Q must be finite and not negative"),
        (lambda: Repeat(HEADS, 0), "L = 0"),
        (lambda: CrossAttention(HEADS, d=8, **NORMS), "Encoder"),
        (lambda: CrossAttention(Encoder(HEADS, B_x=1), d=4, **NORMS), "dimension 4, but gets dimension 8"),
    ],
)
def test_refusals(build, words):
    with pytest.raises(InputError, match=words):
        build()
