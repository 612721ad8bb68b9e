"""Bounds for the class of networks that holds a live module, without the rest of an audit."""

import math
from typing import NamedTuple

from torch import Tensor, nn

from bounds import Bound, train_test_gap
from bounds.core import InputError, unknown
from bounds.covering import Chain
from empirical.audits.margins import Labelled, margin_guarantee
from empirical.audits.model_class import ModelClass
from empirical.audits.network import samples
from empirical.audits.network.changes import Changes
from empirical.audits.network.doubts import doubts
from empirical.audits.network.forward_check import check_forward, probes_for
from empirical.audits.network.measure import measure
from empirical.audits.network.opening import open_model
from empirical.audits.network.steps import Embedding
from empirical.inputs.examples import Examples


class ClassSize(NamedTuple):
    """What `bounds.excess_risk` needs to know of a class."""

    entropy: Bound
    """Under the rank cover, in ``eps``."""
    B_f: float
    """Bounds the ℓ2 norm of the output at any position."""
    outputs: int


def class_bound(
    module: nn.Module, examples: Examples, *, loss: str, delta: float, b: float | None = None
) -> Bound:
    """A Bound in n, which pays for reading the norms after training on ``examples``.

    For ``"zero-one"`` it bounds the error rate. For ``"clipped-squared"`` it bounds the train-test gap of
    the squared error cut at ``b``. Its ``indication`` is None for a guarantee.
    """
    if loss == "zero-one":
        return margin_guarantee(module, examples, delta).bound
    if loss != "clipped-squared" or b is None:
        raise InputError(unknown("loss", loss, ["zero-one", "clipped-squared, with b"]))
    held, radius, reasons = _opened(module, examples)
    # A test input outside the training data's ball is charged b, so no B_x has to be assumed.
    reads_ids = isinstance(held.network.body[0], Embedding)
    net, rounded = held.on_a_grid(radius, reasons, B_x_from_data=not reads_ids)
    # The loss over 2√b, once centred, is a prediction of size at most √b/4 that the network's cover serves.
    sizes = {"B_f": math.sqrt(b) / 4, "kappa": 2 * math.sqrt(b), "b": b}
    return train_test_gap(net.entropy("rank"), delta=rounded.delta(delta), **sizes)


def class_size(module: nn.Module, examples: Examples) -> ClassSize:
    """Of the networks whose norms are at most the module's, on inputs no larger than ``examples``."""
    held, radius, reasons = _opened(module, examples)
    net = held.as_measured(radius, reasons)
    B_f = float(Chain(net.blocks).on(radius=radius).radius)
    return ClassSize(net.entropy("rank"), B_f, held.network.output_width)


def _opened(module: nn.Module, examples: Examples) -> tuple[ModelClass, float, list[str]]:
    labelled = Labelled(examples.named_inputs or examples.inputs[0], examples.targets)
    if len(examples.inputs) > 1:
        raise InputError("it needs a model with one input")
    model = open_model(module, None, {}, None, labelled.inputs)
    sequences: list[Tensor] = labelled.sequences(model)
    check_forward(model, probes_for(model, sequences))
    reads_ids = isinstance(model.network.body[0], Embedding)
    radius = 1.0 if reads_ids else samples.largest_norm(sequences, model.network)
    return (
        ModelClass(model.network, measure(model.network.steps), Changes()),
        radius,
        doubts(model, checked=True),
    )
