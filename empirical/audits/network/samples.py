"""Sample inputs and training data as batches that a network can take."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from bounds.core import InputError
from empirical.audits.network.network import Network
from empirical.audits.network.steps import main_input, walk
from empirical.audits.network.token_steps import Insert
from empirical.inputs.checkpoints.files import first_line
from empirical.inputs.examples import Examples
from empirical.inputs.reading import read_inputs

MAX_LENGTH = 1024
MAX_TOKENS = 32_768
MAX_PROBE = 2048
_MAX_FILE_ENTRIES = 2**28
_ENTRIES_AT_ONCE = 2**22


def read_samples(inputs: Any, module: nn.Module) -> list[Examples]:
    """As `read_inputs`, which has no place for a .npy file or for lists of sequences of unequal lengths."""
    if isinstance(inputs, str | os.PathLike):
        inputs = _array_file(inputs)
    first = next(iter(inputs.values()), None) if isinstance(inputs, Mapping) else inputs
    if isinstance(first, list) and (not first or isinstance(first[0], str)):
        raise InputError("the sample inputs are empty, or are not numbers: text goes in a file, as text=")
    if not isinstance(first, list) or isinstance(first[0], int | float):
        return [read_inputs(inputs, module)]
    rows = inputs
    if isinstance(inputs, Mapping):
        rows = [{name: inputs[name][row] for name in inputs} for row in range(len(first))]
    return [as_one_example(read_inputs(row, module)) for row in rows]


def _array_file(path: str | os.PathLike[str]) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{os.fspath(path):.200} is not a .npy file of numbers: {first_line(error)}"
        ) from error
    if array.size > _MAX_FILE_ENTRIES:
        raise InputError(f"sample inputs are limited to {MAX_TOKENS:,} tokens in all")
    return array


def as_one_example(batch: Examples) -> Examples:
    """Add the axis of examples to a single sequence or image."""
    return batch.map(lambda tensor: tensor[None])


def suits_a_layout(batch: Examples) -> bool:
    """Whether it has no inputs beside the main one but those that layouts follow."""
    return len(batch.inputs) + len(batch.named_inputs.keys() - {"attention_mask", "token_type_ids"}) == 1


def fitted(batches: Sequence[Examples], network: Network) -> list[Examples]:
    """Check batches against the network, and split them so that a batch's outputs and masks fit in memory."""
    found: list[Examples] = []
    for given in batches:
        unbatched = not given.labelled and main_input(given).ndim == len(network.shape)
        batch = as_one_example(given) if unbatched else given
        if not (network.example or suits_a_layout(batch)):
            raise InputError("a layout takes one input, with attention_mask and token_type_ids by name")
        _check(main_input(batch), network)
        tokens = max(network.length(batch), network.covered_length() if network.example else 0)
        each = tokens * max([network.output_width, *(tokens * step.H for step in network.attentions)])
        found += batch.batches(max(1, min(256, _ENTRIES_AT_ONCE // each)))
    return found


def _check(inputs: Tensor, network: Network) -> None:
    (longest, *rest), shape, exact = network.shape, tuple(inputs.shape[1:]), network.has_one_shape
    if not shape or list(shape[1:]) != rest or (exact and shape[0] != longest):
        wanted = ", ".join(map(str, [longest if exact else "N", *rest]))
        raise InputError(f"this model takes examples of shape ({wanted}), not {shape}")
    if longest is not None and shape[0] > longest:
        raise InputError(f"the model was read with {longest} positions, but a sequence has {shape[0]} tokens")
    if not network.vocabulary:
        if not inputs.is_floating_point() or not inputs.isfinite().all():
            raise InputError("the inputs must be finite floats, normalised as the model expects them")
    elif inputs.is_floating_point() or inputs.long().min() < 0 or inputs.long().max() >= network.vocabulary:
        raise InputError(f"this model takes token ids: whole numbers from 0 to {network.vocabulary - 1}")


def count_tokens(batches: Sequence[Examples], network: Network) -> int:
    """Count the tokens of sample inputs, and refuse more than the heads can be measured on."""
    added = sum(step.count for step in walk(network.steps) if isinstance(step, Insert))
    lengths = [network.length(batch) + added for batch in batches]
    tokens = sum(len(batch) * each for batch, each in zip(batches, lengths, strict=True))
    if max(lengths) > MAX_LENGTH or tokens > MAX_TOKENS:
        raise InputError(
            f"sample inputs are limited to {MAX_LENGTH:,} tokens a sequence and {MAX_TOKENS:,} in all"
        )
    if max(lengths) < 2:
        raise InputError("attention over one token has nothing to measure: give longer sample sequences")
    return tokens
