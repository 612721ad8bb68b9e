"""Whether it is the head dimension that limits the errors, and not training, feed-forward width or data.

Each check has one yardstick: what the last doubling of m_h gained, as near as the widths allow. That needs
no fitted curve, and noise in the labels cancels from it.
"""

import math
from collections.abc import Iterator, Sequence

from pandas import DataFrame

SWEEP = "sweep"
MORE_STEPS = "twice the steps"
WIDER_FF = "twice m_FF"
RETRY = "cut from the widest"

HELD_OUT, TRAIN = "held-out", "train"
OVERFIT = "limited by the data"
UNDERTRAINED = "limited by training"

LARGEST_SHARE = 0.5
"""Anything else that is worth more than this share of the yardstick is a limit too."""

_HARMLESS_RISE = 0.05
"""Past the target's rank the curve is flat, and by chance rises by up to this share of its whole range."""

Problem = tuple[str, str]

_REMEDIES = {
    MORE_STEPS: (UNDERTRAINED, "train for longer"),
    WIDER_FF: ("limited by the feed-forward width", "raise m_FF"),
}


def error_column(table: DataFrame, measure: str) -> str:
    loss = "mse" if "mse" in table else "cross_entropy"
    return f"train_{loss}" if measure == TRAIN else loss


def half_of_widest(widths: Sequence[int]) -> int:
    """Of widths in rising order, the one nearest to half of the last."""
    return min(widths[:-1], key=lambda width: abs(math.log(2 * width / widths[-1])))


def problems(table: DataFrame, measure: str) -> Iterator[Problem]:
    """The short name and the full reason of each failed check. The rank is blamed only if all others pass."""
    measured, held_out, train = (error_column(table, kind) for kind in (measure, HELD_OUT, TRAIN))
    diverged = int(table[measured].isna().sum())
    if diverged:
        yield "diverged", f"{diverged} of {len(table)} runs diverged; lower the rate"
    finished = table.dropna(subset=measured)
    sweep = finished[finished["run"] == SWEEP].groupby("m_h")
    errors, gaps = sweep[measured].mean(), sweep[held_out].mean() - sweep[train].mean()
    if len(errors) < 2:
        return
    widest, half = errors.index[-1], half_of_widest(errors.index.tolist())
    gain = errors[half] - errors[widest]
    step = f"going from m_h = {half} to {widest}"
    effect = f"{'lowers' if gain > 0 else 'raises'} the error by {abs(gain):.2g}"

    found = {}
    for control, (name, remedy) in _REMEDIES.items():
        other_gain = errors[widest] - finished.loc[finished["run"] == control, measured].mean()
        if other_gain > LARGEST_SHARE * abs(gain):
            found[name] = f"{step} {effect}, and {control} lowers it by {other_gain:.2g}; {remedy}"
        elif other_gain < -gain < 0:
            found["control failed"] = (
                f"{control} does worse than m_h = {half}, so it checks nothing; lower the rate"
            )
    # Two finite samples differ by chance too, but by much the same factor at both widths.
    growth = gaps[widest] - gaps[half]
    if growth > LARGEST_SHARE * abs(gain):
        found[OVERFIT] = (
            f"{step} {effect}, and widens the gap between training and held-out error by {growth:.2g}; "
            "use more sequences or smaller m_h"
        )
    if errors[widest] - errors.min() > _HARMLESS_RISE * (errors.max() - errors.min()):
        found["error rises with m_h"] = (
            f"m_h = {widest} does worse than m_h = {errors.idxmin()}, although it can express all the same "
            "functions; the cause is training, the data or chance"
        )
    if gain <= 0 and not found:
        found["not limited by m_h"] = f"{step} does not lower the error; the target's rank may be reached"
    yield from found.items()
