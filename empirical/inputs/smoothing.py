"""Mixing a classifier's probabilities with the uniform ones, which bounds its cross-entropy."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from empirical.inputs.models import predictions_in

SMOOTHING = 1e-3
"""The uniform share. It adds at most about this many nats to a loss."""


def smoothed_log(log_probabilities: Tensor, share: float, classes: int) -> Tensor:
    """ln((1 − share)·p + share/classes), from ln p."""
    floor = log_probabilities.new_tensor(math.log(share / classes))
    return torch.logaddexp(log_probabilities + math.log1p(-share), floor)


class Smoothed(nn.Module):
    """Called as ``model`` is, and returns the smoothed logits: log-probabilities, or a ``lone`` log-odds."""

    def __init__(self, model: nn.Module, share: float, *, lone: bool) -> None:
        super().__init__()
        self.model, self.share, self.lone = model, share, lone

    def forward(self, *inputs: Any, **named_inputs: Any) -> Tensor:
        logits = predictions_in(self.model(*inputs, **named_inputs))
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        if self.lone:
            yes, no = (smoothed_log(nn.functional.logsigmoid(z), self.share, 2) for z in (logits, -logits))
            return yes - no
        return smoothed_log(logits.log_softmax(-1), self.share, logits.shape[-1])
