"""``certify`` as a user calls it."""

import copy
import json
import math
import re

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import rel_entr
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset, WeightedRandomSampler

from bounds import InputError
from empirical import certify
from empirical.certificates import decode
from empirical.training.loop import Adam, train


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def data():
    x = torch.randn(300, 3)
    return x, (x[:, 0] > 0).long()


def fit(model, x, y, steps=60, rate=0.05):
    train(model, lambda step: nn.functional.cross_entropy(model(x), y), steps=steps, adam=Adam(rate))
    return model


def quickly(model, data, loss="zero-one", **options):
    return certify(model, data, loss, evaluations=10, **options)


def same_state(first, second):
    return all(torch.equal(a, b) for a, b in zip(first.values(), second.values(), strict=True))


def test_the_bound_can_be_checked_from_the_bytes_alone(data):
    x, y = data
    certificate = certify(
        fit(nn.Linear(3, 2), x, y), data, "zero-one", 0.01, extra_bits=3, search_examples=50
    )
    decoded = decode(certificate.code, nn.Linear(3, 2))
    errors = (decoded(x).argmax(1) != y).double().mean().item()
    budget = ((certificate.bits + 3) * math.log(2) + math.log(100)) / 300
    expected = brentq(lambda r: rel_entr(errors, r) + rel_entr(1 - errors, 1 - r) - budget, errors, 0.999)
    assert same_state(decoded.state_dict(), certificate.model.state_dict())
    assert math.ceil(certificate.bits / 8) == len(certificate.code) - 12
    assert float(certificate) == pytest.approx(expected, rel=1e-9)
    assert (certificate.train_loss, certificate.complexity) == pytest.approx((errors, expected - errors))
    assert not certificate.vacuous
    assert json.loads(json.dumps(certificate.to_dict()))["tensors"][0]["name"] == "weight"
    assert f"{certificate.bits} + 3 bits, n = 300" in repr(certificate)
    shown = certificate._repr_html_()
    assert shown.count("<tr") == 4 and f"{certificate.bits} + 3 bits" in shown


def test_the_search_lowers_the_objective_that_it_is_given(data):
    model = fit(nn.Linear(3, 2), *data)
    shortest = quickly(model, data, objective=lambda train_loss, bits: bits)
    assert shortest.bits < quickly(model, data).bits and shortest.vacuous


def test_progress_rises_on_stderr(data, monkeypatch, capsys):
    monkeypatch.setattr("empirical.sweeps.progress._LINE_EVERY_SECONDS", 0)
    quickly(nn.Linear(3, 2), data, progress=False)
    assert capsys.readouterr() == ("", "")
    quickly(nn.Linear(3, 2), data)
    printed = capsys.readouterr()
    shares = [int(share) for share in re.findall(r"certify: (\d+)%", printed.err)]
    assert not printed.out and shares == sorted(shares) and len(set(shares)) > 5


def test_the_users_model_data_and_random_state_are_untouched(data):
    model = fit(nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, 2)), *data)
    model[3].weight.grad = torch.ones(2, 3)
    x = torch.randn(300, 3)
    state, inputs, random_state = copy.deepcopy(model.state_dict()), x.clone(), torch.get_rng_state()
    certificate = quickly(model, (x, data[1]))
    assert same_state(model.state_dict(), state) and model.training and model[3].weight.grad is not None
    assert torch.equal(x, inputs) and torch.equal(torch.get_rng_state(), random_state)
    assert not certificate.model.training and certificate.model[3].weight.grad is None


def test_a_memoriser_of_random_labels_gets_a_vacuous_certificate():
    x, y = torch.randn(200, 20), torch.randint(2, (200,))
    model = fit(nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 2)), x, y)
    certificate = certify(model, (x, y), "zero-one", evaluations=100)
    assert certificate.original_train_loss == 0
    assert certificate.vacuous and certificate.bound > 0.5


