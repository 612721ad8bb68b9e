"""``forecast``: a curve's values at the next sizes, whether or not it is a power law."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from bounds.core.errors import InputError
from bounds.core.render.text import html_table
from empirical.fitting.data.mixed import hidden_setting
from empirical.fitting.data.rows import Rows
from empirical.fitting.data.selection import By, as_floats, select
from empirical.fitting.data.value_range import FallingScale, known_range, levels_off, rises
from empirical.fitting.describe import Line, aligned, size_name, subject, warning_lines, with_interval
from empirical.fitting.extrapolation import LEAST_SIZES, TESTED_REACH, extrapolate
from empirical.fitting.fit_table import fit
from empirical.fitting.groups import ByGroup, answer_each
from empirical.fitting.sample import stretches
from empirical.inputs.numbers import FINITE
from empirical.store.plain import plain
from empirical.store.readers.conditions import Where

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SIZES_ASKED = 1_000_000
_MOST_POINTS = 128
_MOST_SHOWN = 8
_FEW_BACKTESTS = 3


@dataclass(frozen=True, repr=False, eq=False)
class Forecast:
    """The result of ``empirical.forecast``: the expected values at larger sizes, with 95% intervals.

    ``value``, ``low`` and ``high`` have the shape of ``at``. Fewer than three sizes give NaN.

    >>> import empirical
    >>> ahead = empirical.forecast(x=[1, 2, 4, 8, 16, 32], y=[33, 17, 9, 5, 3, 2], at=[64, 128])
    >>> ahead.value.round(3).tolist()
    [1.5, 1.25]
    """

    x: str
    y: str
    group: dict[str, Any]
    """The values of the ``by`` columns."""
    at: Any
    value: Any
    low: Any
    high: Any
    """A single run at that size is expected between ``low`` and ``high``."""
    range: tuple[float, float]
    """What y was taken to lie within."""
    backtests: int
    """How many forecasts from the curve's own earlier points the interval rests on."""
    warnings: list[str]
    _rows: Rows

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON values: NaN and infinities become None."""
        return plain({name: value for name, value in vars(self).items() if name != "_rows"})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the measurements, and the forecast with its interval.

        Args:
            ax: Where to draw. The default is a new figure.

        Returns:
            The axes.
        """
        from empirical.figures.series import plot_answers

        return plot_answers([self], ax)

    def __repr__(self) -> str:
        return aligned(subject(self.x, self.y, self.group), forecast_lines(self, _MOST_SHOWN))

    def _repr_html_(self) -> str:
        return html_table(forecast_lines(self, _MOST_SHOWN), caption=subject(self.x, self.y, self.group))


def forecast_lines(ahead: Forecast, most: int | None = None) -> list[Line]:
    """A line for each size, up to ``most``, and for each warning."""
    points = np.column_stack([np.ravel(one) for one in (ahead.at, ahead.value, ahead.low, ahead.high)])
    lines = [
        ("forecast", f"at {size_name(size)}: {with_interval(value, interval)}")
        for size, value, *interval in points[:most]
    ]
    if len(lines) < len(points):
        lines.append(("forecast", f"and at {len(points) - len(lines)} more sizes"))
    return [*lines, *warning_lines(ahead.warnings)]


class _Keywords(TypedDict, total=False):
    floor: float | None
    where: Where | None


@overload
def forecast(
    table: Any = None, *, x: Any, y: Any, at: ArrayLike, by: None = None, **keywords: Unpack[_Keywords]
) -> Forecast: ...
@overload
def forecast(
    table: Any = None,
    *,
    x: Any,
    y: Any,
    at: ArrayLike,
    by: str | Sequence[str],
    **keywords: Unpack[_Keywords],
) -> ByGroup[Forecast]: ...
def forecast(
    table: Any = None,
    *,
    x: Any,
    y: Any,
    at: ArrayLike,
    floor: float | None = None,
    where: Where | None = None,
    by: By = None,
) -> Forecast | ByGroup[Forecast]:
    """Predict a learning curve at larger sizes, with 95% intervals.

    The curve may fall or rise, and need not be a power law. The forecast combines power laws that favour
    the latest points. Its interval comes from how well the same method predicted the later part of this
    curve from the earlier part. For an exponent, use ``fit``.

    Args:
        table: What ``fit`` takes. Without one, ``x`` and ``y`` are arrays.
        x: The column of sizes.
        y: The column to predict, or one for each fold. Values of one sign keep it, and a column named as
            an accuracy or a like proportion stays at most 1, or 100.
        at: The size or sizes to predict at. Past four times the largest measured size there is a warning.
        floor: A value that the curve cannot pass: a floor if it falls, and a ceiling if it rises.
            Infinity says that a rising curve has none.
        where: The rows to use, as in ``fit``.
        by: One or more columns whose groups are forecast apart.

    Returns:
        A ``Forecast`` with ``value``, ``low`` and ``high``. With ``by``, a dict of them.

    >>> import empirical
    >>> runs = {"n": [1e3, 2e3, 4e3, 8e3, 16e3, 32e3], "accuracy": [0.52, 0.64, 0.745, 0.81, 0.86, 0.89]}
    >>> empirical.forecast(runs, x="n", y="accuracy", at=64e3)
    accuracy against n
      forecast  at 64000: 0.91... (95%: 0.9... to 0.9...)
    """
    sizes = as_floats(at, "at")
    if not (0 < sizes.size <= MAX_SIZES_ASKED and np.all((sizes > 0) & np.isfinite(sizes))):
        raise InputError(f"a forecast needs 1 to {MAX_SIZES_ASKED} sizes, each positive and finite")
    FINITE.check_if_given(floor=None if floor in (math.inf, None) else floor)
    groups = select(table, x, y, seed=None, reached=None, by=by, where=where, one_size=True)
    return answer_each(groups, where, lambda rows: _forecast_group(rows, sizes, floor))


