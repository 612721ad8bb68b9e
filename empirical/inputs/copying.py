"""Copying a module together with the closures that hold parts of it.

`copy.deepcopy` shares functions, so in its copy a lambda that holds a submodule still runs the original. A
pickle of functions by value would also copy every global that they read, and fails on parametrised modules.
"""

import copy
import gc
from collections.abc import Collection, Iterator
from types import CellType, FrameType, FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn


def copy_with_closures(model: nn.Module, tensors: dict[int, Tensor]) -> nn.Module:
    """A deep copy in which ``tensors`` stand for the tensors that have those ids."""
    parts = {id(part) for part in (*model.modules(), *model.parameters(), *model.buffers())}

    def holds_a_part(value: object) -> bool:
        return any(id(held) in parts for held in _held_by(value, parts))

    memo: dict[int, Any] = dict(tensors)
    held = (value for value in _held_by(model, parts) if isinstance(value, FunctionType))
    functions = list(filter(holds_a_part, held))
    cells = [cell for function in functions for cell in function.__closure__ or () if holds_a_part(cell)]
    # Empty twins first: a function and the module that holds it may each lead to the other.
    memo |= {id(cell): CellType() for cell in cells}
    for function in functions:
        closure = tuple(memo.get(id(cell), cell) for cell in function.__closure__ or ())
        scope = dict(function.__globals__) if _named_parts(function, parts) else function.__globals__
        memo[id(function)] = FunctionType(function.__code__, scope, function.__name__, None, closure)

    def copied(value: Any) -> Any:
        return copy.deepcopy(value, memo) if holds_a_part(value) else value

    duplicate = copy.deepcopy(model, memo)
    for cell in cells:
        memo[id(cell)].cell_contents = copied(cell.cell_contents)
    for function in functions:
        twin = memo[id(function)]
        twin.__globals__.update(copied(_named_parts(function, parts)))
        for name in ("__defaults__", "__kwdefaults__", "__dict__", "__qualname__", "__module__"):
            setattr(twin, name, copied(getattr(function, name)))
    return duplicate


def _named_parts(function: FunctionType, parts: Collection[int]) -> dict[str, Any]:
    """The global variables that it names and that are parts of the model, as a script's lambda may."""
    scope = function.__globals__
    return {name: scope[name] for name in function.__code__.co_names if id(scope.get(name)) in parts}


def _held_by(root: object, parts: Collection[int]) -> Iterator[object]:
    """Each object that ``root`` holds, short of what classes, Python modules and tensors hold."""
    waiting, seen = [root], {}
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value  # kept alive, so that its id does not pass to another
        yield value
        if isinstance(value, FunctionType):
            waiting += [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
            waiting.append(_named_parts(value, parts))
        elif not isinstance(value, type | ModuleType | FrameType | Tensor):
            waiting += gc.get_referents(value)
