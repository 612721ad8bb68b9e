"""The rows of an audit: one per matrix, and one per head with its fitted decay."""

from typing import Any

import numpy as np

from empirical.audits.network.changes import Change, Changes
from empirical.audits.network.measure import Measured
from empirical.audits.network.steps import Attention
from empirical.audits.network.truncation import Truncation
from empirical.fitting import fit

Row = dict[str, Any]


def matrix_rows(measured: Measured, changes: Changes | None) -> list[Row]:
    return [
        {
            "layer": weight.layer,
            "role": weight.role,
            "out": weight.shape[0],
            "in": weight.shape[1],
            **norms.row(),
            "precision": str(measured.precisions[weight]).removeprefix("torch."),
            "tensor": weight.tensor,
            **({} if changes is None else _change(changes.matrices.get(weight))),
        }
        for weight, norms in measured.matrices.items()
    ]


def _change(change: Change | None) -> Row:
    """Both are missing for a matrix that the start lacks."""
    if change is None:
        return {"change_spectral": np.nan, "change_rank": np.nan}
    return {"change_spectral": change.norms.spectral if change.norms else 0.0, "change_rank": change.rank}


def head_rows(measured: Measured, truncations: dict[Attention, Truncation], tolerance: float) -> list[Row]:
    rows = []
    for attention, heads in measured.heads.items():
        for index, head in enumerate(heads):
            spectrum = head.Q.spectrum
            row: Row = {
                "layer": attention.layer,
                "head": index,
                "m_h": attention.q.weight.shape[0] // attention.H,
            }
            row |= {f"Q_{name}": value for name, value in head.Q.row().items()}
            row |= {f"V_{name}": value for name, value in head.V.row().items()}
            row |= {
                "spectrum": spectrum,
                "V_spectrum": head.V.spectrum,
                **_decay(spectrum, head.Q.rank),
            }
            if truncation := truncations.get(attention):
                row |= _under_inputs(truncation, index, head.Q.rank, tolerance)
            rows.append(row)
    return rows


def _under_inputs(truncation: Truncation, head: int, rank: int, tolerance: float) -> Row:
    spectrum = truncation.spectrum[head]
    return {
        "pod_spectrum": spectrum,
        **{f"pod_{name}": value for name, value in _decay(spectrum, rank).items()},
        "change": truncation.measured[head],
        "change_bound": truncation.bound[head],
        "change_iid_bound": truncation.iid_bound[head],
        "closest_to_bound": truncation.closest[head],
        "least_m": _least_from_which(truncation.measured[head] <= tolerance),
        "least_m_by_bound": _least_from_which(truncation.bound[head] <= tolerance),
    }


def _decay(spectrum: np.ndarray, rank: int) -> Row:
    """α in σ_k ≈ C·k^−α. Singular values past the numerical rank are rounding, and are left out."""
    kept = spectrum[:rank][spectrum[:rank] > 1e-12 * spectrum[0]]
    if not len(kept):
        return {
            "alpha": np.nan,
            "alpha_interval": [np.nan] * 2,
            "reliable": False,
            "flags": ["zero kernel"],
            "misfit": np.nan,
        }
    modes = np.arange(1, len(kept) + 1)
    fitted = fit(x=modes, y=kept, form="power", holdout=0, advice=False)
    # The fitter takes scatter for noise, but a spectrum has none: how far the law is off is given beside it.
    misfit = (
        np.exp(np.abs(np.log(fitted.predict(modes) / kept)).max()) if np.isfinite(fitted.exponent) else np.nan
    )
    return {
        "alpha": fitted.exponent,
        "alpha_interval": list(fitted.exponent_interval),
        "reliable": fitted.reliable,
        "flags": list(fitted.flags),
        "misfit": misfit,
    }


def _least_from_which(meets: np.ndarray) -> int:
    """The change need not fall steadily, so every larger m must meet the tolerance too."""
    return int(np.flatnonzero(~meets).max(initial=-1)) + 1
