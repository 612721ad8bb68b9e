"""What a model has learnt: the tensors that are coded, and copies of the model that are safe to run."""

import copy
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError

MAX_TRAINED_WEIGHTS = 10_000_000


def evaluation_copy(model: nn.Module) -> nn.Module:
    """An independent copy in evaluation mode, without gradients, which hold traces of the data."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    dense_tensors(model)
    # Pruning and weight norm keep a computed weight as a plain attribute, which deepcopy refuses.
    detached: dict[int, Any] = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        duplicate = copy.deepcopy(model, detached)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"the model cannot be copied: {str(error).splitlines()[0]}") from error
    duplicate.zero_grad(set_to_none=True)
    return duplicate.eval()


def dense_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Every ordinary parameter, frozen or not, and buffer, saved or not. Tied ones appear once."""
    tensors = {}
    for name, tensor in chain(model.named_parameters(), model.named_buffers()):
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise InputError(f"{name!r} has no values yet")
        if tensor.numel() and not tensor.is_quantized and tensor.layout == torch.strided:
            tensors[name] = tensor
    return tensors


def coded_tensors(model: nn.Module) -> dict[str, Tensor]:
    """The same, for a model that has no tensor which a weight code cannot hold."""
    tensors = dense_tensors(model)
    for name, tensor in chain(model.named_parameters(), model.named_buffers()):
        if tensor.is_complex() or tensor.is_quantized or tensor.layout != torch.strided:
            raise InputError(
                f"{name!r} is complex, quantised or sparse; only dense real tensors can be coded"
            )
    return tensors


def check_size(model: nn.Module, start: nn.Module | None) -> None:
    """Refuse a model with too many weights to search. Tensors that are as at the start do not count."""
    initial = {} if start is None else coded_tensors(start)
    weights = sum(
        tensor.numel()
        for name, tensor in coded_tensors(model).items()
        if name not in initial or not same_values(tensor, initial[name])
    )
    if weights > MAX_TRAINED_WEIGHTS:
        raise InputError(f"the model has {weights:,} trained weights; the limit is {MAX_TRAINED_WEIGHTS:,}")


def same_values(first: Tensor, second: Tensor) -> bool:
    """Exact equality, on any devices, with NaN equal to itself."""
    first, second = first.detach().cpu(), second.detach().cpu()
    return first.shape == second.shape and bool(((first == second) | (first.isnan() & second.isnan())).all())


def check_start(model: nn.Module, start: nn.Module) -> None:
    """Refuse a start of another architecture, or one that is plainly the trained model."""
    trained, initial = coded_tensors(model), coded_tensors(start)
    for name in [*trained, *initial]:
        ours, theirs = trained.get(name), initial.get(name)
        if ours is None or theirs is None or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise InputError(f"start must have the model's architecture, but they differ at {name!r}")
    if all(same_values(trained[name], initial[name]) for name in trained):
        raise InputError(
            "start has the trained weights: pass a copy.deepcopy of the model made before training"
        )
