"""Which form would do better than an unreliable fit, found by trying them."""

import math
from dataclasses import replace

import numpy as np

from empirical.fitting.data.sample import pool_sizes
from empirical.fitting.data.selection import Selection
from empirical.fitting.data.value_range import perfect_score, rises
from empirical.fitting.describe import with_interval
from empirical.fitting.fit_group import fit_one
from empirical.fitting.options import Options
from empirical.fitting.result import Fit

_MUCH_CLOSER = 0.5
_ROUNDING = 1e-7
_FAULTS_OF_THE_ROWS = {"mixed settings", "mostly lower limits"}
_PROVISOS = {"power": ", if there is no floor", "power-ceiling": ", for the distance to the ceiling"}


def with_advice(fit: Fit, chosen: Selection, options: Options) -> Fit:
    """The fit, with ``better_form`` and a warning if it is unreliable and other forms could be tried."""
    # Only the pod form gives α, so no other can stand in for it.
    if fit.reliable or fit.form == "pod" or _FAULTS_OF_THE_ROWS & set(fit.flags):
        return fit
    tried = [fit_one(chosen, replace(options, form=form, holdout=0)) for form in _rivals(fit, options)]
    tried = [one for one in tried if "too few sizes" not in one.flags]
    if not tried:
        return fit
    raw = options.residuals == "raw" or (fit._rows.y <= 0).any()
    misfits = {one: _misfit(one, raw=bool(raw)) for one in (fit, *tried)}
    # A form that only leaves a parameter out is often precise, and so must be as close to the data too.
    sound = [one for one in tried if one.reliable and misfits[one] <= misfits[fit]]
    closer = [
        one for one in tried if misfits[one] < _MUCH_CLOSER * misfits[fit] and "no decay" not in one.flags
    ]
    best = min(sound or closer, key=lambda one: _information(one, misfits[one]), default=None)
    if best is None:
        text = f"no other form does better (tried {', '.join(repr(one.form) for one in tried)})"
    elif best.reliable:
        exponents = zip(np.ravel(best.exponent), np.reshape(best.exponent_interval, (-1, 2)), strict=True)
        text = f"the form {best.form!r} is reliable on these rows, with exponent "
        text += " and ".join(with_interval(*pair) for pair in exponents)
        text += (
            f" after a break at {best.break_size:.3g}" if best.break_size else _PROVISOS.get(best.form, "")
        )
    else:
        text = (
            f"the form {best.form!r} is much closer to the data, but unreliable too ({', '.join(best.flags)})"
        )
    if not sound and isinstance(fit.x, str):
        text += "; for the next sizes use a forecast, which needs no exponent"
    warnings = [*fit.warnings[: len(fit.flags)], f"advice: {text}", *fit.warnings[len(fit.flags) :]]
    return replace(fit, better_form=best.form if best else None, warnings=warnings)


def _rivals(fit: Fit, options: Options) -> list[str]:
    """The other forms that could describe these rows."""
    rows = fit._rows
    if not rises(rows.x.prod(1), rows.y):
        forms = ["power", "power-floor", "shifted", "broken"]
    elif math.isfinite(perfect_score(fit.y, rows.y)):
        forms = ["power-ceiling"]
    else:
        forms = ["power", "power-ceiling", "broken"]
    if fit.form == "product":
        forms = ["power-floor"]
    unfit = {fit.form}
    unfit |= {"power"} if options.floor is not None else set()
    unfit |= {"shifted", "broken"} if rows.x.shape[1] > 1 else set()
    unfit |= {"power-ceiling"} if not rows.reached.all() else set()
    if (rows.y <= 0).any():
        unfit |= {"power", "broken"} if options.residuals == "raw" else {*forms} - {"power-ceiling"}
    return [form for form in forms if form not in unfit]


def _misfit(fit: Fit, *, raw: bool) -> float:
    """The scatter of the sizes' means about the curve, on a scale that is the same for every form."""
    rows = fit._rows
    x, y = rows.x[rows.reached], rows.y[rows.reached]
    with np.errstate(all="ignore"):
        fitted = fit._fitted.curve.mirrored(fit._fitted.curve.values(fit._fitted.parameters, x))
        residuals = (y - fitted) / np.abs(y).mean() if raw else np.log(y / fitted)
    cell = pool_sizes(x)[1]
    counts = np.bincount(cell)
    degrees = len(counts) - fit._fitted.curve.free_count
    squares = float(np.sum(np.bincount(cell, residuals) ** 2 / counts))
    return max(math.sqrt(squares / degrees), _ROUNDING) if degrees > 0 and squares >= 0 else math.inf


def _information(fit: Fit, misfit: float) -> float:
    """A score in the manner of Schwarz's criterion, so that a further parameter must earn its place."""
    return 2 * fit.sizes * math.log(misfit) + fit._fitted.curve.free_count * math.log(fit.sizes)
