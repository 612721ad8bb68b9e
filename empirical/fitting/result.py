"""What a fit returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import bounds
from bounds import InputError
from bounds.core.render.text import html_table
from empirical.fitting.data.rows import Rows
from empirical.fitting.data.selection import as_floats
from empirical.fitting.describe import Line, aligned, size_name, subject, warning_lines, with_interval
from empirical.fitting.prediction import HeldOut, band, crossing
from empirical.fitting.solution import Solution
from empirical.fitting.theory import Comparison, against
from empirical.inputs.numbers import FINITE
from empirical.store.plain import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The result of ``empirical.fit``: a fitted curve, its 95% intervals, and whether to trust them.

    With several columns of sizes, ``x``, ``exponent``, ``exponent_interval``, ``standard_error`` and
    ``amplitude`` are lists with an entry per column, though a product has one amplitude. Too few sizes give
    NaN. A field that the form lacks is None.

    >>> import empirical
    >>> sizes = [4, 8, 16, 32, 64, 128]
    >>> fit = empirical.fit(x=sizes, y=[0.02 + size**-1.5 for size in sizes])
    >>> print(f"{fit.exponent:.3f} {fit.floor:.3f} {fit.predict(400):.6f} {fit.reliable}")
    1.500 0.020 0.020125 True
    """

    form: str
    x: Any
    y: str
    group: dict[str, Any]
    """The values of the ``by`` columns."""
    exponent: Any
    """The power at which y, or its distance from the limit, falls at large sizes. Negative for growth."""
    exponent_interval: Any
    standard_error: Any
    """The textbook least-squares error, from the scatter between sizes. Quote the interval instead."""
    amplitude: Any
    floor: float
    """The limit at large sizes. For the form ``power-ceiling`` it is the ceiling."""
    floor_interval: tuple[float, float] | None
    """None where the floor was given."""
    alpha: float | None
    alpha_interval: tuple[float, float] | None
    error: str | None
    residuals: str
    reliable: bool
    flags: list[str]
    """The short name of each reason why the fit is unreliable."""
    warnings: list[str]
    """Those reasons in full, and then whatever else should be known."""
    rows: int
    sizes: int
    seeds: int | None
    lower_limits: int
    left_out: dict[str, int]
    held_out: tuple[HeldOut, ...]
    _fitted: Solution
    _rows: Rows
    shift: float | None = None
    """The x₀ of the shifted form."""
    shift_interval: tuple[float, float] | None = None
    exponent_before: float | None = None
    """The broken form's exponent before its break. ``exponent`` and ``amplitude`` are those after it."""
    exponent_before_interval: tuple[float, float] | None = None
    break_size: float | None = None
    break_size_interval: tuple[float, float] | None = None
    better_form: str | None = None
    """For an unreliable fit, another form that was tried on the same rows and did better."""

    def predict(self, *sizes: ArrayLike) -> Any:
        """Evaluate the fitted curve.

        Args:
            sizes: A size or an array of sizes for each column of ``x``.

        Returns:
            The curve's values, in the shape of the sizes.
        """
        return self._band(sizes)[0]

    def predict_interval(self, *sizes: ArrayLike) -> tuple[Any, Any]:
        """Give the 95% interval of the fitted curve. A single run scatters about it by its own noise.

        Args:
            sizes: A size or an array of sizes for each column of ``x``.

        Returns:
            The lower and the upper end, each in the shape of the sizes.
        """
        return self._band(sizes)[1:]

    def _band(self, columns: tuple[ArrayLike, ...]) -> tuple[Any, ...]:
        if len(columns) != self._rows.x.shape[1]:
            raise InputError(f"a prediction needs one size for each of {self.x!r}, but got {len(columns)}")
        sizes = np.stack(np.broadcast_arrays(*(as_floats(column, "a size") for column in columns)), axis=-1)
        if not np.all((sizes > 0) & np.isfinite(sizes)):
            raise InputError("a size to predict at must be positive and finite")
        edges = band(self._fitted, sizes.reshape(-1, len(columns)))
        return tuple(edges.reshape(3, *sizes.shape[:-1]))

    def size_for(self, target: float) -> tuple[float, tuple[float, float]]:
        """Find the least size at which the fitted curve meets a target.

        Args:
            target: The value of y to get down to or, under a ceiling, up to.

        Returns:
            The size and its 95% interval. An end is infinite where that edge of the band never gets
            there. For the pod form the size is the head dimension, a whole number.
        """
        if not isinstance(self.x, str) or not self.exponent > 0:
            raise InputError("a target needs a curve that falls, in one column of sizes")
        FINITE.check(target=target)
        size, *ends = (crossing(self._fitted, edge, target) for edge in range(3))
        if math.isinf(size):
            limit = f"the fitted {_limit_name(self)} is {self.floor:.4g}"
            raise InputError(f"the target {target:g} is out of reach: {limit}")
        return size, (min(size, *ends), max(size, *ends))

    def against(
        self,
        theory: float | Sequence[float] | bounds.Bound,
        *,
        side: str | None = None,
        keyword: str | Sequence[str] | None = None,
    ) -> Comparison:
        """Compare the fitted exponent with a theory's. A product is compared in each of its sizes.

        Args:
            theory: A Bound, or an exponent for each size that is positive for a fall. A Bound's logarithms
                are allowed for over the range of the data.
            side: ``"upper"``, ``"lower"`` or ``"exact"``. A Bound has its own, and a number is upper.
            keyword: The Bound's name for each size, if it is not the column's.

        Returns:
            A comparison whose ``verdict`` is ``"consistent"``, ``"faster"``, ``"slower"`` or
            ``"cannot tell"``, with ``contradicts``, ``theory_exponent`` and an ``explanation``. For a
            product, ``variables`` has one for each size.
        """
        return against(self._fitted, np.ravel(self.x).tolist(), self.reliable, theory, side, keyword)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the measurements and the curve against the first column of sizes. ``plot_fit`` draws all.

        Args:
            ax: Where to draw. The default is a new figure.

        Returns:
            The axes.
        """
        from empirical.figures.series import plot_answers

        return plot_answers([self], ax)

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON values: NaN and infinities become None."""
        values = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return plain({**values, "held_out": [asdict(point) for point in self.held_out]})

    def __repr__(self) -> str:
        return describe(self)

    def _repr_html_(self) -> str:
        return html_table([*facts(self), *warning_lines(self.warnings)], caption=heading(self))


