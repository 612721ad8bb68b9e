"""A model's tensors by name, read one at a time. Nothing that a checkpoint holds is ever run."""

import os
import pickle
import re
import warnings
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from bounds.core import InputError
from empirical.inputs.checkpoints.files import Fetch, first_line, locate, read_json

MAX_TENSORS = 100_000
PRECISIONS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
WRAPPERS = ("module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
"""Parts of a name that DataParallel, torch.compile and the like add."""

_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_STATE_KEYS = ("state_dict", "model_state_dict", "model")
_CONFIG_KEYS = ("config", "model_args")
_REMAP_AFTER_BYTES = 2**26


@dataclass(frozen=True)
class Stored:
    """A tensor that has not been read yet."""

    shape: tuple[int, ...]
    load: Callable[[], Tensor]
    adapted: "tuple[Stored, int] | None" = None
    """The tensor to which a LoRA adapter was added, and the adapter's rank."""


@dataclass
class Checkpoint:
    """A model's configuration and tensors. The tensors are not listed, or downloaded, until asked for."""

    name: str
    config: dict[str, Any]
    list_tensors: Callable[[], dict[str, Stored]]
    fetch: Fetch = field(default=lambda name: None)
    frequencies: Tensor | None = None
    """A live model's own rotary frequencies."""

    @cached_property
    def tensors(self) -> dict[str, Stored]:
        """The tensors, under their names without wrappers."""
        listed = self.list_tensors()
        if not 0 < len(listed) <= MAX_TENSORS:
            raise InputError(
                f"{self.name} holds {len(listed):,} tensors; the limits are 1 and {MAX_TENSORS:,}"
            )
        tensors = {unwrapped(name): stored for name, stored in listed.items()}
        if len(tensors) < len(listed):
            raise InputError(
                f"{self.name} holds the same tensors with and without a prefix such as 'module.'"
            )
        return tensors

    def read(self, name: str) -> Tensor:
        """One tensor on the CPU, in the precision in which it is stored."""
        tensor = self.tensors[name].load().detach()
        if tensor.is_meta or tensor.layout != torch.strided:
            raise InputError(f"tensor {name!r} is sparse or on the meta device: load dense weights")
        if tensor.dtype not in PRECISIONS:
            raise InputError(f"tensor {name!r} is stored as {tensor.dtype}: dequantise the model first")
        if tensor.nbytes > tensor.untyped_storage().nbytes():
            raise InputError(
                f"tensor {name!r} claims the shape {tuple(tensor.shape)} but stores fewer entries"
            )
        tensor = tensor.cpu()
        # The extremes are NaN or infinite if any entry is, and need no copy of a large table.
        if not torch.stack(torch.aminmax(tensor)).isfinite().all():
            raise InputError(f"tensor {name!r} holds NaN or infinite weights: did training diverge?")
        return tensor


def unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in WRAPPERS)


def in_memory(state: Mapping[Any, Any], load: Callable[[str], Tensor] | None = None) -> dict[str, Stored]:
    """The tensors of a state dict. ``load`` gives one by its name, if the dict itself should not be kept."""
    names = [name for name, value in state.items() if isinstance(name, str) and isinstance(value, Tensor)]
    load = load or state.__getitem__
    return {name: Stored(tuple(state[name].shape), partial(load, name)) for name in names}


def from_state_dict(saved: Mapping[str, Any]) -> Checkpoint:
    """A state dict, or a training checkpoint that holds one."""
    return Checkpoint("state dict", _saved_config(saved), partial(in_memory, _state_within(saved)))


def from_files(model: str | os.PathLike[str]) -> Checkpoint:
    """A Hugging Face name, a folder, or one weights file."""
    fetch, file = locate(model)
    name = os.fspath(model)
    if file is not None and not file.name.endswith((".safetensors", ".index.json")):
        pickled = _Pickled(file)
        # A config.json belongs to the files that Hugging Face names, not to any .pt in the same folder.
        beside = _config_file(fetch) if file.name in _WEIGHT_FILES else {}
        return Checkpoint(name, beside | pickled.config, pickled.listed, fetch)
    return Checkpoint(name, _config_file(fetch), partial(_listed, name, file, fetch), fetch)


def _config_file(fetch: Fetch) -> dict[str, Any]:
    path = fetch("config.json")
    return read_json(path) if path else {}


