"""Complete deterministic automata held as arrays, so that millions of states can be minimised."""

from dataclasses import dataclass

import numpy as np

from bounds.separation._hard_attention import check_word


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Automaton:
    """A complete deterministic automaton. From state q, ``alphabet[a]`` leads to ``transitions[q, a]``.

    >>> from bounds.separation import nodup_automaton
    >>> automaton = nodup_automaton(block_bits=1)
    >>> automaton.states, automaton.accepts("0#1#"), automaton.accepts("0#0#")
    (13, True, False)
    """

    alphabet: str
    transitions: np.ndarray
    accepting: np.ndarray
    start: int

    def __repr__(self) -> str:
        return f"<Automaton: {self.states:,} states over {self.alphabet!r}>"

    @property
    def states(self) -> int:
        """The number of states."""
        return len(self.transitions)

    def accepts(self, word: str) -> bool:
        """Whether the word is accepted."""
        check_word(word, self.alphabet)
        state = self.start
        for symbol in word:
            state = self.transitions[state, self.alphabet.index(symbol)]
        return bool(self.accepting[state])


def minimise(automaton: Automaton) -> Automaton:
    """Moore's refinement: split classes by where each symbol leads, until none splits.

    Every state must be reachable from the start.
    """
    classes = np.unique(automaton.accepting, return_inverse=True)[1]
    before = 0
    while before != classes.max() + 1:
        before = classes.max() + 1
        for successors in automaton.transitions.T:
            classes = np.unique(classes * automaton.states + classes[successors], return_inverse=True)[1]
    members = np.unique(classes, return_index=True)[1]
    return Automaton(
        alphabet=automaton.alphabet,
        transitions=classes[automaton.transitions[members]],
        accepting=automaton.accepting[members],
        start=int(classes[automaton.start]),
    )
