"""Reading a user's data: tensors and arrays, tuples and dicts of them, a Dataset or a DataLoader."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    default_collate,
)

from bounds.core.errors import InputError
from empirical.inputs.examples import IGNORED, Examples, is_scored
from empirical.inputs.models import precision_of
from empirical.inputs.padding import check_padding_is_ignored

_TARGET_KEYS = ("labels", "label", "targets", "target")


def read_examples(data: Any, model: nn.Module | None = None) -> Examples:
    """Examples from ``(inputs, targets)``, a dict with ``labels``, a Dataset of either, or a DataLoader.

    Arrays of floats take the model's precision, since numpy's default is not torch's.
    """
    if isinstance(data, Examples):
        return data
    parts = _parts(data)
    if len(parts) < 2 or parts[-1] is None:
        raise InputError(
            "data must be (inputs, targets), a Dataset of such pairs, or a DataLoader over one; "
            "a dict needs the key 'labels'"
        )
    examples = _examples(parts[:-1], parts[-1], model)
    check_padding_is_ignored(examples, model)
    return examples


def read_inputs(data: Any, model: nn.Module) -> Examples:
    """As `read_examples`, for a call that needs no targets and so takes inputs alone too."""
    if isinstance(data, Examples):
        return data
    parts = _parts(data)
    if len(parts) < 2 or _ends_in_an_input(parts, model):
        parts = [*parts, None]
    return _examples(parts[:-1], parts[-1], model)


def _parts(data: Any) -> list[Any]:
    """The inputs, and then the targets if there are any."""
    whole = _collated(data) if isinstance(data, Dataset | DataLoader) else data
    if isinstance(whole, Mapping):
        keys = [key for key in _TARGET_KEYS if key in whole][:1]
        return [{key: whole[key] for key in whole if key not in keys}, *(whole[key] for key in keys)]
    is_one_array = isinstance(whole, list) and all(map(_is_plain, whole))
    return list(whole) if isinstance(whole, tuple | list) and not is_one_array else [whole]


def _is_plain(value: Any) -> bool:
    """Whether it is a Python number, or a list of them."""
    return isinstance(value, int | float) or (isinstance(value, list) and all(map(_is_plain, value[:1])))


def _ends_in_an_input(parts: list[Any], model: nn.Module) -> bool:
    """Whether the last of ``(x, last)`` is the model's next argument, and not the targets."""
    last = parts[-1]
    if last is None or isinstance(parts[0], tuple | list | Mapping):
        return False
    if isinstance(last, Mapping):
        return True
    parameters = list(inspect.signature(model.forward).parameters.values())[len(parts) - 1 :]
    if not parameters or parameters[0].kind is not inspect.Parameter.POSITIONAL_OR_KEYWORD:
        return False
    name, values = parameters[0].name, _target_tensor(last)
    is_mask = ("mask" in name or "pad" in name) and values.ndim > 1
    if parameters[0].default is inspect.Parameter.empty or (is_mask and values.dtype == torch.bool):
        return True
    may_be_a_mask = is_mask and bool(((values == 0) | (values == 1) | (values < -1e3)).all())
    if may_be_a_mask or ("len" in name and not values.is_floating_point()):
        raise InputError(
            f"the last part of the data could be the model's {name} or the targets: "
            f"pass ((x, {name}), None) for the first, or ((x,), targets) for the second"
        )
    return False


def _examples(inputs: list[Any], targets: Any, model: nn.Module | None) -> Examples:
    precision = None if model is None else precision_of(model)
    if len(inputs) == 1 and isinstance(inputs[0], tuple | list) and not _is_plain(inputs[0]):
        inputs = list(inputs[0])
    named = inputs.pop() if inputs and isinstance(inputs[-1], Mapping) else {}
    by_place = tuple(_input_tensor(part, precision) for part in inputs)
    by_name = {name: _input_tensor(part, precision) for name, part in named.items()}
    counts = [len(part) for part in (*by_place, *by_name.values())]
    if not counts:
        raise InputError("the data hold no inputs")
    labels = torch.empty(counts[0], 0) if targets is None else _target_tensor(targets)
    if set(counts) != {len(labels)}:
        given = " and ".join(map(str, dict.fromkeys(counts[:4])))
        beside = "" if targets is None else f" and {len(labels)} targets"
        raise InputError(f"there are {given} inputs{beside}: examples go along the first axis")
    shift = getattr(model, "prepare_decoder_input_ids_from_labels", None)
    if shift and targets is not None and len(by_place) < 3 and "decoder_input_ids" not in by_name:
        by_name["decoder_input_ids"] = shift(labels)  # a Hugging Face encoder-decoder is not given its labels
    return Examples(by_place, by_name, labels)


