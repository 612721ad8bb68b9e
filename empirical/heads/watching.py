"""Seeing and replacing queries, keys and head outputs while a model runs its own code.

A module that holds attention has its ``forward`` wrapped. Only while that runs do torch's calls come through
here, so the rest of the model pays nothing, and a method that calls submodules, like ``generate``, works.
"""

import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from bounds.core.errors import InputError
from empirical.heads.sites import PRODUCTS, Role, Site, by_position

Function = Callable[..., Any]

_MULTI_HEAD = nn.functional.multi_head_attention_forward
# A mode sees that function as one call. This copy of it does not announce itself, so its steps are seen.
_multi_head_steps = FunctionType(
    _MULTI_HEAD.__code__,
    {**_MULTI_HEAD.__globals__, "has_torch_function": lambda tensors: False},
    argdefs=_MULTI_HEAD.__defaults__,
)


class Interceptor(TorchFunctionMode):
    """Hands each call of torch to `hear`, with the steps of torch's attention layer one by one."""

    products = 0
    """How many matrix products came before this call."""

    def hear(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        """Make the call, and return its result. A product's operands are in the list ``args``."""
        raise NotImplementedError

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is _MULTI_HEAD:
            with self:
                return _multi_head_steps(*args, **(kwargs or {}))
        if func not in PRODUCTS:
            return self.hear(func, args, kwargs or {})
        result = self.hear(func, *by_position(func, args, kwargs or {}))
        self.products += 1
        return result


class Observer:
    """What `watch` calls. Tensors have the shape (examples, heads, positions, features).

    It must call none of `PRODUCTS`, which a watcher further out would count among the model's own.
    """

    roles: tuple[Role, ...] = ()
    """Which tensors `see` is shown."""
    replays = False
    """Whether `attended` is called."""

    def see(self, site: Site, role: Role, tensor: Tensor) -> Tensor:
        """Return the tensor, or another to use in its place."""
        return tensor

    def attended(self, site: Site, attend: Callable[[Tensor], Tensor]) -> None:
        """``attend`` gives the heads' outputs for other queries, with this call's keys, mask and values."""


class _Replay:
    """The model's own steps from the queries to the outputs, to be run again on other queries."""

    def __init__(self, site: Site, queries: Tensor) -> None:
        self.site, self.queries = site, queries
        self.steps: list[tuple[Function, Any, Any]] = []
        self.derived = {id(queries)}
        device = queries.device.type
        self.autocast = torch.autocast(
            device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)
        )

    def record(self, func: Function, arguments: Any, result: Any) -> None:
        if any(id(leaf) in self.derived for leaf in tree_leaves(arguments)):
            self.steps.append((func, arguments, result))
            self.derived.update(id(leaf) for leaf in tree_leaves(result) if isinstance(leaf, Tensor))

    def __call__(self, queries: Tensor) -> Tensor:
        new = {id(self.queries): self.site.queries.like(self.queries, queries.to(self.queries))}
        for func, arguments, old in self.steps:
            args, kwargs = tree_map(lambda leaf: new.get(id(leaf), leaf), arguments)
            with self.autocast:
                result = func(*args, **kwargs)
            pairs = zip(tree_leaves(old), tree_leaves(result), strict=True)
            new.update((id(before), now) for before, now in pairs if isinstance(before, Tensor))
        return self.site.outputs.by_head(result)


class _Call(Interceptor):
    """One call of a module that holds attention. Its products are told apart by their order."""

    def __init__(self, sites: Sequence[Site], observer: Observer) -> None:
        super().__init__()
        self.sites, self.observer = sites, observer
        self.replays: dict[str, _Replay] = {}

    def hear(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        starting = [site for site in self.sites if func in PRODUCTS and site.first == self.products]
        ending = [site for site in self.sites if func in PRODUCTS and site.second == self.products]
        for site in starting:
            queries, keys = site.places
            args[queries] = self._shown(site, "queries", args[queries])
            args[keys] = self._shown(site, "keys", args[keys])
            if self.observer.replays:
                args[queries] = args[queries][...]  # a new object, in case the keys are the same tensor
                self.replays[site.name] = _Replay(site, args[queries])
        result = func(*args, **kwargs)
        for replay in self.replays.values():
            replay.record(func, (args, kwargs), result)
        for site in ending:
            if self.observer.replays:
                self.observer.attended(site, self.replays.pop(site.name))
            result = self._shown(site, "outputs", result)
        return result

    def _shown(self, site: Site, role: Role, tensor: Tensor) -> Tensor:
        if role not in self.observer.roles:
            return tensor
        layout = getattr(site, role)
        by_head = layout.by_head(tensor, any_count=role == "keys")
        replaced = self.observer.see(site, role, by_head)
        return tensor if replaced is by_head else layout.like(tensor, replaced)


class WatchedForward:
    """Stands in for a module's ``forward``. It is no closure, so the module can be copied and pickled."""

    def __init__(self, module: nn.Module, sites: Sequence[Site], observer: Observer) -> None:
        self.module, self.sites, self.observer = module, sites, observer
        self.replaced = vars(module).get("forward")

    @property
    def _forward(self) -> Function:
        """Not stored, since pickle looks a method up by its name, which a decorator may have changed."""
        return self.replaced or type(self.module).forward.__get__(self.module)

    @property
    def __signature__(self) -> inspect.Signature:
        """Not ``__wrapped__``: a fingerprint would follow that alone, and take all cuts for one model."""
        return inspect.signature(self._forward)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with _Call(self.sites, self.observer) as call:
            result = self._forward(*args, **kwargs)
        if call.products != self.sites[0].products:
            raise InputError(
                f"{self.sites[0].name} made {call.products} matrix products, and {self.sites[0].products} "
                "when its attention was found: they must not depend on the data or on training mode"
            )
        return result


def watch(model: nn.Module, sites: Sequence[Site], observer: Observer) -> list[WatchedForward]:
    """Change the model in place, so that the observer is called at these sites from now on.

    It must be an `evaluation_copy`, in which no fused encoder layer skips the attention module inside.
    """
    wrappers = []
    for path in dict.fromkeys(site.module for site in sites):
        module = model.get_submodule(path)
        wrappers.append(WatchedForward(module, [s for s in sites if s.module == path], observer))
        module.forward = wrappers[-1]
    return wrappers
