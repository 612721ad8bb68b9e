"""Match a block's weight matrices to a module's parameters, or to a function's arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.func import functional_call

from bounds.core.errors import InputError
from empirical.inputs.models import evaluation_copy, predictions_in


@dataclass(frozen=True)
class Weight:
    """The matrices of one piece of a block."""

    name: str
    norm: float
    stack: tuple[int, int, int]
    """How the search holds them: (matrices, rows, columns), each with a spectral norm of at most ``norm``."""
    shape: tuple[int, ...]
    """How the module takes them."""


def as_function(
    module: nn.Module | Callable[..., Tensor], weights: Sequence[Weight]
) -> tuple[Callable[..., Tensor], list[Weight]]:
    """A function of one sequence and one tensor for each weight, and the weights as it takes them."""
    if not isinstance(module, nn.Module):
        if not callable(module):
            raise InputError(
                f"check_block needs a torch.nn.Module or a function, not {type(module).__name__}"
            )
        return module, list(weights)
    copy = evaluation_copy(module, precision=torch.float64, device="cpu")
    shapes = {name: tuple(p.shape) for name, p in copy.named_parameters() if p.requires_grad}
    names = _parameter_names(weights, list(shapes))
    fitted = [_fitted(weight, name, shapes[name]) for weight, name in zip(weights, names, strict=False)]
    if len(names) != len(weights) or None in fitted:
        ours = ", ".join(f"{weight.name} {weight.shape}" for weight in weights) or "none"
        theirs = ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "none"
        raise InputError(
            f"the block's matrices are {ours}, but the module's trainable parameters are {theirs}: "
            "freeze those that are fixed, or pass a function of the tokens and the block's matrices"
        )

    def forward(tokens: Tensor, *tensors: Tensor) -> Tensor:
        return predictions_in(functional_call(copy, dict(zip(names, tensors, strict=True)), tokens[None]))[0]

    return forward, [weight for weight in fitted if weight]


def _parameter_names(weights: Sequence[Weight], parameters: list[str]) -> list[str]:
    """The parameters in the order of the weights: by name if all names match, else as they come."""
    by_name = [name for weight in weights for name in parameters if weight.name in name.split(".")]
    return by_name if len(by_name) == len(weights) and sorted(by_name) == sorted(parameters) else parameters


def _fitted(weight: Weight, name: str, shape: tuple[int, ...]) -> Weight | None:
    """The weight as this parameter holds it, or None if it cannot."""
    copies, rows, columns = weight.stack
    if [size for size in shape if size > 1] == [size for size in weight.stack if size > 1]:
        return replace(weight, name=name, shape=shape)
    if copies == 1 and rows == columns and shape == (rows,):  # a diagonal
        return replace(weight, name=name, stack=(rows, 1, 1), shape=shape)
    return None
