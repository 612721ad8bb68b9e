"""The fast rate for logits under cross-entropy. Proof: docs/theory/likelihood.md."""

from sympy import Eq, Max, Symbol, log, sqrt

from bounds.core import Assumption, Bound, Free, InputError, unknown
from bounds.core.symbols import N, eps, n
from bounds.risk._entropy import EXACT_MINIMISER, from_entropy, outputs_of, require_fixed_cover
from bounds.risk._symbols import INDEPENDENT, MEAN_EXCESS, B_f, Lambda, classes, train_excess

_CONTEXTS = {
    "fresh": (
        n,
        INDEPENDENT,
        "a sequence's loss is the mean over its labels",
        "which positions are scored does not depend on the labels, as it does if a stop token ends the text",
    ),
    "training": (
        n * N,
        "the text is nN tokens, each predicted from those before it: nothing need be independent",
        "the excess is on the text's own prefixes, and not on another text",
    ),
}
_log_ratio = Symbol("rho_f", positive=True)
_hellinger = Symbol("R_H", nonnegative=True)


def cross_entropy_rate(entropy: Bound, contexts: str) -> Bound:
    """The mean KL divergence from the labels' true law to the estimator's softmax."""
    if contexts not in _CONTEXTS:
        raise InputError(unknown("kind of contexts", contexts, _CONTEXTS))
    require_fixed_cover(entropy, "the fast rate for cross-entropy")
    samples, *setting = _CONTEXTS[contexts]
    outputs = outputs_of(entropy)
    every_logit = []
    if outputs not in (None, classes):
        matching = Eq(classes, Max(outputs, 2, evaluate=not outputs.free_symbols), evaluate=False)
        every_logit = [Assumption(matching, "the network has a logit for each class, or one for two classes")]
    return from_entropy(
        "cross_entropy" if contexts == "fresh" else "next_token",
        entropy,
        # The first term alone bounds the squared Hellinger distance, and the second takes that to KL.
        {"hellinger": _hellinger, "unlikely labels": (1 + _log_ratio) * _hellinger},
        limit=B_f,
        loss="cross-entropy",
        definitions=[
            (_log_ratio, log(classes) + sqrt(2) * B_f),
            (_hellinger, train_excess + 2 * Lambda / samples + 2 * sqrt(2) * eps),
        ],
        free=[Free(eps)],
        title=f"Excess cross-entropy on {contexts} contexts",
        lhs=r"\mathbb{E}\,\mathrm{KL}(p^* \,\|\, \hat p)",
        **MEAN_EXCESS,
        assumptions=[
            Assumption(classes >= 2, "a softmax needs two classes"),
            *every_logit,
            *setting,
            "the logits have ℓ2 norm at most B_f, and the cover is accurate to eps in it on every input",
        ],
        notes=[EXACT_MINIMISER],
        trivial=log(classes),  # the excess of a uniform guess
    )
