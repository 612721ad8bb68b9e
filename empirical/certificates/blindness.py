"""Checks that a new model and a user's training see only the examples that they are handed."""

from collections import Counter
from types import FunctionType

import numpy as np
import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.certificates.weight_code.hidden_state import held_by
from empirical.inputs.examples import Examples, row_digests
from empirical.inputs.models import same_values
from empirical.inputs.reachable import leaves
from empirical.inputs.users_code import names_in

_TOO_MANY_FOR_CHANCE = 8


def check_is_blind(examples: Examples, model: nn.Module, **trainers: object) -> None:
    """Refuse a model or a trainer that holds the data set or a part, and a trainer that ignores its own."""
    trainers = {name: trainer for name, trainer in trainers.items() if trainer is not None}
    holdings = {"the model": held_by(model)}
    for name, trainer in trainers.items():
        if not callable(trainer):
            raise InputError(
                f"{name} must be a function of (model, inputs, targets), not {type(trainer).__name__}"
            )
        holdings[name] = (leaf.value for leaf in leaves(trainer))
    inputs, cure = [*examples.inputs, *examples.named_inputs.values()], "only the examples handed to it"
    singles = [_rows_that_occur_once(part) for part in inputs]
    for name, values in holdings.items():
        for held in (tensor for tensor in map(_as_tensor, values) if tensor is not None):
            if any(_is_all_of(held, part) for part in (*inputs, examples.targets)):
                raise InputError(f"{name} holds the whole data set, and must see {cure}")
            if count := max(map(_copied_rows, [held] * len(inputs), inputs, singles), default=0):
                raise InputError(f"{name} holds {count:,} inputs of the data set, and must see {cure}")
    for name, trainer in trainers.items():
        if _ignores_its_examples(trainer):
            raise InputError(f"{name} never reads its inputs and targets, and must train on {cure}")


def _as_tensor(value: object) -> Tensor | None:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return torch.tensor(value.copy())
    is_dense = isinstance(value, Tensor) and value.layout == torch.strided and not value.is_quantized
    return value.detach() if isinstance(value, Tensor) and is_dense and not value.is_complex() else None


def _is_all_of(held: Tensor, part: Tensor) -> bool:
    is_view = held.untyped_storage().data_ptr() == part.untyped_storage().data_ptr()
    return is_view or (held.shape == part.shape and same_values(held.to(part.dtype), part))


def _rows_that_occur_once(part: Tensor) -> set[bytes]:
    """Empty where rows may well agree by chance: if each is one id, or if many of them repeat."""
    if not part.is_floating_point() and part[0].numel() == 1:
        return set()
    once = {row for row, count in Counter(row_digests([part])).items() if count == 1}
    return once if 2 * len(once) > len(part) else set()


def _copied_rows(held: Tensor, part: Tensor, singles: set[bytes]) -> int:
    """How many of the data's rows are in ``held``, in any order. 0 unless they are much of either."""
    if not singles or held.ndim == 0 or held.numel() == 0 or held[0].numel() != part[0].numel():
        return 0
    if part.is_floating_point() != held.is_floating_point():  # small weights would all be cast to zeros
        return 0
    count = len(singles.intersection(row_digests([held.to(part.dtype)])))
    return count if count >= max(_TOO_MANY_FOR_CHANCE, min(len(held), len(singles)) / 2) else 0


def _ignores_its_examples(trainer: object) -> bool:
    """Whether a plain function never names an argument after the model, so that it trains on other data."""
    if not isinstance(trainer, FunctionType) or trainer.__code__.co_argcount < 3:
        return False
    return names_in(trainer).isdisjoint([*trainer.__code__.co_varnames[1:3], "locals"])
