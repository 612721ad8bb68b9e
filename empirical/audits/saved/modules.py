"""The module behind a layout's tensors: a live one, or what `transformers` builds from a file."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.audits.network.network import Forward, Network
from empirical.audits.network.real_model import in_precision, main_output, on_a_copy, sequences_first
from empirical.audits.network.steps import ACTIVATIONS
from empirical.audits.saved.configuration import model_type
from empirical.inputs.checkpoints.adapters import live_tensors
from empirical.inputs.checkpoints.pretrained import build
from empirical.inputs.checkpoints.tensors import Checkpoint, unwrapped
from empirical.inputs.examples import Examples


def from_module(module: nn.Module) -> Checkpoint:
    """A live module's tensors, which are not copied, and what it shows of its own settings."""
    config = live_config(module)
    parts = list(module.modules())
    layers = [_encoder_config(part) for part in parts if isinstance(part, nn.TransformerEncoderLayer)]
    if layers and not config.get("model_type"):
        if any(layer != layers[0] for layer in layers):
            raise InputError("the encoder layers differ in their heads, activation or order of normalisation")
        config = layers[0]
    epsilons = [part.eps for part in parts if isinstance(part, nn.LayerNorm | nn.RMSNorm) and part.eps]
    if epsilons and not model_type(config):
        # The smallest errs on the safe side of every bound, and the forward check shows if it matters.
        config["norm_eps"] = min(epsilons)
    frequencies = next((x for name, x in module.named_buffers() if name.endswith(".inv_freq")), None)
    return Checkpoint(type(module).__name__, config, partial(live_tensors, module), frequencies=frequencies)


def live_config(module: nn.Module) -> dict[str, Any]:
    """The configuration of the module, or else of the first part that has one."""
    own: Any = next(filter(None, (getattr(part, "config", None) for part in module.modules())), {})
    config = own.to_dict() if hasattr(own, "to_dict") else getattr(own, "__dict__", None) or own
    return (dict(config) if isinstance(config, Mapping) else {}) | {"architectures": _library_class(module)}


def _library_class(module: nn.Module) -> list[str]:
    """The name of the class of `transformers` that the module is or extends, if there is one."""
    own = [kind for kind in type(module).__mro__ if kind.__module__.startswith("transformers.models.")]
    return [kind.__name__ for kind in own[:1] if not kind.__name__.endswith("PreTrainedModel")]


def _encoder_config(layer: nn.TransformerEncoderLayer) -> dict[str, Any]:
    # The activation may be a function or a module, so it is known by what it computes.
    probe = torch.linspace(-12, 12, 97, dtype=torch.float64).sinh()
    has_weights = isinstance(layer.activation, nn.Module) and any(True for _ in layer.activation.parameters())
    same = (
        name
        for name, function in ACTIVATIONS.items()
        if not has_weights and torch.allclose(layer.activation(probe.clone()), function(probe))
    )
    return {
        "model_type": "torch-pre-norm" if layer.norm_first else "torch-post-norm",
        "H": layer.self_attn.num_heads,
        "activation": next(same, getattr(layer.activation, "__name__", type(layer.activation).__name__)),
    }


def live_forward(module: nn.Module, owner: str, network: Network) -> Forward:
    """The forward pass of the submodule ``owner``, which the network describes."""

    def call(real: nn.Module, batch: Examples) -> Tensor:
        output = partial(_task_output, real)
        if isinstance(real, nn.TransformerEncoder):
            output = partial(_task_output, partial(real, mask=network.attentions[0].offsets(batch)[0, 0] < 0))
        if _takes_sequences_first(real, output, batch):
            return output(sequences_first(batch)).transpose(0, -2)
        return output(batch)

    owners = [part for name, part in module.named_modules() if unwrapped(name) == owner]
    return on_a_copy(owners[-1], call)


def _takes_sequences_first(real: nn.Module, output: Forward, batch: Examples) -> bool:
    """A module with sequence-first layers may transpose its input for them, or leave that to its caller."""
    layers = [part for part in real.modules() if isinstance(part, nn.MultiheadAttention)]
    if not layers or layers[0].batch_first:
        return False
    batch_sizes = []
    noting = layers[0].register_forward_pre_hook(lambda _, inputs: batch_sizes.append(inputs[0].shape[1]))
    with noting, suppress(Exception):
        output(batch[:1])
    return batch_sizes[:1] != [1]


def _task_output(real: Any, batch: Examples) -> Tensor:
    """The output of a task head, laid out as the rebuilt head gives it: a row for each token that is kept."""
    class_name = "".join(_library_class(real))
    if class_name.endswith("ForMultipleChoice"):
        return main_output(batch.map(lambda tensor: tensor[:, None]).call(real))
    outputs = batch.call(real)
    if class_name.endswith("ForQuestionAnswering"):
        return torch.stack([outputs[0], outputs[1]], dim=2)
    if class_name.endswith("ForMaskedImageModeling"):
        return torch.pixel_unshuffle(outputs[0], real.config.encoder_stride).flatten(2).mT
    return main_output(outputs)


def saved_forward(network: Network) -> Forward | str:
    """The saved model as `transformers` builds it, or why that cannot be done."""
    config = network.checkpoint.config
    if not config.get("model_type") or (network.has_head and not config.get("architectures")):
        return "no Hugging Face configuration names the real model's class; audit the live module"
    if find_spec("transformers") is None:
        return "it needs transformers: pip install 'transformer-bounds[hf]'"
    bare = not network.has_head and model_type(config) is not None
    real = cache(lambda: build(network.checkpoint, bare=bare)[0].float())
    return lambda batch: _task_output(real(), in_precision(batch, torch.float32))
