"""Watching the torch operations that a model performs."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from empirical.inputs.examples import Examples
from empirical.inputs.models import running


class Watching(TorchFunctionMode):
    """Calls ``watch(function, arguments)`` before each operation, with the arguments in one flat list."""

    def __init__(self, watch: Callable[[Any, list[Any]], None]) -> None:
        super().__init__()
        self._watch = watch

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._watch(func, tree_leaves((args, kwargs)))
        return func(*args, **(kwargs or {}))


def operations_of(model: nn.Module, examples: Examples) -> list[str]:
    """Each one's name, shapes and plain arguments, as the model runs on these examples."""
    here, operations = examples.copied_to(model), []

    def record(function: Any, arguments: list[Any]) -> None:
        parts = [tuple(part.shape) if isinstance(part, Tensor) else part for part in arguments]
        plain = [part for part in parts if isinstance(part, int | float | str | slice | tuple)]
        operations.append(f"{getattr(function, '__name__', '')}{plain}")

    with running(), Watching(record):
        here.call(model)
    return operations
