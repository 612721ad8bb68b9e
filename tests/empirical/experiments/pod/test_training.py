import pytest
import torch

from empirical.experiments.pod import training as pod
from empirical.experiments.pod.training import train_pod
from tests.empirical.experiments.pod.plain_pod import PlainPod, plain_batches, plain_loop

TOLERANCE = 1e-4
"""Relative, in the held-out error. Only the order of float32 sums differs."""

SHARED = {"C": 0.25, "N": 8, "m_FF": 16, "steps": 80, "batch": 32, "rate": 6e-3, "test_sequences": 128}


def make_run(m_h, seed=0, alpha=1.0, target_rank=256, **changes):
    return {**SHARED, "m_h": m_h, "seed": seed, "alpha": alpha, "target_rank": target_rank, **changes}


STACK = [
    make_run(1),
    make_run(3, seed=1),
    make_run(3, alpha=2.0),
    make_run(1, seed=2),
    make_run(8, target_rank=6),
]


@pytest.fixture(scope="module")
def stacked():
    return train_pod(STACK)


def test_a_model_in_a_stack_follows_the_same_model_alone(stacked):
    for run, result in zip(STACK, stacked, strict=True):
        assert train_pod([run])[0] == pytest.approx(result, rel=TOLERANCE)
    assert len({result["mse"] for result in stacked}) == len(STACK)


@pytest.mark.parametrize("member", [1, 4])
def test_a_model_in_a_stack_follows_a_plain_torch_loop(stacked, member):
    run = STACK[member]
    model, held_out = PlainPod(run), plain_batches(run, "test", 4)

    def error():
        return torch.cat([model(tokens) - labels for tokens, labels in held_out]).square().mean().item()

    before = error()
    plain_loop(model, plain_batches(run, "training", run["steps"]), run["rate"])
    assert error() < before / 2
    assert error() == pytest.approx(stacked[member]["mse"], rel=TOLERANCE)


@pytest.mark.parametrize("poison", [float("nan"), 1e25])
def test_a_diverging_member_is_recorded_and_harms_no_other(stacked, monkeypatch, poison):
    build = pod.build

    def poisoned(runs):
        model = build(runs)
        model.rows.data[model.owners == 1] = poison
        return model

    monkeypatch.setattr(pod, "build", poisoned)
    results = train_pod(STACK)
    assert results[1] == {"diverged": True}
    assert results[:1] + results[2:] == stacked[:1] + stacked[2:]


def test_nothing_is_truncated_from_the_rank_on(stacked):
    assert stacked[4]["truncation_mse"] == 0 < stacked[0]["truncation_mse"]


def test_held_out_sequences_are_not_the_training_ones():
    seen, unseen = (next(pod.batches(STACK[:1], purpose))[0] for purpose in ("training", "test"))
    assert (seen[0, 0] == unseen[0, 0]).float().mean() < 0.05


def test_every_tensor_follows_the_model_to_its_device():
    model = pod.build(STACK).to("meta")
    tokens, labels = next(pod.batches(STACK, "training", "meta"))
    (model(tokens) - labels).sum().backward()
    assert all(weights.grad.is_meta for weights in model.parameters())
