"""Checking the sample sizes, head dimensions or seeds that an estimate is asked for."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from bounds.core import InputError
from empirical.inputs.numbers import Range


def checked_list(name: str, given: Any, each: Range, *, fewest: int = 1, most: int = 1000) -> list[int]:
    """The distinct whole numbers, rising. A lone one is a list too, and 1e3 is whole."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(islice(given, most + 1)) if is_list else [given]
    for value in values:
        is_whole = isinstance(value, float) and value.is_integer()
        each.check(**{f"each of {name}": int(value) if is_whole else value})
    if len(values) > most or len(set(values)) < fewest:
        raise InputError(f"{name} must list from {fewest} to {most:,} different values")
    return sorted(set(map(int, values)))
