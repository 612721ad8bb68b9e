"""Slow rates, from Dudley's entropy integral. They need no curvature. Proofs: docs/theory/risk.md."""

from typing import Any

from sympy import Integral, Min, Symbol, log, sqrt

from bounds.core import Bound, Free
from bounds.core.symbols import b, delta, eps, n
from bounds.risk._entropy import as_entropy, filled, from_entropy, require_every_scale
from bounds.risk._symbols import INDEPENDENT, SCALAR, B_f, Lambda, cutoff, kappa, train_excess

_rademacher = Symbol("Rad", nonnegative=True)
_DUDLEY = Min(B_f, 4 * cutoff + 12 / sqrt(n) * Integral(sqrt(Lambda), (eps, cutoff, B_f)), evaluate=False)
# A norm cover first beats Rad ≤ B_f with its cutoff near B_f/15. The search always tries the end of its
# range, so ending there keeps that narrow dip from hiding in the flat part of the minimum.
_CUTOFF = Free(cutoff, high=B_f / 15)
# The loss over κ, once centred, is itself a prediction of this size, and the same cover serves it. The last
# factor forgives a caller's rounding.
_CENTRED_LOSS = b / (2 * kappa) * (1 - 1e-14)
_LIPSCHITZ = "predictions lie in [−B_f, B_f], and the loss is κ-Lipschitz in them"


def _from_dudley(kind: str, entropy: Any, terms: Any, values: dict[str, Any], **parts: Any) -> Bound:
    entropy = as_entropy(entropy)
    require_every_scale(entropy)
    parts |= {"definitions": [(_rademacher, _DUDLEY)], "free": [_CUTOFF], "origin": "standard"}
    return filled(from_entropy(kind, entropy, terms, limit=B_f, **parts), values)


def rademacher_complexity(entropy: Any, /, **values: Any) -> Bound:
    """Bound a class's Rademacher complexity, E sup (1/n) Σ t_i f(X_i), by Dudley's entropy integral.

    Args:
        entropy: A Bound, a sympy expression in ``eps``, or the logarithm of a finite class's size.
        **values: Keywords to fix: ``n``, ``B_f`` (a bound on ``|f|``), and those of the entropy.

    Returns:
        A Bound in the keywords that are left.

    >>> import bounds
    >>> from bounds.symbols import eps
    >>> round(bounds.rademacher_complexity(100 / eps**2, B_f=1)(n=1e6).value, 4)
    0.5408
    """
    return _from_dudley(
        "rademacher",
        entropy,
        _rademacher,
        values,
        title="Rademacher complexity",
        lhs=r"\mathbb{E}\sup_f \frac1n \sum_i t_i f(X_i)",
        quantity="complexity",
        assumptions=[SCALAR],
        trivial=B_f,
    )


def train_test_gap(entropy: Any, /, **values: Any) -> Bound:
    """Bound the risk minus the training loss, for the whole class at once, with probability 1 − ``delta``.

    The loss lies in [0, ``b``] and is ``kappa``-Lipschitz in predictions that lie in [−``B_f``, ``B_f``].
    ``B_f = b/(2·kappa)`` serves predictions of any size.

    Args:
        entropy: A Bound, a sympy expression in ``eps``, or the logarithm of a finite class's size.
        **values: Keywords to fix: ``n``, ``delta``, ``b``, ``kappa``, ``B_f``, and those of the entropy.

    Returns:
        A Bound in the keywords that are left.

    >>> import bounds
    >>> net = bounds.Architecture([bounds.Linear(16, 1, norm=1)], B_x=1)
    >>> gap = bounds.train_test_gap(net.entropy("ball"), B_f=1, kappa=1, b=2, delta=0.05)
    >>> round(gap(n=1e6).value, 3), gap.rate("n")
    (0.132, Rate(power=-0.5, log_power=0))
    """
    return _from_dudley(
        "gap",
        entropy,
        {"complexity": 2 * kappa * _rademacher, "confidence": b * sqrt(log(1 / delta) / (2 * n))},
        values,
        enough=_CENTRED_LOSS,
        title="Train-test gap",
        lhs=r"\sup_f\, [R(f) - \hat R(f)]",
        quantity="train-test gap",
        holds="with probability 1 − δ",
        assumptions=[INDEPENDENT, SCALAR, _LIPSCHITZ, "the loss lies in [0, b]"],
        trivial=b,
    )


def slow_excess_risk(entropy: Any, /, **values: Any) -> Bound:
    """Bound the mean excess risk under any ``kappa``-Lipschitz loss, such as hinge or absolute loss.

    Predictions, and those of f*, lie in [−``B_f``, ``B_f``].

    Args:
        entropy: A Bound, a sympy expression in ``eps``, or the logarithm of a finite class's size.
        **values: Keywords to fix: ``n``, ``kappa``, ``B_f``, ``train_excess`` (a number, as in
            `excess_risk`), and those of the entropy.

    Returns:
        A Bound in the keywords that are left.

    >>> import bounds, math
    >>> round(bounds.slow_excess_risk(math.log(2), B_f=1, kappa=1, train_excess=0)(n=1e4).value, 3)
    0.2
    """
    return _from_dudley(
        "slow_excess",
        entropy,
        {"complexity": 2 * kappa * _rademacher, "training": train_excess},
        values,
        loss="Lipschitz",
        title="Excess risk under a Lipschitz loss",
        lhs=r"\mathbb{E}\,[R(\hat f) - R(f^*)]",
        quantity="excess risk",
        holds="in expectation",
        assumptions=[INDEPENDENT, SCALAR, _LIPSCHITZ],
        trivial=2 * kappa * B_f,
    )
