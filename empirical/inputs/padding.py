"""Finding the padded positions of a data set, from a mask or from a padding id."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.inputs.classes import are_probabilities
from empirical.inputs.examples import IGNORED, Examples, is_scored

_DECODERS = ("decoder_", "tgt")


@dataclass(frozen=True)
class Padding:
    """A position is padded where one input has a certain value."""

    name: str
    place: int
    """Of that input in `Examples.all_inputs`."""
    value: float

    def of(self, examples: Examples) -> Tensor:
        return examples.all_inputs[self.place] == self.value


def find_padding(examples: Examples, model: nn.Module | None, shape: tuple[int, ...]) -> Padding | None:
    """What marks the padding among outputs or targets of this shape, (examples, positions), if anything does.

    Masks with Hugging Face's or torch's names have a known convention. Any other mask, and else the token
    ids, show padding by a value that only ever fills one end of a row.
    """
    parameters = inspect.signature(model.forward).parameters if isinstance(model, nn.Module) else ()
    names = [*islice(chain(parameters, repeat("")), len(examples.inputs)), *sorted(examples.named_inputs)]
    # An encoder's inputs say nothing about the decoder's positions.
    decodes = any(name.startswith(_DECODERS) for name in names)
    parts = [
        (name, place, part)
        for place, (name, part) in enumerate(zip(names, examples.all_inputs, strict=True))
        if part.ndim == 2 and part.shape == shape and decodes == name.startswith(_DECODERS)
    ]
    for name, place, part in parts:
        if _is_standard(name):
            marks = [0] if name.endswith("attention_mask") else part[part != 0][:1].tolist()
            return Padding(name, place, marks[0]) if marks else None
    masks = [entry for entry in parts if "mask" in entry[0] or "pad" in entry[0]]
    ids = [entry for entry in parts if not entry[2].is_floating_point() and entry[2].max() > 1][:1]
    for name, place, part in masks + ids if model is not None else ():
        for value in _fillers(part):
            # Both of a mask's values fill an end. Only a row without padding shows which is which.
            if len(part.unique()) > 2 or (part != value).all(1).any():
                return Padding(name, place, value)
    return None


def _is_standard(name: str) -> bool:
    return name.endswith(("attention_mask", "key_padding_mask"))


def _fillers(table: Tensor) -> Iterator[float]:
    """Common values that occur only as runs of varying length at the rows' ends, or only at their starts."""
    for rows in (table, table.flip(1)):
        values, counts = rows[:, -1].unique(return_counts=True)
        for value in values[counts.argsort(descending=True)[:2]].tolist():
            found = rows == value
            runs = found.sum(1)
            is_at_the_end = bool((found[:, :-1] <= found[:, 1:]).all()) and not found[:, 0].any()
            if is_at_the_end and len(runs[runs > 0].unique()) > 1:
                yield value


def check_padding_is_ignored(examples: Examples, model: nn.Module | None) -> None:
    """Refuse targets that would be scored at padded positions, where they are easy to predict.

    They are not masked here: shifted targets end one position before the padding starts, and a decoder's
    targets have nothing to do with its encoder's mask.
    """
    targets = examples.targets
    padding = find_padding(examples, model, targets.shape[:2])
    if padding is None:
        return
    padded = padding.of(examples)
    if not _is_standard(padding.name):
        # The last position of padding on the left may have a real token as its target.
        padded = torch.cat([padded[:, :-1] & padded[:, 1:], padded[:, -1:]], 1)
    scored = targets[padded][is_scored(targets[padded])]
    if not len(scored):
        return
    is_constant = bool((scored == scored[-1]).all())
    if _is_standard(padding.name):
        # As many class probabilities as positions are one label for the whole sequence.
        is_per_position = not (targets.ndim == 2 and are_probabilities(targets))
        is_wrong = is_constant or (is_per_position and bool(is_scored(targets).all()))
    else:
        is_wrong = is_constant and bool((targets.double() % 1 == 0).all())
    if is_wrong:
        raise InputError(
            f"some targets lie where {padding.name or 'an input'} marks padding, and would be scored: "
            f"set them to {IGNORED}"
        )