class Awkward(nn.Module):
    """Learns in a frozen, a tied, an unsaved and an integer tensor."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3, bias=False), nn.Linear(3, 3, bias=False)
        self.second.weight = self.first.weight
        self.norm = nn.BatchNorm1d(3)
        self.frozen = nn.Parameter(torch.randn(3, 2), requires_grad=False)
        self.register_buffer("unsaved", torch.randn(2), persistent=False)
        self.register_buffer("order", torch.randperm(3))

    def forward(self, x):
        return self.norm(self.second(self.first(x)))[:, self.order] @ self.frozen + self.unsaved


def test_every_tensor_travels_in_the_bytes(data):
    certificate = quickly(fit(Awkward(), *data), data)
    rebuilt = decode(certificate.code, Awkward())
    assert torch.equal(rebuilt(data[0]), certificate.model(data[0]))
    assert rebuilt.first.weight is rebuilt.second.weight
    names = {row["name"] for row in certificate.tensors}
    assert {"frozen", "unsaved", "order", "norm.running_var"} <= names and "second.weight" not in names


def test_a_start_makes_frozen_tensors_almost_free(data):
    model = nn.Sequential(nn.Linear(3, 6).requires_grad_(False), nn.Linear(6, 2))
    model.register_buffer("mask", torch.tensor([0, -math.inf]))
    start = copy.deepcopy(model)
    fit(model, *data)
    certificate = quickly(model, data, start=start)
    assert torch.equal(decode(certificate.code, start)[0].weight, start[0].weight)
    assert [row["form"] for row in certificate.tensors if row["name"] == "0.weight"] == ["as at the start"]
    with pytest.raises(InputError, match="fixed mask"):
        quickly(model, data)
    for wrong, cause in [(copy.deepcopy(model), "trained weights"), (nn.Linear(3, 2), "architecture")]:
        with pytest.raises(InputError, match=cause):
            quickly(model, data, start=wrong)


def test_a_torch_transformer_with_named_inputs():
    class Classifier(nn.Module):
        def __init__(self, batch_first):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=batch_first)

        def forward(self, tokens):
            return self.layer(tokens).mean(1)

    tokens, labels = torch.randn(40, 5, 4), torch.randint(4, (40,))
    certificate = quickly(Classifier(True), ({"tokens": tokens}, labels), "clipped-cross-entropy", b=3)
    rebuilt = decode(certificate.code, Classifier(True))
    assert same_state(rebuilt.state_dict(), certificate.model.state_dict())
    with pytest.raises(InputError, match="batch_first"):
        quickly(Classifier(False), (tokens, labels))


def test_an_override_in_an_encoder_layer_is_measured():
    class Amplified(nn.TransformerEncoderLayer):
        def _ff_block(self, x):
            return 50 * super()._ff_block(x)

    model, x = Amplified(4, 2, 8, dropout=0.0, batch_first=True), torch.randn(40, 3, 4)
    assert quickly(model, (x, model(x).argmax(-1))).original_train_loss == 0
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize(
    "memory",
    [
        torch.zeros(3),
        np.zeros(3),
        [{"rows": torch.zeros(3)}],
        dict(enumerate(range(300))),
        "01" * 5000,
        7**9000,
    ],
    ids=["tensor", "array", "nested", "table", "text", "integer"],
)
def test_memory_outside_parameters_and_buffers_is_refused(data, memory):
    model = nn.Linear(3, 2)
    start = copy.deepcopy(model)
    fit(model, *data, steps=1)
    model.memory = memory
    for options in ({}, {"start": start}):
        with pytest.raises(InputError, match="'memory' holds values"):
            quickly(model, data, **options)
    start.memory = copy.deepcopy(memory)
    assert quickly(model, data, start=start).n == 300


def test_a_hook_cannot_smuggle_the_labels(data):
    model, labels = nn.Linear(3, 2), data[1]
    model.register_forward_hook(lambda module, inputs, outputs: outputs + labels.sum())
    with pytest.raises(InputError, match="_forward_hooks"):
        quickly(model, data)


class AlwaysDropping(nn.Linear):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x), 1e-6)


class StillLearning(nn.Linear):
    def forward(self, x):
        self.bias.data += x.mean()
        return super().forward(x)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (AlwaysDropping(3, 2), "random"),
        (StillLearning(3, 2), "'bias' changes"),
        (nn.BatchNorm1d(3, track_running_stats=False), "rest of its batch"),
        (nn.LazyLinear(2), "no values yet"),
        (nn.Linear(5000, 5000, device="meta"), "no values yet"),
        ({"weight": torch.zeros(2)}, "torch.nn.Module"),
    ],
)
def test_what_is_not_one_fixed_function_is_refused(data, model, cause):
    with pytest.raises(InputError, match=cause):
        quickly(model, data)


def test_named_losses_match_torch_and_count_sequences():
    model, x = nn.Linear(3, 4), torch.randn(50, 7, 3)
    classes, values = torch.randint(4, (50, 7)), torch.randn(50, 7, 4)
    entropy = nn.functional.cross_entropy(model(x).mT, classes, reduction="none")
    for loss, targets, b, expected in [
        ("zero_one", classes, None, (model(x).argmax(-1) != classes).double()),
        ("clipped-cross-entropy", classes, 1.5, entropy.clamp(max=1.5)),
        ("clipped squared", values, 0.7, (model(x) - values).square().clamp(max=0.7)),
    ]:
        certificate = quickly(model, (x, targets), loss, b=b, batch_size=7)
        assert certificate.original_train_loss == pytest.approx(expected.mean().item(), rel=1e-5)
        assert certificate.n == 50


def test_every_form_of_data_gives_the_same_bytes(data):
    model, dataset = fit(nn.Linear(3, 2), *data), TensorDataset(*data)
    forms = [
        data,
        [data[0].double().numpy(), data[1].numpy()],
        Subset(dataset, range(300)),
        DataLoader(dataset, 7, shuffle=True),
    ]
    assert len({quickly(model, form).code for form in forms}) == 1
    with pytest.raises(InputError, match="repeat or skip"):
        quickly(model, DataLoader(dataset, sampler=WeightedRandomSampler(torch.ones(300), 900)))


def constant(value):
    return lambda outputs, targets: torch.full((len(targets),), value)


@pytest.mark.parametrize(
    ("loss", "options", "cause"),
    [
        (constant(1.01), {"b": 1}, r"\[0, 1\] for every possible input, but it gave 1.0"),
        (constant(-0.1), {"b": 1}, "but it gave -0.1"),
        (constant(math.nan), {"b": 1}, "but it gave nan"),
        (nn.CrossEntropyLoss(), {"b": 9}, "one value per example"),
        (constant(0.5), {}, "needs b"),
        (nn.Linear(2, 1), {"b": 1}, "the loss has parameters"),
        ("clipped-squared", {"b": math.inf}, "positive number"),
        ("clipped-squared", {"b": 1}, "do not fit"),
        ("zero-one", {"b": 0.5}, "b = 1"),
        ("cross-entrpy", {}, "did you mean 'cross-entropy'"),
        ("cross-entropy", {"b": 0.5}, "b must lie between"),
        ("zero-one", {"delta": 5}, "delta"),
        ("zero-one", {"extra_bits": -1}, "extra_bits"),
        ("zero-one", {"batch_size": 0}, "batch_size"),
    ],
)
def test_bad_losses_and_options_are_refused(data, loss, options, cause):
    with pytest.raises(InputError, match=cause):
        quickly(nn.Linear(3, 2), data, loss, **options)


def test_a_loss_clamped_in_single_precision_is_in_range(data):
    assert quickly(nn.Linear(3, 2), data, constant(0.1), b=0.1).bound == 0.1


def test_too_many_trained_weights_are_refused(data):
    model = nn.Linear(3, 2)
    model.register_buffer("table", torch.ones(10_000_001, dtype=torch.bool))
    with pytest.raises(InputError, match="the limit is 10,000,000"):
        quickly(model, data)


def test_bad_data_are_refused(data):
    x, y = data
    for bad, cause in [
        (x, "inputs, targets"),
        ((x, y[:-1]), "300 inputs and 299 targets"),
        ((x[:0], y[:0]), "no examples"),
        ((x, 2 * y - 1), "one is -1"),
        ((x, y / y), "NaN"),
        ((x, nn.functional.one_hot(y) / 2), "add up to 1"),
    ]:
        with pytest.raises(InputError, match=cause):
            quickly(nn.Linear(3, 2), bad)


@pytest.mark.verify
def test_it_fails_no_more_often_than_delta_allows():
    """A table of 16 signs is fitted to noisy labels. It overfits, and its risk is known exactly."""
    chance_of_one = torch.linspace(0.02, 0.2, 16).where(torch.arange(16) % 4 > 0, 0.9)
    failures, optimistic, informative, draws = 0, 0, 0, 500
    for draw in range(draws):
        generator = torch.Generator().manual_seed(draw)
        x = torch.randint(16, (48 if draw % 2 else 480,), generator=generator)
        y = torch.bernoulli(chance_of_one[x], generator=generator).long()
        model = nn.Embedding(16, 1)
        model.weight.data = torch.zeros(16).index_add(0, x, 2.0 * y - 1).sign()[:, None]
        certificate = certify(model, (x, y), "zero-one", delta=0.1, evaluations=12, independent=True)
        risk = torch.where(certificate.model.weight[:, 0] > 0, 1 - chance_of_one, chance_of_one).mean().item()
        failures += risk > certificate.bound
        optimistic += risk > certificate.train_loss
        informative += not certificate.vacuous
    print(f"{failures} failures, {optimistic} optimistic training losses, {informative} not vacuous")
    assert failures <= 0.1 * draws
    # The check has teeth: the training loss alone would fail it, and the bounds are not all trivial.
    assert optimistic > 0.4 * draws and informative > 0.2 * draws
