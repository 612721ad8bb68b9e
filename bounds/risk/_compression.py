"""The error rate of a model that a few of its examples determine. See docs/theory/certificates.md."""

import numpy as np
from sympy import Min, log

from bounds.core import Assumption, Bound, Special, keyword, sources
from bounds.core.evaluate.wide import Array
from bounds.core.symbols import delta, n
from bounds.risk._counts import at_any_size

picked = keyword("picked", "training examples that determine the model", latex="k", domain="natural")

_BISECTIONS = 56


def _root(k: Array, n: Array, delta: Array) -> Array:
    """Bisection on ln r. The paper's sum is P(X > k) / (r·P(X = k)) for X ~ Binomial(n, r)."""
    from scipy.stats import beta  # slow to import, and most bounds never need it

    low, high = np.log(np.maximum(k, 1e-20) / n), np.zeros(np.shape(k))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        r = np.exp(middle)
        exactly_k = beta.pdf(r, k + 1, n - k + 1) / (n + 1)
        above = delta * beta.cdf(r, k + 1, n - k) > n * r * exactly_k
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return np.exp(high)


class compression_root(Special):
    """``compression_root(k, n, δ)`` is the r in `compression`'s description. It errs upward."""

    nargs = 3
    latex_name = r"\operatorname{root}"
    numeric, in_logs = map(
        staticmethod, at_any_size(_root, nats=lambda log_n, log_delta: np.log(2) + log_n - log_delta)
    )
    same_order = staticmethod(lambda k, n, delta: Min(1, (k + log(1 / delta)) / n, evaluate=False))


compression = Bound(
    "risk.compression",
    compression_root(picked, n, delta),
    title="Error rate from sample compression",
    description="The root r in (0, 1) of (δ/n)·Σ C(m, k)/C(n, k)·(1 − r)^(m − n) = 1, summed over "
    "k ≤ m < n, and 1 if k = n. `empirical.pick_to_learn` trains a model that meets the assumptions.",
    lhs=r"\mathbb{P}(\hat f(X) \ne Y)",
    quantity="risk",
    side="upper",
    holds="with probability 1 − δ",
    origin="published",
    source=sources.CAMPI_GARATTI.at("Theorems 10 and 17"),
    assumptions=[
        Assumption(picked <= n, "the picked examples are among the n"),
        "the n training examples are independent draws from the population",
        "any subset of them that contains the k picked ones gives the same picks and the same model",
        "every example that the model gets wrong is among the picked ones",
    ],
    trivial=1,
    example={"picked": 100, "n": 1000, "delta": 0.05},
)
