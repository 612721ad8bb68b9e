"""The tensors of a recorded module that do not depend on its input, as the weights of steps."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from bounds.core import InputError
from empirical.audits.network.steps import Weight
from empirical.audits.recorded.tape import Value
from empirical.inputs.checkpoints.tensors import PRECISIONS

_ROLES = {"linear1": "up", "linear2": "down", "mlp.c_fc": "up", "mlp.c_proj": "down", "lm_head": "output"}
_ENDING = re.compile(r"(\.base_layer)?\.(weight|bias|weight_orig)$")


@dataclass
class Weights:
    precisions: Mapping[str, torch.dtype]
    """Of the module's own tensors. The copy that was run may be more precise."""
    layer: tuple[int | None, str] = (None, ".")
    """The number of the latest attention, and the start that the names of its layer's tensors share."""
    _vectors: dict[Any, Weight] = field(default_factory=dict)

    def of(self, origin: Value | None, value: Tensor, role: str = "") -> Weight:
        """``value`` is (out, in), or a vector. A ``role`` that starts with a space follows the name."""
        sources = (origin.node.sources if origin else ()) or ("a constant",)
        # Tied tensors have several names.
        tensor = next((name for name in sources if not role and _ENDING.sub("", name) in _ROLES), sources[0])
        if not value.isfinite().all():
            raise InputError(f"tensor {tensor!r} holds NaN or infinite weights: did training diverge?")
        value = value if value.is_floating_point() else value.double()
        # The module's own rounding decides a numerical rank.
        stored = self.precisions.get(tensor)
        if stored in PRECISIONS and torch.equal(value.to(stored).to(value.dtype), value):
            value = value.to(stored)
        name, (number, prefix) = _ENDING.sub("", tensor), self.layer
        layer, name = number if name.startswith(prefix) else None, name.removeprefix(prefix)
        role = role if role[:1].strip() else _ROLES.get(name, name) + role
        weight = Weight(role, layer, tensor, tuple(value.shape), lambda: value)
        if value.ndim > 1:
            return weight
        # A norm that is applied to one input three times, for q, k and v, then gives equal steps.
        return self._vectors.setdefault((tensor, role, layer, *value.tolist()), weight)

    def start_layer(self, query: Weight) -> None:
        """Its tensors share the query matrix's name up to a number, or else up to the attention's name."""
        name = _ENDING.sub("", query.tensor or "")
        numbered = re.match(r"(.*?\.)?\d+\.", name)
        self.layer = query.layer, numbered[0] if numbered else ".".join(name.split(".")[:-2]) + "."
