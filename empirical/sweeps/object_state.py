"""The state of a library's object, in a form that is the same in every process."""

import copyreg
import hashlib
import sys
from typing import Any

import numpy as np

from bounds import Bound

_BYTES_AT_A_TIME = 2**26


def object_state(value: Any) -> list[Any]:
    """What pickle would store, less the caches and addresses that some types add. Raises if it cannot say."""
    torch, pandas = sys.modules.get("torch"), sys.modules.get("pandas")
    if isinstance(value, np.ma.MaskedArray):
        return [value.data, np.ma.getmaskarray(value)]
    if isinstance(value, np.ndarray):
        return [str(value.dtype), value.shape, value.tolist() if value.dtype.hasobject else _digest(value)]
    if torch and isinstance(value, torch.Tensor) and value.layout == torch.strided:
        flat = value.detach().cpu().resolve_conj().contiguous().view(-1)
        return [str(value.dtype), tuple(value.shape), flat.view(torch.uint8).numpy()]
    if pandas and isinstance(value, pandas.DataFrame):
        return [value.index, *(column for _, column in value.items())]
    if pandas and isinstance(value, pandas.Series | pandas.Index):
        return [value.name, value.to_numpy(), value.index if isinstance(value, pandas.Series) else None]
    if isinstance(value, Bound):
        return [value.name, value.latex(), repr(value), dict(value.values)]
    reducer: Any = copyreg.dispatch_table.get(type(value))
    recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return [recipe]
    # The fourth and fifth parts are iterators over the object's items.
    return [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]


def _digest(array: np.ndarray) -> str:
    """Hash an array in parts, so that a strided or memory-mapped array is never copied whole."""
    digest = hashlib.sha256()
    for part in np.array_split(np.atleast_1d(array), 1 + array.nbytes // _BYTES_AT_A_TIME):
        digest.update(part.tobytes())
    return digest.hexdigest()
