"""Predicting every head at every rank against measuring it, and the training step of a narrowed model."""

import numpy as np
import torch

from empirical.heads.costs import Split, Study
from empirical.heads.gradients import Subject
from empirical.heads.narrowing import narrowed
from empirical.inputs.reading import read_inputs
from empirical.sweeps.devices import one_thread
from empirical.training.characters import CharacterModel
from tests.benchmarks.timing import Ratio, cpu_seconds


def _every_cut():
    """Both sides use the same 32 sequences. Finding the POD, which both need, is charged to ours alone."""
    model = CharacterModel(96, N=32, width=128, H=4, L=4)
    examples = read_inputs(torch.randint(96, (48, 32)), model)
    subject, split = Subject(model, examples, False), Split(examples[:16], examples[16:], examples[16:])

    def predict():
        study = Study(subject, split, "keys", torch.Generator(), lambda work: None)
        return study, study.head_costs

    study, _ = predict()
    heads = np.arange(len(study.dimensions))
    cuts = [study.projections(np.where(heads == head, rank, 32)) for head in heads for rank in range(32)]
    measuring = cpu_seconds(lambda: study.measure(cuts))
    return Ratio("16 heads at 32 ranks", "measuring each cut", measuring, cpu_seconds(predict, 3), target=30)


def _training_step():
    model, ids = CharacterModel(96, N=32, width=64, H=2, L=2), torch.randint(96, (32, 32))
    narrow = narrowed(model, read_inputs(ids, model), 4)
    whole, ours = (cpu_seconds(lambda m=m: m(ids).square().mean().backward(), 50) for m in (model, narrow))
    return Ratio("forward and backward, narrowed", "the model as written", whole, ours, target=0.87)


def measure():
    torch.manual_seed(0)
    with one_thread():
        return [_every_cut(), _training_step()]
