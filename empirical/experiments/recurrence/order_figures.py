"""The figures of ``order-and-mixing``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from bounds.approximation import dilated_cnn_for, linear_rnn
from empirical.experiments.recurrence.memory_kernels import memory_kernel
from empirical.experiments.recurrence.order_settings import KERNELS, PAPER_MSE, TARGETS, Settings
from empirical.experiments.runner.definition import Summary
from empirical.figures import marks
from empirical.figures.style import COLOURS, GREY, marker_of, new_figure

_MODELS = {
    "transformer": ("Transformer", COLOURS[0]),
    "rnn": ("linear RNN", COLOURS[1]),
    "cnn": ("dilated CNN", COLOURS[2]),
}
_TARGET_LABELS = {"mixed": "mixed,\nsigned filter", "mixed-positive": "mixed,\npositive filter"}
_SHIFTS = {"rnn": -0.17, "transformer": 0.17}
_SMALLEST_DRAWN = 1e-9
"""Exact fits have an error of 0 or of rounding, which a logarithmic axis cannot show."""


def draw_order(table: DataFrame, settings: Settings, summary: Summary) -> Figure:
    """Our errors by target, beside the paper's on the same scale."""
    figure, (ours, theirs) = new_figure(columns=2, panel=(4.6, 4.3))
    theirs.sharey(ours)
    for model, shift in _SHIFTS.items():
        label, colour = _MODELS[model]
        look: dict[str, Any] = {
            "color": colour,
            "marker": marker_of(colour),
            "linestyle": "",
            "markersize": 4.5,
            "label": label,
        }
        rows = table[table["model"] == model]
        places = rows["target"].map(TARGETS.index).astype(float) + shift
        # Seeds go from left to right within a group, so that one seed can be followed across the targets.
        spread = 0.2 * (rows["seed"].rank(method="dense") - 0.5) / max(1, rows["seed"].nunique()) - 0.1
        ours.plot(places + spread, rows["mse"], **look)
        means = np.exp(np.log(rows["mse"]).groupby(places).mean())
        ours.hlines(means, means.index - 0.14, means.index + 0.14, color=colour, linewidth=1)
        printed = {TARGETS.index(target) + shift: error for target, error in PAPER_MSE[model].items()}
        theirs.plot(list(printed), list(printed.values()), **look)
        for place, error in printed.items():
            theirs.annotate(
                f"{error:.2e}", (place, error), (0, 5), textcoords="offset points", ha="center", size="small"
            )
    floors = table.loc[table["target"] == "reordered", "causal_floor"]
    if len(floors):
        at, claim = TARGETS.index("reordered"), "floor of any causal convolution"
        ours.hlines(
            floors.iloc[0], at - 0.45, at + 0.45, color=COLOURS[-1], linewidth=1.2, label=claim, zorder=1
        )
    marks.level(ours, settings.error_floor, "ratios count smaller errors as this")
    _finish_targets(ours, [_TARGET_LABELS.get(target, target) for target in TARGETS], "Measured here")
    _finish_targets(theirs, list(PAPER_MSE["rnn"]), "Jiang and Li's table")
    return figure


def _finish_targets(ax: Axes, labels: Sequence[str], title: str) -> None:
    marks.finish(ax, xlabel="", ylabel="mean squared error", title=title, xscale="linear", legend="below")
    ax.set_xticks(range(len(labels)), labels)
    ax.set_xlim(-0.5, len(labels) - 0.5)
    ax.grid(False, axis="x")
    ax.minorticks_off()


def draw_widths(table: DataFrame, settings: Settings, summary: Summary) -> Figure:
    """One panel for each kernel: both models' errors against width, each with its rate."""
    figure, axes = new_figure(columns=len(KERNELS), panel=(4.8, 4.6))
    reach, smoothness = settings.reach, settings.smoothness
    titles = {
        "smooth": f"Smooth decay, past the CNN's {reach} lags",
        "sparse": f"Four echoes within {reach} lags",
    }
    every_width = np.arange(1, int(table["width"].max()) + 1)
    # The target's own constants merge with the unknown one, which the anchor sets.
    rate = linear_rnn.given(smoothness=smoothness, memory_decay=1, memory_scale=1, d=1)
    for ax, kernel in zip(axes, KERNELS, strict=True):
        cnn_bound = dilated_cnn_for(memory_kernel(kernel, reach), **settings.pick("filter_length", "L"))
        rows = table[table["kernel"] == kernel]
        rows = rows.assign(drawn=rows["kernel_error"].clip(lower=_SMALLEST_DRAWN))
        for model, own in rows.groupby("model"):
            label, colour = _MODELS[model]
            marks.measured(ax, own, x="width", y="drawn", label=label, colour=colour, joined=True)
            if model == "cnn":
                marks.theory(
                    ax, cnn_bound, x="channels", values=every_width, label="CNN bound", colour=colour
                )
                continue
            widths, errors = own["width"].to_numpy(int), own["drawn"].to_numpy()
            binding = np.argmax(errors / rate(units=widths, constant=1).value)
            anchored = rate.anchored(errors[binding], units=int(widths[binding]))
            claim = f"RNN rate $m^{{-{smoothness}}}$"
            marks.theory(ax, anchored, x="units", values=every_width, label=claim, colour=colour)
        marks.level(ax, _SMALLEST_DRAWN, "smaller errors are drawn here")
        marks.finish(
            ax,
            xlabel="width $m$: RNN units, or CNN channels",
            ylabel="$\\ell_2$ error of the kernel, whose norm is 1",
            title=titles[kernel],
            xticks=table["width"],
            legend="below",
        )
        ax.set_ylim(_SMALLEST_DRAWN / 3, 30)
        ax.minorticks_off()
    return figure


def draw_spectra(table: DataFrame, settings: Settings, summary: Summary) -> Figure:
    """Leading singular values as bars, one colour for each form of the kernel."""
    figure, (ax,) = new_figure(panel=(5.2, 3.4))
    spectra = {row["kernel"]: row["singular_values"] for row in summary["spectra"]}
    step = 0.8 / len(spectra)
    for index, (name, values) in enumerate(spectra.items()):
        modes = np.arange(1, len(values) + 1)
        bars = ax.bar(modes - 0.4 + (index + 0.5) * step, values, step, color=COLOURS[index], label=name)
        ax.bar_label(bars, fmt="%.3g", fontsize="small", rotation=90, padding=2, color=GREY)
    marks.finish(
        ax,
        xlabel="mode $k$",
        ylabel=r"singular value $\sigma_k$",
        xscale="linear",
        yscale="linear",
        xticks=modes,
    )
    ax.margins(y=0.2)
    return figure
