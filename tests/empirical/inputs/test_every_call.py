"""The same model and data, in every accepted form, give the same answer from every public call."""

import functools
import tempfile
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

import empirical

generator = torch.Generator().manual_seed(0)
X = torch.randn(120, 4, 4, generator=generator)
PADDING = torch.arange(4) >= torch.randint(2, 5, (120, 1), generator=generator)
Y = (X[:, 0, 0] > 0).long()
QUIET = {"progress": False}


class Classifier(nn.Module):
    """It takes torch's kind of mask, which is true on padding."""

    def __init__(self, wrapping="tensor"):
        super().__init__()
        self.wrapping = wrapping
        self.attention, self.head = nn.MultiheadAttention(4, 1, batch_first=True), nn.Linear(4, 2)

    def forward(self, x, padding):
        logits = self.head((x + self.attention(x, x, x, key_padding_mask=padding)[0])[:, 0])
        return {"tensor": logits, "tuple": (logits, None), "logits": SimpleNamespace(logits=logits)}[
            self.wrapping
        ]


class Rows(Dataset):
    def __init__(self, row):
        self.row = row

    def __len__(self):
        return len(Y)

    def __getitem__(self, index):
        return self.row(X[index], PADDING[index], Y[index])


def pad_and_collate(rows):
    tokens, labels = zip(*rows, strict=True)
    padding = torch.arange(4) >= torch.tensor([len(row) for row in tokens])[:, None]
    return (nn.utils.rnn.pad_sequence(tokens, batch_first=True), padding), torch.stack(labels)


X[PADDING] = 0
DATA = {
    "tuple": ((X, PADDING), Y),
    "arrays": ((X.double().numpy(), PADDING.numpy()), Y.numpy()),
    "dict": ({"x": X, "padding": PADDING}, Y),
    "Dataset": TensorDataset(X, PADDING, Y),
    "Dataset of dicts": Rows(lambda x, padding, y: {"x": x, "padding": padding, "labels": y}),
    "DataLoader": DataLoader(Rows(lambda x, padding, y: ((x, padding), y)), 7, shuffle=True, drop_last=True),
    "DataLoader that pads": DataLoader(
        Rows(lambda x, padding, y: (x[~padding], y)), 7, collate_fn=pad_and_collate
    ),
}


def train(model, inputs, targets):
    for _ in range(2):
        outputs = model(**inputs) if isinstance(inputs, dict) else model(*inputs)
        logits = outputs[0] if isinstance(outputs, tuple) else getattr(outputs, "logits", outputs)
        nn.functional.cross_entropy(logits, targets).backward()
        for weights in model.parameters():
            weights.data -= 0.3 * weights.grad
        model.zero_grad()


def learning_curve(make, data):
    with tempfile.TemporaryDirectory() as out:
        options = {"n": [40], "seeds": 1, "guarantees": ["held_out"], "twins": False, "jobs": 1}
        curve = empirical.learning_curve(make, data, out=out, train=train, **options, **QUIET)
    return curve.table[["test_error", "held_out_bound"]].values.ravel().tolist()


CALLS = {
    "certify_held_out": lambda make, data: empirical.certify_held_out(make(), data, **QUIET).bound,
    "certify": lambda make, data: empirical.certify(make(), data, "zero-one", evaluations=1, **QUIET).bound,
    "pick_to_learn": lambda make, data: (
        empirical.pick_to_learn(make, data, train=train, rounds=1, **QUIET).picked
    ),
    "audit": lambda make, data: empirical.audit(make(), data=data).bounds[-1]["training_error"],
    "head_ranks": lambda make, data: empirical.head_ranks(make(), data, **QUIET).curve["predicted"][1],
    "predict_risk": lambda make, data: empirical.predict_risk(make(), data)(n=1000).value,
    "learning_curve": learning_curve,
    "predict_curve": lambda make, data: empirical.predict_curve(
        make, data, n=[40], train=train, seeds=1, jobs=1, **QUIET
    ).table["predicted"][0],
    "estimate_alpha": lambda make, data: (
        empirical.estimate_alpha(data, make_model=make, train=train, m_h=[1, 4], seeds=1, **QUIET)
        .curve["measured"]
        .tolist()
    ),
}


@functools.cache
def answer(call, form, wrapping):
    torch.manual_seed(0)
    return CALLS[call](lambda: Classifier(wrapping), DATA[form])


OTHER_FORMS = [(form, "tensor") for form in list(DATA)[1:]] + [("tuple", "tuple"), ("tuple", "logits")]


@pytest.mark.parametrize(("form", "wrapping"), OTHER_FORMS)
@pytest.mark.parametrize("call", CALLS)
def test_every_form_gives_the_same_answer(call, form, wrapping):
    assert answer(call, form, wrapping) == pytest.approx(answer(call, "tuple", "tensor"), rel=1e-5)
