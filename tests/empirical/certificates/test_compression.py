"""`pick_to_learn`: the conditions of its theorem, and the guarantee itself."""

import copy
import json
import math
import random

import numpy as np
import pytest
import torch
from torch import nn

import bounds
from bounds import InputError
from empirical import certify_held_out, pick_to_learn


def network():
    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 2))


def table():
    return nn.Embedding.from_pretrained(torch.zeros(16, 1), freeze=False)


def vote(model, inputs, targets):
    model.weight.data = torch.zeros(16).index_add(0, inputs, 2.0 * targets - 1)[:, None]


def noisy_steps(model, inputs, targets):
    for _ in range(5):
        jitter = 0.1 * (random.random() + np.random.rand())  # noqa: NPY002
        nn.functional.cross_entropy(model(inputs.repeat(2, 1) + jitter), targets.repeat(2)).backward()
        for weights in model.parameters():
            weights.data -= 0.3 * weights.grad
        model.zero_grad()


@pytest.fixture
def data():
    x = torch.randn(120, 2, generator=torch.Generator().manual_seed(0))
    x = torch.cat([x, x[:40]])
    return x, (x[:, 0] > 0).long()


@pytest.mark.parametrize("options", [{"per_round": 20, "rounds": 3}, {"train": noisy_steps}, {"rounds": 1}])
def test_only_the_picked_examples_matter(data, options):
    x, y = data
    state = torch.get_rng_state(), random.getstate()
    options = options | {"independent": True}
    whole = pick_to_learn(network, data, **options)
    assert torch.equal(state[0], torch.get_rng_state()) and state[1] == random.getstate()
    others = sorted(set(range(len(y))) - set(whole.picked))
    assert len(others) == len(y) - len(whole.picked) > 30
    assert (whole.model(x).argmax(1) == y)[others].all()
    assert whole.bound == bounds.risk.compression(picked=len(whole.picked), n=len(y), delta=0.05).value
    shuffled = np.random.default_rng(0).permutation(len(y)).tolist()
    for rows in (shuffled, others[::3] + whole.picked[::-1]):
        again = pick_to_learn(network, (x[rows], y[rows]), batch_size=7, **options)
        assert x[rows][again.picked].sort(0).values.equal(x[whole.picked].sort(0).values)
        assert all(map(torch.equal, again.model.state_dict().values(), whole.model.state_dict().values()))
    assert json.loads(json.dumps(whole.to_dict()))["picked"] == whole.picked
    assert f"{len(whole.picked)} of n = 160" in whole._repr_html_()


def test_one_input_with_coin_flip_labels_is_not_certified():
    labels = torch.randint(2, (300,), generator=torch.Generator().manual_seed(0))
    done = pick_to_learn(table, (torch.zeros(300).long(), labels), train=vote, independent=True)
    assert done.vacuous and done.bound > 0.5


def test_regression_bounds_the_chance_of_a_miss():
    def least_squares(model, inputs, targets):
        model.weight.data = torch.linalg.lstsq(inputs, targets[:, None]).solution.T

    x = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    y = x.sum(1) + 5 * (torch.arange(200) == 7)
    options = {"tolerance": 0.5, "train": least_squares, "choices": 5}
    done = pick_to_learn(lambda: nn.Linear(3, 1, bias=False), (x, y), **options)
    missed = ((done.model(x)[:, 0] - y).abs() > 0.5).nonzero()[:, 0].tolist()
    assert 7 in missed and set(missed) <= set(done.picked)
    assert done.bound == bounds.risk.compression(picked=len(done.picked), n=200, delta=0.01).value < 0.5


def test_broken_conditions_are_refused(data):
    class Noisy(nn.Linear):
        def forward(self, x):
            return super().forward(x + torch.randn_like(x))

    def memorising():
        model = network()
        model.register_buffer("labels", y.clone())
        return model

    def unseeded():
        return nn.Embedding.from_pretrained(torch.tensor(np.random.default_rng().normal(size=(2, 2))))

    def starts_to_mix(model, *_):
        model[1].running_mean = model[1].running_var = None

    (x, y), built = data, network()
    for make_model, examples, options, cause in [
        (built, data, {}, "not a model"),
        (lambda: built, data, {}, "same weights each time"),
        (unseeded, data, {}, "different weights under one seed"),
        (lambda: Noisy(2, 2), data, {}, "random"),
        (memorising, data, {}, "the model holds the whole data set"),
        (network, (x[:99], y[:99]), {"train": lambda model, *_: noisy_steps(model, x, y)}, "train holds"),
        (network, data, {"train": lambda model, *_: copy.deepcopy(model)}, "another model"),
        (network, data, {"train": starts_to_mix}, "rest of its batch"),
        (network, data, {"train": lambda model, *_: model[0].bias.data.fill_(math.nan)}, "not finite"),
        (network, (x / 0, y), {}, "not finite"),
        (network, (x, y + 1), {}, "classes from 0 to 1"),
        (network, (x, x[:, 0]), {}, "tolerance"),
        (network, data, {"rounds": 0}, "rounds"),
    ]:
        with pytest.raises(InputError, match=cause):
            pick_to_learn(make_model, examples, **options)


@pytest.mark.verify
def test_it_fails_no_more_often_than_delta_allows():
    """A table of 16 signs, whose risk is known exactly. With few examples some entries are never seen."""
    failures, naive_failures, informative, draws = 0, 0, 0, 500
    chance_of_one = torch.where(torch.arange(16) % 2 > 0, 0.99, 0.01)
    for draw in range(draws):
        generator = torch.Generator().manual_seed(draw)
        x = torch.randint(16, (12 if draw % 2 else 100,), generator=generator)
        y = torch.bernoulli(chance_of_one[x], generator=generator).long()
        done = pick_to_learn(table, (x, y), 0.1, train=vote, per_round=1, independent=True)
        risk = torch.where(done.model.weight[:, 0] > 0, 1 - chance_of_one, chance_of_one).mean().item()
        failures += risk > done.bound
        naive_failures += risk > certify_held_out(done.model, (x, y), delta=0.1, independent=True).bound
        informative += not done.vacuous
    print(f"{failures} failures, {naive_failures} for the training set as if held out, {informative} useful")
    assert failures <= 0.1 * draws < naive_failures and informative > 0.3 * draws


@pytest.mark.verify
def test_random_labels_get_no_better_than_chance():
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(400, 20, generator=generator), torch.randint(2, (400,), generator=generator)
    done = pick_to_learn(
        lambda: nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 2)), (x[:200], y[:200])
    )
    held_out = certify_held_out(done.model, (x[200:], y[200:]))
    print(f"compression {done.bound:.3f}, held out {held_out.bound:.3f}")
    assert min(done.bound, held_out.bound) > 0.5
