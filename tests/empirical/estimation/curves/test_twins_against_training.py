"""Twins against real trainings of Transformers. With `-s` these print the figures of the theory page."""

from functools import partial

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

import empirical
from empirical.experiments.certificate.digits import DigitsEncoder
from empirical.inputs.reading import read_examples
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


@torch.no_grad()
def truth(tokens):
    """A random member of the class, scaled to a standard deviation of 0.7."""
    with torch.random.fork_rng():
        torch.manual_seed(7)
        values = Regressor()(tokens)
    return 0.7 * (values - values.mean()) / values.std()


def adamw(model, inputs, targets):
    def loss(step):
        rows = torch.randint(len(inputs), (128,))
        return (model(inputs[rows]) - targets[rows]).square().mean()

    train(
        model,
        loss,
        steps=1000 + len(inputs) // 8,
        adam=Adam(1e-2, weight_decay=0.01, schedule=cosine(warm_up=30)),
    )


@pytest.mark.parametrize("n", [1024, 4096, 16384])
def test_twins_have_the_true_excess_risk_or_are_doubted(n):
    """At the largest n this trainer stops short, and twins miss what the teacher never learnt."""
    generator = torch.Generator().manual_seed(n + 1)
    x = torch.randn(n + 40_000, 6, 4, generator=generator)
    y = truth(x) + SIGMA * torch.randn(len(x), generator=generator)
    data, test = (x[:n], y[:n]), (x[n:], y[n:])
    ahead = empirical.predict_curve(Regressor, data, n=[n], test=test, train=adamw, seeds=[10, 11], **QUIETLY)
    true_excess = ahead.teacher_loss - float((truth(x) - y)[n:].square().mean())
    count = SIGMA**2 * sum(weights.numel() for weights in Regressor().parameters()) / n
    twins = ahead.table["excess_risk"][0]
    print(
        f"\nn = {n}: true {true_excess:.3g}, twins {twins:.3g}, σ²P/n {count:.3g}, doubted {ahead.doubtful}"
    )
    assert 1 / 1.5 < twins / true_excess < 1.5 or (ahead.doubtful and n == 16384)


def test_the_error_rate_on_the_digits_from_half_to_twice_the_teachers_size(tmp_path):
    pixels, labels = load_digits(return_X_y=True)
    make_model = partial(DigitsEncoder, 32, 2, 1)
    images = read_examples((pixels.reshape(-1, 8, 8) / 16, labels), make_model()).shuffled(300)
    options = {"n": [200, 400, 800], "seeds": [300, 301], "guarantees": [], "out": tmp_path, **QUIETLY}
    table = empirical.learning_curve(make_model, images[:1000], test=images[1000:], **options).table
    means = table.groupby("n")[["test_error", "prediction", "excess_risk"]].mean()
    print(f"\n{means}")
    assert (means["prediction"] / means["test_error"]).between(1 / 1.35, 1.35).all()
