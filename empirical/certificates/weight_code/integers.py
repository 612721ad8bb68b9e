"""The code for an array of integers whose length the reader knows. The shortest scheme is chosen and named.

Values are drawn from a flat or a peaked distribution around zero, or from their own histogram, which is sent
first and makes sparse and repeated values cheap. An array is sent whole, or as its non-zeros and the gaps
between them, which makes runs, columns and diagonals cheap.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from empirical.certificates.weight_code.arithmetic import (
    MAX_INTEGER_BITS,
    Integers,
    Meter,
    Reader,
    Sink,
    Table,
    damaged,
)

MAX_MAGNITUDE = 1 << (MAX_INTEGER_BITS - 3)
MAX_RADIUS = 1 << 15

_SCHEMES = range(4)  # 0, 1 and 2 are ever more peaked around zero
_HISTOGRAM = 3
_LAYOUTS = _WHOLE, _NON_ZEROS = range(2)
_REMEMBERED = 256
"""A search meets the same small arrays again and again, so the lengths of those up to this size are kept."""


@lru_cache(maxsize=256)
def _around_zero(scheme: int, radius: int) -> Table:
    values = np.arange(-radius, radius + 1)
    return Table(values, (radius + 1 - np.abs(values)) ** scheme)


def _write_histogram(sink: Sink, values: Integers) -> None:
    table = Table(*np.unique(values, return_counts=True))
    sink.positive(len(table.values))
    sink.signed(int(table.values[0]))
    for lower, higher in pairwise(table.values.tolist()):
        sink.positive(higher - lower)
    left = len(values)
    for kinds_after, count in zip(range(len(table.values) - 1, 0, -1), table.weights.tolist(), strict=False):
        sink.uniform(count - 1, left - kinds_after)
        left -= count
    sink.sequence(values, table)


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


def _write_values(sink: Sink, values: Integers, scheme: int) -> None:
    sink.uniform(scheme, len(_SCHEMES))
    if scheme == _HISTOGRAM:
        _write_histogram(sink, values)
    else:
        radius = max(1, int(np.abs(values).max()))
        sink.positive(radius)
        sink.sequence(values, _around_zero(scheme, radius))


def _read_values(reader: Reader, length: int) -> Integers:
    scheme = reader.uniform(len(_SCHEMES))
    if scheme == _HISTOGRAM:
        return _read_histogram(reader, length)
    return reader.sequence(length, _around_zero(scheme, reader.positive(at_most=MAX_RADIUS)))


def _write_layout(sink: Sink, places: Integers | None, length: int) -> None:
    """Where the non-zeros are, or without ``places`` that the whole array follows."""
    sink.uniform(_WHOLE if places is None else _NON_ZEROS, len(_LAYOUTS))
    if places is not None:
        sink.positive(len(places))
        sink.uniform(int(places[0]), length - len(places) + 1)
        if len(places) > 1:
            _write_histogram(sink, places[1:] - places[:-1] - 1)


def _read_non_zeros(reader: Reader, length: int) -> Integers:
    count = reader.positive(at_most=length)
    first = reader.uniform(length - count + 1)
    gaps = _read_histogram(reader, count - 1) if count > 1 else np.zeros(0, dtype=np.int64)
    # Summed as floats, so that a forged gap cannot wrap around.
    if (gaps < 0).any() or first + count + gaps.sum(dtype=float) > length:
        raise damaged("a weight in it lies outside its tensor")
    array = np.zeros(length, dtype=np.int64)
    array[np.cumsum([first, *(gaps + 1)])] = _read_values(reader, count)
    return array


def write_integers(sink: Sink, array: Integers) -> None:
    """Write a non-empty array, row by row, in whichever way is shortest."""
    flat = array.reshape(-1)
    if isinstance(sink, Meter):
        sink.bits += _least_bits(tuple(flat.tolist())) if len(flat) <= _REMEMBERED else _shortest(flat)[0]
    else:
        for write in _shortest(flat)[1:]:
            write(sink)


@lru_cache(maxsize=4096)
def _least_bits(values: tuple[int, ...]) -> float:
    return _shortest(np.array(values, dtype=np.int64))[0]


def _shortest(flat: Integers) -> tuple[float, Callable[[Sink], None], Callable[[Sink], None]]:
    """The best way's length, and what writes its layout and its values."""
    schemes = _SCHEMES if np.abs(flat).max() <= MAX_RADIUS else [_HISTOGRAM]
    places = np.flatnonzero(flat)
    ways = []
    for sent in [None, places] if 0 < len(places) < len(flat) else [None]:
        layout = partial(_write_layout, places=sent, length=len(flat))
        layout_bits = ideal_bits(layout)
        for scheme in schemes:
            values = partial(_write_values, values=flat if sent is None else flat[sent], scheme=scheme)
            ways.append((layout_bits + ideal_bits(values), layout, values))
    return min(ways, key=lambda way: way[0])


def read_integers(reader: Reader, shape: tuple[int, ...]) -> Integers:
    """Read what :func:`write_integers` wrote."""
    read = _read_values if reader.uniform(len(_LAYOUTS)) == _WHOLE else _read_non_zeros
    return read(reader, int(np.prod(shape))).reshape(shape)


def ideal_bits(write: Callable[[Sink], None]) -> float:
    """The length of what ``write`` writes. A real codeword is at most two bits longer in all."""
    meter = Meter()
    write(meter)
    return meter.bits
