"""Weights that torch's hooks compute from other tensors: pruning, weight norm and spectral norm."""

from typing import Any

import torch
from torch import nn
from torch.nn.utils import prune
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm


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
