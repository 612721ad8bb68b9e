"""An experiment's headline numbers: what theory says, beside what was measured."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

import empirical

Finding = dict[str, Any]


def finding(quantity: str, predicted: Any, measured: Any) -> Finding:
    """One row of a summary's ``findings``."""
    return {"quantity": quantity, "predicted": predicted, "measured": measured}


def slope(points: Iterable[Mapping[str, Any]], y: str = "measured", x: str = "n") -> float | None:
    """The slope of ln y on ln x. None without two sizes at which y is positive."""
    usable = {point[x]: point[y] for point in points if point[y] > 0}
    if len(usable) < 2:
        return None
    curve = {"x": list(usable), "y": list(usable.values())}
    return -empirical.fit(curve, x="x", y="y", form="power", holdout=0, advice=False).exponent


def one_curve_for_all(quantity: str, rows: Sequence[Mapping[str, Any]], y: str, x: str) -> list[Finding]:
    """The rival that ignores the target: at each ``x``, the geometric mean of ``y`` over all targets."""
    at = {row[x]: [other[y] for other in rows if other[x] == row[x]] for row in rows}
    ratios = [
        row[y] / geometric_mean(at[row[x]]) for row in rows if len(at[row[x]]) > 1 and min(at[row[x]]) > 0
    ]
    if not ratios:
        return []
    return [
        finding(
            f"{quantity} ÷ one curve for all targets", "a rival", f"{min(ratios):.3g} to {max(ratios):.3g}"
        )
    ]
