"""Error rates from a count of examples: held-out errors, or picks. Proofs: docs/theory/certificates.md."""

from collections.abc import Callable

import numpy as np
from sympy import Min, log

from bounds.core import Assumption, Bound, Special, keyword, sources
from bounds.core.evaluate.wide import Array
from bounds.core.symbols import delta, n
from bounds.risk._kl import kl_inverse
from bounds.risk._symbols import CERTIFIED_RISK

picked = keyword("picked", "training examples that determine the model", latex="k", domain="natural")
errors = keyword("errors", "held-out examples that the model gets wrong", latex="e", domain="natural")

_MOST_COUNTED = 1e9
_LEAST_DELTA = 1e-250
_POISSON_RATIO = 1e14
_ROUNDING_MARGIN = 1e-11
_BISECTIONS = 56


class _CountedRate(Special):
    """A rate from a count, n and δ, at any size and on the safe side.

    At a large n the count is Poisson, and the rate is proportional to 1/n. At a huge count or a tiny δ,
    Chernoff's bound takes over.
    """

    nargs = 3
    exact: Callable[[Array, Array, Array], Array]
    """The rate at ordinary sizes, with count < n."""
    nats: Callable[[Array, Array], Array]
    """The budget of Chernoff's bound, from ln n and ln δ."""
    same_order = staticmethod(lambda count, n, delta: Min(1, (count + log(1 / delta)) / n, evaluate=False))

    @classmethod
    def in_logs(cls, log_count: Array, log_n: Array, log_delta: Array) -> Array:
        with np.errstate(all="ignore"):
            count, delta = np.rint(np.exp(log_count)), np.exp(log_delta)
            ordinary = (count <= _MOST_COUNTED) & (delta >= _LEAST_DELTA) & (log_count < log_n)
            count, delta = np.where(ordinary, count, 0), np.where(ordinary, delta, 0.5)
            log_size = np.minimum(log_n, np.log(_POISSON_RATIO * (count + 1)))
            rate = np.log(cls.exact(count, np.exp(log_size), delta)) + log_size - log_n + _ROUNDING_MARGIN
            chernoff = kl_inverse.in_logs(log_count - log_n, np.log(cls.nats(log_n, log_delta)) - log_n)
        return np.minimum(np.where(ordinary & np.isfinite(rate), rate, chernoff), 0.0)

    @classmethod
    def numeric(cls, count: Array, n: Array, delta: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.exp(cls.in_logs(*np.broadcast_arrays(np.log(count), np.log(n), np.log(delta))))


class binomial_inverse(_CountedRate):
    """``binomial_inverse(e, n, δ)`` is the largest r with P(Binomial(n, r) ≤ e) ≥ δ. It errs upward."""

    latex_name = r"\operatorname{Bin}^{-1}"
    nats = staticmethod(lambda log_n, log_delta: -log_delta)

    @staticmethod
    def exact(errors: Array, n: Array, delta: Array) -> Array:
        from scipy.special import betainccinv  # a third of a second that most bounds never need

        return betainccinv(errors + 1, n - errors, delta)


class compression_root(_CountedRate):
    """``compression_root(k, n, δ)`` is the r in `compression`'s description. It errs upward."""

    latex_name = r"\operatorname{root}"
    nats = staticmethod(lambda log_n, log_delta: np.log(2) + log_n - log_delta)

    @staticmethod
    def exact(k: Array, n: Array, delta: Array) -> Array:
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


held_out = Bound(
    "risk.held_out",
    binomial_inverse(errors, n, delta),
    title="Error rate from held-out data",
    description="The exact binomial (Clopper–Pearson) limit: the 1 − δ quantile of Beta(e + 1, n − e). "
    "Here n counts the held-out examples. For other bounded losses use `risk.occam` with no bits.",
    lhs=r"\mathbb{P}(\hat f(X) \ne Y)",
    **CERTIFIED_RISK,
    origin="standard",
    assumptions=[
        Assumption(errors <= n, "the errors are among the n examples"),
        "the n examples are independent draws from the population",
        "neither training nor the choice of the model saw them",
    ],
    trivial=1,
    example={"errors": 11, "n": 400, "delta": 0.05},
)

compression = Bound(
    "risk.compression",
    compression_root(picked, n, delta),
    title="Error rate from sample compression",
    description="The root r in (0, 1) of (δ/n)·Σ C(m, k)/C(n, k)·(1 − r)^(m − n) = 1, summed over "
    "k ≤ m < n, and 1 if k = n. `empirical.pick_to_learn` trains a model that meets the assumptions.",
    lhs=r"\mathbb{P}(\hat f(X) \ne Y)",
    **CERTIFIED_RISK,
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
