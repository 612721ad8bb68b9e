"""Inputs to record a module on: the user's own, or guesses from the shapes of its tensors."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from empirical.audits.network import samples
from empirical.audits.network.network import USUAL_LENGTH
from empirical.audits.network.steps import alone, main_input
from empirical.inputs.examples import Examples


def examples(module: nn.Module, batches: Sequence[Examples], N: int | None) -> Iterator[Examples]:
    """Batches of one example, the likeliest first."""
    if not batches:
        yield from map(alone, _guessed(module, N))
        return
    longest = max(batches, key=lambda batch: main_input(batch).shape[1:].numel())
    # A batch of vectors can be told from one sequence only by whether the module takes it.
    for example in [longest[:1], samples.as_one_example(longest)][: 2 - longest.labelled]:
        main = main_input(example)
        if main.ndim == 2 + main.is_floating_point() and main.shape[1] < (N or 0):
            yield example.map(partial(_lengthened, main.shape[1], min(N or 0, samples.MAX_PROBE)))
        if main.ndim > 1:
            yield example


def _lengthened(own: int, wanted: int, tensor: Tensor) -> Tensor:
    return tensor[:, torch.arange(wanted) % own] if tensor.shape[1:2] == (own,) else tensor


def stored_tensors(module: nn.Module) -> list[tuple[str, Tensor]]:
    """Under each of their names: parameters, buffers, and tensors that are kept as plain attributes."""
    return [
        (f"{prefix}.{name}".removeprefix("."), tensor)
        for prefix, part in module.named_modules(remove_duplicate=False)
        for name, tensor in (part._parameters | part._buffers | vars(part)).items()
        if isinstance(tensor, Tensor) and tensor.layout == torch.strided
    ]


def _guessed(module: nn.Module, N: int | None) -> Iterator[Tensor]:
    parts = list(module.modules())
    tables = [tensor for _, tensor in stored_tensors(module) if tensor.ndim > 1]
    widths = dict.fromkeys(table.shape[axis] for axis in (1, 0) for table in tables if table.ndim == 2)
    # A table of positions may have a row for a class token too, and a flattening head has a column an entry.
    sizes = {size - spare for table in tables for size in table.shape for spare in (0, 1)}
    sizes |= {size // width for size in widths for width in widths if size % width == 0}
    longest = min(N or USUAL_LENGTH, samples.MAX_PROBE)
    lengths = [longest, *sorted((size for size in sizes if 1 < size < longest), reverse=True)]
    # The id 2 is rarely that of padding, for which some models count no position.
    words = next((part.num_embeddings for part in parts if isinstance(part, nn.Embedding)), 1)
    yield from (torch.full([length], min(2, words - 1)) for length in lengths)
    for first in [part for part in parts if isinstance(part, nn.Conv2d)][:1]:
        squares = [(side, side) for side in dict.fromkeys(map(math.isqrt, lengths))]
        for down, across in [*squares, *((1, length) for length in lengths)]:
            yield torch.zeros(first.in_channels, down * first.stride[0], across * first.stride[1])
    for width in widths:
        yield from (torch.zeros(length, width) for length in lengths)
    for width in widths:
        yield from (torch.zeros(length * width) for length in lengths)
