"""Each certificate on rows that are not all separate draws, and under a loss of the user's own."""

from types import SimpleNamespace

import pytest
import torch
from scipy.stats import beta, binom
from torch import nn

from bounds import InputError
from bounds.risk import compression
from empirical import certify, certify_held_out, pick_to_learn

KINDS = 64


def table():
    return nn.Embedding.from_pretrained(torch.zeros(KINDS, 1), freeze=False)


def vote(model, inputs, targets):
    model.weight.data = torch.zeros(KINDS).index_add(0, inputs, 2.0 * targets - 1).sign()[:, None]


def least_squares(model, inputs, targets):
    model.weight.data = (torch.linalg.pinv(inputs) @ (2.0 * targets - 1))[None]


def test_copies_leave_each_bound_as_it_was():
    x = torch.randn(60, 3, generator=torch.Generator().manual_seed(0))
    y, model = (x[:, 0] > 0).long(), nn.Linear(3, 1, bias=False)
    least_squares(model, x, y)
    many, errors = (x.repeat(50, 1), y.repeat(50)), int(((model(x)[:, 0] > 0) != y).sum())
    found = certify_held_out(model, many)
    assert found.bound == pytest.approx(beta.ppf(0.95, errors + 1, 60 - errors)) and "60 distinct" in repr(
        found
    )
    assert certify_held_out(model, many, independent=True).n == 3000
    coded = [certify(model, data, "zero-one", evaluations=5).bound for data in (many, (x, y))]
    assert coded[0] == pytest.approx(coded[1])
    picks = [
        pick_to_learn(lambda: nn.Linear(3, 1, bias=False), data, train=least_squares)
        for data in (many, (x, y))
    ]
    assert (
        picks[0].bound == picks[1].bound == compression(picked=len(picks[1].picked), n=60, delta=0.05).value
    )


def test_one_common_input_that_is_wrong_counts_at_its_frequency():
    x = torch.cat([torch.arange(KINDS), torch.zeros(KINDS).long()])
    data = x, (x == 0).long()

    def learns_nothing(model, inputs, targets):
        model.weight.data.fill_(-len(inputs))

    assert certify_held_out(table(), data).bound > 0.5
    assert pick_to_learn(table, data, train=learns_nothing, per_round=KINDS).bound > 0.5


class Boxed(nn.Linear):
    def forward(self, x):
        return SimpleNamespace(logits=super().forward(x))


@pytest.mark.parametrize("kind", [nn.Linear, Boxed])
def test_a_users_loss_is_held_against_a_constant_and_not_against_b(kind):
    def own(outputs, targets):
        logits = getattr(outputs, "logits", outputs)
        return nn.functional.cross_entropy(logits, targets, reduction="none").clamp(max=5)

    torch.manual_seed(0)
    x, model = torch.randn(3000, 4), kind(4, 3)
    assert certify_held_out(model, (x, torch.randint(3, (3000,))), own, b=5).vacuous
    model.weight.data *= 20
    labels = nn.Linear.forward(model, x).argmax(1)
    assert not certify_held_out(model, (x, labels), own, b=5).vacuous


def test_a_users_regression_loss_is_held_against_the_mean_target():
    torch.manual_seed(0)
    x, y = torch.randn(500, 4), 3 + torch.randn(500)
    found = certify_held_out(nn.Linear(4, 1), (x, y), lambda f, y: (f[:, 0] - y).square().clamp(max=99), b=99)
    assert found.trivial == pytest.approx(y.var(correction=0).item(), rel=1e-4)


def copied_rows(generator):
    """Coin-flip labels, so every model errs half of the time."""
    x, y = torch.randn(12, 12, generator=generator), torch.randint(2, (12,), generator=generator)
    return (
        lambda: nn.Linear(12, 1, bias=False),
        least_squares,
        (x.repeat(20, 1), y.repeat(20)),
        lambda model: 0.5,
    )


def shifted_windows(generator):
    """A series and labels that change slowly, and have nothing to do with each other."""
    x = torch.randn(450, generator=generator).unfold(0, 200, 1).mean(1).unfold(0, 12, 1)
    y = torch.randint(2, (2,), generator=generator).repeat_interleave(120)
    return lambda: nn.Linear(12, 1, bias=False), least_squares, (x, y), lambda model: 0.5


def honest_repeats(generator):
    """One input is half of the population, and its labels are noisy. The others are easy."""
    shares = torch.full((KINDS,), 0.5 / (KINDS - 1)).index_fill(0, torch.tensor(0), 0.5)
    chance_of_one = torch.zeros(KINDS).index_fill(0, torch.tensor(0), 0.4)
    x = torch.multinomial(shares, 240, replacement=True, generator=generator)

    def risk(model):
        return float(shares @ torch.where(model.weight[:, 0] > 0, 1 - chance_of_one, chance_of_one))

    return table, vote, (x, torch.bernoulli(chance_of_one[x], generator=generator).long()), risk


@pytest.mark.verify
@pytest.mark.parametrize("sample", [copied_rows, shifted_windows, honest_repeats])
def test_no_certificate_fails_more_often_than_delta_allows(sample):
    generator, options = torch.Generator().manual_seed(0), {"delta": 0.05, "progress": False}
    failures, refusals, vouched = {"held out": 0, "code": 0, "picks": 0}, 0, 0
    for draw in range(200):
        torch.manual_seed(draw)
        make_model, train, data, risk = sample(generator)
        fixed, fitted = make_model(), make_model()
        train(fitted, *data)
        calls = {
            "held out": (certify_held_out, (fixed, data), {}),
            "code": (certify, (fitted, data, "zero-one"), {"evaluations": 1}),
            "picks": (pick_to_learn, (make_model, data), {"train": train, "rounds": 4}),
        }
        for name, (call, arguments, own) in calls.items():
            try:
                found = call(*arguments, **options, **own)
                failures[name] += found.bound < risk(found.model)
            except InputError as error:
                assert "overlapping windows" in str(error)
                refusals += 1
        vouched += certify_held_out(fixed, data, independent=True, **options).bound < risk(fixed)
    print(f"{failures}, {refusals} refusals; {vouched} held-out failures if the rows are vouched for")
    assert max(failures.values()) <= binom.ppf(0.99, 200, 0.05)
    assert refusals == (600 if sample is shifted_windows else 0)
    assert vouched > 20 or sample is honest_repeats
