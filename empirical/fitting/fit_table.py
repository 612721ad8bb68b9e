"""``fit``: from a table, however it comes, to one Fit or one for each group."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack, overload

from empirical.fitting.advice import with_advice
from empirical.fitting.data.selection import Selection
from empirical.fitting.fit_group import fit_one
from empirical.fitting.groups import ByGroup
from empirical.fitting.options import Options, error_in_name
from empirical.fitting.result import Fit
from empirical.store.readers.conditions import Where


class _Keywords(TypedDict, total=False):
    """Those of ``fit`` that do not change the type of its result."""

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
    table: Any = None, *, x: Any, y: Any, by: str | Sequence[str] | None, **keywords: Unpack[_Keywords]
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
    by: str | Sequence[str] | None = None,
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
    whole = Selection.of(table, x, y, seed_column, reached, where, by)
    roles, notes = whole.roles, whole.notes
    stated = error_in_name(roles.y)
    options = Options(form, error or stated, residuals, huber, floor, target_rank, tie_exponents, holdout)
    options.check(len(roles.x), whole.has_limits())

    if form == "pod" and error and stated and (error == "mse") != (stated == "mse"):
        notes.append(
            f"{roles.y!r} was read as {error}, though its name says {stated}; α depends on which it is"
        )
    if error and form != "pod":
        notes.append("only the pod form uses `error` and estimates α; this form gives the exponent alone")

    def fit_group(chosen: Selection) -> Fit:
        found = fit_one(chosen, options)
        return with_advice(found, chosen, options) if advice else found

    return whole.each_group(where, by, fit_group)
