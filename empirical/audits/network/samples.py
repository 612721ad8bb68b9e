"""Sample inputs as a list of sequences that the network can take, each without padding."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bounds.core import InputError
from empirical.audits.network.steps import Embedding, Patches, walk
from empirical.audits.network.token_steps import Cut, Flatten
from empirical.audits.saved.files import first_line
from empirical.audits.saved.network import Network

MAX_LENGTH = 1024
MAX_TOKENS = 32_768
MAX_PROBE = 2048
USUAL_LENGTH = 512


def as_sequences(inputs: Any, network: Network) -> list[Tensor]:
    """From one sequence or image, a batch, a list, a .npy file, or what a tokenizer or processor returns."""
    sequences, tokens = [], 0
    for sequence in each_sequence(inputs, network):
        tokens += length(sequence, network)
        if length(sequence, network) > MAX_LENGTH or tokens > MAX_TOKENS:
            raise InputError(
                f"sample inputs are limited to {MAX_LENGTH:,} tokens a sequence and {MAX_TOKENS:,} in all"
            )
        sequences.append(sequence)
    if max(length(sequence, network) for sequence in sequences) < 2:
        raise InputError("attention over one token has nothing to measure: give longer sample sequences")
    return sequences


def each_sequence(inputs: Any, network: Network) -> Iterator[Tensor]:
    """As `as_sequences`, one at a time and with no limit on their number."""
    first = network.body[0]
    ndim = 1 if isinstance(first, Embedding) else 3 if isinstance(first, Patches) else 2
    ndim = len(network.traced_shape or ()) or ndim
    if not len(batch := _batch(inputs, ndim)):
        raise InputError("the sample inputs are empty")
    return (_as_traced(_checked(_tensor(item), network, ndim), network) for item in batch)


def longest_example(inputs: Any, ndim: int) -> Tensor:
    """Of inputs that are read as examples with ``ndim`` axes."""
    if not len(batch := _batch(inputs, ndim)):
        raise InputError("the sample inputs are empty")
    example = max(map(_tensor, batch if isinstance(batch, list | tuple) else batch[:1]), key=Tensor.numel)
    if not example.ndim or not example.numel():
        raise InputError("each sample input must be a sequence or an image")
    return example


def length(sequence: Tensor, network: Network) -> int:
    return _fixed_length(network) or len(sequence)


def covered_length(network: Network, sequences: Sequence[Tensor]) -> int:
    """The N of the bounds, unless the user gives one. It enters only the logarithm of a norm cover."""
    own = (
        _fixed_length(network) or (network.traced_shape or [network.longest])[0] or network.settings.get("N")
    )
    return own or max(map(len, sequences), default=USUAL_LENGTH)


def largest_norm(sequences: Sequence[Tensor], network: Network) -> float:
    """Of any input vector or patch."""
    first = network.body[0]
    tokens = map(first.cut, sequences) if isinstance(first, Patches | Cut) else sequences
    return max((float(x.norm(dim=1).max()) for x in tokens), default=0.0)


def _fixed_length(network: Network) -> int | None:
    first = network.body[0]
    return (
        first.positions.shape[1]
        if isinstance(first, Patches)
        else len(first.places)
        if isinstance(first, Cut)
        else None
    )


def probe(network: Network, config: Mapping[str, Any], tokens: int) -> Tensor:
    """One random input for the forward check, the same every time, of as many tokens as the model allows."""
    first, generator = network.body[0], torch.Generator().manual_seed(0)
    if isinstance(first, Embedding):
        size = network.traced_shape or (min(tokens, first.longest or tokens),)
        ids = torch.randint(first.tokens.shape[1], size, generator=generator)
        # A decoder's classifier reads the last token that is not padding.
        ids[-1] = (ids[-1] + int(ids[-1].item() == config.get("pad_token_id"))) % first.tokens.shape[1]
        return ids
    shape = network.traced_shape or (tokens, network.input_width or 0)
    if isinstance(first, Patches):
        side, given = round((first.positions.shape[1] - 1) ** 0.5), config.get("image_size")
        square = side * first.patch[1], side * first.patch[2]
        shape = (first.patch[0], *(given if isinstance(given, list | tuple) else square))
    return torch.randn(shape, generator=generator, dtype=torch.float64)


def _batch(inputs: Any, ndim: int) -> Any:
    if isinstance(inputs, str | os.PathLike):
        inputs = _array_file(inputs)
    if isinstance(inputs, Mapping):
        return _without_padding(inputs, ndim)
    if isinstance(inputs, list | tuple):
        return [inputs] if inputs and _tensor(inputs[0]).ndim == ndim - 1 else inputs
    array = inputs if isinstance(inputs, np.ndarray | Tensor) else _tensor(inputs)
    return array if array.ndim > ndim else array[None]


def _array_file(path: str | os.PathLike[str]) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"cannot read {os.fspath(path)!r:.200} as a .npy file: {error.strerror}") from error
    except (ValueError, EOFError) as error:
        raise InputError(f"{os.fspath(path)} is not a .npy file of numbers: {first_line(error)}") from error


def _without_padding(encoded: Mapping[str, Any], ndim: int) -> Any:
    name = next((name for name in ("input_ids", "pixel_values") if name in encoded), None)
    if name is None:
        raise InputError("a mapping of sample inputs must hold input_ids or pixel_values")
    if any(_tensor(types).any() for types in _batch(encoded.get("token_type_ids", []), 1)):
        raise InputError("sample inputs must be single segments, with every token type 0")
    batch = _batch(encoded[name], ndim)
    if "attention_mask" not in encoded:
        return batch
    masks = _batch(encoded["attention_mask"], 1)
    if [len(mask) for mask in masks] != [len(item) for item in batch]:
        raise InputError(f"attention_mask must have the shape of {name}")
    return [_tensor(item)[_tensor(mask).bool()] for item, mask in zip(batch, masks, strict=True)]


def _tensor(value: Any) -> Tensor:
    try:
        return value.detach().cpu() if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    except (TypeError, ValueError) as error:
        raise InputError("sample inputs must be arrays of numbers; text goes in a file, as text=") from error


def _as_traced(sequence: Tensor, network: Network) -> Tensor:
    """A trace holds only the positions that it met."""
    traced = network.traced_shape
    flattens = traced and any(isinstance(step, Flatten) for step in walk(network.steps))
    if traced and (len(sequence) > traced[0] or (flattens and len(sequence) < traced[0])):
        raise InputError(f"this model was traced on examples of shape {traced}, not {tuple(sequence.shape)}")
    return sequence


def _checked(sequence: Tensor, network: Network, ndim: int) -> Tensor:
    first, shape = network.body[0], tuple(sequence.shape)
    if isinstance(first, Embedding):
        if sequence.ndim != 1 or not len(sequence) or sequence.is_floating_point():
            raise InputError(
                f"this model takes sequences of token ids, not {sequence.dtype} of shape {shape}"
            )
        ids, vocabulary = sequence.long(), first.tokens.shape[1]
        if ids.min() < 0 or ids.max() >= vocabulary:
            raise InputError(f"token ids must lie in 0 to {vocabulary - 1}, not {ids.min()} to {ids.max()}")
        if first.longest is not None and len(ids) > first.longest:
            raise InputError(f"the model has {first.longest} positions, but a sequence has {len(ids)} tokens")
        return ids
    if not sequence.is_floating_point() or not sequence.isfinite().all():
        raise InputError("sample inputs must be finite floats, normalised as the model expects them")
    if isinstance(first, Patches):
        (channels, height, width), count = first.patch, first.positions.shape[1] - 1
        if len(shape) != ndim or shape[0] != channels or (shape[1] // height) * (shape[2] // width) != count:
            raise InputError(
                f"this model takes images ({channels}, height, width) of {count} patches "
                f"of {height}×{width}, not of shape {shape}"
            )
    elif isinstance(first, Cut):
        if shape != first.shape:
            raise InputError(f"this model was traced on examples of shape {first.shape}, not {shape}")
    elif len(shape) != ndim or shape[1] != network.input_width or not shape[0]:
        raise InputError(f"this model takes sequences of shape (N, {network.input_width}), not {shape}")
    return sequence.double()
