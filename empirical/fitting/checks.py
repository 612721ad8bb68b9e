"""The verdict: each way in which a fitted exponent can mislead, with its reason in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from empirical.fitting.forms import Curve
from empirical.fitting.sample import Sample, Solution
from empirical.fitting.solver import solve
from empirical.fitting.uncertainty import LARGEST_RELATIVE_ERROR, Uncertainty, exponent_scale

# Real curves are never exact, so a departure must be both significant and large enough to matter.
_SIGNIFICANCE = 0.02
_LARGEST_SLOPE_CHANGE = 0.2
_LARGEST_DRIFT = 0.15
_NEGLIGIBLE_MISFIT = 1e-3
_MAX_KNOTS = 15

_POD_LARGEST_MISFIT = 0.10
_POD_LARGEST_FLOOR = 0.60
_POD_EXACT_MISFIT = 0.002

Problem = tuple[str, str]
"""A short flag that programs can test, and the reason for people."""


def too_few_sizes(curve: Curve, sample: Sample, names: Sequence[str]) -> Problem | None:
    """One spare size lets the form be wrong, and a second or repeated runs show the noise."""
    measured = sample.sizes[sample.measured]
    needed = curve.free_count + (1 if sample.reached.sum() >= 2 * len(measured) else 2)
    if len(measured) < needed:
        return "too few sizes", f"{len(measured)} measured, where {curve.free_count} parameters need {needed}"
    for name, column in zip(names, measured.T, strict=True):
        if (count := len(np.unique(column))) < 3:
            return "too few sizes", f"{name!r} takes only {count} value(s), where its term needs 3"
    return None


@dataclass(frozen=True)
class Checks:
    """Everything that the checks look at."""

    curve: Curve
    solution: Solution
    plain: Solution
    """The fit without Huber's loss, which would pass off a break as a few outliers."""
    uncertainty: Uncertainty
    names: Sequence[str]
    may_grow: bool

    def problems(self) -> Iterator[Problem]:
        if problem := self._weak_signal():
            yield problem
        if problem := self._wrong_shape():
            yield problem
        if self.curve.pod:
            yield from self._pod_guards()
        reached = self.solution.sample.reached
        if reached.mean() < 0.5:
            yield "mostly lower limits", f"only {reached.sum()} of {len(reached)} runs reached their target"
        if not self.solution.converged:
            yield "not converged", "the reweighted fit was still moving when it was stopped"

    def _weak_signal(self) -> Problem | None:
        curve, parameters = self.curve, self.solution.parameters
        if not self.uncertainty.sources and self.solution.sample.measured.sum() <= curve.free_count:
            return None
        count = curve.decay_count
        gradients = np.eye(len(parameters))[:count]
        errors = self.uncertainty.standard_errors(gradients)
        relative = errors / exponent_scale(curve, parameters)
        decays = parameters[:count]
        if curve.pod and decays[0] <= curve.decay_range[0]:
            return "no decay", "the error falls more slowly than any α above 1/2 allows"
        if not self.may_grow and decays.min() <= 0:
            name = self.names[int(decays.argmin())]
            return "no decay", f"the curve does not fall with {name!r}; the form 'power' fits one that grows"
        spans_zero = self.uncertainty.half_widths(gradients) >= exponent_scale(curve, parameters)
        if relative.max() <= LARGEST_RELATIVE_ERROR and not spans_zero.any():
            return None
        if not self._has_trend():
            return "no decay", "the change across the sizes cannot be told from noise"
        share = self._floor_share()
        if share > 0.5:
            return "floor swamps the signal", (
                f"it is {min(share, 1):.0%} of the curve at the largest size, and too little is left above it; "
                "add smaller sizes or more seeds, or give the floor if it is known"
            )
        if relative.max() <= LARGEST_RELATIVE_ERROR:
            return "imprecise", "so few seeds or sizes leave the interval very wide; add one more"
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
        return flat > 1e-20 and _p_value(flat - left, left, degrees, self.curve.free_count - 1) < 0.05

    def _floor_share(self) -> float:
        parameters = self.solution.parameters
        above = self.curve.terms(parameters, self.solution.sample.sizes).sum(1).min()
        return float(abs(parameters[-1]) / max(abs(parameters[-1] + above), 1e-300))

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
                yield (
                    "floor swamps the signal",
                    (
                        f"it is {share:.0%} of the squared error at the largest size, "
                        "so training or the feed-forward width may be the limit"
                    ),
                )
            else:
                yield (
                    "spectrum ends",
                    "the error falls faster than an endless spectrum allows; give target_rank",
                )

    def _wrong_shape(self) -> Problem | None:
        shape = _Shape.of(self.curve, self.plain)
        if shape is None:
            return None
        for column, name in enumerate(self.names):
            if problem := shape.break_in_slope(column, name) or shape.drift(column, name):
                return problem
        return None


