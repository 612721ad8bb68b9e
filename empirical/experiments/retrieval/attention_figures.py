"""Figures of the hand-built Transformer for 1STR, and of the attention that training finds."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bounds import separation
from empirical.experiments.runner.definition import Summary
from empirical.figures import marks
from empirical.figures.style import COLOURS, GREY, new_figure, points_for

_PARTS = ("data", "own\ncode", "target's\ncode")


def draw_matrices(runs: pd.DataFrame, settings: Any, summary: Summary) -> Figure:
    """The construction is scaled to the mean of the trained entries in its places."""
    run = runs.iloc[0]
    trained = np.array(run["form"], float)
    places = tuple(np.array(run["ideal_entries"]).T)
    built = np.zeros_like(trained)
    built[places] = trained[places].mean()
    edges = np.array([0, run["d"], (run["d"] + len(trained)) / 2, len(trained)]) - 0.5
    centres, limit = (edges[1:] + edges[:-1]) / 2, np.abs(trained).max()
    figure, axes = new_figure(2, panel=(4.4, 4.0))
    titles = (
        rf"Trained $W_Q^\top W_K/\sqrt{{D_e}}$, N = {run['N']}",
        rf"The construction, at the trained $\beta$ = {built[places][0]:.1f}",
    )
    for ax, matrix, title in zip(axes, (trained, built), titles, strict=True):
        image = ax.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
        for edge in edges[1:-1]:
            ax.axhline(edge, color=GREY, linewidth=0.5)
            ax.axvline(edge, color=GREY, linewidth=0.5)
        marks.finish(ax, xlabel="key", ylabel="query", title=title, xscale="linear", yscale="linear")
        ax.set_xticks(centres, _PARTS)
        ax.set_yticks(centres, _PARTS, rotation=90, va="center")
        ax.tick_params(length=0)
        ax.grid(False)
        scale = figure.colorbar(image, cax=ax.inset_axes((1.04, 0.1, 0.04, 0.8)))
        scale.ax.tick_params(labelsize=points_for("ytick.labelsize"))
    return figure


def draw_construction(runs: pd.DataFrame, settings: Any, summary: Summary) -> Figure:
    figure, (risks, errors) = new_figure(2)
    scales = np.linspace(runs["logit_scale"].min(), runs["logit_scale"].max(), 100)
    codes = {"N": runs["N"].iloc[0], "coherence": runs["coherence"].max()}
    for index, (_, own) in enumerate(runs.sort_values("logit_scale").groupby("seed")):
        label = None if index else "exact formula, for each draw"
        risks.plot(own["logit_scale"], own["exact_risk"], color=COLOURS[0], linewidth=0.8, label=label)
    risks.plot(runs["logit_scale"], runs["risk"], "o", color=COLOURS[0], markersize=4, label="measured")
    marks.measured(errors, runs, x="logit_scale", y="largest_error", label="measured", colour=COLOURS[0])
    error_bound = separation.construction_error.given(
        B_x=runs["largest_token"].max(), q=1, r_a=2, r_w=1, link_error=0
    )
    for ax, bound, name in (
        (risks, separation.construction_risk, "risk"),
        (errors, error_bound, "largest error"),
    ):
        marks.theory(ax, bound, x="logit_scale", values=scales, label="upper bound", **codes)
        title = f"The construction's {name}, N = {codes['N']}"
        marks.finish(ax, xlabel=r"logit scale $\beta$", ylabel=name, title=title, xscale="linear")
    return figure
