"""Several bounds against n, a panel for each quantity."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bounds import Comparison, InputError
from empirical.figures import marks, style

_POINTS = 60
_LARGEST_LOG10_N = 100


def plot_comparison(comparison: Comparison, *, n: ArrayLike | None = None, ax: Axes | None = None) -> Figure:
    """Draw the bounds of `bounds.compare` against n, and return the figure.

    Bounds on different quantities get different panels, so ``ax`` is for bounds on a single quantity. ``n``
    gives the sizes to draw. By default they run from 100 to well past where each bound stops being vacuous.

    >>> import bounds, empirical
    >>> rows = bounds.compare(["risk.offset_finite"], functions=1000, offset=1)
    >>> empirical.plot_comparison(rows).axes[0].get_ylabel()
    'complexity'
    """
    if not isinstance(comparison, Comparison):
        raise InputError(
            f"plot_comparison draws what bounds.compare returns, not {type(comparison).__name__}"
        )
    quantities = list(dict.fromkeys(row.bound.quantity for row in comparison))
    if ax is None:
        _, axes = style.new_figure(columns=len(quantities), panel=(4.8, 4.4))
    elif len(quantities) == 1:
        axes = [ax]
    else:
        raise InputError(
            f"one axis cannot hold {' and '.join(quantities)}: leave out ax to get a panel for each"
        )
    sizes = _sizes(comparison) if n is None else np.sort(np.ravel(n))
    for row, colour in zip(comparison, cycle(style.COLOURS)):
        result = row.bound(n=sizes) if "n" in row.bound.accepted else row.bound()
        label = style.literal(row.name) + (f": ${row.rate.latex()}$" if row.rate else "")
        marks.curve(axes[quantities.index(row.bound.quantity)], result, sizes, label=label, colour=colour)
    for panel, quantity in zip(axes, quantities, strict=True):
        marks.finish(
            panel, xlabel="training sequences $n$", ylabel=quantity, legend="best" if ax else "below"
        )
    figure = axes[0].figure.figure  # the whole figure, also from inside a subfigure
    assert isinstance(figure, Figure)
    return figure


def _sizes(comparison: Comparison) -> np.ndarray:
    """The compared sizes if there are several, or else a range that holds every turning point."""
    asked = np.ravel([] if comparison.n is None else comparison.n).astype(float)
    if len(asked) > 1:
        return np.sort(asked)
    marked = [*np.log10(asked), *(row.useful_from.log10 for row in comparison if row.useful_from)]
    return np.logspace(min([2, *marked]), min(max([5, *marked]) + 3, _LARGEST_LOG10_N), _POINTS)
