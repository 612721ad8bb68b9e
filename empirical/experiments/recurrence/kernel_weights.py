"""Weights of a linear RNN and of a dilated linear CNN that imitate a memory kernel, and their errors.

Both come from singular value decompositions. An approximation rate says that good weights exist, so
nothing is trained here, and an optimiser's failure cannot be mistaken for the architecture's.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy.linalg import hankel

from empirical.experiments.recurrence.convolution_models import impulse_response
from empirical.experiments.recurrence.memory_kernels import memory_kernel

_FIELDS_FOLLOWED = 32
"""An RNN's response never ends. Its error is summed over this many receptive fields of the CNN."""


def measure_widths(runs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For runs that differ only in ``width``, the ℓ2 distance from the model's kernel to the target's."""
    filter_length, L = runs[0]["filter_length"], runs[0]["L"]
    reach, widths = filter_length**L, [run["width"] for run in runs]
    kernel = memory_kernel(runs[0]["kernel"], reach)
    if runs[0]["model"] == "rnn":
        responses = [
            rnn_kernel(*weights, _FIELDS_FOLLOWED * reach) for weights in rnn_weights(kernel, widths)
        ]
    else:
        responses = [
            cnn_kernel(cnn_weights(kernel, channels=width, filter_length=filter_length, L=L))
            for width in widths
        ]
    # Polynomials subtract coefficient by coefficient, whatever their lengths.
    return [{"kernel_error": np.linalg.norm(np.polynomial.polynomial.polysub(k, kernel))} for k in responses]


def rnn_weights(
    kernel: np.ndarray, widths: Sequence[int]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each width, W, u and c of h(t) = W·h(t − 1) + u·x(t), y(t) = cᵀh(t), by balanced truncation.

    A shift register of past inputs gives the kernel exactly. It is projected on the leading singular vectors
    of the kernel's Hankel matrix, which leaves ‖W‖ ≤ 1.
    """
    values, vectors = np.linalg.eigh(hankel(kernel))
    directions = vectors[:, np.argsort(-np.abs(values))]
    for width in widths:
        kept = directions[:, :width]
        yield kept[1:].T @ kept[:-1], kept[0], kernel @ kept


def rnn_kernel(transition: np.ndarray, write: np.ndarray, read: np.ndarray, lags: int) -> np.ndarray:
    """The RNN's response to an impulse."""
    return impulse_response(torch.tensor(transition), torch.tensor(write), torch.tensor(read), lags).numpy()


def cnn_weights(kernel: np.ndarray, *, channels: int, filter_length: int, L: int) -> list[np.ndarray]:
    """Filters of shape (out, in, filter_length), the j-th at dilation filter_length^j, by a tensor train."""
    reach = filter_length**L
    # Rows are channels, and columns the lags that the remaining layers can still tell apart.
    rest = np.pad(kernel, (0, max(0, reach - len(kernel))))[None, :reach]
    filters = []
    for _ in range(L - 1):
        inputs = len(rest)
        unfolded = rest.reshape(inputs, -1, filter_length).swapaxes(1, 2).reshape(inputs * filter_length, -1)
        kept = np.linalg.svd(unfolded, full_matrices=False).U[:, :channels].T
        filters.append(kept.reshape(-1, inputs, filter_length))
        rest = kept @ unfolded
    return [*filters, rest[None]]


def cnn_kernel(filters: Sequence[np.ndarray]) -> np.ndarray:
    """The CNN's response to an impulse, over its receptive field."""
    response = np.ones((1, 1))
    for taps in filters:
        response = np.einsum("oit,is->ots", taps, response).reshape(len(taps), -1)
    return response[0]
