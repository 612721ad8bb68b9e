"""The tables of an audit: a row for each matrix, and one for each head with its fitted decay."""

from typing import Any

import numpy as np
import pandas as pd

from empirical.audits.network.measure import Measured
from empirical.audits.network.steps import Attention, OfHead, Weight
from empirical.audits.network.truncation import Truncation
from empirical.fitting import fit

Row = dict[str, Any]


def matrix_table(measured: Measured, changes: Measured | None) -> pd.DataFrame:
    rows = []
    for weight, norms in measured.items():
        if isinstance(weight, Weight) and len(weight.shape) == 2:
            row: Row = {"layer": weight.layer, "role": weight.role}
            row |= {"out": weight.shape[0], "in": weight.shape[1]} | norms.row()
            row |= {"precision": str(norms.precision).removeprefix("torch."), "tensor": weight.tensor}
            if changes is not None:
                change = changes.get(weight)
                row["change_spectral"] = change.spectral if change else np.nan
                row["change_rank"] = change.rank_limit if change else np.nan
            rows.append(row)
    return pd.DataFrame(rows).astype({"layer": "Int64"})


def head_table(measured: Measured, cuts: dict[Attention, Truncation], tolerance: float) -> pd.DataFrame:
    rows = []
    for attention, head in dict.fromkeys(part[:2] for part in measured if isinstance(part, OfHead)):
        Q, V = (measured[OfHead(attention, head, role)] for role in ("plain Q", "plain V"))
        row: Row = {"layer": attention.layer, "head": head, "m_h": attention.q.weight.shape[0] // attention.H}
        row |= _prefixed("Q", Q.row()) | _prefixed("V", V.row())
        row |= {"spectrum": Q.spectrum, "V_spectrum": V.spectrum} | _decay(Q.spectrum, Q.rank)
        if cuts:
            row |= {name: column[head] for name, column in cuts[attention].items()}
            row |= _prefixed("pod", _decay(row["pod_spectrum"], Q.rank))
            row["least_m"] = _least_from_which(row["change"] <= tolerance)
            row["least_m_by_bound"] = _least_from_which(row["change_bound"] <= tolerance)
        rows.append(row)
    return pd.DataFrame(rows)


def _prefixed(prefix: str, row: Row) -> Row:
    return {f"{prefix}_{name}": value for name, value in row.items()}


def _decay(spectrum: np.ndarray, rank: int) -> Row:
    """α in σ_k ≈ C·k^−α. Singular values past the numerical rank are rounding, and are left out."""
    kept = spectrum[:rank][spectrum[:rank] > 1e-12 * spectrum[0]]
    alpha, ends, reliable, flags, misfit = np.nan, [np.nan] * 2, False, ["zero kernel"], np.nan
    if len(kept):
        modes = np.arange(1, len(kept) + 1)
        fitted = fit(x=modes, y=kept, form="power", holdout=0, advice=False)
        alpha, ends = fitted.exponent, list(fitted.exponent_interval)
        reliable, flags = fitted.reliable, list(fitted.flags)
        if np.isfinite(alpha):
            # The fitter takes scatter for noise, but a spectrum has none: this says how far the law is off.
            misfit = np.exp(np.abs(np.log(fitted.predict(modes) / kept)).max())
    return {"alpha": alpha, "alpha_interval": ends, "reliable": reliable, "flags": flags, "misfit": misfit}


def _least_from_which(meets: np.ndarray) -> int:
    """The change need not fall steadily, so every larger m must meet the tolerance too."""
    return int(np.flatnonzero(~meets).max(initial=-1)) + 1
