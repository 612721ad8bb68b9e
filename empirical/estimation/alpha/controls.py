"""Whether it is the head dimension that limits the errors, and not training, feed-forward width or data.

Each check has one yardstick: what the last doubling of m_h gained, as near as the widths allow. That needs
no fitted curve, and noise in the labels cancels from it.
"""

import math
from collections.abc import Iterator

from pandas import DataFrame

SWEEP = "sweep"
MORE_STEPS = "twice the steps"
WIDER_FF = "twice m_FF"

HELD_OUT, TRAIN = "held-out", "train"
OVERFIT = "limited by the data"

LARGEST_SHARE = 0.5
"""Anything else that is worth more than this share of the yardstick is a limit too."""

Problem = tuple[str, str]

_REMEDIES = {
    MORE_STEPS: ("limited by training", "raise steps"),
    WIDER_FF: ("limited by the feed-forward width", "raise m_FF"),
}


def error_column(table: DataFrame, measure: str) -> str:
    loss = "mse" if "mse" in table else "cross_entropy"
    return f"train_{loss}" if measure == TRAIN else loss


def problems(table: DataFrame, measure: str) -> Iterator[Problem]:
    """The short name and the full reason of each failed check."""
    measured, held_out, train = (error_column(table, kind) for kind in (measure, HELD_OUT, TRAIN))
    if diverged := int(table[measured].isna().sum()):
        yield "diverged", f"{diverged} of {len(table)} runs diverged; lower the rate"
    finished = table.dropna(subset=measured)
    errors = finished[finished["run"] == SWEEP].groupby("m_h")[[held_out, train]].mean()
    if len(errors) < 2:
        return
    widest = errors.index[-1]
    half = min(errors.index[:-1], key=lambda width: abs(math.log(2 * width / widest)))
    error = errors.loc[widest, measured]
    gain = errors.loc[half, measured] - error
    step = f"going from m_h = {half} to {widest}"
    if gain <= 0:
        yield (
            "not limited by m_h",
            (f"{step} does not lower the error; the rank is reached, or something else is the limit"),
        )
        return
    for control, (name, remedy) in _REMEDIES.items():
        other_gain = error - finished.loc[finished["run"] == control, measured].mean()
        if other_gain > LARGEST_SHARE * gain:
            yield name, f"{control} lowers the error by {other_gain:.2g}, and {step} by {gain:.2g}; {remedy}"
        elif other_gain < -gain:
            yield (
                "control failed",
                f"{control} does worse than m_h = {half}, so it checks nothing; lower the rate",
            )
    # Two finite samples differ by chance too, but by much the same factor at both widths.
    gaps = errors[held_out] - errors[train]
    if (growth := gaps[widest] - gaps[half]) > LARGEST_SHARE * gain:
        yield (
            OVERFIT,
            (
                f"{step} widens the gap between training and held-out error by {growth:.2g}, "
                f"and lowers the error by {gain:.2g}; use more sequences or smaller m_h"
            ),
        )
