"""A list of the torch operations that a model performs."""

from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from empirical.inputs.examples import Examples
from empirical.inputs.models import running


class _Listing(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        parts = [
            tuple(part.shape) if isinstance(part, Tensor) else part for part in tree_leaves((args, kwargs))
        ]
        plain = [part for part in parts if isinstance(part, int | float | str | slice | tuple)]
        self.operations.append(f"{getattr(func, '__name__', '')}{plain}")
        return func(*args, **(kwargs or {}))


def operations_of(model: nn.Module, examples: Examples) -> list[str]:
    """Each one's name, shapes and plain arguments, as the model runs on these examples."""
    here = examples.copied_to(model)
    with running(), _Listing() as listing:
        here.call(model)
    return listing.operations
