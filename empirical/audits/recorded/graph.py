"""A forward pass as a `torch.fx` graph, whose leaves are torch's own functions.

Every node is computed on one example as it is recorded. So a module may read sizes, and branch on them, as
it does on real tensors. It may not branch on its input's values, because a graph cannot hold that.
"""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import Tensor, fx, nn

from bounds.core import InputError

MAX_OPERATIONS = 20_000

_READ_NO_VALUES = {
    *(
        "shape",
        "size",
        "dim",
        "ndim",
        "numel",
        "dtype",
        "device",
        "is_floating_point",
        "is_nested",
        "is_cuda",
    ),
    *("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "new_tensor"),
}
_READ_FIRST_ARGUMENT = {"to", "type_as", "expand_as", "view_as", "reshape_as"}


class Unreadable(InputError):
    """The module does something that no step describes. The message is a phrase that follows its name."""


def trace(module: nn.Module, batch: Tensor) -> fx.Graph:
    """The graph of ``module(batch)``.

    A node's ``meta`` has its ``value``, whether it ``reads_input``, the names of the stored tensors that it
    was computed from as ``sources``, and the ``module`` in which it ran.
    """
    return _Tracer(module, batch).trace(_Call(module))


def name_of(node: fx.Node) -> str:
    """One name for an operation, whether it was written as a function, a method or in place."""
    target: Any = node.args[1] if node.target is getattr else node.target
    return str(getattr(target, "__name__", target)).strip("_")


def value_of(arguments: Any) -> Any:
    return fx.map_arg(arguments, lambda node: node.meta["value"])


def apply(node: fx.Node, arguments: Any, keywords: Any) -> Any:
    """The node's operation, on other arguments."""
    if isinstance(node.target, str):
        return getattr(arguments[0], node.target)(*arguments[1:], **keywords)
    return node.target(*arguments, **keywords)


def main_output(output: Any) -> Any:
    """Of several outputs, the logits, or else the first."""
    if isinstance(output, Mapping):
        return output.get("logits", next(iter(output.values()), None))
    if isinstance(output, tuple | list):
        return output[0]
    return output if isinstance(output, Tensor | fx.Proxy) else getattr(output, "logits", None)


class _Call(nn.Module):
    """Calls the module as its user does: with one argument, and through its hooks."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Tensor:
        return main_output(self.module(x))


class _Proxy(fx.Proxy):
    def __getattr__(self, name: str) -> Any:
        if callable(getattr(self.node.meta["value"], name)):
            return super().__getattr__(name)
        return self.tracer.create_proxy("call_function", getattr, (self, name), {})

    def __len__(self) -> int:
        return len(self.node.meta["value"])

    def __iter__(self) -> Iterator[Any]:
        return (
            self.tracer.create_proxy("call_function", operator.getitem, (self, i), {})
            for i in range(len(self))
        )

    def __bool__(self) -> bool:
        return self.tracer.create_proxy("call_function", bool, (self,), {})  # type: ignore[return-value]

    def __float__(self) -> float:
        return self.tracer.create_proxy("call_function", float, (self,), {})  # type: ignore[return-value]

    def __int__(self) -> int:
        return self.tracer.create_proxy("call_function", int, (self,), {})  # type: ignore[return-value]


class _Tracer(fx.Tracer):
    def __init__(self, module: nn.Module, batch: Tensor) -> None:
        super().__init__(autowrap_modules=())  # type: ignore[arg-type]
        self.batch, self.running = batch, [""]
        self.module_names = {id(part): name for name, part in module.named_modules()}
        self.tensor_names: dict[int, list[str]] = {}
        for named in module.named_parameters, module.named_buffers:
            for name, tensor in named(remove_duplicate=False):
                self.tensor_names.setdefault(id(tensor), []).append(name)

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        # Going into every module shows what subclasses, hooks and pruning do.
        self.running.append(self.module_names.get(id(m), self.running[-1]))
        output = forward(*args, **kwargs)
        self.running.pop()
        return output

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: Any) -> Any:
        return self.proxy(self.create_arg(attr_val)) if isinstance(attr_val, Tensor) else attr_val

    def create_arg(self, a: Any) -> Any:
        if not isinstance(a, Tensor):
            return (
                a.item() if hasattr(type(a), "__array_interface__") and not a.ndim else super().create_arg(a)
            )
        names = self.tensor_names.get(id(a), [])
        node = self.graph.create_node("get_attr", names[0] if names else "constant")
        node.meta.update(value=a, reads_input=False, sources=tuple(names))
        return node

    def create_node(
        self, kind: str, target: Any, args: Any, kwargs: Any, *rest: Any, **named: Any
    ) -> fx.Node:
        if len(self.graph.nodes) > MAX_OPERATIONS:
            raise Unreadable(f"runs more than the limit of {MAX_OPERATIONS:,} operations")
        node = super().create_node(kind, target, args, kwargs, *rest, **named)
        node.meta["module"] = self.running[-1]
        if kind == "placeholder":
            node.meta.update(value=self.batch.clone(), reads_input=True, sources=())
        elif kind != "output":
            name, read = name_of(node), node.all_input_nodes
            read = [] if name in _READ_NO_VALUES else read[:1] if name in _READ_FIRST_ARGUMENT else read
            node.meta.update(
                value=apply(node, value_of(args), value_of(kwargs)),
                reads_input=any(parent.meta["reads_input"] for parent in read),
                sources=tuple(
                    dict.fromkeys(
                        s for parent in read if not parent.meta["reads_input"] for s in parent.meta["sources"]
                    )
                ),
            )
        return node

    def proxy(self, node: fx.Node) -> Any:
        """What holds no tensor, such as a size, goes back to the module as it is."""
        value = node.meta["value"]
        if any(isinstance(part, Tensor) for part in (value if isinstance(value, tuple | list) else [value])):
            return _Proxy(node, self)
        if node.meta["reads_input"] and value is not None:
            raise Unreadable(f"reads its input's values in Python, by {name_of(node)}{place_of(node)}")
        if node.meta["sources"] and not isinstance(value, bool | None):
            raise Unreadable(f"turns {node.meta['sources'][0]!r} into a Python value{place_of(node)}")
        return value


def place_of(node: fx.Node) -> str:
    return f" in {node.meta['module']}" if node.meta["module"] else ""


def needed(graph: fx.Graph) -> list[fx.Node]:
    """The nodes between the input and the output, in order."""
    *nodes, output = graph.nodes
    wanted = set(output.all_input_nodes)
    for node in nodes:
        written = str(getattr(node.target, "__name__", node.target))
        in_place = re.fullmatch(r"[a-z]\w*_|setitem", written) or node.kwargs.get("inplace")
        if node.op.startswith("call") and node.meta["reads_input"] and in_place and not node.users:
            raise Unreadable(f"changes a tensor in place, by {written}{place_of(node)}")
    for node in reversed(nodes):
        if node in wanted and node.meta["reads_input"]:
            wanted.update(node.all_input_nodes)
    return [node for node in nodes if node in wanted and node.meta["reads_input"]]
