"""`predict_curve` on a character model, against a plain loop over the same trainings."""

import torch
from torch.nn.functional import cross_entropy, kl_div

import empirical
from empirical.training.characters import CharacterModel
from empirical.training.texts import VOCABULARY, character_windows, standard_text
from tests.benchmarks.timing import Ratio, cpu_seconds

N, TEACHER, LARGER, TESTS = 16, 1000, 4000, 1024


def make_model():
    return CharacterModel(VOCABULARY, N, width=24, H=2, L=1)


def train(model, inputs, targets):
    optimiser = torch.optim.AdamW(model.parameters(), 5e-3, fused=True)
    for _ in range(600):
        rows = torch.randint(len(inputs), (32,))
        cross_entropy(model(inputs[rows]).flatten(0, 1), targets[rows].flatten()).backward()
        optimiser.step()
        optimiser.zero_grad()


def trained(ids):
    model = make_model()
    train(model, ids[:, :-1], ids[:, 1:])
    return model.requires_grad_(False)


def plain_loop(ids, test):
    teacher = trained(ids)
    text = ids[torch.randint(len(ids), (LARGER + TESTS,))]
    for block in text.split(512):
        for position in range(1, N + 1):
            block[:, position] = teacher(block[:, :position])[:, -1].softmax(-1).multinomial(1)[:, 0]
    fresh = text[LARGER:, :-1]
    truth = teacher(fresh).softmax(-1)
    own, larger = (
        kl_div(trained(text[:n])(fresh).log_softmax(-1), truth, reduction="batchmean") / N
        for n in (TEACHER, LARGER)
    )
    return cross_entropy(teacher(test[:, :-1]).mT, test[:, 1:]) - own + larger


def measure():
    ids = torch.from_numpy(character_windows(standard_text("prose"), N + 1, 2 * TEACHER))
    data, test = ((part[:, :-1], part[:, 1:]) for part in (ids[::2], ids[1::2]))
    options = {"n": [LARGER], "test": test, "loss": "cross-entropy", "jobs": 1, "progress": False}
    torch.optim.AdamW(make_model().parameters())  # its first use imports much of torch
    empirical.predict_curve(make_model, data, train=lambda model, x, y: len(x), **options | {"n": [4]})
    return [
        Ratio(
            name="predict_curve, a teacher and two twins of 600 steps",
            baseline="a plain loop over the same trainings and writing, with no checks or records",
            baseline_seconds=cpu_seconds(lambda: plain_loop(ids[::2], ids[1::2])),
            our_seconds=cpu_seconds(
                lambda: empirical.predict_curve(make_model, data, train=train, **options)
            ),
        )
    ]
