"""A fit in words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from empirical.store.readers.names import printable

if TYPE_CHECKING:
    from empirical.fitting.result import Fit

Line = tuple[str, str]


def describe(fit: Fit, more: Sequence[Line] = ()) -> str:
    """A heading, aligned facts, and the warnings."""
    lines = [*facts(fit), *more, *(("warning", warning) for warning in fit.warnings)]
    width = max(len(label) for label, _ in lines)
    return "\n".join(
        map(printable, [heading(fit), *(f"  {label:<{width}}  {text}" for label, text in lines)])
    )


def heading(fit: Fit) -> str:
    group = f" for {group_name(fit)}" if fit.group else ""
    return (
        f"{fit.y} against {' and '.join(np.ravel(fit.x))}{group}: form {fit.form}, {fit.residuals} residuals"
    )


def group_name(fit: Fit) -> str:
    return ", ".join(f"{name} = {value}" for name, value in fit.group.items())


def facts(fit: Fit) -> list[Line]:
    several = not isinstance(fit.x, str)
    lines = []
    for name, exponent, interval in zip(
        np.ravel(fit.x), np.ravel(fit.exponent), np.reshape(fit.exponent_interval, (-1, 2)), strict=True
    ):
        growth = ", a curve that grows" if exponent < 0 else ""
        lines.append(
            (f"exponent of {name}" if several else "exponent", with_interval(exponent, interval) + growth)
        )
    if fit.alpha is not None:
        lines.append(
            ("alpha", f"{with_interval(fit.alpha, fit.alpha_interval)}, from the {str(fit.error).upper()}")
        )
    lines.append(("amplitude", ", ".join(f"{amplitude:.5g}" for amplitude in np.ravel(fit.amplitude))))
    if fit.floor_interval is not None:
        lines.append(("floor", with_interval(fit.floor, fit.floor_interval)))
    elif fit.form != "power":
        lines.append(("floor", f"{fit.floor:.5g}, as given"))
    counts = f"{fit.rows} rows at {fit.sizes} sizes"
    counts += f", {fit.seeds} seed{'s' * (fit.seeds != 1)}" if fit.seeds else ""
    counts += f", {fit.lower_limits} lower limit(s)" if fit.lower_limits else ""
    counts += f"; {sum(fit.left_out.values())} more left out" if fit.left_out else ""
    lines.append(("data", counts))
    for point in fit.held_out[-1:]:
        place = (
            ""
            if math.isinf(point.interval[1])
            else f", {'inside' if point.inside else 'outside'} its interval"
        )
        outcome = (
            f"predicted {point.predicted:.4g}, measured {point.measured:.4g} ({point.relative_error:+.1%})"
        )
        lines.append(("held out", f"at {size_name(point.size)}: {outcome}{place}"))
    lines.append(("verdict", "reliable" if fit.reliable else f"UNRELIABLE: {', '.join(fit.flags)}"))
    return lines


def size_name(size: Any) -> str:
    return ", ".join(f"{value:.6g}" for value in np.ravel(size))


def with_interval(value: float, interval: Any) -> str:
    if math.isnan(value):
        return "not determined"
    low, high = interval
    if not math.isfinite(low) and not math.isfinite(high):
        return f"{value:.5g} (no interval)"
    return f"{value:.5g} (95%: {low:.5g} to {high:.5g})"
