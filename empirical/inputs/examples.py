"""The training set, read once and held as tensors whose first axis counts independent examples."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    default_collate,
)

from bounds.core.errors import InputError
from empirical.inputs.unfused import unfused_attention


@dataclass(frozen=True)
class Examples:
    """The model is called as ``model(*inputs, **named_inputs)``."""

    inputs: tuple[Tensor, ...]
    named_inputs: Mapping[str, Tensor]
    targets: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Examples":
        named = {name: change(tensor) for name, tensor in self.named_inputs.items()}
        return Examples(tuple(map(change, self.inputs)), named, change(self.targets))

    def __getitem__(self, rows: slice | Tensor) -> "Examples":
        return self._map(lambda tensor: tensor[rows])

    def shuffled(self, seed: int = 0) -> "Examples":
        return self[torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))]

    def digests(self) -> NDArray[np.bytes_]:
        """A hash of each example's content, which is the same wherever its row lies."""
        named = (self.named_inputs[name] for name in sorted(self.named_inputs))
        return np.array(row_digests([*self.inputs, *named, self.targets]))

    def batches(self, size: int) -> Iterator["Examples"]:
        """Batches of about ``size``. None is left with one example, which some models would squeeze away."""
        count = max(1, min(-(-len(self) // size), len(self) // min(2, size)))
        for index in range(count):
            yield self[index * len(self) // count : (index + 1) * len(self) // count]

    def copied_to(self, model: nn.Module) -> "Examples":
        """A copy on the model's device, since a model or a loss that works in place would alter the data."""
        device = next(chain(model.parameters(), model.buffers(), [self.targets])).device
        return self._map(lambda tensor: tensor.to(device, copy=True))

    @torch.no_grad()
    @unfused_attention()
    def run(self, model: nn.Module) -> tuple[Any, Tensor]:
        """The model's outputs and the targets, on the model's device."""
        here = self.copied_to(model)
        return model(*here.inputs, **here.named_inputs), here.targets


def row_digests(parts: Iterable[Tensor]) -> list[bytes]:
    """A hash of each row of these tensors, set side by side."""
    flat = [(part.cpu().flatten().clone(memory_format=torch.contiguous_format), len(part)) for part in parts]
    tables = [values.view(torch.uint8).reshape(rows, -1).numpy() for values, rows in flat]
    return [hashlib.sha256(b"".join(row)).digest() for row in zip(*tables, strict=True)]


def read_examples(data: Any, precision: torch.dtype | None = None) -> Examples:
    """Examples from ``(inputs, targets)``, a Dataset of such pairs, or a DataLoader over one.

    Inputs that are numpy arrays of floats are cast to ``precision``, since numpy's default is not torch's.
    """
    if isinstance(data, Examples):
        return data
    parts = _collated(data) if isinstance(data, Dataset | DataLoader) else data
    if not isinstance(parts, tuple | list) or len(parts) < 2:
        raise InputError("data must be (inputs, targets), a Dataset of such pairs, or a DataLoader over one")
    *inputs, targets = parts
    if len(inputs) == 1 and isinstance(inputs[0], tuple | list):
        inputs = list(inputs[0])
    named = inputs.pop() if inputs and isinstance(inputs[-1], Mapping) else {}
    examples = Examples(
        tuple(_tensor(part, "inputs", precision) for part in inputs),
        {name: _tensor(part, "inputs", precision) for name, part in named.items()},
        _tensor(targets, "targets"),
    )
    for part in (*examples.inputs, *examples.named_inputs.values()):
        if len(part) != len(examples):
            raise InputError(
                f"there are {len(part)} inputs and {len(examples)} targets: examples go along the first axis"
            )
    if examples.targets.isnan().any():
        raise InputError("the targets hold NaN")
    return examples


def precision_of(model: nn.Module) -> torch.dtype | None:
    return next((weights.dtype for weights in model.parameters() if weights.is_floating_point()), None)


def _tensor(part: Any, role: str, precision: torch.dtype | None = None) -> Tensor:
    if isinstance(part, pd.DataFrame | pd.Series):
        part = part.to_numpy()
    if not isinstance(part, Tensor | np.ndarray):
        raise InputError(f"the {role} must be tensors or numpy arrays, not {type(part).__name__}")
    if isinstance(part, np.ndarray) and part.dtype.kind not in "biuf":
        raise InputError(f"the {role} must be numbers, not {part.dtype}")
    tensor = part.detach() if isinstance(part, Tensor) else torch.from_numpy(part.copy())
    if tensor.ndim == 0 or tensor.numel() == 0:
        raise InputError(f"the {role} hold no examples")
    return tensor.to(precision) if isinstance(part, np.ndarray) and tensor.is_floating_point() else tensor


def _visited_by(loader: DataLoader[Any]) -> Any:
    sampler: Any = getattr(loader.batch_sampler, "sampler", None)
    if type(sampler) is SubsetRandomSampler:
        return Subset(loader.dataset, [int(index) for index in sampler.indices])
    is_plain = type(sampler) in (SequentialSampler, RandomSampler)
    if not is_plain or getattr(sampler, "replacement", False) or len(sampler) != len(loader.dataset):  # type: ignore[arg-type]
        raise InputError("this DataLoader may repeat or skip examples: pass a Dataset of those to use")
    return loader.dataset


def _collated(data: Any) -> Any:
    collate: Callable[[Any], Any] = default_collate
    if isinstance(data, DataLoader):
        data, collate = _visited_by(data), data.collate_fn
    if isinstance(data, IterableDataset) or not hasattr(data, "__len__"):
        raise InputError("a certificate needs a fixed training set, and this Dataset is a stream")
    if type(data) is TensorDataset and collate is default_collate:
        return data.tensors
    if len(data) == 0:
        raise InputError("the Dataset holds no examples")
    return collate([data[index] for index in range(len(data))])
