"""What suffices for sparse token regression. Proofs are in docs/theory/retrieval.md."""

from functools import partial

import sympy
from sympy import Min, exp, log, sqrt

from bounds.core import Assumption, Bound, Free, keyword, sources
from bounds.core.symbols import B_w, B_x, H, N, b, constant, d, delta, eps, m_FF, n, q
from bounds.risk._certificates import train_loss
from bounds.risk._kl import kl_inverse
from bounds.risk._symbols import INDEPENDENT

d_e = keyword("d_e", "entries of a position code", domain="count")
logit_scale = keyword("logit_scale", "logit of the wanted key", latex=r"\beta", domain="nonnegative")
coherence = keyword("coherence", "largest inner product of two position codes", latex=r"\mu", domain="real")
link_error = keyword(
    "link_error", "squared error of the link's ReLU network", latex=r"\varepsilon_g", domain="nonnegative"
)
r_a = keyword("r_a", "size of the output weights of the link's ReLU network")
r_w = keyword("r_w", "size of the hidden weights of the link's ReLU network")
B_hidden = keyword(
    "B_hidden",
    "Frobenius norm of the hidden layer, with its bias",
    latex=r"B_{\mathrm{hid}}",
    domain="nonnegative",
)
B_attention = keyword(
    "B_attention", "Frobenius norm of all query-key matrices", latex=r"B_{\mathrm{att}}", domain="nonnegative"
)
token_tail = keyword(
    "token_tail",
    "chance that some token of a prompt exceeds B_x",
    latex=r"p_{\mathrm{tail}}",
    domain="fraction",
)
target_risk = keyword("target_risk", "risk to be reached", latex=r"R_{\mathrm{target}}")
degree = keyword("degree", "unknown degree of an order-only polynomial", latex="k")

PAPER = sources.MOUSAVI_HOSSEINI
RISK = r"\mathbb{E}\,(\hat y_i - y_i)^2"
_CAPPED_RISK = r"\mathbb{E}\,\min\{(\hat y_i - y_i)^2, b\}"
_derived = partial(Bound, side="upper", origin="derived", source=PAPER)
_risk = partial(Bound, quantity="risk", side="upper", holds="with probability 1 − δ")
_capped_risk = partial(_risk, lhs=_CAPPED_RISK, origin="derived", source=PAPER, trivial=b)
_rate = partial(_risk, lhs=RISK, constants="order-only", origin="rederived")
_LINK = (
    "a ReLU network that is r_a·r_w-Lipschitz has squared error link_error on the link, where ‖x‖ ≤ √q·B_x"
)
_CODES = [
    Assumption(coherence >= -1, "codes have unit length"),
    Assumption(coherence <= 1, "codes have unit length"),
]

code_length = _derived(
    "separation.code_length",
    8 * log(N**2 / delta),
    title="Code length at which random positions are told apart",
    description="With this many random signs per code, no two codes have an inner product above 1/2.",
    lhs=r"\min\{d_e : \Pr[\mu > 1/2] \le \delta\}",
    quantity="size",
    holds="with probability 1 − δ",
    assumptions=[N >= 2, "the codes are independent and uniform on {±1/√d_e}^d_e"],
    example={"N": 1000, "delta": 0.05},
)

_s, _leak = sympy.symbols("s lambda")
_LEAK = [(_s, (N - 1) * exp(-logit_scale * (1 - coherence))), (_leak, _s / (1 + _s))]
_CONSTRUCTION = {"N": 64, "logit_scale": 20, "coherence": 0.5}

construction_head_error = _derived(
    "separation.construction_head_error",
    2 * B_x * _leak,
    definitions=_LEAK,
    title="How well a hand-built head retrieves its token",
    description="The head scores key j by `logit_scale` times the inner product of j's code and the "
    "target's. λ bounds the attention that goes to other keys.",
    lhs=r"\lVert \mathrm{head}_h(i)_{1:d} - x_{t_{ih}} \rVert",
    quantity="approximation error",
    assumptions=_CODES,
    trivial=2 * B_x,
    example={**_CONSTRUCTION, "B_x": 5},
)

construction_error = _derived(
    "separation.construction_error",
    {"link": sqrt(link_error), "retrieval": r_a * r_w * sqrt(q) * construction_head_error.expr},
    definitions=_LEAK,
    title="Error of the hand-built Transformer, for every prompt",
    description="q such heads feed the link's ReLU network. "
    "A linear link has r_a = 2, r_w = 1 and no link error.",
    lhs=r"\lvert \hat y_i - y_i \rvert",
    quantity="approximation error",
    assumptions=[*_CODES, _LINK],
    example={**construction_head_error.example, "q": 1, "r_a": 2, "r_w": 1, "link_error": 0},
)

construction_risk = _derived(
    "separation.construction_risk",
    N / (N - 1) * _leak**2,
    definitions=_LEAK,
    title="Risk of the hand-built Transformer on 1STR",
    description="It is attained when all pairs of codes have the same inner product. "
    "`exact_construction_risk` gives the value for any given codes.",
    lhs=RISK,
    quantity="risk",
    assumptions=[N >= 2, *_CODES, "q = 1, the link is ⟨u, x⟩ for a unit u, and tokens are standard normal"],
    trivial=1,
    example=_CONSTRUCTION,
)

