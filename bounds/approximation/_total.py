"""Approximation and estimation together, for one head on fixed features. Proof: docs/theory/risk.md."""

import sympy

from bounds.approximation._pod import (
    K_F,
    R_f,
    diagonal,
    pod_linearised,
    pod_mean_square,
    pod_tail_finite,
    tail,
    target_rank,
    value_variance,
)
from bounds.core import Assumption, Bound, sources
from bounds.core.addition import MEAN_SQUARE
from bounds.core.symbols import C, eps, m_h, n, sigma
from bounds.covering import Matrix
from bounds.covering._matrix_covers import RANK
from bounds.risk import excess_risk
from bounds.risk._symbols import MEAN_EXCESS

_SETTING = [
    Assumption(m_h <= target_rank, "a head has no more dimensions than there are features"),
    "tokens are i.i.d. (u, z), with u uniform on [0, 1] and an independent random sign z as the value",
    "the target's logits are Σ ±σ_k·φ_k(u)·ψ_k(v) over k ≤ target_rank, for φ_k = √2 sin πku and "
    "ψ_k = √2 cos πkv",
    "the model's logits are φ(u)ᵀAψ(v), with rank A ≤ m_h and ‖A‖ ≤ 2C, and one position is labelled",
]
_EXAMPLE = {"n": 1e8, "m_h": 8, "alpha": 1, "C": 0.25, "target_rank": 24, "N": 8, "sigma": 0.1}


def _on_this_target(error: Bound) -> sympy.Expr:
    """On the diagonal, the k-th mode is σ_k·sin 2πku, whose mean square is half of σ_k²."""
    values = {K_F: 1, R_f: 2, value_variance: 1, diagonal: tail / 2}
    return sympy.factor(error.expr.xreplace(dict(error.definitions)).xreplace(values))


_truncation = Bound(
    "truncation",
    _on_this_target(pod_mean_square),
    uses={tail: pod_tail_finite},
    assumptions=_SETTING,
    quantity="approximation error",
    measure=MEAN_SQUARE,
    side="upper",
    origin="derived",
)
_kernels = Matrix(rows=target_rank, columns=target_rank, norm=2 * C, rank=m_h)
# Each side's features have norm at most √(2K), so a change of A moves the output by at most 2K times as much.
_entropy = Bound(
    "head",
    RANK.entropy(_kernels, 2 * target_rank, eps, n),
    quantity="entropy",
    side="upper",
    origin="derived",
)

pod_total = (
    excess_risk(_entropy, method="direct")
    .given(train_excess=_truncation, D=2)
    .replace(
        name="approximation.pod_total",
        title="Total error of a trained head of dimension m_h",
        description="The direct bound, with the error of the target cut to rank m_h as `train_excess`. "
        "A wider head lowers the term `training` and raises `estimation`, and `minimise` finds the best m_h.",
        example=_EXAMPLE,
    )
)

pod_total_predicted = Bound(
    "approximation.pod_total_predicted",
    {
        "approximation": _on_this_target(pod_linearised),
        "estimation": sigma**2 * m_h * (2 * target_rank - m_h) / n,
    },
    uses={tail: pod_tail_finite},
    title="Predicted total error of a trained head of dimension m_h",
    description="The linearised truncation error, plus σ²/n for each free parameter of a matrix of rank m_h. "
    "Nothing is fitted. Past the best width it is too low, because a spare rank fits the largest part of the "
    "noise.",
    lhs=pod_total.lhs,
    side="approximate",
    **MEAN_EXCESS,
    source=sources.JIANG_LI,
    assumptions=[*_SETTING, "σ_k = C·k^−α, the logits are small, and the noise has variance σ²"],
    example=_EXAMPLE | {"n": 16384},
)
