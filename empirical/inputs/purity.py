"""A check that a model is a fixed function of one example, as every guarantee assumes."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.inputs.examples import Examples, is_scored
from empirical.inputs.models import dense_tensors, evaluation_copy, same_values
from empirical.inputs.operations import Watching
from empirical.inputs.reachable import leaves, tensors_among

_PROBE_SIZE, _SMALLEST_PROBE = 16, 4
_MOST_OUTPUTS = 2**24
"""Numbers that one call of a model may return. A language model's logits soon fill any memory."""
_MOST_COMPARED = 2**12
_NESTED_BATCH = 64
MIXES_ITS_BATCH = (
    "the model's output for one example depends on the rest of its batch: "
    "check batch_first, and that batch normalisation tracks running statistics"
)


def rounding_slack(outputs: Tensor) -> float:
    """How far another batch size may move these outputs."""
    precision = torch.finfo(outputs.dtype).eps if outputs.is_floating_point() else 0.0
    largest = float(outputs.double().nan_to_num(0, 0, 0).abs().max()) if outputs.numel() else 0.0
    return max(20 * precision, 1e-3) * largest


def affordable_batch(model: nn.Module, examples: Examples, most: int) -> int:
    """``most`` examples, or fewer if their outputs would be large. ``model`` is run, so pass a copy."""
    pair = examples[:2]
    largest = max((part.numel() for part in _tensors(pair.run(model)[0])), default=1)
    return min(most, max(2, _MOST_OUTPUTS * len(pair) // max(largest, 1)))


def thinned(outputs: Tensor) -> Tensor:
    """A copy of some of each row's numbers: all, unless there are very many."""
    if outputs.ndim < 2 or outputs.shape[1:].numel() <= _MOST_COMPARED:
        return outputs.clone()
    return outputs.flatten(1)[:, :: (outputs[0].numel() // _MOST_COMPARED) | 1].clone()


def _tensors(outputs: Any) -> list[Tensor]:
    """Every array of numbers in the outputs, however they are wrapped."""
    return list(tensors_among(leaves([getattr(outputs, "logits", None), outputs])))


def _refusing_weights_of(original: nn.Module) -> Watching:
    """Stops a copy that reads the original's weights, by a way that copying could not follow."""
    names = {_storage(tensor): name for name, tensor in dense_tensors(original).items()}

    def refuse(function: Any, arguments: list[Any]) -> None:
        for part in arguments:
            if isinstance(part, Tensor) and _storage(part) in names:
                raise InputError(
                    f"a copy of the model still uses the original's {names[_storage(part)]!r}: "
                    "reach every layer through self, and not through a global variable or a class's closure"
                )

    return Watching(refuse)


def _storage(tensor: Tensor) -> int:
    try:
        return tensor.untyped_storage().data_ptr()
    except (RuntimeError, NotImplementedError):  # a sparse tensor has none, nor has one inside vmap
        return id(tensor)


def check_is_a_function(
    model: nn.Module, examples: Examples, loss: Callable[[Any, Tensor], Tensor] | None = None
) -> None:
    """Refuse a model that is random, learns while it is evaluated, or mixes the examples of a batch.

    A user's ``loss`` is checked too, since it may read parts of the outputs that cannot be seen from here.
    """
    subject = evaluation_copy(model)

    @torch.no_grad()
    def observe(batch: Examples) -> list[Tensor]:
        outputs, targets = batch.run(subject)
        seen = [thinned(part) for part in _tensors(outputs)]
        return seen + (_tensors(loss(outputs, targets)) if loss else [])

    with torch.random.fork_rng(devices=[]):
        random_state = torch.get_rng_state()
        with _refusing_weights_of(model):
            size = max(_SMALLEST_PROBE, affordable_batch(subject, examples, _PROBE_SIZE))
            probe = examples.some(size)
            outputs = observe(probe)
        again = observe(probe)
        drew_numbers = not torch.equal(random_state, torch.get_rng_state())
    before = dense_tensors(model)
    for name, tensor in dense_tensors(subject).items():
        if name not in before or not same_values(tensor, before[name]):
            raise InputError(
                f"{name!r} changes while the model is evaluated, so there is no one model to certify"
            )
    if drew_numbers or not all(map(same_values, outputs, again)):
        raise InputError("the model is random or keeps state in evaluation mode; is a dropout always on?")
    half = len(probe) // 2
    for rows in (slice(0, half), slice(half, None)) if half >= 2 else ():
        parts = observe(probe[rows])
        if len(parts) != len(outputs):  # a list with an entry for each example, which only a loss can read
            pairs = [(outputs[-1], parts[-1])] if loss else []
        else:
            pairs = list(zip(outputs, parts, strict=True))
        for whole, part in pairs:
            # An axis may be as long as the probe by chance, and then does not shrink with it.
            is_per_example = whole.shape[:1] == (len(probe),) and part.shape[:1] != (len(probe),)
            if is_per_example and not same_values(whole[rows], part, rounding_slack(whole)):
                is_loss = loss is not None and whole is outputs[-1]
                raise InputError(
                    "one example's loss depends on the rest of its batch" if is_loss else MIXES_ITS_BATCH
                )


def check_is_as_trained(model: nn.Module, examples: Examples) -> None:
    """Refuse a module whose outputs change under ``no_grad``, for a guarantee about that very module.

    There a stock encoder packs its batch as a nested tensor, and returns zeros at the padded positions.
    """
    if not any(getattr(part, "use_nested_tensor", False) for part in model.modules()):
        return
    plain, nested = evaluation_copy(model), evaluation_copy(model)
    for original, first, second in zip(model.modules(), plain.modules(), nested.modules(), strict=True):
        if isinstance(original, nn.TransformerEncoder):
            vars(second)["use_nested_tensor"] = original.use_nested_tensor
        elif isinstance(original, nn.TransformerEncoderLayer):
            for twin in (first, second):
                vars(twin)["activation_relu_or_gelu"] = original.activation_relu_or_gelu
    # Every example, since few may be padded.
    for batch in examples.batches(affordable_batch(plain, examples, _NESTED_BATCH)):
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            outputs = [_tensors(batch.copied_to(each).call(each))[:1] for each in (plain, nested)]
        for trained, packed in zip(*outputs, strict=True):
            if batch.labelled and batch.targets.ndim > 1 and trained.shape[:2] == batch.targets.shape[:2]:
                scored = is_scored(batch.targets).reshape(*trained.shape[:2], -1).any(2).to(trained.device)
                trained, packed = trained[scored], packed[scored]
            if not same_values(trained, packed, rounding_slack(trained)):
                raise InputError(
                    "the model reads padded positions, which nn.TransformerEncoder zeroes only under "
                    "no_grad: build it with enable_nested_tensor=False, or do not pool the padding"
                )
