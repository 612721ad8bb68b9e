"""How many fresh prompts online training needs before the risk falls below a threshold.

No test set is scored. Each batch is new, so its loss before the update is an unbiased estimate of the risk
at that step. The crossing is read from those losses.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.experiments.retrieval.task import QSTR
from empirical.inputs import numbers
from empirical.training.loop import Adam, train

CONFIRMING_STEPS = 10
CONFIRMING_ERRORS = 4.0
"""A crossing counts once the later losses average this many standard errors below the threshold."""

NUMBERS_PER_DRAW = 2**17
"""Prompts are drawn several batches at a time, up to about this many numbers per member."""


@dataclass(frozen=True)
class Samples:
    """One model's result. Unless it ``reached`` the threshold, ``samples`` is only a lower limit."""

    samples: int
    reached: bool
    diverged: bool = False


class Crossing:
    """Finds where a noisy, falling series passes zero.

    The running sum rises while the series is positive and falls after, so its peak is the crossing. That is
    also where the best decreasing fit to the series passes zero, and it needs no smoothing window.

    >>> crossing = Crossing()
    >>> for step in range(100):
    ...     crossing.add(29.5 - step)
    >>> crossing.step, crossing.confirmed
    (30, True)
    """

    def __init__(self) -> None:
        self.step = 0
        """The number of values before the crossing."""
        self.confirmed = False
        self._count, self._sum, self._squares = 0, 0.0, 0.0  # of the values since the peak

    def add(self, value: float) -> None:
        """Take the next value. Once confirmed, the crossing no longer moves."""
        if self.confirmed:
            return
        self._count, self._sum, self._squares = self._count + 1, self._sum + value, self._squares + value**2
        if self._sum >= 0:
            self.step += self._count
            self._count, self._sum, self._squares = 0, 0.0, 0.0
        elif self._count >= CONFIRMING_STEPS:
            variance = max(0.0, self._squares - self._sum**2 / self._count) / (self._count - 1)
            self.confirmed = -self._sum > CONFIRMING_ERRORS * math.sqrt(variance * self._count)


def samples_to_threshold(
    model: nn.Module,
    task: QSTR,
    *,
    threshold: float,
    budget: int,
    learning_rate: float = 3e-3,
    weight_decay: float = 0.01,
    batch: int = 64,
    progress: Callable[[float], None] | None = None,
) -> list[Samples]:
    """Count the fresh prompts that online AdamW needs to bring a model's risk below a threshold.

    Args:
        model: Maps tokens (seeds, n, N, D_e) to predictions (seeds, n, N). It is trained in place.
        task: Where the prompts come from.
        threshold: A fraction of the risk of predicting zero, which is 1 for the named links.
        budget: The most prompts to train on.
        learning_rate: AdamW's, held constant.
        weight_decay: AdamW's.
        batch: Prompts in a step.
        progress: Called with the fraction of the budget that is spent.

    Returns:
        For each of the task's seeds, ``samples``, ``reached`` and ``diverged``. Unless the threshold was
        reached, ``samples`` is only a lower limit.

    >>> from empirical.experiments.retrieval.attention_models import PaperTransformer
    >>> task = QSTR(N=4, seeds=[0])
    >>> model = PaperTransformer(task.streams("weights"), token_size=task.token_size)
    >>> samples_to_threshold(model, task, threshold=0.1, budget=640)
    [Samples(samples=640, reached=False, diverged=False)]
    """
    numbers.PROBABILITY.check(threshold=threshold)
    numbers.COUNT.check(budget=budget)
    numbers.whole_numbers(1, budget).check(batch=batch)
    numbers.POSITIVE.check(learning_rate=learning_rate)
    numbers.NOT_NEGATIVE.check(weight_decay=weight_decay)
    crossings = [Crossing() for _ in task.seeds]
    diverged = [False for _ in task.seeds]
    batches = fresh_batches(task, batch)
    risks_of_zero: list[float] = []

    def loss(step: int) -> Tensor:
        tokens, labels = next(batches)
        predictions = model(tokens)
        if predictions.shape != labels.shape:
            raise InputError(
                f"the model must return shape {tuple(labels.shape)}, not {tuple(predictions.shape)}"
            )
        risks_of_zero[:] = labels.square().mean((1, 2)).tolist()
        return (predictions - labels).square().mean((1, 2))

    def all_settled(step: int, losses: Tensor) -> bool:
        for member, risk in enumerate(losses.tolist()):
            diverged[member] |= not (math.isfinite(risk) or crossings[member].confirmed)
            if not diverged[member]:
                # Comparing with the same batch's labels cancels most of the sampling noise.
                crossings[member].add(risk - threshold * risks_of_zero[member])
        return all(crossing.confirmed or lost for crossing, lost in zip(crossings, diverged, strict=True))

    adam = Adam(learning_rate, weight_decay=weight_decay)
    train(model, loss, steps=budget // batch, adam=adam, after_step=all_settled, progress=progress)
    return [
        Samples(crossing.step * batch, crossing.confirmed, lost)
        for crossing, lost in zip(crossings, diverged, strict=True)
    ]


def fresh_batches(task: QSTR, batch: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The task's training stream, as (tokens, labels) without end."""
    streams = task.streams("train")
    batches_per_draw = max(1, NUMBERS_PER_DRAW // (batch * task.N * task.token_size))
    while True:
        prompts = task.sample(batch * batches_per_draw, streams)
        for tokens, labels in zip(
            prompts.tokens.split(batch, 1), prompts.labels.split(batch, 1), strict=True
        ):
            yield tokens.contiguous(), labels
