"""Figures of measured risks on the explicit floors of sparse token regression."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bounds import separation
from empirical.experiments.runner.definition import Summary
from empirical.figures import marks
from empirical.figures.style import COLOURS, GREY, new_figure

_STARTS = {"random": "random weights", "aimed": "heads started towards distinct tokens"}
TASK_NAMES = {"1str": "1STR", "simple-1str": "Simple 1STR"}


def draw_heads(runs: pd.DataFrame, settings: Any, summary: Summary) -> Figure:
    """A row for each kind of model, and a column for each start."""
    figure, axes = new_figure(runs["start"].nunique(), runs["kind"].nunique(), panel=(4.4, 3.5))
    colours = dict(zip(sorted(runs["q"].unique()), cycle(COLOURS)))
    for ax, ((kind, start), panel) in zip(axes, runs.groupby(["kind", "start"], sort=False), strict=False):
        d, heads = panel["d"].iloc[0], np.arange(1, panel["H"].max() + 1)
        floor = separation.head_floor.given(d=d) if kind == "full" else separation.head_floor_uncoupled
        for q, own in panel.groupby("q"):
            marks.measured(ax, own, x="H", y="risk", label=f"q = {q}", colour=colours[q])
            marks.theory(ax, floor, x="H", values=heads, label="", colour=colours[q], q=q)
        name = "(1 − H/q)(1 − H/d)" if kind == "full" else "1 − H/q (Proposition 21)"
        ax.plot([], [], color=GREY, label=f"floor {name}")
        model = f"Full model, d = {d}" if kind == "full" else "Uncoupled attention, d = 1"
        _finish(ax, "heads H", title=f"{model}\n{_STARTS[start]}")
        ax.set_xticks(heads)
    return figure


def draw_ffn(runs: pd.DataFrame, settings: Any, summary: Summary) -> Figure:
    figure, (ax,) = new_figure(panel=(5.6, 4.0))
    N, d = runs["N"].iloc[0], runs["d"].iloc[0]
    sizes = np.union1d(np.linspace(1, max(runs["n"].max(), N * d), 200), N * d - 1e-6)
    marks.theory(ax, separation.ffn_floor, x="n", values=sizes, label="floor 1 − n/(Nd)", N=N, d=d)
    ax.plot(runs["n"], runs["own_floor"], "x", color=GREY, markersize=4, label="each run's exact floor")
    for (task, own), colour in zip(runs.groupby("task"), COLOURS, strict=False):
        marks.measured(ax, own, x="n", y="risk", label=TASK_NAMES[task], colour=colour, joined=True)
    _finish(ax, "training prompts n", title=f"An FFN under weight decay (Theorem 9), N = {N}, d = {d}")
    return figure


def _finish(ax: Axes, xlabel: str, *, title: str) -> None:
    marks.finish(ax, xlabel=xlabel, ylabel="test risk", title=title, xscale="linear", yscale="linear")
    ax.set_ylim(-0.03, max(1.03, ax.get_ylim()[1]))
