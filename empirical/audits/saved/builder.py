"""Turns a layout's entries into steps, by finding each tensor and checking its shape."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, StrictBool
from torch import Tensor
from torch.nn import functional

from bounds.core import InputError
from empirical.audits.network import steps
from empirical.audits.network.steps import Linear, Step, Weight, main_input
from empirical.audits.network.token_steps import Cut, Gain, Insert, Mean, Select, Shift
from empirical.audits.saved.families import Layout
from empirical.audits.saved.settings import Settings, activation_name
from empirical.inputs.checkpoints.tensors import Checkpoint
from empirical.inputs.examples import Examples

Axes = Literal["out,in", "in,out"]
Entries = Sequence[Any]
_Pair = Annotated[Sequence[Entries], Field(min_length=2, max_length=2)]

_WEIGHT_ENDINGS = (".weight", "_weight", ".gamma", "")
_BIAS_ENDINGS = (".bias", "_bias", ".beta")
_POOLS: dict[str, Step] = {
    "first": Select(0, 1),
    "last": Select(-1, None),
    "rest": Select(1, None),
    "mean": Mean(),
}


class Mismatch(InputError):
    """The checkpoint's tensors are not those that the layout describes."""


class Builder:
    """Follows the tokens' width, and notes the tensors that it used.

    Each public method but `build` is a kind of step. Its signature is the format that users' layouts follow.
    """

    def __init__(self, checkpoint: Checkpoint, layout: Layout, settings: Settings) -> None:
        self.checkpoint, self.layout, self.settings = checkpoint, layout, settings
        classes = str(checkpoint.config.get("architectures"))
        ties = checkpoint.config.get("tie_word_embeddings", layout["name"] != "llama")
        self.may_tie = bool(ties and re.search("LMHead|DoubleHeads|CausalLM|MaskedLM|PreTraining", classes))
        """A language model's file leaves out an output matrix that is tied to the embedding."""
        self.scopes = [""]
        """The prefixes under which a name is looked for, in turn."""
        self.layer: int | None = None
        self.shape: tuple[Any, ...] = ()
        """Of an example of token ids or an image, as `Network.shape`."""
        self.fixed_length: int | None = None
        self.input_width: int | None = None
        self.width: int | None = None
        self.used: frozenset[str] = frozenset()

    def build(self, entries: Entries, scopes: list[str], layer: int | None = None) -> tuple[Step, ...]:
        self.scopes, self.layer = scopes, layer
        built: list[Step] = []
        for entry in entries:
            fields = dict(entry)
            made = getattr(self, fields.pop("step"))(**fields)
            built += made if isinstance(made, list) else [made]
        return tuple(built)

    def embedding(
        self, tokens: str, positions: str = "", types: str = "", after_padding: StrictBool = False
    ) -> list[Step]:
        self._comes_first("an embedding")
        made: list[Step] = [steps.Embedding(self._table(tokens, "embedding"))]
        self.shape = (None,)
        if positions:
            table = self._table(positions, "positions")
            padding = self.settings.need("pad_token_id") if after_padding else -1
            self.shape = (table.shape[1] - padding - 1,)
            made.append(Shift(table, partial(_after_padding, padding) if after_padding else None))
        return made + ([Shift(self._table(types, "token types"), _token_types)] if types else [])

    def patches(self, projection: str, class_token: str, positions: str) -> list[Step]:
        self._comes_first("patches")
        name = self._need(projection)
        shape = self._shape(name)
        if len(shape) != 4:
            raise Mismatch(f"{name!r} has shape {shape}, where a convolution's is needed")
        self.width = shape[0]
        weight = self._weight(name, "patches", (shape[0], math.prod(shape[1:])), lambda t: t.flatten(1))
        table, size = self._table(positions, "positions"), self.checkpoint.config.get("image_size")
        square = [math.isqrt(table.shape[1] - 1) * side for side in shape[2:]]
        self.shape = (shape[1], *(size if isinstance(size, list | tuple) else [size] * 2 if size else square))
        if (self.shape[1] // shape[2]) * (self.shape[2] // shape[3]) != table.shape[1] - 1:
            raise Mismatch(f"{table.tensor!r} does not have a position for each patch of the image_size")
        self.fixed_length = table.shape[1]
        pixels = torch.arange(math.prod(self.shape), dtype=torch.float64).view(self.shape)
        token = self._vector(self._need(class_token), "class token", shape[0])
        return [
            Cut(functional.unfold(pixels, shape[2:], stride=shape[2:]).T.long()),
            Linear(weight, self._bias(projection, "patches", shape[0])),
            Insert(token, before=True),
            Shift(table),
        ]

    def linear(
        self, tensor: str, role: str = "", bias: str = "", tied: str = "", stored: Axes | None = None
    ) -> Linear:
        if tied and self.may_tie and not self._find(tensor, _WEIGHT_ENDINGS):
            weight = self._matrix(tied, role or tensor, "out,in")
        else:
            weight = self._matrix(tensor, role or tensor, stored or self.layout.get("stored", "out,in"))
        self._takes(weight, weight.shape[1])
        self.width = weight.shape[0]
        return Linear(weight, self._bias(tensor, weight.role, self.width, otherwise=bias))

    def attention(
        self,
        q: str = "",
        k: str = "",
        v: str = "",
        o: str = "",
        qkv: str = "",
        split: Literal["blocks", "heads"] = "blocks",
        rotary: StrictBool = False,
    ) -> Step:
        if bool(q) == bool(qkv) or (qkv and (k or v)):
            raise InputError("in a layout, attention takes either qkv, or q with k and v")
        if rotary and not (qkv or (k and v)):
            raise InputError("in a layout, rotary attention needs k and v")
        first = self.linear(qkv or q, "q")
        width, layer = first.weight.shape[1], self.layer or 0
        if qkv:
            query, key, value = self._unfused(first, split)
        else:
            query, key, value = first, self._projection(k, "k", width), self._projection(v, "v", width)
        H, unpruned = self.settings.heads(layer), self.settings.need("H")
        m_h = _divided(query.weight, H, f"H = {H} heads")
        if unpruned != H and m_h * unpruned != width:
            raise InputError(f"{query.weight.tensor!r} does not have the size that pruned_heads gives it")
        key_heads = _divided(key.weight, m_h, f"heads of dimension {m_h}")
        if H % key_heads:
            raise InputError(f"{H} heads cannot share {key_heads} key heads equally: is H right?")
        value_heads = 1 if value.weight.tensor is None else H if key.weight.tensor is None else key_heads
        joined = H * _divided(value.weight, value_heads, f"{value_heads} value heads")
        output = self._projection(o, "o", joined)
        causal, window = bool(self.settings.get("causal")), self.settings.window(layer)
        offsets = partial(_offsets, causal, window, self.fixed_length)
        turns = (partial(_rotated, self._frequencies(m_h)),) * 2 if rotary else None
        scale = self.settings.logit_scale(m_h, layer)
        return steps.Attention(query, key, value, output, H, scale, offsets, turns)

    def pool(self, at: Literal["first", "last", "rest", "mean"]) -> Step:
        padding: Any = self.checkpoint.config.get("pad_token_id")
        skips_padding = at == "last" and len(self.shape) == 1 and isinstance(padding, int)
        return Mean(partial(_last_token, padding)) if skips_padding else _POOLS[at]

    def layer_norm(self, tensor: str, optional: StrictBool = False) -> list[Step]:
        return self._norm(tensor, optional, centred=True)

    def rms_norm(self, tensor: str, optional: StrictBool = False) -> list[Step]:
        return self._norm(tensor, optional, centred=False)

    def activation(self, name: str = "") -> Step:
        return steps.Activation(activation_name(name or self.settings.need("activation")))

    def projection(self, radius: Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)]) -> Step:
        return steps.Projection(radius)

    def residual(self, steps: Entries) -> Step:
        return self._branches([steps, []], multiplied=False)

    def sum(self, branches: _Pair) -> Step:
        return self._branches(branches, multiplied=False)

    def product(self, branches: _Pair) -> Step:
        return self._branches(branches, multiplied=True)

    def _norm(self, tensor: str, optional: bool, *, centred: bool) -> list[Step]:
        if optional and not self._find(tensor, _WEIGHT_ENDINGS):
            return []
        name = self._need(tensor)
        width = math.prod(self._shape(name))
        gain, bias = self._vector(name, f"{tensor} gain", width), self._bias(tensor, tensor, width)
        self._takes(gain, width)
        made: list[Step] = [steps.Norm(width, self.settings.need("norm_eps"), centred), Gain(gain)]
        return [*made, Shift(bias)] if bias else made

    def _branches(self, branches: Sequence[Entries], *, multiplied: bool) -> Step:
        before, built, widths = self.width, [], set()
        for branch in branches:
            self.width = before or self.input_width
            built.append(self.build(branch, self.scopes, self.layer))
            widths.add(self.width or self.input_width)
        if len(widths - {None}) > 1:
            raise Mismatch(f"branches that are joined give tokens of different widths, {widths}")
        return steps.Branches(tuple(built), multiplied)

    def _frequencies(self, m_h: int) -> Tensor:
        """A live model turns by those in its buffer, which ``.half()`` rounds."""
        configured, live = self.settings.rotary_frequencies(m_h), self.checkpoint.frequencies
        return live.double().cpu() if live is not None and live.shape == configured.shape else configured

    def _projection(self, tensor: str, role: str, width: int) -> Linear:
        self.width = width
        return self.linear(tensor, role) if tensor else steps.identity(role, self.layer, width)

    def _unfused(self, fused: Linear, split: str) -> list[Linear]:
        """Rows run q, k, v in three blocks, or q, k, v within each head in turn."""
        runs = self.settings.heads(self.layer or 0) if split == "heads" else 1
        if fused.weight.shape[0] % (3 * runs):
            raise Mismatch(f"{fused.weight.tensor!r} does not split into q, k and v")
        rows = torch.arange(fused.weight.shape[0]).view(runs, 3, -1)
        return [
            fused.rows(rows[:, place].flatten()).labelled(role, self.layer)
            for place, role in enumerate("qkv")
        ]

    def _comes_first(self, what: str) -> None:
        if self.width is not None or self.layer is not None:
            raise InputError(f"in a layout, {what} must be the first step of 'input'")

    def _takes(self, weight: Weight, width: int) -> None:
        if self.width is None:
            self.input_width = self.width = width
        if width != self.width:
            raise Mismatch(f"{weight.tensor!r} takes tokens of width {width}, but gets width {self.width}")

    def _table(self, tensor: str, role: str) -> Weight:
        """One stored row per index, which is (in, out)."""
        table = self._matrix(tensor, role, "in,out")
        if self.width not in (None, table.shape[0]):
            raise Mismatch(f"{table.tensor!r} holds vectors of width {table.shape[0]}, not {self.width}")
        self.width = table.shape[0]
        return table

    def _matrix(self, tensor: str, role: str, stored: str) -> Weight:
        """A table may have axes of length 1 before its two, and a convolution after them."""
        name = self._need(tensor)
        shape = self._shape(name)
        sides = shape[-2:] if stored == "in,out" else shape[:2]
        if len(sides) != 2 or math.prod(sides) != math.prod(shape):
            raise Mismatch(f"{name!r} has shape {shape}, where a matrix is needed")
        if stored == "in,out":
            return self._weight(name, role, sides[::-1], lambda matrix: matrix.reshape(sides).T)
        return self._weight(name, role, sides, lambda matrix: matrix.reshape(sides))

    def _bias(self, tensor: str, role: str, length: int, otherwise: str | None = None) -> Weight | None:
        name = self._find(tensor, _BIAS_ENDINGS) or (otherwise and self._find(otherwise, [""]))
        return self._vector(name, f"{role} bias", length) if name else None

    def _vector(self, name: str, role: str, length: int) -> Weight:
        shape = self._shape(name)
        if shape[-1:] != (length,) or math.prod(shape) != length:
            raise Mismatch(f"{name!r} has shape {shape}, where a vector of {length} is needed")
        return self._weight(name, role, (length,), torch.flatten)

    def _weight(
        self, name: str, role: str, shape: tuple[int, ...], view: Callable[[Tensor], Tensor]
    ) -> Weight:
        if 0 in shape:
            raise Mismatch(f"{name!r} is empty")
        self.used |= {name}
        return Weight(role, self.layer, name, shape, lambda: view(self.checkpoint.read(name)))

    def _shape(self, name: str) -> tuple[int, ...]:
        return self.checkpoint.tensors[name].shape

    def _need(self, tensor: str) -> str:
        if name := self._find(tensor, _WEIGHT_ENDINGS):
            return name
        raise Mismatch(f"there is no tensor {self.scopes[0] + tensor + '.weight'!r}")

    def _find(self, tensor: str, endings: Iterable[str]) -> str | None:
        names = [scope + tensor + ending for ending in endings for scope in self.scopes]
        return next((name for name in names if name in self.checkpoint.tensors), None)


