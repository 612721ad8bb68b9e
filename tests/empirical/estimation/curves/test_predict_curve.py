"""`predict_curve` where the true curve is known, with trainers that take no time."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from bounds import InputError
from empirical import predict_curve
from empirical.estimation.curves.writing import write_text
from empirical.inputs.reading import read_examples
from tests.empirical.estimation.curves.markov import (
    TOKENS,
    TRANSITIONS,
    bigram,
    count_pairs,
    markov_text,
)

QUIETLY = {"jobs": 1, "progress": False}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def linear():
    return nn.Linear(40, 1, bias=False)


def least_squares(model, inputs, targets):
    model.weight.data = (torch.linalg.pinv(inputs) @ targets)[None]


def test_least_squares_has_its_exact_excess_risk_without_being_told_the_noise():
    x = torch.randn(6000, 40)
    y = x[:, 0] + 0.5 * torch.randn(6000)
    options = {"test": (x[4000:], y[4000:]), "unlabelled": x[1000:4000], "train": least_squares, **QUIETLY}
    ahead = predict_curve(linear, (x[:1000], y[:1000]), n=[4000, 200], seeds=6, **options)
    exact = 0.25 * 40 / (np.array([200, 4000]) - 41)
    assert list(ahead.table) == ["n", "excess_risk", "predicted"] and list(ahead.table["n"]) == [200, 4000]
    assert ahead.table["excess_risk"].to_numpy() == pytest.approx(exact, rel=0.3)
    assert ahead.table["predicted"].to_numpy() == pytest.approx(0.25 + exact, rel=0.1)
    assert ahead.teacher_n == 1000 and not ahead.doubtful
    assert json.dumps(ahead.to_dict(), allow_nan=False) and len(ahead.plot().get_legend().get_texts()) == 2


def test_an_error_rate_is_not_predicted_to_fall_below_the_noise():
    """Twins disagree with their teacher far more often than they lose by it."""

    def logistic(model, inputs, targets):
        model.weight.data = torch.tensor(LogisticRegression().fit(inputs, targets).coef_).float()

    x = torch.randn(16_000, 40)
    chance = (1.5 * x[:, 0]).sigmoid()
    y, least = chance.bernoulli(), float(chance.minimum(1 - chance).mean())
    options = {"test": (x[8000:], y[8000:]), "unlabelled": x[500:8000], "train": logistic, **QUIETLY}
    ahead = predict_curve(linear, (x[:500], y[:500]), n=[8000], seeds=3, **options)
    assert ahead.teacher_loss > least + 0.015
    assert ahead.table["predicted"][0] == pytest.approx(least, abs=0.015)


def test_a_language_model_writes_the_text_that_it_lacks():
    ids, test = markov_text(1600, seed=1), markov_text(2000, seed=2)
    data, test = (ids[:200, :-1], ids[:200, 1:]), (test[:, :-1], test[:, 1:])
    options = {"n": [1600], "test": test, "loss": "cross-entropy", "train": count_pairs, "progress": False}
    ahead = predict_curve(bigram, data, jobs=1, **options)
    count_pairs(real := bigram(), ids[:, :-1], ids[:, 1:])
    measured = nn.functional.cross_entropy(real(test[0]).mT, test[1]).item()
    assert ahead.table["predicted"][0] == pytest.approx(measured, abs=0.025)
    assert ahead.teacher_loss - measured > 0.05 and "perplexity" in repr(ahead)
    with ThreadPoolExecutor(2) as threads:  # where the batch is split, and each half trains the teacher
        assert predict_curve(bigram, data, executor=threads, **options).table.equals(ahead.table)


class OfOneLength(nn.Embedding):
    def forward(self, input_ids, attention_mask):
        return super().forward(input_ids) + torch.zeros(8, 1) * attention_mask.view(-1, 8, 1)


def test_written_text_follows_the_model_and_keeps_its_padding():
    model, ids = OfOneLength(TOKENS, TOKENS, _weight=TRANSITIONS.log()), markov_text(500, seed=3)
    labels, mask = ids[:, 1:].clone(), (torch.arange(8) < 6).long().expand(500, 8)
    labels[:, 5:] = -100
    rows = read_examples(({"input_ids": ids[:, :-1], "attention_mask": mask}, labels), model)
    text = write_text(model, rows, lambda logits: logits.topk(2).indices[:, 1])
    written = text.named_inputs["input_ids"]
    assert torch.equal(written[:, :6], (ids[:, :1] + torch.arange(6)) % TOKENS)
    assert torch.equal(text.targets[:, :5], written[:, 1:6]) and (text.targets[:, 5:] == -100).all()
    assert torch.equal(rows.targets, labels) and torch.equal(written[:, 6:], ids[:, 6:-1])


def test_a_trainer_that_stops_short_is_doubted():
    def half_way(model, inputs, targets):
        model.weight.data = (torch.linalg.pinv(inputs) @ targets)[None] / 2

    x = torch.randn(1000, 40)
    ahead = predict_curve(linear, (x, 3 * x[:, 0] + torch.randn(1000)), n=[400], train=half_way, **QUIETLY)
    assert ahead.doubtful and "stops short" in repr(ahead)


class SeesAhead(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids) + super().forward(ids.roll(-1, 1))


def test_bad_input_gets_one_line():
    ids, x = markov_text(100, seed=0), torch.randn(100, 40)
    prompted = ids[:, 1:].clone()
    prompted[:, :4] = -100
    for make_model, data, options, cause in [
        (lambda: SeesAhead(TOKENS, TOKENS), (ids[:, :-1], ids[:, 1:]), {}, "sees later tokens"),
        (bigram, (ids, ids), {}, "not shifted"),
        (bigram, (ids[:, :-1], prompted), {}, "pass 120 more as unlabelled="),
        (linear, (x, x[:, 0]), {}, "n = 200 needs more inputs than the 80"),
        (linear, (x, x[:, 0]), {"unlabelled": x.repeat(2, 1)}, "only new ones"),
        (linear, (x, x[:, 0]), {"unlabelled": torch.randn(200, 39)}, "same shapes"),
        (linear, (x, x[:, 0]), {"loss": lambda outputs, targets: targets}, "named loss"),
        (lambda: nn.Linear(40, 3), (x, x[:, :3].softmax(1)), {}, "these targets are probabilities"),
        (linear, (x, x[:, 0]), {"seeds": 0}, "seeds must be"),
    ]:
        with pytest.raises(InputError, match=cause) as refusal:
            predict_curve(make_model, data, n=[200], **options, **QUIETLY)
        assert "\n" not in str(refusal.value)
