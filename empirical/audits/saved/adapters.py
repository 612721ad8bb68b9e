"""PEFT adapters, merged into the weights that they change: from a folder, or from a live model."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.audits.saved.configuration import model_type
from empirical.audits.saved.files import Fetch, first_line, locate, read_json
from empirical.audits.saved.tensors import (
    Checkpoint,
    Stored,
    from_files,
    has_weights,
    in_memory,
    in_one_file,
)
from empirical.inputs.models import evaluation_copy

_LIVE = "load it with peft, and audit the live model"
_TASKS = {
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
    "QUESTION_ANS": "ForQuestionAnswering",
    "FEATURE_EXTRACTION": "Model",
}
# Read below, or of no effect on the merged weights. Any other key must be unset.
_UNDERSTOOD = """
    peft_type task_type base_model_name_or_path revision auto_mapping r lora_alpha use_rslora
    init_lora_weights fan_in_fan_out bias modules_to_save target_modules exclude_modules layers_to_transform
    layers_pattern inference_mode lora_dropout peft_version megatron_core qalora_group_size
""".split()  # noqa: SIM905
_ON_A_TIED_MATRIX = re.compile(
    r"lora_embedding_|(lm_head|decoder|vocab_projector|wte|word_embeddings|embed_tokens)\.(lora_|weight)"
)
_FACTOR = re.compile(r"(.+)\.lora_(embedding_)?A(\.weight)?")


def from_files_with_adapter(model: Any) -> Checkpoint:
    """As `from_files`, with the adapter that `from_pretrained` would apply if the folder holds one."""
    own, file = from_files(model), locate(model)[1]
    names_other_weights = file is not None and file.stem != "adapter_model"
    if names_other_weights or (path := own.fetch("adapter_config.json")) is None:
        return own
    adapter = read_json(path)
    _require_plain_lora(adapter, own.name)
    base = own if own.config and has_weights(own.fetch) else _base(adapter, own.name)
    stored = {
        name.removeprefix("base_model.model.").replace(".base_layer.", "."): tensor
        for name, tensor in _adapter_file(own).items()
    }
    config = _configured_for_task(base.config, adapter, stored)
    return Checkpoint(
        own.name, config, partial(_merged, base, adapter, stored), _either(own.fetch, base.fetch)
    )


def _require_plain_lora(adapter: Mapping[str, Any], name: str) -> None:
    unread = [key for key, value in adapter.items() if value and key not in _UNDERSTOOD]
    if adapter.get("peft_type") != "LORA":
        unread = ["peft_type"]
    elif adapter.get("init_lora_weights", True) not in (True, False, "gaussian", "eva", "orthogonal"):
        # The other ways to start an adapter also change the base weights.
        unread = ["init_lora_weights"]
    if unread:
        setting = f"{unread[0]} = {adapter.get(unread[0])!r}"
        raise InputError(f"only plain LoRA is read from files, and {name} has {setting:.80}: {_LIVE}")
    if type(adapter.get("lora_alpha")) not in (int, float):
        raise InputError(f"the adapter_config.json of {name} must give lora_alpha as a number")


def _base(adapter: Mapping[str, Any], name: str) -> Checkpoint:
    base, revision = adapter.get("base_model_name_or_path"), adapter.get("revision")
    if not (base and isinstance(base, str)):
        raise InputError(f"the adapter {name} has no base_model_name_or_path, and no base weights beside it")
    try:
        found = from_files(f"{base}@{revision}" if revision else base)
    except InputError as error:
        raise InputError(f"the base model of the adapter {name} cannot be read: {error}") from error
    if found.fetch("adapter_config.json"):
        raise InputError(f"the base model of the adapter {name} has an adapter of its own: {_LIVE}")
    return found


def _adapter_file(own: Checkpoint) -> dict[str, Stored]:
    if path := own.fetch("adapter_model.safetensors") or own.fetch("adapter_model.bin"):
        return in_one_file(path)
    raise InputError(f"{own.name} has an adapter_config.json, but no adapter_model.safetensors")


def _either(first: Fetch, second: Fetch) -> Fetch:
    return lambda name: first(name) or second(name)


def _configured_for_task(
    config: dict[str, Any], adapter: Mapping[str, Any], stored: Mapping[str, Stored]
) -> dict[str, Any]:
    """The base model may have been saved for another task, with another number of labels."""
    config, known, mapping = dict(config), model_type(config), adapter.get("auto_mapping")
    if isinstance(mapping, dict) and mapping.get("base_model_class"):
        config["architectures"] = [mapping["base_model_class"]]
    elif known and adapter.get("task_type") == "CAUSAL_LM":
        task = "LMHeadModel" if known.class_prefix in ("GPT2", "Bert") else "ForCausalLM"
        config["architectures"] = [known.class_prefix + task]
    elif known and (task := _TASKS.get(str(adapter.get("task_type")), "")):
        config["architectures"] = [known.class_prefix + task]
    for name in stored.keys() & {"classifier.weight", "classifier.out_proj.weight", "score.weight"}:
        config = {key: value for key, value in config.items() if key not in ("id2label", "label2id")}
        config["num_labels"] = stored[name].shape[0]
    tied = config.get("tie_word_embeddings", config.get("model_type") not in ("llama", "mistral", "qwen2"))
    if tied and any(map(_ON_A_TIED_MATRIX.search, stored)):
        raise InputError(f"the adapter changes one of two tied matrices: {_LIVE}")
    return config


def _merged(base: Checkpoint, adapter: Mapping[str, Any], stored: Mapping[str, Stored]) -> dict[str, Stored]:
    tensors = dict(base.tensors)

    def in_base(name: str) -> str | None:
        """A base model's file may have, or lack, the prefix that its task class adds."""
        prefixes = dict.fromkeys(key.partition(".")[0] for key in base.tensors)
        names = [name, name.partition(".")[2], *(f"{prefix}.{name}" for prefix in prefixes)]
        return next((candidate for candidate in names if candidate in base.tensors), None)

    for name, tensor in stored.items():
        if ".lora_" not in name:
            tensors[in_base(name) or name] = tensor
    for name, down in stored.items():
        if not (match := _FACTOR.fullmatch(name)):
            if ".lora_" in name and re.sub(r"(lora_(embedding_)?)B", r"\1A", name) not in stored.keys() - {
                name
            }:
                raise InputError(f"the adapter's tensor {name!r} is not one of two LoRA factors: {_LIVE}")
            continue
        target, up = (
            in_base(f"{match[1]}.weight"),
            stored.get(f"{match[1]}.lora_{match[2] or ''}B{match[3] or ''}"),
        )
        if target is None or up is None:
            raise InputError(
                f"the adapter's tensor {name!r} has no second factor, or no base weight: {_LIVE}"
            )
        # Embeddings and GPT-2's own layers are stored as (in, out). peft goes by the layer, not by its flag.
        gpt2_layer = base.config.get("model_type") == "gpt2" and re.search(r"\.c_\w+$", match[1])
        flipped, whole = bool(match[2] or gpt2_layer), tensors[target]
        rank = down.shape[0] if down.shape else 0
        rows, columns = (whole.shape[::-1] if flipped else whole.shape) if len(whole.shape) == 2 else (0, 0)
        if not rank or (up.shape, down.shape) != ((rows, rank), (rank, columns)):
            raise InputError(f"the adapter's tensor {name!r} does not fit {target!r}, of shape {whole.shape}")
        scale = adapter["lora_alpha"] / (math.sqrt(rank) if adapter.get("use_rslora") else rank)
        tensors[target] = Stored(whole.shape, partial(_sum, whole, up, down, scale, flipped), (whole, rank))
    return tensors


