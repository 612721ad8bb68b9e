"""What an audit found, apart from how it is shown."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bounds import Architecture


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Findings:
    model: str
    family: str
    setting: dict[str, Any]
    """The sizes and settings that were used: ``L``, ``H``, ``N``, ``n``, ``B_x``, ``delta`` and others."""
    check: dict[str, Any]
    """The forward check: its relative ``error``, or the reason why it was ``skipped``."""
    sample: dict[str, Any] | None
    """The sample's ``sequences`` and ``tokens``, the ``tolerance``, and how many heads ``beat`` a bound."""
    matrices: pd.DataFrame
    """One row per stored matrix, taken as (out, in)."""
    heads: pd.DataFrame
    """One row per attention head."""
    bounds: list[dict[str, Any]]
    """Entropy, train-test gap and excess risk, under the rank and norm covers. With data, the error rate."""
    assumptions: list[dict[str, Any]]
    """What the bounds assume, and whether this model's use meets or breaks it."""
    used: list[str]
    """The tensors that the rebuilt forward pass reads."""
    unused: list[dict[str, str]]
    """Each other ``tensor``, with the ``reason``."""
    notes: list[str]
    architecture: Architecture
    """The class with the measured norms, for bounds of your own. They inherit any doubt about the model."""
    report: Path | None = None
    """The HTML report, if one was written."""
