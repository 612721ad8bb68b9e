"""Inputs to trace a module on: the user's own, or guesses from the shapes of its tensors."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.audits.network import samples


def examples(module: nn.Module, inputs: Any, N: int | None) -> Iterator[Tensor]:
    """Single inputs, the likeliest first. Only their shapes and kinds matter."""
    if inputs is None:
        yield from _guessed(module, N)
        return
    shapes: dict[tuple[int, ...], Tensor] = {}
    # A batch of vectors can be told from one sequence only by whether the module takes it.
    for ndim in 1, 2, 3:
        with suppress(*([InputError] if shapes else [])):
            example = samples.longest_example(inputs, ndim)
            shapes.setdefault(tuple(example.shape), example)
    for shape, example in shapes.items():
        if N is not None and len(shape) == 1 + example.is_floating_point() and len(example) < N:
            yield example.new_zeros(min(N, samples.MAX_PROBE), *shape[1:])
        yield torch.zeros_like(example)


def _guessed(module: nn.Module, N: int | None) -> Iterator[Tensor]:
    parts = list(module.modules())
    plain = [value for part in parts for value in vars(part).values() if isinstance(value, Tensor)]
    tables = [tensor for tensor in [*module.parameters(), *module.buffers(), *plain] if tensor.ndim > 1]
    widths = dict.fromkeys(table.shape[axis] for axis in (1, 0) for table in tables if table.ndim == 2)
    # A table of positions may have a row for a class token too, and a flattening head has a column an entry.
    sizes = {size - spare for table in tables for size in table.shape for spare in (0, 1)}
    sizes |= {size // width for size in widths for width in widths if size % width == 0}
    longest = min(N or samples.USUAL_LENGTH, samples.MAX_PROBE)
    lengths = [longest, *sorted((size for size in sizes if 1 < size < longest), reverse=True)]
    if any(isinstance(part, nn.Embedding) for part in parts):
        yield from (torch.zeros(length, dtype=torch.long) for length in lengths)
    for first in [part for part in parts if isinstance(part, nn.Conv2d)][:1]:
        squares = [(side, side) for side in dict.fromkeys(map(math.isqrt, lengths))]
        for down, across in [*squares, *((1, length) for length in lengths)]:
            yield torch.zeros(first.in_channels, down * first.stride[0], across * first.stride[1])
    for width in widths:
        yield from (torch.zeros(length, width) for length in lengths)
    for width in widths:
        yield from (torch.zeros(length * width) for length in lengths)
