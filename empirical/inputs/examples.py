"""A user's data in the one form that every call works on: tensors whose first axis counts examples."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.inputs.models import unfused_attention

IGNORED = -100
"""A target that is not scored, as in torch's cross-entropy. Masked targets are read as this."""


@dataclass(frozen=True)
class Examples:
    """The model is called as ``model(*inputs, **named_inputs)``."""

    inputs: tuple[Tensor, ...]
    named_inputs: Mapping[str, Tensor]
    targets: Tensor
    """Of shape (examples, 0) where the user gave inputs alone."""

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def labelled(self) -> bool:
        return self.targets.numel() > 0

    @property
    def all_inputs(self) -> list[Tensor]:
        return [*self.inputs, *(self.named_inputs[name] for name in sorted(self.named_inputs))]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Examples":
        named = {name: change(tensor) for name, tensor in self.named_inputs.items()}
        return Examples(tuple(map(change, self.inputs)), named, change(self.targets))

    def __getitem__(self, rows: slice | Tensor) -> "Examples":
        return self.map(lambda tensor: tensor[rows])

    def shuffled(self, seed: int = 0) -> "Examples":
        return self.some(len(self), seed)

    def some(self, count: int, seed: int = 0) -> "Examples":
        """The first ``count`` of a shuffle."""
        return self[torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))[:count]]

    def digests(self) -> NDArray[np.bytes_]:
        """A hash of each example's content, which is the same wherever its row lies."""
        return np.array(row_digests([*self.all_inputs, *[self.targets] * self.labelled]))

    def batches(self, size: int) -> Iterator["Examples"]:
        """Batches of about ``size``. None is left with one example, which some models would squeeze away."""
        count = max(1, min(-(-len(self) // size), len(self) // min(2, size)))
        for index in range(count):
            yield self[index * len(self) // count : (index + 1) * len(self) // count]

    def copied_to(self, model: nn.Module) -> "Examples":
        """A copy on the model's device, since a model or a loss that works in place would alter the data."""
        device = next(chain(model.parameters(), model.buffers(), [self.targets])).device
        return self.map(lambda tensor: tensor.to(device, copy=True))

    def call(self, model: Callable[..., Any]) -> Any:
        """The model's outputs on these very tensors."""
        return model(*self.inputs, **self.named_inputs)

    @torch.no_grad()
    @unfused_attention()
    def run(self, model: nn.Module) -> tuple[Any, Tensor]:
        """The model's outputs and the targets, on its device and without gradients. A failure is one line."""
        here = self.copied_to(model)
        try:
            return here.call(model), here.targets
        except (InputError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # the user's code may fail in any way
            names = [""] * len(here.inputs) + [f"{name}=" for name in sorted(here.named_inputs)]
            kinds = (
                f"{name}{part.dtype} of shape {tuple(part.shape)}"
                for name, part in zip(names, here.all_inputs, strict=True)
            )
            cause = str(error).partition("\n")[0]
            raise InputError(f"the model fails on a batch of {' and '.join(kinds)}: {cause}") from error


def is_scored(targets: Tensor) -> Tensor:
    # In a type that holds −100: bytes would compare it with 156.
    return targets.to(torch.promote_types(targets.dtype, torch.int16)) != IGNORED


def scored_among(values: Tensor, targets: Tensor) -> Tensor:
    """Which of a loss's values count. They may be one for each target, each position or each example."""
    scored = is_scored(targets).to(values.device)
    if scored.all():
        return torch.ones_like(values, dtype=torch.bool)
    while scored.ndim > values.ndim:
        scored = scored.any(-1)
    if scored.shape != values.shape[: scored.ndim]:
        raise InputError("with padded targets, the loss must give one value for each target or each example")
    return scored.reshape(*scored.shape, *[1] * (values.ndim - scored.ndim)).expand_as(values)


def example_means(values: Tensor, targets: Tensor) -> Tensor:
    """Each example's mean over its scored values."""
    scored = scored_among(values, targets).reshape(len(values), -1)
    return values.reshape(len(values), -1).where(scored, 0).sum(1) / scored.sum(1)


def row_digests(parts: Iterable[Tensor]) -> list[bytes]:
    """A hash of each row of these tensors, set side by side."""
    flat = [(part.cpu().flatten().clone(memory_format=torch.contiguous_format), len(part)) for part in parts]
    tables = [values.view(torch.uint8).reshape(rows, -1).numpy() for values, rows in flat]
    return [hashlib.sha256(b"".join(row)).digest() for row in zip(*tables, strict=True)]