def _input_tensor(part: Any, precision: torch.dtype | None) -> Tensor:
    if np.ma.is_masked(part):
        raise InputError(
            "a model cannot see an array's mask: fill the inputs in, and pass the mask beside them"
        )
    tensor = _tensor(part, "inputs")
    return tensor.to(precision) if tensor.is_floating_point() and not isinstance(part, Tensor) else tensor


def _target_tensor(part: Any) -> Tensor:
    targets = _tensor(part, "targets")
    masked = torch.from_numpy(np.ma.getmaskarray(part).copy()) if np.ma.is_masked(part) else None
    visible = targets if masked is None else targets[~masked]
    if visible.isnan().any():
        raise InputError(f"the targets hold NaN: leave those out, mask them, or set them to {IGNORED}")
    if not is_scored(visible).all() and (visible[is_scored(visible)] < IGNORED / 2).any():
        raise InputError(
            f"a target of {IGNORED} marks padding, but others lie near it: if it is a value, rescale them"
        )
    if masked is not None:
        targets = (targets if targets.is_floating_point() else targets.long()).masked_fill(masked, IGNORED)
    unscored = ~is_scored(targets).reshape(len(targets), -1).any(1)
    if unscored.any():
        raise InputError(
            f"every target of example {int(unscored.int().argmax())} is masked or {IGNORED}: "
            "leave such examples out"
        )
    return targets


def _tensor(part: Any, role: str) -> Tensor:
    if isinstance(part, pd.DataFrame | pd.Series) or (isinstance(part, list) and _is_plain(part)):
        try:
            part = np.asarray(part)
        except ValueError:
            raise InputError(f"the {role} have unequal lengths: pad them to one") from None
    if not isinstance(part, Tensor | np.ndarray):
        cure = ": put a list of examples in a DataLoader" if isinstance(part, tuple | list | Mapping) else ""
        raise InputError(f"the {role} must be tensors or numpy arrays, not {type(part).__name__}{cure}")
    if isinstance(part, np.ndarray) and part.dtype.kind not in "biuf":
        raise InputError(f"the {role} must be numbers, not {part.dtype}")
    tensor = part.detach() if isinstance(part, Tensor) else torch.from_numpy(np.array(part))
    if tensor.ndim == 0 or tensor.numel() == 0:
        raise InputError(f"the {role} hold no examples")
    # Token files are often stored in these types, which torch can hardly compute with.
    return tensor.long() if tensor.dtype in (torch.uint16, torch.uint32, torch.uint64) else tensor


def _visited_by(loader: DataLoader[Any]) -> Any:
    sampler: Any = getattr(loader.batch_sampler, "sampler", None)
    if type(sampler) is SubsetRandomSampler:
        return Subset(loader.dataset, [int(index) for index in sampler.indices])
    is_plain = type(sampler) in (SequentialSampler, RandomSampler)
    if not is_plain or getattr(sampler, "replacement", False) or len(sampler) != len(loader.dataset):  # type: ignore[arg-type]
        raise InputError("this DataLoader may repeat or skip examples: pass a Dataset of those to use")
    return loader.dataset


def _collated(data: Any) -> Any:
    """All examples as one batch, so that a ``collate_fn`` which pads gives them one length."""
    collate: Callable[[list[Any]], Any] = default_collate
    dataset: Any = data.dataset if isinstance(data, DataLoader) else data
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
        raise InputError("the data must be a fixed set of examples, and this Dataset is a stream")
    if isinstance(data, DataLoader):
        dataset, collate = _visited_by(data), data.collate_fn
    if type(dataset) is TensorDataset and collate is default_collate:
        return dataset.tensors
    if len(dataset) == 0:
        raise InputError("the Dataset holds no examples")
    examples = [dataset[index] for index in range(len(dataset))]
    try:
        return collate(examples)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"the examples cannot be put in one batch ({str(error).splitlines()[0]}): "
            "for unequal lengths, pass a DataLoader whose collate_fn pads them"
        ) from error
