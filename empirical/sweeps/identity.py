"""The name and the source under which a user's function is recorded."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from empirical.sweeps.fingerprint import examine


def name_of(function: Callable[..., Any]) -> str:
    """The name in the records' keys. What ``functools.partial`` fixes is a setting, so it is included."""
    if not isinstance(function, functools.partial):
        return getattr(function, "__name__", type(function).__name__)
    fixed = [_short(value) for value in function.args]
    fixed += [f"{name}={_short(value)}" for name, value in sorted(function.keywords.items())]
    return f"{name_of(function.func)}({', '.join(fixed)})"


def warn_of_unseen_arguments(function: Callable[..., Any]) -> None:
    for name, value in _fixed_arguments(function):
        if unseen := examine(value).unseen:
            warnings.warn(
                f"the argument {name} cannot be fingerprinted, as it is or holds a {unseen[0]}: "
                "if it changes, old records are reused unless you pass a new version",
                stacklevel=3,
            )


def _fixed_arguments(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    if isinstance(function, functools.partial):
        yield from ((f"in position {place}", value) for place, value in enumerate(function.args, 1))
        yield from ((repr(name), value) for name, value in function.keywords.items())


def _short(value: Any) -> str:
    if value is None or isinstance(value, int | float | str):
        return repr(value)
    # An edit to code gets a warning. A callable object, such as a torch module, is data.
    is_code = inspect.isroutine(value) or isinstance(value, type | functools.partial)
    if is_code:
        return name_of(value)
    return f"<{type(value).__name__} {examine(value).digest}>"
