"""The class bound for a regression model, as `audits.margins` has one for a classifier."""

import math

from torch import Tensor, nn

from bounds import Bound, InputError, train_test_gap
from empirical.audits.model_class import ModelClass
from empirical.audits.network import samples
from empirical.audits.network.changes import Changes
from empirical.audits.network.doubts import doubts
from empirical.audits.network.forward_check import check_forward, probes_for
from empirical.audits.network.measure import measure
from empirical.audits.network.opening import open_model
from empirical.audits.network.steps import Embedding
from empirical.inputs.examples import Examples


def only_input(examples: Examples) -> Tensor:
    if len(examples.inputs) != 1 or examples.named_inputs:
        raise InputError("it needs a model with one input")
    return examples.inputs[0]


def clipped_squared_gap(module: nn.Module, examples: Examples, *, b: float, delta: float) -> Bound:
    """The train-test gap of the squared error cut at ``b``, as a Bound in n. The norms are paid for."""
    model = open_model(module, None, {}, None, only_input(examples))
    network = model.network
    sequences = list(samples.each_sequence(only_input(examples), network))
    check_forward(model, probes_for(model, sequences))
    reads_ids = isinstance(network.body[0], Embedding)
    # A test input outside the training data's ball is charged b, so no B_x has to be assumed.
    radius = 1.0 if reads_ids else samples.largest_norm(sequences, network)
    held = ModelClass(network, measure(network.steps), Changes())
    net, rounded = held.on_a_grid(radius, doubts(model, checked=True), B_x_from_data=not reads_ids)
    # The loss over 2√b, once centred, is a prediction of size at most √b/4 that the network's cover serves.
    sizes = {"B_f": math.sqrt(b) / 4, "kappa": 2 * math.sqrt(b), "b": b}
    return train_test_gap(net.entropy("rank"), delta=rounded.delta(delta), **sizes)
