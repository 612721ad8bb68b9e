"""Each block's constants against a gradient search on the real torch module."""

import math
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn
from torch.func import functional_call

from bounds.core import AssumptionError, InputError
from bounds.covering import (
    Activation,
    AppendOne,
    Attention,
    Chain,
    Concatenate,
    Embedding,
    LayerNorm,
    Linear,
    Matrix,
    Multiply,
    Projection,
    Residual,
    RMSNorm,
    Sum,
)
from empirical.experiments.risk.model import ConstrainedTransformer, onto_ball
from empirical.experiments.risk.transformer_class import TransformerClass
from tests.bounds.covering.attack import Halved, shares

HEAD = nn.MultiheadAttention(2, 1, bias=False).double()
HEADS = nn.MultiheadAttention(4, 2, bias=False).double()


def one_head(tokens, Q, V, **masks):
    weights = {
        "in_proj_weight": torch.cat([math.sqrt(2) * Q, torch.eye(2), V]),
        "out_proj.weight": torch.eye(2),
    }
    return functional_call(HEAD, weights, (tokens, tokens, tokens), masks)[0]


def two_heads(tokens, Q, V):
    """Real heads of dimension 2, which keep two rows of each Q_h and two columns of each V_h."""
    halves = torch.eye(4)
    fused = torch.cat([math.sqrt(2) * Q[0, :2], math.sqrt(2) * Q[1, 2:], halves, halves])
    weights = {"in_proj_weight": fused, "out_proj.weight": torch.cat([V[0, :, :2], V[1, :, 2:]], dim=1)}
    return functional_call(HEADS, weights, (tokens, tokens, tokens))[0]


def feed_forward(tokens, up, down):
    return tokens + nn.functional.relu(tokens @ up.T) @ down.T


class ChannelScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(3))

    def forward(self, tokens):
        return tokens * self.gain


ATTENTION = Attention(d=2, B_QK=2, B_V=0.7)
CAUSAL = torch.ones(3, 3, dtype=torch.bool).triu(1)
PADDING = torch.tensor([False, False, True])
TIGHT = {
    "linear": (Linear(3, 5, norm=2, bias=0.5), nn.Linear(3, 5)),
    "relu": (Activation("relu"), nn.ReLU()),
    "tanh": (Activation("tanh"), nn.Tanh()),
    "gelu": (Activation("gelu"), nn.GELU()),
    "gelu in tanh form": (Activation("gelu"), nn.GELU("tanh")),
    "silu": (Activation("silu"), nn.SiLU()),
    "leaky relu": (Activation(lipschitz=2), nn.LeakyReLU(2)),
    "projection": (Projection(1), onto_ball),
    "clip": (
        Chain(Linear(3, 1, norm=1), Projection(1)),
        nn.Sequential(nn.Linear(3, 1, False), nn.Hardtanh()),
    ),
    "layer norm": (LayerNorm(3), nn.LayerNorm(3, elementwise_affine=False)),
    "rms norm": (RMSNorm(3, epsilon=0.1), nn.RMSNorm(3, 0.1, elementwise_affine=False)),
    "channel scale": (Multiply(Matrix(rows=3, columns=3, entries=3, norm=2)), ChannelScale()),
    "append one": (AppendOne(3), lambda tokens: nn.functional.pad(tokens, (0, 1), value=1)),
    "attention": (ATTENTION, one_head),
    "causal attention": (ATTENTION, partial(one_head, attn_mask=CAUSAL)),
    "padded attention": (ATTENTION, partial(one_head, key_padding_mask=PADDING)),
    "residual": (Residual(Linear(3, 5, norm=2), Activation("relu"), Linear(5, 3, norm=0.7)), feed_forward),
    "concatenation": (
        Concatenate(Chain(), Linear(3, 2, norm=2)),
        lambda tokens, W: torch.cat([tokens, tokens @ W.T], dim=1),
    ),
}


@pytest.mark.parametrize("name", TIGHT)
def test_search_beats_no_constant_but_gets_past_half_of_each(name):
    found = shares(*TIGHT[name])
    assert min(found) > 0.5 and max(found) <= 1


@pytest.mark.verify
@pytest.mark.parametrize("name", TIGHT)
def test_a_long_search_beats_no_constant_and_catches_each_halved_one(name):
    block, layer = TIGHT[name]
    assert max(shares(block, layer, steps=300, seed=1)) <= 1
    assert min(shares(Halved(block), layer)) > 1


