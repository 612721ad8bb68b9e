"""``fit``: fit a table or each of its groups, and suggest a better form for an unreliable fit."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from bounds.core.errors import InputError
from empirical.fitting.data.rows import Rows
from empirical.fitting.data.selection import By, select
from empirical.fitting.data.value_range import perfect_score, rises
from empirical.fitting.describe import with_interval
from empirical.fitting.fit_group import fit_one
from empirical.fitting.groups import ByGroup, answer_each
from empirical.fitting.options import Options, error_in_name
from empirical.fitting.result import Fit
from empirical.store.readers.conditions import Where

_MUCH_CLOSER = 0.5
_ROUNDING = 1e-7
_DATA_PROBLEMS = {"mixed settings", "mostly lower limits"}
_PROVISOS = {"power": ", if there is no floor", "power-ceiling": ", for the distance to the ceiling"}


class _Keywords(TypedDict, total=False):
    """The keywords of ``fit`` that do not change the type of its result."""

    form: str
    error: str | None
    seed_column: Any
    reached: Any
    where: Where | None
    residuals: str
    huber: float | None
    floor: float | tuple[float, float] | None
    target_rank: int | None
    tie_exponents: bool
    holdout: int | None
    advice: bool


@overload
def fit(table: Any = None, *, x: Any, y: Any, by: None = None, **keywords: Unpack[_Keywords]) -> Fit: ...
@overload
def fit(
    table: Any = None, *, x: Any, y: Any, by: str | Sequence[str], **keywords: Unpack[_Keywords]
) -> ByGroup[Fit]: ...
@overload
def fit(
    table: Any = None, *, x: Any, y: Any, by: By, **keywords: Unpack[_Keywords]
) -> Fit | ByGroup[Fit]: ...


def fit(
    table: Any = None,
    *,
    x: Any,
    y: Any,
    form: str = "power-floor",
    error: str | None = None,
    seed_column: Any = None,
    reached: Any = None,
    where: Where | None = None,
    by: By = None,
    residuals: str = "log",
    huber: float | None = None,
    floor: float | tuple[float, float] | None = None,
    target_rank: int | None = None,
    tie_exponents: bool = False,
    holdout: int | None = None,
    advice: bool = True,
) -> Fit | ByGroup[Fit]:
    """Fit a power law to errors against size: the exponent, its 95% interval, and whether to trust it.

    Rows that are NaN, or whose ``status`` says that they diverged or failed, are left out and counted.
    Too few sizes give an unreliable Fit, not an error.

    Args:
        table: A DataFrame, a mapping of columns, a list of rows, or what ``read_table`` takes. Without
            one, ``x``, ``y``, ``seed_column`` and ``reached`` are arrays.
        x: The column of sizes. A list of columns fits one power term for each, or their product.
        y: The column of errors, or a list with a column for each fold. An array may have such columns too.
        form: ``"power"`` is A·x^−p, ``"power-floor"`` is c + A·x^−p, ``"power-ceiling"`` is c − A·x^−p,
            ``"shifted"`` is c + A·(x + x₀)^−p, ``"broken"`` has one exponent before a break and another
            after it, ``"product"`` is c + A·x₁^−p₁·x₂^−p₂·…, and ``"pod"`` is c plus the tail of a spectrum
            k^−α beyond the head dimension x. An exponent is negative where y grows.
        error: For the pod form, whether y is ``"mse"``, ``"rmse"`` or ``"mae"``, unless its name says.
        seed_column: Rows with the same value here may err together. The default is a column named
            ``seed`` or ``fold``, if there is one. False ignores it.
        reached: A column that is false where a run missed its target, so that y is only a lower limit.
            The default is a column named ``reached``. False ignores it.
        where: The rows to use, as ``{"model": "rnn"}`` or ``["model=rnn", "n>=64"]``.
        by: One or more columns whose groups are fitted apart.
        residuals: ``"log"``, ``"relative"`` (to the mean at each size) or ``"raw"``.
        huber: The residual beyond which Huber's loss grows linearly.
        floor: The limit c if it is known, be it a floor or a ceiling, or a range ``(low, high)`` for it.
        target_rank: For the pod form, the rank at which the spectrum is known to end.
        tie_exponents: Whether the columns of sizes share one exponent.
        holdout: How many of the largest sizes a second fit leaves out and predicts. The default is a
            tenth of them, and at least one.
        advice: Whether an unreliable fit tries the other forms, and names one that does better.

    Returns:
        A ``Fit``. With ``by``, a dict from each group's value to its Fit.

    >>> import empirical
    >>> runs = {"n": [100, 200, 400, 800, 1600, 3200], "loss": [0.602, 0.452, 0.351, 0.276, 0.225, 0.188]}
    >>> empirical.fit(runs, x="n", y="loss")
    loss against n: form power-floor, log residuals
      exponent   0.50... (95%: 0.4... to 0.5...)
    ...
      verdict    reliable
    """
    options = Options(form, error, residuals, huber, floor, target_rank, tie_exponents, holdout)

    def fit_group(rows: Rows) -> Fit:
        found = fit_one(rows, options)
        stated = error_in_name(found.y)
        if form == "pod" and error and stated and (error == "mse") != (stated == "mse"):
            note = f"{found.y!r} was read as {error}, though its name says {stated}; α depends on which it is"
            found.warnings.append(note)
        if error and form != "pod":
            note = "only the pod form uses `error` and estimates α; this form gives the exponent alone"
            found.warnings.append(note)
        return replace(_with_advice(found, options) if advice else found, _rows=rows.detached())

    groups = select(table, x, y, seed_column, reached, by=by, where=where, one_size=False)
    if target_rank is not None:
        reason = f"the size is {target_rank} or more, where no tail is left"
        groups = [rows.without(rows.x[:, 0] >= target_rank, reason) for rows in groups]
    return answer_each(groups, where, fit_group)


def _with_advice(fit: Fit, options: Options) -> Fit:
    """The fit, with ``better_form`` and a warning if it is unreliable and other forms could be tried."""
    # Only the pod form gives α, so no other can stand in for it.
    if fit.reliable or fit.form == "pod" or _DATA_PROBLEMS & set(fit.flags):
        return fit
    tried = []
    for form in _rivals(fit):
        with suppress(InputError):  # the form does not take these rows or options
            tried.append(fit_one(fit._rows, replace(options, form=form, holdout=0)))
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
        after_break = best.break_size and f" after a break at {best.break_size:.3g}"
        text += after_break or _PROVISOS.get(best.form, "")
    else:
        text = (
            f"the form {best.form!r} is much closer to the data, but unreliable too ({', '.join(best.flags)})"
        )
    if not sound and isinstance(fit.x, str):
        text += "; for the next sizes use a forecast, which needs no exponent"
    fit.warnings.insert(len(fit.flags), f"advice: {text}")
    return replace(fit, better_form=best.form if best else None)


def _rivals(fit: Fit) -> list[str]:
    """The other forms that could describe these rows."""
    rows = fit._rows
    if fit.form == "product":
        forms = ["power-floor"]
    elif not rises(rows.x.prod(1), rows.y):
        forms = ["power", "power-floor", "shifted", "broken"]
    elif math.isfinite(perfect_score(fit.y, rows.y)):
        forms = ["power-ceiling"]
    else:
        forms = ["power", "power-ceiling", "broken"]
    stay_positive = ("power", "broken") if (rows.y <= 0).any() else ()
    return [form for form in forms if form not in (fit.form, *stay_positive)]


def _misfit(fit: Fit, *, raw: bool) -> float:
    """The scatter of the sizes' means about the curve, on a scale that is the same for every form."""
    rows, solution = fit._rows, fit._fitted
    y, cell = rows.y[rows.reached], solution.sample.cell[rows.reached]
    with np.errstate(all="ignore"):
        fitted = solution.curve.values(solution.parameters, rows.x[rows.reached])
        residuals = (y - fitted) / np.abs(y).mean() if raw else np.log(y / fitted)
    degrees = solution.sample.measured.sum() - solution.curve.free_count
    squares = float(np.sum(np.bincount(cell, residuals) ** 2 / np.maximum(np.bincount(cell), 1)))
    return max(math.sqrt(squares / degrees), _ROUNDING) if degrees > 0 and squares >= 0 else math.inf


def _information(fit: Fit, misfit: float) -> float:
    """A score like the Bayesian information criterion, which penalises each further parameter. Lower wins."""
    return 2 * fit.sizes * math.log(misfit) + fit._fitted.curve.free_count * math.log(fit.sizes)
