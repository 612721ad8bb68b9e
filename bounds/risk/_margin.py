"""The margin bound on a classifier's error rate. Proof: docs/theory/risk.md."""

from typing import Any

from sympy import Max, S, StrictGreaterThan, Symbol, log, sqrt

from bounds.core import Bound, sources
from bounds.core.symbols import delta, eps, n
from bounds.risk._entropy import as_entropy, filled, from_entropy, outputs_of, require_fixed_cover
from bounds.risk._kl import kl_inverse
from bounds.risk._symbols import CERTIFIED_RISK, INDEPENDENT, Lambda, margin, margin_error

_budget = Symbol("c", positive=True)
# An ℓ2 error e in the logits moves a margin by at most √2·e, and the proof can spare half of the margin.
_SCALE = Bound("scale", margin / (2 * sqrt(2)), quantity="size", side="exact")


def margin_bound(entropy: Any, /, **values: Any) -> Bound:
    """Bound a classifier's error rate by its training margins, with probability 1 − ``delta``.

    An example's margin is its true class's logit minus the largest other logit. With one output and labels
    ±1, it is the label times the output. The bound holds for every network of the class at once. It is
    vacuous when it is no better than guessing among the architecture's outputs.

    Args:
        entropy: The log covering number of the logits, such as ``net.entropy("rank")``. The cover must not
            be built on the sample.
        **values: Keywords to fix: ``n``, ``delta``, ``margin``, ``margin_error`` (the share of training
            examples whose margin is at most ``margin``), and those of the entropy. Choose ``margin`` and the
            norms before seeing the data, or pay for them with `round_up_norms`.

    Returns:
        A Bound in the keywords that are left.

    >>> import bounds
    >>> from bounds.covering import MeanPool
    >>> net = bounds.Architecture([MeanPool(), bounds.Linear(16, 10, norm=4)], B_x=1)
    >>> bound = bounds.risk.margin_bound(net.entropy("ball"), margin=1, delta=0.05)
    >>> round(bound(n=50_000, margin_error=0.1).value, 3)
    0.148
    """
    entropy = as_entropy(entropy, scalar=False)
    require_fixed_cover(entropy, "the margin bound")
    outputs = outputs_of(entropy)
    bound = from_entropy(
        "margin",
        entropy,
        kl_inverse(margin_error, _budget),
        uses={eps: _SCALE},
        definitions=[(_budget, (Lambda + log(1 / delta)) / n)],
        title="Error rate from training margins",
        lhs=r"\mathbb{P}\,[\text{the top logit is wrong}]",
        **CERTIFIED_RISK,
        origin="derived",
        assumptions=[
            StrictGreaterThan(margin, 0, evaluate=False),  # a keyword even for a finite class
            INDEPENDENT,
            "the cover is accurate to eps, in the ℓ2 norm over the logits, on every input",
            "the class and the margin were fixed before the data were seen",
        ],
        trivial=S.One if outputs is None else 1 - 1 / Max(outputs, 2, evaluate=not outputs.free_symbols),
        source=sources.BARTLETT_FOSTER_TELGARSKY,
    )
    return filled(bound, values)
