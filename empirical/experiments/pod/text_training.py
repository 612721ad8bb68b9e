"""The model and the loop that `alpha-of-text` hands to ``estimate_alpha``, as a user would."""

from functools import partial

import torch
from torch import Tensor, nn

import empirical
from empirical.estimation import AlphaEstimate
from empirical.sweeps.job import Job, Run
from empirical.training.characters import CharacterModel
from empirical.training.loop import Adam, cosine, train
from empirical.training.texts import VOCABULARY, character_windows, standard_text

_WARM_UP_SHARE = 0.05
_WEIGHT_DECAY = 0.01


def next_character_loop(
    model: nn.Module, ids: Tensor, following: Tensor, *, steps: int, batch: int, rate: float
) -> None:
    """AdamW with a cosine decay, on random batches."""

    def loss(step: int) -> Tensor:
        rows = torch.randint(len(ids), (batch,)).to(ids.device)
        return nn.functional.cross_entropy(model(ids[rows]).flatten(0, 1), following[rows].flatten())

    schedule = cosine(warm_up=int(_WARM_UP_SHARE * steps))
    train(model, loss, steps=steps, adam=Adam(rate, weight_decay=_WEIGHT_DECAY, schedule=schedule))


def estimate_on_text(run: Run, job: Job) -> AlphaEstimate:
    """One seed's models, at every head dimension up to the model's own."""
    text, length = standard_text(run["text"]), run["N"] + 1
    ids = character_windows(text, length, min(run["windows"], len(text) // length))
    return empirical.estimate_alpha(
        (ids[:, :-1], ids[:, 1:]),
        make_model=partial(CharacterModel, VOCABULARY, run["N"], run["width"], run["H"], run["L"]),
        train=partial(next_character_loop, steps=run["steps"], batch=run["batch"], rate=run["rate"]),
        m_h=run["m_h"],
        seeds=1,
        first_seed=run["seed"],
        device=job.device,
        progress=False,
    )
