"""From a module and an example of its input to a network, or to a refusal that names the cause."""

import pickle
import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from bounds.core import InputError
from empirical.audits.network import real_model
from empirical.audits.network.network import Network
from empirical.audits.network.steps import Activation, Attention, Linear, Norm, Step, main_input, walk
from empirical.audits.network.token_steps import Cut, Flatten, Mean, Select
from empirical.audits.recorded.examples import examples, stored_tensors
from empirical.audits.recorded.operations import Reader
from empirical.audits.recorded.tape import Exits, Node, Tape, Unreadable, Value
from empirical.audits.recorded.weights import Weights
from empirical.inputs.checkpoints.files import first_line
from empirical.inputs.checkpoints.tensors import Checkpoint, in_memory, unwrapped
from empirical.inputs.examples import Examples
from empirical.inputs.models import evaluation_copy, running

NEVER_READ = "the module's output does not depend on it"
_ATTEMPTS = 6
_LINKS: dict[str, Any] = {
    "_softmax": (partial(torch.softmax, dim=-1), torch.log),
    "_log_softmax": (partial(torch.log_softmax, dim=-1), torch.clone),
    "sigmoid": (torch.sigmoid, torch.logit),
}


def read_module(module: nn.Module, real: nn.Module, batches: Sequence[Examples], N: int | None) -> Network:
    """Record the module on the first example that it takes and that can be read. ``real`` is the check."""
    name = type(module).__name__
    # float32 unless it is float64 already, because many a forward pass casts to float32.
    precision = torch.float64 if any(p.dtype == torch.float64 for p in module.parameters()) else torch.float32
    tried = (real_model.in_precision(example, precision) for example in examples(module, batches, N))
    refusals: list[Unreadable] = []
    failures: list[str] = []
    with torch.inference_mode(False), running():
        scratch = evaluation_copy(module, precision, "cpu")
        for example, transposed in islice(_that_run(scratch, tried, failures), _ATTEMPTS):
            try:
                tape, output = _recorded(evaluation_copy(module, precision, "cpu"), example, transposed)
                network = _network(module, tape, output, example)
            except Unreadable as refusal:
                refusals.append(refusal)
                continue
            # One example was recorded, so the axis of examples is the first that has length 1, if any has.
            shape = output.window[0]
            call = partial(_output, transposed, shape.index(1) if 1 in shape else 0, network.output_width)
            return replace(network, real=real_model.on_a_copy(real, call), module=real)
    if refusals:
        # An attempt with the axes the wrong way round says the least.
        cause = min(refusals, key=lambda refusal: "batch_first" in str(refusal))
        raise InputError(f"{name} {cause}")
    raise InputError(
        f"{name} ran on none of the inputs that were tried ({(failures or ['none fit'])[0]}): "
        "pass a batch that it takes, examples first, as inputs="
    )


def _called(real: nn.Module, batch: Examples, transposed: bool) -> Tensor:
    given = real_model.sequences_first(batch) if transposed else batch
    return torch.atleast_1d(real_model.main_output(given.call(real)))


def _output(transposed: bool, axis: int, width: int, real: nn.Module, batch: Examples) -> Tensor:
    return _called(real, batch, transposed).movedim(axis, 0).reshape(len(batch), -1, width)


def _that_run(
    real: nn.Module, tried: Iterator[Examples], failures: list[str]
) -> Iterator[tuple[Examples, bool]]:
    """Each example that the module takes, and whether it takes it with the tokens first."""
    batch_first = all(part.batch_first for part in real.modules() if isinstance(part, nn.MultiheadAttention))
    for example in tried:
        shape = tuple(main_input(example).shape[1:])
        for transposed in [False] if batch_first or len(shape) > 2 else [False, True]:
            try:
                _called(real, example.map(torch.clone), transposed)
            except Exception as error:
                failures.append(f"on examples of shape {shape}: {first_line(error)}")
            else:
                yield example, transposed


