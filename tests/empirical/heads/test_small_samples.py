"""`too_few_examples` against the true cost, on classifiers that its limit was not set on."""

import pandas as pd
import pytest
import torch
from torch import nn

import empirical
from bounds import InputError

TASKS = [
    (10, 3, 0),
    (11, 2, 200),
    (12, 2, 300),
    (13, 4, 500),
    (14, 5, 80),
    (15, 10, 300),
    (16, 4, 40),
    (17, 3, 60),
]
"""The seed, the classes, and the steps of training."""


class Classifier(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.embed, self.places = nn.Embedding(40, 16), nn.Parameter(torch.randn(8, 16) * 0.3)
        layers = (nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True) for _ in range(2))
        self.layers, self.head = nn.Sequential(*layers), nn.Linear(16, classes)

    def forward(self, ids):
        return self.head(self.layers(self.embed(ids) + self.places)[:, 0])


def trained(seed, classes, steps):
    torch.manual_seed(seed)
    votes, model = torch.randn(40, classes), Classifier(classes)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(steps):
        ids = torch.randint(40, (64, 8))
        scores = (votes[ids] * torch.linspace(1, 0.1, 8)[:, None]).sum(1) if seed % 2 else votes[ids].amax(1)
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(ids), scores.argmax(1)).backward()
        optimiser.step()
    return model.eval()


def runs(model):
    fresh = torch.randint(40, (4000, 8))

    @torch.no_grad()
    def cost(cut):
        whole, narrow = (each(fresh).double().log_softmax(1) for each in (model, cut))
        return float((whole.exp() * (whole - narrow)).sum(1).mean())

    for n in (100, 230, 1200):
        for seed in range(4):
            ranks = empirical.head_ranks(model, torch.randint(40, (n, 8)), seed=seed, progress=False)
            true, half = cost(ranks.cut(4)), ranks.curve.set_index("m_h").loc[4]
            try:
                exceeded = cost(ranks.cut(loss=true)) > true
            except InputError:
                exceeded = False
            off = {name: not 0.5 <= half[name] / true <= 2 for name in ("predicted", "measured")}
            yield {"marked": ranks.too_few_examples, "runs": 1, **off, "exceeded": exceeded}


@pytest.mark.verify
def test_costs_that_are_not_marked_are_seldom_far_off():
    counts = pd.DataFrame([run for task in TASKS for run in runs(trained(*task))]).groupby("marked").sum()
    print(counts)
    passed, marked = (counts.loc[key] / counts.loc[key, "runs"] for key in (False, True))
    assert passed["predicted"] < 0.1 and passed["exceeded"] < 0.1 and marked["predicted"] > 1 / 3
