"""A user's model: building one, copying it, running it as it was written, and reading its outputs."""

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.inputs.copying import copy_with_closures


def evaluation_copy(
    model: nn.Module, precision: torch.dtype | None = None, device: str | None = None
) -> nn.Module:
    """An independent copy in evaluation mode, without gradients, which hold traces of the data."""
    dense_tensors(model)
    # Pruning and weight norm keep a computed weight as a plain attribute, which deepcopy refuses.
    plain = [value for part in model.modules() for value in vars(part).values() if isinstance(value, Tensor)]
    tensors: dict[int, Tensor] = {}
    try:
        for tensor in chain(model.parameters(), model.buffers(), plain):
            if precision or device or not tensor.is_leaf:
                moved = tensor.detach().to(
                    device, precision if tensor.is_floating_point() else None, copy=True
                )
                is_parameter = isinstance(tensor, nn.Parameter)
                tensors[id(tensor)] = nn.Parameter(moved, tensor.requires_grad) if is_parameter else moved
        duplicate = copy_with_closures(model, tensors)
    except Exception as error:  # any object may refuse to be copied, in its own way
        cause = str(error).partition("\n")[0]
        raise InputError(f"the model cannot be copied: {cause}") from error
    # Without gradients these would zero the padded positions and skip a subclass's overrides, so a model
    # that is handed back would not be the one that was measured.
    for part in duplicate.modules():
        if isinstance(part, nn.TransformerEncoder):
            part.use_nested_tensor = False
        elif isinstance(part, nn.TransformerEncoderLayer):
            part.activation_relu_or_gelu = 0  # only the fused kernel reads this
    duplicate.zero_grad(set_to_none=True)
    return duplicate.eval()


def predictions_in(outputs: Any) -> Tensor:
    """The output itself, its ``logits``, or the first entry of a tuple."""
    if isinstance(outputs, dict) and "logits" in outputs:
        return predictions_in(outputs["logits"])
    predictions = getattr(outputs, "logits", outputs)
    if isinstance(predictions, tuple) and predictions:
        predictions = predictions[0]
    if not isinstance(predictions, Tensor):
        raise InputError(
            f"the model returns {type(outputs).__name__}, not a tensor, an object with logits, "
            "or a tuple that starts with them"
        )
    return predictions


def precision_of(model: nn.Module) -> torch.dtype | None:
    return next(
        (tensor.dtype for tensor in dense_tensors(model).values() if tensor.is_floating_point()), None
    )


def dense_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Every ordinary parameter, frozen or not, and buffer, saved or not. Tied ones appear once."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    tensors = {}
    for name, tensor in chain(model.named_parameters(), model.named_buffers()):
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise InputError(f"{name!r} has no values yet: load them, or run a lazy layer on one batch")
        if tensor.numel() and not tensor.is_quantized and tensor.layout == torch.strided:
            tensors[name] = tensor
    return tensors


def same_values(first: Tensor, second: Tensor, slack: float = 0) -> bool:
    """Equality to within ``slack``, on any devices, with NaN equal to itself."""
    common = torch.promote_types(first.dtype, second.dtype)
    first, second = first.detach().to("cpu", common), second.detach().to("cpu", common)
    return first.shape == second.shape and torch.allclose(first, second, rtol=0, atol=slack, equal_nan=True)


def new_model(make_model: Callable[[], nn.Module], seed: int) -> nn.Module:
    """A model that depends on the seed alone, and shares no weights with any other."""
    if isinstance(make_model, nn.Module) or not callable(make_model):
        raise InputError("make_model must be a function or a class that builds a new model, not a model")
    made = []
    for _ in range(2):
        with seeded(seed):
            made.append(make_model())
        if not isinstance(made[-1], nn.Module):
            raise InputError(f"make_model must return a torch.nn.Module, not {type(made[-1]).__name__}")
    first, second = map(dense_tensors, made)
    trainable = [name for name, weights in first.items() if weights.requires_grad]
    if first.keys() != second.keys() or not all(same_values(first[name], second[name]) for name in first):
        raise InputError(
            "make_model gives different weights under one seed: draw them with torch's generator"
        )
    if any(first[name].data_ptr() == second[name].data_ptr() for name in trainable):
        raise InputError("make_model returns the same weights each time: build a new model, or a deep copy")
    return evaluation_copy(made[0]).train()


@contextmanager
def seeded(*keys: int) -> Iterator[None]:
    """Seed the global generators of torch, numpy and Python, and put them back afterwards."""
    seed = int(np.random.SeedSequence([int(key) % 2**64 for key in keys]).generate_state(1)[0])
    pythons, numpys = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng():
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            torch.manual_seed(seed)
            yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)  # noqa: NPY002


@contextmanager
def unfused_attention() -> Iterator[None]:
    """Switch off torch's fused attention path, as a ``with`` block or a decorator.

    In evaluation mode and without gradients, that path runs a whole encoder layer as one kernel. It skips a
    subclass's overrides and replaced submodules, so it computes another model than the one that was trained.
    """
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


@contextmanager
def running() -> Iterator[None]:
    """For running a copy as it was written, without gradients, warnings or a trace in the random state."""
    with (
        torch.no_grad(),
        unfused_attention(),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),
    ):
        yield
