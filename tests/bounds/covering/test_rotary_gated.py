"""The rotary and gated blocks' constants against a gradient search."""

import pytest
import torch
from torch.nn import functional

from bounds import InputError
from bounds.covering import Activation, Chain, Linear, Matrix, Multiply, Product, RMSNorm, RotaryHeads
from tests.bounds.covering.attack import Halved, shares

SCALE = 0.8
QUERIES, KEY, VALUE, OUTPUTS = (1.2, 0.7), 1.3, 0.6, (0.9, 1.4)


def square(norm):
    return Matrix(rows=2, columns=2, norm=norm)


def turned(vectors):
    """Rotary positions as complex multiplication, which is not how the package computes them."""
    angles = 0.3 * torch.arange(len(vectors), dtype=torch.float64)
    return torch.view_as_real(torch.complex(*vectors.T) * torch.polar(torch.ones_like(angles), angles))


def grouped_heads(tokens, query, query_2, key, value, output, output_2):
    keys, values = turned(tokens @ key.T), tokens @ value.T
    return sum(
        (SCALE * turned(tokens @ own.T) @ keys.T).softmax(1) @ values @ out.T
        for own, out in [(query, output), (query_2, output_2)]
    )


def gated(tokens, gate, up):
    return functional.silu(tokens @ gate.T) * (tokens @ up.T)


def normalised_head(tokens, query, key, value, bias, output):
    queries, keys = (functional.rms_norm(tokens @ W.T, [2], eps=0.5) for W in (query, key))
    values = tokens @ value.T + bias.T
    return functional.scaled_dot_product_attention(queries, keys, values, scale=SCALE) @ output.T


NORMALISED = Chain(Multiply(square(KEY)), RMSNorm(2, epsilon=0.5))
CASES = {
    "rotary": (
        RotaryHeads(
            queries=[*map(square, QUERIES)],
            key=square(KEY),
            value=square(VALUE),
            outputs=[*map(square, OUTPUTS)],
            logit_scale=SCALE,
        ),
        grouped_heads,
    ),
    "normalised queries and keys": (
        RotaryHeads(
            queries=[NORMALISED],
            key=NORMALISED,
            value=Linear(2, 2, norm=VALUE, bias=0.05),
            outputs=[square(0.9)],
            logit_scale=SCALE,
        ),
        normalised_head,
    ),
    "gated": (Product(Chain(Multiply(square(2)), Activation("silu")), Multiply(square(0.7))), gated),
}


@pytest.mark.parametrize("name", CASES)
def test_search_beats_no_constant_but_gets_past_half_of_each(name):
    found = shares(*CASES[name], steps=60)
    assert min(found) > 0.5 and max(found) <= 1


@pytest.mark.verify
@pytest.mark.parametrize("name", CASES)
def test_a_long_search_beats_no_constant_and_catches_each_halved_one(name):
    block, layer = CASES[name]
    assert max(shares(block, layer, steps=400, seed=1)) <= 1
    assert min(shares(Halved(block), layer, steps=100)) > 1


def test_rotary_constants_worked_by_hand():
    effect = CASES["rotary"][0].on(radius=2)
    # Σ B_O = 2.3 and Σ B_Q B_O = 2.06.
    assert float(effect.radius) == pytest.approx(2 * 0.6 * 2.3)
    assert float(effect.lipschitz) == pytest.approx(0.6 * (2.3 + 2 * 0.8 * 1.3 * 4 * 2.06))
    gains = [1.92 * 1.3 * 0.9, 1.92 * 1.3 * 1.4, 1.92 * 2.06, 2.3, 1, 1]
    assert [float(piece.gain) for piece in effect.pieces] == pytest.approx(gains)
    assert [float(piece.radius) for piece in effect.pieces] == pytest.approx([2, 2, 2, 2, 1.2, 1.2])
    assert [piece.every_position for piece in effect.pieces] == [False, False, True, True, False, False]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"outputs": []}, "one query matrix and one output"),
        ({"key": Matrix(rows=4, columns=2, norm=1)}, "each query matrix"),
        ({"value": Matrix(rows=2, columns=3, norm=1)}, "3 columns"),
        ({"outputs": [Matrix(rows=2, columns=3, norm=1)]}, "each output matrix"),
        ({"logit_scale": -1}, "logit_scale"),
    ],
)
def test_rotary_heads_that_do_not_fit_are_refused(change, words):
    one = square(1)
    with pytest.raises(InputError, match=words):
        RotaryHeads(
            **{"queries": [one], "key": one, "value": one, "outputs": [one], "logit_scale": 1} | change
        )


def test_factors_of_different_widths_are_refused():
    with pytest.raises(InputError, match="dimensions 2 and 3"):
        Product(Multiply(square(1)), Multiply(Matrix(rows=3, columns=2, norm=1)))
