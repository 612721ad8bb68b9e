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
from empirical.models.pod import VALUE_GAIN, PodStack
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
    if isinstance(module, PodStack):
        return _pod(module, _chosen(member, len(module.frequencies)))
    if not isinstance(module, TheoryTransformer | PaperTransformer):
        return None
    members = len(module.attention if isinstance(module, TheoryTransformer) else module.hidden)
    member = _chosen(member, members)
    stored = {name: stacked.chunk(members)[member] for name, stacked in module.state_dict().items()}

    def forward(batch: Tensor) -> Tensor:
        return working_copy(module)(batch.expand(members, *batch.shape).contiguous())[member, ..., None]

    describe = _theory if isinstance(module, TheoryTransformer) else _paper
    return OwnModel(*describe(type(module).__name__, stored), forward)


def _chosen(member: int | None, members: int) -> int:
    if member is None and members == 1:
        return 0
    if not isinstance(member, int) or not 0 <= member < members:
        raise InputError(f"this is a stack of {members} models: choose one with member=0 to {members - 1}")
    return member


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
    projection: list[dict] = [{"step": "projection", "radius": 1}] * spec.project
    steps: list[dict] = [
        {"step": "attention", "q": "Q", "o": "V"},
        *projection,
        {"step": "activation", "name": spec.activation},
        *[{"step": "linear", "tensor": "C"}] * (spec.B_C is not None),
        *projection,
    ]
    final: list[dict] = [
        {"step": "linear", "tensor": "w", "role": "output"},
        {"step": "projection", "radius": spec.clip},
    ]
    described = _described(type(module).__name__, state, {"H": spec.H, "logit_scale": 1.0}, steps, final)
    return OwnModel(*described, lambda batch: working_copy(module)(batch)[:, None, None])


def _theory(name: str, stored: dict[str, Tensor]) -> tuple[Checkpoint, Layout]:
    forms = stored.pop("attention")[0]
    state = {name: tensor[0] for name, tensor in stored.items()} | {"layers.0.q": forms.mT.flatten(0, 1)}
    attention = {"step": "attention", "q": "q"}
    return _described(name, state, {"H": len(forms), "logit_scale": 1.0}, [attention], _RELU_READOUT)


def _paper(name: str, stored: dict[str, Tensor]) -> tuple[Checkpoint, Layout]:
    """Its value, output and hidden matrices are stored as (in, out), and the first axis runs over heads."""
    state = {
        "layers.0.query": stored["query"].flatten(0, 1),
        "layers.0.key": stored["key"].flatten(0, 1),
        "layers.0.value": stored["value"].mT.flatten(0, 1),
        "layers.0.output": stored["output"].flatten(0, 1).T,
        "hidden": stored["hidden"][0].T,
        "readout": stored["readout"][0],
    }
    for matrix in list(state):
        if (bias := stored.get(f"{matrix.removeprefix('layers.0.')}_bias")) is not None:
            state[f"{matrix}.bias"] = bias.flatten()
    attention = {"step": "attention", "q": "query", "k": "key", "v": "value", "o": "output"}
    return _described(name, state, {"H": len(stored["query"])}, [attention], _RELU_READOUT)


def _pod(module: PodStack, member: int) -> OwnModel:
    """The features (sin ωu, cos ωu, u, z) are a sine layer plus a skip. The constant feature is a bias."""
    real = working_copy(module)
    stored = real.state_dict()
    own = {name: stored[name][member] for name in stored.keys() - {"rows", "whitening", "owners"}}
    rows = (stored["rows"] @ stored["whitening"])[stored["owners"] == member]
    rows[-1] *= VALUE_GAIN
    rows[-1, -2] += 1
    pairs, m_h = len(own["frequencies"]), len(rows) // 2
    waves, phases, skip = (
        rows.new_zeros(2 * pairs + 2, 2),
        rows.new_zeros(2 * pairs + 2),
        rows.new_zeros(2 * pairs + 2, 2),
    )
    waves[:-2, 0], phases[pairs:-2], skip[-2:] = own["frequencies"].repeat(2), torch.pi / 2, torch.eye(2)
    state = {"layers.0.waves": waves, "layers.0.waves.bias": phases, "layers.0.skip": skip}
    for role, part in zip("qkv", rows.split([m_h, m_h, 1]), strict=True):
        state[f"layers.0.{role}"], state[f"layers.0.{role}.bias"] = part[:, :-1], part[:, -1]
    state |= {
        "units": own["unit_weights"],
        "units.bias": own["unit_biases"].flatten(),
        "output": VALUE_GAIN * own["unit_outputs"].T,
        "slope": 1 + VALUE_GAIN * own["slope"][None],
        "slope.bias": VALUE_GAIN * own["offset"],
    }

    def linear(tensor: str) -> dict:
        return {"step": "linear", "tensor": tensor}

    def with_skip(first: str, activation: str, *rest: dict, skip: str) -> dict:
        branch = [linear(first), {"step": "activation", "name": activation}, *rest]
        return {"step": "sum", "branches": [branch, [linear(skip)]]}

    def forward(batch: Tensor) -> Tensor:
        tokens = batch.permute(2, 1, 0).repeat(len(stored["frequencies"]), 1, 1, 1)
        return real(tokens)[member, None]

    layer = [with_skip("waves", "sin", skip="skip"), {"step": "attention", "q": "q", "k": "k", "v": "v"}]
    final = [with_skip("units", "tanh", linear("output"), skip="slope")]
    return OwnModel(
        *_described(type(module).__name__, state, {"H": 1, "logit_scale": 1.0}, layer, final), forward
    )
