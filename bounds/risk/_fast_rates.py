"""Fast rates: bounds on the excess risk under a curved loss. Proofs: docs/theory/risk.md."""

from functools import partial
from typing import Any, NamedTuple

import sympy
from sympy import Max, exp, sqrt

from bounds.core import Assumption, AssumptionError, Bound, Free, InputError, sources, unknown
from bounds.core.symbols import B_x, D, N, d, eps, n, sigma
from bounds.risk import _squared_loss as squared_loss
from bounds.risk._chaining import Chaining, chaining, or_chained
from bounds.risk._cross_entropy import cross_entropy_rate
from bounds.risk._entropy import (
    EXACT_MINIMISER,
    as_entropy,
    filled,
    from_entropy,
    needs_sample,
    require_fixed_cover,
)
from bounds.risk._squared_loss import Case
from bounds.risk._symbols import (
    INDEPENDENT,
    MEAN_EXCESS,
    SCALAR,
    B_f,
    Lambda,
    bernstein,
    curvature,
    kappa,
    moment,
    moment_bound,
    nu,
    threshold,
    train_excess,
)

_FLAT_LOSSES = ("absolute", "hinge", "huber", "quantile", "pinball", "zero-one")


def _curved(lipschitz: Any, V: sympy.Expr, largest: sympy.Expr, *assumptions: str) -> Case:
    terms = {"estimation": 17 * V * Lambda / n, "rounding": 9 * lipschitz * eps, "training": 2 * train_excess}
    return Case(terms, assumptions, free=(Free(eps),), trivial=largest)


_METHODS = ("offset", "direct", "localised", "chained", "best")
_BEST_IN_RANGE = "predictions lie in [−B_f, B_f], and f* is the best prediction in that range at each input"
_LOSSES = {
    "squared": squared_loss.OFFSET,
    "logistic": _curved(1, 2 * exp(B_f), B_f, "the loss is ln(1 + e^(−yf)) with y = ±1", _BEST_IN_RANGE),
    "strongly-convex": _curved(
        kappa,
        Max(2 * kappa * B_f, 2 * kappa**2 / curvature, evaluate=False),
        2 * kappa * B_f,
        "the loss is κ-Lipschitz, with second derivative at least μ, on [−B_f, B_f]",
        _BEST_IN_RANGE,
    ),
    "bernstein": _curved(
        kappa,
        bernstein,
        bernstein,
        "the loss is κ-Lipschitz, and every g = loss(f) − loss(f*) has |g| ≤ V and E g² ≤ V·E g",
    ),
}


class _Tail(NamedTuple):
    """The chance that one token is above the threshold, what that assumes, and the least threshold."""

    chance: sympy.Expr
    assumption: str
    low: sympy.Expr | None = None


_TAILS = {
    # The exponent is the t at which ν²(d + 2√(dt) + 2t) = M².
    "sub-gaussian": _Tail(
        exp(-((sqrt(2 * threshold**2 / nu**2 - d) - sqrt(d)) ** 2) / 4),
        "each token is centred, and ν-sub-Gaussian in every one of its d directions",
        low=nu * sqrt(d),
    ),
    "heavy-tailed": _Tail(moment_bound / threshold**moment, "each token has E‖x‖^γ ≤ m_γ"),
}


