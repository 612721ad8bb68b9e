"""An arithmetic coder whose codewords end on a bit and are prefix-free.

Each symbol narrows an interval of [0, 1), and different messages get disjoint intervals. A codeword is the
shortest bit string all of whose continuations lie in its message's interval, so none begins another.

Library coders round to 32-bit words and leave the end of a message to the caller. A certified model can be
100 bits long, and its end must be paid for, so this one works in Python's exact integers.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bounds.core.errors import InputError

Integers = NDArray[np.int64]

MAX_INTEGER_BITS = 48
_WINDOW_BITS = 96
_WINDOW = 1 << _WINDOW_BITS
_NARROWEST = _WINDOW >> 8


def damaged(cause: str) -> InputError:
    """The error for bytes that are not a codeword."""
    return InputError(f"the code is damaged or belongs to another model: {cause}")


@dataclass(frozen=True)
class Table:
    """A distribution: increasing ``values``, with probabilities in proportion to integer ``weights``."""

    values: Integers
    weights: Integers

    def edges(self) -> list[int]:
        """Where each value's share starts, followed by the total."""
        return [0, *np.cumsum(self.weights).tolist()]

    @cached_property
    def lengths(self) -> NDArray[np.float64]:
        """The ideal number of bits for each value."""
        return np.log2(self.weights.sum() / self.weights)


class Sink(ABC):
    """Takes symbols. One description of a format drives both the real coder and the meter."""

    @abstractmethod
    def uniform(self, value: int, count: int) -> None:
        """One of ``count`` equally likely values, from 0."""

    @abstractmethod
    def sequence(self, values: Integers, table: Table) -> None:
        """Independent draws from ``table``."""

    def positive(self, value: int) -> None:
        """Elias's gamma code: the number of binary digits in unary, then the digits."""
        digits = value.bit_length() - 1
        for position in range(digits + 1):
            self.uniform(int(position == digits), 2)
        self.uniform(value - (1 << digits), 1 << digits)

    def signed(self, value: int) -> None:
        """Any integer, in the order 0, 1, −1, 2, −2, …"""
        self.positive(2 * value if value > 0 else 1 - 2 * value)


class Meter(Sink):
    """Adds up ideal lengths, quickly. It guides choices; no certificate rests on it."""

    def __init__(self) -> None:
        self.bits = 0.0

    def uniform(self, value: int, count: int) -> None:
        self.bits += math.log2(count)

    def positive(self, value: int) -> None:
        self.bits += 2 * value.bit_length() - 1

    def sequence(self, values: Integers, table: Table) -> None:
        self.bits += float(table.lengths[table.values.searchsorted(values)].sum())


def _codeword(low: int, width: int, scale_bits: int) -> tuple[bytes, int]:
    """The shortest bit string inside [low, low + width)/2^scale_bits, padded with zeros, and its length."""
    spare = width.bit_length() - 1
    while (-(-low >> spare) + 1) << spare > low + width:
        spare -= 1
    bits = scale_bits - spare
    return (-(-low >> spare) << (-bits % 8)).to_bytes((bits + 7) // 8, "big"), bits


class Writer(Sink):
    """The encoder."""

    def __init__(self) -> None:
        self._settled = bytearray()
        self._low, self._width = 0, _WINDOW

    def _narrow(self, start: int, share: int, total: int) -> None:
        unit = self._width // total
        low, width = self._low + unit * start, unit * share
        if low >= _WINDOW:
            low -= _WINDOW
            self._carry()
        while width < _NARROWEST:
            byte, low = divmod(low << 8, _WINDOW)
            self._settled.append(byte)
            width <<= 8
        self._low, self._width = low, width

    def _carry(self) -> None:
        position = -1
        while self._settled[position] == 255:
            self._settled[position] = 0
            position -= 1
        self._settled[position] += 1

    def uniform(self, value: int, count: int) -> None:
        self._narrow(value, 1, count)

    def sequence(self, values: Integers, table: Table) -> None:
        edges = table.edges()
        if len(table.values) > 1:
            for index in np.searchsorted(table.values, values).tolist():
                self._narrow(edges[index], edges[index + 1] - edges[index], edges[-1])

    def finish(self) -> tuple[bytes, int]:
        """The codeword, padded with zeros to whole bytes, and its length in bits."""
        low = (int.from_bytes(self._settled, "big") << _WINDOW_BITS) + self._low
        return _codeword(low, self._width, 8 * len(self._settled) + _WINDOW_BITS)


class Reader:
    """The decoder. Its methods undo those of the same name in :class:`Sink`."""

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
