"""How much larger than a hard-attention Transformer other descriptions of one language must be."""

from functools import partial

import sympy

from bounds.core import Assumption, Bound, keyword, sources
from bounds.separation._ceilings import state_bits

block_bits = keyword("block_bits", "bits in a block of the language NODUP", latex="k", domain="count")
weights = keyword("weights", "non-zero weights of a hard-attention Transformer", latex="W", domain="size")

_NODUP = (
    "NODUP holds the non-empty words over {0, 1, #} in which no block of block_bits bits and # occurs twice."
)
_SCOPE = "This is about unique hard attention and one chosen language, not about softmax or training."
_size = partial(Bound, quantity="size", origin="derived", notes=[_SCOPE], source=sources.BERGSTRAESSER)

rnn_states = Bound(
    "separation.rnn_states",
    2**state_bits,
    title="A fixed-precision RNN is a finite automaton",
    lhs=r"\text{automaton states}",
    description="The states of an automaton that does what an RNN or state-space model does. "
    "state_bits is the number of coordinates times the bits in each.",
    quantity="size",
    side="upper",
    origin="published",
    source=sources.BERGSTRAESSER.at("Proposition 1"),
    example={"state_bits": 32},
)


def _for_nodup(name: str, size: sympy.Expr, *, title: str, lhs: str, what: str, side: str = "lower") -> Bound:
    return _size(
        f"separation.{name}",
        size,
        title=title,
        lhs=rf"\text{{{lhs}}}",
        description=f"{what} {_NODUP}",
        side=side,
        example={"block_bits": 4},
    )


nodup_weights = _for_nodup(
    "nodup_weights",
    2 * block_bits**2 + 18 * block_bits + 27,
    title="Size of the Transformer that recognises NODUP",
    lhs="non-zero weights",
    what="The non-zero weights of bounds.separation.nodup_transformer.",
    side="exact",
)
nodup_states = _for_nodup(
    "nodup_states",
    2 ** (2**block_bits),
    title="States of an automaton for NODUP",
    lhs="automaton states",
    what="The states that any finite automaton needs, even a nondeterministic one. Past block_bits = 1023 "
    "its log10 overflows too: use nodup_state_bits, which is its logarithm to base 2.",
)
nodup_state_bits = _for_nodup(
    "nodup_state_bits",
    2**block_bits,
    title="State of an RNN for NODUP",
    lhs="bits of state",
    what="The bits of state that any fixed-precision RNN or state-space model needs.",
)
nodup_ltl_size = _for_nodup(
    "nodup_ltl_size",
    2**block_bits,
    title="Size of an LTL formula for NODUP",
    lhs="temporal subformulas",
    what="The distinct temporal subformulas that any formula of linear temporal logic needs.",
)


def _against_weights(name: str, needed: Bound, *, rival: str, unit: str) -> Bound:
    """A NODUP bound at the longest block whose Transformer fits in ``weights``."""
    longest = sympy.Symbol("k", positive=True)
    return _size(
        f"separation.{name}",
        needed.expr.subs(block_bits, longest),
        definitions=[(longest, sympy.floor((sympy.sqrt(2 * weights + 27) - 9) / 2))],
        title=f"Size of {rival} against a Transformer's",
        lhs=needed.lhs,
        description=f"Some hard-attention Transformer with at most this many non-zero weights recognises a "
        f"language for which {rival} needs this many {unit}. The language is NODUP with blocks of k bits.",
        side="lower",
        assumptions=[Assumption(weights >= nodup_weights.expr.subs(block_bits, 1), "the smallest witness")],
        example={"weights": 400},
    )


automaton_gap = _against_weights("automaton_gap", nodup_states, rival="an automaton", unit="states")
rnn_gap = _against_weights("rnn_gap", nodup_state_bits, rival="an RNN", unit="bits of state")
ltl_gap = _against_weights("ltl_gap", nodup_ltl_size, rival="an LTL formula", unit="temporal subformulas")
