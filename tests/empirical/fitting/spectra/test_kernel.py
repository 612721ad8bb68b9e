"""Kernels whose spectra are known."""

import numpy as np
import pytest

import bounds
import empirical
from bounds import InputError

MODES = np.arange(1, 129)
GRID = (np.arange(512) + 0.5) / 512


def with_spectrum(alpha, tokens):
    """The matrix of Σ ±0.5·k^−α · √2 sin(πku) · √2 cos(πkv)."""
    angles = np.pi * np.outer(tokens, MODES)
    signs = np.random.default_rng(0).choice([-1, 1], len(MODES))
    return (np.sin(angles) * signs * MODES ** -float(alpha)) @ np.cos(angles).T


@pytest.mark.parametrize("alpha", [0.75, 1, 1.5])
def test_a_power_law_spectrum(alpha):
    truth = 0.5 * MODES ** -float(alpha)
    spectrum = empirical.kernel_spectrum(with_spectrum(alpha, GRID))
    assert spectrum.singular_values[:128] == pytest.approx(truth)
    assert (spectrum.alpha, spectrum.C, spectrum.reliable) == (pytest.approx(alpha), pytest.approx(0.5), True)
    assert spectrum.rank_for(1.001 * np.sum(truth[10:] ** 2)) == 10
    assert spectrum.rank_for(1.001 * np.sum(truth[10:] ** 2) / np.sum(truth**2), relative=True) == 10


def test_random_tokens_resolve_only_the_first_modes():
    spectrum = empirical.kernel_spectrum(with_spectrum(1, np.random.default_rng(1).random(512)))
    assert spectrum.alpha == pytest.approx(1, rel=0.05)
    assert spectrum.tail(spectrum.resolved) == pytest.approx(
        np.sum(0.25 / MODES[spectrum.resolved :] ** 2), rel=0.2
    )


def test_a_small_sample_is_refused_where_its_tail_is_far_too_low():
    spectrum = empirical.kernel_spectrum(with_spectrum(1, np.random.default_rng(1).random(64)))
    assert "use more tokens" in spectrum.warnings[0]
    assert not spectrum.reliable
    assert np.sum(spectrum.singular_values[32:] ** 2) < 0.2 * np.sum(0.25 / MODES[32:] ** 2)
    with pytest.raises(InputError, match="understates the tail at rank 32"):
        spectrum.tail(32)


def test_mixing_the_tokens_raises_the_rank():
    def kernel(u, v):
        return 1 + 2 * np.sin(2 * np.pi * u) * np.sin(2 * np.pi * v)

    plain = empirical.kernel_spectrum(kernel, GRID[::4], centre=False)
    mixed = empirical.kernel_spectrum(lambda u, v: kernel(u, u + v), GRID[::4], centre=False)
    assert plain.singular_values[:3] == pytest.approx([1, 1, 0])
    assert mixed.singular_values[:4] == pytest.approx([1.2622, 0.5, 0.3961, 0], abs=5e-5)
    assert (plain.rank_for(0), mixed.rank_for(0), mixed.alpha) == (2, 3, None)
    assert empirical.kernel_spectrum(kernel, GRID[::4]).rank_for(0) == 1  # softmax ignores the constant


def test_a_bilinear_head_on_vector_tokens():
    rng = np.random.default_rng(0)
    queries, keys, weights = rng.normal(1, 1, (90, 3)), rng.normal(2, 3, (70, 3)), rng.normal(size=(3, 3))
    spectrum = empirical.kernel_spectrum(lambda u, v: np.sum((u @ weights.T) * v, axis=-1), queries, keys)
    key_root = np.linalg.cholesky(np.cov(keys.T, bias=True))
    query_root = np.linalg.cholesky(queries.T @ queries / 90)
    assert spectrum.singular_values[:3] == pytest.approx(np.linalg.svdvals(key_root.T @ weights @ query_root))


def test_single_precision_does_not_raise_the_rank():
    left, right = np.random.default_rng(0).normal(size=(2, 64, 4))
    assert empirical.kernel_spectrum((left @ right.T).astype(np.float32)).rank_for(0) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.minimum,), "needs `queries`"),
        ((np.ones(9),), "function or a real matrix"),
        ((np.full((9, 9), np.nan),), "NaN or infinite"),
        ((np.minimum, np.ones((9, 2))), "a number per pair"),
        ((np.minimum, np.ones(5000)), "at most 16777216 pairs"),
    ],
)
def test_bad_kernels_are_named(arguments, message):
    with pytest.raises(bounds.InputError, match=message):
        empirical.kernel_spectrum(*arguments)
