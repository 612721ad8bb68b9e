"""Load a module, file or hub name. Return its steps, and the real model to check them against."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn

from bounds.core import InputError
from empirical.audits.network.network import Network
from empirical.audits.network.real_model import is_stock, on_a_copy
from empirical.audits.network.samples import suits_a_layout
from empirical.audits.recorded.reading import read_module
from empirical.audits.saved.assembly import assemble
from empirical.audits.saved.configuration import model_type
from empirical.audits.saved.layout import chosen_layouts
from empirical.audits.saved.modules import from_module, live_config
from empirical.inputs.checkpoints.adapters import open_saved, without_peft_wrapper
from empirical.inputs.checkpoints.pretrained import load_pretrained
from empirical.inputs.checkpoints.tensors import WRAPPERS, Checkpoint, from_state_dict, in_memory
from empirical.inputs.examples import Examples
from empirical.inputs.models import evaluation_copy

_OWN_CODE = "the configuration names code of its own (auto_map), which was not read"


def open_model(
    model: Any,
    batches: Sequence[Examples] = (),
    *,
    layout: Any = None,
    settings: Mapping[str, Any] | None = None,
    member: int | None = None,
    N: int | None = None,
) -> Network:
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
    has_a_layout = not config.get("model_type") or (model_type(config) and all(map(suits_a_layout, batches)))
    if not adapter and (layouts or has_a_layout):
        network = assemble(checkpoint, layouts, given)
    else:
        live = _live(load_pretrained(checkpoint, adapter), batches, layouts, given, N)
        named = replace(live.checkpoint, name=checkpoint.name, fetch=checkpoint.fetch)
        network = replace(live, checkpoint=named)
    return replace(network, left_out=(_OWN_CODE, *network.left_out)) if config.get("auto_map") else network


def _live(
    given: nn.Module, batches: Sequence[Examples], layouts: Any, settings: Mapping[str, Any], N: int | None
) -> Network:
    """A layout serves where the user asks for one, and for a library's own code. Any other is recorded."""
    module = _unwrapped(given)
    config = live_config(module)
    known = model_type(config) and is_stock(module)
    library = (known or isinstance(module, nn.TransformerEncoder)) and all(map(suits_a_layout, batches))
    if layouts or settings.keys() - {"H"} or library or type(module).forward is nn.Module.forward:
        return assemble(from_module(module), layouts, settings, module)
    # An adapter beside an output matrix that is written by hand would be read as a second attention.
    by_hand = not any(isinstance(part, nn.MultiheadAttention) for part in module.modules())
    recorded = _unwrapped(given, merge=True) if by_hand else module
    # nanoGPT and its kin are read with all their positions, as their files are.
    return read_module(recorded, module, batches, N or config.get("block_size"))


def _unwrapped(module: nn.Module, *, merge: bool = False) -> nn.Module:
    """The module inside the wrappers of `peft`, and torch's own, such as DataParallel and torch.compile."""
    module = without_peft_wrapper(module, merge=merge)
    inner = [child for name, child in module.named_children() if name in WRAPPERS]
    is_wrapper = inner and type(module).__module__.startswith("torch.")
    return _unwrapped(inner[0], merge=merge) if is_wrapper else module


def _member_of_a_stack(module: Any, member: int | None, given: Mapping[str, Any]) -> Network:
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
    real = on_a_copy(module, lambda stack, batch: stack.audit_forward(batch.inputs[0], member))
    return replace(assemble(checkpoint, [layout], given, module), real=real)
