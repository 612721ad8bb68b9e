"""Modules that describe themselves, as this package's own Transformers do. Of a stack, one member is read.

``audit_layout(member)`` returns the ``tensors`` by name, the ``layer`` and ``final`` steps of a layout, and
any settings. ``audit_forward(batch, member)`` is the pass that the rebuilt one is checked against.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from bounds.core import InputError
from empirical.audits.network.real_model import Forward
from empirical.audits.saved.families import Layout
from empirical.audits.saved.tensors import Checkpoint, in_memory
from empirical.inputs.models import evaluation_copy


@dataclass(frozen=True)
class Described:
    checkpoint: Checkpoint
    layout: Layout
    forward: Forward


def described(module: nn.Module, member: int | None) -> Described | None:
    """None for a module that does not describe itself."""
    if not hasattr(module, "audit_layout"):
        return None
    real: Any = evaluation_copy(module, torch.float64, "cpu")
    chosen, name = _chosen(member, getattr(module, "members", 1)), type(module).__name__
    settings = real.audit_layout(chosen)
    steps = {part: settings.pop(part) for part in ("layer", "final")}
    tensors = partial(in_memory, settings.pop("tensors"))
    layout = {"name": name, "layer_name": "layers.{layer}", **steps}
    return Described(Checkpoint(name, settings, tensors), layout, partial(real.audit_forward, member=chosen))


def _chosen(member: int | None, members: int) -> int:
    if member is None and members == 1:
        return 0
    if not isinstance(member, int) or not 0 <= member < members:
        raise InputError(f"this is a stack of {members} models: choose one with member=0 to {members - 1}")
    return member
