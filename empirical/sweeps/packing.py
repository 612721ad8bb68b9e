"""Sending a user's function to another process, wherever it was defined."""

import functools
import io
import pickle
import sys
import traceback
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import cloudpickle

from bounds.core import InputError
from empirical.inputs.users_code import is_users_own
from empirical.sweeps.worker import Train, cached_again, one_line, with_default_dtype

_CACHED_FUNCTION = type(functools.cache(len))


def pack(train: Train, *, remote: bool) -> bytes:
    """Pickle ``train``, with the code of those of the user's modules that a worker cannot import.

    A remote worker has none of them. A local one must not import a module that is itself running the sweep.
    """
    torch = sys.modules.get("torch")
    # Always stated: a cluster's worker may still hold the default of an earlier sweep.
    dtype = str(torch.get_default_dtype()).removeprefix("torch.") if torch else "float32"
    train = functools.partial(with_default_dtype, dtype, train)
    try:
        return _pickle(train, list(sys.modules) if remote else _modules_being_run())
    except InputError:
        if not remote:
            raise
        # Those files hold something that cannot travel, but the workers may have them installed.
        return _pickle(train, [])


def _modules_being_run() -> list[str]:
    frames = [frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>"]
    return [frame.f_globals.get("__name__", "") for frame in frames]


def _pickle(train: Train, module_names: list[str]) -> bytes:
    buffer = io.BytesIO()
    with ExitStack() as registrations:
        for name in module_names:
            module = sys.modules.get(name)
            is_new = name not in cloudpickle.list_registry_pickle_by_value()
            if is_new and is_users_own(name) and isinstance(module, ModuleType) and module.__name__ == name:
                cloudpickle.register_pickle_by_value(module)
                registrations.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(buffer).dump(train)
        except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"the function cannot be sent to a worker ({one_line(error)}): "
                "make that object inside the function, or pass jobs=1"
            ) from error
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):
    """cloudpickle sends a function under ``functools.cache`` by name, and a worker has no notebook to ask."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CACHED_FUNCTION) and is_users_own(value.__module__):
            return cached_again, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)
