"""A checkpoint as a module of `transformers`. No code from the checkpoint is run."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib.util import find_spec
from typing import Any, cast

import torch

from bounds.core import InputError
from empirical.inputs.checkpoints.adapters import Adapter
from empirical.inputs.checkpoints.files import first_line
from empirical.inputs.checkpoints.tensors import Checkpoint
from empirical.inputs.models import running


@contextmanager
def loading(what: str, needs: str = "transformers") -> Iterator[Any]:
    """Gives the package transformers, silenced, and turns its many kinds of error into one line."""
    if not find_spec(needs):
        raise InputError(f"loading {what} needs {needs}: pip install 'transformer-bounds[hf]'")
    import transformers

    logging = transformers.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with running():
            yield transformers
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot load {what}: {first_line(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def load_pretrained(checkpoint: Checkpoint, adapter: Adapter | None = None) -> Any:
    """The class that the configuration names, with every weight from the files, and any adapter on it."""
    module, missing = build(checkpoint)
    if missing := [name for name in missing if not (adapter and name in adapter.shapes)]:
        raise InputError(f"{checkpoint.name} has no tensor {missing[0]!r}, which would be drawn at random")
    if adapter is None:
        return module
    with loading(checkpoint.name, needs="peft"):
        return adapter.applied_to(module)


def build(checkpoint: Checkpoint, *, bare: bool = False) -> tuple[Any, list[str]]:
    """The module, without a task head if ``bare``, and the names of the weights that its files lack."""
    if not checkpoint.config.get("model_type"):
        raise InputError(f"cannot load {checkpoint.name}: no config.json gives its model_type")
    # Only plain values reach transformers, and no path: it cannot be sent to fetch or import anything.
    # Nor does the configuration's dtype, to which it would round the weights.
    plain = {
        name: copy.deepcopy(value)
        for name, value in checkpoint.config.items()
        if not name.startswith("_") and not name.endswith(("_implementation", "auto_map", "dtype"))
    }
    with loading(f"{checkpoint.name}, of type {plain['model_type']!r:.80}") as transformers:
        config = transformers.AutoConfig.for_model(**plain)
        # An adapter names a task, and so one of the library's tables from configurations to classes.
        name = "MODEL_MAPPING" if bare or not config.architectures else config.architectures[0]
        kind: Any = getattr(transformers, name)
        kind = kind[type(config)] if name.endswith("_MAPPING") else kind
        if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
            raise TypeError(f"{name!r} is not a model of transformers")
        state = {name: stored.load() for name, stored in checkpoint.tensors.items()}
        precision = reduce(torch.promote_types, {x.dtype for x in state.values() if x.is_floating_point()})
        options = {"attn_implementation": "eager", "torch_dtype": precision, "output_loading_info": True}
        module, report = cast(Any, kind).from_pretrained(None, config=config, state_dict=state, **options)
    return module.eval(), sorted(report["missing_keys"])
