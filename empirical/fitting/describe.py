"""Numbers and facts as lines of text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from empirical.store.readers.names import printable

Line = tuple[str, str]


def aligned(heading: str, lines: Sequence[Line]) -> str:
    width = max(len(label) for label, _ in lines)
    return "\n".join(map(printable, [heading, *(f"  {label:<{width}}  {text}" for label, text in lines)]))


def warning_lines(warnings: Sequence[str]) -> list[Line]:
    return [("warning", warning) for warning in warnings]


def subject(x: Any, y: str, group: Mapping[str, Any]) -> str:
    """Which curve is meant, as in ``loss against n for model = rnn``."""
    which = ", ".join(f"{name} = {value}" for name, value in group.items())
    return f"{y} against {' and '.join(np.ravel(x))}{' for ' * bool(group)}{which}"


def size_name(size: Any) -> str:
    return ", ".join(f"{value:.6g}" for value in np.ravel(size))


def with_interval(value: float, interval: Any) -> str:
    if math.isnan(value):
        return "not determined"
    low, high = interval
    if not math.isfinite(low) and not math.isfinite(high):
        return f"{value:.5g} (no interval)"
    return f"{value:.5g} (95%: {low:.5g} to {high:.5g})"
