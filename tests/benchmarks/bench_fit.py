"""A million rows, from the CSV file to the exponent with its interval and verdict."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit

import empirical
from tests.benchmarks.timing import Ratio, cpu_seconds

ROWS = 1_000_000


def million_rows(sizes):
    rng = np.random.default_rng(0)
    loss = (0.05 + sizes**-0.5) * np.exp(0.05 * rng.normal(size=ROWS))
    return pd.DataFrame({"size": sizes, "seed": rng.integers(5, size=ROWS), "loss": loss})


def with_curve_fit(path):
    table = pd.read_csv(path)
    curve_fit(lambda x, p, a, c: np.log(c + a * x**-p), table["size"], np.log(table["loss"]), p0=(1, 1, 0.1))


def measure():
    cases = {"8 sizes": 2 ** (np.arange(ROWS) % 8 + 2), "a million sizes": np.arange(1, ROWS + 1)}
    ratios = []
    with tempfile.TemporaryDirectory() as folder, np.errstate(invalid="ignore"):
        path = Path(folder, "runs.csv")
        for name, sizes in cases.items():
            million_rows(sizes).to_csv(path, index=False)
            ratios.append(
                Ratio(
                    name=f"read and fit a million rows, {name}",
                    baseline="pandas.read_csv and scipy's curve_fit from a good start, with no checks",
                    baseline_seconds=cpu_seconds(lambda: with_curve_fit(path)),
                    our_seconds=cpu_seconds(lambda: empirical.fit(path, x="size", y="loss")),
                )
            )
    return ratios
