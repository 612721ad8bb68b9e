"""An exact interpreter for unique-hard-attention Transformers (Bergsträßer, Cotterell and Lin)."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Rational
from typing import Literal

import numpy as np

from bounds.core.errors import InputError, unknown

Form = Mapping[str, int | Fraction]
"""An affine form: weights by coordinate. ``"1"`` is the constant, and ``"x'"`` is x where attention lands."""

MAX_WORD_LENGTH = 20_000
_SCORES_AT_ONCE = 2**18
_EXACT_IN_FLOATS = 2**53
_SEES: dict[str, Callable[..., np.ndarray]] = {
    "past": np.less,
    "future": np.greater,
    "none": lambda j, i: (j >= 0) & (i >= 0),
}


@dataclass(frozen=True, kw_only=True)
class HardAttention:
    """A layer in which position i reads the one unmasked position j with the largest ⟨A·v_i, B·v_j⟩.

    ``query`` and ``key`` are the rows of A and B; without them all scores tie. ``writes`` holds the rows of
    C(v_i, v_j) by coordinate, and the other coordinates are copied. A row maps coordinate names to rational
    weights: ``"1"`` is the constant, and in ``writes`` a prime means position j, which reads as 0 where
    everything is masked. The masks ``"past"`` and ``"future"`` leave j < i and j > i.

    >>> HardAttention(writes={"previous": {"x'": 1}}).mask
    'past'
    """

    writes: Mapping[str, Form]
    query: Sequence[Form] = ()
    key: Sequence[Form] = ()
    mask: Literal["past", "future", "none"] = "past"
    tie: Literal["leftmost", "rightmost"] = "rightmost"

    def __post_init__(self) -> None:
        if self.mask not in _SEES:
            raise InputError(unknown("mask", self.mask, _SEES))
        if self.tie not in ("leftmost", "rightmost"):
            raise InputError(unknown("tie rule", self.tie, ["leftmost", "rightmost"]))
        if len(self.query) != len(self.key):
            raise InputError(f"query has {len(self.query)} rows but key has {len(self.key)}")


@dataclass(frozen=True)
class Rectify:
    """A ReLU layer, which clips one coordinate at 0.

    >>> Rectify("x")
    Rectify(coordinate='x')
    """

    coordinate: str


@dataclass(frozen=True, kw_only=True, repr=False)
class HardAttentionTransformer:
    """A unique-hard-attention Transformer with rational weights, run without rounding.

    ``embedding`` gives each symbol's non-zero coordinates. A non-empty word is accepted when the ``readout``
    of its last position is positive. This one accepts the words that end in "ab":

    >>> ends_in_ab = HardAttentionTransformer(
    ...     embedding={"a": {"a": 1}, "b": {"b": 1}},
    ...     layers=[HardAttention(writes={"hit": {"b": 1, "a'": 1, "1": -1}})],
    ...     readout={"hit": 1},
    ... )
    >>> ends_in_ab.accepts("bab"), ends_in_ab.accepts_each(["ab", "ba", ""]).tolist()
    (True, [True, False, False])
    """

    embedding: Mapping[str, Form]
    layers: Sequence[HardAttention | Rectify]
    readout: Form

    def __post_init__(self) -> None:
        if not self.embedding or any(not isinstance(s, str) or len(s) != 1 for s in self.embedding):
            raise InputError("the embedding needs at least one symbol, and each must be one character")
        for layer in self.layers:
            if not isinstance(layer, HardAttention | Rectify):
                raise InputError(f"a layer must be a HardAttention or a Rectify, not {type(layer).__name__}")
        own = {*self.coordinates, "1"}
        for name in self.coordinates:
            if not isinstance(name, str) or name == "1" or name.endswith("'"):
                raise InputError(f"{name!r} cannot name a coordinate: use text, not '1' and with no prime")
        with_attended = own | {f"{name}'" for name in self.coordinates}
        for form, reads_attended in self._forms():
            _check_form(form, with_attended if reads_attended else own)
        for layer in self.layers:
            if isinstance(layer, Rectify) and layer.coordinate not in own - {"1"}:
                raise InputError(unknown("coordinate", layer.coordinate, self.coordinates))

    def __repr__(self) -> str:
        return f"<HardAttentionTransformer: width {self.width}, {self.nonzero_weights} non-zero weights>"

    @property
    def coordinates(self) -> list[str]:
        """The names that the embedding or some layer writes."""
        written = [*self.embedding.values(), *(layer.writes for layer in self._attention_layers)]
        return list(dict.fromkeys(name for names in written for name in names))

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return len(self.coordinates)

    @property
    def nonzero_weights(self) -> int:
        """The size: non-zero entries of the embedding, of every A, B and C with its copies, and of t."""
        width = self.width
        copies = sum(width - len(layer.writes) for layer in self._attention_layers)
        return copies + sum(weight != 0 for form, _ in self._forms() for weight in form.values())

    def accepts(self, word: str) -> bool:
        """Whether one word is accepted."""
        return bool(self.accepts_each([word])[0])

    def accepts_each(self, words: Iterable[str]) -> np.ndarray:
        """One boolean per word. Much faster than a loop, as words of equal length are run together."""
        if isinstance(words, str):
            raise InputError("accepts_each takes a list of words; for one word use accepts")
        words = list(words)
        by_length = defaultdict(list)
        for index, word in enumerate(words):
            check_word(word, self.embedding)
            if len(word) > MAX_WORD_LENGTH:
                raise InputError(f"a word has {len(word):,} symbols, and the limit is {MAX_WORD_LENGTH:,}")
            by_length[len(word)].append(index)
        by_length.pop(0, None)
        number = float if self._fits_floats() else _fraction
        accepted = np.zeros(len(words), dtype=bool)
        for length, indices in by_length.items():
            at_once = max(1, _SCORES_AT_ONCE // length**2)
            for start in range(0, len(indices), at_once):
                chosen = indices[start : start + at_once]
                accepted[chosen] = _Batch(self, [words[index] for index in chosen], number).accepted()
        return accepted

    @property
    def _attention_layers(self) -> list[HardAttention]:
        return [layer for layer in self.layers if isinstance(layer, HardAttention)]

    def _forms(self) -> Iterator[tuple[Form, bool]]:
        """Every row of weights, and whether it may read the attended position."""
        yield from ((form, False) for form in [*self.embedding.values(), self.readout])
        for layer in self._attention_layers:
            yield from ((form, False) for form in [*layer.query, *layer.key])
            yield from ((form, True) for form in layer.writes.values())

    def _fits_floats(self) -> bool:
        """Whether every number met on any word is an integer below 2^53, so that floats do not round."""
        weights = [_fraction(weight) for form, _ in self._forms() for weight in form.values()]
        if any(weight.denominator != 1 or abs(weight) >= _EXACT_IN_FLOATS for weight in weights):
            return False
        largest = {"1": 1} | {
            name: max(abs(int(form.get(name, 0))) for form in self.embedding.values())
            for name in self.coordinates
        }

        def reach(form: Form) -> int:
            return sum(abs(int(weight)) * largest[name.rstrip("'")] for name, weight in form.items())

        for layer in self._attention_layers:
            rows = [(reach(a), reach(b)) for a, b in zip(layer.query, layer.key, strict=True)]
            largest |= {name: reach(form) for name, form in layer.writes.items()}
            if max(sum((a + 1) * (b + 1) for a, b in rows), *largest.values()) >= _EXACT_IN_FLOATS:
                return False
        return reach(self.readout) < _EXACT_IN_FLOATS


def check_word(word: str, alphabet: Iterable[str]) -> None:
    """Refuse anything but text over the alphabet."""
    if not isinstance(word, str):
        raise InputError(f"a word must be text, not {type(word).__name__}")
    foreign = set(word).difference(alphabet)
    if foreign:
        raise InputError(f"the symbol {min(foreign)!r} is not in the alphabet {''.join(alphabet)!r}")


def _check_form(form: Form, names: set[str]) -> None:
    for name, weight in form.items():
        if name not in names:
            raise InputError(unknown("coordinate", name, sorted(names)))
        if not isinstance(weight, Rational):
            raise InputError(f"the weight {weight!r} on {name!r} must be an int or a Fraction")


def _fraction(weight: int | Fraction) -> Fraction:
    # Fraction would keep a numpy integer as it is, and that can overflow.
    return Fraction(int(weight.numerator), int(weight.denominator))


class _Batch:
    """Words of one length on their way through the layers. Each coordinate is a (words, positions) array."""

    def __init__(
        self,
        model: HardAttentionTransformer,
        words: list[str],
        number: Callable[[int | Fraction], float | Fraction],
    ) -> None:
        self.model, self.number = model, number
        index_of = {symbol: index for index, symbol in enumerate(model.embedding)}
        symbols = np.array([[index_of[symbol] for symbol in word] for word in words])
        self.zero = np.full(symbols.shape, number(0))
        self.values = {"1": np.full(symbols.shape, number(1))} | {
            name: np.array([number(form.get(name, 0)) for form in model.embedding.values()])[symbols]
            for name in model.coordinates
        }

    def accepted(self) -> np.ndarray:
        for layer in self.model.layers:
            if isinstance(layer, Rectify):
                self.values[layer.coordinate] = np.maximum(self.values[layer.coordinate], self.zero)
            else:
                self.attend(layer)
        return self.apply(self.model.readout, self.values)[:, -1] > 0

    def apply(self, form: Form, values: Mapping[str, np.ndarray]) -> np.ndarray:
        return sum((self.number(weight) * values[name] for name, weight in form.items()), self.zero)

    def attend(self, layer: HardAttention) -> None:
        attended = self.winners(layer)
        primed = {name for form in layer.writes.values() for name in form if name.endswith("'")}
        read = {
            name: np.where(attended < 0, self.zero, np.take_along_axis(self.values[name[:-1]], attended, 1))
            for name in primed
        }
        both = self.values | read
        self.values |= {name: self.apply(form, both) for name, form in layer.writes.items()}

    def winners(self, layer: HardAttention) -> np.ndarray:
        """The position that each position attends to, or −1 where all are masked."""
        length = len(self.zero[0])
        positions = np.arange(length)
        # argmax takes the first of equal scores, so the keys are put in the order of the tie rule.
        order = positions if layer.tie == "leftmost" else positions[::-1]
        queries, keys = np.zeros((1, length, 0)), np.zeros((1, 0, length))
        if layer.query:
            queries = np.stack([self.apply(row, self.values) for row in layer.query], axis=2)
            keys = np.stack([self.apply(row, self.values)[:, order] for row in layer.key], axis=1)
        winners = []
        for rows in np.array_split(positions, -(-(length**2) // _SCORES_AT_ONCE)):
            seen = _SEES[layer.mask](order, rows[:, None])
            best = np.where(seen, queries[:, rows] @ keys, -np.inf).argmax(axis=2)
            winners.append(np.where(seen.any(axis=1), order[best], -1))
        return np.concatenate(winners, axis=1)
