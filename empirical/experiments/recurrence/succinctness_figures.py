"""The figures of ``succinctness`` and ``state-bottleneck``."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from pandas import DataFrame

from bounds import separation
from empirical.experiments.runner.definition import Summary
from empirical.figures import marks
from empirical.figures.style import COLOURS, new_figure

FLOORS = {"copy": separation.copy_error, "lookup": separation.lookup_error}
_LONGEST_DRAWN_AUTOMATON = 5
"""Past this block length the automaton's bound would flatten every other curve."""


def draw_sizes(table: DataFrame, settings: Any, summary: Summary) -> Figure:
    """Automaton states, and RNN bits, beside the Transformer's weights."""
    figure, (left, right) = new_figure(columns=2, panel=(4.6, 4.2))
    panels = [
        (
            left,
            min(table["block_bits"].max(), _LONGEST_DRAWN_AUTOMATON),
            "Against an automaton",
            "states, or weights",
            (separation.nodup_states, "any automaton: at least $2^{2^k}$ states"),
            {
                "states": "minimal automaton, computed",
                "fooling_pairs": "fooling pairs, run through the weights",
            },
        ),
        (
            right,
            table["block_bits"].max(),
            "Against an RNN or a formula",
            "bits, subformulas, or weights",
            (separation.nodup_state_bits, "RNN bits and LTL subformulas: at least $2^k$"),
            {"state_bits": "RNN bits that the minimal automaton needs"},
        ),
    ]
    for ax, longest, title, ylabel, (bound, claim), columns in panels:
        rows, lengths = table[table["block_bits"] <= longest], np.arange(1, longest + 1)
        marks.theory(ax, bound, x="block_bits", values=lengths, label=claim, colour=COLOURS[1])
        for (column, label), colour in zip(columns.items(), COLOURS[1:], strict=False):
            if column in rows:
                marks.measured(ax, rows, x="block_bits", y=column, label=label, colour=colour)
        formula = "Transformer: $2k^2 + 18k + 27$ non-zero weights"
        marks.theory(
            ax, separation.nodup_weights, x="block_bits", values=lengths, label=formula, colour=COLOURS[0]
        )
        marks.measured(ax, rows, x="block_bits", y="weights", label="weights, counted")
        marks.finish(
            ax, xlabel="block length $k$", ylabel=ylabel, title=title, xscale="linear", legend="below"
        )
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def draw_ceilings(table: DataFrame, settings: Any, summary: Summary) -> Figure:
    """Accuracy against bits of state, under one minus each task's floor on the error."""
    figure, axes = new_figure(columns=2)
    N = table["N"].iloc[0]
    bits = np.arange(table["state_bits"].min(), N + 1)
    panels = {
        "copy": (f"Copying all {N} bits", "strings recalled exactly", "log"),
        "lookup": (f"Looking up one of {N} bits", "bits recalled", "linear"),
    }
    models = {"rnn": ("tanh RNN", -0.15, COLOURS[1]), "ssm": ("diagonal state-space model", 0.15, COLOURS[2])}
    for ax, (task, (title, counted, scale)) in zip(axes, panels.items(), strict=True):
        ceiling = 1 - FLOORS[task](N=N, alphabet_size=2, state_bits=bits).value
        # Level steps, so that a point moved sideways for legibility does not seem to cross its ceiling.
        edges, claim = np.append(bits, N + 1) - 0.5, f"ceiling: 1 − {FLOORS[task].name}"
        ax.stairs(ceiling, edges, baseline=None, color=COLOURS[-1], linewidth=1.5, label=claim)
        for model, (label, shift, colour) in models.items():
            rows = table[table["model"] == model]
            apart = rows.assign(state_bits=rows["state_bits"] + shift)
            marks.measured(ax, apart, x="state_bits", y=f"{task}_accuracy", label=label, colour=colour)
        marks.finish(
            ax,
            xlabel="bits of state",
            ylabel=f"fraction of {counted}",
            title=title,
            xscale="linear",
            yscale=scale,
            xticks=bits,
        )
    return figure
