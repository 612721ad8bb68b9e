"""Bounds for the class of networks that holds a live module, without the rest of an audit."""

import math
from typing import NamedTuple

from torch import nn

from bounds import Bound, train_test_gap
from bounds.core import InputError, unknown
from empirical.audits.margins import best_margin, small_margins
from empirical.audits.network.forward_check import check_forward, compared
from empirical.audits.network.measure import measure
from empirical.audits.network.model_class import ModelClass, output_radius
from empirical.audits.network.samples import fitted
from empirical.audits.opening import open_model
from empirical.inputs.examples import Examples
from empirical.inputs.independence import draws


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
    the squared error cut at ``b``. Its ``indication`` is None for a guarantee. Each row counts as one draw.
    """
    if loss != "zero-one" and (loss != "clipped-squared" or b is None):
        raise InputError(unknown("loss", loss, ["zero-one", "clipped-squared, with b"]))
    held, batches = _opened(module, examples)
    radius, doubts = held.network.largest_norm(batches), held.network.doubts(checked=True)
    if loss == "zero-one" or b is None:
        shares = small_margins(held.network, batches, checked=True)
        return best_margin(held, radius, shares, draws(examples, independent=True), delta, doubts)[0]
    for batch in batches:
        compared(held.network, batch)
    # A test input outside the training data's ball is charged b, so no B_x has to be assumed.
    net, rounded = held.on_a_grid(radius, doubts, B_x_from_data=True)
    # The loss over 2√b, once centred, is a prediction of size at most √b/4 that the network's cover serves.
    sizes = {"B_f": math.sqrt(b) / 4, "kappa": 2 * math.sqrt(b), "b": b}
    return train_test_gap(net.entropy("rank"), delta=rounded.delta(delta), **sizes)


def class_size(module: nn.Module, examples: Examples) -> ClassSize:
    """Size the class of networks with at most the module's norms, on inputs no larger than ``examples``."""
    held, batches = _opened(module, examples)
    net = held.architecture(held.network.largest_norm(batches), held.network.doubts(checked=True))
    B_f = math.nextafter(float(output_radius(net)), math.inf)
    return ClassSize(net.entropy("rank"), B_f, held.network.output_width)


def _opened(module: nn.Module, examples: Examples) -> tuple[ModelClass, list[Examples]]:
    network = open_model(module, [examples])
    batches = fitted([examples], network)
    check_forward(network, batches)
    return ModelClass(network, measure(network.steps)), batches
