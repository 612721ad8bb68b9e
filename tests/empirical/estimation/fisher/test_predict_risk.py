"""`predict_risk` on models whose Fisher matrix can be had another way."""

import numpy as np
import pytest
import torch
from scipy.special import rel_entr
from sklearn.linear_model import LogisticRegression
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
    logits = empirical.predict_risk(nn.Linear(20, 1), torch.randn(10, 20), loss="cross-entropy")
    assert logits(n=1e6).value == pytest.approx(21 / 2e6)
    few = empirical.predict_risk(nn.Linear(20, 1), torch.randn(10, 20), sigma=0.1)
    assert few(n=1e6).value == pytest.approx(0.1**2 * 21 / 1e6)
    assert few.doubtful(n=1e6) and "too few" in few(n=1e6).notes[0]
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1))
    broken = empirical.predict_risk(model, torch.randn(100, 3), sigma=0.1, ranks={"0.weight": 1})
    assert broken(n=1e6).notes == ("doubtful: 0.weight is above its stated rank",)


def test_without_scales_it_predicts_plain_least_squares():
    """Features of size 0.001 cost as much as any, unless a norm bound keeps their weights small."""
    model = nn.Linear(20, 1).double()
    sizes = np.where(np.arange(20) < 2, 1, 1e-3)
    generator = np.random.default_rng(0)
    x, noise = generator.normal(size=(200, 1000, 21)), 0.5 * generator.normal(size=(200, 1000, 1))
    measured = (np.linalg.solve(x.mT @ x, x.mT @ noise) ** 2).sum(1).mean()  # no scale changes it
    inputs = x[0, :, :20] * sizes
    assert empirical.predict_risk(model, inputs, sigma=0.5)(n=1000).value == pytest.approx(measured, rel=0.07)
    # With a ridge on the weights alone, P_eff is the trace of the hat matrix.
    design = np.c_[inputs + 1, np.ones(1000)]
    gram, ridge = design.T @ design, 0.25 / 2**2 * np.diag([1] * 20 + [0])
    held = empirical.predict_risk(model, inputs + 1, sigma=0.5, scales={"weight": 2})
    assert held.effective_parameters(n=1000) == pytest.approx(np.trace(np.linalg.solve(gram + ridge, gram)))


def test_targets_give_the_noise_and_show_an_under_fitted_model():
    model, x = nn.Linear(4, 1), torch.randn(4000, 4)
    y = model(x).detach()[:, 0] + 0.1 * torch.randn(4000)
    for options in ({}, {"sigma": 0.1}):
        fitted = empirical.predict_risk(model, (x, y), **options)
        assert fitted(n=1000).value == pytest.approx(0.01 * 5 / 1000, rel=0.07) and not fitted.doubtful(
            n=1000
        )
        stopped_early = empirical.predict_risk(model, x, y + 0.2 * x[:, 0], **options)
        assert stopped_early(n=1000).value == pytest.approx(0.04, rel=0.1)
        assert "under-fitted" in stopped_early(n=1000).notes[-1]
    too_small = empirical.predict_risk(model, (x, y + 0.2 * x[:, 0] * x[:, 1]), sigma=0.1)
    assert too_small(n=1000).value == pytest.approx(0.04, rel=0.15)
    with pytest.raises(bounds.InputError, match=r"0\.0[34]"):
        too_small.solve("n", target=0.001)


