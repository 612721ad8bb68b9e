"""The real model, as opposed to the rebuilt one: a live module, or what `transformers` builds."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.audits.network.measure import weights_of
from empirical.audits.network.steps import walk
from empirical.audits.saved.adapters import live_tensors
from empirical.audits.saved.configuration import model_type
from empirical.audits.saved.network import Network
from empirical.audits.saved.settings import ACTIVATIONS
from empirical.audits.saved.tensors import Checkpoint, unwrapped
from empirical.inputs.models import evaluation_copy

Forward = Callable[[Tensor], Any]
"""The real model on a batch of one sequence."""


def from_module(module: nn.Module) -> Checkpoint:
    """A live module's tensors, which are not copied, and what it shows of its own settings."""
    config = live_config(module)
    parts = list(module.modules())
    layers = [_encoder_config(part) for part in parts if isinstance(part, nn.TransformerEncoderLayer)]
    if layers and not config.get("model_type"):
        if any(layer != layers[0] for layer in layers):
            raise InputError("the encoder layers differ in their heads, activation or order of normalisation")
        config = layers[0]
    norms = [part for part in parts if isinstance(part, nn.LayerNorm | nn.RMSNorm)]
    if not model_type(config) and (epsilons := [norm.eps for norm in norms if norm.eps]):
        # The smallest errs on the safe side of every bound, and the forward check shows if it matters.
        config["norm_eps"] = min(epsilons)
    frequencies = next(
        (buffer for name, buffer in module.named_buffers() if name.endswith(".inv_freq")), None
    )
    return Checkpoint(type(module).__name__, config, partial(live_tensors, module), frequencies=frequencies)


def live_config(module: nn.Module) -> dict[str, Any]:
    """The configuration of the module, or else of the first part that has one."""
    own: Any = next(
        (part.config for part in module.modules() if getattr(part, "config", None) is not None), {}
    )
    config = own.to_dict() if hasattr(own, "to_dict") else _attributes(own)
    return config | {"architectures": _library_class(module)}


def _library_class(module: nn.Module) -> list[str]:
    """The name of the class of `transformers` that the module is or extends, if there is one."""
    names = [
        kind.__name__ for kind in type(module).__mro__ if kind.__module__.startswith("transformers.models.")
    ]
    return [name for name in names[:1] if not name.endswith("PreTrainedModel")]


def _attributes(config: Any) -> dict[str, Any]:
    return dict(config) if isinstance(config, Mapping) else dict(getattr(config, "__dict__", {}))


def _encoder_config(layer: nn.TransformerEncoderLayer) -> dict[str, Any]:
    # The activation may be a function or a module, so it is known by what it computes.
    probe = torch.linspace(-4, 4, 33, dtype=torch.float64)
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


def live_forward(module: nn.Module, network: Network) -> Forward:
    """The part of the module that the network describes."""
    owner = [part for name, part in module.named_modules() if unwrapped(name) == network.owner][-1]

    def forward(batch: Tensor) -> Any:
        real = evaluation_copy(owner, torch.float64, "cpu")
        if isinstance(real, nn.TransformerEncoder):
            call = partial(real, mask=network.attentions[0].hidden(batch.shape[1]))
        else:
            call = partial(_task_output, real, "".join(_library_class(real)))
        if _takes_sequences_first(real, call, batch):
            return _first(call(batch.transpose(0, 1))).transpose(0, -2)
        return call(batch)

    return forward


def _takes_sequences_first(real: nn.Module, call: Forward, batch: Tensor) -> bool:
    """A module with sequence-first layers may transpose its input for them, or leave that to its caller."""
    layers = [part for part in real.modules() if isinstance(part, nn.MultiheadAttention)]
    if not layers or layers[0].batch_first:
        return False
    batch_sizes = []
    noting = layers[0].register_forward_pre_hook(lambda _, inputs: batch_sizes.append(inputs[0].shape[1]))
    with noting, suppress(Exception):
        call(batch)
    return batch_sizes[:1] != [1]


def _first(output: Any) -> Tensor:
    return output if isinstance(output, Tensor) else output[0]


def _task_output(real: Any, class_name: str, batch: Tensor) -> Tensor:
    """The output of a task head, laid out as the rebuilt head gives it: a row for each token that is kept."""
    if class_name.endswith("ForMultipleChoice"):
        return real(batch[:, None])[0]
    output = real(batch)
    if class_name.endswith("ForQuestionAnswering"):
        return torch.stack([output[0], output[1]], dim=2)
    if class_name.endswith("ForMaskedImageModeling"):
        return torch.pixel_unshuffle(output[0], real.config.encoder_stride).flatten(2).mT
    return _first(output)


def saved_forward(checkpoint: Checkpoint, network: Network) -> Forward | str:
    """The saved model as `transformers` builds it from its own classes, or why that cannot be done."""
    if not checkpoint.config.get("model_type"):
        return (
            "the file has no Hugging Face configuration to build the real model from; audit the live module"
        )
    if network.head and not checkpoint.config.get("architectures"):
        return "the configuration has no architectures to build the real model from; audit the live module"
    if find_spec("transformers") is None:
        return "it needs transformers: pip install 'transformer-bounds[hf]'"

    def forward(batch: Tensor) -> Any:
        import transformers

        # Only plain values reach transformers, and no path: it cannot be sent to fetch or import anything.
        # Nor does a dtype, to which it would round the weights.
        plain = {
            name: copy.deepcopy(value)
            for name, value in checkpoint.config.items()
            if not name.startswith("_") and not name.endswith(("_implementation", "auto_map", "dtype"))
        }
        with _quiet(transformers.logging):
            config = transformers.AutoConfig.for_model(**plain)
            built = transformers.MODEL_MAPPING[type(config)]
            if network.head or not model_type(plain):
                built = getattr(transformers, config.architectures[0])
                if not (isinstance(built, type) and issubclass(built, transformers.PreTrainedModel)):
                    raise TypeError(f"{config.architectures[0]!r} is not a model of transformers")
            state = {name: _single_precision(stored.load()) for name, stored in checkpoint.tensors.items()}
            if network.head:
                state = _under_prefix(state, network, built.base_model_prefix)
            real = built.from_pretrained(None, config=config, state_dict=state, attn_implementation="eager")
            return _task_output(real.float().eval(), built.__name__, _single_precision(batch))

    return forward


def _under_prefix(state: dict[str, Tensor], network: Network, prefix: str) -> dict[str, Tensor]:
    """An adapter may add a task head to a bare model's tensors, a mixture that transformers 4 refuses."""
    body = {
        str(weight.tensor).partition(".")[0] for step in walk(network.body) for weight in weights_of(step)
    }
    bare = set() if prefix in body else body | {"pooler"}
    return {f"{prefix}.{name}" if name.partition(".")[0] in bare else name: state[name] for name in state}


def _single_precision(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
