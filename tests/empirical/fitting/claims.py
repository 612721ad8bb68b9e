"""How often a claim about several sizes is contradicted by simulated tables.

`python -m tests.empirical.fitting.claims` prints the table of docs/theory/fitting.md.
"""

from itertools import product

import numpy as np
import pandas as pd
import sympy

import bounds
import empirical
from bounds.symbols import H, d, n, rank
from tests.empirical.fitting.coverage import markdown

CLAIM = bounds.Bound(
    "claim", H * rank * d * sympy.log(n) / n, quantity="excess risk", side="upper", constants="order-only"
)
DESIGNS = {
    "four sizes, 162 rows": {
        "H": [1, 2, 4],
        "rank": [1, 2, 4],
        "d": [8, 16, 32],
        "n": 1000 * 2 ** np.arange(6),
    },
    "two sizes, 18 rows": {"H": [1, 2, 4], "n": 1000 * 2 ** np.arange(6)},
}


def simulated(grid, *, floor=0.25, noise=0.003, seed=0, **extra_powers):
    """The claim above a floor, times ``extra_powers`` of the sizes. Its median is 0.1."""
    table = pd.DataFrame(product(*grid.values()), columns=list(grid))
    excess = table.drop(columns="n").prod(axis=1) * np.log(table.n) / table.n
    for name, power in extra_powers.items():
        excess *= table[name] ** power
    errors = np.random.default_rng(seed).lognormal(0, noise, len(table))
    return table.assign(loss=(floor + 0.1 * excess / excess.median()) * errors)


def judged(grid, **options):
    fit = empirical.fit(
        simulated(grid, **options), x=list(grid), y="loss", form="product", holdout=0, advice=False
    )
    return fit.against(CLAIM.given(**{name: 1 for name in ("rank", "d") if name not in grid}))


def study(repeats=100):
    """The share of tables that contradict the claim. A false table is off in one size, taken in turn."""
    rows = []
    for (design, grid), floor in product(DESIGNS.items(), (0, 0.25)):
        true = [judged(grid, floor=floor, seed=seed).contradicts for seed in range(repeats)]
        caught = []
        for seed, name in zip(range(repeats, 2 * repeats), list(grid) * repeats, strict=False):
            caught.append(judged(grid, floor=floor, seed=seed, **{name: 0.3}).variables[name].contradicts)
        rows.append({"design": design, "floor": floor, "true": np.mean(true), "false": np.mean(caught)})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    lines = [
        [row.design, f"{row.floor:g}", f"{row.true:.0%}", f"{row.false:.0%}"] for row in study().itertuples()
    ]
    print(markdown(["Table", "Floor", "True claim contradicted", "Exponent off by 0.3 contradicted"], lines))
