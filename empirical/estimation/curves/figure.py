"""A learning curve on its prediction and under its guarantees, and the twins' excess risk."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from empirical.estimation.curves.verdicts import Verdict, verdicts
from empirical.figures import marks, style

_COLOURS = dict(zip(("held_out", "compression", "weight_code", "class"), style.COLOURS, strict=False))
MEASURED, PREDICTED = style.COLOURS[-1], style.COLOURS[4]
_PANEL = (4.8, 5.2)
_MOST_DECADES = 12
"""A class bound above 10 to this power is named and not drawn, or the twins' slope could not be seen."""


def panels_of(table: pd.DataFrame) -> int:
    return 2 if "excess_risk" in table else 1


def new_axes(count: int) -> list[Axes]:
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(_PANEL[0] * count, _PANEL[1]), layout="constrained")
    return list(figure.subplots(1, count, squeeze=False).flat)


def curve_figure(table: pd.DataFrame, *, loss: str, delta: float, exponent: float | None) -> Figure:
    figure, axes = style.new_figure(columns=panels_of(table), panel=_PANEL)
    draw_curve(axes, table, loss=loss, delta=delta, exponent=exponent)
    return figure


def draw_curve(
    axes: Sequence[Axes], table: pd.DataFrame, *, loss: str, delta: float, exponent: float | None
) -> None:
    """A vacuous bound is named and not drawn, so that the axes stay with the errors."""
    ax, slope = axes[0], "" if exponent is None else f" (slope {-exponent:.2f})".replace("-", "−")
    marks.measured(ax, table, x="n", y="test_error", label=f"trained on all $n${slope}", colour=MEASURED)
    if "prediction" in table and table["n"].nunique() > 1:
        names = {"prediction": "predicted", "prediction_doubtful": "doubtful"}
        draw_prediction(ax, table.rename(columns=names))
    found = [verdict for verdict in reversed(verdicts(table)) if verdict.bound is not None]
    for verdict in found:
        _draw_guarantee(ax, table, verdict)
    marks.level(ax, table["trivial"].mean(), "a constant prediction")
    finish(ax, table, loss, f"Lines: bounds at δ = {delta:g}. Points: test losses" if found else "Test loss")
    if len(axes) > 1 and "excess_risk" in table:
        draw_twins(axes[1], table)
        finish(axes[1], table, f"excess {loss}", "Twins, whose truth is the teacher")


def draw_predicted_curve(ax: Axes, runs: pd.DataFrame, *, loss: str) -> None:
    own = runs[runs["n"] == runs["teacher_n"]]
    marks.measured(ax, own, x="n", y="teacher_loss", label="measured: the teacher", colour=MEASURED)
    draw_prediction(ax, runs)
    finish(ax, runs, loss, None)


def draw_prediction(ax: Axes, runs: pd.DataFrame) -> None:
    predicted = runs.groupby("n")["predicted"].mean()
    label = f"predicted by twins, from $n$ = {runs['teacher_n'].iloc[0]:,}"
    label += " (doubtful)" if runs["doubtful"].mean() >= 0.5 else ""
    ax.plot(predicted.index, predicted, ":", linewidth=2.2, marker="_", color=PREDICTED, label=label)


def draw_twins(ax: Axes, runs: pd.DataFrame) -> None:
    marks.measured(ax, runs, x="n", y="excess_risk", label="twins", colour=PREDICTED, joined=True)
    log10_bound = runs["excess_log10_bound"].astype(float).groupby(runs["n"]).mean().dropna()
    if log10_bound.empty:
        return
    label = "class bound, at the teacher's norms"
    is_vacuous = 10 ** log10_bound.clip(upper=300) >= runs["trivial"].mean()
    if log10_bound.max() > _MOST_DECADES:
        ax.plot(
            [], [], " ", label=f"{label}:\nvacuous, $10^{{{log10_bound.iloc[-1]:.0f}}}$ at the largest $n$"
        )
        return
    label += " (vacuous)" if is_vacuous.all() else ""
    look: dict[str, Any] = {"color": _COLOURS["class"], "linewidth": 1.5, "marker": "_", "markersize": 7}
    ax.plot(log10_bound.index, 10**log10_bound, label=label, **look)


def finish(ax: Axes, table: pd.DataFrame, ylabel: str, title: str | None) -> None:
    sizes, has_zero = np.unique(table["n"]), ax.dataLim.y0 <= 0
    marks.finish(
        ax,
        xlabel="examples $n$",
        ylabel=style.literal(ylabel),
        title=title,
        yscale="linear" if has_zero or ax.dataLim.y1 < 4 * ax.dataLim.y0 else "log",
        xticks=sizes if len(sizes) <= 6 else None,
        legend="below",
    )
    low, high = ax.get_ylim()
    if ax.get_yscale() == "log" and high < 1e3 * low:
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        ax.yaxis.set_major_formatter("{x:g}")


def _draw_guarantee(ax: Axes, table: pd.DataFrame, verdict: Verdict) -> None:
    colour, column = _COLOURS[verdict.key], f"{verdict.key}_bound"
    means = table[[column, "trivial"]].astype(float).groupby(table["n"]).mean()
    bound = means[column].where(means[column] < means["trivial"])
    label = verdict.name + (" (an indication)" if verdict.is_indication else "")
    if verdict.vacuous:
        label += ": vacuous, " + re.sub(r"1e(\d+)", r"$10^{\1}$", verdict.need()).replace("n ≈", "$n$ ≈")
    elif bound.isna().any():
        label += f" (vacuous at $n$ = {bound.index[bound.isna()].max():,})"
    if bound.isna().all():
        ax.plot([], [], " ", label=label)
        return
    line = "--" if verdict.is_indication else "-"
    ax.plot(bound.index, bound, line, color=colour, linewidth=1.5, marker="_", markersize=7)
    # The class bound is about the model that was trained on all n, which is drawn already.
    points = MEASURED if verdict.key == "class" else colour
    if verdict.key != "class":
        rows = table[table["n"].isin(bound.dropna().index)]
        marks.measured(ax, rows, x="n", y=f"{verdict.key}_error", colour=colour)
    marker = style.marker_of(points)
    ax.plot([], [], line, color=colour, label=label, marker=marker, markersize=4.5, mfc=points, mec=points)
