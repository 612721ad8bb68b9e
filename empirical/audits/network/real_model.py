"""Calling the real model, as opposed to the rebuilt one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from empirical.audits.network.network import Forward
from empirical.audits.network.steps import main_input
from empirical.inputs.examples import Examples
from empirical.inputs.models import evaluation_copy, predictions_in

_LIBRARIES = {"torch", "transformers", "peft", "empirical"}
_USUAL_PARTS = """
    Linear NonDynamicallyQuantizableLinear Embedding Conv2d LayerNorm RMSNorm MultiheadAttention Dropout
    Identity ReLU GELU SiLU Tanh TransformerEncoder TransformerEncoderLayer Sequential ModuleList
    ModuleDict ParameterList ParameterDict PixelShuffle CrossEntropyLoss
""".split()  # noqa: SIM905


def is_stock(module: nn.Module) -> bool:
    """Whether it is as its library builds it: with no class, hook, method or unusual layer of the user's."""
    for part in module.modules():
        held = [*vars(part).values(), *part._forward_hooks.values(), *part._forward_pre_hooks.values()]
        code = [getattr(value, "func", value) for value in (type(part), *held) if callable(value)]
        homes = [str(getattr(each, "__module__", "") or "torch").partition(".")[0] for each in code]
        unusual = homes[0] == "torch" and type(part).__name__ not in _USUAL_PARTS
        if unusual or getattr(part, "max_norm", None) or not _LIBRARIES.issuperset(homes):
            return False
    return True


def on_a_copy(module: nn.Module, call: Callable[[Any, Examples], Tensor]) -> Forward:
    """Make ``call`` run on a copy of the module, in float64 unless the module casts to float32 itself."""
    real = cache(lambda precision: evaluation_copy(module, precision, "cpu"))

    def forward(batch: Examples) -> Tensor:
        with suppress(RuntimeError):
            output = call(real(torch.float64), in_precision(batch, torch.float64))
            if not output.isnan().any():
                return output
        return call(real(torch.float32), in_precision(batch, torch.float32))

    return forward


def in_precision(batch: Examples, precision: torch.dtype) -> Examples:
    """A copy on the CPU. Whole numbers of a type too short for ids become long ones."""

    def converted(tensor: Tensor) -> Tensor:
        short = torch.long if tensor.dtype in (torch.int8, torch.int16, torch.uint16) else None
        return tensor.to("cpu", precision if tensor.is_floating_point() else short, copy=True).contiguous()

    return batch.map(converted)


def main_output(outputs: Any) -> Tensor:
    """The logits, or else the first of several outputs, such as a bare model's hidden states."""
    if isinstance(outputs, Mapping) and "logits" not in outputs:
        outputs = list(outputs.values())
    return predictions_in(tuple(outputs) if isinstance(outputs, list) else outputs)


def sequences_first(batch: Examples) -> Examples:
    """Put the main input's tokens first. Torch takes masks with the examples first in either case."""
    main = main_input(batch)
    return batch.map(lambda tensor: tensor.transpose(0, 1).contiguous() if tensor is main else tensor)
