"""What a model with a bounded state can recall. A ceiling on accuracy is stated as a floor on error."""

import math
from bisect import bisect_left
from functools import partial

import numpy as np
import sympy

from bounds.core import Assumption, Bound, Special, keyword, sources
from bounds.core.symbols import N

MAX_LOOKUP_LENGTH = 10**9
_NEGLIGIBLE_LOG = -70.0

state_bits = keyword("state_bits", "bits of recurrent state", latex="b_s", domain="natural")
alphabet_size = keyword("alphabet_size", "symbols in the alphabet", latex="A", domain="count")
_symbol_bits = sympy.Symbol("h", positive=True)

_ASSUMPTIONS: list[Assumption | str] = [
    Assumption(alphabet_size >= 2, "one symbol leaves nothing to recall"),
    "the N symbols are independent and uniform",
    "the answer depends on them only through a state of state_bits bits",
]
_EXAMPLE = {"N": 8, "alphabet_size": 2, "state_bits": 5}
_error_floor = partial(Bound, quantity="risk", side="lower", trivial=0, example=_EXAMPLE)


def _wrong_fraction(length: float, alphabet: float, bits: float) -> float:
    """(1/N)·Σ_{e<N} max(0, 1 − 2^bits·P(at most e of N uniform symbols differ from a fixed string))."""
    from scipy.special import gammaln  # slow to import, and only this bound needs it

    if not (1 <= length <= MAX_LOOKUP_LENGTH and 2 <= alphabet < math.inf):
        return math.nan
    length = int(length)
    log_share = (bits - length * math.log2(alphabet)) * math.log(2)
    if log_share >= 0:
        return 0.0

    def log_shell(wrong: np.ndarray | int) -> np.ndarray:
        """ln of the largest share of all strings that can have exactly this many wrong symbols."""
        ways = gammaln(length + 1) - gammaln(wrong + 1) - gammaln(length - wrong + 1)
        return log_share + ways + wrong * math.log(alphabet - 1)

    # Terms are 1 until the shells stop being negligible, and 0 a few dozen standard deviations later.
    rising = range(int(length * (1 - 1 / alphabet)) + 1)
    first = bisect_left(rising, _NEGLIGIBLE_LOG, key=lambda wrong: float(log_shell(wrong)))
    window = np.arange(first, min(length, first + 200 + 20 * math.isqrt(length)))
    log_reached = np.minimum(np.logaddexp.accumulate(log_shell(window)), 0)
    return (first - np.expm1(log_reached).sum()) / length


class sphere_covering_error(Special):
    """The fraction of wrong symbols if every state served the strings nearest to its answer."""

    numeric = staticmethod(np.vectorize(_wrong_fraction, otypes=[float]))
    latex_name = r"\operatorname{cover}"


copy_error = _error_floor(
    "separation.copy_error",
    sympy.Max(0, 1 - 2 ** (state_bits - N * _symbol_bits)),
    definitions=[(_symbol_bits, sympy.log(alphabet_size, 2))],
    title="Copying from a bounded state",
    lhs=r"P(\text{the copy is wrong})",
    description="The chance that a recurrent model fails to repeat a string of N symbols. One minus this is "
    "a ceiling on its accuracy. The paper's inequality is strict, but a one-state model attains equality.",
    origin="published",
    assumptions=_ASSUMPTIONS,
    source=sources.JELASSI.at("Theorem 2.7"),
)

lookup_error = _error_floor(
    "separation.lookup_error",
    sphere_covering_error(N, alphabet_size, state_bits),
    title="Index lookup from a bounded state",
    lhs=r"P(\text{the symbol is wrong})",
    description="The chance that a recurrent model, later asked for a uniformly chosen one of N symbols, "
    "gets it wrong. One minus this is a ceiling on its accuracy. cover(N, A, b) is the mean over e = 0, …, "
    "N − 1 of max(0, 1 − 2^b·V(e)/A^N), where V(e) counts the strings within e changes of a given one. "
    "N is rounded down.",
    origin="derived",
    assumptions=[*_ASSUMPTIONS, Assumption(N <= MAX_LOOKUP_LENGTH, "longer sums lose accuracy")],
    source=sources.JELASSI,
)
