"""Twins against real trainings of Transformers. With `-s` these print the figures of the theory page."""

from functools import partial

import pytest
import torch
from torch import nn

import empirical
from empirical.experiments.certificate.digits import DigitsEncoder, digits
from empirical.training.loop import Adam, cosine, train

pytestmark = pytest.mark.verify
QUIETLY = {"jobs": 1, "progress": False}
SIGMA = 0.5


class Regressor(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Linear(4, 8), nn.Linear(8, 1)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True, norm_first=True)

    def forward(self, tokens):
        return self.head(self.layer(self.embedding(tokens)).mean(1))[:, 0]


def truth(tokens):
    """The tokens' second feature, weighted by attention to their first. It is not taken from the class."""
    return 2 * (tokens[..., 0].softmax(1) * tokens[..., 1].tanh()).sum(1)


def adamw(model, inputs, targets):
    def loss(step):
        rows = torch.randint(len(inputs), (64,))
        return (model(inputs[rows]) - targets[rows]).square().mean()

    train(model, loss, steps=800, adam=Adam(5e-3, weight_decay=0.01, schedule=cosine(warm_up=30)))


@pytest.mark.parametrize("n", [1024, 4096, 16384])
def test_twins_have_the_true_excess_risk_without_being_told_the_noise(n):
    generator = torch.Generator().manual_seed(n)
    x = torch.randn(n + 40_000, 6, 4, generator=generator)
    y = truth(x) + SIGMA * torch.randn(len(x), generator=generator)
    data, test = (x[:n], y[:n]), (x[n:], y[n:])
    ahead = empirical.predict_curve(Regressor, data, n=[n], test=test, train=adamw, seeds=3, **QUIETLY)
    true_excess = ahead.teacher_loss - float((truth(x) - y)[n:].square().mean())
    count = SIGMA**2 * sum(weights.numel() for weights in Regressor().parameters()) / n
    twins = ahead.table["excess_risk"][0]
    print(
        f"\nn = {n}: true {true_excess:.3g}, twins {twins:.3g}, σ²P/n {count:.3g}, doubtful {ahead.doubtful}"
    )
    assert 1 / 1.5 < twins / true_excess < 1.5


def test_the_error_rate_on_the_digits_from_half_to_twice_the_teachers_size(tmp_path):
    images, make_model = digits().shuffled(300), partial(DigitsEncoder, 32, 2, 1)
    options = {"n": [200, 400, 800], "seeds": [300, 301], "guarantees": [], "out": tmp_path, **QUIETLY}
    table = empirical.learning_curve(make_model, images[:1000], test=images[1000:], **options).table
    means = table.groupby("n")[["test_error", "prediction", "excess_risk"]].mean()
    print(f"\n{means}")
    assert (means["prediction"] / means["test_error"]).between(1 / 1.35, 1.35).all()
