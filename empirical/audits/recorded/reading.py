"""From a module and an example of its input to a network, or to a refusal that names the cause."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor, fx, nn

from bounds.core import InputError
from empirical.audits.network.real_model import Forward
from empirical.audits.network.steps import Activation, Attention, Linear, Norm, Step, walk
from empirical.audits.network.token_steps import Flatten, Mean, Select
from empirical.audits.recorded import graph
from empirical.audits.recorded.flow import BATCH
from empirical.audits.recorded.graph import Unreadable
from empirical.audits.recorded.inputs import Input, Raw
from empirical.audits.recorded.operations import Linked, Operations, Stream
from empirical.audits.recorded.weights import Constant, Weights
from empirical.audits.saved.files import first_line
from empirical.audits.saved.network import Network
from empirical.audits.saved.settings import Settings
from empirical.audits.saved.tensors import Checkpoint, in_memory, unwrapped
from empirical.inputs.models import evaluation_copy, running

NEVER_READ = "the module's output does not depend on it"
_ATTEMPTS = 6
_MOVES = {
    *("view", "reshape", "view_as", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze", "unfold"),
    *("transpose", "permute", "movedim", "swapaxes", "t", "T", "mT", "contiguous", "clone", "detach"),
    *("getitem", "select", "narrow", "chunk", "split", "unbind", "flip"),
}
_CASTS = {"to", "type", "type_as", "float", "double", "half", "bfloat16", "long", "int", "cpu"}


def takes_one_input(module: nn.Module) -> bool:
    if type(module).forward is nn.Module.forward:
        return False
    try:
        inspect.signature(module.forward).bind(None)
    except TypeError:
        return False
    return True


def read_module(module: nn.Module, examples: Iterable[Tensor]) -> tuple[Checkpoint, Network, Forward]:
    """By the first of the examples on which the module runs and can be read. Each is one input, unbatched."""
    checkpoint = Checkpoint(type(module).__name__, {}, lambda: in_memory(module.state_dict()))
    # float32 unless it is float64 already, because many a forward pass casts to float32.
    precision = torch.float64 if any(p.dtype == torch.float64 for p in module.parameters()) else torch.float32
    real, refusals = evaluation_copy(module, precision, "cpu"), []
    failures: list[str] = []
    with running():
        for example, axis in islice(_that_run(real, examples, precision, failures), _ATTEMPTS):
            drawn = torch.get_rng_state()
            _run(real, example, axis, precision)
            if not drawn.equal(torch.get_rng_state()):
                raise InputError(
                    f"{checkpoint.name} is random in evaluation mode: give F.dropout training=self.training"
                )
            try:
                network, output_axis = _read(
                    evaluation_copy(module, precision, "cpu"), checkpoint, example, axis, precision
                )
            except Unreadable as refusal:
                refusals.append(refusal)
            else:
                return checkpoint, network, partial(_real_output, module, network, axis, output_axis)
    if refusals:
        raise InputError(
            f"{checkpoint.name} {refusals[0]}, which the audit cannot trace: "
            "describe the model with layout=, or give layout='torch-pre-norm' or 'torch-post-norm' to audit "
            "its encoder alone (docs/reference/audit.md)"
        )
    cause = f" ({failures[0]})" if failures else ""
    raise InputError(
        f"{checkpoint.name} ran on none of the inputs that were tried{cause}: "
        "pass a batch that it takes, examples first, as inputs="
    )


def _real_output(module: nn.Module, network: Network, axis: int, output_axis: int, batch: Tensor) -> Tensor:
    """As (1, tokens, width). Tensors said to be unused are altered, so that the check tests that too."""

    def output(precision: torch.dtype) -> Tensor:
        real = evaluation_copy(module, precision, "cpu")
        for name, tensor in real.state_dict().items():
            if unwrapped(name) in network.unused and tensor.is_floating_point():
                tensor.add_(torch.rand_like(tensor))
        return _run(real, batch[0], axis, precision).movedim(output_axis, 0)

    try:
        outputs = output(torch.float64)
    except RuntimeError:
        # The module casts to float32 itself.
        outputs = output(torch.float32)
    return outputs[:1].reshape(1, -1, network.output_width)


def _batch(example: Tensor, axis: int, precision: torch.dtype) -> Tensor:
    return torch.stack([example.to(precision if example.is_floating_point() else torch.long)] * BATCH, axis)


def _run(real: nn.Module, example: Tensor, axis: int, precision: torch.dtype) -> Tensor:
    return graph.main_output(real(_batch(example, axis, precision)))


def _that_run(
    real: nn.Module, examples: Iterable[Tensor], precision: torch.dtype, failures: list[str]
) -> Iterator[tuple[Tensor, int]]:
    """Each example that gives one output for each of a batch's members, with the axis that holds those."""
    sequence_first = any(
        isinstance(part, nn.MultiheadAttention) and not part.batch_first for part in real.modules()
    )
    for example in examples:
        for axis in (0, 1) if sequence_first and example.ndim < 3 else (0,):
            try:
                if BATCH in _run(real, example, axis, precision).shape:
                    yield example, axis
            except Exception as error:
                failures.append(f"on examples of shape {tuple(example.shape)}: {first_line(error)}")