def weights_file(fetch: Fetch) -> Path | None:
    return next(filter(None, map(fetch, _WEIGHT_FILES)), None)


def _listed(model: str, file: Path | None, fetch: Fetch) -> dict[str, Stored]:
    path = file or weights_file(fetch)
    if path is None:
        raise InputError(
            f"found no model.safetensors, pytorch_model.bin or index of shards for {model!r}: "
            "name the weights file itself, or check the network"
        )
    if not path.name.endswith(".index.json"):
        return in_one_file(path)
    shard_of = read_json(path).get("weight_map")
    if not isinstance(shard_of, dict) or not all(isinstance(shard, str) for shard in shard_of.values()):
        raise InputError(f"{path} has no weight_map from tensors to files")
    tensors: dict[str, Stored] = {}
    for shard in sorted(set(shard_of.values())):
        if Path(shard).name != shard:
            raise InputError(f"{path.name} names the shard {shard!r}, which is not in the model's own folder")
        if (found := fetch(shard)) is None:
            raise InputError(f"{path.name} names the shard {shard!r}, which is missing")
        tensors |= {
            name: stored for name, stored in in_one_file(found).items() if shard_of.get(name) == shard
        }
    if missing := sorted(shard_of.keys() - tensors.keys()):
        raise InputError(f"{path.name} puts {missing[0]!r} in {shard_of[missing[0]]!r}, which lacks it")
    return tensors


def in_one_file(path: Path) -> dict[str, Stored]:
    if path.suffix != ".safetensors":
        return _Pickled(path).listed()

    def load(name: str) -> Tensor:
        # Opened anew for each tensor, so that the pages of earlier ones are given back.
        with safe_open(path, framework="pt") as file:
            return file.get_tensor(name)

    try:
        with safe_open(path, framework="pt") as file:
            names = file.keys()
            return {
                name: Stored(tuple(file.get_slice(name).get_shape()), partial(load, name)) for name in names
            }
    except (SafetensorError, OSError) as error:
        raise _unreadable(path, error) from error


class _Pickled:
    """A file of `torch.save`. It is mapped, not read, and mapped again now and then to give pages back."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._map()

    def listed(self) -> dict[str, Stored]:
        return in_memory(self.state, self._load)

    def _load(self, name: str) -> Tensor:
        if self.mapped and self.bytes_read > _REMAP_AFTER_BYTES:
            self._map()
        self.bytes_read += self.state[name].numel() * self.state[name].element_size()
        return self.state[name]

    def _map(self) -> None:
        self.mapped, self.bytes_read = zipfile.is_zipfile(self.path), 0
        try:
            with warnings.catch_warnings(action="ignore"):
                saved = torch.load(self.path, map_location="cpu", weights_only=True, mmap=self.mapped)
        except Exception as error:
            # A damaged pickle can raise nearly anything.
            refused = re.search(r"GLOBAL (\S+)", str(error))
            if isinstance(error, pickle.UnpicklingError) and refused:
                raise InputError(
                    f"{self.path} holds Python code or objects ({refused[1][:80]!r}), which are never run: "
                    "save model.state_dict() alone, or use safetensors"
                ) from None
            raise _unreadable(self.path, error) from None
        if not isinstance(saved, Mapping):
            raise InputError(f"{self.path} holds a {type(saved).__name__}, not a state dict")
        self.state, self.config = _state_within(saved), _saved_config(saved)


def _unreadable(path: Path, error: Exception) -> InputError:
    if isinstance(error, PermissionError):
        return InputError(f"cannot read {path}: {first_line(error)}")
    if "TorchScript" in str(error):
        return InputError(f"{path} is TorchScript code, which is never run: save model.state_dict() instead")
    return InputError(f"{path} is truncated, damaged or not a checkpoint: download or save it again")


def _state_within(saved: Mapping[str, Any]) -> Mapping[str, Any]:
    return next((saved[key] for key in _STATE_KEYS if isinstance(saved.get(key), Mapping)), saved)


def _saved_config(saved: Mapping[str, Any]) -> dict[str, Any]:
    """What a training script saved beside the weights. nanoGPT's `model_args` outranks its `config`."""
    parts = [saved[key] for key in _CONFIG_KEYS if isinstance(saved.get(key), Mapping)]
    return {name: value for part in parts for name, value in part.items()}
