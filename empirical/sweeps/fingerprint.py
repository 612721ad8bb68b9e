"""Noticing that a user's function has changed.

The fingerprint is taken from the compiled code, which is what will really run: the file may have been edited
since it was imported, and a notebook has no file. Comments and layout do not count.
"""

import functools
import hashlib
import inspect
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from empirical.inputs.users_code import is_users_own, kept_by, read_by
from empirical.sweeps.files_read import OPENED_UNSEEN
from empirical.sweeps.object_state import object_state

_MAX_DEPTH = 200
_HOLD_NO_DATA = (type(threading.Lock()), type(threading.RLock()))


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    unseen: tuple[str, ...]
    """The types of the parts whose state could not be read, such as a generator or an open file."""
    paths: tuple[str, ...]
    """The paths among the parts, and the text that names a file which compiled code opens."""


def fingerprint(function: Any) -> str:
    """A hash of the function, the user's own functions and classes that it uses, and values it reads."""
    return examine(function).digest


def examine(value: Any) -> Fingerprint:
    digest, walk = hashlib.sha256(), _Walk()
    for part in walk.parts(value, 0):
        digest.update(part.encode(errors="backslashreplace") if isinstance(part, str) else part)
        digest.update(b"\0")
    return Fingerprint("v2:" + digest.hexdigest()[:16], tuple(dict.fromkeys(walk.unseen)), tuple(walk.paths))


class _Walk:
    def __init__(self) -> None:
        self.unseen: list[str] = []
        self.paths: list[str] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def parts(self, value: Any, depth: int) -> Iterator[str | bytes]:
        if value is None or isinstance(value, int | float | complex | str | bytes | range | os.PathLike):
            if isinstance(value, os.PathLike) or (isinstance(value, str) and value.endswith(OPENED_UNSEEN)):
                self.paths.append(os.fspath(value))
            yield repr(value)
        elif depth >= _MAX_DEPTH:
            self.unseen.append(f"deeply nested {type(value).__name__}")
        elif isinstance(value, tuple | frozenset) or id(value) not in self._seen:
            # Keeping the value stops its id from passing to another.
            self._seen.setdefault(id(value), (len(self._seen), value))
            yield type(value).__name__
            for item in self._state(value):
                yield from self.parts(item, depth + 1)
        else:
            yield f"again {self._seen[id(value)][0]}"

    def _state(self, value: Any) -> list[Any]:
        try:
            if isinstance(value, set | frozenset):
                return sorted(examine(item).digest for item in value)
            if isinstance(value, FunctionType) and not is_users_own(value.__module__):
                return [*(_contents(value) or []), *(cell.cell_contents for cell in value.__closure__ or ())]
            is_object = is_users_own(type(value).__module__) and not isinstance(value, type)
            if is_object and not isinstance(value, list | tuple | dict):
                with suppress(Exception):  # its attributes, below, are the next best
                    return [type(value), *object_state(value)]
            return object_state(value) if (contents := _contents(value)) is None else contents
        except Exception:  # any library may refuse to be pickled, in its own way
            self.unseen.append(type(value).__name__)
            return []


def _contents(value: Any) -> list[Any] | None:
    """What code or a plain container depends on. None for a library's object."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, _HOLD_NO_DATA):
        return []
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, GeneratorType) and inspect.getgeneratorstate(value) == inspect.GEN_CREATED:
        scope = getattr(value.gi_frame, "f_globals", {})
        # As a library's `contextmanager` holds when it decorates. The user's own may read anything.
        if not is_users_own(scope.get("__name__")):
            return [value.gi_code.co_qualname, inspect.getgeneratorlocals(value)]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    is_own_object = is_users_own(type(value).__module__)
    if (
        callable(value)
        and not is_own_object
        and (wrapped := inspect.getattr_static(value, "__wrapped__", None))
    ):
        own_wrapper = isinstance(value, FunctionType) and is_users_own(value.__globals__.get("__name__"))
        return [wrapped, *(_function_contents(value) if own_wrapper else [])]
    if isinstance(value, FunctionType):
        return _function_contents(value) if is_users_own(value.__module__) else [value.__qualname__]
    if isinstance(value, type):
        return _class_contents(value) if is_users_own(value.__module__) else [value.__qualname__]
    is_namespace = isinstance(value, SimpleNamespace) or type(value).__name__ == "Namespace"
    if is_namespace or is_own_object:
        return [type(value), getattr(value, "__dict__", None)]
    return [value.__name__] if inspect.isroutine(value) else None


def _function_contents(function: FunctionType) -> list[Any]:
    # A log or a counter that the function keeps is different at each call, and is no part of its source.
    kept = kept_by(function)
    inputs = {name: value for name, value in read_by(function).items() if name not in kept}
    return [function.__code__, function.__defaults__, function.__kwdefaults__, inputs]


def _class_contents(kind: type) -> list[Any]:
    pythons_own = {name for name in vars(kind) if name.startswith("__") or name == "_abc_impl"}
    members = {
        name: member for name, member in vars(kind).items() if callable(member) or name not in pythons_own
    }
    return [kind.__bases__, members]
