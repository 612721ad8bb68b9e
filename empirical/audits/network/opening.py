"""Whatever a user calls a model, opened as a network beside the real thing."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from torch import nn

from bounds.core import InputError
from empirical.audits.network.real_model import (
    Forward,
    from_module,
    live_config,
    live_forward,
    saved_forward,
)
from empirical.audits.recorded.examples import examples
from empirical.audits.recorded.reading import read_module, takes_one_input
from empirical.audits.saved.adapters import from_files_with_adapter, without_peft_wrapper
from empirical.audits.saved.layout import chosen_layouts
from empirical.audits.saved.network import Network, UnknownFamily, assemble
from empirical.audits.saved.self_described import described
from empirical.audits.saved.tensors import WRAPPERS, Checkpoint, from_state_dict

_LIBRARIES = ("torch.", "transformers.", "peft.", "empirical.")


@dataclass(frozen=True)
class Model:
    checkpoint: Checkpoint
    network: Network
    real: Forward | str
    """The real model's forward pass, or why there is none."""
    module: nn.Module | None = None
    """The live module, if it is one."""

    @property
    def stock(self) -> bool:
        """Whether all of its code is a library's, with no hook or method of the user's."""
        parts = [] if self.module is None else self.module.modules()
        return all(
            type(part).__module__.startswith(_LIBRARIES)
            and not (part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part))
            for part in parts
        )


def open_model(
    model: Any,
    layout: Any,
    settings: Mapping[str, Any],
    member: int | None,
    inputs: Any = None,
    N: int | None = None,
) -> Model:
    """No weights are read from files yet. ``inputs`` and ``N`` say what a module is traced on."""
    if isinstance(model, nn.Module) and layout is None and (own := described(model, member)):
        return Model(own.checkpoint, assemble(own.checkpoint, [own.layout], settings), own.forward, model)
    if member is not None:
        raise InputError("member= chooses from a stack of this package's own models, which this is not")
    if isinstance(model, nn.Module):
        return _live(
            without_wrappers(without_peft_wrapper(without_wrappers(model))), layout, settings, inputs, N
        )
    if isinstance(model, Mapping):
        checkpoint = from_state_dict(model)
    elif isinstance(model, str | os.PathLike):
        checkpoint = from_files_with_adapter(model)
    else:
        raise InputError(
            f"a model is a name, a path, a torch module or a state dict, not {type(model).__name__}"
        )
    network = assemble(checkpoint, None if layout is None else chosen_layouts(layout), settings)
    return Model(checkpoint, network, saved_forward(checkpoint, network))


def _live(module: nn.Module, layout: Any, settings: Mapping[str, Any], inputs: Any, N: int | None) -> Model:
    if layout is None and _is_users_own(module) and not settings.keys() - {"H"}:
        if not any(isinstance(part, nn.MultiheadAttention) for part in module.modules()):
            # Attention that is written by hand is known only by its tensors' names, as in nanoGPT.
            with suppress(UnknownFamily):
                return _by_layout(module, None, settings)
        return Model(*read_module(module, examples(module, inputs, N)), module)
    return _by_layout(module, layout, settings)


def _is_users_own(module: nn.Module) -> bool:
    library = isinstance(module, nn.TransformerEncoder) or live_config(module).get("model_type")
    return not library and takes_one_input(module)


def _by_layout(module: nn.Module, layout: Any, settings: Mapping[str, Any]) -> Model:
    checkpoint = from_module(module)
    network = assemble(checkpoint, None if layout is None else chosen_layouts(layout), settings)
    return Model(checkpoint, network, live_forward(module, network), module)


def without_wrappers(module: nn.Module) -> nn.Module:
    """The module inside torch's own wrappers, such as DataParallel and torch.compile."""
    children = dict(module.named_children())
    inner = next((children[name] for name in WRAPPERS if name in children), None)
    return (
        module
        if inner is None or not type(module).__module__.startswith("torch.")
        else without_wrappers(inner)
    )
