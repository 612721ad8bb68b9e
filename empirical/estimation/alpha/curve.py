"""From a table of runs to one curve: retries put in, seeds put on one floor, and the prediction beside it."""

import math

import numpy as np
from pandas import DataFrame
from scipy.special import fdtri, stdtrit

from empirical.estimation.alpha.controls import HELD_OUT, RETRY, SWEEP, TRAIN, error_column
from empirical.fitting import Fit

_FLAT_SHARE_OF_FALL = 0.01
_FLAT_SHARE_OF_ERROR = 0.05
_NO_FALL = 1e-4


def with_retries(table: DataFrame, measure: str) -> tuple[DataFrame, list[str]]:
    """The table with each retry that helped in place of its first try, and a note on each.

    A retry has had more training than the sweep. What that gains the uncut model is added back to its error.
    """
    columns = [error_column(table, kind) for kind in (TRAIN, HELD_OUT)]
    y = error_column(table, measure)
    kept, notes = table[table["run"] != RETRY].copy(), []
    for seed, rows in table[table["run"] == RETRY].groupby("seed"):
        retried = rows.set_index("m_h")[columns]
        firsts = kept[(kept["run"] == SWEEP) & (kept["seed"] == seed)]
        widest = retried.index.max()
        further_gain = firsts.set_index("m_h").loc[widest, columns] - retried.loc[widest]
        for m_h, errors in (retried.drop(widest) + further_gain.astype(float).clip(lower=0)).iterrows():
            [row] = firsts.index[firsts["m_h"] == m_h]
            if errors[y] < kept.loc[row, y]:
                notes.append(
                    f"m_h = {m_h} of seed {seed} lost to a narrower head, with {kept.loc[row, y]:.3g}; "
                    f"it counts as {errors[y]:.3g}, from the widest model cut down and refitted"
                )
                kept.loc[row, columns] = errors
    return kept, notes


def on_one_floor(table: DataFrame, y: str) -> DataFrame:
    """Take off each seed's own floor, less their mean. A seed shifts its whole curve, which is no noise in α.

    The widths are weighted as the fit weighs them, by relative error. So where errors span decades, the
    smallest ones set the floor.
    """
    sweep = table[table["run"] == SWEEP]
    means = sweep.groupby("m_h")[y].transform("mean")
    weights = (means.min() / means) ** 2
    shifts = (weights * (sweep[y] - means)).groupby(sweep["seed"]).sum() / weights.groupby(
        sweep["seed"]
    ).sum()
    shifted = table.assign(**{y: table[y] - table["seed"].map(shifts).fillna(0)})
    return shifted if (shifted.loc[sweep.index, y] > 0).all() else table


def half_width_from_seeds(fitted: Fit, sweep: DataFrame, y: str) -> float:
    """Of α's 95% interval, where the seeds' noise explains all the misfit. Otherwise infinite.

    The fitter judges the noise by a few means, and so has very few degrees of freedom. With a floor for
    each seed, every row's residual measures it.
    """
    logs = np.log(sweep[y])
    means = logs.groupby(sweep["m_h"]).transform("mean")
    widths, seeds = sweep["m_h"].nunique(), sweep["seed"].nunique()
    noise_degrees = len(sweep) - widths - (seeds - 1)
    misfit_degrees = widths - (2 if fitted.floor_interval is None else 3)
    curve = fitted.predict(sweep["m_h"])
    if min(noise_degrees, misfit_degrees) < 1 or not (curve > 0).all():
        return math.inf
    noise, misfit = float(((logs - means) ** 2).sum()), float(((means - np.log(curve)) ** 2).sum())
    if not 0 < misfit / misfit_degrees < fdtri(misfit_degrees, noise_degrees, 0.95) * noise / noise_degrees:
        return math.inf
    degrees = noise_degrees + misfit_degrees
    # The fitter's standard error is that of 2α − 1, at the scatter of the means alone.
    error = fitted.standard_error / 2 * math.sqrt((noise + misfit) / degrees / (misfit / misfit_degrees))
    return float(stdtrit(degrees, 0.975) * error)


def mean_extra_losses(table: DataFrame) -> np.ndarray:
    """What each of m_h = 1, 2, ... is predicted to add to the widest models' error. It may be empty."""
    found = table["extra_losses"].dropna().tolist() if "extra_losses" in table else []
    return np.mean(found, axis=0) if found else np.zeros(0)


def curve_of(sweep: DataFrame, y: str, extra_losses: np.ndarray) -> DataFrame:
    """``ratio`` compares what lies above the widest model, so that a high floor cannot flatter it."""
    measured = sweep.groupby("m_h")[y].mean()
    widest = measured.get(len(extra_losses), np.nan)
    extra = extra_losses[measured.index - 1] if len(extra_losses) else np.full(len(measured), np.nan)
    ratio = (measured - widest) / np.where(extra > 0, extra, np.nan)
    return DataFrame({"measured": measured, "predicted": widest + extra, "ratio": ratio}).reset_index()


def modes_learnt(extra_losses: np.ndarray, widest_error: float) -> int | None:
    """The head dimension from which the prediction is flat, if that is at most half of the widest."""
    if not len(extra_losses):
        return None
    is_flat = extra_losses <= _FLAT_SHARE_OF_ERROR * widest_error
    # A high floor makes any curve look flat. With one mode, though, there is no fall to compare with.
    is_flat &= extra_losses <= max(_FLAT_SHARE_OF_FALL * extra_losses[0], _NO_FALL * widest_error)
    modes = int(is_flat.argmax()) + 1
    return modes if is_flat.any() and 2 * modes <= len(extra_losses) else None