def _read(
    copy: nn.Module, checkpoint: Checkpoint, example: Tensor, axis: int, precision: torch.dtype
) -> tuple[Network, int]:
    """The network, and the axis of the module's output that holds the examples."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = graph.needed(graph.trace(copy, _batch(example, axis, precision)))
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"does what torch.fx cannot follow ({first_line(error)})") from error
    if not nodes:
        raise Unreadable("gives no tensor that depends on its input")
    source, weights = Input(example), Weights(checkpoint, precision)
    operations = Operations(source, weights)
    meanings: dict[fx.Node, Any] = {nodes[0]: Raw(source.raw().places.movedim(0, axis))}
    for node in nodes[1:]:
        try:
            meanings[node] = _meaning(node, meanings, operations)
        except Unreadable as refusal:
            raise Unreadable(f"{refusal} ({graph.name_of(node)}{graph.place_of(node)})") from None
    output = meanings[nodes[-1]]
    flow = source.flow(output.logits if isinstance(output, Linked) else output).settled()
    in_order = (
        a
        for a in range(flow.places.ndim)
        if flow.places.shape[a] == BATCH and replace(flow, places=flow.places.movedim(a, 0)).in_order()
    )
    if (output_axis := next(in_order, None)) is None:
        raise Unreadable("gives its output in another order than by example, token and coordinate")
    body, head = _body_and_head(source.steps() + flow.steps)
    network = Network(
        family="traced",
        body=body,
        head=head,
        layers=weights.layers,
        input_width=None if source.is_ids else source.places.shape[1],
        output_width=flow.width,
        owner="",
        settings=_settings(body),
        used=frozenset(weights.used),
        unused={name: NEVER_READ for name in checkpoint.tensors if name not in weights.used},
        traced_shape=tuple(example.shape),
        link=output.link if isinstance(output, Linked) else None,
    )
    return network, output_axis


def _settings(body: tuple[Step, ...]) -> Settings:
    """For the report alone: those that are the same in every layer."""
    steps = list(walk(body))
    seen: dict[str, set[Any]] = {
        "H": {step.H for step in steps if isinstance(step, Attention)},
        "activation": {step.name for step in steps if isinstance(step, Activation)},
        "norm_eps": {step.epsilon for step in steps if isinstance(step, Norm)},
    }
    settings = Settings({}, {}, {})
    settings.used = {name: values.pop() for name, values in seen.items() if len(values) == 1}
    return settings


def _meaning(node: fx.Node, meanings: dict[fx.Node, Any], operations: Operations) -> Any:
    def argument(parent: fx.Node) -> Any:
        known = parent.meta["reads_input"]
        return meanings[parent] if known else Constant(parent.meta["value"], parent.meta["sources"])

    name, (arguments, keywords) = graph.name_of(node), fx.map_arg((node.args, node.kwargs), argument)
    read = [meanings[parent] for parent in node.all_input_nodes if parent.meta["reads_input"]]
    if any(meaning is None or isinstance(meaning, Linked) for meaning in read) and name not in _MOVES:
        raise Unreadable("computes with attention weights, or with the result of a softmax or sigmoid")
    if name in _CASTS:
        if (
            node.meta["value"].is_floating_point()
            != node.all_input_nodes[0].meta["value"].is_floating_point()
        ):
            raise Unreadable("casts between whole numbers and floats")
        if node.meta["value"].dtype in (torch.float16, torch.bfloat16):
            raise Unreadable("rounds to half precision")
        return arguments[0]
    if name in _MOVES and (len(read) == 1 or name.endswith("_as")):
        return _moved(node, arguments[0])
    if name.startswith("_") or not hasattr(operations, name):
        raise Unreadable("uses an operation that is not known")
    operation = getattr(operations, name)
    try:
        given = inspect.signature(operation).bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise Unreadable(f"uses an option that is not known: {error}") from None
    if any(isinstance(given.get(role), Stream) for role in ("weight", "bias")):
        raise Unreadable("computes a weight from its input")
    return operation(*arguments, **keywords)


def _moved(node: fx.Node, meaning: Any) -> Any:
    """The operation, done to the places of the entries."""
    if any(not parent.meta["reads_input"] and parent.meta["sources"] for parent in node.all_input_nodes):
        raise Unreadable("indexes by a stored tensor, or indexes one by its input")
    rest, keywords = graph.value_of((node.args[1:], node.kwargs))
    if isinstance(meaning, tuple):
        return meaning[rest[0]]
    if isinstance(meaning, Linked):
        return replace(meaning, logits=_moved(node, meaning.logits))
    if not isinstance(meaning, Stream):
        raise Unreadable("computes with attention weights, or indexes a constant by its input")
    if node.target is torch.nn.functional.unfold:
        if torch.tensor(keywords.get("padding", 0)).any():
            raise Unreadable("pads its input")
        return replace(meaning, places=graph.apply(node, (meaning.places.double(), *rest), keywords).long())
    places = graph.apply(node, (meaning.places.contiguous(), *rest), keywords)
    if isinstance(places, Tensor):
        return replace(meaning, places=places)
    return tuple(replace(meaning, places=part) for part in places)


def _body_and_head(steps: tuple[Step, ...]) -> tuple[tuple[Step, ...], tuple[Step, ...]]:
    """The head starts at the first pooling or linear map on the main path after the last attention."""
    attending = [
        place for place, step in enumerate(steps) if any(isinstance(s, Attention) for s in walk([step]))
    ]
    starts = (
        p
        for p in range(max(attending, default=1), len(steps))
        if isinstance(steps[p], Linear | Mean | Select | Flatten)
    )
    start = next(starts, len(steps))
    return steps[:start], steps[start:]
