"""The model and the text of `pod-real-heads`, and the cost of cutting single heads of it."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from bounds.approximation.heads import second_order_cost, tails
from bounds.core import InputError
from empirical.heads.costs import Split, Study
from empirical.heads.gradients import Subject
from empirical.heads.hub import load_model, token_windows
from empirical.heads.sites import Part
from empirical.inputs.models import seeded
from empirical.inputs.reading import read_inputs
from empirical.sweeps.job import Metrics
from empirical.training.characters import CharacterModel
from empirical.training.texts import VOCABULARY, character_windows

UNTRAINED = "untrained"
"""In place of a model's name: a small random character model, which needs no download."""

Place = tuple[int, int]
"""A layer, and one of its key heads or value heads."""


def open_model(
    name: str, text: str, *, N: int, sequences: int, generator: torch.Generator, device: str = "cpu"
) -> tuple[Subject, Split]:
    if name == UNTRAINED:
        with seeded(0):
            model: torch.nn.Module = CharacterModel(VOCABULARY, N, width=32, H=2, L=2)
        ids = torch.from_numpy(character_windows(text, N))
    else:
        model = load_model(name)
        ids = token_windows(model, text, N)
    examples = read_inputs(ids, model)
    return Subject(model.to(device), examples, regression=False), Split.of(examples, sequences, generator)


def check_places(subject: Subject, part: Part, places: Sequence[Place], widest: int) -> None:
    for layer, head in places:
        if layer >= len(subject.sites):
            raise InputError(f"layers must be from 0 to {len(subject.sites) - 1} for this model, not {layer}")
        site = subject.sites[layer]
        if head > max(site.groups(part)):
            raise InputError(f"heads must be from 0 to {max(site.groups(part))} for this model, not {head}")
        if widest >= site.dimension(part):
            raise InputError(f"m_h must be below {site.dimension(part)}, the head dimension, not {widest}")


def single_cuts(
    study: Study, places: Sequence[Place], widths: list[int], advance: Callable[[float], None]
) -> list[Metrics]:
    """Each head is cut to each width, with all the others left whole."""
    numbers = study.by_site(np.arange(len(study.dimensions)))
    cuts = [
        study.projections(np.where(np.concatenate(numbers) == numbers[layer][head], m_h, study.dimensions))
        for layer, head in places
        for m_h in widths
    ]
    measured = study.measure(cuts, advance)[0].reshape(len(places), -1)
    results = []
    for (layer, head), costs in zip(places, measured, strict=True):
        spectrum = study.pod.spectra[layer][head]
        curves = {
            "measured": costs,
            "predicted": study.head_costs[numbers[layer][head], widths],
            "weighted_tail": second_order_cost(tails(spectrum)[widths], regression=False),
            "plain_tail": tails(study.pod.plain_modes[layer].spectrum[head])[widths],
        }
        results.append({name: [float(f"{value:.6g}") for value in curve] for name, curve in curves.items()})
    return results
