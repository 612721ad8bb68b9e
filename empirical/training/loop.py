"""The one training loop, for a stack of small models stepped at once or for a plain module.

In a stack every parameter has a leading member axis, and the loss has one entry per member. Adam works
entry by entry, so summing those losses gives each member the very steps it would take alone.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Schedule = Callable[[int, int], float]
"""The factor on the learning rate, from the step and the number of steps."""

_FINE_WARM_UP = 30


def constant(step: int, steps: int) -> float:
    """No decay."""
    return 1.0


def cosine(warm_up: int = 0) -> Schedule:
    """A linear warm-up, then half a cosine down to zero."""

    def factor(step: int, steps: int) -> float:
        if step < warm_up:
            return (step + 1) / warm_up
        return (1 + math.cos(math.pi * (step - warm_up) / max(1, steps - warm_up))) / 2

    return factor


@dataclass(frozen=True)
class Adam:
    """Settings of the optimiser. Weight decay is decoupled, as in AdamW."""

    rate: float
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    schedule: Schedule = constant


def _quadratic_decay(step: int, steps: int) -> float:
    return min((step + 1) / _FINE_WARM_UP, 1) * (1 - step / steps) ** 2


def fine_adam(rate: float) -> Adam:
    """Adam for errors that must fall by many orders of magnitude.

    A small mode is learnt only once the steps are small, so the rate spends longer near zero than a cosine
    does. The short memory and the tiny ``eps`` let the steps keep their size as the gradients shrink.
    """
    return Adam(rate, betas=(0.9, 0.95), eps=1e-12, schedule=_quadratic_decay)


@dataclass(frozen=True)
class History:
    """The loss before each update, of shape (steps taken, members)."""

    losses: Tensor

    @property
    def diverged(self) -> list[bool]:
        """For each member, whether its loss ever stopped being finite."""
        return (~self.losses.isfinite()).any(0).tolist()


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the system, only to fault them in again.

    It keeps up to twice the largest block it has seen freed, to a limit of 64 MB. This block is never
    touched, so it costs nothing, here or under another allocator.
    """
    torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")


@contextmanager
def without_subnormals() -> Iterator[None]:
    """Round the tiniest floats to zero. Dead units and sharp softmaxes make them, and they slow some CPUs."""
    was_on = math.ulp(0.0) * 1 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_on)


@torch.enable_grad()
@without_subnormals()
def train(
    model: nn.Module,
    loss: Callable[[int], Tensor],
    *,
    steps: int,
    adam: Adam,
    after_step: Callable[[int, Tensor], bool | None] | None = None,
    progress: Callable[[float], None] | None = None,
) -> History:
    """Train a model in place with AdamW.

    Args:
        model: A stack or a plain module.
        loss: Given the step's number, draws a batch and returns one loss per member, or a scalar.
        steps: The most steps to take.
        adam: The optimiser's settings.
        after_step: Called with the step and its losses, without gradients. It may project the weights, and
            ends training by returning True.
        progress: Called with the fraction of the steps that are done.

    Returns:
        The ``losses`` before each update, and which members ``diverged``.

    >>> line = nn.Linear(1, 1)
    >>> history = train(line, lambda step: line(torch.ones(1)).square(), steps=200, adam=Adam(0.1))
    >>> bool(history.losses[-1] < 1e-4), history.diverged
    (True, [False])
    """
    optimiser = torch.optim.AdamW(
        model.parameters(), adam.rate, adam.betas, adam.eps, adam.weight_decay, fused=True
    )
    model.zero_grad()
    _keep_freed_memory()
    history = []
    for step in range(steps):
        losses = loss(step).reshape(-1)
        losses.sum().backward()
        optimiser.param_groups[0]["lr"] = adam.rate * adam.schedule(step, steps)
        optimiser.step()
        optimiser.zero_grad()
        history.append(losses.detach())
        if progress:
            progress((step + 1) / steps)
        if after_step:
            with torch.no_grad():
                if after_step(step, history[-1]):
                    break
    return History(torch.stack(history).cpu())
