"""Text whose law is known, and a language model that is trained by counting."""

import torch
from torch import nn

TOKENS = 20
_STEPS = (-0.4 * torch.arange(TOKENS)).softmax(0)
"""The law of the step from a token to the next, around a circle."""
TRANSITIONS = torch.stack([_STEPS.roll(token) for token in range(TOKENS)])
ENTROPY_RATE = float(torch.special.entr(_STEPS).sum())


def markov_text(rows, *, seed, length=9):
    generator = torch.Generator().manual_seed(seed)
    steps = torch.multinomial(_STEPS.expand(rows, -1), length, replacement=True, generator=generator)
    return (torch.randint(TOKENS, (rows, 1), generator=generator) + steps.cumsum(1)) % TOKENS


def bigram():
    return nn.Embedding(TOKENS, TOKENS)


def count_pairs(model, inputs, targets):
    scored = targets >= 0
    counts = torch.bincount(inputs[scored] * TOKENS + targets[scored], minlength=TOKENS**2)
    next(model.parameters()).data = (counts.view(TOKENS, TOKENS) + 0.3).log()
