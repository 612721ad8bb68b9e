"""What cutting an attention kernel to rank m_h costs. Proofs are in docs/theory/pod.md."""

from functools import partial

import sympy
from sympy import Min, exp, tanh, zeta

from bounds.core import Assumption, Bound, Free, keyword, sources
from bounds.core.addition import MEAN_SQUARE
from bounds.core.symbols import C, N, alpha, constant, m_FF, m_h

target_rank = keyword(
    "target_rank", "number of non-zero POD singular values", latex=r"r_{\star}", domain="count"
)
beta_ff = keyword("beta_ff", "rate at which feed-forward networks approximate, m_FF^−β", latex=r"\beta")
C_ff = keyword(
    "C_ff",
    "amplitude of the feed-forward approximation error",
    latex=r"C_{\mathrm{FF}}",
    domain="nonnegative",
)
K_F = keyword("K_F", "Lipschitz constant of the map after attention", domain="nonnegative")
R_f = keyword("R_f", "diameter of the set of attention values", domain="nonnegative")
tail = keyword("tail", "sum of the discarded squared POD singular values", latex="T", domain="nonnegative")
diagonal = keyword(
    "diagonal",
    "mean square of the discarded kernel at a token and itself",
    latex=r"T_{\mathrm{diag}}",
    domain="nonnegative",
)
oscillation = keyword(
    "oscillation", "range of the discarded logits along one row", latex=r"\omega", domain="nonnegative"
)
logit_range = keyword(
    "logit_range", "largest range of the logits along one row", latex="R", domain="nonnegative"
)
value_variance = keyword(
    "value_variance", "variance of the attention values", latex=r"\sigma_z^2", domain="nonnegative"
)

_SUMMABLE = Assumption(alpha > sympy.S.Half, "so that the squared singular values have a finite sum")
_DECAY = "the POD singular values obey σ_k ≤ C·k^−α"
_IID = "the tokens are i.i.d., from the distribution that defines the POD"
_LIPSCHITZ = "K_F holds on the convex hull of the values"
_BEST_MODEL = (
    "This bounds the best model of that rank with exact feed-forward parts, not what training finds."
)
_KERNEL_TAIL = "kernel mean square"

_S = sympy.Symbol("S")
_ROW_ERROR = (_S, (N - 1) * tail + diagonal)
_WIDEST_GAP = K_F * R_f

_error = partial(
    Bound, quantity="approximation error", side="upper", origin="derived", source=sources.JIANG_LI
)
_output_error = partial(_error, lhs=r"\mathbb{E}\,\lVert H_t - H^m_t \rVert^2", measure=MEAN_SQUARE)
_as_printed = partial(
    _error,
    lhs=r"\int \sum_t \lvert H_t - \hat H_t \rvert \, dx",
    measure="mean absolute output error",
    constants="order-only",
    origin="published",
    source=sources.JIANG_LI.at("Theorem 4.2"),
    assumptions=[_SUMMABLE, _DECAY],
    notes=[
        "The published proof uses a squared L2 error where it needs an L1 error. It supports the exponent "
        "α − 1/2 in L1, and 2α − 1 in mean square. This is a gap in the proof, not a counterexample."
    ],
)


def _tail_after(modes: sympy.Expr) -> sympy.Expr:
    return zeta(2 * alpha, modes + 1)


pod_tail = _error(
    "approximation.pod_tail",
    C**2 * _tail_after(m_h),
    title="Squared error of a kernel cut to rank m_h",
    description="The sum of the squared singular values after the first m_h. ζ is Hurwitz's zeta function. "
    "It is attained when σ_k = C·k^−α, and is the `tail` of the other POD bounds.",
    lhs=r"\sum_{k > m_h} \sigma_k^2",
    measure=_KERNEL_TAIL,
    assumptions=[_SUMMABLE, _DECAY],
    example={"alpha": 1, "m_h": 8, "C": 0.5},
)

