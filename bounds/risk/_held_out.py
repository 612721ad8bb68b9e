"""The error rate of a model, from examples that it never saw. Proof: docs/theory/certificates.md."""

from sympy import Min, log

from bounds.core import Assumption, Bound, Special, keyword
from bounds.core.evaluate.wide import Array
from bounds.core.symbols import delta, n
from bounds.risk._counts import at_any_size

errors = keyword("errors", "held-out examples that the model gets wrong", latex="e", domain="natural")


def _beta_quantile(errors: Array, n: Array, delta: Array) -> Array:
    from scipy.special import betainccinv  # a third of a second that most bounds never need

    return betainccinv(errors + 1, n - errors, delta)


class binomial_inverse(Special):
    """``binomial_inverse(e, n, δ)`` is the largest r with P(Binomial(n, r) ≤ e) ≥ δ. It errs upward."""

    nargs = 3
    latex_name = r"\operatorname{Bin}^{-1}"
    numeric, in_logs = map(
        staticmethod, at_any_size(_beta_quantile, nats=lambda log_n, log_delta: -log_delta)
    )
    same_order = staticmethod(lambda e, n, delta: Min(1, (e + log(1 / delta)) / n, evaluate=False))


held_out = Bound(
    "risk.held_out",
    binomial_inverse(errors, n, delta),
    title="Error rate from held-out data",
    description="The exact binomial (Clopper–Pearson) limit: the 1 − δ quantile of Beta(e + 1, n − e). "
    "Here n counts the held-out examples. For other bounded losses use `risk.occam` with no bits.",
    lhs=r"\mathbb{P}(\hat f(X) \ne Y)",
    quantity="risk",
    side="upper",
    holds="with probability 1 − δ",
    origin="standard",
    assumptions=[
        Assumption(errors <= n, "the errors are among the n examples"),
        "the n examples are independent draws from the population",
        "neither training nor the choice of the model saw them",
    ],
    trivial=1,
    example={"errors": 11, "n": 400, "delta": 0.05},
)
