"""Finds the layout that fits a checkpoint, builds its steps, and accounts for every tensor."""

import copy
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from torch import nn

from bounds.core import InputError
from empirical.audits.network.network import Network
from empirical.audits.network.steps import Step
from empirical.audits.saved.builder import Builder, Mismatch
from empirical.audits.saved.doubts import UNEXPLAINED, left_out, unconfirmed
from empirical.audits.saved.families import FAMILIES, LAYOUTS, Layout, layouts_named
from empirical.audits.saved.modules import live_forward, saved_forward
from empirical.audits.saved.settings import Settings
from empirical.audits.saved.task_heads import TASK_HEADS, named_class
from empirical.inputs.checkpoints.tensors import Checkpoint, unwrapped

MAX_LAYERS = 1000
_DESCRIBE = "name a layout with --layout, or describe your own (docs/reference/audit.md)"


def assemble(
    checkpoint: Checkpoint,
    layouts: Sequence[Layout] | None,
    given: Mapping[str, Any],
    module: nn.Module | None = None,
) -> Network:
    """The network under the one layout that fits. With no ``layouts``, the built-in ones are tried."""
    layouts = layouts or _candidates(checkpoint)
    fitting: dict[str, Network | InputError] = {}
    misses = []
    for layout in layouts:
        settings = Settings(given, checkpoint.config, layout.get("settings", {}))
        for root, layers in _stacks(checkpoint, layout, settings.get("prefix")).items():
            described = f"{layout['name']} under {root!r}" if root else layout["name"]
            try:
                fitting[described] = _built(Builder(checkpoint, layout, settings), root, layers, module)
            except Mismatch as error:
                misses.append(f"as {layout['name']}, {error}")
            except InputError as error:
                fitting[described] = error
    # BERT and RoBERTa have the same tensors, but are saved under their own names.
    by_name = {key: fit for key, fit in fitting.items() if re.fullmatch(r"(\w+) under '(.*\.)?\1\.'", key)}
    fitting = by_name or fitting
    if len(fitting) > 1:
        raise InputError(
            f"the weights of {checkpoint.name} fit {' and '.join(list(fitting)[:4])} equally: "
            "choose with --layout, or with --set prefix=... among copies"
        )
    if not fitting:
        cause = misses[0] if misses else f"its tensors have names such as {next(iter(checkpoint.tensors))!r}"
        if len({layout["name"] for layout in layouts}) == 1:
            raise InputError(f"{checkpoint.name} does not fit the layout {layouts[0]['name']}: {cause}")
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
    if layouts := layouts_named(str(model_type)):
        return layouts
    raise InputError(
        f"{checkpoint.name} is of the unknown family {model_type!r:.80}. "
        f"The layouts are {', '.join(FAMILIES)}: {_DESCRIBE}"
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


def _built(builder: Builder, root: str, layers: set[int], module: nn.Module | None) -> Network:
    checkpoint, layout, settings = builder.checkpoint, builder.layout, builder.settings
    if max(layers) >= MAX_LAYERS:
        raise Mismatch(f"it has more than the limit of {MAX_LAYERS} layers")
    body = builder.build(layout.get("input", []), [root])
    for layer in range(max(layers) + 1):
        scope = f"{root}{layout['layer_name'].replace('{layer}', str(layer))}."
        body += builder.build(layout["layer"], [scope], layer)
    body += builder.build(layout.get("final", []), [root])
    if (configured := settings.get("L")) not in (None, len(layers)):
        raise InputError(f"the configuration has {configured} layers, but the weights have {len(layers)}")
    # A task head stands beside the stack of layers, or within it.
    parent = root[: root[:-1].rfind(".") + 1]
    head, builder = _first_head(builder, [root, parent])
    network = Network(
        checkpoint=checkpoint,
        family=layout["name"],
        steps=body + head,
        has_head=bool(head),
        shape=builder.shape or (None, builder.input_width),
        output_width=builder.width or 0,
        settings={"N": settings.get("N")} | settings.used,
        used=builder.used,
        unused={name: _reason(name, layout) for name in checkpoint.tensors if name not in builder.used},
        module=module,
    )
    if not network.attentions:
        raise InputError("the layout has no attention step")
    owner = (root if all(name.startswith(root) for name in builder.used) else parent).removesuffix(".")
    return replace(
        network,
        real=saved_forward(network) if module is None else live_forward(module, owner, network),
        left_out=tuple(left_out(network, owner)),
        unconfirmed=tuple(unconfirmed(network, layout, settings, tied=builder.may_tie)),
    )


def _first_head(builder: Builder, scopes: list[str]) -> tuple[tuple[Step, ...], Builder]:
    """The first task head whose tensors exist, and the builder as that leaves it."""
    layout, (_, task) = builder.layout, named_class(builder.checkpoint.config)
    # A file may hold tensors that its class never uses, such as a pooler, so a named class decides.
    by_class = TASK_HEADS.get(layout["name"], {}) if layout in LAYOUTS else {}
    if by_class and task == "Model":
        return (), builder
    for entries in [by_class[task]] if task in by_class else layout.get("outputs", []):
        trial = copy.copy(builder)
        with suppress(Mismatch):
            return trial.build(entries, scopes), trial
    return (), builder


def _reason(name: str, layout: Layout) -> str:
    reasons = (why for pattern, why in layout.get("unused", {}).items() if fnmatchcase(name, pattern))
    return next(reasons, UNEXPLAINED)
