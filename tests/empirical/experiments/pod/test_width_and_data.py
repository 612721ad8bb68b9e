"""The head of `width-and-data` against torch's attention, and the experiment against its prediction."""

import pytest
import torch

import empirical
from bounds import InputError
from empirical.experiments import dry_run
from empirical.experiments.pod import width_theory
from empirical.experiments.pod.task import PodTarget
from empirical.experiments.pod.width_settings import Settings
from empirical.experiments.pod.width_training import Sample, fit, train
from empirical.sweeps.job import Job

TARGET = PodTarget(alpha=1, C=0.25, rank=6, seed=0)
KERNEL = torch.diag(TARGET.coefficients).float()


@pytest.fixture(scope="module")
def sample():
    return Sample.draw(TARGET, 512, 8, torch.Generator().manual_seed(0), "cpu")


def test_the_target_is_in_the_class(sample):
    assert sample.error(KERNEL, sample.truth) < 1e-10
    assert max(sample.keys.norm(dim=0).max(), sample.queries.norm(dim=0).max()) <= (2 * 6) ** 0.5


def test_the_head_is_stock_attention(sample):
    A = torch.randn(6, 6, generator=torch.Generator().manual_seed(1)).div(5)
    outputs = torch.nn.functional.scaled_dot_product_attention(
        (sample.queries.T @ A)[:, None], sample.keys.permute(2, 1, 0), sample.values.T[..., None], scale=1
    )
    torch.testing.assert_close(sample.attend(A), outputs.flatten())


def test_a_fit_stays_in_the_class_and_finds_a_target_without_noise(sample):
    limited = torch.linalg.svdvals(fit(sample, sample.truth, rank=2, norm=0.2, sigma=0.01))
    assert limited[0] == pytest.approx(0.2, rel=1e-5) and limited[2] < 1e-6
    assert sample.error(fit(sample, sample.truth, rank=6, norm=0.5, sigma=1e-3), sample.truth) < 1e-7


def test_a_width_gives_the_same_result_in_any_batch():
    run = {
        "alpha": 1,
        "n": 128,
        "N": 4,
        "C": 0.25,
        "sigma": 0.1,
        "target_rank": 4,
        "test_sequences": 64,
        "seed": 0,
    }
    runs = [run | {"m_h": m_h} for m_h in (1, 2)]
    assert train(runs, Job())[1:] == train(runs[1:], Job())


def test_the_simulation_is_the_prediction_until_a_dimension_is_spare():
    settings = Settings(target_rank=16)
    for n, low, high in [(10**8, 0.97, 1.03), (256, 1.5, 2)]:
        predicted = width_theory.prediction(settings, 1.5)(n=n, m_h=2).value
        assert low < width_theory.linearised_risk(settings, 1.5, n)[1] / predicted < high


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"alpha": 0.5}, "alpha must be from 0.55"),
        ({"alpha": [1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6]}, "at most 6 values"),
        ({"m_h": [64]}, "at most target_rank = 48"),
        ({"n": [2**24]}, "over 1 GB"),
    ],
)
def test_bad_settings(settings, words, tmp_path):
    with pytest.raises(InputError, match=words):
        dry_run("width-and-data", out=tmp_path, **settings)


@pytest.mark.verify
def test_the_best_risk_is_on_the_prediction_and_under_the_bound(verify_runs):
    points = empirical.run("width-and-data", out=verify_runs / "width-and-data").summary["points"]
    for alpha in 1, 1.5:
        series = [point for point in points if point["alpha"] == alpha]
        assert series[-1]["n"] >= 64 * series[0]["n"] and series[-1]["best_m_h"] > series[0]["best_m_h"]
    for point in points:
        assert 1 / 1.35 < point["measured"] / point["predicted"] < 1.35
        assert point["measured"] < point["bound"] and point["optimisation_error"] <= 0
