"""The verdict: each way in which a fitted exponent can mislead, with its reason in words."""

from collections.abc import Iterator, Sequence

import numpy as np

from empirical.fitting.shape_tests import Problem, wrong_shape
from empirical.fitting.solution import Solution
from empirical.fitting.uncertainty import LARGEST_RELATIVE_ERROR, p_value

_SWAMPED = "floor swamps the signal"
_BREAK_MARGIN = 1.5
_LEAST_BREAK = 0.1
_POD_LARGEST_MISFIT = 0.10
_POD_LARGEST_FLOOR = 0.60
_POD_EXACT_MISFIT = 0.002


def problems(solution: Solution, names: Sequence[str]) -> Iterator[Problem | None]:
    """What each check finds, if anything."""
    form, reached = solution.curve.options.form, solution.sample.reached
    if form == "broken":
        yield _doubtful_break(solution)
    yield _weak_signal(solution, names)
    # Huber's loss would pass off a break as a few outliers.
    yield wrong_shape(solution.plain or solution, names)
    yield from _pod_guards(solution) if form == "pod" else [_ignored_sizes(solution)]
    if reached.mean() < 0.5:
        yield "mostly lower limits", f"only {reached.sum()} of {len(reached)} runs reached their target"
    if not solution.converged:
        yield "not converged", "the reweighted fit was still moving when it was stopped"


def too_few_sizes(solution: Solution, names: Sequence[str]) -> Problem | None:
    """A fit needs one more size than it has parameters, and a further size or repeats to measure noise."""
    curve, sample = solution.curve, solution.sample
    measured = sample.sizes[sample.measured]
    needed = curve.free_count + (1 if sample.reached.sum() >= 2 * len(measured) else 2)
    if len(measured) < needed:
        return "too few sizes", f"{len(measured)} measured, where {curve.free_count} parameters need {needed}"
    least = 2 if curve.options.form == "product" else 3
    for name, column in zip(names, measured.T, strict=True):
        count = len(np.unique(column))
        if count < least:
            return "too few sizes", f"{name!r} takes only {count} value(s), where its exponent needs {least}"
    return None


def _doubtful_break(solution: Solution) -> Problem | None:
    after, before, knot = solution.parameters[:3]
    # The knot is put where the slopes differ most, so noise alone passes an ordinary 95% interval.
    change, place = solution.uncertainty.half_widths(np.array([[1.0, -1, 0, 0, 0], [0, 0, 1, 0, 0]]))
    if abs(after - before) <= max(_BREAK_MARGIN * change, _LEAST_BREAK * abs(after)):
        return "no break", "the two slopes cannot be told apart"
    # Any break between the last two sizes fits as well as one at the earlier, with another slope.
    if np.abs(knot - solution.curve.shape_range[:, 2]).min() <= _BREAK_MARGIN * place:
        return "break at the edge", "there may be only one size beyond it; widen the range of sizes"
    return None


def _weak_signal(solution: Solution, names: Sequence[str]) -> Problem | None:
    curve, parameters, uncertainty = solution.curve, solution.parameters, solution.uncertainty
    if not uncertainty.sources and solution.sample.measured.sum() <= curve.free_count:
        return None
    levels, decays = solution.sample.cells.targets, parameters[: curve.decay_count]
    if np.ptp(levels) <= 1e-12 * max(np.abs(levels).max(), 1):
        return "no decay", "the values are the same at every size"
    if curve.pod and decays[0] <= curve.shape_range[0, 0]:
        return "no decay", "the error falls more slowly than any α above 1/2 allows"
    if curve.options.form not in ("power", "broken", "product") and decays.min() <= 0:
        trend = "fall" if curve.mirror is None else "rise to a ceiling"
        return "no decay", f"the curve does not {trend} with {names[int(decays.argmin())]!r}"
    gradients, scales = np.eye(len(decays), len(parameters)), curve.exponent_scale(parameters)
    is_precise = np.max(uncertainty.standard_errors(gradients) / scales) <= LARGEST_RELATIVE_ERROR
    if is_precise and (uncertainty.half_widths(gradients) < scales).all():
        return None
    if not _has_trend(solution):
        return "no decay", "the change across the sizes cannot be told from noise"
    if is_precise:
        return "imprecise", "so few seeds or sizes leave the interval very wide; add one more"
    if curve.mirror is not None and curve.fits_floor:
        return "imprecise", "the data do not fix the ceiling; give it as the floor, or add larger sizes"
    share = _floor_share(solution)
    if share > 0.5:
        reason = f"it is {min(share, 1):.0%} of the curve at the largest size, with too little above it"
        return _SWAMPED, f"{reason}; add smaller sizes or more seeds, or give the floor if it is known"
    reason = f"the standard error is over {LARGEST_RELATIVE_ERROR:.0%} of the estimate"
    return "imprecise", f"{reason}; add seeds or widen the range of sizes"


def _has_trend(solution: Solution) -> bool:
    """Whether the curve explains the rows better than a constant does."""
    sample, count = solution.sample, solution.curve.free_count
    left = float(np.sum(sample.residuals(solution.curve, solution.parameters) ** 2))
    return p_value(sample.variation() - left, left, int(sample.reached.sum()) - count, count - 1) < 0.05


def _floor_share(solution: Solution) -> float:
    lowest = solution.curve.total(solution.parameters, solution.sample.sizes)[0].min()
    return float(abs(solution.parameters[-1]) / max(abs(lowest), 1e-300))


def _ignored_sizes(solution: Solution) -> Problem | None:
    """Flag a curve that misses many sizes by a factor of 2, which raw and relative residuals allow."""
    cells = solution.sample.cells.only(solution.sample.measured)
    if solution.curve.log or cells.targets.min() <= 0:
        return None
    ratios = solution.curve.total(solution.parameters, cells.sizes)[0] / cells.targets
    missed = int(np.sum((ratios < 0.5) | (ratios > 2)))
    if 4 * missed < len(ratios):
        return None
    return "poor fit", f"the curve misses {missed} of {len(ratios)} sizes by a factor of 2; try log residuals"


def _pod_guards(solution: Solution) -> Iterator[Problem]:
    """Signs that something other than the head dimension limits the error."""
    curve, cells = solution.curve, solution.sample.cells.only(solution.sample.measured)
    squared = np.abs(np.exp(cells.targets) if curve.log else cells.targets) ** (1 / curve.power)
    misfit = np.abs(np.abs(curve.total(solution.parameters, cells.sizes)[0]) / squared - 1)
    if misfit.max() > _POD_LARGEST_MISFIT:
        size = cells.sizes[misfit.argmax(), 0]
        yield "poor fit", f"the curve misses the squared error by {misfit.max():.0%} at size {size:g}"
    share = _floor_share(solution)
    if curve.fits_floor and share > _POD_LARGEST_FLOOR and misfit.max() > _POD_EXACT_MISFIT:
        if solution.parameters[-1] > 0:
            reason = f"it is {share:.0%} of the squared error at the largest size"
            yield _SWAMPED, f"{reason}, so training or the feed-forward width may be the limit"
        else:
            yield "spectrum ends", "the error falls faster than an endless spectrum allows; give target_rank"
