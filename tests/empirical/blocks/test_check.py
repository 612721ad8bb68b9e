"""`check_block` on blocks that a user writes."""

import json
import math

import pytest
import torch
from torch import nn

from bounds import Activation, Attention, InputError, Linear, RMSNorm
from bounds.covering import Block, Effect, Matrix, Piece
from bounds.symbols import B_V
from empirical import check_block


class Quadratic(nn.Module):
    """|x|·Wx has radius B·r², slope 2B·r in x, and slope r² in W."""

    def __init__(self):
        super().__init__()
        self.W = nn.Linear(3, 2, bias=False)

    def forward(self, tokens):
        return self.W(tokens) * tokens.norm(dim=-1, keepdim=True)


class Claims(Block):
    width_in, width_out = 3, 2

    def __init__(self, radius=1, lipschitz=1, input_radius=1, gain=1):
        self.factors = radius, lipschitz, input_radius, gain

    def act(self, radius, define):
        a, b, c, d = self.factors
        piece = Piece(matrix=Matrix(rows=2, columns=3, norm=B_V), radius=c * radius, gain=d * radius)
        return Effect(
            radius=a * B_V * radius**2, lipschitz=b * 2 * B_V * radius, mixes=False, pieces=(piece,)
        )


def check(block, module=None, **settings):
    return check_block(block, module or Quadratic(), **{"N": 2, "steps": 20} | settings)


def test_true_claims_are_nearly_reached_and_the_module_is_left_alone():
    module = Quadratic()
    before, state = module.W.weight.clone(), torch.get_rng_state()
    with torch.no_grad():
        result = check(Claims(), module, B_V=2)
    assert result.passed and all(constant.share > 0.95 for constant in result.constants)
    assert torch.equal(module.W.weight, before) and module.training
    assert torch.get_default_dtype() == torch.float32 and torch.equal(state, torch.get_rng_state())
    assert "beat no constant" in str(result) and "gain of W.weight" in result._repr_html_()


@pytest.mark.parametrize(
    ("halved", "index"), [("radius", 0), ("lipschitz", 1), ("input_radius", 2), ("gain", 2)]
)
def test_one_halved_constant_is_caught_with_inputs_that_beat_it(halved, index):
    result = check(Claims(**{halved: 0.5}), B_V=2)
    (beaten,) = result.beaten
    assert beaten is result.constants[index]

    def output(tokens, W):
        assert tokens.norm(dim=1).max() <= beaten.radius * (1 + 1e-12)
        assert torch.linalg.matrix_norm(W, 2) <= 2 * (1 + 1e-12)
        return tokens @ W.T * tokens.norm(dim=1, keepdim=True)

    if index == 0:
        attained = output(*beaten.inputs).norm(dim=1).max()
    else:
        tokens, W = (x - y for x, y in zip(beaten.inputs, beaten.moved, strict=True))
        distance = tokens.norm(dim=1).max() + torch.linalg.matrix_norm(W, 2)
        attained = (output(*beaten.inputs) - output(*beaten.moved)).norm(dim=1).max() / distance
    assert attained >= beaten.found > beaten.claimed


def test_a_claim_of_zero_is_beaten_and_stored_as_strict_json():
    result = check(Claims(lipschitz=0), B_V=2)
    assert result.constants[1].share == math.inf
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["constants"][1]["beaten"]


def test_a_wrong_power_of_the_radius_is_caught_though_it_holds_at_one():
    class Linearised(Claims):
        def act(self, radius, define):
            return super().act(1, define)

    assert check(Linearised(), B_V=2, radius=1).passed
    assert len(check(Linearised(), B_V=2).beaten) == 3


def test_keeping_the_largest_logits_is_found_to_jump():
    def top_two(x, Q, V):
        logits = x @ Q.T @ x.T
        return logits.masked_fill(logits < logits.topk(2).values[:, 1:], -math.inf).softmax(1) @ x @ V.T

    result = check(Attention(d=2, B_QK=2, B_V=1), top_two, N=4)
    assert [constant.name for constant in result.beaten] == ["lipschitz", "gain of Q"]


def test_parameters_are_matched_by_name_and_frozen_ones_stay():
    class Reversed(nn.Module):
        def __init__(self):
            super().__init__()
            self.V, self.Q = nn.Parameter(torch.eye(2)), nn.Parameter(torch.eye(2))
            self.fixed = nn.Parameter(torch.ones(()), requires_grad=False)

        def forward(self, x):
            return self.fixed * nn.functional.scaled_dot_product_attention(
                x @ self.Q.T, x, x @ self.V.T, scale=1
            )

    result = check(Attention(d=2, B_QK=3, B_V=0.5), Reversed())
    assert result.passed and result.constants[0].share > 0.95


def test_rounding_to_float32_inside_is_no_violation():
    def norm(x):
        return nn.functional.rms_norm(x.float(), [3], eps=1e-5)

    assert check(RMSNorm(3), norm).passed
    assert check(Linear(3, 3, norm=2), lambda x, W: x.float() @ W.float().T, steps=100).passed


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: check(Claims()), "needs B_V="),
        (lambda: check(Claims(), B_V=1, step=3), "did you mean 'steps'"),
        (lambda: check(Claims(), B_V=1, radius=[1, -1]), "radius must be a positive number"),
        (lambda: check(Activation("relu"), nn.ReLU()), "needs d="),
        (lambda: check(Linear(3, 2, norm=1), nn.Linear(3, 2)), r"W \(2, 3\), but .* bias \(2,\)"),
        (lambda: check(Linear(2, 3, norm=1)), r"W \(3, 2\), but .*W.weight \(2, 3\)"),
        (lambda: check(Linear(3, 2, norm=1), lambda x, W: x @ W), r"fails .* \(2, 3\), \(2, 3\)"),
        (lambda: check(Activation("relu"), torch.log, d=2), "not finite"),
        (lambda: check(Linear(768, 768, norm=1), lambda x, W: x), "small width"),
        (lambda: check(nn.ReLU()), "needs a block"),
        (lambda: check(Linear(3, 2, norm=1), "layer"), "Module or a function"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()
