"""The code for an array of integers whose length the reader knows. The shortest scheme is chosen and named.

Values are drawn from a flat or a peaked distribution around zero, or from their own histogram, which is sent
first and makes sparse and repeated values cheap. An array is sent whole, or as its non-zeros and the gaps
between them, which makes runs, columns and diagonals cheap.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from empirical.certificates.weight_code.arithmetic import (
    MAX_INTEGER_BITS,
    Integers,
    Message,
    Reader,
    Symbol,
    Table,
    damaged,
    joined,
    positive,
    sequence,
    signed,
    uniform,
)

MAX_MAGNITUDE = 1 << (MAX_INTEGER_BITS - 3)
MAX_RADIUS = 1 << 15

_SCHEMES = range(4)  # 0, 1 and 2 are ever more peaked around zero
_HISTOGRAM = 3
_LAYOUTS = _WHOLE, _NON_ZEROS = range(2)
_REMEMBERED = 256
"""A search meets the same small arrays again and again, so the lengths of those up to this size are kept."""


def integers(array: Integers) -> Message:
    """A non-empty array, row by row, in whichever way is shortest."""
    flat = array.reshape(-1)
    if len(flat) > _REMEMBERED:
        return _shortest(flat)

    def symbols() -> Iterator[Symbol]:
        yield from _shortest(flat).symbols

    return Message(_least_bits(tuple(flat.tolist())), symbols())


@lru_cache(maxsize=4096)
def _least_bits(values: tuple[int, ...]) -> float:
    return _shortest(np.array(values, dtype=np.int64)).bits


def _shortest(flat: Integers) -> Message:
    places = np.flatnonzero(flat)
    layouts = [(uniform(_WHOLE, len(_LAYOUTS)), flat)]
    if 0 < len(places) < len(flat):
        layouts.append((_places(places, len(flat)), flat[places]))
    radius = max(1, int(np.abs(flat).max()))
    schemes = _SCHEMES if radius <= MAX_RADIUS else [_HISTOGRAM]
    ways = (joined(layout, _values(sent, scheme, radius)) for layout, sent in layouts for scheme in schemes)
    return min(ways, key=lambda way: way.bits)


def read_integers(reader: Reader, shape: tuple[int, ...]) -> Integers:
    """Read what :func:`integers` sent."""
    array = np.zeros(shape, dtype=np.int64).reshape(-1)
    is_whole = reader.uniform(len(_LAYOUTS)) == _WHOLE
    places = np.arange(len(array)) if is_whole else _read_places(reader, len(array))
    array[places] = _read_values(reader, len(places))
    return array.reshape(shape)


def _places(places: Integers, length: int) -> Message:
    count, first = len(places), int(places[0])
    gaps = _histogram(places[1:] - places[:-1] - 1) if count > 1 else []
    layout = uniform(_NON_ZEROS, len(_LAYOUTS))
    return joined(layout, positive(count), uniform(first, length - count + 1), *gaps)


def _read_places(reader: Reader, length: int) -> Integers:
    count = reader.positive(at_most=length)
    first = reader.uniform(length - count + 1)
    gaps = _read_histogram(reader, count - 1) if count > 1 else np.zeros(0, dtype=np.int64)
    # Summed as floats, so that a forged gap cannot wrap around.
    if (gaps < 0).any() or first + count + gaps.sum(dtype=float) > length:
        raise damaged("a weight in it lies outside its tensor")
    return np.cumsum([first, *(gaps + 1)])


def _values(values: Integers, scheme: int, radius: int) -> Message:
    name = uniform(scheme, len(_SCHEMES))
    if scheme == _HISTOGRAM:
        return joined(name, *_histogram(values))
    return joined(name, positive(radius), sequence(values, _around_zero(scheme, radius)))


def _read_values(reader: Reader, length: int) -> Integers:
    scheme = reader.uniform(len(_SCHEMES))
    if scheme == _HISTOGRAM:
        return _read_histogram(reader, length)
    return reader.sequence(length, _around_zero(scheme, reader.positive(at_most=MAX_RADIUS)))


@lru_cache(maxsize=256)
def _around_zero(scheme: int, radius: int) -> Table:
    values = np.arange(-radius, radius + 1)
    return Table(values, (radius + 1 - np.abs(values)) ** scheme)


def _histogram(values: Integers) -> list[Message]:
    kinds, counts = np.unique(values, return_counts=True)
    rises = (kinds[1:] - kinds[:-1]).tolist()
    parts = [positive(len(kinds)), signed(int(kinds[0])), *map(positive, rises)]
    left = len(values)
    for kinds_after, count in zip(range(len(kinds) - 1, 0, -1), counts.tolist(), strict=False):
        parts.append(uniform(count - 1, left - kinds_after))
        left -= count
    return [*parts, sequence(values, Table(kinds, counts))]


def _read_histogram(reader: Reader, length: int) -> Integers:
    kinds = reader.positive(at_most=length)
    values = [reader.signed()]
    for _ in range(kinds - 1):
        values.append(values[-1] + reader.positive())
    if values[0] < -MAX_MAGNITUDE or values[-1] > MAX_MAGNITUDE:
        raise damaged("a weight in it is out of range")
    counts, left = [], length
    for kinds_after in range(kinds - 1, 0, -1):
        counts.append(reader.uniform(left - kinds_after) + 1)
        left -= counts[-1]
    return reader.sequence(length, Table(np.array(values), np.array([*counts, left])))