def _recorded(copy: Any, example: Examples, transposed: bool) -> tuple[Tape, Value]:
    for part in copy.modules():
        if hasattr(getattr(part, "config", None), "_attn_implementation"):
            part.config._attn_implementation = "eager"
    # Unless it is told that it is being traced, `transformers` reads masks to warn and to skip work.
    library = sys.modules.get("transformers.utils.import_utils")
    traced = patch.object(library, "is_torchdynamo_compiling", lambda: True) if library else nullcontext()
    given = example.map(torch.clone)
    tape = Tape(stored_tensors(copy), given.all_inputs)
    generators = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    # The plain kernel shows attention as products and a softmax, just as when it is written by hand.
    try:
        with traced, sdpa_kernel(SDPBackend.MATH), Exits(tape), tape:
            output = _called(copy, given, transposed)
    except Exception as error:
        raise Unreadable(f"does what cannot be recorded ({first_line(error)})") from error
    if generators != pickle.dumps((random.getstate(), np.random.get_state())):  # noqa: NPY002
        raise Unreadable("is random in evaluation mode: it draws from Python's or numpy's generator")
    value = tape.value(output)
    if tape.refusals or not value.varies:
        raise (tape.refusals or [Unreadable("gives no tensor that depends on its input")])[0]
    return tape, value


def _network(module: nn.Module, tape: Tape, output: Value, example: Examples) -> Network:
    main = tape.inputs[[x is main_input(example) for x in example.all_inputs].index(True)]
    reader = Reader(tape, main, Weights({name: tensor.dtype for name, tensor in stored_tensors(module)}))
    # In the order in which they ran, which keeps the reader's recursion as shallow as one layer.
    for node in _needed(tape, output):
        if node.name in ("mm", "addmm") and node.learnt:
            reader.stream(node.own_ids())
    ids = output.ids()
    last = tape.owner(ids)
    if last.name in _LINKS:
        ids = last.operand_ids(last.given["self"], ids)
    flow = reader.flow(ids).settled()
    if not flow.in_order():
        raise Unreadable("gives its output in another order than by example, token and coordinate")
    cut, shape = reader.cut, main.shape[1:]
    uncut = cut is None or (cut.shape == shape and cut.flatten().equal(torch.arange(cut.numel())))
    steps = flow.steps if cut is None or uncut else (Cut(cut), *flow.steps)
    body = _before_the_head(steps)
    stored, used = list(map(unwrapped, module.state_dict())), set(map(unwrapped, output.node.sources))
    return Network(
        checkpoint=Checkpoint(type(module).__name__, {}, lambda: in_memory(module.state_dict())),
        family="traced",
        steps=steps,
        has_head=len(body) < len(steps),
        shape=shape,
        output_width=flow.width,
        settings=_settings(body),
        used=frozenset(used.intersection(stored)),
        unused={name: NEVER_READ for name in stored if name not in used},
        unconfirmed=("no forward check confirms that the recording computes what the module does",),
        example=example,
        link=_LINKS.get(last.name),
    )


def _needed(tape: Tape, output: Value) -> list[Node]:
    wanted = {output.node}
    for node in reversed(tape.nodes):
        if node in wanted:
            wanted.update([operand.node for operand in node.operands], [node.earlier or node])
    return [node for node in tape.nodes if node in wanted]


def _settings(body: tuple[Step, ...]) -> dict[str, Any]:
    """The settings that all layers share, for the report."""
    seen: dict[str, set[Any]] = {
        "H": {step.H for step in walk(body) if isinstance(step, Attention)},
        "activation": {step.name for step in walk(body) if isinstance(step, Activation)},
        "norm_eps": {step.epsilon for step in walk(body) if isinstance(step, Norm)},
    }
    return {name: values.pop() for name, values in seen.items() if len(values) == 1}


def _before_the_head(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """The head starts at the first pooling or linear map on the main path after the last attention."""
    attending = [p for p, step in enumerate(steps) if any(isinstance(s, Attention) for s in walk([step]))]
    places = range(max(attending, default=1), len(steps))
    return steps[: next((p for p in places if isinstance(steps[p], Linear | Mean | Select | Flatten)), None)]
