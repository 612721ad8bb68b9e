import math
from itertools import product

import numpy as np
import pytest
from scipy.optimize import least_squares

from bounds import InputError
from bounds.approximation import causal_floor, dilated_cnn_for, linear_rnn


def test_the_rnn_rate_by_hand():
    setting = {"smoothness": 2, "memory_decay": 0.5, "memory_scale": 3, "d": 4}
    assert linear_rnn(units=[4, 8], constant=2, **setting).value == pytest.approx([3, 0.75])
    assert linear_rnn.rate("units", smoothness=3).power == -3
    with pytest.raises(InputError, match="constant"):
        linear_rnn(units=4, **setting)


def truncated(kernel, length, L, channels):
    """The proof's kernel, from the whole tensor: (the bound, the kernel's error, the entries of its core)."""
    padded = np.pad(kernel, (0, max(0, length**L - len(kernel))))
    tensor, tail = padded[: length**L].reshape([length] * L), np.sum(padded[length**L :] ** 2)
    modes = [np.linalg.svd(np.moveaxis(tensor, j, 0).reshape(length, -1))[:2] for j in range(L)]
    spare = sorted(((value, j) for j, (_, values) in enumerate(modes) for value in values[1:]), reverse=True)
    kept = math.floor(L * channels ** (1 / L) - L + 1e-9)
    ranks = [1 + sum(mode == j for _, mode in spare[:kept]) for j in range(L)]
    projected = tensor
    for j, (vectors, _) in enumerate(modes):
        basis = vectors[:, : ranks[j]]
        projected = np.moveaxis(np.tensordot(basis @ basis.T, projected, (1, j)), 0, j)
    bound = math.sqrt(sum(value**2 for value, _ in spare[kept:]) + tail)
    return bound, math.sqrt(np.sum((tensor - projected) ** 2) + tail), math.prod(ranks)


@pytest.mark.parametrize(("length", "L", "lags"), [(2, 5, 32), (4, 3, 70), (4, 3, 64), (3, 4, 11), (5, 1, 9)])
def test_the_cnn_bound_is_met_by_the_kernel_of_its_proof(length, L, lags):
    kernel = np.random.default_rng(lags).normal(size=lags)
    widths = range(1, 70)
    ours = dilated_cnn_for(kernel, filter_length=length, L=L)(channels=widths).value
    bound, error, core = np.transpose([truncated(kernel, length, L, channels) for channels in widths])
    assert ours == pytest.approx(bound, abs=1e-12)
    assert (error <= ours + 1e-12).all()
    assert (core <= widths).all()
    assert (np.diff(ours) <= 0).all()


def test_one_channel_holds_an_exponential_up_to_the_receptive_field():
    result = dilated_cnn_for(0.9 ** np.arange(500), filter_length=2, L=4)(channels=1)
    assert result.value == pytest.approx(0.9**16 / math.sqrt(1 - 0.81))
    assert "add layers" in result.notes[0]


def test_a_bound_above_the_kernels_norm_is_vacuous():
    noise = np.random.default_rng(0).normal(size=64)
    assert dilated_cnn_for(noise, filter_length=4, L=3)(channels=[1, 64]).vacuous.tolist() == [True, False]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_and_a_huge_receptive_field_do_no_harm(scale):
    bound = dilated_cnn_for(scale * np.array([1, 0, 0, 0.5]), filter_length=2, L=2000)
    assert bound(channels=1).value / scale == pytest.approx(math.sqrt(0.5))


@pytest.mark.parametrize(
    ("kernel", "length", "L", "message"),
    [
        ([], 2, 2, "list of real numbers"),
        ([[1, 2]], 2, 2, "list of real numbers"),
        ([1, [2]], 2, 2, "list of real numbers"),
        ([1j], 2, 2, "list of real numbers"),
        (["1", "2"], 2, 2, "it is text"),
        ([10**400, 1], 2, 2, "too large"),
        ([1, np.nan], 2, 2, "NaN"),
        ([1], 1, 2, "filter_length must be"),
        ([1], 2, 1.5, "L must be"),
        ([1], 2, 10**9, "past the limit"),
    ],
)
def test_bad_kernels_and_shapes_are_refused(kernel, length, L, message):
    with pytest.raises(InputError, match=message):
        dilated_cnn_for(kernel, filter_length=length, L=L)


def test_the_causal_floor_is_the_least_error_over_all_binary_inputs():
    target = np.random.default_rng(0).normal(size=(5, 5))
    inputs = np.array(list(product([0, 1], repeat=5)))

    def residuals(kernel):
        return np.ravel([np.convolve(x, kernel)[:5] - target @ x for x in inputs])

    best = np.mean(least_squares(residuals, np.zeros(5)).fun ** 2)
    assert causal_floor(target, input_mean=0.5, input_variance=0.25) == pytest.approx(best)


def test_a_causal_convolution_has_no_floor():
    assert causal_floor([[1, 0, 0], [2, 1, 0], [3, 2, 1]], input_mean=1) < 1e-25
    with pytest.raises(InputError, match="square"):
        causal_floor([[1, 2]])
    with pytest.raises(InputError, match="input_variance"):
        causal_floor([[1]], input_variance=0)
