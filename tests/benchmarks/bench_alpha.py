"""``estimate_alpha`` against a plain torch loop over the same trainings of the same model, on one thread."""

from functools import partial

import torch

import empirical
from empirical.sweeps.devices import one_thread
from empirical.training.characters import CharacterModel
from empirical.training.texts import VOCABULARY, character_windows, standard_text
from tests.benchmarks.timing import Ratio, cpu_seconds

STEPS = 300
WIDTHS = [1, 4, 16]
make_model = partial(CharacterModel, VOCABULARY, 16, 32, 2, 1)


def _loop(model, inputs, labels):
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.01)
    for rows in torch.randint(len(inputs), (STEPS, 32)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            model(inputs[rows]).flatten(0, 1), labels[rows].flatten()
        ).backward()
        optimiser.step()


def measure():
    ids = torch.from_numpy(character_windows(standard_text("source"), 17, 5000))
    data = ids[:, :-1], ids[:, 1:]
    estimate = partial(empirical.estimate_alpha, data, make_model=make_model, seeds=1, progress=False)
    found = []
    with one_thread():
        estimate(m_h=[1, 2], steps=1, rate=0.01)  # imports
        one_training = cpu_seconds(lambda: _loop(make_model(), *data), repeats=2)
        ours = cpu_seconds(lambda: found.append(estimate(m_h=WIDTHS, train=_loop)))
    trainings = len(found[0].table) + 1  # the control is two
    return [
        Ratio(
            f"estimate_alpha with a user's loop, {trainings} trainings of {STEPS} steps",
            "that loop alone, which narrows, measures and predicts nothing",
            trainings * one_training,
            ours,
        )
    ]
