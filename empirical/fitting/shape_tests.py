"""Whether the form has the wrong shape: a break in slope, or an exponent that moves with the range."""

from collections.abc import Sequence

import numpy as np

from empirical.fitting.sample import Sample, stretches
from empirical.fitting.solution import Solution
from empirical.fitting.solver import solve
from empirical.fitting.uncertainty import p_value

# Real curves are never exact, so a departure must be both significant and large enough to matter.
_SIGNIFICANCE = 0.01
_LARGEST_SLOPE_CHANGE = 0.2
_LARGEST_DRIFT = 0.15
_NEGLIGIBLE_MISFIT = 1e-3
_KNOTS = 100
_MOST_SIZES_TESTED = 16

Problem = tuple[str, str]
"""A short flag that programs can test, and the reason for people."""


def wrong_shape(solution: Solution, names: Sequence[str]) -> Problem | None:
    if len(names) == 1 and solution.sample.measured.sum() > _MOST_SIZES_TESTED:
        solution = _in_stretches(solution)
    for column, name in enumerate(names):
        tests = _Tests(solution, column)
        if not tests.has_evidence:
            return None
        # Either fault can set off both tests. The rival form that fits better names it.
        if found := [one for one in (tests.break_in_slope(name), tests.drift(name)) if one]:
            return min(found)[1]
    return None


def _in_stretches(solution: Solution) -> Solution:
    """A dense curve as a few points. Neighbouring steps err together, and would overstate the evidence."""
    curve, parameters = solution.curve, solution.parameters
    cells = solution.sample.cells.only(solution.sample.measured)
    residuals = cells.targets - curve.response(parameters, cells.sizes)[0]
    logs = np.log(cells.sizes[:, 0])
    stretch = stretches(logs, _MOST_SIZES_TESTED)
    weights = np.bincount(stretch, cells.weights)
    sizes = np.exp(np.bincount(stretch, cells.weights * logs) / weights).clip(min=cells.sizes.min())[:, None]
    targets = curve.response(parameters, sizes)[0] + np.bincount(stretch, cells.weights * residuals) / weights
    sample = Sample.of_points(sizes, targets, weights)
    return Solution(curve, solve(curve, sample, parameters), sample)


