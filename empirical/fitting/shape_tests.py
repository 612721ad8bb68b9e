"""Whether the form has the wrong shape: a break in slope, or an exponent that moves with the range."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from empirical.fitting.data.sample import Sample, Solution, stretches
from empirical.fitting.forms import Curve
from empirical.fitting.solver import solve

# Real curves are never exact, so a departure must be both significant and large enough to matter.
_SIGNIFICANCE = 0.01
_LARGEST_SLOPE_CHANGE = 0.2
_LARGEST_DRIFT = 0.15
_NEGLIGIBLE_MISFIT = 1e-3
_KNOTS = 100
_MOST_SIZES_TESTED = 16

Problem = tuple[str, str]
"""A short flag that programs can test, and the reason for people."""


def wrong_shape(curve: Curve, solution: Solution, names: Sequence[str]) -> Problem | None:
    if len(names) == 1 and solution.sample.measured.sum() > _MOST_SIZES_TESTED:
        solution = _in_stretches(curve, solution)
    tests = _Tests.of(curve, solution)
    if tests is None:
        return None
    for column, name in enumerate(names):
        # Either fault can set off both tests. The rival form that fits better names it.
        if found := [one for one in (tests.break_in_slope(column, name), tests.drift(column, name)) if one]:
            return min(found)[1]
    return None


def _in_stretches(curve: Curve, solution: Solution) -> Solution:
    """A dense curve as a few points. Neighbouring steps err together, and would overstate the evidence."""
    cells = solution.sample.cells.only(solution.sample.measured)
    residuals = cells.targets - curve.response(solution.parameters, cells.sizes, log=cells.log)[0]
    logs = np.log(cells.sizes[:, 0])
    stretch = stretches(logs, _MOST_SIZES_TESTED)
    weights = np.bincount(stretch, cells.weights)
    sizes = np.exp(np.bincount(stretch, cells.weights * logs) / weights).clip(min=cells.sizes.min())[:, None]
    targets = curve.response(solution.parameters, sizes, log=cells.log)[0]
    targets = targets + np.bincount(stretch, cells.weights * residuals) / weights
    sample = Sample(sizes, np.arange(len(sizes)), targets, weights, np.ones(len(sizes), bool), cells.log)
    return Solution(solve(curve, sample.cells, solution.parameters), sample)


@dataclass(frozen=True)
class _Tests:
    """Tests of the fitted form against forms with one or two more parameters.

    A test that fails gives its rival's sum of squares with the problem.
    """

    curve: Curve
    solution: Solution
    residuals: np.ndarray
    basis: np.ndarray
    """Orthonormal directions in which the fit could already move."""
    by_amplitude: np.ndarray
    """For each column of sizes, the derivative of the fit by the log amplitude of the term that holds it."""
    within: float
    """The sum of squares among the rows of equal size."""

    @classmethod
    def of(cls, curve: Curve, solution: Solution) -> "_Tests | None":
        """None where there is nothing to test, or nothing to test it with."""
        sample, parameters = solution.sample, solution.parameters
        cells, roots = sample.cells, np.sqrt(sample.cells.weights)
        fitted, jacobian = curve.response(parameters, cells.sizes, log=cells.log)
        design, residuals = jacobian * roots[:, None], (cells.targets - fitted) * roots
        count = len(parameters) - (parameters[-1] in curve.floor_range)
        variation = cells.weights @ (cells.targets - np.average(cells.targets, weights=cells.weights)) ** 2
        negligible = residuals @ residuals <= _NEGLIGIBLE_MISFIT**2 * variation + 1e-24
        if sample.measured.sum() <= count or negligible or not np.isfinite(design).all():
            return None
        within = float(sample.weights @ (sample.targets - cells.targets[sample.cell]) ** 2)
        basis = np.linalg.qr(design[:, :count])[0]
        by_amplitude = np.broadcast_to(design[:, curve.shape_count : -1], cells.sizes.shape)
        return cls(curve, solution, residuals, basis, by_amplitude, within)

    def break_in_slope(self, column: int, name: str) -> tuple[float, Problem] | None:
        sample = self.solution.sample
        logs = np.log(sample.sizes[:, column] / self.curve.centres[column])
        distinct = np.unique(logs[sample.measured])
        if len(distinct) < 4:
            return None
        knots = np.linspace(distinct[1], distinct[-2], _KNOTS)
        hinges = np.maximum(logs[:, None] - knots, 0)

        # The fitted term bends at a knot. To first order the bend is one more linear regressor.
        left, bends = _add_each(self.basis, self.residuals, hinges * self.by_amplitude[:, [column]])
        scale = self.curve.exponent_scale(self.solution.parameters)[min(column, self.curve.decay_count - 1)]
        rivals = [
            (np.where(np.abs(bends) > _LARGEST_SLOPE_CHANGE * scale, left, np.inf), self.basis.shape[1] + 2)
        ]
        positive = sample.log or sample.cells.targets.min() > 0
        if positive and sample.sizes.shape[1] == 1 and self.curve.fits_floor and not self.curve.pod:
            rivals.insert(0, (self._two_lines(logs, hinges), 4))
        for left, parameter_count in rivals:
            if self._is_beaten(float(left.min()), parameter_count):
                size = np.exp(knots[left.argmin()]) * self.curve.centres[column]
                reason = f"the slope changes near {name!r} = {size:.3g}; fit each side on its own"
                return float(left.min()), ("break in slope", reason)
        return None

    def _two_lines(self, logs: np.ndarray, hinges: np.ndarray) -> np.ndarray:
        """Sums of squares of two lines that meet in the log-log plane: a floor can imitate those."""
        cells = self.solution.sample.cells
        roots = np.sqrt(cells.weights) * (1 if cells.log else cells.targets)
        heights = roots * (cells.targets if cells.log else np.log(cells.targets))
        basis, triangle = np.linalg.qr(np.column_stack([roots, roots * logs]))
        left, bends = _add_each(basis, heights, hinges * roots[:, None])
        slope = abs(basis[:, 1] @ heights / triangle[1, 1])
        return np.where(np.abs(bends) > _LARGEST_SLOPE_CHANGE * slope, left, np.inf)

    def drift(self, column: int, name: str) -> tuple[float, Problem] | None:
        """Whether the exponent changes steadily, as judged by refitting the two ends of the range."""
        curve, sample = self.curve, self.solution.sample
        logs = np.log(sample.sizes[:, column] / curve.centres[column])
        if len(np.unique(logs)) < 3:
            return None
        left, _ = _add_each(self.basis, self.residuals, (logs**2 * self.by_amplitude[:, column])[:, None])
        if not self._is_beaten(float(left[0]), self.basis.shape[1] + 1):
            return None
        order = np.flatnonzero(sample.measured)[np.argsort(logs[sample.measured], kind="stable")]
        inner = np.quantile(logs[order[[0, -1]]], [1 / 3, 2 / 3])
        counts = np.sum(logs[order] <= inner[1] + 1e-9), np.sum(logs[order] >= inner[0] - 1e-9)
        ends = order[: max(counts[0], curve.free_count)], order[-max(counts[1], curve.free_count) :]
        which = min(column, curve.decay_count - 1)
        small, large = (solve(curve, sample.cells.only(end), self.solution.parameters)[which] for end in ends)
        if abs(small - large) <= _LARGEST_DRIFT * curve.exponent_scale(self.solution.parameters)[which]:
            return None
        small, large = curve.power * small, curve.power * large
        reason = f"it is {small:.3g} on the smaller values of {name!r} and {large:.3g} on the larger"
        return float(left[0]), ("exponent moves with the range", reason)

    def _is_beaten(self, left: float, parameter_count: int) -> bool:
        """Whether a rival form that leaves this sum of squares fits better than chance explains."""
        sample = self.solution.sample
        gain = float(self.residuals @ self.residuals) - left
        added = max(parameter_count - self.basis.shape[1], 1)
        degrees = int(sample.measured.sum()) - parameter_count
        repeats = int(sample.reached.sum() - sample.measured.sum())
        alone = p_value(gain, left, degrees, added)
        pooled = p_value(gain, left + self.within, degrees + repeats, added)
        # Repeats add power. But all the seeds at a size may share a quirk, so they do not decide alone.
        return alone < _SIGNIFICANCE or (
            pooled < _SIGNIFICANCE and (degrees < 2 or alone < 10 * _SIGNIFICANCE)
        )


def _add_each(
    basis: np.ndarray, targets: np.ndarray, regressors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sum of squares left, and the coefficient, when each regressor in turn joins ``basis``."""
    targets = targets - basis @ (basis.T @ targets)
    regressors = regressors - basis @ (basis.T @ regressors)
    products = targets @ regressors
    coefficients = products / np.maximum(np.sum(regressors**2, axis=0), 1e-300)
    return np.maximum(targets @ targets - coefficients * products, 0), coefficients


def p_value(gain: float, left: float, degrees: int, added: int = 1) -> float:
    """The F-test of ``added`` parameters that lower the sum of squares by ``gain``, to ``left``."""
    if degrees < 1 or not gain > 0:
        return 1.0
    return float(fdtrc(added, degrees, gain / added / max(left / degrees, 1e-300)))
