"""What a learning curve's table says of each guarantee."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

GUARANTEES = {
    "class": "class bound",
    "weight_code": "weight code",
    "compression": "sample compression",
    "held_out": "held out",
}
"""Each one's prefix in the table, and its name in words."""


@dataclass(frozen=True)
class Verdict:
    """One guarantee at the largest n, as means over the seeds."""

    key: str
    bound: float | None = None
    """None where the guarantee does not apply."""
    error: float | None = None
    vacuous: bool = False
    log10_n_needed: float | None = None
    """The median over seeds, if norms, code, picks and losses stayed as they are. None if no n would do."""
    note: str = ""

    @property
    def name(self) -> str:
        return GUARANTEES[self.key]

    @property
    def is_indication(self) -> bool:
        return self.bound is not None and bool(self.note)

    def in_words(self) -> str:
        if self.bound is None:
            return f"none: {self.note}"
        claim = f"vacuous, {self.need()}" if self.vacuous else f"{self.bound:.3g}"
        return f"{claim} (its model's test error {self.error:.3g})" + (f"; {self.note}" if self.note else "")

    def need(self) -> str:
        if self.log10_n_needed is None:
            return "as its model fits no better than a constant"
        if self.log10_n_needed < 6:
            return f"needs n ≈ {float(f'{10**self.log10_n_needed:.2g}'):,.0f}"
        return f"needs n ≈ 1e{self.log10_n_needed:.0f}"


def verdicts(table: pd.DataFrame) -> list[Verdict]:
    last = table[table["n"] == table["n"].max()]
    return [_verdict(key, last, table) for key in GUARANTEES if f"{key}_note" in table]


def _verdict(key: str, last: pd.DataFrame, table: pd.DataFrame) -> Verdict:
    if f"{key}_bound" not in last or last[f"{key}_bound"].isna().any():
        return Verdict(key, note=last[f"{key}_note"].dropna().iloc[0])
    note = next(iter(table.loc[table[f"{key}_bound"].notna(), f"{key}_note"].dropna()), "")
    columns = [f"{key}_bound", f"{key}_error", f"{key}_log10_n_needed", "trivial"]
    bound, error, needs, trivial = (last[column].astype(float) for column in columns)
    needs = needs.fillna(np.inf).where(bound >= trivial, np.log10(last["n"]))
    vacuous = bool(bound.mean() >= trivial.mean())
    needed = float(needs.median()) if vacuous and np.isfinite(needs.median()) else None
    return Verdict(key, float(bound.mean()), float(error.mean()), vacuous, needed, note)