@dataclass(frozen=True)
class _Shape:
    """Tests of the fitted form against forms with one more parameter."""

    curve: Curve
    solution: Solution
    residuals: np.ndarray
    basis: np.ndarray
    """Orthonormal directions in which the fit could already move."""
    by_amplitude: np.ndarray
    degrees: int
    within: float
    """The sum of squares among the rows of equal size."""

    @classmethod
    def of(cls, curve: Curve, solution: Solution) -> "_Shape | None":
        """None where there is nothing to test, or nothing to test it with."""
        sample, parameters = solution.sample, solution.parameters
        cells, roots = sample.cells, np.sqrt(sample.cells.weights)
        fitted, jacobian = curve.response(parameters, cells.sizes, log=cells.log)
        design, residuals = jacobian * roots[:, None], (cells.targets - fitted) * roots
        count = len(parameters) - (parameters[-1] in curve.floor_range)
        degrees = int(sample.measured.sum()) - count - 1
        variation = cells.weights @ (cells.targets - np.average(cells.targets, weights=cells.weights)) ** 2
        negligible = residuals @ residuals <= _NEGLIGIBLE_MISFIT**2 * variation + 1e-24
        if degrees < 0 or negligible or not np.isfinite(design).all():
            return None
        within = float(sample.weights @ (sample.targets - cells.targets[sample.cell]) ** 2)
        basis = np.linalg.qr(design[:, :count])[0]
        return cls(curve, solution, residuals, basis, design[:, curve.decay_count : -1], degrees, within)

    def break_in_slope(self, column: int, name: str) -> Problem | None:
        sample = self.solution.sample
        logs = np.log(sample.sizes[:, column] / self.curve.centres[column])
        distinct = np.unique(logs[sample.measured])
        if len(distinct) < 4:
            return None
        places = np.linspace(1, len(distinct) - 2, min(2 * len(distinct) - 5, _MAX_KNOTS))
        knots = np.interp(places, np.arange(len(distinct)), distinct)
        hinges = np.maximum(logs[:, None] - knots, 0)

        # The fitted term bends at a knot. To first order that is one more linear regressor.
        left, bends = _add_each(self.basis, self.residuals, hinges * self.by_amplitude[:, [column]])
        slope = np.abs(self.solution.parameters[min(column, self.curve.decay_count - 1)])
        left = np.where(np.abs(bends) > _LARGEST_SLOPE_CHANGE * slope, left, np.inf)
        if sample.sizes.shape[1] == 1 and (sample.log or sample.cells.targets.min() > 0):
            left = np.minimum(left, self._two_lines(logs, hinges))
        # Neighbouring knots give nearly the same test, so they count as about three.
        if not self._is_significant(float(left.min()), _SIGNIFICANCE / 3):
            return None
        size = np.exp(knots[left.argmin()]) * self.curve.centres[column]
        return "break in slope", f"the slope changes near {name!r} = {size:.3g}; fit each side on its own"

    def _two_lines(self, logs: np.ndarray, hinges: np.ndarray) -> np.ndarray:
        """Sums of squares of two lines that meet in the log-log plane: a floor can imitate those."""
        cells = self.solution.sample.cells
        roots = np.sqrt(cells.weights) * (1 if cells.log else cells.targets)
        heights = roots * (cells.targets if cells.log else np.log(cells.targets))
        basis, triangle = np.linalg.qr(np.column_stack([roots, roots * logs]))
        left, bends = _add_each(basis, heights, hinges * roots[:, None])
        slope = abs(basis[:, 1] @ heights / triangle[1, 1])
        return np.where(np.abs(bends) > _LARGEST_SLOPE_CHANGE * slope, left, np.inf)

    def drift(self, column: int, name: str) -> Problem | None:
        """Whether the exponent changes steadily, as judged by refitting the two ends of the range."""
        curve, sample = self.curve, self.solution.sample
        logs = np.log(sample.sizes[:, column] / curve.centres[column])
        left, _ = _add_each(self.basis, self.residuals, (logs**2 * self.by_amplitude[:, column])[:, None])
        if not self._is_significant(float(left[0]), _SIGNIFICANCE):
            return None
        order = np.flatnonzero(sample.measured)[np.argsort(logs[sample.measured], kind="stable")]
        inner = np.quantile(logs[order[[0, -1]]], [1 / 3, 2 / 3])
        counts = np.sum(logs[order] <= inner[1] + 1e-9), np.sum(logs[order] >= inner[0] - 1e-9)
        ends = order[: max(counts[0], curve.free_count)], order[-max(counts[1], curve.free_count) :]
        which = min(column, curve.decay_count - 1)
        small, large = (solve(curve, sample.cells.only(end), self.solution.parameters)[which] for end in ends)
        if abs(small - large) <= _LARGEST_DRIFT * exponent_scale(curve, self.solution.parameters)[which]:
            return None
        return "exponent moves with the range", (
            f"it is {curve.power * small:.3g} on the smaller values of {name!r} "
            f"and {curve.power * large:.3g} on the larger"
        )

    def _is_significant(self, left: float, level: float) -> bool:
        """An F test against the scatter left between sizes, and one that adds the scatter within them."""
        sample = self.solution.sample
        gain = float(self.residuals @ self.residuals) - left
        repeats = int(sample.reached.sum() - sample.measured.sum())
        alone = _p_value(gain, left, self.degrees)
        return min(alone, _p_value(gain, left + self.within, self.degrees + repeats)) < level


def _add_each(
    basis: np.ndarray, targets: np.ndarray, regressors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sum of squares left, and the coefficient, when each regressor in turn joins ``basis``."""
    targets = targets - basis @ (basis.T @ targets)
    regressors = regressors - basis @ (basis.T @ regressors)
    products = targets @ regressors
    coefficients = products / np.maximum(np.sum(regressors**2, axis=0), 1e-300)
    return np.maximum(targets @ targets - coefficients * products, 0), coefficients


def _p_value(gain: float, left: float, degrees: int, added: int = 1) -> float:
    if degrees < 1 or not gain > 0:
        return 1.0
    return float(fdtrc(added, degrees, gain / added / max(left / degrees, 1e-300)))