def _forecast_group(rows: Rows, at: np.ndarray, floor: float | None) -> Forecast:
    if not rows.reached.all():
        raise InputError("a forecast cannot use lower limits, and some runs are not 'reached': use fit")
    names, sizes = (rows.roles.size_names[0], str(rows.roles.y)), rows.x[:, 0]
    count, kept = len(np.unique(sizes)), rows.detached()
    if count < LEAST_SIZES:
        warnings = [f"too few sizes: {count} measured, where a forecast needs {LEAST_SIZES}", *rows.notes]
        nan = np.full(at.shape, np.nan)[()]
        return Forecast(*names, rows.group, at[()], nan, nan, nan, (-np.inf, np.inf), 0, warnings, kept)
    if at.min() < sizes.min():
        raise InputError(f"a forecast is for larger sizes, and {at.min():g} is below all the measured ones")

    low, high = known_range(names[1], sizes, rows.y, floor)
    scale = FallingScale(rows.y, low, high, rising=rises(sizes, rows.y))
    with np.errstate(all="ignore"):
        heights, half, backtests = _on_falling_scale(rows, scale.heights(rows.y), at.ravel())
        edges = np.clip(scale.values(np.array([heights, heights - half, heights + half])), low, high)
    edges[1:].sort(axis=0)
    value, least, most = edges.reshape(3, *at.shape)
    if floor is None and rows.y.max() <= 1 < np.max(value) and levels_off(sizes, rows.y):
        raise InputError(
            f"{names[1]!r} levels off below 1, and its forecast passes 1: give 1 as the floor if it is a "
            "proportion, and otherwise inf"
        )
    warnings = [*_cautions(sizes.max(), at, backtests), *rows.notes]
    return Forecast(*names, rows.group, at[()], value, least, most, (low, high), backtests, warnings, kept)


def _on_falling_scale(rows: Rows, heights: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The forecast heights, their half-widths, and the number of backtests."""
    row_logs, wanted = np.log(rows.x[:, 0]), np.log(at)
    distinct, cell = np.unique(row_logs, return_inverse=True)
    mixed = hidden_setting(rows, cell, heights)
    if mixed:
        raise InputError(mixed)
    if len(distinct) > _MOST_POINTS:
        cell = stretches(distinct, _MOST_POINTS)[cell]
    counts = np.bincount(cell)
    logs, means = np.bincount(cell, row_logs) / counts, np.bincount(cell, heights) / counts

    power_law = fit(x=np.exp(logs), y=np.exp(means - means[-1]), holdout=0, advice=False).reliable
    ahead, half, backtests = extrapolate(logs, means, np.maximum(wanted, logs[-1]), power_law=power_law)
    ahead = np.where(wanted < distinct[-1], np.interp(wanted, logs, means), ahead)

    # The backtests forecast each size's mean, and a single run scatters about that.
    recent = cell >= len(logs) // 2
    degrees = int(recent.sum()) - len(logs[len(logs) // 2 :])
    if degrees > 0:
        scatter = math.sqrt(np.sum((heights - means[cell])[recent] ** 2) / degrees)
        half = np.hypot(half, stdtrit(degrees, 0.975) * scatter)
    return ahead, half, backtests


def _cautions(largest: float, at: np.ndarray, backtests: int) -> list[str]:
    cautions = []
    if at.max() > TESTED_REACH * largest:
        cautions.append(
            f"far beyond the data: {at.max():g} is {at.max() / largest:.3g} times the largest size, "
            f"and the method was tested on this curve only up to {TESTED_REACH:g} times"
        )
    if backtests < _FEW_BACKTESTS:
        cautions.append(f"the interval rests on only {backtests} forecast(s) from earlier points; add sizes")
    if at.min() < largest:
        cautions.append(f"sizes below {largest:g} lie among the measured ones, and are interpolated")
    return cautions
