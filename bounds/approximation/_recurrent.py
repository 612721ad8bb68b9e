"""How well linear recurrent and convolutional models approximate a memory kernel."""

from fractions import Fraction
from math import ceil

import numpy as np
import sympy
from numpy.typing import ArrayLike

from bounds.core import Bound, InputError, Note, keyword, sources
from bounds.core.checks import finite_array, whole_number
from bounds.core.symbols import d

MAX_TAPS = 4096
"""The largest filter_length × L. The bound has up to one piece for each."""

units = keyword("units", "hidden units of a linear RNN", latex="m", domain="count")
smoothness = keyword("smoothness", "derivatives that a memory kernel has", latex="a", domain="count")
memory_decay = keyword("memory_decay", "exponential rate at which a memory kernel decays", latex=r"\beta")
memory_scale = keyword("memory_scale", "size of a memory kernel and its derivatives", latex=r"\gamma")
channels = keyword("channels", "channels in each layer of a CNN", latex="M", domain="count")
discarded = keyword(
    "discarded",
    "ℓ2 norm of the higher-order singular values that a CNN's channels cannot hold",
    latex=r"\sigma_{\mathrm{cut}}",
    domain="nonnegative",
)
kernel_tail = keyword(
    "kernel_tail",
    "ℓ2 norm of a memory kernel past the receptive field",
    latex=r"k_{\mathrm{tail}}",
    domain="nonnegative",
)
kernel_norm = keyword("kernel_norm", "ℓ2 norm of a memory kernel", latex=r"\|k\|_2", domain="nonnegative")

linear_rnn = Bound(
    "approximation.linear_rnn",
    memory_scale * d / (memory_decay * units**smoothness),
    title="Approximation rate of a linear RNN",
    lhs=r"\inf_{\hat H} \sup_{t,\ \|x\|_\infty \le 1} |H_t(x) - \hat H_t(x)|",
    measure="largest output error",
    description="The worst-case error of the best linear RNN on a target whose memory is smooth and decays "
    "exponentially. The result is Li, Han, E and Li's, in the form that the source restates.",
    quantity="approximation error",
    side="upper",
    constants="order-only",
    origin="published",
    assumptions=[
        "the target is linear, causal, continuous and the same at all times",
        "its step responses have smoothness + 1 derivatives, the j-th at most "
        "memory_scale·memory_decay^j·exp(−memory_decay·t)",
    ],
    notes=["The unknown constant depends on smoothness, so values at different smoothness do not compare."],
    source=sources.WANG_LI_LI.at("Appendix A.3"),
    example={"units": 16, "smoothness": 2, "memory_decay": 0.5, "memory_scale": 3, "d": 1, "constant": 1},
)

dilated_cnn = Bound(
    "approximation.dilated_cnn",
    sympy.sqrt(discarded**2 + kernel_tail**2),
    title="Approximation error of a dilated linear CNN",
    lhs=r"\inf_{\hat k} \|k - \hat k\|_2",
    measure="kernel distance",
    description="The distance from a memory kernel to the nearest kernel of a dilated linear CNN. "
    "bounds.approximation.dilated_cnn_for computes the inputs from a kernel, and gives a bound in channels.",
    quantity="approximation error",
    side="upper",
    origin="derived",
    assumptions=["one input channel, and layer j = 0, 1, … has dilation filter_length^j"],
    notes=[
        Note("Most of this is past the receptive field: add layers, not channels.", kernel_tail > discarded)
    ],
    trivial=kernel_norm,
    source=sources.JIANG_LI_LI,
    example={"discarded": 0.3, "kernel_tail": 0.04, "kernel_norm": 1},
)