@pytest.mark.parametrize("outputs", [1, 3])
def test_logits_against_fitted_logistic_regressions(outputs):
    teacher, test = nn.Linear(4, outputs), torch.randn(2000, 4)

    @torch.no_grad()
    def law(x):
        return torch.distributions.Categorical(logits=nn.functional.pad(teacher(x), (int(outputs == 1), 0)))

    def divergence_of_a_fit():
        x = torch.randn(500, 4)
        fitted = LogisticRegression(C=1e6).fit(x, law(x).sample()).predict_proba(test)
        return rel_entr(law(test).probs.numpy(), fitted).sum(1).mean()

    measured = np.mean([divergence_of_a_fit() for _ in range(60)])
    risk = empirical.predict_risk(teacher, test, loss="cross-entropy")
    assert risk(n=500).value == pytest.approx(measured, rel=0.2) and risk.keywords == ("n",)
    assert empirical.predict_risk(teacher, test, law(test).sample())(n=500).value == risk(n=500).value
    assert empirical.predict_risk(teacher, test, (test[:, 0] > 0).long())(n=500).value > 0.1


def test_a_label_at_each_position_counts_and_padding_does_not():
    model, ids = nn.Embedding(5, 5), torch.randint(5, (2000, 8))
    labels = torch.distributions.Categorical(logits=model(ids)).sample()
    assert empirical.predict_risk(model, ids)(n=100).value == pytest.approx(5 * 4 / (2 * 800))
    labels[:, 2:] = -100
    assert empirical.predict_risk(model, ids, labels)(n=100).value == pytest.approx(5 * 4 / (2 * 200))
    p = model.weight.detach().softmax(1)
    exact = torch.linalg.eigvalsh(8 / 5 * (p.diag_embed() - p[:, :, None] * p[:, None])).flatten().sort()[0]
    assert empirical.predict_risk(model, ids, scales=1).spectrum[::-1] == pytest.approx(exact, abs=0.08)


def test_an_embedding_with_max_norm_is_left_as_it_was():
    model = nn.Sequential(nn.Embedding(5, 3, max_norm=0.5), nn.Flatten(), nn.Linear(6, 1))
    before = model[0].weight.detach().clone()
    with pytest.raises(bounds.InputError, match="changes while the model is evaluated"):
        empirical.predict_risk(model, torch.randint(5, (100, 2)), sigma=0.1)
    assert torch.equal(before, model[0].weight)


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
        ({"model": nn.Linear(4, 1)}, r"fails on a batch of .* \(\d+, 3\)"),
        ({"model": nn.Linear(3, 1).bfloat16()}, r"model.float\(\)"),
        ({"model": Function(lambda x, w: (x - x.mean(0)) @ w, torch.ones(3))}, "rest of its batch"),
        ({"model": Function(lambda x, w: x @ w.detach(), torch.ones(3))}, "no gradient"),
        ({"model": Function(lambda x, w: x @ w**2, torch.zeros(3))}, "zero gradient"),
        ({"model": Function(lambda x, w: x @ w.sqrt(), torch.zeros(3))}, "not finite"),
        ({"inputs": torch.full((20, 3), torch.nan)}, "not finite"),
        ({"inputs": torch.ones(1, 3)}, "2 to 1,000,000"),
        ({"inputs": [["a"], ["b"]]}, "tensors or numpy arrays"),
        ({"sigma": None}, "needs sigma or targets"),
        ({"loss": "cross-entropy"}, "sigma is for regression"),
        ({"sigma": None, "model": nn.Sequential(nn.Linear(3, 3), nn.Softmax(-1))}, "not logits"),
        ({"loss": "hinge"}, "hinge"),
        ({"sigma": None, "inputs": torch.randn(5, 3), "targets": torch.randn(5)}, "pass sigma"),
        ({"sigma": 0}, "sigma"),
        ({"sigma": -1}, "sigma"),
        ({"scales": {"wieght": 1}}, "weight"),
        ({"scales": {"weight": 0}}, "a positive number"),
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


def test_a_failure_on_one_late_input_is_reported_in_one_line():
    ids = torch.randint(3, (700, 4), generator=torch.Generator().manual_seed(0))
    ids[-1, 1] = 9
    model = nn.Sequential(nn.Embedding(3, 2), nn.Flatten(), nn.Linear(8, 1))
    with pytest.raises(bounds.InputError, match="the model fails on a batch"):
        empirical.predict_risk(model, ids, sigma=0.1)
