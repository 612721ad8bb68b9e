"""`certify_held_out` as a user calls it."""

import json
import math

import pytest
import torch
from scipy.special import rel_entr
from scipy.stats import binom
from torch import nn

from bounds import InputError
from empirical import certify_held_out


@pytest.fixture
def model_and_data():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Dropout(), nn.Linear(3, 4)), torch.randn(400, 3)
    y = model[1](x).argmax(1)
    y[:11] = (y[:11] + 1) % 4
    return model, (x, y)


def test_an_error_rate_gets_the_binomial_limit(model_and_data):
    model, data = model_and_data
    certificate = certify_held_out(model, data, "zero-one", 0.05, batch_size=37)
    assert float(certificate) == pytest.approx(0.0451086, rel=2e-6) and model.training
    assert binom.cdf(11, 400, certify_held_out(model, data, choices=10).bound) == pytest.approx(0.005)
    assert json.loads(json.dumps(certificate.to_dict()))["held_out_loss"] == 11 / 400


def test_other_losses_get_the_kl_bound(model_and_data):
    model, (x, y) = model_and_data

    def zero_one(outputs, targets):
        return outputs.argmax(-1) != targets

    zero_one.__name__ = "<b>zero-one"
    entropy = nn.functional.cross_entropy(model[1](x), y, reduction="none").clamp(max=2).mean().item()
    for data, loss, b, mean in [
        ((x, y), "clipped-cross-entropy", 2, entropy),
        ((x.view(200, 2, 3), y.view(200, 2)), "zero-one", 1, 11 / 400),
        ((x, y), zero_one, 1, 11 / 400),
    ]:
        certificate = certify_held_out(model, data, loss, b=b)
        p, r = mean / b, certificate.bound / b
        assert r > p and certificate.method == "kl"
        assert rel_entr(p, r) + rel_entr(1 - p, 1 - r) == pytest.approx(math.log(20) / len(data[1]), rel=1e-4)
    assert "<table" in certificate._repr_html_() and "&lt;b&gt;zero-one" in certificate._repr_html_()


def test_bad_input_is_refused(model_and_data):
    class Noisy(nn.Linear):
        def forward(self, x):
            return super().forward(x + torch.randn_like(x))

    model, (x, y) = model_and_data
    for arguments, options, cause in [
        ((Noisy(3, 4), (x, y)), {}, "random"),
        ((model, (x, y + 1)), {}, "classes from 0 to 3"),
        ((model, (x * math.nan, y)), {}, "must be finite"),
        ((model, (x, y)), {"choices": 0}, "choices"),
    ]:
        with pytest.raises(InputError, match=cause):
            certify_held_out(*arguments, **options)


@pytest.mark.verify
def test_it_fails_about_as_often_as_delta_allows_and_no_more():
    """The model always says 0, so its risk is the chance of a 1. With a fair coin the labels are random."""
    model = nn.Embedding.from_pretrained(torch.tensor([[1.0, 0.0]]))
    generator, draws = torch.Generator().manual_seed(0), 1000
    for risk in (0.2, 0.5):
        labels = torch.rand(draws, 60, generator=generator) < risk
        limits = [
            certify_held_out(model, (torch.zeros(60).long(), y), delta=0.1, independent=True).bound
            for y in labels
        ]
        failures = sum(limit < risk for limit in limits)
        print(f"risk {risk}: {failures} failures in {draws}")
        assert 0.03 * draws < failures <= binom.ppf(0.999, draws, 0.1)
