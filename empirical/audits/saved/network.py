"""Finds the layout that fits a checkpoint, builds its steps, and accounts for every tensor."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from torch import Tensor

from bounds.core import InputError
from empirical.audits.network.steps import Attention, Step, walk
from empirical.audits.saved.builder import Builder, Entries, Mismatch
from empirical.audits.saved.families import LAYOUTS, Layout
from empirical.audits.saved.layout import family_names
from empirical.audits.saved.settings import Settings
from empirical.audits.saved.task_heads import TASK_HEADS, named_class
from empirical.inputs.checkpoints.tensors import Checkpoint, unwrapped
from empirical.inputs.examples import Examples

MAX_LAYERS = 1000
UNEXPLAINED = "the layout has no place for it"
_DESCRIBE = "name a layout with --layout, or describe your own (docs/reference/audit.md)"


@dataclass(frozen=True)
class Network:
    """A checkpoint as a forward pass."""

    family: str
    body: tuple[Step, ...]
    head: tuple[Step, ...]
    """From the last hidden states to a task's output. It may be empty."""
    layers: int
    shape: tuple[Any, ...]
    """Of one example. For a sequence it starts with the largest length, or with None for any."""
    output_width: int
    owner: str
    """The name of the smallest submodule that holds every tensor used."""
    settings: Settings
    used: frozenset[str]
    unused: dict[str, str]
    """Each other tensor, with the reason."""
    layout: Layout | None = None
    """None for a recorded module."""
    tied: bool = False
    """Whether the configuration ties the output matrix to the embedding."""
    example: Examples | None = None
    """The one example on which a module was recorded."""
    link: tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]] | None = None
    """A closing softmax or sigmoid, and its inverse. Every bound ends at the logits before it."""

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.body + self.head

    @property
    def attentions(self) -> list[Attention]:
        return [step for step in walk(self.steps) if isinstance(step, Attention)]


def assemble(checkpoint: Checkpoint, layouts: Sequence[Layout] | None, given: Mapping[str, Any]) -> Network:
    """The network under the one layout that fits. With no ``layouts``, the built-in ones are tried."""
    layouts = layouts or _candidates(checkpoint)
    fitting: dict[str, Network | InputError] = {}
    misses = []
    for layout in layouts:
        settings = Settings(given, checkpoint.config, layout.get("settings", {}))
        for root, layers in _stacks(checkpoint, layout, settings.get("prefix")).items():
            described = f"{layout['name']} under {root!r}" if root else layout["name"]
            try:
                fitting[described] = _built(checkpoint, layout, settings, root, layers)
            except Mismatch as error:
                misses.append(f"as {layout['name']}, {error}")
            except InputError as error:
                fitting[described] = error
    # BERT and RoBERTa have the same tensors, but are saved under their own names.
    fitting = {
        key: fit for key, fit in fitting.items() if re.fullmatch(r"(\w+) under '(.*\.)?\1\.'", key)
    } or fitting
    if len(fitting) > 1:
        raise InputError(
            f"the weights of {checkpoint.name} fit {' and '.join(list(fitting)[:4])} equally: "
            "choose with --layout, or with --set prefix=... among copies"
        )
    if not fitting:
        known = list(dict.fromkeys(layout["name"] for layout in layouts))
        cause = misses[0] if misses else f"its tensors have names such as {next(iter(checkpoint.tensors))!r}"
        if len(known) == 1:
            raise InputError(f"{checkpoint.name} does not fit the layout {known[0]}: {cause}")
        raise InputError(f"{checkpoint.name} is of an unknown family ({cause}): {_DESCRIBE}")
    (found,) = fitting.values()
    if isinstance(found, InputError):
        raise found
    return found


def _candidates(checkpoint: Checkpoint) -> Sequence[Layout]:
    """A model's type is trusted over its tensors' names, which families with other arithmetic share."""
    model_type = checkpoint.config.get("model_type")
    if not model_type:
        return LAYOUTS
    if layouts := [layout for layout in LAYOUTS if model_type in layout["model_types"]]:
        return layouts
    raise InputError(
        f"{checkpoint.name} is of the unknown family {model_type!r:.80}. "
        f"The layouts are {', '.join(family_names())}: {_DESCRIBE}"
    )


