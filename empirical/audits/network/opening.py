"""Load a module, file or hub name. Return its steps, and the real model to check them against."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import nn

from bounds.core import InputError
from empirical.audits.network import real_model
from empirical.audits.network.samples import suits_a_layout
from empirical.audits.recorded.reading import read_module
from empirical.audits.saved.configuration import model_type
from empirical.audits.saved.layout import chosen_layouts
from empirical.audits.saved.network import Network, assemble
from empirical.inputs.checkpoints.adapters import open_saved, without_peft_wrapper
from empirical.inputs.checkpoints.pretrained import load_pretrained
from empirical.inputs.checkpoints.tensors import WRAPPERS, Checkpoint, from_state_dict, in_memory
from empirical.inputs.examples import Examples
from empirical.inputs.models import evaluation_copy

_LIBRARIES = {"torch", "transformers", "peft", "empirical"}
_OWN_CODE = "the configuration names code of its own (auto_map), which was not read"
_USUAL_PARTS = """
    Linear NonDynamicallyQuantizableLinear Embedding Conv2d LayerNorm RMSNorm MultiheadAttention Dropout
    Identity ReLU GELU SiLU Tanh TransformerEncoder TransformerEncoderLayer Sequential ModuleList
    ModuleDict ParameterList ParameterDict PixelShuffle CrossEntropyLoss
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Model:
    checkpoint: Checkpoint
    network: Network
    real: real_model.Forward | str
    """The real model's forward pass, or why there is none."""
    module: nn.Module | None = None
    """The live module, if it is one."""
    doubts: tuple[str, ...] = ()

    @property
    def stock(self) -> bool:
        return self.module is None or _is_stock(self.module)


def _is_stock(module: nn.Module) -> bool:
    """Whether it is as its library builds it: with no class, hook, method or unusual layer of the user's."""
    for part in module.modules():
        held = [*vars(part).values(), *part._forward_hooks.values(), *part._forward_pre_hooks.values()]
        code = [getattr(value, "func", value) for value in (type(part), *held) if callable(value)]
        homes = [str(getattr(each, "__module__", "") or "torch").partition(".")[0] for each in code]
        unusual = homes[0] == "torch" and type(part).__name__ not in _USUAL_PARTS
        if unusual or getattr(part, "max_norm", None) or not _LIBRARIES.issuperset(homes):
            return False
    return True


def open_model(
    model: Any,
    batches: Sequence[Examples] = (),
    *,
    layout: Any = None,
    settings: Mapping[str, Any] | None = None,
    member: int | None = None,
    N: int | None = None,
) -> Model:
    """Read a model by a layout, or by recording it on ``batches`` at lengths up to ``N``."""
    layouts, given = None if layout is None else chosen_layouts(layout), settings or {}
    if hasattr(model, "audit_layout") and layout is None:
        return _member_of_a_stack(model, member, given)
    if member is not None:
        raise InputError("member= chooses from a stack of this package's own models, which this is not")
    if isinstance(model, nn.Module):
        return _live(model, batches, layouts, given, N)
    if not isinstance(model, Mapping | str | os.PathLike):
        raise InputError(f"a model is a name, a path, a module or a state dict, not {type(model).__name__}")
    checkpoint, adapter = (from_state_dict(model), None) if isinstance(model, Mapping) else open_saved(model)
    config = checkpoint.config
    doubts = (_OWN_CODE,) if config.get("auto_map") else ()
    has_a_layout = not config.get("model_type") or (model_type(config) and all(map(suits_a_layout, batches)))
    if not adapter and (layouts or has_a_layout):
        network = assemble(checkpoint, layouts, given)
        return Model(checkpoint, network, real_model.saved_forward(checkpoint, network), doubts=doubts)
    live = _live(load_pretrained(checkpoint, adapter), batches, layouts, given, N)
    named = replace(live.checkpoint, name=checkpoint.name, fetch=checkpoint.fetch)
    return replace(live, checkpoint=named, doubts=doubts)


def _live(
    given: nn.Module, batches: Sequence[Examples], layouts: Any, settings: Mapping[str, Any], N: int | None
) -> Model:
    """A layout serves where the user asks for one, and for a library's own code. Any other is recorded."""
    module = _without_wrappers(without_peft_wrapper(_without_wrappers(given)))
    config = real_model.live_config(module)
    known = model_type(config) and _is_stock(module)
    library = (known or isinstance(module, nn.TransformerEncoder)) and all(map(suits_a_layout, batches))
    if layouts or settings.keys() - {"H"} or library or type(module).forward is nn.Module.forward:
        checkpoint = real_model.from_module(module)
        network = assemble(checkpoint, layouts, settings)
        return Model(checkpoint, network, real_model.live_forward(module, network), module)
    # An adapter beside an output matrix that is written by hand would be read as a second attention.
    by_hand = not any(isinstance(part, nn.MultiheadAttention) for part in module.modules())
    merged = (
        _without_wrappers(without_peft_wrapper(_without_wrappers(given), merge=True)) if by_hand else module
    )
    # nanoGPT and its kin are read with all their positions, as their files are.
    return Model(*read_module(merged, module, batches, N or config.get("block_size")), module)


def _without_wrappers(module: nn.Module) -> nn.Module:
    """The module inside torch's own wrappers, such as DataParallel and torch.compile."""
    inner = [child for name, child in module.named_children() if name in WRAPPERS]
    return _without_wrappers(inner[0]) if inner and type(module).__module__.startswith("torch.") else module


def _member_of_a_stack(module: Any, member: int | None, given: Mapping[str, Any]) -> Model:
    """This package's models multiply their weights out, and stack many models, so they describe themselves.

    ``audit_layout(member)`` returns the ``tensors`` by name, the ``layer`` and ``final`` steps of a layout,
    and any settings. ``audit_forward(batch, member)`` is the pass that the rebuilt one is checked against.
    """
    members, name = getattr(module, "members", 1), type(module).__name__
    member = 0 if member is None and members == 1 else member
    if not isinstance(member, int) or not 0 <= member < members:
        raise InputError(f"this is a stack of {members} models: choose one with member=0 to {members - 1}")
    copy: Any = evaluation_copy(module, torch.float64, "cpu")
    settings = copy.audit_layout(member)
    steps = {key: settings.pop(key) for key in ("layer", "final")}
    layout = {"name": name, "layer_name": "layers.{layer}", **steps}
    checkpoint = Checkpoint(name, settings, partial(in_memory, settings.pop("tensors")))
    real = real_model.on_a_copy(module, lambda stack, batch: stack.audit_forward(batch.inputs[0], member))
    return Model(checkpoint, assemble(checkpoint, [layout], given), real, module)
