"""An arithmetic coder whose codewords end on a bit and are prefix-free.

Each symbol narrows an interval of [0, 1), and different messages get disjoint intervals. A codeword is the
shortest bit string all of whose continuations lie in its message's interval, so none begins another.

Library coders round to 32-bit words and leave the end of a message to the caller. A certified model can be
100 bits long, and its end must be paid for, so this one works in Python's exact integers.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bounds.core.errors import InputError

Integers = NDArray[np.int64]
Symbol = tuple[int, int, int]
"""Where a value's share of the counts starts, that share, and the total."""

MAX_INTEGER_BITS = 48
_WINDOW_BITS = 96
_WINDOW = 1 << _WINDOW_BITS
_NARROWEST = _WINDOW >> 8


def damaged(cause: str) -> InputError:
    """The error for bytes that are not a codeword."""
    return InputError(f"the code is damaged or belongs to another model: {cause}")


class Table:
    """A distribution: increasing ``values``, with probabilities in proportion to integer ``weights``."""

    def __init__(self, values: Integers, weights: Integers) -> None:
        self.values, self.weights = values, weights
        self.lengths = np.log2(weights.sum() / weights)

    def edges(self) -> list[int]:
        """Where each value's share starts, followed by the total."""
        return [0, *np.cumsum(self.weights).tolist()]


class Message(NamedTuple):
    """Something to be sent. Most are only measured, so their symbols are made lazily and can be read once."""

    bits: float
    """The ideal length, which only guides choices. A codeword is up to two bits longer."""
    symbols: Iterable[Symbol]


def joined(*parts: Message) -> Message:
    bits, symbols = zip(*parts, strict=True)
    return Message(sum(bits), chain.from_iterable(symbols))


@lru_cache(maxsize=4096)
def uniform(value: int, count: int) -> Message:
    """One of ``count`` equally likely values, from 0."""
    return Message(math.log2(count), [(value, 1, count)])


@lru_cache(maxsize=4096)
def positive(value: int) -> Message:
    """Elias's gamma code: the number of binary digits in unary, then the digits."""
    digits = value.bit_length() - 1
    return Message(2 * digits + 1, [(0, 1, 2)] * digits + [(1, 1, 2), (value - 2**digits, 1, 2**digits)])


def signed(value: int) -> Message:
    """Any integer, in the order 0, 1, −1, 2, −2, …"""
    return positive(2 * value if value > 0 else 1 - 2 * value)


def sequence(values: Integers, table: Table) -> Message:
    """Independent draws from ``table``."""
    indices = table.values.searchsorted(values)

    def symbols() -> Iterator[Symbol]:
        edges = table.edges()
        for index in indices.tolist():
            yield edges[index], edges[index + 1] - edges[index], edges[-1]

    return Message(float(table.lengths[indices].sum()), symbols() if len(table.values) > 1 else ())


def write(message: Message) -> tuple[bytes, int]:
    """The codeword, padded with zeros to whole bytes, and its length in bits."""
    settled, carries, low, width = bytearray(), bytearray(), 0, _WINDOW
    for start, share, total in message.symbols:
        unit = width // total
        low, width = low + unit * start, unit * share
        while width < _NARROWEST:
            byte, low = divmod(low << 8, _WINDOW)
            settled.append(byte % 256)
            carries.append(byte // 256)  # into the bytes before, which is done once at the end
            width <<= 8
    low += (int.from_bytes(settled) + 256 * int.from_bytes(carries)) << _WINDOW_BITS
    return _codeword(low, width, 8 * len(settled) + _WINDOW_BITS)


def _codeword(low: int, width: int, scale_bits: int) -> tuple[bytes, int]:
    """The shortest bit string inside [low, low + width)/2^scale_bits, padded with zeros, and its length."""
    spare = width.bit_length() - 1
    while (-(-low >> spare) + 1) << spare > low + width:
        spare -= 1
    bits = scale_bits - spare
    return (-(-low >> spare) << (-bits % 8)).to_bytes((bits + 7) // 8, "big"), bits


class Reader:
    """The decoder. Its methods undo the functions of the same names."""

    def __init__(self, codeword: bytes) -> None:
        self._codeword = codeword
        self._position = _WINDOW_BITS // 8
        self._padded = codeword + bytes(self._position)
        self._offset = int.from_bytes(self._padded[: self._position], "big")
        self._width = _WINDOW

    def _point(self, total: int) -> int:
        point = self._offset // (self._width // total)
        if point >= total:
            raise damaged("it names no symbol")
        return point

    def _narrow(self, start: int, share: int, total: int) -> None:
        unit = self._width // total
        offset, width = self._offset - unit * start, unit * share
        while width < _NARROWEST:
            if self._position == len(self._padded):
                raise damaged("it ends too early")
            offset = offset << 8 | self._padded[self._position]
            self._position += 1
            width <<= 8
        self._offset, self._width = offset, width

    def uniform(self, count: int) -> int:
        value = self._point(count)
        self._narrow(value, 1, count)
        return value

    def positive(self, at_most: int = (1 << MAX_INTEGER_BITS) - 1) -> int:
        for digits in range(at_most.bit_length()):
            if self.uniform(2):
                value = (1 << digits) + self.uniform(1 << digits)
                if value <= at_most:
                    return value
                break
        raise damaged("a number in it is out of range")

    def signed(self) -> int:
        half, odd = divmod(self.positive(), 2)
        return -half if odd else half

    def sequence(self, length: int, table: Table) -> Integers:
        edges = table.edges()
        indices = np.zeros(length, dtype=np.int64)
        if len(table.values) > 1:
            for position in range(length):
                index = indices[position] = bisect_right(edges, self._point(edges[-1])) - 1
                self._narrow(edges[index], edges[index + 1] - edges[index], edges[-1])
        return table.values[indices]

    def finish(self) -> int:
        """The length in bits, if the bytes are exactly the codeword of what was read."""
        low = int.from_bytes(self._padded[: self._position], "big") - self._offset
        expected, bits = _codeword(low, self._width, 8 * self._position)
        if expected != self._codeword:
            raise damaged("it does not end where the last weight does")
        return bits
