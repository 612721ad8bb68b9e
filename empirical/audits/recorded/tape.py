"""What a module did to one example, as a graph of torch's own low-level operations.

The graph follows memory, not variables. A tensor is a window on a storage, and each write to a storage makes
a new `Node`. So a view needs no rule, and a statement that works in place cannot be missed.
"""

import bisect
import math
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from bounds.core import InputError

MAX_OPERATIONS = 50_000
PRODUCTS = {"mm", "addmm", "bmm", "baddbmm"}
JOINS = {"cat", "stack"}
_MOVES = JOINS | {"index", "index_select", "gather", "flip", "roll", "repeat", "im2col", "replication_pad1d"}
_OUT_OF_TORCH = {
    *("tolist", "numpy", "__array__", "__dlpack__", "__repr__", "__format__", "__reduce_ex__"),
    *("data_ptr", "storage", "untyped_storage", "apply_", "map_", "map2_"),
}

Window = tuple[tuple[int, ...], tuple[int, ...], int]
"""A tensor's shape, strides and offset in its storage."""


class Unreadable(InputError):
    """The module does something that no step describes. The message is a phrase that follows its name."""

    def __init__(self, phrase: str, node: "Node | None" = None) -> None:
        super().__init__(f"{phrase} ({node.name}{node.line})" if node else phrase)
        self.located = node is not None


