"""A user's own code: telling it from an installed library's, and finding what it reads from outside."""

import dis
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_ADDING_METHODS = {"append", "extend", "add", "put"}


def is_users_own(module_name: str | None) -> bool:
    """Whether a module is a script, a notebook or a file of the user's, and not an installed library."""
    if module_name is None or module_name == "__main__" or module_name not in sys.modules:
        return True
    attributes = getattr(sys.modules[module_name], "__dict__", {})
    return _is_users_place(module_name, attributes.get("__file__"), attributes.get("__path__"))


def _is_users_place(module_name: str, file: Any, folders: Any) -> bool:
    if module_name.partition(".")[0] in ("bounds", "empirical", *sys.stdlib_module_names):
        return False
    if file is None and folders:  # a package without an __init__.py
        file = f"{next(iter(folders))}/__init__.py"
    if not isinstance(file, str) or not file.endswith(".py") or not Path(file).is_absolute():
        return False
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not installed and not file.startswith(sysconfig.get_path("stdlib"))


def read_by(function: FunctionType) -> dict[str, Any]:
    """The variables outside a function that it uses, by name, and what it takes from the user's modules."""
    outside = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that is not assigned yet
            outside[name] = cell.cell_contents
    read: dict[str, Any] = {}
    steps = list(_instructions(function.__code__))
    for place, step in enumerate(steps):
        is_free = step.opname == "LOAD_DEREF" and step.argval in function.__code__.co_freevars
        if is_free or step.opname == "LOAD_GLOBAL":
            read |= {step.argval: outside[step.argval]} if step.argval in outside else {}
        elif step.opname == "IMPORT_NAME":
            dots, members = steps[place - 2].argval, steps[place - 1].argval
            read |= _imported(function, "." * dots + step.argval, members or ())
    texts = {step.argval for step in steps if isinstance(step.argval, str)}
    modules, seen = list(read.items()), set()
    for path, module in modules:  # which grows, as one module leads to another
        if isinstance(module, ModuleType) and is_users_own(module.__name__) and module not in seen:
            seen.add(module)
            # With getattr, the name may come from anywhere.
            names = [name for name in vars(module) if "getattr" in texts and not name.startswith("__")]
            taken = sorted(texts.intersection(vars(module)).union(names))
            found = {f"{path}.{name}": vars(module)[name] for name in taken}
            read |= found
            modules += found.items()
    return read


def _imported(function: FunctionType, name: str, members: tuple[str, ...]) -> dict[str, ModuleType]:
    """The user's module that an import inside a function names. It is loaded now, as the call would."""
    with suppress(Exception):  # the function itself will meet the error, or may catch it
        name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
        top = importlib.util.find_spec(name.partition(".")[0])
        if top and _is_users_place(top.name, top.origin, top.submodule_search_locations):
            return {name: importlib.__import__(name, fromlist=members or ("__name__",))}
    return {}


def kept_by(function: FunctionType) -> set[str]:
    """The logs and counters that a function keeps: variables that it assigns to, or only ever adds to."""
    assigned, added_to, used = set[str](), set[str](), set[str]()
    for step, following in pairwise(_instructions(function.__code__)):
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            assigned.add(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            adds = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _ADDING_METHODS
            (added_to if adds else used).add(step.argval)
    return assigned | (added_to - used)


def names_in(member: Any) -> set[str]:
    """The variables and attributes that a function, a method or a property names, and its texts."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    code = getattr(inspect.unwrap(function), "__code__", None)
    arguments = (step.argval for step in _instructions(code)) if code else ()
    # Newer versions of Python load two variables in one instruction.
    each = (name for names in arguments for name in (names if isinstance(names, tuple) else [names]))
    return {name for name in each if isinstance(name, str)}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
