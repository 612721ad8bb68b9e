import numpy as np
import pandas as pd
import pytest

from empirical.experiments.pod.alpha_of_text import EXPERIMENT, Settings

WIDTHS = [1, 2, 4, 8, 16]


def tail(alpha):
    return np.array([sum(k ** (-2 * alpha) for k in range(m_h + 1, 17)) for m_h in WIDTHS])


def stored(seed, alpha):
    """A seed's run whose extra losses are twice the predicted ones, above a floor of its own."""
    errors = [*(2 + seed / 50 + 0.1 * tail(alpha)), 1.9]
    models = {"run": ["sweep"] * 5 + ["twice the steps"], "m_h": [*WIDTHS, 16], "seed": [seed] * 6}
    models |= {"train_cross_entropy": errors, "cross_entropy": errors}
    run = {"H": 2, "m_h": WIDTHS, "seed": seed, "status": "ok", "extra_losses": 0.05 * tail(alpha)}
    return run | {f"models_{name}": values for name, values in models.items()}


def test_the_summary_holds_the_errors_against_the_prediction_and_the_rival():
    summary = EXPERIMENT.summarise(pd.DataFrame([stored(seed, 1.0) for seed in range(4)]), Settings(H=2))
    found = {row["quantity"]: row["measured"] for row in summary["findings"]}
    assert found["extra loss ÷ prediction, 2 heads"] == "2.00 to 2.00"
    assert found["extra loss ÷ an α = 1 curve through both ends, 2 heads"] == "1.00 to 1.00"
    assert "limited by training" in found["flags, 2 heads"]


def test_each_half_of_the_seeds_gets_its_own_alpha():
    table = pd.DataFrame([stored(seed, alpha) for seed, alpha in enumerate([0.8, 0.8, 1.3, 1.3])])
    [estimate] = EXPERIMENT.summarise(table, Settings(H=2))["estimates"]
    assert [half["alpha"] for half in estimate["halves"]] == pytest.approx([0.8, 1.3], abs=0.01)
