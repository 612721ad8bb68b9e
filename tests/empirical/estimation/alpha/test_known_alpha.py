"""``estimate_alpha`` on targets of known α. Its settings and thresholds were chosen on other targets."""

import json

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import empirical
from empirical.cli import main
from tests.empirical.estimation.alpha import known_targets

pytestmark = pytest.mark.verify

FIXED = {"steps": 1000, "rate": 5e-3, "jobs": 1}
"""Without the search and the longer training, which the verdict must not depend on."""


def test_the_verdict_and_the_interval_hold_on_fresh_targets(verify_runs):
    covered = []
    for seed, alpha in enumerate(np.linspace(0.7, 1.6, 20), 5100):
        X, y = known_targets.vectors(alpha, seed)
        estimate = empirical.estimate_alpha(X, y, first_seed=seed, out=verify_runs / f"alpha-{seed}", **FIXED)
        print(f"true {alpha:.3f}: {estimate}")
        if estimate.reliable:
            covered.append(estimate.alpha_interval[0] <= alpha <= estimate.alpha_interval[1])
    assert len(covered) >= 16
    assert np.mean(covered) >= 0.9


def test_shuffled_ids_of_unequal_lengths(verify_runs, tmp_path, capsys):
    X, y, mask = known_targets.shuffled_ids(alpha=1.2, seed=6000)
    np.savez(tmp_path / "ids.npz", X=X, y=y, mask=mask)
    places = ["--out", str(verify_runs / "alpha-ids"), "--plot", str(tmp_path / "ids.png")]
    assert main(["alpha", str(tmp_path / "ids.npz"), "--tokens", "--json", "--jobs", "1", *places]) == 0
    estimate = json.loads(capsys.readouterr().out)
    print(estimate["alpha"], estimate["alpha_interval"], estimate["warnings"])
    assert estimate["reliable"]
    assert estimate["alpha"] == pytest.approx(1.2, rel=0.1)


@pytest.mark.parametrize(("make_model", "tolerance"), [(known_targets.SinusoidHead, 0.1), (None, 0.2)])
def test_a_loader_with_padding_and_one_label_each(verify_runs, make_model, tolerance):
    tensors = map(torch.tensor, known_targets.one_label_each(alpha=1, seed=8000))
    loader = DataLoader(TensorDataset(*tensors), batch_size=64, shuffle=True)
    estimate = empirical.estimate_alpha(
        loader, make_model=make_model, out=verify_runs / "alpha-loader", jobs=1
    )
    print(estimate)
    assert estimate.reliable and estimate.alpha == pytest.approx(1, rel=tolerance)
    curve = estimate.curve.query("m_h <= 16")
    assert (curve["measured"] / curve["predicted"]).between(1 / 1.35, 1.35).all()


@pytest.mark.parametrize("sampled", [False, True], ids=["probabilities", "sampled labels"])
def test_classes(verify_runs, sampled):
    X, y = known_targets.class_probabilities(alpha=1.2, seed=7000)
    y = known_targets.sampled(y, seed=7000) if sampled else y
    out = verify_runs / f"alpha-classes-{'sampled' if sampled else 'exact'}"
    estimate = empirical.estimate_alpha(X, y, classes=True, seeds=1, out=out, **FIXED)
    print(estimate)
    is_close = estimate.alpha == pytest.approx(1.2, rel=0.2)
    assert (is_close or not estimate.reliable) if sampled else (is_close and estimate.reliable)