@pytest.mark.verify
def test_two_real_heads_beat_no_constant():
    found = shares(Attention(d=4, H=2, rank=2, B_QK=2, B_V=0.7), two_heads, steps=200)
    assert found[0] > 0.5 and max(found) <= 1


@pytest.mark.verify
@pytest.mark.parametrize("L", [1, 2])
def test_the_trained_models_beat_no_constant_of_their_class(L):
    spec = TransformerClass(d=2, L=L, rank=None, B_QK=1, B_V=1.2, B_C=0.9, project=L > 1)
    model = ConstrainedTransformer(spec, torch.Generator().manual_seed(0))
    names = [f"layers.{layer}.{role}" for layer in range(L) for role in ("Q.0", "V.0", "C")] + ["w"]

    def forward(tokens, *matrices):
        return functional_call(model, dict(zip(names, matrices, strict=True)), tokens[None])[:, None]

    assert 0.5 < max(shares(Chain(spec.blocks()), forward, radius=1, steps=150)) <= 1


def test_embedding_is_a_linear_map_on_one_hot_tokens():
    table = nn.Embedding(7, 3).double()
    with torch.no_grad():
        table.weight[:] = 0
        table.weight[2, 0] = 2
    effect = Embedding(7, 3, norm=2).on(radius=0.1)
    (piece,) = effect.pieces
    assert table(torch.arange(7)).norm(dim=1).max().item() == float(effect.radius)
    assert (piece.matrix.rows, piece.matrix.columns) == table.weight.T.shape
    assert (piece.radius, piece.gain) == (1, 1)


def test_copies_of_a_head_act_as_their_sum():
    head = Attention(d=4, B_QK=2, B_V=3)
    apart, together = Sum(head, head).on(radius=2), Attention(d=4, H=2, B_QK=2, B_V=3).on(radius=2)
    assert (apart.radius, apart.lipschitz) == (together.radius, together.lipschitz)
    assert [replace(piece, copies=2) for piece in apart.pieces[:2]] == list(together.pieces)


def test_only_pieces_before_the_last_attention_meet_every_position():
    head = Attention(d=4, B_QK=1, B_V=1)
    effect = Chain(Linear(4, 4, norm=1), Residual(head), Residual(head), Linear(4, 1, norm=1)).on(radius=1)
    assert [piece.every_position for piece in effect.pieces] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: Attention(d=4, rank=5, B_QK=1, B_V=1), AssumptionError, "rank = 5"),
        (lambda: Attention(d=4, B_QK=-1, B_V=1), AssumptionError, "B_QK = -1"),
        (lambda: Attention(d=4, H=1.5, B_QK=1, B_V=1), AssumptionError, "H = 1.5"),
        (lambda: Linear(4, 2, norm=-2), AssumptionError, "norm = -2"),
        (lambda: Linear(4, 2, norm=math.nan), AssumptionError, "norm = nan"),
        (lambda: Linear(4, 2, norm=math.inf), AssumptionError, "norm = inf"),
        (lambda: Linear(4, 2, norm=1, rank=3), AssumptionError, "rank = 3"),
        (lambda: Linear(0, 2, norm=1), AssumptionError, "in_features = 0"),
        (lambda: Linear(4, 2, norm="1"), InputError, "norm must be one number"),
        (lambda: Matrix(rows=2, columns=2, norm=1, schatten=1), InputError, "pair"),
        (lambda: LayerNorm(4, epsilon=0), AssumptionError, "epsilon = 0"),
        (lambda: Activation("sigmoid"), AssumptionError, "sigmoid"),
        (lambda: Activation("rellu"), InputError, "did you mean 'relu'"),
        (
            lambda: Chain(Linear(4, 8, norm=1), Activation("relu"), Linear(4, 1, norm=1)),
            InputError,
            "block 3",
        ),
        (lambda: Residual(Linear(4, 8, norm=1)), InputError, "dimensions 4 and 8"),
        (lambda: Chain(Linear(4, 8, norm=9), Sum(Embedding(8, 2, norm=1))), InputError, "must come first"),
        (lambda: Concatenate(Chain(), Activation("relu")), InputError, "needs d="),
        (lambda: Chain(nn.ReLU()), InputError, "expected a block"),
    ],
)
def test_bad_blocks_are_refused_by_name(build, error, words):
    with pytest.raises(error, match=words):
        build()
