"""The places where a model could keep what it learnt, other than the tensors that a weight code pays for.

Only state that is known to be harmless passes: a few plain settings, code, and what a start already had.
"""

from collections.abc import Iterator
from itertools import chain

import torch
from torch import nn

from bounds.core.errors import InputError
from empirical.certificates.weight_code.tensors import weight_hooks
from empirical.inputs.reachable import METHODS, PLAIN, Leaf, attributes, class_members, leaves
from empirical.inputs.users_code import names_in
from empirical.sweeps.fingerprint import examine

MAX_PLAIN_VALUES = 64
"""More plain values than this in one attribute look like a table, not like settings."""
MAX_PLAIN_VALUES_IN_A_MODULE = 512
_BYTES_PER_VALUE = 32  # longer text and integers count as several values

_BOOKKEEPING = {name for name in vars(nn.Module()) if not name.startswith("_forward")}


def check_nothing_is_hidden(model: nn.Module, start: nn.Module | None) -> None:
    """Refuse whatever the code would not pay for, unless the start's own copy shows that it came first."""
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError(
            "a TorchScript module can hold constants that cannot be coded: pass the plain module"
        )
    before = dict(_places(start)) if start is not None else {}
    plain_values: dict[str, int] = {}
    for (owner, name), found in _places(model):
        place = f"{owner}.{name}".lstrip(".")
        if held := _data_in([leaf for leaf in found if leaf.shared]):
            raise InputError(
                f"{place!r} reaches {held} through a class, "
                "a closure or a global variable, which the code would not pay for: register it as a buffer"
            )
        earlier = before.get((owner, name), [])
        if len(found) == len(earlier) and all(map(_same, found, earlier)):
            continue
        cure = "delete it" if start is not None else "pass `start` to show that it precedes the data"
        if held := _data_in(found):
            raise InputError(
                f"the attribute {place!r} holds values that the code would not pay for "
                f"({held}): register it as a buffer, or {cure}"
            )
        plain_values[owner] = plain_values.get(owner, 0) + _count(found)
        if plain_values[owner] > MAX_PLAIN_VALUES_IN_A_MODULE:
            raise InputError(
                f"{repr(owner) if owner else 'the model'} holds over {MAX_PLAIN_VALUES_IN_A_MODULE} plain "
                f"values that the code would not pay for, such as {name!r}: register them as a buffer"
            )
    for (_, name), found in before.items():
        if _data_in([leaf for leaf in found if leaf.shared]):
            raise InputError(
                f"{name!r} of start reaches weights that are not its own, as a lambda does after "
                "copy.deepcopy: build start anew, and load the initial state_dict into it"
            )


def held_by(model: nn.Module) -> Iterator[Leaf]:
    """Every tensor and other value that the model's forward pass can reach."""
    yield from leaves([*model.parameters(), *model.buffers()])
    yield from (leaf for _, found in _places(model) for leaf in found)


def _places(model: nn.Module) -> Iterator[tuple[tuple[str, str], list[Leaf]]]:
    """Each attribute that is not a parameter, buffer or submodule, by owner and name, and what it reaches."""
    tensors = [*model.named_parameters(), *model.named_buffers()]
    classes = {kind for module in model.modules() for kind in type(module).__mro__}
    hooks = [hook for module in model.modules() for hook in weight_hooks(module).values()]
    torchs_own = [hook for hook in hooks if type(hook).__module__.startswith("torch.")]
    known = {id(part) for part in chain(model.modules(), dict(tensors).values(), classes, torchs_own)}
    called = _names_called(classes)
    for owner, module in model.named_modules():
        for name, value in attributes(module).items():
            if name not in _BOOKKEEPING and name not in weight_hooks(module):
                yield (owner, name), list(leaves(value, known))
    for kind in dict.fromkeys(map(type, model.modules())):
        for name, member in class_members(kind):
            if name in called or not isinstance(member, METHODS):
                yield (kind.__name__, name), list(leaves(member, known, shared=True))
    for owner, tensor in tensors:
        for name, value in vars(tensor).items():
            yield (owner, name), list(leaves(value, known))


def _names_called(classes: set[type]) -> set[str]:
    """The names that a forward pass may come to. Other methods, such as a `fit`, may read what they like."""
    members = [pair for kind in classes - {nn.Module, object} for pair in vars(kind).items()]
    called: set[str] = set()
    new = {"forward", "__call__", "__getattr__", "__getitem__", "__iter__", "train", "eval"}
    while new:
        called |= new
        named = (names_in(member) for name, member in members if name in new and isinstance(member, METHODS))
        new = set(chain.from_iterable(named)) - called
    return called


def _data_in(found: list[Leaf]) -> str:
    """What they hold beyond a few plain settings, in words. Empty if nothing."""
    for value, _ in found:
        if not isinstance(value, PLAIN):
            return f"an object of type {type(value).__name__}"
    return f"{_count(found):,} plain values" if _count(found) > MAX_PLAIN_VALUES else ""


def _count(found: list[Leaf]) -> int:
    return sum(1 + _bytes(leaf.value) // _BYTES_PER_VALUE for leaf in found)


def _bytes(value: object) -> int:
    if isinstance(value, int):
        return value.bit_length() // 8
    return len(value) if isinstance(value, str | bytes | bytearray) else getattr(value, "itemsize", 0)


def _same(ours: Leaf, theirs: Leaf) -> bool:
    """Equal, as far as all of their state can be read."""
    if isinstance(ours.value, PLAIN):
        return type(ours.value) is type(theirs.value) and ours.value == theirs.value
    fingerprint = examine(ours.value)
    return not fingerprint.unseen and fingerprint == examine(theirs.value)
