"""What sparse token regression requires. Proofs are in docs/theory/retrieval.md."""

from functools import partial

from sympy import Max, Symbol, log, sqrt

from bounds.core import Assumption, Bound, keyword
from bounds.core.symbols import H, N, d, delta, n, q
from bounds.separation._retrieval_upper import PAPER, RISK, degree

sample_exponent = keyword("sample_exponent", "unknown power of N in an RNN's sample floor", latex=r"\kappa")
readout_depth = keyword("readout_depth", "layers of an RNN's readout", latex=r"L_y", domain="count")

_HALF_EMPTY = [
    "the model has no residual path, and no token-wise network before attention",
    "the last ⌈N/2⌉ tokens are zero and ask for the first q < N/2, which are standard normal",
    "their label is Σ_j (‖x_j‖² − d)/√(qd)",
]
_floor = partial(Bound, side="lower", origin="rederived")
_risk_floor = partial(_floor, lhs=RISK, quantity="risk", trivial=0)
_ALL_WEIGHTS = "It holds for all weights, so no number of prompts helps."

head_floor = _risk_floor(
    "separation.head_floor",
    Max(0, (q - H) / q) * Max(0, (d - H) / d),
    title="Risk of a Transformer with too few heads",
    description=f"{_ALL_WEIGHTS} It is never below `separation.head_floor_published`.",
    origin="derived",
    source=PAPER,
    assumptions=_HALF_EMPTY,
    example={"H": 2, "q": 4, "d": 10},
)

head_floor_published = _risk_floor(
    "separation.head_floor_published",
    Max(0, (q * d - H * (q + d)) / (q * d)),
    title="Risk of a Transformer with too few heads, in the paper's form",
    description=_ALL_WEIGHTS,
    source=PAPER.at("Proposition 4"),
    assumptions=_HALF_EMPTY,
    example=head_floor.example,
)

head_floor_uncoupled = _risk_floor(
    "separation.head_floor_uncoupled",
    Max(0, (q - H) / q),
    title="Risk with too few heads, when attention does not couple data with positions",
    description=f"{_ALL_WEIGHTS} H heads that each read one token attain it.",
    source=PAPER.at("Proposition 21"),
    assumptions=[*_HALF_EMPTY, "d = 1, and no logit multiplies a token's data by a position code"],
    example={"H": 2, "q": 4},
)

ffn_floor = _risk_floor(
    "separation.ffn_floor",
    Max(0, (N * d - n) / (N * d)),
    title="Mean risk of a fully connected network on 1STR",
    description="The first layer sees only the span of the n training inputs, out of N·d directions. "
    "It holds on average for each unit u, and on every sample for the worst u. "
    "`exact_ffn_floor` gives the floor for one sample and one u.",
    holds="in expectation",
    source=PAPER.at("Theorem 9"),
    assumptions=[
        "the task is 1STR or simple 1STR, with standard normal tokens, uniform targets and label ⟨u, x_t⟩",
        "the network is any function of the targets and of Wx, for a linear map W of all N·d inputs",
        "W is fully connected: it shares no weights between tokens",
        "the learner returns a stationary point under an ℓ2 penalty on W, or a fit of least norm",
    ],
    notes=["Online Adam or AdamW is not among the learners that this covers."],
    example={"n": 300, "N": 100, "d": 10},
)

_inputs, _variance = Symbol("M", positive=True), Symbol("v", nonnegative=True)
_unseen = Max(0, _inputs - n)

ffn_floor_confident = _risk_floor(
    "separation.ffn_floor_confident",
    Max(0, _unseen / _inputs - sqrt(_variance * (1 - delta) / delta)),
    definitions=[
        (_inputs, N * d),
        (_variance, 2 * n * _unseen * (d - 1) / (_inputs**2 * Max(1, _inputs - 1) * (_inputs + 2))),
    ],
    title="Risk of a fully connected network on 1STR, with high probability",
    description="`separation.ffn_floor` less a deviation, by Cantelli's inequality. "
    "It holds for each unit u, and for every such network on one training set at once.",
    holds="with probability 1 − δ",
    origin="derived",
    source=PAPER,
    assumptions=ffn_floor.assumptions,
    notes=ffn_floor.notes,
    example={"n": 4096, "N": 512, "d": 20, "delta": 0.05},
)

rnn_width_floor = _floor(
    "separation.rnn_width_floor",
    N / log(N) ** degree,
    title="Width that an RNN needs on 1STR",
    description="The squared norm of its readout must be of the same order.",
    lhs=r"\text{hidden width}",
    quantity="size",
    constants="order-only",
    source=PAPER.at("Proposition 6"),
    assumptions=[N >= 3, "a bidirectional RNN has risk below a small absolute constant on 1STR"],
    notes=["The statement holds up to logarithms: `degree` stands for their unknown power."],
    example={"constant": 1, "degree": 1, "N": 1000},
)

rnn_sample_floor = _floor(
    "separation.rnn_sample_floor",
    N**sample_exponent,
    title="Prompts that an RNN needs on 1STR",
    description="With fewer, the fit of least norm keeps a risk of constant order.",
    lhs=r"n_{\mathrm{needed}}",
    quantity="samples",
    holds="with probability 1 − δ",
    constants="order-only",
    source=PAPER.at("Theorem 7"),
    assumptions=[
        Assumption(3 * readout_depth * sample_exponent < 1, "the proof gives no larger exponent"),
        "the learner returns the bidirectional RNN of least norm that fits the prompts",
    ],
    notes=["The paper says only that some positive exponent works."],
    example={"constant": 1, "sample_exponent": 0.15, "readout_depth": 2, "N": 1000},
)
