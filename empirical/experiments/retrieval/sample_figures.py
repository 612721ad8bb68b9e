"""Figures of the samples that each architecture needs on sparse token regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bounds import separation
from empirical.experiments.retrieval.floor_figures import TASK_NAMES
from empirical.experiments.runner.definition import Summary
from empirical.figures import marks
from empirical.figures.style import COLOURS, GREY, new_figure

Published = Mapping[tuple[str, str], Mapping[int, float]]

_MODELS = {
    "transformer": ("Transformer", COLOURS[0]),
    "ffn": ("FFN", COLOURS[1]),
    "rnn": ("ReLU RNN", COLOURS[2]),
    "gru": ("GRU", COLOURS[3]),
    "gated-rnn": ("gated RNN, shaped for the task", COLOURS[4]),
    "theory-transformer": ("the theory's Transformer", COLOURS[5]),
    "lstm": ("LSTM", COLOURS[6]),
}
_PROMPTS = "prompts to reach the threshold"


def separation_figure(table: pd.DataFrame, *, published: Published) -> Figure | None:
    """A panel for each task, and one on the scale of the explicit bounds. ``published`` is in thousands."""
    tasks = list(_drawable(table).groupby("task"))
    if not tasks:
        return None
    first = tasks[0][1].iloc[0]
    with_bounds = first["link"] == "linear" and first["threshold"] >= 0.1
    figure, axes = new_figure(len(tasks) + with_bounds, panel=(4.2, 4.7))
    for ax, (task, runs) in zip(axes, tasks, strict=False):
        _draw_models(ax, runs, "N")
        _draw_published(ax, task, published)
        title = f"{TASK_NAMES[task]}, to risk {runs['threshold'].iloc[0]:g}"
        # The paper's lengths lie too close together to label them all.
        drawn = [N for (name, _), points in published.items() if name == task for N in points]
        ticks = [*runs["N"], *drawn[:1], *drawn[-1:]]
        marks.finish(ax, xlabel="prompt length N", ylabel=_PROMPTS, title=title, xticks=ticks, legend="below")
    if with_bounds:
        _draw_explicit_bounds(axes[-1], *tasks[0])
    return figure


def draw_sparsity(table: pd.DataFrame, settings: Any, summary: Summary) -> Figure | None:
    runs = _drawable(table)
    if runs.empty:
        return None
    figure, (ax,) = new_figure(panel=(5.4, 5.0))
    _draw_models(ax, runs, "q")
    first = runs.iloc[0]
    q = np.arange(runs["q"].min(), runs["q"].max() + 1)
    anchor = runs[runs["model"].str.endswith("transformer") & (runs["q"] == q[0])]
    if len(q) > 1 and len(anchor) and anchor["reached"].all():
        shape = separation.transformer_samples.given(
            d=first["d"], m_FF=2, r_a=2, r_w=1, target_risk=first["threshold"]
        )
        anchored = shape.anchored(anchor["samples"].mean(), q=q[0])
        marks.theory(ax, anchored, x="q", values=q, label="Theorem 3", colour=GREY)
    title = f"N = {first['N']}, {first['link']} link, to risk {first['threshold']:g}"
    marks.finish(
        ax, xlabel="tokens per label q", ylabel=_PROMPTS, title=title, xticks=runs["q"], legend="below"
    )
    return figure


def _drawable(table: pd.DataFrame) -> pd.DataFrame:
    """A diverged run stays, as a lower limit. Only a count of zero has no place on a logarithmic axis."""
    return table[table["samples"] > 0]


def _draw_models(ax: Axes, runs: pd.DataFrame, x: str) -> None:
    for model, (label, colour) in _MODELS.items():
        own = runs[runs["model"] == model]
        if own.empty:
            continue
        marks.measured(ax, own, x=x, y="samples", label=label, colour=colour, reached="reached")
        # A line between two lower limits would suggest that the growth stops there.
        by_size = own.groupby(x).agg({"samples": "mean", "reached": "all"})
        joined = by_size["reached"] | by_size["reached"].shift(fill_value=False)
        ax.plot(by_size["samples"].where(joined), color=colour, linewidth=0.9, alpha=0.7)


def _draw_published(ax: Axes, task: str, published: Published) -> None:
    for (name, model), thousands in published.items():
        if name == task:
            label, colour = _MODELS[model]
            heights = 1000 * np.array(list(thousands.values()))
            ax.plot(
                list(thousands), heights, "x:", color=colour, linewidth=0.9, label=f"{label}, as published"
            )


def _draw_explicit_bounds(ax: Axes, task: str, runs: pd.DataFrame) -> None:
    """The two counts that carry constants, out to where they cross."""
    d, threshold = int(runs["d"].iloc[0]), float(runs["threshold"].iloc[0])
    lengths = np.geomspace(2, 1e9, 7)
    tables = [separation.retrieval_table(N=N, q=1, d=d, target=threshold) for N in lengths]
    for model, claim in (
        ("transformer", "enough for a norm-bounded Transformer"),
        ("ffn", "needed by an FFN (Theorem 9)"),
    ):
        counts = [next(row["samples"] for row in table.rows if row["model"] == model) for table in tables]
        label, colour = _MODELS[model]
        ax.plot(lengths, np.array(counts, float), color=colour, linewidth=1.5, label=claim)
        own = runs[runs["model"] == model]
        marks.measured(
            ax, own, x="N", y="samples", label=f"{label}, measured", colour=colour, reached="reached"
        )
    title = f"The explicit bounds: {TASK_NAMES[task]}, to risk {threshold:g}"
    marks.finish(ax, xlabel="prompt length N", ylabel="prompts", title=title, legend="below")
