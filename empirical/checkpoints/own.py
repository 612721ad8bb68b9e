"""This package's own Transformers, as tensors under a layout. Of a stack, one member is read."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.checkpoints.families import Layout
from empirical.checkpoints.reference import Forward, working_copy
from empirical.checkpoints.tensors import Checkpoint, in_memory
from empirical.models.constrained import ConstrainedTransformer
from empirical.models.qstr_attention import PaperTransformer, TheoryTransformer

_RELU_READOUT = [
    {"step": "linear", "tensor": "hidden", "role": "up"},
    {"step": "activation", "name": "relu"},
    {"step": "linear", "tensor": "readout", "role": "output"},
]


@dataclass(frozen=True)
class OwnModel:
    checkpoint: Checkpoint
    layout: Layout
    forward: Forward


def own_model(module: nn.Module, member: int | None) -> OwnModel | None:
    """None for a module that is not one of ours."""
    if isinstance(module, ConstrainedTransformer):
        return _constrained(module)
    if not isinstance(module, TheoryTransformer | PaperTransformer):
        return None
    members = len(module.readout.weight)
    if member is None and members == 1:
        member = 0
    if member not in range(members):
        raise InputError(f"this is a stack of {members} models: choose one with member=0 to {members - 1}")
    state = {name: stacked[member] for name, stacked in module.state_dict().items()}

    def forward(batch: Tensor) -> Tensor:
        return working_copy(module)(batch.expand(members, *batch.shape).contiguous())[member, ..., None]

    describe = _theory if isinstance(module, TheoryTransformer) else _paper
    return OwnModel(*describe(type(module).__name__, state), forward)


def _described(
    name: str, state: dict[str, Tensor], config: dict[str, Any], layer: list[dict], final: list[dict]
) -> tuple[Checkpoint, Layout]:
    layout = {"name": name, "layer_name": "layers.{layer}", "layer": layer, "final": final}
    return Checkpoint(name, config, partial(in_memory, state)), layout


def _constrained(module: ConstrainedTransformer) -> OwnModel:
    """The Q_h, one above another, meet raw keys. The V_h, side by side, act on the heads' averages."""
    spec, stored = module.spec, module.state_dict()
    state = {"w": stored["w"]}
    for layer in (f"layers.{index}" for index in range(spec.L)):
        for role, axis in ("Q", 0), ("V", 1):
            state[f"{layer}.{role}"] = torch.cat([stored[f"{layer}.{role}.{h}"] for h in range(spec.H)], axis)
        if spec.B_C is not None:
            state[f"{layer}.C"] = stored[f"{layer}.C"]
    projection = [{"step": "projection", "radius": 1}] * spec.project
    steps = [
        {"step": "attention", "q": "Q", "o": "V"},
        *projection,
        {"step": "activation", "name": spec.activation},
        *[{"step": "linear", "tensor": "C"}] * (spec.B_C is not None),
        *projection,
    ]
    final = [{"step": "linear", "tensor": "w", "role": "output"}, {"step": "projection", "radius": spec.clip}]
    described = _described(type(module).__name__, state, {"H": spec.H, "logit_scale": 1.0}, steps, final)
    return OwnModel(*described, lambda batch: working_copy(module)(batch)[:, None, None])


def _theory(name: str, state: dict[str, Tensor]) -> tuple[Checkpoint, Layout]:
    forms = state.pop("attention")
    state["layers.0.attention"] = forms.mT.flatten(0, 1)
    attention = {"step": "attention", "q": "attention"}
    return _described(name, state, {"H": len(forms), "logit_scale": 1.0}, [attention], _RELU_READOUT)


def _paper(name: str, state: dict[str, Tensor]) -> tuple[Checkpoint, Layout]:
    H = len(state["query"])
    for part in "query", "key", "value", "output":
        state[f"layers.0.{part}"] = state.pop(part).flatten(0, -2)
        if f"{part}_bias" in state:
            state[f"layers.0.{part}_bias"] = state.pop(f"{part}_bias").flatten()
    attention = {"step": "attention", "q": "query", "k": "key", "v": "value", "o": "output"}
    return _described(name, state, {"H": H}, [attention], _RELU_READOUT)
