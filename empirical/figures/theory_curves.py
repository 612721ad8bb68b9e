"""Draw bounds over measurements. An order-only bound is anchored at the data, above any floor."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bounds import Bound, InputError
from empirical.figures import marks
from empirical.figures.series import Series
from empirical.figures.style import COLOURS, short_label
from empirical.fitting.fit_table import fit
from empirical.fitting.theory import size_keyword

Theory = Bound | Sequence[Bound] | Mapping[str, Bound]

_THEORY = "theory"
"""The ``gid`` of these curves, so that a later call on the same axes takes new colours."""
_ABOVE_A_FLOOR = ("excess risk", "approximation error", "train-test gap")


def draw_theory(
    ax: Axes,
    theory: Theory,
    series: Sequence[Series],
    *,
    keyword: str | None,
    x: str,
    floor: float | None = None,
) -> set[str]:
    """Draw each bound once, or for each group if it has their keywords. Return its keywords for the size."""
    entries: Any = theory if isinstance(theory, Iterable) else [theory]
    named = list(entries.items()) if isinstance(entries, Mapping) else [(None, bound) for bound in entries]
    series = [one for one in series if len(one.points)]
    measured = pd.concat(one.points for one in series)["size"]
    sizes = np.geomspace(measured.min(), measured.max(), 80)
    sizes = np.unique(np.rint(sizes)) if (measured % 1 == 0).all() else sizes
    taken, keywords = sum(line.get_gid() == _THEORY for line in ax.lines), set()
    for index, (name, bound) in enumerate(named, taken):
        if not isinstance(bound, Bound):
            raise InputError(f"theory must hold Bounds, not a {type(bound).__name__}")
        varied = [column for column in series[0].rows.group if column in bound.keywords]
        shown = series if varied else series[:1]
        settings = [{column: one.rows.group[column] for column in varied} for one in shown]
        size = keyword or size_keyword(bound.given(**settings[0]), x)
        keywords.add(size)
        floors, lifted_by = _floors(bound, shown, floor)
        if "constant" in bound.keywords:
            smallest, height = _first_above(shown[0].points, floors[0], bound.name)
            bound = bound.anchored(height, **{size: smallest}, **settings[0])
        for_each = f", for each {' and '.join(varied)}" if varied else ""
        label = short_label(name or bound.name) + lifted_by + for_each
        for one, setting, height in zip(shown, settings, floors, strict=True):
            colour = one.colour if varied else COLOURS[-1 - index % len(COLOURS)]
            result = bound(**{size: sizes}, **setting)
            marks.curve(ax, result, sizes, label=label * (one is shown[0]), colour=colour, above=height)
        ax.lines[-1].set_gid(_THEORY)
    return keywords


def _floors(bound: Bound, series: Sequence[Series], known: float | None) -> tuple[list[float], str]:
    """What is added to the bound in each series, and the legend's words for it."""
    if bound.quantity not in _ABOVE_A_FLOOR or (known is None and "constant" not in bound.keywords):
        return [0.0] * len(series), ""
    if known is not None:
        return [known] * len(series), f" + {known:.4g}" if known else ""
    floors = [_fitted_floor(one) for one in series]
    value = f" {floors[0]:.3g}" if len(set(floors)) == 1 else ""
    return floors, f" + fitted floor{value}" if any(floors) else ""


def _fitted_floor(series: Series) -> float:
    """The floor of the series' fit, or of a new one. It is 0 where the data do not show one."""
    points = series.points[series.points["reached"] & (series.points["value"] > 0)]
    if points.empty:
        return 0.0
    found = series.fit or fit(points, x="size", y="value", holdout=0, advice=False)
    is_clear = found.floor_interval is None or found.floor_interval[0] > 0
    return found.floor if is_clear and found.form != "power-ceiling" else 0.0


def _first_above(points: pd.DataFrame, floor: float, name: str) -> tuple[float, float]:
    """The smallest size whose mean lies above the floor, and by how much."""
    heights = points[points["reached"]].groupby("size")["value"].mean() - floor
    heights = heights[heights > 0]
    if heights.empty:
        raise InputError(f"{name} is order-only, and no measurement lies above {floor:g} to anchor it at")
    return heights.index[0], heights.iloc[0]