_R2 = sympy.Symbol("R_2")
_SQUARED_NORM = [(_R2, r_a**2 / m_FF + m_FF * r_w**2 + q**2 / d)]
_DIFFICULTY = _R2 * q * d * sqrt(m_FF * q * (d + q) + q**3 + q * d**2)
_ERM = [
    "tokens are sub-Gaussian, and the link's ReLU network has width m_FF",
    "the learner minimises the training error over q heads and weights of squared norm about R_2",
]
_HIDDEN_LOGS = "Logarithmic factors are left out, among them all dependence on N."
_LINEAR_LINK = {"constant": 1, "q": 2, "d": 10, "m_FF": 2, "r_a": 2, "r_w": 1, "link_error": 0}

transformer_rate = _rate(
    "separation.transformer_rate",
    {"link": constant * link_error, "estimation": constant * _DIFFICULTY / sqrt(n)},
    definitions=_SQUARED_NORM,
    title="Risk of a Transformer with q heads on qSTR",
    description="The best fit under a norm bound that is just large enough to hold the construction.",
    source=PAPER.at("Theorem 3"),
    assumptions=_ERM,
    notes=[_HIDDEN_LOGS],
    example={**_LINEAR_LINK, "n": 1e8},
)

transformer_samples = _rate(
    "separation.transformer_samples",
    (_DIFFICULTY / target_risk) ** 2,
    definitions=_SQUARED_NORM,
    title="Prompts that suffice for a Transformer with q heads",
    description="The n at which the estimation term of `separation.transformer_rate` falls to `target_risk`.",
    lhs=r"n_{\mathrm{needed}}",
    quantity="samples",
    source=transformer_rate.source,
    assumptions=[*_ERM, "the link error is far below target_risk"],
    notes=[_HIDDEN_LOGS],
    example={"constant": 1, "q": 2, "d": 10, "m_FF": 2, "r_a": 2, "r_w": 1, "target_risk": 0.7},
)

_token_size, _r, _rho, _entropy = sympy.symbols("D_e r_z rho Lambda")

transformer_entropy = _derived(
    "separation.transformer_entropy",
    {
        "feed-forward": m_FF * (H * _token_size + 2) * log(1 + 6 * B_w * B_hidden * _rho / eps),
        "attention": H * _token_size**2 * log(1 + 12 * B_w * B_hidden * _r**3 * B_attention / eps),
    },
    definitions=[
        (_token_size, d + (q + 1) * d_e),
        (_r, sqrt(B_x**2 + d * (1 + 1 / q))),
        (_rho, sqrt(H * _r**2 + 1)),
    ],
    title="Entropy of the one-layer Transformer for qSTR",
    description="The cover is uniform over positions and over all prompts with tokens of norm at most B_x.",
    lhs=r"\Lambda(\varepsilon)",
    quantity="entropy",
    assumptions=[
        "the model has no residual path, normalisation or value matrix, and codes are scaled by √(d/q)"
    ],
    example={
        "q": 1,
        "H": 1,
        "d": 10,
        "d_e": 20,
        "m_FF": 2,
        "eps": 0.01,
        "B_x": 8,
        "B_w": 1.5,
        "B_hidden": 1.5,
        "B_attention": 9,
    },
)

_FIXED_CLASS = "the norm bounds, B_x and b were fixed before the prompts were seen"
_rounding = 2 * sqrt(b) * eps
_budget = (_entropy + log(1 / delta)) / n
_SAMPLE = {"n": 1e6, "delta": 0.05, "b": 4, "train_loss": 0.01, "token_tail": 0.001}

transformer_risk = _capped_risk(
    "separation.transformer_risk",
    {
        "training": train_loss,
        "rounding": 2 * _rounding,
        "estimation": b * sqrt(_budget / 2),
        "large tokens": b * token_tail,
    },
    uses={_entropy: transformer_entropy.replace(example={})},
    free=[Free(eps)],
    title="Risk of any such Transformer, with constants",
    description="Holds for every network within the norm bounds, however it was trained. "
    "N enters only through d_e, B_x and B_attention, which need grow only as logarithms.",
    assumptions=[INDEPENDENT, _FIXED_CLASS],
    example={name: value for name, value in transformer_entropy.example.items() if name != "eps"} | _SAMPLE,
)

transformer_risk_kl = _capped_risk(
    "separation.transformer_risk_kl",
    {
        "cover": b * kl_inverse(Min(1, (train_loss + _rounding) / b, evaluate=False), _budget),
        "rounding": _rounding,
        "large tokens": b * token_tail,
    },
    uses={_entropy: transformer_entropy},
    title="Risk of any such Transformer, in the tighter kl form",
    description="`eps` is not optimised here, because its best value would depend on the training loss.",
    assumptions=[INDEPENDENT, _FIXED_CLASS, "eps was fixed before the prompts were seen"],
    example=_SAMPLE,
)

rnn_simple_rate = _rate(
    "separation.rnn_simple_rate",
    {"link": constant * link_error, "estimation": constant * sqrt((d * q * m_FF * log(n * N)) ** degree / n)},
    title="Risk of a bidirectional RNN on simple qSTR",
    description="When all positions ask for the same tokens, a state of q·d numbers can carry them.",
    source=PAPER.at("Theorem 5"),
    assumptions=[
        N >= 2,
        "the task is simple qSTR, and the learner minimises the training error under norm bounds",
    ],
    notes=[
        "The paper gives a polynomial in d, q, m_FF and ln(nN) without its degree: `degree` stands for that."
    ],
    example={"constant": 1, "degree": 2, "link_error": 0, "d": 10, "q": 1, "m_FF": 2, "n": 1e7, "N": 100},
)
