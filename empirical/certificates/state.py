"""What a model has learnt: the tensors that are coded, and the places where it could hide more."""

import copy
import numbers
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from types import CellType, FunctionType, MethodType, ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from bounds.core.errors import InputError

MAX_TRAINED_WEIGHTS = 10_000_000
MAX_PLAIN_VALUES = 64
"""More plain values than this in one attribute look like a table, not like settings."""
_BYTES_PER_VALUE = 32  # longer text and integers count as several values

_BOOKKEEPING = {name for name in vars(nn.Module()) if not name.startswith("_forward")}


def evaluation_copy(model: nn.Module) -> nn.Module:
    """An independent copy in evaluation mode, without gradients, which hold traces of the data."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    coded_tensors(model)
    try:
        duplicate = copy.deepcopy(model)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"the model cannot be copied: {str(error).splitlines()[0]}") from error
    duplicate.zero_grad(set_to_none=True)
    return duplicate.eval()


def coded_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Every parameter, frozen or not, and every buffer, saved or not. Tied ones appear once."""
    tensors = {}
    for name, tensor in chain(model.named_parameters(), model.named_buffers()):
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise InputError(f"{name!r} has no values yet")
        if tensor.is_complex() or tensor.is_quantized or tensor.layout != torch.strided:
            raise InputError(
                f"{name!r} is complex, quantised or sparse; only dense real tensors can be coded"
            )
        if tensor.numel():
            tensors[name] = tensor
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


def _leaves(root: object, known: set[int]) -> Iterator[object]:
    """The values that can be reached from ``root``, apart from the objects whose ids are ``known``."""
    waiting, seen = [root], set(known)
    while waiting:
        item = waiting.pop()
        if isinstance(item, numbers.Number | np.generic | str | bytes | bytearray):
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, Tensor | np.ndarray | torch.ScriptObject):
                yield item
            else:
                waiting.extend(_parts(item))


def _parts(item: object) -> list[object]:
    if isinstance(item, Mapping):
        return [*item.keys(), *item.values()]
    if isinstance(item, list | tuple | set | frozenset | deque):
        return list(item)
    if isinstance(item, FunctionType):
        cells = [cell for cell in item.__closure__ or () if cell != CellType()]
        return [*(cell.cell_contents for cell in cells), item.__defaults__]
    if isinstance(item, MethodType):
        return [item.__self__, item.__func__]
    if isinstance(item, partial):
        return [item.func, item.args, item.keywords]
    return [] if isinstance(item, type | ModuleType) else list(getattr(item, "__dict__", {}).values())


def _uncoded(model: nn.Module) -> Iterator[tuple[str, list[object]]]:
    """Each attribute that is not a parameter, buffer or submodule, with the values in it."""
    known = {id(part) for part in chain(model.modules(), model.parameters(), model.buffers())}
    for prefix, module in model.named_modules():
        for name, attribute in vars(module).items():
            if name not in _BOOKKEEPING:
                yield f"{prefix}.{name}".lstrip("."), list(_leaves(attribute, known))


def _holds_data(values: list[object]) -> bool:
    if any(isinstance(value, Tensor | np.ndarray | torch.ScriptObject) for value in values):
        return True
    return sum(1 + _length(value) // _BYTES_PER_VALUE for value in values) > MAX_PLAIN_VALUES


def _length(value: object) -> int:
    if isinstance(value, int):
        return value.bit_length() // 8
    return len(value) if isinstance(value, str | bytes | bytearray) else 0


def _same_leaf(first: object, second: object) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return same_values(first, second)
    return type(first) is type(second) and np.array_equal(first, second)  # type: ignore[arg-type]


def check_nothing_is_hidden(model: nn.Module, start: nn.Module | None) -> None:
    """Refuse arrays and tables that the code would not pay for, unless they were there before training."""
    if isinstance(model, torch.jit.ScriptModule):
        raise InputError(
            "a TorchScript module can hold constants that cannot be coded: pass the plain module"
        )
    before = dict(_uncoded(start)) if start is not None else {}
    for name, values in _uncoded(model):
        earlier = before.get(name, [])
        unchanged = len(values) == len(earlier) and all(map(_same_leaf, values, earlier))
        if _holds_data(values) and not unchanged:
            cure = "delete it" if start is not None else "pass `start` to show that it precedes the data"
            raise InputError(
                f"the attribute {name!r} holds values that the code would not pay for: "
                f"register it as a buffer, or {cure}"
            )


def check_start(model: nn.Module, start: nn.Module) -> None:
    """Refuse a start of another architecture, or one that is plainly the trained model."""
    if not isinstance(start, nn.Module):
        raise InputError(f"start must be the model before training, not {type(start).__name__}")
    trained, initial = coded_tensors(model), coded_tensors(start)
    for name in [*trained, *initial]:
        ours, theirs = trained.get(name), initial.get(name)
        if ours is None or theirs is None or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise InputError(f"start must have the model's architecture, but they differ at {name!r}")
    if all(same_values(trained[name], initial[name]) for name in trained):
        raise InputError(
            "start has the trained weights: pass a copy.deepcopy of the model made before training"
        )
