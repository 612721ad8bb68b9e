import copy
import json

import numpy as np
import pytest
import torch
from torch import nn

import empirical
from bounds import InputError
from tests.empirical.heads.models import (
    WIDTH,
    D,
    T,
    Tagger,
    by_einsum,
    capped_with_a_sink,
    folded_heads_first,
    fused,
    fused_groups,
    padded,
    scaled_first_in_place,
    tiled,
)


def divergence(model, cut, data):
    (x, padding), _ = data
    with torch.no_grad():
        whole, narrow = (each(x, padding)[~padding].double().log_softmax(1) for each in (model, cut))
    return float(nn.functional.kl_div(narrow, whole, log_target=True, reduction="batchmean"))


@pytest.fixture(scope="module")
def found():
    model = Tagger(fused)
    return model, empirical.head_ranks(model, padded(600))


@pytest.mark.parametrize(
    ("way", "part"),
    [
        *(
            (way, "keys")
            for way in (scaled_first_in_place, folded_heads_first, capped_with_a_sink, tiled, True)
        ),
        *((way, "values") for way in (by_einsum, fused_groups)),
    ],
)
def test_the_prediction_is_what_the_cut_model_loses_on_new_inputs(way, part):
    model = Tagger(way)
    ranks = empirical.head_ranks(model, padded(900), part)
    lost = divergence(model, ranks.cut(m_h=3), padded(600, seed=1))
    assert ranks.predict(m_h=3) == pytest.approx(lost, rel=0.3)
    row = ranks.curve.set_index("m_h").loc[3]
    assert row["measured"] == pytest.approx(lost, rel=0.3) and row["measured"] < row["uniform"]
    assert 0 < ranks.error(3) < 0.2 * lost


@pytest.mark.parametrize("part", ["keys", "values"])
def test_attention_under_autocast_costs_what_it_does_in_single_precision(part):
    def mixed(*parts):
        with torch.autocast("cpu", torch.bfloat16):
            return fused(*parts).float()

    halved, plain = Tagger(mixed), Tagger(fused)
    found, right = (empirical.head_ranks(model, padded(100), part).heads for model in (halved, plain))
    np.testing.assert_allclose(np.stack(found["cost"])[:, :3], np.stack(right["cost"])[:, :3], rtol=0.1)


def test_regression_costs_the_mean_square_change():
    model, ((x, padding), _) = Tagger(fused), padded(900)
    ranks = empirical.head_ranks(model, ((x, padding), torch.rand(900, T, 5)))
    lost = (ranks.cut(m_h=2)(x, padding) - model(x, padding)).square().mean().item()
    assert ranks.unit == "mean square"
    assert [ranks.predict(2), ranks.measure(2)] == pytest.approx([lost, lost], rel=0.25)


def test_what_the_targets_hold_decides_the_unit_and_not_their_type():
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 8, batch_first=True)
    model, x = nn.Sequential(layer, nn.Linear(WIDTH, 1)), padded(40)[0][0]
    counts = torch.arange(40 * T).view(40, T) % 7
    assert empirical.head_ranks(model, (x, counts)).unit == "mean square"
    assert empirical.head_ranks(model, (x, (counts > 3).float())).unit == "nats a label"
    with pytest.raises(InputError, match="probabilities, not logits"):
        empirical.head_ranks(nn.Sequential(model, nn.Sigmoid()), (x, counts > 3))


def test_the_tables(found):
    _, ranks = found
    assert ranks.curve["m_h"].tolist() == [1, 2, 3, 4, 5, 6] and not ranks.curve.iloc[-1, 1:].any()
    assert len(ranks.heads) == 8 and all(len(cost) == D + 1 and cost[-1] == 0 for cost in ranks.heads["cost"])
    assert [ranks.ranks(m_h)["rank"].mean() for m_h in (0, 2.5, 6)] == [0, 2.5, 6]
    assert json.loads(json.dumps(ranks.to_dict(), allow_nan=False))["examples"]["measuring"] == 75
    assert "nats a label" in repr(ranks) and len(ranks.plot().figure.axes) == 3


def test_a_loss_is_met_and_not_by_far(found):
    model, ranks = found
    allowed = ranks.measure(2.5)
    assert allowed / 3 < divergence(model, ranks.cut(loss=allowed), padded(600, seed=1)) < allowed


