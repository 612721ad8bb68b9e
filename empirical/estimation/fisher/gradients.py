"""The gradient of each prediction in a model's weights."""

import warnings
from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.func import functional_call

from bounds.core import InputError
from empirical.inputs.examples import Examples
from empirical.inputs.models import predictions_in, unfused_attention
from empirical.inputs.purity import MIXES_ITS_BATCH

_CHUNK = 512  # inputs per Jacobian, so that memory does not grow with their number


def outputs_and_gradients(
    model: nn.Module, weights: Mapping[str, Tensor], examples: Examples
) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
    """For each chunk of m examples: the predictions (m,), and each weight's gradients (m, *shape)."""

    def predict(own: dict[str, Tensor], inputs: tuple[Tensor, ...], named: dict[str, Tensor]) -> Tensor:
        return predictions_in(functional_call(model, own, inputs, named)).reshape(())

    def vectorised(copies: dict[str, Tensor], chunk: Examples) -> Tensor:
        singly = chunk.map(lambda part: part[:, None])
        return torch.vmap(predict)(copies, singly.inputs, dict(singly.named_inputs))

    def in_turn(copies: dict[str, Tensor], chunk: Examples) -> Tensor:
        each = zip(chunk.batches(1), *(copy.unbind() for copy in copies.values()), strict=True)
        calls = (
            (dict(zip(copies, own, strict=True)), one.inputs, dict(one.named_inputs)) for one, *own in each
        )
        return torch.stack([predict(*call) for call in calls])

    for chunk in examples.batches(_CHUNK):
        together = predictions_in(chunk.run(model)[0])
        if together.numel() != len(chunk):
            raise InputError(
                f"the model must return one number for each of {len(chunk)} inputs, "
                f"not shape {tuple(together.shape)}"
            )
        with torch.enable_grad(), unfused_attention(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            try:
                alone, gradients = _differentiate(vectorised, weights, chunk.copied_to(model))
            except RuntimeError:  # recurrent layers and branches on data cannot be vectorised
                alone, gradients = _differentiate(in_turn, weights, chunk.copied_to(model))
        if (alone - together.flatten()).abs().max() > 1e-3 * together.abs().max() + 1e-6:
            raise InputError(MIXES_ITS_BATCH)
        yield together.flatten(), gradients


def _differentiate(
    forward: Callable[[dict[str, Tensor], Examples], Tensor], weights: Mapping[str, Tensor], chunk: Examples
) -> tuple[Tensor, dict[str, Tensor]]:
    """Each input gets its own view of the weights, so one backward pass keeps their gradients apart."""
    copies = {
        name: weight.detach().expand(len(chunk), *weight.shape).requires_grad_()
        for name, weight in weights.items()
    }
    outputs = forward(copies, chunk)
    if not outputs.requires_grad:
        raise InputError("the model's output has no gradient in its weights")
    gradients = torch.autograd.grad(outputs.sum(), list(copies.values()), materialize_grads=True)
    return outputs.detach(), dict(zip(copies, gradients, strict=True))
