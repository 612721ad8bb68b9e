"""The separation as one table, for a user's N, q and d."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from bounds.core import Bound, InputError
from bounds.core.render.text import text_table
from bounds.separation._retrieval_floors import ffn_floor, head_floor, rnn_sample_floor
from bounds.separation._retrieval_upper import code_length, rnn_simple_rate, transformer_risk_kl

_LOSS_CAP, _TRAIN_LOSS, _TOKEN_TAIL, _EPS = 4, 0.01, 0.001, 0.01


@dataclass(frozen=True, repr=False)
class RetrievalTable:
    """What ``retrieval_table`` returns. It prints as a table.

    Each of ``rows`` has ``task``, ``model``, ``side`` ("needs" or "suffices"), ``samples``, ``growth`` and
    the name of its ``bound``. ``samples`` is None where the theorem's constants are unknown.

    >>> import bounds
    >>> row = bounds.separation.retrieval_table(N=1000, q=1, d=10, target=0.5).rows[0]
    >>> row["model"], row["side"], row["samples"]
    ('ffn', 'needs', 5000)
    """

    heading: str
    rows: list[dict[str, str | int | None]]
    notes: list[str]

    def __repr__(self) -> str:
        tasks = dict.fromkeys(row["task"] for row in self.rows)
        lines = [[task, *(_cell(row) for row in self.rows if row["task"] == task)] for task in tasks]
        return "\n".join([self.heading, text_table(lines, ["", "FFN", "RNN", "Transformer"]), *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """The heading, rows and notes, as JSON values."""
        return asdict(self)


def retrieval_table(*, N: float, q: int, d: int, target: float = 0.7, delta: float = 0.05) -> RetrievalTable:
    """Tabulate the prompts that a Transformer, an RNN and an FFN need for sparse retrieval.

    Tokens are standard normal, and the link is the hardest linear one of unit norm.

    Args:
        N: Tokens in a prompt.
        q: Tokens that a label depends on.
        d: The dimension of a token's data.
        target: The risk to reach. Predicting zero scores 1.
        delta: The probability with which the Transformer's guarantee may fail.

    Returns:
        A table with a row for each architecture, which says what kind of statement its count is.

    >>> import bounds
    >>> bounds.separation.retrieval_table(N=10**8, q=1, d=10)
    Prompts for risk 0.7 at N = 1e+08, q = 1, d = 10
                  FFN                 RNN                  Transformer
    simple qSTR   needs 300,000,...   polylog N suffices   ... suffices
    qSTR          needs 300,000,...   needs N^Ω(1)         ... suffices
    ...
    """
    for name, value in {"N": N, "q": q, "d": d, "target": target, "delta": delta}.items():
        if not isinstance(value, Real):
            raise InputError(f"{name} must be one number, not {type(value).__name__}")
    if not 0.1 <= target < 1:
        raise InputError(f"target must be at least 0.1 and below 1, not {target}")
    one_head = head_floor(H=1, q=q, d=d).value
    enough = int(_solving_class(N, q, d, delta).solve("n", target))
    needed = int(ffn_floor.solve("n", target, N=N, d=d))
    ffn = ("ffn", "needs", needed, "Ω(Nd)", ffn_floor.name)
    transformer = ("transformer", "suffices", enough, "polylog N", transformer_risk_kl.name)
    recurrent = {
        "simple qSTR": ("rnn", "suffices", None, "polylog N", rnn_simple_rate.name),
        "qSTR": ("rnn", "needs", None, "N^Ω(1)", rnn_sample_floor.name),
    }
    columns = ("task", "model", "side", "samples", "growth", "bound")
    rows = [
        dict(zip(columns, (task, *cell), strict=True))
        for task, rnn in recurrent.items()
        for cell in (ffn, rnn, transformer)
    ]
    notes = [
        "FFN: any width, trained to a stationary point under weight decay.",
        "RNN: the theorems' constants are unknown, so they give no number.",
        f"Transformer: {q} head(s), the construction's norms and training MSE at most {_TRAIN_LOSS}. "
        f"Squared errors are capped at {_LOSS_CAP}, and it holds with probability {1 - delta:g}.",
    ]
    if one_head and 2 * q < N:
        notes.append(f"With one head, other prompts and another link force a risk of {one_head:.3g}.")
    return RetrievalTable(f"Prompts for risk {target:g} at N = {N:g}, q = {q}, d = {d}", rows, notes)


def _solving_class(N: float, q: int, d: int, delta: float) -> Bound:
    """The risk bound, in n, of a class just large enough to hold a construction that errs by under 0.1."""
    d_e = math.ceil(code_length(N=N, delta=delta).value)
    B_x = math.sqrt(d) + math.sqrt(2 * math.log(N / _TOKEN_TAIL))  # Gaussian concentration, and a union
    logit_scale = 2 * math.log(40 * math.sqrt(q) * B_x * N)
    shape = {"q": q, "H": q, "d": d, "d_e": d_e, "m_FF": 2}
    norms = {"B_x": B_x, "B_w": math.sqrt(2), "B_hidden": math.sqrt(2)}
    norms["B_attention"] = logit_scale * q / d * math.sqrt(q * d_e)
    return transformer_risk_kl.given(
        **shape, **norms, delta=delta, eps=_EPS, b=_LOSS_CAP, train_loss=_TRAIN_LOSS, token_tail=_TOKEN_TAIL
    )


def _cell(row: dict[str, str | int | None]) -> str:
    count = row["samples"]
    amount = row["growth"] if count is None else f"{count:,}"
    return f"needs {amount}" if row["side"] == "needs" else f"{amount} suffices"
