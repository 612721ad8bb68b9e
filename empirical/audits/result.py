"""What `audit` returns."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from bounds import Architecture
from empirical.store.plain import plain


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Audit:
    """What the theory says about one trained model. docs/guides/audit.md describes every column.

    >>> import empirical, torch
    >>> encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
    >>> done = empirical.audit(encoder, B_x=3)
    >>> done.family, len(done.heads), done.unused
    ('torch-post-norm', 2, [])
    """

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
    """Entropy, train-test gap and excess risk, under the rank cover and the norm cover."""
    assumptions: list[dict[str, str]]
    used: list[str]
    """The tensors that the rebuilt forward pass reads."""
    unused: list[dict[str, str]]
    """Each other ``tensor``, with the ``reason``."""
    notes: list[str]
    architecture: Architecture
    """The class with the measured norms, for bounds under assumptions of your own."""
    report: Path | None = None
    """The HTML report, if one was written."""

    def to_dict(self) -> dict[str, Any]:
        """Everything but ``architecture``, as strict JSON values."""
        data = {
            field.name: getattr(self, field.name) for field in fields(self) if field.name != "architecture"
        }
        for name in "matrices", "heads":
            data[name] = data[name].to_dict("records")
        return plain(data)

    def __repr__(self) -> str:
        from empirical.audits.summary import as_text

        return as_text(self)
