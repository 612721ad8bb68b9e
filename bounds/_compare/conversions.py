"""Convert a bound to another quantity, so that bounds can be compared. Proofs: docs/theory/risk.md."""

from collections.abc import Callable
from functools import partial

from bounds import risk
from bounds.core import Bound, InputError

_CONVERSIONS: dict[tuple[str, str], tuple[Callable[..., Bound], str]] = {
    ("entropy", "complexity"): (risk.rademacher_complexity, "from its entropy, by Dudley's integral"),
    ("entropy", "train-test gap"): (
        risk.train_test_gap,
        "from its entropy, by Dudley's integral, contraction and McDiarmid's inequality",
    ),
    ("entropy", "excess risk"): (
        partial(risk.excess_risk, method="best"),
        "from its entropy, by the least of our bounds for squared loss",
    ),
    ("complexity", "train-test gap"): (
        risk.train_test_gap,
        "from its Rademacher complexity, by contraction and McDiarmid's inequality",
    ),
    ("complexity", "excess risk"): (
        risk.slow_excess_risk,
        "from its Rademacher complexity, by contraction for a Lipschitz loss",
    ),
}


def converted(bound: Bound, quantity: str | None) -> tuple[Bound, str | None]:
    """The bound as one on ``quantity``, and how it got there. None if it needed no conversion."""
    if quantity is None or quantity == bound.quantity:
        return bound, None
    if (bound.quantity, quantity) not in _CONVERSIONS:
        raise InputError(
            f"{bound.name} bounds the {bound.quantity}, which does not convert to the {quantity}: only an "
            "entropy or a Rademacher complexity does, to a complexity, a train-test gap or an excess risk"
        )
    theorem, how = _CONVERSIONS[bound.quantity, quantity]
    return theorem(bound) if bound.quantity == "entropy" else _from_complexity(theorem(0), bound), how


def _from_complexity(theorem: Bound, complexity: Bound) -> Bound:
    """The same theorem, with this Rademacher complexity in place of Dudley's integral."""
    if "offset" in complexity.accepted:
        raise InputError(
            f"{complexity.name} is an offset complexity, which does not bound the {theorem.quantity} as an "
            "ordinary one does: compare its entropy"
        )
    if complexity.side not in ("upper", "exact") or complexity.holds.startswith("with probability"):
        raise InputError(f"{complexity.name} is not an upper bound on the mean Rademacher complexity")
    rademacher = theorem.definitions[-1].symbol
    return type(theorem)(
        f"{theorem.name.partition('[')[0]}[{complexity.name}]",
        theorem.terms,
        uses={rademacher: complexity},
        quantity=theorem.quantity,
        side="upper",
        holds=theorem.holds,
        origin=theorem.origin,
        assumptions=theorem.assumptions,
        trivial=theorem.trivial,
        title=theorem.title,
        lhs=theorem.lhs,
    )
