"""The POD under sample inputs, against the formula with matrix square roots and a brute-force cut."""

import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm

from empirical.audits.network import truncation
from empirical.audits.network.steps import alone
from tests.empirical.audits.support import encoder, nano, opened

D, M = 8, 4


def truncations(network, sequences):
    return truncation.truncations(network, list(map(alone, sequences)))


def sequences(count=5, N=7):
    generator = torch.Generator().manual_seed(1)
    return list(
        torch.randn(count, N, D, generator=generator, dtype=torch.float64) * torch.arange(1, D + 1) / 4 + 0.3
    )


@pytest.fixture(scope="module")
def first_layer():
    real = encoder().double()
    return real.layers[0].self_attn, next(iter(truncations(opened(real), sequences()).values()))


def projections(attention, head):
    """W_Q, W_K and W_V with their biases as a last column, and W_O."""
    fused = torch.column_stack([attention.in_proj_weight, attention.in_proj_bias]).detach().numpy()
    rows = slice(M * head, M * head + M)
    return *(part[rows] for part in np.split(fused, 3)), attention.out_proj.weight.detach().numpy()[:, rows]


def enlarged_tokens():
    return np.pad(torch.cat(sequences()).numpy(), [(0, 0), (0, 1)], constant_values=1)


@pytest.mark.parametrize("head", [0, 1])
def test_spectrum_is_that_of_the_form_between_the_two_moments(first_layer, head):
    attention, found = first_layer
    query, key, _, _ = projections(attention, head)
    tokens = enlarged_tokens()
    keys_root = np.pad(sqrtm(np.cov(tokens[:, :D].T, bias=True)), (0, 1))
    queries_root = sqrtm(tokens.T @ tokens / len(tokens))
    expected = np.linalg.svdvals(keys_root @ key.T @ query @ queries_root / M**0.5)[:M]
    assert found["pod_spectrum"][head] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("m", range(M + 1))
def test_curves_match_a_cut_of_the_whole_kernel_matrix(first_layer, m):
    attention, found = first_layer
    query, key, value, output = projections(attention, 1)
    tokens = enlarged_tokens()
    kernel = tokens @ query.T @ key @ tokens.T / M**0.5
    kernel -= kernel.mean(1, keepdims=True)
    left, sizes, right = np.linalg.svd(kernel)
    cut = (left[:, :m] * sizes[:m]) @ right[:m]
    values = tokens @ value.T @ output.T
    whole, changed, ceilings = [], [], []
    for own in np.arange(35).reshape(5, 7):
        block = np.ix_(own, own)
        whole.append(torch.tensor(kernel[block]).softmax(1).numpy() @ values[own])
        changed.append(torch.tensor(cut[block]).softmax(1).numpy() @ values[own])
        diameter = np.linalg.norm(values[own][:, None] - values[own], axis=2).max()
        ceilings.append(diameter * np.tanh(np.ptp((kernel - cut)[block], axis=1) / 4))
    spread = np.concatenate(whole).var(0).sum() ** 0.5
    change = np.square(np.concatenate(whole) - np.concatenate(changed)).sum(1).mean() ** 0.5
    assert found["change"][1, m] == pytest.approx(change / spread, abs=1e-10)
    assert found["change_bound"][1, m] == pytest.approx(np.square(ceilings).mean() ** 0.5 / spread, abs=1e-10)
    reach = 2 * np.linalg.norm(values - values.mean(0), axis=1).max()
    row_error = 6 * np.square(kernel - cut).mean() + np.square(np.diag(kernel - cut)).mean()
    assert found["change_iid_bound"][1, m] == pytest.approx(
        reach * (row_error / 8) ** 0.5 / spread, abs=1e-10
    )


def test_no_query_beats_its_bound_and_pairs_of_tokens_nearly_attain_it():
    for found in truncations(opened(encoder()), sequences(count=60, N=2)).values():
        assert (found["closest_to_bound"] <= 1 + 1e-9).all()
        assert found["closest_to_bound"].max() > 0.98
        assert (found["change"] <= found["change_iid_bound"] + 1e-12).all()


def test_a_causal_mask_is_respected():
    ids = list(torch.randint(13, (4, 9), generator=torch.Generator().manual_seed(0)))
    causal, unmasked = (
        next(iter(truncations(opened(nano(), causal=c), ids).values())) for c in (True, False)
    )
    assert causal["pod_spectrum"] == pytest.approx(unmasked["pod_spectrum"])
    assert np.abs(causal["change"] - unmasked["change"]).max() > 0.01
    assert (causal["closest_to_bound"] <= 1 + 1e-9).all()


def test_fewer_tokens_than_dimensions_leave_a_spectrum_that_ends():
    found = next(iter(truncations(opened(encoder()), sequences(count=1, N=3)).values()))
    assert found["pod_spectrum"].shape == (2, M)
    assert found["pod_spectrum"][:, 2:] == pytest.approx(0, abs=1e-12)
    assert found["change"][:, 2:] == pytest.approx(0, abs=1e-12)
