"""NODUP, a language that a small hard-attention Transformer recognises and no small automaton does.

Over {0, 1, #}, a block is ``block_bits`` bits followed by #. NODUP holds the non-empty words in which no
block occurs twice.
"""

from itertools import pairwise

import numpy as np

from bounds.core import InputError
from bounds.core.checks import whole_number
from bounds.separation._automaton import Automaton, minimise
from bounds.separation._hard_attention import HardAttention, HardAttentionTransformer, Rectify
from bounds.separation._sizes import nodup_states

MAX_TRANSFORMER_BITS = 100_000
MAX_LISTED_BITS = 4
"""With one bit more, the automaton and the fooling set have over four billion entries."""


def nodup_transformer(*, block_bits: int) -> HardAttentionTransformer:
    """Build a small hard-attention Transformer that recognises NODUP.

    Args:
        block_bits: Bits in a block, up to 100,000.

    Returns:
        The Transformer, with integer weights.

    >>> model = nodup_transformer(block_bits=2)
    >>> model
    <HardAttentionTransformer: width 10, 71 non-zero weights>
    >>> model.accepts("01#10#11#"), model.accepts("01#10#01#")
    (True, False)
    """
    k = whole_number("block_bits", block_bits)
    if k > MAX_TRANSFORMER_BITS:
        raise InputError(
            f"block_bits = {k:,} is past the limit of {MAX_TRANSFORMER_BITS:,} for building weights"
        )
    recent = [f"r{j}" for j in range(1, k + 1)]
    sums = [f"z{j}" for j in range(1, k + 1)]

    # All scores tie, so each layer reads the previous position: r_j becomes the symbol j places back.
    shifts = [HardAttention(writes={to: {f"{source}'": 1}}) for source, to in pairwise(["s", *recent])]
    pairs = [{r: 1, f"{r}'": 1} for r in recent]
    match = HardAttention(
        query=[*({r: 1} for r in recent), {"one": 1}],
        key=[*({r: 1} for r in recent), {"h": 1}],
        writes={
            **dict(zip(sums, pairs, strict=True)),
            "m": {"h": 1, "h'": 1, "one": -(2 * k + 1), **{name: -1 for pair in pairs for name in pair}},
        },
    )
    # As 2·relu(z) − z = |z|, this is 1 where a block seen before ends, and at most 0 elsewhere.
    repeat = {"m": 1, **dict.fromkeys(sums, 2)}
    any_repeat = HardAttention(
        query=[{"one": 1}],
        key=[repeat],
        writes={"e1": repeat, "e2": {f"{name}'": weight for name, weight in repeat.items()}},
    )
    return HardAttentionTransformer(
        embedding={"0": {"one": 1, "s": -1}, "1": {"one": 1, "s": 1}, "#": {"one": 1, "h": 1}},
        layers=[*shifts, match, *map(Rectify, sums), any_repeat, Rectify("e1"), Rectify("e2")],
        readout={"one": 1, "e1": -1, "e2": -1},
    )


def nodup_automaton(*, block_bits: int) -> Automaton:
    """Build the smallest complete automaton for NODUP, the words in which no block occurs twice.

    Args:
        block_bits: Bits in a block, up to 4, which takes a few seconds.

    Returns:
        The automaton.

    >>> nodup_automaton(block_bits=3).states
    3527
    """
    return minimise(plain_automaton(_listable(block_bits, "the automaton")))


def nodup_fooling_set(*, block_bits: int) -> list[tuple[str, str]]:
    """List the pairs of words which prove that every automaton for NODUP is large.

    Each prefix is accepted with its own suffix, but of two crossed words at least one is not. So any
    automaton, even a nondeterministic one, needs a state for each pair.

    Args:
        block_bits: Bits in a block.

    Returns:
        One (prefix, suffix) for each set S of blocks: the blocks in S, and those outside it.

    >>> nodup_fooling_set(block_bits=1)
    [('#', '#0#1#'), ('#0#', '#1#'), ('#1#', '#0#'), ('#0#1#', '#')]
    """
    k = _listable(block_bits, "the fooling set")
    words = ["#"]
    for block in range(2**k):
        words += [f"{word}{block:0{k}b}#" for word in words]
    # Bit b of a word's index says whether it holds block b, so complements come in reverse order.
    return list(zip(words, reversed(words), strict=True))


def plain_automaton(k: int) -> Automaton:
    """The automaton that remembers the set of blocks seen and the last k bits since a #."""
    blocks = 2**k
    # Recent bits are stored behind a leading 1, so 1 stands for none and `blocks` or more for a full block.
    histories = 2 * blocks - 1
    seen, recent = np.divmod(np.arange(2**blocks * histories), histories)
    recent += 1
    dead, start = len(seen), len(seen) + 1

    def state(seen: np.ndarray, recent: np.ndarray | int) -> np.ndarray:
        return seen * histories + recent - 1

    full = recent >= blocks
    shifted = np.where(full, blocks + 2 * recent % blocks, 2 * recent)
    block = np.where(full, 1 << (recent % blocks), 0)
    after_hash = np.where(seen & block, dead, state(seen | block, 1))
    live = np.stack([state(seen, shifted), state(seen, shifted + 1), after_hash], axis=1)
    # The start moves as the state with nothing seen does, but the empty word is not in the language.
    transitions = np.vstack([live, np.full(3, dead), live[0]])
    return Automaton(
        alphabet="01#", transitions=transitions, accepting=np.arange(start + 1) < dead, start=start
    )


def _listable(block_bits: int, what: str) -> int:
    k = whole_number("block_bits", block_bits)
    if k > MAX_LISTED_BITS:
        in_full = f" = {float(nodup_states(block_bits=k)):.3g}" if k < 10 else ""
        raise InputError(
            f"{what} is too large to build past block_bits = {MAX_LISTED_BITS}: at {k} any automaton has at "
            f"least 2^(2^{k}){in_full} states, by the bound {nodup_states.name}"
        )
    return k
