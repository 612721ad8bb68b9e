"""`risk.offset_rank` on 10,000 settings, against one scipy search per setting."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

import bounds
from tests.benchmarks.timing import Ratio, cpu_seconds

COUNT = 10_000


def random_settings():
    rng = np.random.default_rng(0)
    settings = {
        name: rng.uniform(0.5, 4, COUNT) for name in ("B_x", "B_QK", "B_V", "B_C", "B_w", "sigma", "D")
    }
    sizes = {
        "H": rng.integers(1, 13, COUNT),
        "d": rng.integers(16, 769, COUNT),
        "rank": rng.integers(1, 17, COUNT),
    }
    return settings | sizes | {"n": 10 ** rng.uniform(4, 12, COUNT)}


def with_scipy(n, H, d, rank, B_x, B_QK, B_V, B_C, B_w, sigma, D):
    """The same formula in plain floats, with all that does not depend on ε worked out first."""
    head, reach = 2 * d * rank, B_w * B_C * B_V * B_x
    total = 2 * H * head + d * d + d
    Q, V = 4 * reach * B_QK * B_x**2 * total / head, 4 * reach * total / head
    C, w = 2 * H * reach * total / (d * d), 2 * H * reach * total / d
    per_nat, per_eps = (16 * sigma**2 + 4.5 * D**2) / n, 8 * sigma + 14 * D

    def risk(log_eps):
        eps = math.exp(log_eps)
        heads = H * head * (math.log1p(Q / eps) + math.log1p(V / eps))
        return per_nat * (heads + d * d * math.log1p(C / eps) + d * math.log1p(w / eps)) + per_eps * eps

    return minimize_scalar(risk, bounds=(-40, 20), method="bounded").fun


def measure():
    settings = random_settings()
    rows = [
        dict(zip(settings, row, strict=True))
        for row in zip(*(x.tolist() for x in settings.values()), strict=True)
    ]
    values = {}
    baseline = cpu_seconds(lambda: values.update(scipy=[with_scipy(**row) for row in rows]))
    ours = cpu_seconds(
        lambda: values.update(ours=bounds.risk.offset_rank(train_excess=0, **settings).value), 3
    )
    np.testing.assert_allclose(values["ours"], values["scipy"], rtol=1e-3)
    return [
        Ratio(
            name="risk.offset_rank on 10,000 settings, equal to within 0.1%",
            baseline="a loop of scipy.optimize.minimize_scalar on the formula in plain floats",
            baseline_seconds=baseline,
            our_seconds=ours,
            target=20,
        )
    ]
