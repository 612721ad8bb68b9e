"""A check that a model is a fixed function of one example, as the bound assumes."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.certificates.examples import Examples
from empirical.certificates.state import coded_tensors, evaluation_copy, same_values

_PROBE_SIZE = 16


def _tensors(outputs: Any) -> list[Tensor]:
    if isinstance(outputs, Mapping):
        outputs = list(outputs.values())
    if isinstance(outputs, tuple | list):
        return [tensor for part in outputs for tensor in _tensors(part)]
    return [outputs] if isinstance(outputs, Tensor) else []


def _agree(first: Tensor, second: Tensor) -> bool:
    """Equal up to the rounding that another batch size brings."""
    if first.shape != second.shape:
        return False
    slack = 20 * torch.finfo(first.dtype).eps if first.is_floating_point() else 0.0
    first, second = first.double(), second.double()
    scale = float(first.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(first, second, rtol=0, atol=max(slack, 1e-3) * scale, equal_nan=True)


def check_is_a_function(model: nn.Module, examples: Examples) -> None:
    """Refuse a model that is random, learns while it is evaluated, or mixes the examples of a batch."""
    probe, subject = examples[:_PROBE_SIZE], evaluation_copy(model)
    with torch.random.fork_rng(devices=[]):
        random_state = torch.get_rng_state()
        outputs, again = (_tensors(probe.run(subject)[0]) for _ in range(2))
        drew_numbers = not torch.equal(random_state, torch.get_rng_state())
    before = coded_tensors(model)
    for name, tensor in coded_tensors(subject).items():
        if name not in before or not same_values(tensor, before[name]):
            raise InputError(
                f"{name!r} changes while the model is evaluated, so there is no one model to certify"
            )
    if drew_numbers or not all(map(same_values, outputs, again)):
        raise InputError("the model is random or keeps state in evaluation mode; is a dropout always on?")
    half = len(probe) // 2
    for rows in (slice(0, half), slice(half, None)) if half >= 2 else ():
        for whole, part in zip(outputs, _tensors(probe[rows].run(subject)[0]), strict=True):
            if whole.shape[:1] == (len(probe),) and not _agree(whole[rows], part):
                raise InputError(
                    "the model's output for one example depends on the rest of its batch: "
                    "check batch_first, and that batch normalisation tracks running statistics"
                )
