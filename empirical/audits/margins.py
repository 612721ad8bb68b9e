"""The margin bound on a classifier's error rate, from its labelled training data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bounds import Bound, margin_bound
from bounds.core import InputError
from empirical.audits.model_class import ModelClass
from empirical.audits.network import samples
from empirical.audits.network.changes import Changes
from empirical.audits.network.doubts import doubts
from empirical.audits.network.forward_check import check_forward, probes_for
from empirical.audits.network.measure import measure
from empirical.audits.network.opening import Model, open_model
from empirical.audits.network.steps import Embedding, run
from empirical.audits.network.token_steps import Select
from empirical.audits.saved.network import Network
from empirical.inputs.reading import read_examples

MAX_EXAMPLES = 1_000_000
MARGINS = 2.0 ** np.arange(-20, 12)
"""Fixed in advance. Each gets an equal share of δ, so the best may be taken."""
_EXAMPLES_AT_ONCE = 256
_LARGER_SAMPLES = 10.0 ** np.arange(0, 20, 0.5)


@dataclass(frozen=True)
class Labelled:
    """Training data. ``inputs`` is a batch, or what a tokenizer returns."""

    inputs: Any
    labels: Tensor

    @classmethod
    def read(cls, data: Any) -> "Labelled":
        examples = read_examples(data)
        if len(examples.inputs) + bool(examples.named_inputs) != 1:
            raise InputError(
                "data must be (inputs, labels), with one tensor of inputs or a tokenizer's output"
            )
        if len(examples) > MAX_EXAMPLES or examples.targets.numel() != len(examples):
            raise InputError(f"data must have one label for each of at most {MAX_EXAMPLES:,} examples")
        return cls(examples.named_inputs or examples.inputs[0], examples.targets.flatten().cpu().double())

    def sequences(self, model: Model) -> list[Tensor]:
        sequences = list(samples.each_sequence(self.inputs, model.network))
        if len(sequences) != len(self.labels):
            raise InputError(f"the inputs read as {len(sequences)} examples, for {len(self.labels)} labels")
        mask = self.inputs.get("attention_mask") if isinstance(self.inputs, Mapping) else None
        if mask is not None and (mask.long().diff() > 0).any():
            raise InputError("padding must follow each example's tokens, so that their positions stay")
        padding = model.checkpoint.config.get("pad_token_id")
        skips_padding = padding is not None and Select(-1, None) in model.network.head
        if skips_padding and any(ids[-1] == padding for ids in sequences):
            raise InputError("this classifier skips padding, and an example ends in it: give attention_mask")
        return sequences


@dataclass(frozen=True)
class MarginGuarantee:
    bound: Bound
    """On the error rate, free in ``n`` alone. Its ``indication`` is None for a guarantee."""
    n: int
    margin: float
    margin_error: float
    """The share of the examples whose margin is at most ``margin``."""
    training_error: float
    trivial: float
    """The error rate of guessing."""


def margin_guarantee(module: nn.Module, data: Any, delta: float) -> MarginGuarantee:
    """The margin bound of `audit` alone, for a live classifier and its training data."""
    labelled = Labelled.read(data)
    model = open_model(module, None, {}, None, labelled.inputs)
    sequences = labelled.sequences(model)
    check_forward(model, probes_for(model, sequences))
    held = ModelClass(model.network, measure(model.network.steps), Changes())
    found = margins(model.network, sequences, labelled.labels)
    return best_margin(held, sequences, found, delta, doubts(model, checked=True))


def margins(network: Network, sequences: Sequence[Tensor], labels: Tensor) -> Tensor:
    """Each example's true logit less the largest other. One output is the logit of class 1 against 0."""
    classes = max(network.output_width, 2)
    if network.output_width == 1 and labels.abs().eq(1).all():
        labels = labels.clamp(min=0)
    if len(wrong := labels[(labels != labels.round()) | (labels < 0) | (labels >= classes)]):
        raise InputError(f"labels must be the classes 0 to {classes - 1}, but one is {float(wrong[0]):g}")
    outputs: list[Tensor] = []
    for first in range(0, len(sequences), _EXAMPLES_AT_ONCE):
        outputs += run(network.steps, list(sequences[first : first + _EXAMPLES_AT_ONCE]))
        if len(outputs[-1]) != 1:
            raise InputError("data= is for a classifier, and this model gives an output at every position")
    logits = torch.cat(outputs)
    if network.output_width == 1:
        logits = torch.column_stack([torch.zeros_like(logits), logits])
    if not logits.isfinite().all():
        raise InputError("the model's logits on the data are not finite")
    own = labels.long()[:, None]
    return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).amax(1)


def best_margin(
    held: ModelClass, sequences: Sequence[Tensor], found: Tensor, delta: float, doubts: Sequence[str]
) -> MarginGuarantee:
    """Where every margin's bound is vacuous, the best is the one that would first stop being so."""
    reads_ids = isinstance(held.network.body[0], Embedding)
    # A test input outside the training data's ball is counted as an error, so no B_x has to be assumed.
    radius = 1.0 if reads_ids else samples.largest_norm(sequences, held.network)
    net, rounded = held.on_a_grid(radius, doubts, B_x_from_data=not reads_ids)
    bound = margin_bound(net.entropy("rank"), delta=rounded.delta(delta / len(MARGINS)))
    n, trivial = len(found), 1 - 1 / max(held.network.output_width, 2)
    errors = np.searchsorted(np.sort(found.numpy()), MARGINS, side="right") / n
    values = bound(n=np.ceil(n * _LARGER_SAMPLES)[:, None], margin=MARGINS, margin_error=errors).value
    best = values[(values.min(1) < trivial).argmax()].argmin()
    margin, margin_error = float(MARGINS[best]), float(errors[best])
    return MarginGuarantee(
        bound.given(margin=margin, margin_error=margin_error),
        n,
        margin,
        margin_error,
        float((found <= 0).double().mean()),
        trivial,
    )
