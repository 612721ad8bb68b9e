"""Checks that a new model and a user's training see only the examples that they are handed."""

from collections import Counter
from types import FunctionType

from torch import Tensor, nn

from bounds.core import InputError
from empirical.certificates.weight_code.hidden_state import held_by
from empirical.inputs.examples import Examples, row_digests
from empirical.inputs.models import same_values
from empirical.inputs.reachable import leaves, tensors_among
from empirical.inputs.users_code import names_in

_TOO_MANY_FOR_CHANCE = 8


def check_is_blind(examples: Examples, model: nn.Module, **trainers: object) -> None:
    """Refuse a model or a trainer that holds the data set or a part, and a trainer that ignores its own."""
    holdings, cure = {"the model": held_by(model)}, "only the examples handed to it"
    holdings |= {name: leaves(trainer) for name, trainer in trainers.items()}
    singles = [(part, _rows_that_occur_once(part)) for part in examples.all_inputs]
    for name, found in holdings.items():
        for held in (tensor for tensor in tensors_among(found) if not tensor.is_complex()):
            if any(_is_all_of(held, part) for part in (*examples.all_inputs, examples.targets)):
                raise InputError(f"{name} holds the whole data set, and must see {cure}")
            if count := max(_copied_rows(held, part, rows) for part, rows in singles):
                raise InputError(f"{name} holds {count:,} inputs of the data set, and must see {cure}")
    for name, trainer in trainers.items():
        if trainer is not None and not callable(trainer):
            kind = type(trainer).__name__
            raise InputError(f"{name} must be a function of (model, inputs, targets), not {kind}")
        if _ignores_its_examples(trainer):
            raise InputError(f"{name} never reads its inputs and targets, and must train on {cure}")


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
