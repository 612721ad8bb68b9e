import copy

import pytest
import torch
from torch import nn

from empirical.training import Adam, cosine, train
from empirical.training.stacked import StackedMLP
from empirical.training.streams import stream

X = torch.randn(16, 3, generator=stream(0, "inputs"))
Y = X.prod(1, keepdim=True)


def test_it_takes_the_steps_of_torch_adamw():
    ours = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
    ours[0].bias.requires_grad = False
    ours.unused = nn.Parameter(torch.ones(2))
    theirs = copy.deepcopy(ours)
    adam = Adam(0.05, betas=(0.8, 0.9), eps=1e-6, weight_decay=0.1, schedule=cosine(warm_up=5))
    train(ours, lambda step: (ours(X) - Y).square().mean(), steps=30, adam=adam)

    optimiser = torch.optim.AdamW(theirs.parameters(), betas=(0.8, 0.9), eps=1e-6, weight_decay=0.1)
    for step in range(30):
        optimiser.param_groups[0]["lr"] = 0.05 * adam.schedule(step, 30)
        optimiser.zero_grad()
        (theirs(X) - Y).square().mean().backward()
        optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-5)


def test_cosine_warms_up_and_then_halves_at_the_middle():
    assert [cosine(2)(step, 6) for step in (0, 1, 2, 4)] == pytest.approx([0.5, 1, 1, 0.5])


def losses_of(seeds, scales, **options):
    model = StackedMLP([stream(seed) for seed in seeds], [3, 8, 1])
    inputs = torch.tensor(scales)[:, None, None] * X
    return train(
        model, lambda step: (model(inputs) - Y).square().mean((1, 2)), steps=20, adam=Adam(0.01), **options
    )


def test_members_are_independent_even_of_one_that_diverges():
    history = losses_of([0, 1, 2], [1, 1e30, 1])
    assert history.diverged == [False, True, False]
    torch.testing.assert_close(history.losses[:, 2:], losses_of([2], [1.0]).losses, rtol=1e-5, atol=0)
    assert history.losses[-1, 2] < history.losses[0, 2]


def test_after_step_can_stop_training_and_progress_is_told():
    fractions = []
    with torch.no_grad():
        history = losses_of([0], [1.0], after_step=lambda step, losses: step == 3, progress=fractions.append)
    assert history.losses.shape == (4, 1)
    assert fractions == [0.05, 0.1, 0.15, 0.2]
