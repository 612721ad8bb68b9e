"""Everything that a Python object holds or that its code can read, as far as Python lets us look."""

import dis
import enum
import functools
import inspect
import logging
import re
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    CodeType,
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

from empirical.inputs.users_code import is_users_own

PLAIN = (int, float, complex, str, bytes, bytearray, np.generic)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_HOLD_NO_DATA = (
    *(NoneType, EllipsisType, range, enum.Enum, PurePath, re.Pattern, logging.Logger, ModuleType),
    *(GenericAlias, UnionType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType),
    *(np.dtype, np.ufunc, np.random.Generator, np.random.RandomState, np.finfo, np.iinfo),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Generator, torch.finfo),
)
_OPEN_BASES = (object, Generic, SimpleNamespace, functools.partial, torch.Size, *_COLLECTIONS, *PLAIN)
_DICTIONARIES = {"builtins.dict", "collections.OrderedDict", "collections.defaultdict"}
_WRAPPERS: tuple[Any, ...] = (staticmethod, classmethod, type(functools.cache(len)), type(np.sum))
_TRUSTED_LIBRARIES = ("torch", "transformers", "peft", "builtins", "collections", "typing", "abc", "enum")


class Leaf(NamedTuple):
    """A plain value, an array, or an object that cannot be looked into."""

    value: object
    shared: bool
    """Whether it hangs on a class or a function, so that a deep copy of its owner does not freeze it."""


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


def _parts(item: Any) -> list[object] | None:
    """What an object holds. None where that cannot be known."""
    if isinstance(item, type):
        return [member for _, member in class_members(item)] if is_users_own(item.__module__) else []
    if isinstance(item, FunctionType):
        return [value for _, value in read_by(item)]
    if isinstance(item, MethodType):
        return [item.__self__, item.__func__]
    if isinstance(item, BuiltinFunctionType | MethodWrapperType):
        # Bindings of C++ libraries keep their own record where a method keeps its object.
        return [] if _is_trusted(item) else [item.__self__]
    if isinstance(item, _WRAPPERS):
        return [item.__wrapped__]
    if isinstance(item, property):
        return [item.fget]
    if isinstance(item, weakref.ref):
        return [item()]
    if isinstance(item, slice):
        return [item.start, item.stop, item.step]
    if not all(map(_is_open, type(item).__mro__)):
        return None
    parts = [type(item), *(value for _, value in attributes(item))]
    if isinstance(item, dict):
        parts += [*dict.keys(item), *dict.values(item)]
    if isinstance(item, defaultdict):
        parts.append(item.default_factory)
    if isinstance(item, functools.partial):
        parts += [item.func, item.args, item.keywords]
    return [*parts, *item] if isinstance(item, _COLLECTIONS) else parts


def _is_trusted(code: object) -> bool:
    return str(getattr(code, "__module__", "")).partition(".")[0] in _TRUSTED_LIBRARIES


def _is_open(kind: type) -> bool:
    """Whether instances keep all their state where Python can see it. Those of compiled classes need not."""
    if kind in _OPEN_BASES or f"{kind.__module__}.{kind.__name__}" in _DICTIONARIES:
        return True
    compiled = (BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)
    members = [member for member in vars(kind).values() if isinstance(member, compiled)]
    owners = [
        getattr(member, "__objclass__", None) or getattr(member, "__self__", None) for member in members
    ]
    is_static = not kind.__flags__ & (1 << 9)  # Py_TPFLAGS_HEAPTYPE, which every `class` statement sets
    return not is_static and not any(owner is kind for owner in owners)


def attributes(item: object) -> Iterator[tuple[str, object]]:
    """An instance's own attributes, in its dictionary or in slots."""
    yield from getattr(item, "__dict__", {}).items()
    for kind in type(item).__mro__:
        for name, member in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(member, MemberDescriptorType):
                with suppress(AttributeError):  # a slot that was never filled
                    yield name, member.__get__(item)


def class_members(kind: type) -> Iterator[tuple[str, object]]:
    """Class attributes and the user's own methods. Constructors and Python's own records are left out."""
    for base in kind.__mro__:
        for name, member in () if _is_trusted(base) else vars(base).items():
            if is_code(member):
                if is_users_own(base.__module__) and name not in ("__init__", "__new__", "__post_init__"):
                    yield name, member
            elif not (name.startswith("__") and name.endswith("__")) and not _is_pythons_own(name, member):
                yield name, member


def _is_pythons_own(name: str, member: object) -> bool:
    return name == "_abc_impl" or type(member).__name__ == "_tuplegetter"


def is_code(member: object) -> bool:
    return isinstance(
        member, FunctionType | property | staticmethod | classmethod | functools.cached_property
    )


def read_by(function: FunctionType) -> Iterator[tuple[str, object]]:
    """A function's closure, defaults and attributes and, if it is the user's, the globals it reads."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that is not assigned yet
            yield name, cell.cell_contents
    yield "defaults", (function.__defaults__, function.__kwdefaults__)
    yield from vars(function).items()
    if not is_users_own(function.__globals__.get("__name__")):
        return
    steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
    for name in dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL"):
        value = function.__globals__.get(name)
        yield name, value
        if isinstance(value, ModuleType) and is_users_own(value.__name__):
            yield from ((f"{name}.{part}", vars(value).get(part)) for part in sorted(names_in(function)))


def names_in(member: Any) -> set[str]:
    """The globals and attributes that a function or a method names."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    code = getattr(inspect.unwrap(function), "__code__", None)
    return {name for part in _nested(code) for name in part.co_names} if code else set()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
