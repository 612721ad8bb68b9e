"""A model's risk on qSTR, measured on fresh prompts."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from empirical.experiments.retrieval.task import QSTR, Prompts

TEST_BATCH = 250


@dataclass(frozen=True)
class Risk:
    """A mean squared error over fresh prompts, and its standard error."""

    risk: float
    standard_error: float
    largest_error: float
    largest_token: float
    """The largest norm of a token's data in these prompts."""

    def metrics(self) -> dict[str, float]:
        return {
            "risk": self.risk,
            "standard_error": self.standard_error,
            "diverged": not math.isfinite(self.risk),
        }


@torch.no_grad()
def measure_risk(predict: Callable[[Prompts], Tensor], task: QSTR, n: int) -> list[Risk]:
    """Each member's risk on n fresh prompts. Prompts are independent, and positions within one are not."""
    streams = task.streams("test")
    risks, largest_errors, largest_tokens = [], [], []
    for done in range(0, n, TEST_BATCH):
        prompts = task.sample(min(TEST_BATCH, n - done), streams)
        errors = predict(prompts) - prompts.labels
        risks.append(errors.square().mean(2))
        largest_errors.append(errors.abs().amax((1, 2)))
        largest_tokens.append(prompts.tokens[..., : task.d].norm(dim=-1).amax((1, 2)))
    each = torch.cat(risks, 1).double()
    columns = (
        each.mean(1),
        each.std(1) / n**0.5,
        torch.stack(largest_errors).amax(0),
        torch.stack(largest_tokens).amax(0),
    )
    return [Risk(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