pod_tail_finite = _error(
    "approximation.pod_tail_finite",
    C**2 * (_tail_after(Min(m_h, target_rank, evaluate=False)) - _tail_after(target_rank)),
    title="Squared error of a kernel of finite rank cut to rank m_h",
    description="The same sum where the spectrum ends at `target_rank`. It is zero from there on.",
    lhs=r"\sum_{m_h < k \le r_{\star}} \sigma_k^2",
    measure=_KERNEL_TAIL,
    assumptions=[
        _SUMMABLE,
        Assumption(alpha >= 0.500001, "nearer to 1/2, rounding swamps the difference"),
        _DECAY,
    ],
    example={"alpha": 1, "m_h": 8, "C": 0.5, "target_rank": 256},
)

pod_pointwise = _error(
    "approximation.pod_pointwise",
    _WIDEST_GAP * tanh(oscillation / 4),
    title="Change in an attention output, for every input",
    description="Holds for any change of the logits whose largest and smallest entries in a row differ by "
    "`oscillation`. Two positions attain it.",
    lhs=r"\lVert H_t - H^m_t \rVert",
    measure="largest output error",
    assumptions=[_LIPSCHITZ],
    trivial=_WIDEST_GAP,
    example={"K_F": 1, "R_f": 2, "oscillation": 0.3},
)

pod_mean_square = _output_error(
    "approximation.pod_mean_square",
    _WIDEST_GAP**2 * _S / 8,
    definitions=[_ROW_ERROR],
    title="Mean square error of attention with a truncated kernel",
    description="`diagonal` is required because a token also attends to itself, and the singular values say "
    "nothing about the kernel there.",
    assumptions=[_IID, _LIPSCHITZ],
    notes=[_BEST_MODEL],
    trivial=_WIDEST_GAP**2,
    example={"K_F": 1, "R_f": 2, "N": 8, "tail": 0.03, "diagonal": 0.015},
)

_largest_weight = sympy.Symbol("p_max")

pod_mean_square_bounded = _output_error(
    "approximation.pod_mean_square_bounded",
    _WIDEST_GAP**2 * _largest_weight * _S / 4,
    definitions=[_ROW_ERROR, (_largest_weight, 1 / (1 + (N - 1) * exp(-logit_range)))],
    title="Mean square error of attention with a truncated kernel and bounded logits",
    description="Bounded logits spread attention over many positions, so the bound no longer grows with N. "
    "It improves on `approximation.pod_mean_square` when `logit_range` is below ln(N − 1).",
    assumptions=[_IID, _LIPSCHITZ, "logit_range holds for every row of the kernel, whole and truncated"],
    notes=[_BEST_MODEL],
    trivial=_WIDEST_GAP**2,
    example={"K_F": 1, "R_f": 2, "N": 8, "tail": 0.03, "diagonal": 0.015, "logit_range": 1},
)

pod_linearised = _output_error(
    "approximation.pod_linearised",
    value_variance * (N - 1) * _S / N**3,
    definitions=[_ROW_ERROR],
    title="Predicted mean square error, from the linearised softmax",
    description="It has no fitted constant. Measurements may fall on either side of it.",
    side="approximate",
    assumptions=[
        _IID,
        "the logits are small, and centred over keys",
        "the values are centred and independent of the logits, and nothing follows attention",
    ],
    example={"value_variance": 1, "N": 8, "tail": 0.03, "diagonal": 0.015},
)

pod_rate = _as_printed(
    "approximation.pod_rate",
    {
        "attention": constant * N**2 * C / m_h ** (2 * alpha - 1),
        "feed-forward": constant * N**2 * C_ff * m_h ** (beta_ff + 1) / m_FF**beta_ff,
    },
    title="The POD-rank approximation rate, as printed",
    description="One head and one layer between two feed-forward networks. "
    "The paper's C0, C1 and C2 are `constant`, `C` and `C_ff`.",
    example={"constant": 1, "N": 8, "C": 0.5, "alpha": 1, "m_h": 8, "C_ff": 1, "beta_ff": 1, "m_FF": 4096},
)

pod_rate_best = _as_printed(
    "approximation.pod_rate_best",
    pod_rate.terms,
    free=[Free(m_h)],
    title="The POD-rank approximation rate at the best head dimension",
    description="A wider head needs more modes from the same feed-forward network. "
    "The result's `chosen` holds the whole m_h that balances the two for the given m_FF.",
    example={name: value for name, value in pod_rate.example.items() if name != "m_h"},
)
