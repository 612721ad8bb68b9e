import numpy as np
import pytest
import torch

from empirical.audits.network import norms
from empirical.audits.network.norms import matrix_norms, product_norms


def gaussian(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def by_numpy(matrix):
    array = matrix.numpy()
    spectral, frobenius = np.linalg.norm(array, 2), np.linalg.norm(array)
    return {
        "spectral": spectral,
        "frobenius": frobenius,
        "l21": np.linalg.norm(array, axis=1).sum(),
        "entrywise": np.abs(array).sum(),
        "stable_rank": (frobenius / spectral) ** 2,
        "rank": np.linalg.matrix_rank(array),
    }


@pytest.mark.parametrize("shape", [(7, 7), (50, 6), (6, 50), (1, 9), (9, 1), (40, 30)])
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float32, torch.float64])
def test_norms_match_numpy_also_in_bands(shape, precision, monkeypatch):
    monkeypatch.setattr(norms, "_ROWS_AT_ONCE", 16)
    matrix = gaussian(*shape).to(precision)
    assert matrix_norms(matrix).row() == pytest.approx(by_numpy(matrix.double()), rel=1e-12)


def test_a_products_norms_match_those_of_the_product_itself():
    left, right = gaussian(12, 3), gaussian(3, 9, seed=1)
    found = product_norms(left, right, torch.float32)
    assert found.row() == pytest.approx(by_numpy(left @ right), rel=1e-12)
    assert found.spectrum == pytest.approx(np.linalg.svdvals((left @ right).numpy())[:3])


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(8, 8), (64, 64), (300, 40)])
@pytest.mark.parametrize("scale", [1e-6, 1, 100])
def test_rank_four_reads_as_four_at_every_precision(precision, shape, scale):
    for seed in range(5):
        left, right = (
            torch.linalg.qr(gaussian(side, 4, seed=seed + side)).Q for side in (shape[0], shape[1] + 1)
        )
        matrix = scale * shape[0] * (left * torch.tensor([4.0, 3, 2, 1])) @ right[1:].T
        assert matrix_norms(matrix.to(precision)).rank == 4


def test_rounding_to_bfloat16_fools_the_usual_tolerance_but_not_ours():
    matrix = (gaussian(64, 4) @ gaussian(4, 64, seed=1)).bfloat16()
    assert np.linalg.matrix_rank(matrix.float().numpy()) > 50
    assert matrix_norms(matrix).rank == 4


def test_a_product_computed_in_float32_keeps_its_rank():
    assert matrix_norms(gaussian(200, 30).float() @ gaussian(30, 200, seed=1).float()).rank == 30


def test_a_full_rank_matrix_in_bfloat16_loses_almost_none():
    assert matrix_norms(gaussian(256, 256).bfloat16()).rank >= 250
    assert matrix_norms(gaussian(256, 64).bfloat16()).rank == 64


def test_a_head_whose_query_has_rank_four_in_bfloat16_has_rank_four():
    query = (gaussian(16, 4) @ gaussian(4, 64, seed=1)).bfloat16().double()
    assert product_norms(gaussian(64, 16, seed=2).bfloat16().double(), query, torch.bfloat16).rank == 4


def test_the_zero_matrix():
    assert set(matrix_norms(torch.zeros(3, 4)).row().values()) == {0}