def test_a_prediction_that_measurement_contradicts_is_refused():
    """A steep tanh has large gradients, but its outputs move by 2 at most."""
    torch.manual_seed(0)
    layer, x = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), torch.randn(400, 16, 8)
    model = nn.Sequential(layer, nn.Linear(8, 32), nn.Tanh()).eval()
    model[1].weight.data *= 1000
    ranks = empirical.head_ranks(model, x, regression=True)
    with torch.no_grad():
        lost = float((model(x) - ranks.cut(m_h=1)(x)).square().mean())
    assert ranks.curve.set_index("m_h").loc[1, "predicted"] > 2 * lost
    with pytest.raises(InputError, match="times the predicted: use measure"):
        ranks.predict(m_h=1)
    assert ranks.measure(m_h=1) == pytest.approx(lost, rel=0.2)


def test_a_confident_classifier_on_a_small_sample_confirms_no_loss(found):
    """Only inputs near the boundary cost anything, and 200 examples hold about none."""
    torch.manual_seed(0)
    layer, x = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), torch.randn(1100, 16, 8)
    model = nn.Sequential(layer, nn.Flatten(), nn.Linear(128, 2))
    plain = empirical.head_ranks(model, x)
    assert not plain.too_few_examples and not found[1].too_few_examples
    assert sum(plain.to_dict()["examples"].values()) == 1024
    model[2].weight.data *= 30
    ranks = empirical.head_ranks(model, x[:200])
    assert ranks.too_few_examples and "200 examples are too few" in repr(ranks)
    with pytest.raises(InputError, match="no loss can be confirmed"):
        ranks.cut(loss=0.1)
    with pytest.raises(InputError, match="no cost can be predicted: 200 examples"):
        ranks.predict(m_h=2)
    with pytest.raises(InputError, match="no cost can be measured: 200 examples"):
        ranks.measure(m_h=2)
    for table in ("curve", "heads"):
        assert getattr(ranks, table)["too_few_examples"].all()
        assert "too_few_examples" not in getattr(plain, table)
    assert "too few" in ranks.plot().get_title("left")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"loss": 1e-30}, "no cut is confirmed"),
        ({"loss": -1}, "loss must be a positive"),
        ({"m_h": 7}, "above 6"),
        ({}, "either m_h"),
    ],
)
def test_an_impossible_cut_gets_one_line(found, asked, message):
    with pytest.raises(InputError, match=message):
        found[1].cut(**asked)


def test_a_cut_trains_and_is_saved_and_loaded(found, tmp_path):
    model, ranks = found
    inputs, cut = padded(5)[0], ranks.cut(m_h=2)
    loaded = empirical.HeadRanks.load(ranks.save(tmp_path / "cut", m_h=2), Tagger(by_einsum), padded(1))
    torch.testing.assert_close(loaded(*inputs), cut(*inputs))
    cut.train()(*inputs).square().sum().backward()
    assert all(weights.grad.any() for weights in cut.parameters())
    assert all(weights.grad is None for weights in model.parameters())
    with pytest.raises(InputError, match="another architecture"):
        empirical.HeadRanks.load(tmp_path / "cut", Tagger(fused_groups), padded(1))
    (tmp_path / "cut").write_text("no cut")
    with pytest.raises(InputError, match="cannot read"):
        empirical.HeadRanks.load(tmp_path / "cut", model, padded(1))


def test_half_precision_and_training_mode_give_the_result_of_evaluation_and_are_kept():
    half = nn.Sequential(nn.TransformerEncoderLayer(WIDTH, 4, 8, 0.5, batch_first=True), nn.Linear(WIDTH, 3))
    half, x = half.bfloat16().train(), padded(60)[0][0].bfloat16()
    state, random_state = copy.deepcopy(half.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        ranks = empirical.head_ranks(half, x)
    expected = empirical.head_ranks(copy.deepcopy(half).float().eval(), x.float())
    np.testing.assert_allclose(ranks.curve, expected.curve, rtol=1e-4)
    assert ranks.cut(m_h=3)(x).dtype == torch.bfloat16
    assert half.training and "forward" not in vars(half[0].self_attn)
    assert all(torch.equal(half.state_dict()[name], state[name]) for name in state)
    assert torch.equal(random_state, torch.get_rng_state())
    nn.init.zeros_(half[1].weight)
    with pytest.raises(InputError, match=r"1\.weight has changed"):
        ranks.cut(m_h=3)


@pytest.mark.parametrize("shape", [(10, 50), (30, 2)])
def test_too_few_tokens_get_one_line(shape):
    with pytest.raises(InputError, match="too few tokens"):
        empirical.head_ranks(nn.TransformerEncoderLayer(16, 1, 8, batch_first=True), torch.randn(*shape, 16))