def _stacks(checkpoint: Checkpoint, layout: Layout, prefix: str | None) -> dict[str, set[int]]:
    """Each prefix under which the layout's layers stand, with their numbers."""
    before, after = map(re.escape, layout["layer_name"].split("{layer}"))
    pattern = re.compile(rf"((?:[^.]*\.)*?){before}(\d{{1,9}}){after}\.")
    stacks = defaultdict(set)
    for name in checkpoint.tensors:
        if (match := pattern.match(name)) and match[1].startswith(unwrapped(prefix or "")):
            stacks[match[1]].add(int(match[2]))
    return stacks


def _built(
    checkpoint: Checkpoint, layout: Layout, settings: Settings, root: str, layers: set[int]
) -> Network:
    if max(layers) >= MAX_LAYERS:
        raise Mismatch(f"it has more than the limit of {MAX_LAYERS} layers")
    # A language model's file leaves out an output matrix that is tied to the embedding.
    config = checkpoint.config
    predicts_tokens = re.search(
        "LMHead|DoubleHeads|CausalLM|MaskedLM|PreTraining", str(config.get("architectures"))
    )
    may_tie = bool(predicts_tokens and config.get("tie_word_embeddings", layout["name"] != "llama"))
    builder = Builder(checkpoint, settings, layout.get("stored", "out,in"), may_tie=may_tie)
    builder.scopes = [root]
    body = builder.build(layout.get("input", []))
    for layer in range(max(layers) + 1):
        builder.layer = layer
        builder.scopes = [f"{root}{layout['layer_name'].replace('{layer}', str(layer))}."]
        body += builder.build(layout["layer"])
    builder.layer, builder.scopes = None, [root]
    body += builder.build(layout.get("final", []))
    if settings.get("L") not in (None, len(layers)):
        raise InputError(
            f"the configuration has {settings.get('L')} layers, but the weights have {len(layers)}"
        )
    # A task head stands beside the stack of layers, or within it.
    parent = root[: root[:-1].rfind(".") + 1]
    builder.scopes = [root, parent]
    head = _first_head(builder, _possible_heads(layout, config))
    if not any(isinstance(step, Attention) for step in walk(body)):
        raise InputError("the layout has no attention step")
    outside_root = any(not name.startswith(root) for name in builder.used)
    return Network(
        family=layout["name"],
        body=body,
        head=head,
        layers=len(layers),
        shape=builder.shape or (None, builder.input_width),
        output_width=builder.width or 0,
        owner=(parent if outside_root else root).removesuffix("."),
        settings=settings,
        used=frozenset(builder.used),
        unused={name: _reason(name, layout) for name in checkpoint.tensors if name not in builder.used},
        layout=layout,
        tied=may_tie,
    )


def _possible_heads(layout: Layout, config: Mapping[str, Any]) -> Sequence[Entries]:
    """A file may hold tensors that its class never uses, such as a pooler, so a named class decides."""
    _, task = named_class(config)
    heads = TASK_HEADS.get(layout["name"], {}) if layout in LAYOUTS else {}
    if heads and task == "Model":
        return []
    return [heads[task]] if task in heads else layout.get("outputs", [])


def _first_head(builder: Builder, heads: Sequence[Entries]) -> tuple[Step, ...]:
    used, width = builder.used, builder.width
    for head in heads:
        builder.used, builder.width = set(used), width
        try:
            return builder.build(head)
        except Mismatch:
            continue
    builder.used, builder.width = used, width
    return ()


def _reason(name: str, layout: Layout) -> str:
    reasons = layout.get("unused", {})
    return next(
        (str(why) for pattern, why in reasons.items() if fnmatchcase(name, str(pattern))), UNEXPLAINED
    )