def dilated_cnn_for(kernel: ArrayLike, *, filter_length: int, L: int) -> Bound:
    """Bound the error of a dilated CNN on your own memory kernel.

    Args:
        kernel: k(0), k(1), and so on. It is 0 past its last entry.
        filter_length: Taps of each filter.
        L: Layers. The CNN sees ``filter_length**L`` lags.

    Returns:
        A Bound in ``channels``.

    >>> echo = [1, 0, 0, 0.5]
    >>> bound = dilated_cnn_for(echo, filter_length=2, L=2)
    >>> bound(channels=[1, 3, 4]).value.round(4).tolist()
    [0.7071, 0.5, 0.0]
    >>> bound.solve("channels", target=0.01)
    4
    """
    filter_length, L = whole_number("filter_length", filter_length, least=2), whole_number("L", L)
    if filter_length * L > MAX_TAPS:
        raise InputError(f"filter_length × L = {filter_length * L:,} is past the limit of {MAX_TAPS:,}")
    taps = finite_array(kernel, "the kernel", axes=1)
    reach = min(filter_length**L, len(taps))
    spare = _spare_singular_values(taps[:reach], filter_length)
    left_out = np.hypot.accumulate(spare)[::-1]
    # Keeping s of them takes (1 + s/L)^L channels. Fractions keep the step from landing one channel off.
    pieces = [
        (sympy.Float(norm), channels < ceil(Fraction(L + kept + 1, L) ** L))
        for kept, norm in enumerate(left_out)
    ]
    return dilated_cnn.given(
        discarded=sympy.Piecewise(*pieces, (0, channels >= 1), evaluate=False),
        kernel_tail=np.hypot.reduce(taps[reach:], initial=0),
        kernel_norm=np.hypot.reduce(taps, initial=0),
    )


def causal_floor(target: ArrayLike, *, input_mean: float = 0, input_variance: float = 1) -> float:
    """Compute the least error of any causal convolution on a linear map of a sequence.

    No linear RNN or CNN without biases does better, whatever its size.

    Args:
        target: The matrix of the map x → ``target @ x``.
        input_mean: The mean of each input. The inputs are uncorrelated.
        input_variance: Their variance.

    Returns:
        The mean squared error per position.

    Exchanging two inputs loses the one that has not yet arrived:

    >>> round(causal_floor([[0, 1], [1, 0]]), 12)
    0.5
    """
    matrix = finite_array(target, "the target", axes=2)
    N = len(matrix)
    if matrix.shape != (N, N):
        raise InputError(f"the target must be a square matrix, not of shape {matrix.shape}")
    if not (np.isfinite(input_mean) and 0 < input_variance < np.inf):
        raise InputError("input_mean must be finite, and input_variance finite and above 0")
    # For a difference Δ of matrices, E‖Δx‖² = variance·‖Δ‖² + mean²·‖Δ1‖²: least squares in the kernel.
    lags = np.arange(N)
    running_sum = np.tri(N)
    diagonals = np.array([matrix.trace(-lag) for lag in lags])
    best = np.linalg.solve(
        input_variance * np.diag(N - lags) + input_mean**2 * running_sum.T @ running_sum,
        input_variance * diagonals + input_mean**2 * running_sum.T @ matrix.sum(axis=1),
    )
    difference = np.tril(best[lags[:, None] - lags]) - matrix
    return float(input_variance * np.sum(difference**2) + input_mean**2 * np.sum(difference.sum(1) ** 2)) / N


def _spare_singular_values(taps: np.ndarray, filter_length: int) -> np.ndarray:
    """The singular values of the kernel's tensor, rising, without each mode's largest.

    Mode j is the j-th digit of the lag. Digits that the kernel is too short to use add only zeros.
    """
    spare, stride = [np.zeros(0)], 1
    while stride < len(taps):
        digits = min(filter_length, -(-len(taps) // stride))
        tensor = np.pad(taps, (0, -len(taps) % (digits * stride))).reshape(-1, digits, stride)
        spare.append(np.linalg.svd(tensor.swapaxes(0, 1).reshape(digits, -1), compute_uv=False)[1:])
        stride *= filter_length
    return np.sort(np.concatenate(spare))