def _sum(whole: Stored, up: Stored, down: Stored, scale: float, flipped: bool) -> Tensor:
    """In float64, because rounding to the stored precision would lose a small change, and its low rank."""
    change = scale * up.load().double() @ down.load().double()
    return whole.load().double() + (change.T if flipped else change)


def without_peft_wrapper(module: Any) -> nn.Module:
    """The model inside a ``PeftModel``. Its adapted layers stay in it."""
    if not hasattr(type(module), "get_base_model"):
        return module
    if module.active_peft_config.is_prompt_learning:
        raise InputError(
            "prompt and prefix tuning are not supported: the adapter must merge into the weights"
        )
    layers = [layer for _, layer in _adapted_layers(module, "")]
    on_attention = any(
        isinstance(getattr(layer, "base_layer", None), nn.MultiheadAttention) for layer in layers
    )
    if on_attention and not any(layer.disable_adapters for layer in layers):
        # Such a layer swaps its parameters as it runs, which cannot be read or traced.
        merging: Any = evaluation_copy(module, next(module.parameters()).dtype, "cpu")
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
        if hasattr(type(child), "get_base_layer") or "original_module" in dict(child.named_children()):
            yield f"{prefix}{name}.", child
        else:
            yield from _adapted_layers(child, f"{prefix}{name}.")


def _tensors_of(layer: Any) -> dict[str, Stored]:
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
