"""The verdict: each way in which a fitted exponent can mislead, with its reason in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from empirical.fitting.bent_forms import BrokenCurve
from empirical.fitting.data.sample import Sample, Solution
from empirical.fitting.forms import Curve, ProductCurve
from empirical.fitting.shape_tests import Problem, p_value, wrong_shape
from empirical.fitting.uncertainty import LARGEST_RELATIVE_ERROR, Uncertainty

_SWAMPED = "floor swamps the signal"
_BREAK_MARGIN = 1.5
_LEAST_BREAK = 0.1
_POD_LARGEST_MISFIT = 0.10
_POD_LARGEST_FLOOR = 0.60
_POD_EXACT_MISFIT = 0.002


def too_few_sizes(curve: Curve, sample: Sample, names: Sequence[str]) -> Problem | None:
    """A fit needs one more size than it has parameters, and a further size or repeats to measure noise."""
    measured = sample.sizes[sample.measured]
    needed = curve.free_count + (1 if sample.reached.sum() >= 2 * len(measured) else 2)
    if len(measured) < needed:
        return "too few sizes", f"{len(measured)} measured, where {curve.free_count} parameters need {needed}"
    least = 2 if isinstance(curve, ProductCurve) else 3
    for name, column in zip(names, measured.T, strict=True):
        count = len(np.unique(column))
        if count < least:
            return "too few sizes", f"{name!r} takes only {count} value(s), where its exponent needs {least}"
    return None


@dataclass(frozen=True)
class Checks:
    """The checks of one fit. ``problems`` runs them all."""

    curve: Curve
    solution: Solution
    plain: Solution
    """The fit without Huber's loss, which would pass off a break as a few outliers."""
    uncertainty: Uncertainty
    names: Sequence[str]
    may_grow: bool

    def problems(self) -> Iterator[Problem]:
        if problem := self._doubtful_break():
            yield problem
        if problem := self._weak_signal():
            yield problem
        if problem := wrong_shape(self.curve, self.plain, self.names):
            yield problem
        if self.curve.pod:
            yield from self._pod_guards()
        elif problem := self._ignored_sizes():
            yield problem
        reached = self.solution.sample.reached
        if reached.mean() < 0.5:
            yield "mostly lower limits", f"only {reached.sum()} of {len(reached)} runs reached their target"
        if not self.solution.converged:
            yield "not converged", "the reweighted fit was still moving when it was stopped"

    def _doubtful_break(self) -> Problem | None:
        if not isinstance(self.curve, BrokenCurve):
            return None
        after, before, knot = self.solution.parameters[:3]
        # The knot is put where the slopes differ most, so noise alone passes an ordinary 95% interval.
        change, place = self.uncertainty.half_widths(np.array([[1.0, -1, 0, 0, 0], [0, 0, 1, 0, 0]]))
        if abs(after - before) <= max(_BREAK_MARGIN * change, _LEAST_BREAK * abs(after)):
            return "no break", "the two slopes cannot be told apart"
        # Any break between the last two sizes fits as well as one at the earlier, with another slope.
        if np.abs(knot - np.array(self.curve.knot_range)).min() <= _BREAK_MARGIN * place:
            return "break at the edge", "there may be only one size beyond it; widen the range of sizes"
        return None

    def _weak_signal(self) -> Problem | None:
        curve, parameters = self.curve, self.solution.parameters
        if not self.uncertainty.sources and self.solution.sample.measured.sum() <= curve.free_count:
            return None
        levels = self.solution.sample.cells.targets
        if np.ptp(levels) <= 1e-12 * max(np.abs(levels).max(), 1):
            return "no decay", "the values are the same at every size"
        count = curve.decay_count
        gradients = np.eye(len(parameters))[:count]
        errors = self.uncertainty.standard_errors(gradients)
        relative = errors / curve.exponent_scale(parameters)
        decays = parameters[:count]
        if curve.pod and decays[0] <= curve.decay_range[0]:
            return "no decay", "the error falls more slowly than any α above 1/2 allows"
        if not self.may_grow and decays.min() <= 0:
            name = self.names[int(decays.argmin())]
            trend = "fall" if curve.mirror is None else "rise to a ceiling"
            return "no decay", f"the curve does not {trend} with {name!r}"
        spans_zero = self.uncertainty.half_widths(gradients) >= curve.exponent_scale(parameters)
        if relative.max() <= LARGEST_RELATIVE_ERROR and not spans_zero.any():
            return None
        if not self._has_trend():
            return "no decay", "the change across the sizes cannot be told from noise"
        if relative.max() <= LARGEST_RELATIVE_ERROR:
            return "imprecise", "so few seeds or sizes leave the interval very wide; add one more"
        if curve.mirror is not None and curve.fits_floor:
            return "imprecise", "the data do not fix the ceiling; give it as the floor, or add larger sizes"
        share = self._floor_share()
        if share > 0.5:
            return _SWAMPED, (
                f"it is {min(share, 1):.0%} of the curve at the largest size, with too little above it; "
                "add smaller sizes or more seeds, or give the floor if it is known"
            )
        return "imprecise", (
            f"the standard error is over {LARGEST_RELATIVE_ERROR:.0%} of the estimate; "
            "add seeds or widen the range of sizes"
        )

    def _has_trend(self) -> bool:
        """Whether the curve explains the rows better than a constant does."""
        sample = self.solution.sample
        level = np.average(sample.targets, weights=sample.weights)
        flat = float(sample.weights @ (sample.targets - level) ** 2)
        left = float(np.sum(sample.residuals(self.curve, self.solution.parameters) ** 2))
        degrees = int(sample.reached.sum()) - self.curve.free_count
        return p_value(flat - left, left, degrees, self.curve.free_count - 1) < 0.05

    def _floor_share(self) -> float:
        parameters = self.solution.parameters
        above = self.curve.terms(parameters, self.solution.sample.sizes).sum(1).min()
        return float(abs(parameters[-1]) / max(abs(parameters[-1] + above), 1e-300))

    def _ignored_sizes(self) -> Problem | None:
        """Flag a curve that misses many sizes by a factor of 2, which raw and relative residuals allow."""
        cells = self.solution.sample.cells.only(self.solution.sample.measured)
        if cells.log or cells.targets.min() <= 0:
            return None
        ratios = self.curve.values(self.solution.parameters, cells.sizes) / self.curve.unit / cells.targets
        missed = int(np.sum((ratios < 0.5) | (ratios > 2)))
        if 4 * missed < len(cells):
            return None
        return (
            "poor fit",
            f"the curve misses {missed} of {len(cells)} sizes by a factor of 2; try log residuals",
        )

    def _pod_guards(self) -> Iterator[Problem]:
        """Signs that something other than the head dimension limits the error."""
        cells = self.solution.sample.cells.only(self.solution.sample.measured)
        levels = np.exp(cells.targets) if cells.log else cells.targets
        fitted = self.curve.values(self.solution.parameters, cells.sizes) / self.curve.unit
        misfit = np.abs(np.abs(fitted / levels) ** (1 / self.curve.power) - 1)
        if misfit.max() > _POD_LARGEST_MISFIT:
            size = cells.sizes[misfit.argmax(), 0]
            yield "poor fit", f"the curve misses the squared error by {misfit.max():.0%} at size {size:g}"
        share = self._floor_share()
        if self.curve.fits_floor and share > _POD_LARGEST_FLOOR and misfit.max() > _POD_EXACT_MISFIT:
            if self.solution.parameters[-1] > 0:
                reason = f"it is {share:.0%} of the squared error at the largest size"
                yield _SWAMPED, f"{reason}, so training or the feed-forward width may be the limit"
            else:
                yield (
                    "spectrum ends",
                    "the error falls faster than an endless spectrum allows; give target_rank",
                )
