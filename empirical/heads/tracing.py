"""Following one pass of a model, to see which products a softmax joins."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakTensorKeyDictionary

from empirical.heads.sites import PRODUCTS, axis_names
from empirical.heads.watching import Function, Interceptor
from empirical.inputs.examples import Examples
from empirical.inputs.models import running

_SOFTMAXES = {"softmax", "log_softmax", "special_softmax"}
_REARRANGING = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("permute", "transpose", "swapaxes", "swapdims", "movedim", "moveaxis", "t", "T", "mT", "__getitem__"),
}
_MIXING = {"linear", "conv1d", "conv2d", "addmm", "layer_norm", "rms_norm"}
"""What comes out of these is no longer a logit, even where it has the same shape."""
_NO_ORIGIN = -1


@dataclass(eq=False)
class _Frame:
    """One call of a module."""

    path: str
    start: int
    """How many products the model had made by then."""
    products: int = 0


@dataclass(frozen=True)
class Operand:
    """A tensor of a product, and a letter for each of its axes, as in an einsum."""

    tensor: Tensor
    letters: str
    place: int = 0


@dataclass(eq=False)
class _Product:
    number: int
    frames: list[_Frame]
    operands: tuple[Operand, Operand]
    letters: str
    shape: torch.Size
    used: bool = False
    """Whether it has served as logits already."""


@dataclass(frozen=True)
class _Lineage:
    """How a tensor descends from a product."""

    origins: Tensor
    """For each entry, the flat index of the product's entry that it came from."""
    softmax_over: str | None = None
    """The product's axes along which a softmax has run. Empty after an ``exp``, which may be part of one."""


@dataclass(frozen=True)
class Candidate:
    """Two products with a softmax between. It is attention if its keys and values belong to the examples."""

    frame: _Frame
    first: int
    second: int
    queries: Operand
    keys: Operand
    logits: str
    weights: str
    values: Operand
    outputs: Operand


