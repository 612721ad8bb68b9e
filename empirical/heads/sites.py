"""Where a model computes attention, and how its tensors map to (examples, heads, positions, features)."""

import math
import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from bounds.core.errors import InputError

Part = Literal["keys", "values"]
"""What a cut narrows. Keys are narrowed through the queries, and values through the heads' outputs."""

Role = Literal["queries", "keys", "outputs"]

_OPERANDS: dict[Callable[..., Any], tuple[str, ...]] = {
    scaled_dot_product_attention: ("query", "key", "value"),
    **dict.fromkeys((torch.matmul, Tensor.matmul, Tensor.__matmul__), ("input", "other")),
    torch.linalg.matmul: ("input", "other"),
    **dict.fromkeys((torch.bmm, Tensor.bmm, torch.mm, Tensor.mm), ("input", "mat2")),
    **dict.fromkeys((torch.baddbmm, Tensor.baddbmm), ("input", "batch1", "batch2")),
    torch.einsum: (),
}
PRODUCTS = frozenset(_OPERANDS)
"""The calls that can multiply queries by keys, or weights by values."""


def by_position(
    func: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of a product, with its operands given by position."""
    if func is torch.einsum and isinstance(args[-1], list | tuple):
        return [args[0], *args[-1]], {}
    named = dict(kwargs)
    return [*args, *(named.pop(name) for name in _OPERANDS[func][len(args) :])], named


def axis_names(func: Callable[..., Any], args: list[Any]) -> tuple[str, str, str] | None:
    """A product of two tensors as an einsum: the letters of both, and of the result."""
    if func is torch.einsum:
        first, equation = 1, args[0].replace(" ", "")
    else:
        first, equation = len(_OPERANDS[func]) - 2, "...ij,...jk->...ik"
    operands = args[first:]
    if len(operands) != 2 or min(operand.ndim for operand in operands) < 2:
        return None
    inputs, arrow, result = equation.partition("->")
    if not arrow:
        once = [letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1]
        result = "..." + "".join(sorted(once))
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    terms = inputs.split(",")
    hidden = [
        operand.ndim - len(term.replace("...", "")) for term, operand in zip(terms, operands, strict=True)
    ]
    left, right, result = (
        term.replace("...", spare[:count][::-1])
        for term, count in zip([*terms, result], [*hidden, max(hidden)], strict=True)
    )
    return left, right, result


@dataclass(frozen=True)
class Layout:
    """The axes of one tensor. They are numbered after the examples' axis has been split in two."""

    split: tuple[int, tuple[int, int]] | None
    """The axis that holds the examples, and the two sizes it splits into. The examples' size is −1.
    None for learnt queries that all examples share."""
    order: tuple[int, ...]
    """The axes of the examples, of the heads and of the positions, and last that of the features."""
    heads: range
    """Where in that order the heads are."""
    count: int
    """Of heads."""
    width: int

    def _ordered(self, tensor: Tensor) -> Tensor:
        return (tensor.unflatten(*self.split) if self.split else tensor).permute(self.order)

    def by_head(self, tensor: Tensor, *, any_count: bool = False) -> Tensor:
        """The tensor as (examples, heads, positions, features).

        With grouped heads, a model may lay them out anew at each call, as Hugging Face's do when a batch is
        padded. It may repeat the keys for each query head, which ``any_count`` allows. For a single token,
        it may put a group's queries in the place of positions.
        """
        try:
            ordered = self._ordered(tensor)
            heads = math.prod(ordered.shape[axis] for axis in self.heads)
            count = heads if any_count else self.count
            if count % heads == 0 and ordered.shape[-1] == self.width:
                return ordered.reshape(len(ordered) if self.split else 1, count, -1, self.width)
        except (RuntimeError, IndexError):
            pass
        raise InputError(
            f"attention was found with {self.count} heads of dimension {self.width}, "
            f"and now runs on a tensor of shape {tuple(tensor.shape)}"
        )

    def like(self, original: Tensor, by_head: Tensor) -> Tensor:
        """The inverse of `by_head`. It keeps the original's strides, on which a later ``view`` may rely."""
        restored = by_head.reshape(self._ordered(original).shape)
        restored = restored.movedim(tuple(range(restored.ndim)), self.order).reshape(original.shape)
        return (
            restored if restored.stride() == original.stride() else torch.empty_like(original).copy_(restored)
        )


@dataclass(frozen=True)
class Site:
    """One softmax attention of a model. A module that runs several times, with one set of weights, is one."""

    name: str
    module: str
    """The path of the innermost module whose ``forward`` holds both products."""
    products: int
    """How many products one call of that module makes."""
    first: int
    """Which of them multiplies queries by keys."""
    second: int
    """Which multiplies weights by values. It is the same one for ``scaled_dot_product_attention``."""
    places: tuple[int, int]
    """Of the queries and the keys among the first product's arguments."""
    queries: Layout
    keys: Layout
    outputs: Layout
    key_groups: tuple[int, ...]
    """For each query head, the key head that it reads."""
    value_groups: tuple[int, ...]
    calls: int = 1
    """In one pass through the model."""

    @property
    def heads(self) -> int:
        return self.queries.count

    @property
    def key_dim(self) -> int:
        return self.queries.width

    @property
    def value_dim(self) -> int:
        return self.outputs.width

    def groups(self, part: Part) -> tuple[int, ...]:
        return self.key_groups if part == "keys" else self.value_groups

    def dimension(self, part: Part) -> int:
        return self.key_dim if part == "keys" else self.value_dim


def role_of(part: Part) -> Role:
    """The tensor that is projected to narrow this part."""
    if part not in ("keys", "values"):
        raise InputError(f"part must be 'keys' or 'values', not {part!r:.80}")
    return "queries" if part == "keys" else "outputs"
