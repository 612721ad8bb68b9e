"""`predict_risk` on models whose Fisher matrix can be had another way."""

import numpy as np
import pytest
import torch
from torch import nn

import bounds
import empirical


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Pooled(nn.Module):
    """A sequence layer, and a readout of its last position."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.readout = layer, nn.Linear(4, 1)

    def forward(self, tokens):
        hidden = self.layer(tokens)
        return self.readout((hidden[0] if isinstance(hidden, tuple) else hidden)[:, -1]).squeeze()


class Function(nn.Module):
    def __init__(self, function, weight):
        super().__init__()
        self.function, self.weight = function, nn.Parameter(weight)

    def forward(self, x):
        return self.function(x, self.weight)


def spectrum_by_differences(model, inputs):
    columns = []
    with torch.no_grad():
        for weight in model.eval().parameters():
            unit = torch.linalg.matrix_norm(weight.reshape(len(weight), -1), 2).item() or 1
            for entry in weight.view(-1):
                entry += 1e-6
                above = model(inputs)
                entry -= 2e-6
                columns.append(unit * (above - model(inputs)).flatten() / 2e-6)
                entry += 1e-6
    return torch.linalg.svdvals(torch.stack(columns)).numpy() ** 2 / len(inputs)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.TransformerEncoderLayer(4, 2, 3, activation="gelu", batch_first=True),
        lambda: nn.GRU(4, 4, batch_first=True),
        lambda: nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(), nn.Tanh()),
    ],
    ids=["transformer", "recurrent", "batch norm"],
)
def test_the_spectrum_against_finite_differences(layer):
    model, inputs = Pooled(layer()).double(), torch.randn(30, 3, 4, dtype=torch.float64)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    with torch.no_grad():
        risk = empirical.predict_risk(model, inputs, sigma=0.1)
    assert all(module.training for module in model.modules())
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    assert all(weight.grad is None for weight in model.parameters())
    assert risk.spectrum[:8] == pytest.approx(spectrum_by_differences(model, inputs)[:8], rel=1e-4, abs=1e-9)


def test_a_linear_model_has_the_spectrum_of_its_inputs():
    inputs = np.random.default_rng(0).normal(size=(1100, 3)) * [1, 0.1, 5]
    risk = empirical.predict_risk(nn.Linear(3, 1, bias=False), inputs, sigma=0.5, scales=2)
    assert risk.spectrum[::-1] == pytest.approx(4 * np.linalg.eigvalsh(inputs.T @ inputs / 1100), rel=1e-5)
    assert isinstance(risk, bounds.Bound) and (risk.side, risk.keywords) == ("approximate", ("n",))


def test_symmetries_frozen_weights_and_zeros_are_counted_rightly():
    def count(model, inputs, **constraints):
        return empirical.predict_risk(model, inputs, sigma=1, **constraints).effective_parameters(n=1e9)

    two_factors = nn.Sequential(nn.Linear(3, 5, bias=False), nn.Linear(5, 1))
    nn.init.zeros_(two_factors[1].bias)
    assert count(two_factors, torch.randn(200, 3)) == pytest.approx(4, abs=0.01)
    assert count(two_factors, torch.randn(200, 3), scales=1e9) == pytest.approx(4, abs=0.01)
    two_factors[1].bias.requires_grad_(False)
    assert count(two_factors, torch.randn(200, 3)) == pytest.approx(3, abs=0.01)
    assert count(nn.Embedding(6, 1), torch.arange(60) % 6) == pytest.approx(6, abs=0.01)
    sensing = Function(lambda x, weight: (x * weight).sum((1, 2)), torch.randn(5, 2) @ torch.randn(2, 4))
    assert count(sensing, torch.randn(200, 5, 4), ranks={"weight": 2}) == pytest.approx(14, abs=0.01)


def test_a_rank_constraint_keeps_the_directions_that_its_factors_reach():
    left, right, inputs = torch.randn(4, 1), torch.randn(1, 3), torch.randn(100, 4, 3)
    model = Function(lambda x, weight: (x * weight).sum((1, 2)), left @ right)
    reached = torch.cat([torch.kron(torch.eye(4), right), torch.kron(left.T, torch.eye(3))])
    basis = torch.linalg.svd(reached)[2][:6]
    expected = torch.linalg.svdvals(inputs.flatten(1) @ basis.T) ** 2 / 100
    risk = empirical.predict_risk(model, inputs, sigma=1, scales={"weight": 1}, ranks={"weight": 1})
    assert risk.spectrum == pytest.approx(expected.numpy(), rel=1e-4)


def test_it_says_what_it_could_not_measure():
    few = empirical.predict_risk(nn.Linear(20, 1), torch.randn(10, 20), sigma=0.1)
    assert few.doubtful(n=1e6) and "too few" in few(n=1e6).notes[0]
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1))
    broken = empirical.predict_risk(model, torch.randn(100, 3), sigma=0.1, ranks={"0.weight": 1})
    assert broken(n=1e6).notes == ("doubtful: 0.weight is above its stated rank",)


def test_inference_mode_is_named():
    with torch.inference_mode(), pytest.raises(bounds.InputError, match="inference_mode"):
        empirical.predict_risk(nn.Linear(3, 1), torch.randn(20, 3), sigma=1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model": nn.Linear(5000, 1)}, "5,001 trainable parameters"),
        ({"model": nn.Linear(3, 1).requires_grad_(False)}, "0 trainable"),
        ({"model": len}, "torch.nn.Module"),
        ({"model": nn.Linear(3, 2)}, "one number for each"),
        ({"model": nn.Linear(4, 1)}, r"fails on a batch of .* \(10, 3\)"),
        ({"model": nn.Linear(3, 1).bfloat16()}, r"model.float\(\)"),
        ({"model": Function(lambda x, w: (x - x.mean(0)) @ w, torch.ones(3))}, "rest of its batch"),
        ({"model": Function(lambda x, w: x @ w.detach(), torch.ones(3))}, "no gradient"),
        ({"model": Function(lambda x, w: x @ w**2, torch.zeros(3))}, "zero gradient"),
        ({"model": Function(lambda x, w: x @ w.sqrt(), torch.zeros(3))}, "not finite"),
        ({"inputs": torch.full((20, 3), torch.nan)}, "not finite"),
        ({"inputs": torch.ones(1, 3)}, "2 to 1,000,000"),
        ({"inputs": [["a"], ["b"]]}, "tensors or numpy arrays"),
        ({"sigma": 0}, "sigma"),
        ({"sigma": -1}, "sigma"),
        ({"scales": {"wieght": 1}}, "weight"),
        ({"scales": {"weight": 0}}, "above 0"),
        ({"scales": 1e200}, "overflows"),
        ({"model": nn.LazyLinear(1)}, "lazy layer"),
        ({"ranks": 2}, "must map"),
        ({"ranks": {"weight": 1.5}}, "whole number"),
        ({"ranks": {"bias": 1}}, "only a matrix"),
    ],
)
def test_bad_input_is_refused(changes, words):
    with pytest.raises(bounds.InputError, match=words):
        empirical.predict_risk(
            **{"model": nn.Linear(3, 1), "inputs": torch.randn(20, 3), "sigma": 1} | changes
        )
