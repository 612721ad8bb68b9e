"""Sending a user's function to another process, wherever it was defined."""

import functools
import io
import pickle
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cloudpickle

from bounds.core import InputError
from empirical.sweeps.worker import Train, cached_again, one_line

_CACHED_FUNCTION = type(functools.cache(len))


def pack(train: Train, *, remote: bool) -> bytes:
    """Pickle ``train``. A remote worker cannot import the user's own files, so their code travels too."""
    if remote:
        try:
            return _pack_with_own_modules(train)
        except InputError:
            pass  # Those files hold something that cannot travel; the workers may still have them installed.
    return _pickle(train)


def is_users_own(module_name: str | None) -> bool:
    """Whether a module is a script, a notebook or a file of the user's, and not an installed library."""
    if module_name is None or module_name == "__main__" or module_name not in sys.modules:
        return True
    if module_name.partition(".")[0] in ("bounds", "empirical", *sys.stdlib_module_names):
        return False
    file = getattr(sys.modules[module_name], "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py") or not Path(file).is_absolute():
        return False
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not installed and not file.startswith(sysconfig.get_path("stdlib"))


def _pack_with_own_modules(train: Train) -> bytes:
    with ExitStack() as registrations:
        for name, module in list(sys.modules.items()):
            is_new = name not in cloudpickle.list_registry_pickle_by_value()
            if is_new and is_users_own(name) and getattr(module, "__name__", None) == name:
                cloudpickle.register_pickle_by_value(module)
                registrations.callback(cloudpickle.unregister_pickle_by_value, module)
        return _pickle(train)


def _pickle(train: Train) -> bytes:
    buffer = io.BytesIO()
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