class _Tracer(Interceptor):
    def __init__(self) -> None:
        super().__init__()
        self.frames: list[_Frame] = []
        self.lineages = WeakTensorKeyDictionary()
        self.found: list[Candidate] = []

    def enter(self, path: str, *_: Any) -> None:
        self.frames.append(_Frame(path, self.products))

    def leave(self, *_: Any) -> None:
        frame = self.frames.pop()
        frame.products = self.products - frame.start

    def hear(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        if func is nn.functional.scaled_dot_product_attention:
            self._fused(args, result)
        elif func in PRODUCTS:
            self._product(func, args, result)
        elif isinstance(result, Tensor) and result.is_floating_point():
            # Of two routes from one product, as in weights.type_as(logits), the one through a softmax wins.
            routes = self._inherited(func, args, kwargs, result)
            self.lineages[result] = dict(sorted(routes, key=lambda route: route[1].softmax_over is not None))
        return result

    def _fused(self, args: list[Any], result: Tensor) -> None:
        def operand(tensor: Tensor, last: str, place: int = 0) -> Operand:
            return Operand(tensor, "ABCDEFGH"[: tensor.ndim - 2][::-1] + last, place)

        frame = self.frames[-1]
        step, logits = self.products - frame.start, operand(result, "ts").letters
        queries, keys, values = operand(args[0], "td"), operand(args[1], "sd", 1), operand(args[2], "se")
        self.found.append(
            Candidate(frame, step, step, queries, keys, logits, logits, values, operand(result, "te"))
        )

    def _product(self, func: Function, args: list[Any], result: Tensor) -> None:
        names = axis_names(func, args)
        if names is None:
            return
        left, right, letters = names
        # Counted from the end, since torch's own layer turns to baddbmm when it is given a mask.
        operands = (Operand(args[-2], left, -2), Operand(args[-1], right, -1))
        joined = []
        for weights, values in (operands, operands[::-1]):
            for logits, lineage in self.lineages.get(weights.tensor, {}).items():
                over = _softmax_axes(logits, lineage, weights, letters)
                if over and not logits.used:
                    joined.append(logits)
                    self._join(logits, over, weights, values, Operand(result, letters))
        for logits in joined:
            logits.used = True
        if not joined:
            product = _Product(self.products, list(self.frames), operands, letters, result.shape)
            origins = torch.arange(result.numel(), device=result.device).view(result.shape)
            self.lineages[result] = {product: _Lineage(origins)}

    def _join(self, logits: _Product, over: str, weights: Operand, values: Operand, outputs: Operand) -> None:
        frame = [frame for frame in self.frames if frame in logits.frames][-1]
        queries, keys = logits.operands if over[0] in logits.operands[1].letters else logits.operands[::-1]
        first, second = logits.number - frame.start, self.products - frame.start
        self.found.append(
            Candidate(frame, first, second, queries, keys, logits.letters, weights.letters, values, outputs)
        )

    def _inherited(
        self, func: Function, args: Any, kwargs: dict[str, Any], result: Tensor
    ) -> Iterator[tuple[_Product, _Lineage]]:
        """Entrywise steps keep the origins, and steps that move entries are applied to the origins too."""
        name = getattr(func.__self__ if func.__name__ == "__get__" else func, "__name__", "")  # type: ignore[attr-defined]
        sources = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        for source in sources:
            for product, lineage in self.lineages.get(source, {}).items():
                origins, over = lineage.origins, lineage.softmax_over
                if name in _REARRANGING and source is sources[0] and args:
                    origins = func(origins.contiguous(), *args[1:], **kwargs)
                elif name in ("cat", "concat", "concatenate"):
                    parts = [origins if part is source else _no_origins(part) for part in args[0]]
                    origins = func(parts, *args[1:], **kwargs)
                if name in _SOFTMAXES and origins.shape == result.shape:
                    axis = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis"))
                    over = _varying(product, origins, [-1 if axis is None else axis])
                elif name in ("exp", "exp_") and over is None:
                    over = ""
                if origins.shape == result.shape and name not in _MIXING and not product.used:
                    yield product, _Lineage(origins, over)


def _no_origins(tensor: Tensor) -> Tensor:
    return torch.full_like(tensor, _NO_ORIGIN, dtype=torch.int64)


def _varying(product: _Product, origins: Tensor, axes: list[int]) -> str:
    """The product's axes that change along these axes of a descendant. A single key changes none."""
    rows = origins.movedim(axes, list(range(len(axes)))).flatten(0, len(axes) - 1)
    row = rows.reshape(len(rows), -1)[:, -1].cpu().numpy()
    indices = np.unravel_index(row[row != _NO_ORIGIN], product.shape)
    changing = [letter for letter, index in zip(product.letters, indices, strict=True) if len(set(index)) > 1]
    return "".join(changing) or product.letters[-1]


def _softmax_axes(logits: _Product, lineage: _Lineage, weights: Operand, result: str) -> str | None:
    """The axes of the logits that a product sums over, if a softmax ran along just those."""
    summed = [axis for axis, letter in enumerate(weights.letters) if letter not in result]
    if lineage.softmax_over is None or not summed:
        return None
    over = _varying(logits, lineage.origins, summed)
    if lineage.softmax_over:
        return over if over == lineage.softmax_over else None
    totals = weights.tensor.float().sum(summed)
    return over if ((totals - 1).abs() < 0.02).logical_or(totals == 0).all() else None


def candidates(model: nn.Module, examples: Examples) -> list[Candidate]:
    """What may be attention in one pass over these examples, in the order in which it ran."""
    with ExitStack() as hooks, running(), _Tracer() as tracer:
        for path, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_pre_hook(partial(tracer.enter, path)))
                hooks.enter_context(module.register_forward_hook(tracer.leave, prepend=True))
        examples.run(model)
    return tracer.found