class _Tests:
    """Tests along one column of sizes, of the fitted form against forms with one or two more parameters.

    A test that fails gives its rival's sum of squares with the problem.
    """

    def __init__(self, solution: Solution, column: int) -> None:
        curve, parameters, cells = solution.curve, solution.parameters, solution.sample.cells
        self.curve, self.parameters, self.sample = curve, parameters, solution.sample
        self.centre, self.decay = curve.centres[column], min(column, curve.decay_count - 1)
        self.logs = np.log(cells.sizes[:, column] / self.centre)
        self.scale = curve.exponent_scale(parameters)[self.decay]
        fitted, jacobian = curve.response(parameters, cells.sizes)
        roots = np.sqrt(cells.weights)
        design, self.residuals = jacobian * roots[:, None], (cells.targets - fitted) * roots
        # The directions in which the fit could already move, and the one that scales this column's term.
        self.design = design[:, :-1] if parameters[-1] in curve.floor_range else design
        self.count = self.design.shape[1]
        self.term = design[:, [curve.shape_count + min(column, curve.term_count - 1)]]
        misfits = self.residuals @ self.residuals > _NEGLIGIBLE_MISFIT**2 * cells.variation() + 1e-24
        self.has_evidence = misfits and self.sample.measured.sum() > self.count and np.isfinite(design).all()

    def break_in_slope(self, name: str) -> tuple[float, Problem] | None:
        curve, distinct = self.curve, np.unique(self.logs[self.sample.measured])
        if len(distinct) < 4:
            return None
        knots = np.linspace(distinct[1], distinct[-2], _KNOTS)
        hinges = np.maximum(self.logs[:, None] - knots, 0)

        # The fitted term bends at a knot. To first order the bend is one more linear regressor.
        left, bends = _add_each(self.design, self.residuals, hinges * self.term)
        large_enough = np.abs(bends) > _LARGEST_SLOPE_CHANGE * self.scale
        rivals = [(np.where(large_enough, left, np.inf), self.count + 2)]
        positive = curve.log or self.sample.cells.targets.min() > 0
        if positive and len(curve.centres) == 1 and curve.fits_floor and not curve.pod:
            rivals.insert(0, (self._two_lines(hinges), 4))
        for left, parameter_count in rivals:
            if self._is_beaten(float(left.min()), parameter_count):
                size = np.exp(knots[left.argmin()]) * self.centre
                reason = f"the slope changes near {name!r} = {size:.3g}; fit each side on its own"
                return float(left.min()), ("break in slope", reason)
        return None

    def _two_lines(self, hinges: np.ndarray) -> np.ndarray:
        """Sums of squares of two lines that meet in the log-log plane: a floor can imitate those."""
        cells = self.sample.cells
        roots = np.sqrt(cells.weights) * (1 if self.curve.log else cells.targets)
        heights = roots * (cells.targets if self.curve.log else np.log(cells.targets))
        line = np.column_stack([roots, roots * self.logs])
        left, bends = _add_each(line, heights, hinges * roots[:, None])
        slope = abs(np.linalg.lstsq(line, heights)[0][1])
        return np.where(np.abs(bends) > _LARGEST_SLOPE_CHANGE * slope, left, np.inf)

    def drift(self, name: str) -> tuple[float, Problem] | None:
        """Whether the exponent changes steadily, as judged by refitting the two ends of the range."""
        curve, sample, logs = self.curve, self.sample, self.logs
        left = _add_each(self.design, self.residuals, logs[:, None] ** 2 * self.term)[0].item()
        if len(np.unique(logs)) < 3 or not self._is_beaten(left, self.count + 1):
            return None
        order = np.flatnonzero(sample.measured)[np.argsort(logs[sample.measured], kind="stable")]
        inner = np.quantile(logs[order[[0, -1]]], [1 / 3, 2 / 3])
        counts = np.sum(logs[order] <= inner[1] + 1e-9), np.sum(logs[order] >= inner[0] - 1e-9)
        ends = order[: max(counts[0], curve.free_count)], order[-max(counts[1], curve.free_count) :]
        parts = (sample.cells.only(np.isin(sample.cells.cell, end)) for end in ends)
        small, large = (curve.power * solve(curve, part, self.parameters)[self.decay] for part in parts)
        if abs(small - large) <= _LARGEST_DRIFT * curve.power * self.scale:
            return None
        reason = f"it is {small:.3g} on the smaller values of {name!r} and {large:.3g} on the larger"
        return left, ("exponent moves with the range", reason)

    def _is_beaten(self, left: float, parameter_count: int) -> bool:
        """Whether a rival form that leaves this sum of squares fits better than chance explains."""
        sample = self.sample
        within = float(sample.weights @ (sample.targets - sample.cells.targets[sample.cell]) ** 2)
        gain = float(self.residuals @ self.residuals) - left
        added = max(parameter_count - self.count, 1)
        degrees = int(sample.measured.sum()) - parameter_count
        repeats = int(sample.reached.sum() - sample.measured.sum())
        alone = p_value(gain, left, degrees, added)
        pooled = p_value(gain, left + within, degrees + repeats, added)
        # Repeats add power. But all the seeds at a size may share a quirk, so they do not decide alone.
        return alone < _SIGNIFICANCE or (
            pooled < _SIGNIFICANCE and (degrees < 2 or alone < 10 * _SIGNIFICANCE)
        )


def _add_each(design: np.ndarray, targets: np.ndarray, extras: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum of squares left, and the coefficient, when each extra regressor in turn joins ``design``."""
    basis = np.linalg.qr(design)[0]
    targets = targets - basis @ (basis.T @ targets)
    extras = extras - basis @ (basis.T @ extras)
    products = targets @ extras
    coefficients = products / np.maximum(np.sum(extras**2, axis=0), 1e-300)
    return np.maximum(targets @ targets - coefficients * products, 0), coefficients
