"""Figures of real heads: students' errors on each head's POD tail, and the two α against each other."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from empirical.estimation.alpha.figure import WIDTH
from empirical.experiments.pod.real_heads_curves import HeadCurves
from empirical.figures import marks, style

_ERROR = "held-out MSE ÷ variance"
_TAIL = "POD tail × a fitted factor"
_PANELS_PER_ROW = 3


def agreement_figure(curves: Sequence[HeadCurves]) -> Figure:
    figure, (examples, alphas) = style.new_figure(columns=2, panel=(4.2, 4.4))
    ranked = sorted(
        (curve for curve in curves if np.isfinite(curve.largest_miss)), key=lambda curve: curve.largest_miss
    )
    places = {len(ranked) - 1: "worst", 0: "best", (len(ranked) - 1) // 2: "median"} if ranked else {}
    for colour, place in zip(style.COLOURS, sorted(places), strict=False):
        curve = ranked[place]
        _draw_head(examples, curve, colour, f"layer {curve.layer}, head {curve.head} ({places[place]})")
    examples.plot([], [], color=style.GREY, linestyle=":", label=_TAIL)
    widths = curves[0].students["m_h"]
    title = "Students on the head's tail"
    marks.finish(examples, xlabel=WIDTH, ylabel=_ERROR, title=title, xticks=widths, legend="below")
    _draw_alphas(alphas, curves)
    return figure


def layers_figure(curves: Sequence[HeadCurves]) -> Figure:
    layers = sorted({curve.layer for curve in curves})
    columns = min(len(layers), _PANELS_PER_ROW)
    figure, axes = style.new_figure(columns, -(-len(layers) // columns), panel=(3.3, 3.3))
    for ax, layer in zip(axes, layers, strict=False):
        own = [curve for curve in curves if curve.layer == layer]
        for index, curve in enumerate(own):
            _draw_head(ax, curve, style.COLOURS[index % len(style.COLOURS)], None)
        ax.plot([], [], color=style.GREY, linestyle=":", label=_TAIL)
        widths = own[0].students["m_h"]
        marks.finish(
            ax, xlabel=WIDTH, ylabel=_ERROR, title=f"layer {layer}", xticks=widths, legend="lower left"
        )
    for unused in axes[len(layers) :]:
        unused.remove()
    return figure


def _draw_head(ax: Axes, curve: HeadCurves, colour: str, label: str | None) -> None:
    marks.measured(ax, curve.students, x="m_h", y="mse", label=label, colour=colour)
    widths = np.arange(curve.students["m_h"].min(), curve.students["m_h"].max() + 1)
    ax.plot(widths, curve.factor * curve.tail(widths), color=colour, linestyle=":")


def _draw_alphas(ax: Axes, curves: Sequence[HeadCurves]) -> None:
    for reliable, label, face in ((True, "reliable", style.COLOURS[0]), (False, "unreliable", "none")):
        points = [
            (curve.predicted.alpha, curve.trained.alpha) for curve in curves if curve.reliable == reliable
        ]
        if points:
            ax.plot(*np.transpose(points), "o", color=style.COLOURS[0], mfc=face, markersize=4.5, label=label)
    ax.axline((0.75, 0.75), slope=1, color=style.GREY, linewidth=0.9, label="equal", zorder=1)
    marks.finish(
        ax,
        xlabel="α from the spectrum",
        ylabel="α from training",
        title="One point a head",
        xscale="linear",
        yscale="linear",
        legend="below",
    )
