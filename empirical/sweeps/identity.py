"""What identifies a run besides its settings: the user's function, and the model that it builds."""

import functools
import inspect
import itertools
import sys
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from empirical.store.records import Store
from empirical.sweeps.files_read import digest_of
from empirical.sweeps.fingerprint import examine, fingerprint
from empirical.sweeps.study import Study, keyed

if TYPE_CHECKING:
    from torch import nn

    from empirical.inputs.examples import Examples


def name_of(function: Callable[..., Any]) -> str:
    """The name in the records' keys. What ``functools.partial`` fixes is a setting, so it is included."""
    if not isinstance(function, functools.partial):
        return getattr(function, "__name__", type(function).__name__)
    fixed = [_short(value) for value in function.args]
    fixed += [f"{name}={_short(value)}" for name, value in sorted(function.keywords.items())]
    return f"{name_of(function.func)}({', '.join(fixed)})"


def version_for(study: Study, function: Callable[..., Any]) -> str:
    """The study's version, or a new one if its records come from another function or from other files."""
    arguments = [function.args, function.keywords] if isinstance(function, functools.partial) else []
    unseen = examine(arguments).unseen
    if unseen:
        print(
            f"{study.name}: an argument is or holds a {unseen[0]}, whose content cannot be compared, so no "
            "record is reused: make it inside the function",
            file=sys.stderr,
        )
        return f"{study.version}+{uuid.uuid4().hex[:16]}"
    later = (f"{study.version}+{study.source}.{count}" for count in itertools.count(2))
    versions = itertools.chain([study.version, f"{study.version}+{study.source}"], later)
    return next(version for version in versions if _can_reuse(study, version))


def _can_reuse(study: Study, version: str) -> bool:
    keys = keyed(study.name, version, study.runs.values())
    records = Store(study.folder).finished(keys).values()
    files = {pair for record in records for pair in record.files.items()}
    # A file that is not on this machine, as a worker's may not be, cannot be compared.
    changed = sorted(path for path, digest in files if digest_of(path) not in (digest, None))
    if changed and version == study.version:
        print(f"{study.name}: {changed[0]} has changed since the first runs read it", file=sys.stderr)
    return not changed and all(record.source == study.source for record in records)


def model_identity(make_model: Callable[[], "nn.Module"], examples: "Examples") -> str:
    """A hash of the model that is built: its classes, settings and weights, and what it does to a batch.

    It sees what no reading of ``make_model`` can, such as a configuration file or an installed package.
    """
    from empirical.inputs.models import dense_tensors, new_model
    from empirical.inputs.operations import operations_of

    model = new_model(make_model, seed=0)
    weights = {name: (tensor, tensor.requires_grad) for name, tensor in dense_tensors(model).items()}
    parts = [
        (type(part), {name: value for name, value in vars(part).items() if not name.startswith("_")})
        for part in model.modules()
    ]
    # Operations and not outputs, whose last digits depend on the machine.
    return fingerprint([weights, parts, operations_of(new_model(make_model, seed=0), examples[:2])])


def _short(value: Any) -> str:
    if value is None or isinstance(value, int | float | str):
        return repr(value)
    # Code is part of the source. A callable object, such as a torch module, is data.
    if inspect.isroutine(value) or isinstance(value, type | functools.partial):
        return name_of(value)
    return f"<{type(value).__name__} {fingerprint(value)}>"
