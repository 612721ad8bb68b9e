"""Masks, ids and pooling weights for other examples, by running the recorded operations on them again."""

from collections.abc import Collection
from functools import cache

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from empirical.audits.network.steps import Side
from empirical.audits.recorded.tape import Node, Tape, Unreadable, Value, Window
from empirical.inputs.examples import Examples


def side_of(tape: Tape, ids: Tensor) -> Side:
    """A function that recomputes these entries, such as a mask, for any batch. No weight may affect them."""
    node = tape.owner(ids)
    if node.learnt:
        raise Unreadable("computes a mask or an index from its weights", node)
    whole = Value(node, node.written)
    return lambda batch: replay(tape, whole, batch).reshape(len(batch), -1)[:, ids - node.first_id]


def replay(tape: Tape, value: Value, batch: Examples, zeroed: Collection[Node] = ()) -> Tensor:
    """Recompute a value for each example, along a new first axis. That has length 1 for a constant."""

    @cache
    def stored(node: Node) -> Tensor:
        if node.data is not None:
            return node.data[None]
        if node in zeroed:
            return torch.zeros(1, node.size, dtype=node.dtype)
        result = given(node) if node in tape.inputs else computed(node)
        before = stored(node.earlier) if node.earlier else result.new_zeros(1, node.size)
        after = before.expand(max(len(before), len(result)), -1).clone(memory_format=torch.contiguous_format)
        _through(after, node.written).copy_(result)
        return after

    def given(node: Node) -> Tensor:
        # A shorter example repeats its last entry, and the step that asked cuts the answer back.
        examples = batch.all_inputs[tape.inputs.index(node)].cpu().to(node.dtype)
        for axis, size in enumerate(node.shape[1:], start=1):
            examples = examples.index_select(axis, torch.arange(size).clamp(max=examples.shape[axis] - 1))
        return examples[:, None]

    def computed(node: Node) -> Tensor:
        tensors = [_through(stored(operand.node), operand.window) for operand in node.operands]
        count = max(map(len, tensors))

        def one_example(*own: Tensor) -> Tensor:
            supply = iter(own)
            first, *rest = tree_map_only(Value, lambda _: next(supply), node.given).items()
            return tree_leaves(node.operation(first[1], **dict(rest)))[node.result]

        # As copies, since the operation may work in place.
        return torch.vmap(one_example)(*(part.expand(count, *part.shape[1:]).clone() for part in tensors))

    return _through(stored(value.node), value.window)


def _through(storages: Tensor, window: Window) -> Tensor:
    shape, strides, offset = window
    return storages.as_strided((len(storages), *shape), (storages.shape[1], *strides), offset)
