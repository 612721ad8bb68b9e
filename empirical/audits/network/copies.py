"""Copies of a live module to run, so that the user's own is never run or changed."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.audits.saved.files import first_line
from empirical.audits.saved.tensors import WRAPPERS
from empirical.inputs.unfused import unfused_attention


def working_copy(module: nn.Module, precision: torch.dtype = torch.float64) -> nn.Module:
    """A copy on the CPU, in evaluation mode."""
    # Pruning and weight norm keep a computed weight as a plain attribute, which deepcopy refuses.
    plain = [value for part in module.modules() for value in vars(part).values() if isinstance(value, Tensor)]
    copies: dict[int, Any] = {}
    try:
        for tensor in [*module.parameters(), *module.buffers(), *plain]:
            moved = tensor.detach().to("cpu", precision if tensor.is_floating_point() else None, copy=True)
            copies[id(tensor)] = nn.Parameter(moved, False) if isinstance(tensor, nn.Parameter) else moved
        return copy.deepcopy(module, copies).eval()
    except Exception as error:
        raise InputError(
            f"{type(module).__name__} cannot be copied to be run: {first_line(error)}"
        ) from error


@contextmanager
def running() -> Iterator[None]:
    """For running a copy as it was written, without gradients, warnings or a trace in the random state."""
    with (
        torch.no_grad(),
        unfused_attention(),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def without_wrappers(module: nn.Module) -> nn.Module:
    """The module inside torch's own wrappers, such as DataParallel and torch.compile."""
    children = dict(module.named_children())
    inner = next((children[name] for name in WRAPPERS if name in children), None)
    return (
        module
        if inner is None or not type(module).__module__.startswith("torch.")
        else without_wrappers(inner)
    )