def excess_risk(
    entropy: Any,
    /,
    *,
    loss: str = "squared",
    tokens: str = "bounded",
    method: str = "offset",
    contexts: str = "fresh",
    **values: Any,
) -> Bound:
    """Bound the mean excess risk of any estimator in a class, at a fast rate.

    Args:
        entropy: The class's log covering number: a Bound, a sympy expression in ``eps``, or the logarithm
            of a finite class's size.
        loss: ``"squared"`` (keywords ``sigma``, ``D``), ``"cross-entropy"`` (``classes``, and ``B_f``
            for the logits' ℓ2 norm), ``"logistic"`` (``B_f``), ``"strongly-convex"`` (``B_f``, ``kappa``,
            ``curvature``) or ``"bernstein"`` (``kappa``, ``bernstein``).
        tokens: ``"bounded"``, ``"sub-gaussian"`` (``N``, ``d``, ``nu``) or ``"heavy-tailed"`` (``N``,
            ``moment``, ``moment_bound``). The last two are for squared loss, and need an entropy with
            ``B_x`` left open.
        method: ``"offset"`` is the offset Rademacher argument at one scale. For squared loss, ``"direct"``
            has smaller constants and ``"localised"`` smaller ones still, but both refuse a cover that is
            built on the sample. ``"chained"`` has a faster rate under norm covers. ``"best"`` is the least
            of those that apply.
        contexts: For cross-entropy, ``"fresh"`` bounds the excess on new sequences, from n independent
            ones. ``"training"`` bounds it on the prefixes of the training text, from its nN tokens.
        **values: Keywords to fix. The result always has ``n`` and ``train_excess``, which bounds the mean
            training loss above that of f*. For squared loss it may be a Bound on the mean square error of
            the class's best member, such as ``bounds.approximation.pod_mean_square``.

    Returns:
        A Bound in the keywords that are left.

    >>> import bounds
    >>> net = bounds.Architecture([bounds.Linear(16, 1, norm=1)], B_x=1)
    >>> risk = bounds.excess_risk(net.entropy("ball"), sigma=0.5, D=2, train_excess=0)
    >>> round(risk(n=1e5).value, 4), risk.rate("n")
    (0.038, Rate(power=-1, log_power=1))
    >>> direct = bounds.excess_risk(net.entropy("ball"), method="direct", sigma=0.5, D=2, train_excess=0)
    >>> round(direct(n=1e5).value, 4)
    0.009
    """
    loss, tokens, method = (
        str(choice).lower().replace("_", "-").replace(" ", "-") for choice in (loss, tokens, method)
    )
    entropy = as_entropy(entropy, scalar=loss != "cross-entropy")
    _check_choices(entropy, loss, tokens, method)
    if loss == "cross-entropy":
        return filled(cross_entropy_rate(entropy, contexts), values)
    if contexts != "fresh":
        raise AssumptionError(f"contexts={contexts!r} is for cross-entropy, not {loss} loss")
    if method == "best" and loss == "squared":
        # The localised bound is below the direct bound, and that is below the offset bound.
        one_scale = _bound(entropy, loss, tokens, "offset" if needs_sample(entropy) else "localised")
        chained = partial(_bound, entropy, loss, tokens, "chained")
        return filled(or_chained(one_scale, entropy, chained), values)
    return filled(_bound(entropy, loss, tokens, "offset" if method == "best" else method), values)


def _check_choices(entropy: Bound, loss: str, tokens: str, method: str) -> None:
    if loss in _FLAT_LOSSES:
        raise AssumptionError(
            f"{loss} loss has no fast rate without more assumptions, because it lacks curvature: "
            "use bounds.slow_excess_risk or bounds.train_test_gap"
        )
    known = (
        ("loss", loss, [*_LOSSES, "cross-entropy"]),
        ("kind of tokens", tokens, ["bounded", *_TAILS]),
        ("method", method, _METHODS),
    )
    for kind, choice, cases in known:
        if choice not in cases:
            raise InputError(unknown(kind, choice, cases))
    if loss != "squared" and (tokens != "bounded" or method not in ("offset", "best")):
        what = f"{method} bound" if tokens == "bounded" else f"bound for {tokens} tokens"
        raise AssumptionError(f"the {what} is proved for squared loss, not {loss} loss")
    if tokens != "bounded" and "B_x" not in entropy.keywords:
        raise InputError(f"{tokens} tokens need an entropy with B_x left open, and {entropy.name} has none")


def _bound(entropy: Bound, loss: str, tokens: str, method: str, scales: Chaining | None = None) -> Bound:
    tail = _TAILS.get(tokens)
    set_aside = N * tail.chance if tail else 0
    if method == "offset":
        case = _LOSSES[loss]
    elif method == "chained":
        case = squared_loss.chained(scales or chaining(entropy))
    else:
        require_fixed_cover(entropy, f"the {method} bound")
        case = (
            squared_loss.DIRECT
            if method == "direct"
            else squared_loss.localised(entropy, set_aside=set_aside)
        )
    terms, free, assumptions = dict(case.terms), list(case.free), [INDEPENDENT, SCALAR, *case.assumptions]
    if tail:
        # A sequence that is set aside adds up to D² to the risk, and up to σ² to the mean training excess.
        terms["tail"] = (D**2 + terms["training"] / train_excess * sigma**2) * set_aside
        free.insert(0, Free(threshold, low=tail.low))
        assumptions.append(tail.assumption)
    width = getattr(entropy, "token_dimension", None)
    if tokens == "sub-gaussian" and width not in (None, d):
        assumptions.append(Assumption(d >= width, "the dimension of the input tokens"))
    unusual = [choice for choice in (loss, tokens) if choice not in ("squared", "bounded")]
    return from_entropy(
        "_".join([method, *unusual]).replace("-", "_"),
        entropy,
        terms,
        limit={"squared": D, "bernstein": None}.get(loss, B_f),
        loss=loss,
        uses={B_x: Bound("threshold", threshold, quantity="size", side="exact")} if tail else {},
        definitions=case.definitions,
        free=free,
        title=f"Excess risk under {loss} loss, with {tokens} tokens"
        + ("" if method == "offset" else f", {method}"),
        lhs=r"\mathbb{E}\,\|\hat f - f^*\|^2" if loss == "squared" else r"\mathbb{E}\,[R(\hat f) - R(f^*)]",
        **MEAN_EXCESS,
        assumptions=assumptions,
        notes=[EXACT_MINIMISER],
        trivial=case.trivial,
        source=sources.LIANG_RAKHLIN_SRIDHARAN,
    )
