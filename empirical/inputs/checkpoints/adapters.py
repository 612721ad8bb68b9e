"""PEFT adapters. `peft` itself loads them, and merges them into the weights that they change."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.inputs.checkpoints.files import first_line, locate, read_json
from empirical.inputs.checkpoints.tensors import (
    Checkpoint,
    Stored,
    from_files,
    in_memory,
    in_one_file,
    weights_file,
)
from empirical.inputs.models import evaluation_copy

_TASKS = {
    "CAUSAL_LM": "MODEL_FOR_CAUSAL_LM_MAPPING",
    "SEQ_CLS": "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING",
    "TOKEN_CLS": "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING",
    "QUESTION_ANS": "MODEL_FOR_QUESTION_ANSWERING_MAPPING",
    "FEATURE_EXTRACTION": "MODEL_MAPPING",
}


@dataclass(frozen=True)
class Adapter:
    """An adapter's files."""

    config: dict[str, Any]
    folder: Path
    shapes: dict[str, tuple[int, ...]]
    """Of its tensors, by their names in the base model."""

    def applied_to(self, module: nn.Module) -> nn.Module:
        import peft

        if self.config.get("megatron_config"):
            raise InputError("its megatron_config names code to import, which is never run")
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")
            return peft.PeftModel.from_pretrained(module, self.folder, torch_device="cpu").eval()


def open_saved(model: str | os.PathLike[str]) -> tuple[Checkpoint, Adapter | None]:
    """A saved model. Where `from_pretrained` would apply an adapter, it is that adapter and its base."""
    own, file = from_files(model), locate(model)[1]
    path = own.fetch("adapter_config.json") if file is None or file.stem == "adapter_model" else None
    if path is None:
        return own, None
    config = read_json(path)
    weights = own.fetch("adapter_model.safetensors") or own.fetch("adapter_model.bin")
    if weights is None:
        raise InputError(f"{own.name} has an adapter_config.json, but no adapter_model.safetensors")
    shapes = {name.removeprefix("base_model.model."): x.shape for name, x in in_one_file(weights).items()}
    base = own if own.config and weights_file(own.fetch) else _base(config, own.name)
    # The base model may have been saved for another task, with another number of labels.
    changed = dict(base.config)
    for name in shapes.keys() & {"classifier.weight", "classifier.out_proj.weight", "score.weight"}:
        changed = {key: value for key, value in changed.items() if key not in ("id2label", "label2id")}
        changed["num_labels"] = shapes[name][0]
    mapping, task = config.get("auto_mapping"), _TASKS.get(str(config.get("task_type")))
    if isinstance(mapping, dict) and mapping.get("base_model_class"):
        changed["architectures"] = [mapping["base_model_class"]]
    elif task:
        changed["architectures"] = [task]
    both = replace(
        base, name=own.name, config=changed, fetch=lambda name: own.fetch(name) or base.fetch(name)
    )
    return both, Adapter(config, path.parent, shapes)


def _base(config: dict[str, Any], name: str) -> Checkpoint:
    base, revision = config.get("base_model_name_or_path"), config.get("revision")
    if not (base and isinstance(base, str)):
        raise InputError(f"the adapter {name} has no base_model_name_or_path, and no base weights beside it")
    try:
        found = from_files(f"{base}@{revision}" if revision else base)
    except InputError as error:
        raise InputError(f"the base model of the adapter {name} cannot be read: {error}") from error
    if found.fetch("adapter_config.json"):
        raise InputError(
            f"the base model of the adapter {name} has an adapter of its own: pass the live model"
        )
    return found


def without_peft_wrapper(module: Any, *, merge: bool = False) -> nn.Module:
    """The model inside a ``PeftModel``. Its adapted layers stay in it, unless ``merge`` asks for a copy."""
    if not hasattr(type(module), "get_base_model"):
        return module
    if module.active_peft_config.is_prompt_learning:
        raise InputError(
            "prompt and prefix tuning are not supported: the adapter must merge into the weights"
        )
    layers = [layer for _, layer in _adapted_layers(module, "")]
    # An adapted nn.MultiheadAttention swaps its parameters as it runs, which cannot be read or recorded.
    merge = merge or any(
        isinstance(getattr(layer, "base_layer", None), nn.MultiheadAttention) for layer in layers
    )
    if merge and not any(layer.disable_adapters for layer in layers):
        precision = torch.promote_types(next(module.parameters()).dtype, torch.float32)
        merging: Any = evaluation_copy(module, precision, "cpu")
        return merging.merge_and_unload()
    return module.get_base_model()


def live_tensors(module: nn.Module) -> dict[str, Stored]:
    """A module's state dict, with each adapted layer in the place of the layer that it wraps."""
    tensors = in_memory(module.state_dict())
    for name, layer in _adapted_layers(module, ""):
        tensors = {key: stored for key, stored in tensors.items() if not key.startswith(name)}
        tensors |= {name + key: stored for key, stored in _tensors_of(layer).items()}
    return tensors


def _adapted_layers(module: nn.Module, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, child in module.named_children():
        if (
            hasattr(type(child), "get_base_layer")
            or {"original_module", "token_adapter"} & child._modules.keys()
        ):
            yield f"{prefix}{name}.", child
        else:
            yield from _adapted_layers(child, f"{prefix}{name}.")


def _tensors_of(layer: Any) -> dict[str, Stored]:
    layer = getattr(layer, "token_adapter", layer)
    active = [] if layer.disable_adapters else layer.active_adapters
    if not hasattr(type(layer), "get_base_layer"):
        copies = getattr(layer, "modules_to_save", {})
        return live_tensors(next((copies[name] for name in active if name in copies), layer.original_module))
    base = in_memory(layer.get_base_layer().state_dict())
    if layer.merged or not active:
        return base
    plain_lora = type(layer).__module__ == "peft.tuners.lora.layer" and not (
        any(layer.use_dora.values()) or getattr(layer, "lora_variant", None)
    )
    rank = sum(layer.r.get(name, 0) for name in active) if plain_lora else 0
    return {
        key: Stored(stored.shape, partial(_after_merging, layer, key), (stored, rank) if rank else None)
        for key, stored in base.items()
    }


def _after_merging(layer: Any, key: str) -> Tensor:
    copy: Any = evaluation_copy(layer, torch.float64, "cpu")
    try:
        with torch.no_grad():
            copy.merge()
    except Exception as error:
        raise InputError(f"the adapter cannot be merged into the weights: {first_line(error)}") from error
    return copy.get_base_layer().state_dict()[key]
