"""Calling a user's own training loop."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.inputs.examples import Examples

UsersTrainer = Callable[[nn.Module, Any, Tensor], Any]
"""``train(model, inputs, targets)``, which changes the model in place."""


def call_users(trainer: UsersTrainer, model: nn.Module, examples: Examples) -> None:
    """Hands over copies, with the inputs in the form in which they came."""
    here = examples.copied_to(model)
    parts = (*here.inputs, *([dict(here.named_inputs)] if here.named_inputs else []))
    with torch.enable_grad():
        returned = trainer(model.train(), parts[0] if len(parts) == 1 else parts, here.targets)
    if isinstance(returned, nn.Module) and returned is not model:
        raise InputError("train returned another model: it must change the one that it is given")
    if not all(weights.isfinite().all() for weights in model.parameters()):
        raise InputError("training gave weights that are not finite")
