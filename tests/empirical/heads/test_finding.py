import pytest
import torch
from torch import nn

from bounds import InputError
from empirical.heads.finding import find_attention
from empirical.inputs.reading import read_inputs
from tests.empirical.heads.models import KEY_GROUPS, WIDTH, D, H, Tagger, nano, padded


class Written(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.weight = function, nn.Parameter(torch.randn(3, 8, 8))

    def forward(self, x):
        return self.function(x, self.weight)


def found_in(function, x=None):
    model = Written(function)
    return find_attention(model, read_inputs(torch.randn(12, 8, 8) if x is None else x, model))


def attend(x, w):
    return ((x @ w[0]) @ (x @ w[1]).mT).softmax(-1) @ (x @ w[2, :, :5])


@pytest.mark.parametrize("way", [*KEY_GROUPS, True, False])
def test_heads_and_their_groups_are_found(way):
    model = Tagger(way)
    sites = find_attention(model, read_inputs(padded(6), model))
    groups = KEY_GROUPS.get(way, (0, 1, 2, 3))
    assert [site.name.removesuffix(".inner") for site in sites] == ["layers.0", "layers.1"]
    for site in sites:
        assert (site.heads, site.key_dim, site.value_dim) == (H, D, D)
        assert site.key_groups == site.value_groups == groups


def test_other_products_and_softmaxes_are_passed_over():
    def routed(x, w):
        x = (x @ w[0]).softmax(-1) @ w[1]
        return (attend(x, w) @ w[0, :5]).softmax(-1)

    [site] = found_in(routed)
    assert (site.name, site.heads, site.key_dim, site.value_dim) == ("Written", 1, 8, 5)


def test_heads_in_a_loop_learnt_queries_and_windows():
    looped = found_in(lambda x, w: attend(x, w) + attend(x, w.flip(0)))
    assert [site.name for site in looped] == ["Written[0]", "Written[1]"]
    for pooling in (
        lambda x, w: (w[0, :2] @ x.mT).softmax(-1) @ x,
        lambda x, w: torch.einsum("md,bsd->bms", w[0, :2], x).softmax(-1) @ x,
    ):
        assert [(site.heads, site.key_dim) for site in found_in(pooling)] == [(1, 8)]

    def windowed(x, w):
        x = x.reshape(-1, 4, 2, 4).transpose(1, 2)
        return (x @ x.mT).softmax(-1) @ x

    assert [(site.heads, site.key_dim) for site in found_in(windowed)] == [(2, 4)]


def test_a_layer_that_runs_twice_is_one_site():
    model = Tagger(nano)
    model.layers[1] = model.layers[0]
    assert [site.calls for site in find_attention(model, read_inputs(padded(6), model))] == [2]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, w: (x @ w[0]).softmax(-1) @ w[1], "no softmax attention ran in Written"),
        (lambda x, w: (x @ x.mT).relu() @ x, "no softmax attention"),
        (lambda x, w: (x @ x.mT / 8).exp() @ x, "no softmax attention"),
        (lambda x, w: (x @ x.mT).softmax(-2) @ x, "no softmax attention"),
        (lambda x, w: attend(x, w) if x[0, 0, 0] > 5 else x, "depends on the data"),
        (lambda x, w: torch.cat([attend(row[None], w) for row in x]), "depends on the data"),
        (lambda x, w: (x @ x.mT + x.sin() @ x.mT).softmax(-1) @ x, "several products"),
    ],
)
def test_what_is_not_plain_attention_gets_one_line(function, message):
    x = torch.randn(12, 8, 8)
    x[:, 0, 0] = torch.arange(12)
    with pytest.raises(InputError, match=message) as error:
        found_in(function, x)
    assert "\n" not in str(error.value)


def test_attention_across_examples_is_refused():
    layer = nn.TransformerEncoderLayer(WIDTH, H).eval()
    with pytest.raises(InputError, match="batch_first"):
        find_attention(layer, read_inputs(torch.randn(6, 5, WIDTH), layer))
