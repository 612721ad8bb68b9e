"""Fast rates: bounds on the excess risk under a curved loss. Proofs: docs/theory/risk.md."""

from typing import Any

import sympy
from sympy import Max, exp, sqrt

from bounds.core import Assumption, AssumptionError, Bound, Free, InputError, sources, unknown
from bounds.core.symbols import B_x, D, N, d, eps, n, sigma
from bounds.risk import _squared_loss as squared_loss
from bounds.risk._chaining import BELOW_CHAINING, chaining
from bounds.risk._cross_entropy import cross_entropy_rate
from bounds.risk._least import least_of
from bounds.risk._squared_loss import Case
from bounds.risk._symbols import (
    EXACT_MINIMISER,
    INDEPENDENT,
    SCALAR,
    B_f,
    Lambda,
    as_entropy,
    bernstein,
    curvature,
    filled,
    kappa,
    limit_on_scale,
    moment,
    moment_bound,
    named_after,
    needs_sample,
    nu,
    range_note,
    require_fixed_cover,
    threshold,
    train_excess,
)
from bounds.risk._train_excess import ExcessRiskBound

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


def _truncated(one_token: sympy.Expr, assumption: str, low: sympy.Expr | None = None) -> Case:
    """The term is the chance that a sequence is set aside. `_bound` multiplies it by what that costs."""
    return Case(
        {"tail": N * one_token},
        (assumption,),
        uses={B_x: Bound("threshold", threshold, quantity="size", side="exact")},
        free=(Free(threshold, low=low),),
    )


_TOKENS = {
    "bounded": Case(),
    # The exponent is the t at which ν²(d + 2√(dt) + 2t) = M².
    "sub-gaussian": _truncated(
        exp(-((sqrt(2 * threshold**2 / nu**2 - d) - sqrt(d)) ** 2) / 4),
        "each token is centred, and ν-sub-Gaussian in every one of its d directions",
        low=nu * sqrt(d),
    ),
    "heavy-tailed": _truncated(moment_bound / threshold**moment, "each token has E‖x‖^γ ≤ m_γ"),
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
    if method == "best" and loss != "squared":
        method = "offset"
    if method != "best":
        return filled(_bound(entropy, loss, tokens, method, _case(entropy, loss, tokens, method)), values)
    # The localised bound is below the direct bound, and that is below the offset bound.
    one_scale = "offset" if needs_sample(entropy) else "localised"
    bound = _bound(entropy, loss, tokens, one_scale, _case(entropy, loss, tokens, one_scale))
    if limit_on_scale(entropy) is None:
        chained, screen = (
            _bound(entropy, loss, tokens, "chained", squared_loss.chained(scales))
            for scales in (chaining(entropy), BELOW_CHAINING)
        )
        bound = least_of(bound, chained, screen=screen)
    return filled(bound, values)


def _case(entropy: Bound, loss: str, tokens: str, method: str) -> Case:
    if method == "offset":
        return _LOSSES[loss]
    if method == "chained":
        return squared_loss.chained(chaining(entropy))
    require_fixed_cover(entropy, f"the {method} bound")
    if method == "direct":
        return squared_loss.DIRECT
    return squared_loss.localised(entropy, set_aside=_TOKENS[tokens].terms.get("tail", 0))


def _check_choices(entropy: Bound, loss: str, tokens: str, method: str) -> None:
    if loss in _FLAT_LOSSES:
        raise AssumptionError(
            f"{loss} loss has no fast rate without more assumptions, because it lacks curvature: "
            "use bounds.slow_excess_risk or bounds.train_test_gap"
        )
    known = (
        ("loss", loss, [*_LOSSES, "cross-entropy"]),
        ("kind of tokens", tokens, _TOKENS),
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


def _bound(entropy: Bound, loss: str, tokens: str, method: str, of_loss: Case) -> Bound:
    squared, of_tokens = loss == "squared", _TOKENS[tokens]
    # A sequence that is set aside adds up to D² to the risk, and up to σ² to the mean training excess.
    set_aside = D**2 + of_loss.terms["training"] / train_excess * sigma**2
    width = getattr(entropy, "token_dimension", None) if tokens == "sub-gaussian" else None
    all_directions = (
        [] if width in (None, d) else [Assumption(d >= width, "the dimension of the input tokens")]
    )
    radius_definitions, notes = (
        ([], []) if loss == "bernstein" else range_note(entropy, D if squared else B_f)
    )
    unusual = [choice for choice in (loss, tokens) if choice not in ("squared", "bounded")]
    bound = ExcessRiskBound(
        named_after("_".join([method, *unusual]).replace("-", "_"), entropy),
        of_loss.terms | {name: set_aside * chance for name, chance in of_tokens.terms.items()},
        uses={**of_tokens.uses, Lambda: entropy},
        definitions=[*radius_definitions, *of_loss.definitions],
        free=[*of_tokens.free, *of_loss.free],
        title=f"Excess risk under {loss} loss, with {tokens} tokens"
        + ("" if method == "offset" else f", {method}"),
        lhs=r"\mathbb{E}\,\|\hat f - f^*\|^2" if squared else r"\mathbb{E}\,[R(\hat f) - R(f^*)]",
        quantity="excess risk",
        side="upper",
        holds="in expectation",
        origin="derived",
        assumptions=[INDEPENDENT, SCALAR, *of_loss.assumptions, *of_tokens.assumptions, *all_directions],
        notes=[EXACT_MINIMISER, *notes],
        trivial=of_loss.trivial,
        source=sources.LIANG_RAKHLIN_SRIDHARAN,
    )
    bound.loss = loss
    return bound.replace(example={})
