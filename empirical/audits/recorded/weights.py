"""The tensors of a traced module that do not depend on its input, as the weights of steps."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bounds.core import InputError
from empirical.audits.network.steps import Linear, Weight
from empirical.audits.recorded.graph import Unreadable
from empirical.audits.saved.tensors import Checkpoint, unwrapped

_ROLES = {"linear1": "up", "linear2": "down"}
_ENDINGS = (".weight", ".bias", ".base_layer", ".weight_orig")


@dataclass(frozen=True, eq=False)
class Constant:
    value: Tensor
    sources: tuple[str, ...]
    """The parameters and buffers that it was computed from."""


class Weights:
    """Names each weight, and notes which of the module's tensors were used."""

    def __init__(self, checkpoint: Checkpoint, precision: torch.dtype) -> None:
        self.checkpoint, self.precision = checkpoint, precision
        self.used: set[str] = set()
        self.layers = 0
        self._layer_prefix = "."

    def note(self, constant: Constant) -> list[str]:
        """Mark the stored tensors behind a constant as used, and give their names."""
        names = [name for name in map(unwrapped, constant.sources) if name in self.checkpoint.tensors]
        self.used.update(names)
        return names

    def of(self, constant: Constant, value: Tensor, role: str = "", suffix: str = "") -> Weight:
        """``value`` is the constant as (out, in), or as a vector."""
        stored = [self.checkpoint.tensors[name].load().dtype for name in self.note(constant)]
        tensor = unwrapped(constant.sources[0]) if constant.sources else "a constant"
        if not value.isfinite().all():
            raise InputError(f"tensor {tensor!r} holds NaN or infinite weights: did training diverge?")
        value = value.detach().clone() if value.is_floating_point() else value.double()
        # The working copy may be more precise than the module, whose own rounding decides a numerical rank.
        if stored and stored[0].is_floating_point and torch.equal(value.to(stored[0]).to(value.dtype), value):
            value = value.to(stored[0])
        name = tensor
        for ending in _ENDINGS:
            name = name.removesuffix(ending)
        layer = self.layers - 1 if name.startswith(self._layer_prefix) else None
        name = name.removeprefix(self._layer_prefix)
        role = role or _ROLES.get(name, name) + suffix
        return Weight(role, layer, tensor, tuple(value.shape), lambda: value)

    def vector(self, constant: Constant | None, suffix: str) -> Weight | None:
        return None if constant is None else self.of(constant, constant.value, suffix=suffix)

    def linear(self, weight: Constant, bias: Constant | None) -> Linear:
        if weight.value.ndim != 2:
            raise Unreadable("multiplies by other than one stored matrix")
        return Linear(self.of(weight, weight.value), self.vector(bias, " bias"))

    def attention(
        self, fused: Constant, biases: Constant | None, output: Constant, bias: Constant | None
    ) -> list[Linear]:
        """q, k, v and o. They start the next layer, which holds the tensors that are named beside them."""
        self.layers += 1
        self._layer_prefix = ".".join(unwrapped("".join(fused.sources[:1])).split(".")[:-2]) + "."

        def part(constant: Constant, role: str) -> Weight:
            value = constant.value if role[0] == "o" else constant.value.chunk(3)["qkv".index(role[0])]
            return replace(self.of(constant, value, role), layer=self.layers - 1)

        parts = zip("qkvo", [fused] * 3 + [output], [biases] * 3 + [bias], strict=True)
        return [
            Linear(part(matrix, role), None if shift is None else part(shift, f"{role} bias"))
            for role, matrix, shift in parts
        ]
