"""Everything that a Python object holds or that its code can read, as far as Python lets us look."""

import enum
import functools
import gc
import logging
import re
import weakref
from abc import ABC
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    CellType,
    EllipsisType,
    FunctionType,
    GenericAlias,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    NoneType,
    SimpleNamespace,
    UnionType,
    WrapperDescriptorType,
)
from typing import Any, Generic, NamedTuple

import numpy as np
import torch
from torch import Tensor

from empirical.inputs.users_code import is_users_own, read_by


class Leaf(NamedTuple):
    """A plain value, an array, or an object that cannot be looked into."""

    value: object
    shared: bool
    """Whether it hangs on a class or a function, so that a deep copy of its owner does not freeze it."""


PLAIN = (int, float, complex, str, bytes, bytearray, np.generic)
METHODS = (FunctionType, property, staticmethod, classmethod, functools.cached_property)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_HOLD_NO_DATA: tuple[Any, ...] = (
    *(NoneType, EllipsisType, range, enum.Enum, PurePath, re.Pattern, logging.Logger, ModuleType),
    *(GenericAlias, UnionType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType),
    *(type(vars(ABC)["_abc_impl"]), type(vars(Leaf)["value"])),  # on abstract classes and named tuples
    *(np.dtype, np.ufunc, np.random.Generator, np.random.RandomState, np.finfo, np.iinfo),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Generator, torch.finfo),
)
_OPEN_BASES = (object, Generic, SimpleNamespace, torch.Size, dict, OrderedDict, defaultdict)
_WRAPPERS: tuple[Any, ...] = (staticmethod, classmethod, type(functools.cache(len)), type(np.sum))
_TRUSTED_LIBRARIES = ("torch", "transformers", "peft", "builtins", "collections", "typing", "abc", "enum")


def leaves(root: object, known: Iterable[int] = (), *, shared: bool = False) -> Iterator[Leaf]:
    """What can be reached from ``root``, apart from the objects whose ids are ``known``."""
    waiting = [(root, shared)]
    seen: dict[int, object] = dict.fromkeys(known)
    while waiting:
        item, shared = waiting.pop()
        if isinstance(item, PLAIN):
            yield Leaf(item, shared)
            if not hasattr(item, "__dict__"):
                continue
        if id(item) in seen or isinstance(item, _HOLD_NO_DATA):
            continue
        seen[id(item)] = item  # kept alive, so that its id does not pass to another
        if (parts := _parts(item)) is None:
            yield Leaf(item, shared)
        else:
            shared = shared or isinstance(item, type | FunctionType | BuiltinFunctionType | weakref.ref)
            waiting.extend((part, shared) for part in parts)


def tensors_among(found: Iterable[Leaf]) -> Iterator[Tensor]:
    """The dense tensors as they are, and a copy of each array of numbers."""
    for value, _ in found:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            yield torch.tensor(value.copy())
        elif isinstance(value, Tensor) and value.layout == torch.strided and not value.is_quantized:
            yield value.detach()


def _parts(item: Any) -> list[object] | None:
    """What an object holds. None where that cannot be known."""
    if isinstance(item, type):
        return [member for _, member in class_members(item)] if is_users_own(item.__module__) else []
    if isinstance(item, FunctionType):
        variables = read_by(item) if is_users_own(item.__globals__.get("__name__")) else {}
        given = [item.__closure__, item.__defaults__, item.__kwdefaults__, *vars(item).values()]
        return [*given, *variables.values()]
    if isinstance(item, CellType | MethodType | slice | functools.partial):
        return gc.get_referents(item)
    if isinstance(item, property):
        return [item.fget]
    if isinstance(item, BuiltinFunctionType | MethodWrapperType):
        # Bindings of C++ libraries keep their own record where a method keeps its object.
        return [] if _is_trusted(item) else [item.__self__]
    if isinstance(item, _WRAPPERS):
        return [item.__wrapped__]
    if isinstance(item, weakref.ref):
        return [item()]
    if not all(map(_is_open, type(item).__mro__)):
        return None
    parts = [type(item), *attributes(item).values()]
    if isinstance(item, dict):
        parts += [*dict.keys(item), *dict.values(item)]
    if isinstance(item, defaultdict):
        parts.append(item.default_factory)
    return [*parts, *item] if isinstance(item, _COLLECTIONS) else parts


def _is_trusted(code: object) -> bool:
    return str(getattr(code, "__module__", "")).partition(".")[0] in _TRUSTED_LIBRARIES


def _is_open(kind: type) -> bool:
    """Whether instances keep all their state where Python can see it. Those of compiled classes need not."""
    if kind in (*_OPEN_BASES, *_COLLECTIONS, *PLAIN):
        return True
    compiled = (BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)
    members = (member for member in vars(kind).values() if isinstance(member, compiled))
    owners = (getattr(each, "__objclass__", None) or getattr(each, "__self__", None) for each in members)
    is_static = not kind.__flags__ & (1 << 9)  # Py_TPFLAGS_HEAPTYPE, which every `class` statement sets
    return not is_static and not any(owner is kind for owner in owners)


def attributes(item: object) -> dict[str, Any]:
    """An instance's own attributes, in its dictionary or in slots."""
    state: Any = object.__getstate__(item)
    in_dictionary, in_slots = state if isinstance(state, tuple) else (state, {})
    return {**(in_dictionary or {}), **in_slots}


def class_members(kind: type) -> Iterator[tuple[str, object]]:
    """Class attributes and the user's own methods. Constructors and Python's own records are left out."""
    for base in kind.__mro__:
        for name, member in () if _is_trusted(base) else vars(base).items():
            if isinstance(member, METHODS):
                if is_users_own(base.__module__) and name not in ("__init__", "__new__", "__post_init__"):
                    yield name, member
            elif not (name.startswith("__") and name.endswith("__")):
                yield name, member
