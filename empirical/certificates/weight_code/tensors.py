"""The tensors of a model that a weight code holds, and the checks on them."""

from itertools import chain

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.inputs.models import dense_tensors, same_values

MAX_TRAINED_WEIGHTS = 10_000_000


def coded_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Every parameter and buffer. A model with one that a weight code cannot hold is refused."""
    tensors = dense_tensors(model)
    for name, tensor in chain(model.named_parameters(), model.named_buffers()):
        if tensor.is_complex() or tensor.is_quantized or tensor.layout != torch.strided:
            raise InputError(
                f"{name!r} is complex, quantised or sparse; only dense real tensors can be coded"
            )
    return tensors


def check_size(model: nn.Module, start: nn.Module | None) -> None:
    """Refuse a model with too many weights to search. Tensors that are as at the start do not count."""
    if not isinstance(start, nn.Module | None):
        raise InputError(f"start must be the model before training, not {type(start).__name__}")
    initial = {} if start is None else coded_tensors(start)
    weights = sum(
        tensor.numel()
        for name, tensor in coded_tensors(model).items()
        if name not in initial or not same_values(tensor, initial[name])
    )
    if weights > MAX_TRAINED_WEIGHTS:
        raise InputError(f"the model has {weights:,} trained weights; the limit is {MAX_TRAINED_WEIGHTS:,}")


def check_start(model: nn.Module, start: nn.Module) -> None:
    """Refuse a start of another architecture, or one that is plainly the trained model."""
    trained, initial = coded_tensors(model), coded_tensors(start)
    for name in [*trained, *initial]:
        ours, theirs = trained.get(name), initial.get(name)
        if ours is None or theirs is None or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise InputError(f"start must have the model's architecture, but they differ at {name!r}")
    if all(same_values(trained[name], initial[name]) for name in trained):
        raise InputError("start has the trained weights: pass a copy of the model made before training")