@dataclass(eq=False, repr=False)
class Node:
    """A storage just after one operation wrote to the window ``written``."""

    name: str
    size: int = 0
    dtype: torch.dtype = torch.float32
    written: Window = ((), (), 0)
    operation: Any = None
    given: dict[str, Any] = field(default_factory=dict)
    """The operation's arguments by name, with a `Value` for each tensor."""
    result: int = 0
    """Which of the operation's results this is."""
    earlier: "Node | None" = None
    """What the storage held before, if part of that is left."""
    data: Tensor | None = None
    """The storage's contents, kept only if they do not depend on the input."""
    sources: tuple[str, ...] = ()
    """The stored tensors that it was computed from."""
    learnt: bool = False
    first_id: int = 0
    line: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.written[0]

    def own_ids(self) -> Tensor:
        """Each entry that is computed from the input has an id of its own. Other entries have 0."""
        return torch.arange(self.first_id, self.first_id + math.prod(self.shape)).view(self.shape)

    def moved_ids(self) -> Tensor | None:
        """The ids of the entries that the operation copied, or None if it computes."""
        if self.name in ("clone", "_to_copy", "copy"):
            source = self.given.get("src", self.given["self"])
            kinds = {self.dtype, source.node.dtype}
            widens = self.dtype == torch.long and not source.node.dtype.is_floating_point
            exact = widens or len(kinds) == 1 or kinds == {torch.float32, torch.float64}
            return source.ids().expand(self.shape) if exact else None
        if self.name not in _MOVES:
            return None
        moved, *options = self.given.values()
        if any(index.varies or index.node.learnt for index in values_in(options)):
            return None
        # As doubles, which every one of these operations takes.
        ids = tree_map_only(Value, lambda value: value.ids().double(), moved)
        return self.operation(ids, *tree_map_only(Value, Value.constant, options)).long()

    def stored_ids(self) -> Tensor:
        if self.data is not None:
            return torch.zeros(self.size, dtype=torch.long)
        # Tensors that come from different operations are joined by a rule of the reader's.
        joins = self.name in JOINS and len({part.node for part in self.operands if all(part.window[0])}) > 1
        ids = None if joins else self.moved_ids()
        if ids is None:
            ids = self.own_ids()
        stored = self.earlier.stored_ids() if self.earlier else ids.new_zeros(self.size)
        stored.as_strided(*self.written).copy_(ids)
        return stored

    @property
    def operands(self) -> list["Value"]:
        return values_in(list(self.given.values()))

    def operand_ids(self, operand: Any, ids: Tensor) -> Tensor:
        """Of an operation that works entry by entry: the entries of the operand behind these of its own."""
        return operand.ids().expand(self.shape).take(ids - self.first_id)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor, as it was when an operation read it."""

    node: Node
    window: Window

    @property
    def varies(self) -> bool:
        """Whether it depends on the input."""
        return self.node.data is None

    def ids(self) -> Tensor:
        return self.node.stored_ids().as_strided(*self.window)

    def constant(self) -> Tensor:
        if self.node.data is None:
            raise Unreadable("computes a weight from its input")
        return self.node.data.as_strided(*self.window)


def values_in(arguments: Any) -> list[Value]:
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Value)]


def varies(operand: Any) -> bool:
    return isinstance(operand, Value) and operand.varies


def fixed_number(operand: Any) -> float | None:
    """A Python number, or the only entry of a tensor that depends on neither the input nor a parameter."""
    if not isinstance(operand, Value):
        return None if operand is None else float(operand)
    is_number = not (operand.varies or operand.node.learnt) and operand.constant().numel() == 1
    return float(operand.constant()) if is_number else None


class Tape(TorchDispatchMode):
    """Records while it is entered. ``stored`` names the module's tensors."""

    def __init__(self, stored: list[tuple[str, Tensor]], inputs: list[Tensor]) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        """Those that depend on the input, in order."""
        self.refusals: list[Unreadable] = []
        """Kept and not raised, since the module might catch them."""
        self._latest: Any = weakref.WeakKeyDictionary()
        for name, tensor in stored:
            node = self._latest.get(tensor.untyped_storage()) or self._write(tensor, Node("stored"))
            node.sources += (name,)
            node.learnt |= isinstance(tensor, nn.Parameter)
        self.inputs = [self._write(tensor, Node("input"), varying=True) for tensor in inputs]

    def value(self, tensor: Tensor) -> Value:
        node = self._latest.get(tensor.untyped_storage())
        if node is None:
            outside = Node("stored", sources=("a tensor outside the module",))
            node = self._write(tensor, outside)
            node.learnt = isinstance(tensor, nn.Parameter)
        if node.dtype != tensor.dtype or tensor.is_neg() or tensor.is_conj():
            self.refuse("reads a tensor's memory as another type", "view")
        return Value(node, _window(tensor))

    def refuse(self, phrase: str, name: str) -> None:
        self.refusals.append(Unreadable(phrase, Node(name, line=_users_line())))

    def check_read(self, read: list[Value], name: str, *, as_truth: bool = False) -> None:
        """Python is about to see these values, and what it does with them cannot be recorded."""
        for value in read:
            if value.varies:
                self.refuse("reads its input's values in Python, or branches on them", name)
            elif value.node.learnt or (value.node.sources and not as_truth):
                self.refuse(f"turns {value.node.sources[0]!r} into a Python value", name)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # `Exits` can still be listening, as in the masks of transformers 4, and must not hear the tape.
        with torch._C.DisableTorchFunction():
            return self._record(func, args, kwargs)

    def _record(self, func: Any, args: Any, kwargs: Any) -> Any:
        name, parameters = func.overloadpacket.__name__.removesuffix("_"), func._schema.arguments
        if func.namespace != "aten":
            name = f"{func.namespace}.{name}"
        if name == "lift_fresh":
            self._write(args[0], Node("literal"))
        passed = {part.name: arg for part, arg in zip(parameters, args, strict=False)} | (kwargs or {})
        given = {part.name: passed.get(part.name, part.default_value) for part in parameters}
        writes = [given[part.name] for part in parameters if part.is_write]
        targets = [] if torch.Tag.inplace_view in func.tags else list(_tensors(writes))
        given = tree_map_only(Tensor, self.value, given)
        reads_sizes_alone = name.endswith("_like") or name.startswith("new_")
        read = [] if reads_sizes_alone else values_in(given)
        for node in (self.value(target).node for target in targets):
            node.data = None if node.data is None else node.data.clone()

        output = func(*args, **(kwargs or {}))
        self._check(func, name, given, read, output)
        fresh = [tensor for tensor in _tensors(output) if tensor.untyped_storage() not in self._latest]
        varying = any(value.varies for value in read)
        sources = tuple(dict.fromkeys(source for value in read for source in value.node.sources))
        # A buffer that multiplies the input is a weight, although it is no parameter.
        acts_as_weight = (
            varying and bool(sources) and name in PRODUCTS | {"embedding", "index", "convolution"}
        )
        learnt = acts_as_weight or any(value.node.learnt for value in read)
        for result, tensor in enumerate(targets + fresh):
            node = Node(name, result=result, sources=sources, learnt=learnt)
            if varying:
                node.operation, node.given, node.line = func, given, _users_line()
            self._write(tensor, node, varying=varying)
        return output

    def _check(self, func: Any, name: str, given: dict[str, Any], read: list[Value], output: Any) -> None:
        if len(self.nodes) > MAX_OPERATIONS:
            raise Unreadable(f"runs more than the limit of {MAX_OPERATIONS:,} operations")
        if torch.Tag.nondeterministic_seeded in func.tags:
            self.refuse("is random in evaluation mode: give F.dropout training=self.training", name)
        if name == "index":
            masks = [value for value in read[1:] if value.node.dtype in (torch.bool, torch.uint8)]
            self.check_read(masks, name, as_truth=True)
        elif torch.Tag.dynamic_output_shape in func.tags or isinstance(output, int | float | complex):
            self.check_read(read, name, as_truth=isinstance(output, bool))

    def _write(self, tensor: Tensor, node: Node, *, varying: bool = False) -> Node:
        storage = tensor.untyped_storage()
        node.size, node.dtype = storage.nbytes() // tensor.element_size(), tensor.dtype
        node.written = _window(tensor)
        if varying:
            node.earlier = self._latest.get(storage) if tensor.numel() < node.size else None
            last = self.nodes[-1] if self.nodes else Node("")
            node.first_id = last.first_id + math.prod(last.shape)
            self.nodes.append(node)
        else:
            node.data = tensor.detach().as_strided((node.size,), (1,), 0)
        self._latest[storage] = node
        return node

    def owner(self, ids: Tensor) -> Node:
        """The one node that computed these entries."""
        first, last = (self.node_of(int(end)) for end in ids.aminmax())
        if first is not last:
            raise Unreadable("overwrites or pads a part of a tensor", last)
        return last

    def node_of(self, entry: int) -> Node:
        if not entry:
            raise Unreadable("overwrites or pads a part of a tensor with constants")
        return self.nodes[bisect.bisect_right(self.nodes, entry, key=lambda node: node.first_id) - 1]


class Exits(TorchFunctionMode):
    """Sees the ways out of torch that are no operation, such as ``tolist``."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, given = getattr(func, "__name__", ""), [*args, *(kwargs or {}).values()]
        read = given if name in _OUT_OF_TORCH else given[1:] if name == "tensor_split" else []
        if name in ("tensor", "as_tensor", "asarray", "new_tensor"):
            # These read the tensors in a list as Python numbers, and so does a list that is an index.
            read = [part for part in given if isinstance(part, list | tuple)]
        elif name in ("__getitem__", "__setitem__"):
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            read = [part for part in indices if isinstance(part, list | tuple)]
        self.tape.check_read(list(map(self.tape.value, _tensors(read))), name)
        return func(*args, **(kwargs or {}))


def _window(tensor: Tensor) -> Window:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def _tensors(arguments: Any) -> Iterator[Tensor]:
    return (leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor))


def _users_line() -> str:
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("torch.", "einops.", __name__)):
        frame = frame.f_back
    return f" at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else ""
