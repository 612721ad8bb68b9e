"""The tensors that a weight code holds, and those that torch's hooks compute from them.

Those hooks are pruning, weight norm and spectral norm.
"""

from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import prune
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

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


def weight_hooks(module: nn.Module) -> dict[str, Any]:
    """The hook behind each of a module's computed weights, by the weight's name."""
    return {
        hook._tensor_name if isinstance(hook, prune.BasePruningMethod) else hook.name: hook
        for hook in module._forward_pre_hooks.values()
        if isinstance(hook, prune.BasePruningMethod | WeightNorm | SpectralNorm)
    }


@torch.no_grad()
def recompute_weights(model: nn.Module) -> None:
    """Run those hooks now.

    A module that is read but never called, such as an attention's output map, would otherwise keep a weight
    that no code pays for.
    """
    for module in model.modules():
        for hook in weight_hooks(module).values():
            hook(module, ())


@torch.no_grad()
def fold_masks(model: nn.Module, start: nn.Module | None) -> None:
    """Move each pruning mask that the start lacks into its weights, so that the zeros are paid for once.

    Where the start was not pruned at all, the pruning is removed, and the two have one architecture again.
    """
    earlier = {} if start is None else dict(start.named_modules())
    for path, module in model.named_modules():
        for name, hook in weight_hooks(module).items():
            if not isinstance(hook, prune.BasePruningMethod):
                continue
            mask = getattr(module, f"{name}_mask")
            first_mask = getattr(earlier.get(path), f"{name}_mask", None)
            if start is not None and first_mask is None:
                prune.remove(module, name)
            elif first_mask is None or not torch.equal(mask, first_mask):
                getattr(module, f"{name}_orig").mul_(mask)
                mask.fill_(1)