def _limit_name(fit: Fit) -> str:
    return "ceiling" if fit.form == "power-ceiling" else "floor"


def describe(fit: Fit, more: Sequence[Line] = ()) -> str:
    """A heading, aligned facts, and the warnings."""
    return aligned(heading(fit), [*facts(fit), *more, *warning_lines(fit.warnings)])


def heading(fit: Fit) -> str:
    return f"{subject(fit.x, fit.y, fit.group)}: form {fit.form}, {fit.residuals} residuals"


def facts(fit: Fit) -> list[Line]:
    names, exponents, lines = np.ravel(fit.x), np.ravel(fit.exponent), []
    intervals = np.reshape(fit.exponent_interval, (-1, 2))
    for name, exponent, interval in zip(names, exponents, intervals, strict=True):
        growth = ", after the break" * (fit.form == "broken") + ", a curve that grows" * int(exponent < 0)
        label = f"exponent of {name}" if len(names) > 1 else "exponent"
        lines.append((label, with_interval(exponent, interval) + growth))
    if fit.form == "product":
        factors = (f"{name}^{-power:.3g}" for name, power in zip(names, exponents, strict=True))
        lines.append(("curve", f"{fit.floor:.4g} + {fit.amplitude:.4g} * {' * '.join(factors)}"))
    if fit.alpha is not None:
        alpha = with_interval(fit.alpha, fit.alpha_interval)
        lines.append(("alpha", f"{alpha}, from the {str(fit.error).upper()}"))
    for label, value, interval in (
        ("exponent before", fit.exponent_before, fit.exponent_before_interval),
        ("break", fit.break_size, fit.break_size_interval),
        ("shift", fit.shift, fit.shift_interval),
    ):
        if value is not None:
            lines.append((label, with_interval(value, interval)))
    lines.append(("amplitude", ", ".join(f"{amplitude:.5g}" for amplitude in np.ravel(fit.amplitude))))
    if fit.floor_interval is not None:
        lines.append((_limit_name(fit), with_interval(fit.floor, fit.floor_interval)))
    elif fit.floor or fit.form not in ("power", "broken"):
        lines.append((_limit_name(fit), f"{fit.floor:.5g}, as given"))
    counts = f"{fit.rows} rows at {fit.sizes} sizes"
    counts += f", {fit.seeds} seed{'s' * (fit.seeds != 1)}" if fit.seeds else ""
    counts += f", {fit.lower_limits} lower limit(s)" if fit.lower_limits else ""
    counts += f"; {sum(fit.left_out.values())} more left out" if fit.left_out else ""
    lines.append(("data", counts))
    for point in fit.held_out[-1:]:
        text = f"predicted {point.predicted:.4g}, measured {point.measured:.4g} ({point.relative_error:+.1%})"
        if not math.isinf(point.interval[1]):
            text += f", {'inside' if point.inside else 'outside'} its interval"
        lines.append(("held out", f"at {size_name(point.size)}: {text}"))
    lines.append(("verdict", "reliable" if fit.reliable else f"UNRELIABLE: {', '.join(fit.flags)}"))
    return lines
