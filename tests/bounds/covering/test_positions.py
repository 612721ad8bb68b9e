"""The blocks for positions and pooling against a gradient search on the torch operations."""

import math

import pytest
import torch
from torch import nn
from torch.func import functional_call

from bounds import Architecture, InputError
from bounds.covering import (
    Attention,
    Chain,
    ClassToken,
    Concatenate,
    FixedPositions,
    Flatten,
    Linear,
    Loss,
    Matrix,
    MeanPool,
    Multiply,
    PositionTable,
    ReadPosition,
    Scale,
)
from tests.bounds.covering.attack import shares
from tests.bounds.covering.test_blocks import one_head

TABLE = nn.Embedding(2, 3).double()
REAL = torch.tensor([[1], [0]])
SINUSOIDS = torch.tensor([[0, 1, 0], [math.sin(1), math.cos(1), 0]], dtype=torch.float64)


def add_table(tokens, table):
    return tokens + functional_call(TABLE, {"weight": table.T}, torch.arange(2))


def prepend(tokens, token):
    return torch.cat([token.T, tokens])


def hinge(logits):
    return (1 - logits[:, :1] + logits[:, 1:].amax(1, keepdim=True)).clamp(0, 1) - 0.5


def classifier(tokens, token, table, Q, V, head):
    return one_head(prepend(tokens, token) + table.T, Q, V).mean(0, keepdim=True) @ head.T


BLOCKS = {
    "position table": (PositionTable(2, 3, norm=2), add_table),
    "fixed positions": (FixedPositions(1), lambda tokens: tokens + SINUSOIDS),
    "class token": (ClassToken(3, norm=2), prepend),
    "mean": (MeanPool(), lambda tokens: nn.AdaptiveAvgPool1d(1)(tokens.T).T),
    "mean of the real tokens": (MeanPool(), lambda tokens: (tokens * REAL).sum(0) / REAL.sum()),
    "one position": (ReadPosition(), lambda tokens: tokens[-1:]),
    "flatten": (Flatten(2, 3), lambda tokens: nn.Flatten()(tokens[None])),
    "scale": (Scale(-2), lambda tokens: -2 * tokens),
    "loss": (Loss(lipschitz=math.sqrt(2), b=1), hinge),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_search_beats_no_constant_but_nears_each(name):
    found = shares(*BLOCKS[name], N=2, steps=25)
    assert min(found) > 0.8 and max(found) <= 1


@pytest.mark.verify
@pytest.mark.parametrize("name", BLOCKS)
def test_a_long_search_beats_no_constant(name):
    assert max(shares(*BLOCKS[name], N=2, steps=300)) <= 1


@pytest.mark.verify
def test_a_whole_classifier_beats_no_constant():
    blocks = [ClassToken(2, norm=1), PositionTable(3, 2, norm=0.5), Attention(d=2, B_QK=0.5, B_V=0.7)]
    chain = Chain(*blocks, MeanPool(), Linear(2, 3, norm=2))
    assert 0.5 < max(shares(chain, classifier, N=2, steps=200)) <= 1


def test_branches_that_select_positions_make_earlier_matrices_meet_more_than_one():
    ends = Concatenate(ReadPosition(), ReadPosition(), d=4)
    (piece,) = Chain(Linear(4, 4, norm=1), ends).on(radius=1).pieces
    assert piece.every_position


def test_pooling_costs_nothing_and_a_table_what_its_matrix_costs():
    def nats(*blocks):
        return Architecture([*blocks, Linear(4, 3, norm=1)], B_x=1).entropy("ball")(eps=0.1).value

    assert nats(MeanPool()) == nats(ReadPosition()) == nats() == pytest.approx(12 * math.log(21))
    expected = 20 * math.log(1 + 2 * 2 / (0.1 * 20 / 32)) + 12 * math.log(1 + 2 * 3 / (0.1 * 12 / 32))
    assert nats(PositionTable(5, 4, norm=2), MeanPool()) == pytest.approx(expected)


def test_a_matrix_before_pooling_meets_every_position_and_the_class_token():
    def nats(*blocks, N):
        return Architecture(blocks, B_x=1).entropy("l21")(eps=1, n=10, N=N).value

    row = Linear(4, 1, norm=1)
    assert nats(row, MeanPool(), N=7) == pytest.approx(math.log(2 * 70 + 1))
    assert nats(row, ReadPosition(), N=7) == nats(MeanPool(), row, N=7) == pytest.approx(math.log(21))
    assert nats(ClassToken(4, norm=0), row, MeanPool(), N=7) == pytest.approx(math.log(2 * 80 + 1))


def test_a_fine_tuned_matrix_is_covered_by_its_change_and_amplifies_by_its_whole_norm():
    tuned = Matrix(rows=8, columns=8, norm=5, change=Matrix(rows=8, columns=8, norm=0.1, rank=1))
    frozen = Matrix(rows=1, columns=8, norm=3, change=Matrix(rows=1, columns=8, norm=0))
    entropy = Architecture([Multiply(tuned), Multiply(frozen)], B_x=1).entropy("rank")
    assert entropy(eps=0.01).value == pytest.approx(16 * math.log(1 + 4 * 0.1 * 3 / 0.01))
    with pytest.raises(InputError, match=r"shape \(8, 8\)"):
        Matrix(rows=8, columns=8, norm=5, change=Matrix(rows=8, columns=4, norm=1))
