"""The figure of an estimate of α from a data set."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from pandas import DataFrame

from empirical.estimation.alpha.controls import SWEEP
from empirical.figures import marks, style
from empirical.fitting import Fit

WIDTH = r"head dimension $m_h$"
ERROR = "held-out MSE"
ERROR_NAMES = {
    "train_mse": "training MSE",
    "mse": ERROR,
    "train_cross_entropy": "training cross-entropy",
    "cross_entropy": "held-out cross-entropy",
}

_TITLE_COLUMNS = 40
_LEAST_SPAN = 1.05


def draw_estimate(
    ax: Axes | None, runs: DataFrame, curve: DataFrame, fit: Fit | None, *, y: str, title: str
) -> Axes:
    """The controls are drawn just right of the widest model, which they would otherwise hide."""
    sweep, controls = runs[runs["run"] == SWEEP], runs[runs["run"] != SWEEP]
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=style.PANEL_INCHES, layout="constrained")[1]
    marks.measured(ax, sweep, x="m_h", y=y, label="trained (seeds put on one floor)")
    if curve["predicted"].notna().any():
        label = "predicted from the widest model"
        ax.plot(curve["m_h"], curve["predicted"], ":", color="black", linewidth=1.5, label=label)
    if fit:
        widths = np.geomspace(sweep["m_h"].min(), sweep["m_h"].max())
        ax.plot(widths, fit.predict(widths), color=style.COLOURS[0], linewidth=1.2, label="fit")
    for index, (name, own) in enumerate(controls.groupby("run", sort=False), 1):
        beside = own.assign(m_h=own["m_h"] * 1.1**index)
        label = f"$m_h$ = {own['m_h'].max()} with {name}"
        marks.measured(ax, beside, x="m_h", y=y, label=label, colour=style.COLOURS[index])
    title = "\n".join(textwrap.fill(line, _TITLE_COLUMNS) for line in title.splitlines())
    # Above a high floor, as on real data, the whole fall is a small part of the error.
    scale = "log" if sweep[y].max() > 2 * sweep[y].min() else "linear"
    marks.finish(ax, xlabel=WIDTH, ylabel=ERROR_NAMES[y], title=title, xticks=sweep["m_h"], yscale=scale)
    low, high = ax.get_ylim()
    if 0 < high < _LEAST_SPAN * low:  # a flat curve should look flat
        ax.set_ylim(low / _LEAST_SPAN**0.5, high * _LEAST_SPAN**0.5)
    return ax
