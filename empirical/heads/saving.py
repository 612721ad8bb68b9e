"""A cut as a safetensors file: for each attention, ``NAME/ranks`` and ``NAME/projections``."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from bounds.core.errors import InputError
from empirical.heads.finding import find_attention
from empirical.heads.narrowing import Projections
from empirical.heads.pod import WeightedPod
from empirical.heads.sites import Part
from empirical.heads.watching import watch
from empirical.inputs.examples import Examples
from empirical.inputs.models import evaluation_copy
from empirical.store.atomic import write_atomically

_FORMAT = "transformer-bounds head cut 1"


def save_cut(file: str | os.PathLike[str], pod: WeightedPod, ranks: Sequence[np.ndarray]) -> Path:
    tensors = {}
    for site, modes, own in zip(pod.sites, pod.modes, ranks, strict=True):
        tensors[f"{site.name}/ranks"] = torch.tensor(own)
        tensors[f"{site.name}/projections"] = torch.from_numpy(modes.projection(own))
    return write_atomically(Path(file).expanduser(), save(tensors, {"content": _FORMAT, "part": pod.part}))


def load_cut(file: str | os.PathLike[str], model: nn.Module, examples: Examples) -> nn.Module:
    """The attention is found anew, so a cut outlives changes in how a library computes it."""
    try:
        with safe_open(Path(file).expanduser(), "pt") as stored:
            metadata, names = stored.metadata() or {}, stored.keys()
            if metadata.get("content") != _FORMAT:
                raise InputError(f"{os.fspath(file)} is not a cut that HeadRanks.save wrote")
            tensors = {name: stored.get_tensor(name) for name in names}
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read {os.fspath(file)}: {error}") from error
    part: Part = "keys" if metadata.get("part") == "keys" else "values"
    sites = find_attention(evaluation_copy(model), examples)  # not the cut, whose buffers a run may change
    shapes: dict[str, tuple[int, ...]] = {}
    for site in sites:
        heads, dimension = max(site.groups(part)) + 1, site.dimension(part)
        shapes |= {f"{site.name}/ranks": (heads,), f"{site.name}/projections": (heads, dimension, dimension)}
    for name in [*shapes, *tensors]:
        if name not in tensors or tensors[name].shape != shapes.get(name):
            raise InputError(f"{os.fspath(file)} is a cut of another architecture: they differ at {name}")
    narrow = [site.name for site in sites if tensors[f"{site.name}/ranks"].min() < site.dimension(part)]
    cut = evaluation_copy(model)
    watch(cut, sites, Projections(part, {name: tensors[f"{name}/projections"] for name in narrow}))
    return cut
