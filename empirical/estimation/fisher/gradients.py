"""Outputs whose gradients in a model's weights stay apart, example by example."""

import warnings
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.func import functional_call

from bounds.core import InputError
from empirical.inputs.examples import Examples
from empirical.inputs.models import predictions_in, unfused_attention
from empirical.inputs.purity import MIXES_ITS_BATCH


def outputs_of_copies(
    model: nn.Module, weights: Mapping[str, Tensor], chunk: Examples
) -> tuple[Tensor, dict[str, Tensor]]:
    """The outputs for m examples, and views (m, *shape) of the weights, of which each example used its own.

    One backward pass to those views then gives every example's gradient.
    """
    copies = {
        name: weight.detach().expand(len(chunk), *weight.shape).requires_grad_()
        for name, weight in weights.items()
    }

    def predict(own: dict[str, Tensor], inputs: tuple[Tensor, ...], named: dict[str, Tensor]) -> Tensor:
        return predictions_in(functional_call(model, own, inputs, named))

    together = predictions_in(chunk.run(model)[0])
    with unfused_attention(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is a performance drop")
        try:
            singly = chunk.copied_to(model).map(lambda part: part[:, None])
            alone = torch.vmap(predict)(copies, singly.inputs, dict(singly.named_inputs))
        except RuntimeError:  # recurrent layers and branches on data cannot be vectorised
            each = zip(chunk.copied_to(model).batches(1), *map(torch.unbind, copies.values()), strict=True)
            alone = torch.stack(
                [
                    predict(dict(zip(copies, own, strict=True)), one.inputs, dict(one.named_inputs))
                    for one, *own in each
                ]
            )
    if not alone.requires_grad:
        raise InputError("the model's output has no gradient in its weights")
    if together.shape[:1] != (len(chunk),) or alone.numel() != together.numel():
        raise InputError("the model's output must have the batch as its first axis")
    alone = alone.reshape(together.shape)
    if (alone - together).abs().max() > 1e-3 * together.abs().max() + 1e-6:
        raise InputError(MIXES_ITS_BATCH)
    return alone, copies
