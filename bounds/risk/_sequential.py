"""The mean loss along one text or series, with nothing independent. Proof: docs/theory/likelihood.md."""

import numpy as np
from sympy import Min, Symbol, log

from bounds.core import Assumption, Bound, Special
from bounds.core.evaluate.wide import Array
from bounds.core.symbols import b, delta, n
from bounds.risk._certificates import bits, train_loss
from bounds.risk._symbols import CERTIFIED_RISK

_TILTS = 2.0 ** (3 - np.arange(48) / 2)
_ROUNDING_MARGIN = 1e-13
_LOG_SMALL = -40.0


def _log_inverse(log_p: Array, log_budget: Array) -> Array:
    with np.errstate(all="ignore"):
        log_x = np.logaddexp(np.log(_TILTS) + np.asarray(log_p)[..., None], np.asarray(log_budget)[..., None])
        # 1 − exp(−x) is at most x, and equal to it within rounding where x would underflow.
        log_rise = np.where(log_x < _LOG_SMALL, log_x, np.log(-np.expm1(-np.exp(log_x))))
    return np.minimum((log_rise - np.log(-np.expm1(-_TILTS))).min(-1) + _ROUNDING_MARGIN, 0.0)


class martingale_inverse(Special):
    """``martingale_inverse(p, c)`` is the least (1 − exp(−λp − c))/(1 − exp(−λ)) on a grid, at most 1."""

    nargs = 2
    latex_name = r"\Phi^{-1}"
    numeric = staticmethod(lambda p, budget: np.exp(_log_inverse(np.log(p), np.log(budget))))
    in_logs = staticmethod(_log_inverse)
    same_order = staticmethod(lambda p, budget: Min(1, p + budget, evaluate=False))


_budget = Symbol("c", positive=True)

sequential = Bound(
    "risk.sequential",
    b * martingale_inverse(train_loss / b, _budget),
    definitions=[(_budget, (bits * log(2) + log(len(_TILTS) / delta)) / n)],
    title="Expected next-step loss along one text or series",
    description="Φ⁻¹(p, c) is the least of 1 and (1 − exp(−λp − c))/(1 − exp(−λ)) over λ = 2^(3 − j/2), "
    "j = 0 … 47. Here n counts the predicted tokens, which need not be independent, and train_loss is their "
    "mean loss. bits is 0 for a model fixed before the text, and the code's length for one trained on it.",
    lhs=r"\frac1n \sum_t \mathbb{E}\,[\mathrm{loss}_t \mid \text{the past}]",
    **CERTIFIED_RISK,
    origin="derived",
    assumptions=[
        Assumption(train_loss <= b, "the loss lies in [0, b]"),
        "each token is scored once, in order, by a prediction that uses only what came before it",
        "the model, or the prefix-free code, was fixed before the text was seen",
    ],
    notes=["about the next token along this text's own prefixes, and not about another text"],
    trivial=b,
    example={"train_loss": 2, "bits": 1e5, "n": 1e7, "delta": 0.05, "b": 12},
)
