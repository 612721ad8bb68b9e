"""Charging only for the change from a start."""

import copy
import math

import pytest
import torch

import empirical
from bounds import InputError
from empirical.audits.network.changes import changes
from empirical.audits.network.measure import measure
from empirical.audits.network.model_class import ModelClass
from empirical.audits.network.steps import OfHead
from tests.empirical.audits.support import encoder, opened, scrambled


def test_one_moved_matrix_costs_what_a_ball_around_its_start_costs():
    start = encoder(layers=1, norm_first=True, bias=False, layer_norm_eps=1.0)
    model = copy.deepcopy(start)
    model.layers[0].linear2.weight.data[0, 0] += 0.25
    done = empirical.audit(model, start=start, B_x=1)
    moved = done.matrices.query("change_rank > 0")
    assert (list(moved["role"]), moved["change_spectral"].item()) == (["down"], pytest.approx(0.25))

    effect = done.architecture.blocks[-1].on(radius=done.architecture.blocks[0].on(radius=1).radius)
    reach = float(effect.pieces[-1].radius)
    assert done.bounds[0]["value"] == pytest.approx(8 * 12 * math.log(1 + 2 * 0.25 * reach / 0.01), rel=1e-6)
    assert [part["name"] for part in done.bounds[0]["contributors"]] == ["layer 0 down"]
    assert done.assumptions[-1]["about"] == "start"


def test_a_heads_change_is_that_of_its_products():
    start = encoder(d=16, H=8, layers=1)
    model = scrambled(copy.deepcopy(start), seed=1)

    def products(real):
        attention = real.layers[0].self_attn
        fused = torch.column_stack([attention.in_proj_weight, attention.in_proj_bias]).detach().double()
        q, k, v = (part[2:4] for part in fused.chunk(3))
        return {"Q": k.T @ q / 2**0.5, "V": attention.out_proj.weight.detach().double()[:, 2:4] @ v}

    network = opened(model)
    found = changes(network, opened(start))
    for role in "QV":
        change = found[OfHead(network.attentions[0], 1, role)]
        difference = products(model)[role] - products(start)[role]
        assert change.rank_limit == torch.linalg.matrix_rank(difference) == 4
        assert change.spectral == pytest.approx(float(torch.linalg.matrix_norm(difference, 2)))
        assert change.l21 == pytest.approx(float(difference.norm(dim=1).sum()))


def test_seeing_which_weights_stayed_is_paid_for():
    start = encoder(layers=1, bias=False)
    model = copy.deepcopy(start)
    model.layers[0].norm2.weight.data[0] += 0.2
    model, start = opened(model), opened(start)
    moved, measured = changes(model, start), measure(model.steps)
    nats = [ModelClass(model, measured, each).on_a_grid(1, [])[1].nats for each in (moved, {})]
    # The ranks of six matrices' changes, whether each of two gains moved, and two norms of the one that did.
    assert nats[0] - nats[1] == pytest.approx(6 * math.log(9) + 2 * math.log(2) + 2 * math.log(9 * 10))


def test_a_start_that_is_the_model_or_another_architecture_is_refused():
    model = encoder()
    with pytest.raises(InputError, match="copied before training"):
        empirical.audit(model, start=model)
    with pytest.raises(InputError, match="same attention layers"):
        empirical.audit(model, start=encoder(H=4))
