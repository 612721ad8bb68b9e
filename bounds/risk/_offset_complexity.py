"""The offset Rademacher complexity, at one scale or by chaining. Proofs: docs/theory/risk.md."""

from functools import partial
from typing import Any

import sympy
from sympy import Min

from bounds.core import Bound, Free, InputError, sources, unknown
from bounds.core.symbols import eps, n
from bounds.risk._chaining import WITH_ZERO, Chaining, chaining, or_chained
from bounds.risk._entropy import as_entropy, filled, from_entropy
from bounds.risk._symbols import SCALAR, B_f, Lambda, offset

OFFSET_LHS = r"\mathbb{E}\sup_f \frac1n \sum_i \left[ t_i f(X_i) - \beta f(X_i)^2 \right]"


def finite_offset(nats: sympy.Expr) -> sympy.Expr:
    """The offset complexity of e^nats functions."""
    return nats / (2 * offset * n)


def offset_complexity(entropy: Any, /, *, method: str = "offset", **values: Any) -> Bound:
    """Bound a class's offset Rademacher complexity, E sup (1/n) Σ [t_i f(X_i) − offset · f(X_i)²].

    Args:
        entropy: A Bound, a sympy expression in ``eps``, or the logarithm of a finite class's size.
        method: ``"offset"`` covers the class at one scale. ``"chained"`` uses every scale, which gives a
            faster rate when the entropy is a power of 1/eps. ``"best"`` is the smaller of the two.
        **values: Keywords to fix: ``n``, ``offset``, ``B_f`` (a bound on ``|f|``), and those of the entropy.

    Returns:
        A Bound in the keywords that are left.

    >>> import bounds, math
    >>> round(bounds.offset_complexity(math.log(1000), offset=1, B_f=1)(n=100).value, 4)
    0.0345
    """
    entropy, methods = as_entropy(entropy), ("offset", "chained", "best")
    if method not in methods:
        raise InputError(unknown("method", method, methods))
    bound = _offset_complexity(entropy, chaining(entropy) if method == "chained" else None)
    if method == "best":
        bound = or_chained(bound, entropy, partial(_offset_complexity, entropy))
    return filled(bound, values)


def _offset_complexity(entropy: Bound, chained: Chaining | None) -> Bound:
    if chained:
        terms = {"centres": 4 * finite_offset(WITH_ZERO), "rounding": chained.cost}
    else:
        terms = {"centres": finite_offset(Lambda), "rounding": (1 + 2 * offset * B_f) * eps}
    return from_entropy(
        "chained_offset_complexity" if chained else "offset_complexity",
        entropy,
        terms,
        limit=B_f,
        free=chained.free if chained else [Free(eps)],
        title="Offset Rademacher complexity" + (", by chaining" if chained else ""),
        lhs=OFFSET_LHS,
        quantity="complexity",
        origin="published" if chained else "derived",
        assumptions=[SCALAR],
        trivial=Min(B_f, 1 / (4 * offset), evaluate=False),
        source=sources.LIANG_RAKHLIN_SRIDHARAN.at("Lemma 10") if chained else sources.LIANG_RAKHLIN_SRIDHARAN,
    )