def _ids(batch: Examples) -> Tensor:
    return main_input(batch).cpu().long()


def _after_padding(padding: int, batch: Examples) -> Tensor:
    """RoBERTa counts positions from after the padding token's id, and does not count that token."""
    counted = _ids(batch) != padding
    return counted.cumsum(1) * counted + padding


def _token_types(batch: Examples) -> Tensor:
    return batch.named_inputs.get("token_type_ids", 0 * _ids(batch)).cpu()


def _last_token(padding: int, batch: Examples) -> Tensor:
    """A decoder's classifier reads the last token that is not padding."""
    ids = _ids(batch)
    return functional.one_hot((torch.arange(ids.shape[1]) * (ids != padding)).argmax(1), ids.shape[1])


def _offsets(causal: bool, window: int | None, length: int | None, batch: Examples) -> Tensor:
    """A query sees no padding, and no key that is ``window`` or more behind it."""
    N = length or main_input(batch).shape[1]
    every = torch.ones(len(batch), 1, N, N, dtype=torch.bool)
    hidden = every.triu(1 if causal else N) | every.tril(-min(window or N, N))
    if (mask := batch.named_inputs.get("attention_mask")) is not None:
        if mask.shape != (len(batch), N):
            raise InputError("attention_mask must have one entry for each token")
        hidden = hidden | (mask.cpu() == 0)[:, None, None]
    return torch.where(hidden, -math.inf, 0.0)


def _rotated(frequencies: Tensor, vectors: Tensor) -> Tensor:
    """Coordinates j and j + m_h/2 turn together, by their frequency for each position."""
    angles, (first, second) = torch.arange(vectors.shape[1])[:, None] * frequencies, vectors.chunk(2, dim=2)
    cosine, sine = angles.cos(), angles.sin()
    return torch.cat([first * cosine - second * sine, second * cosine + first * sine], dim=2)


def _divided(weight: Weight, parts: int, into: str) -> int:
    if weight.shape[0] % parts:
        raise InputError(
            f"the {weight.shape[0]} rows of {weight.label} do not divide into {into}: is H right?"
        )
    return weight.shape[0] // parts
