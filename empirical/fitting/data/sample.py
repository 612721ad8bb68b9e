"""The rows as the solver sees them, and the reweighting that lower limits and Huber's loss need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import erfcx

from empirical.fitting.forms import Curve
from empirical.fitting.solver import Cells, solve

RESIDUALS = ("log", "relative", "raw")
MAX_DISTINCT_SIZES = 4096
_BINS_WITH_SEVERAL_COLUMNS = 256
_MAX_ROUNDS = 300
_STEPS_PER_ROUND = 6
_LEAST_SCATTER = 1e-9


@dataclass(frozen=True)
class Sample:
    """Rows, each with a target on the scale of the residuals, a weight, and the number of its cell."""

    sizes: np.ndarray
    """One row per cell, in ascending order."""
    cell: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    reached: np.ndarray
    log: bool

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, reached: np.ndarray, residuals: str) -> "Sample":
        """``y`` is already divided by the curve's unit."""
        sizes, cell = pool_sizes(x)
        weights = np.ones(len(y))
        if residuals == "relative":
            weights = (np.bincount(cell) / np.bincount(cell, np.abs(y)))[cell] ** 2
        return cls(sizes, cell, np.log(y) if residuals == "log" else y, weights, reached, residuals == "log")

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each cell's rows."""
        return np.bincount(self.cell, values, len(self.sizes))

    @cached_property
    def cells(self) -> Cells:
        weights = self.total(self.weights)
        return Cells(self.sizes, self.total(self.weights * self.targets) / weights, weights, self.log)

    @cached_property
    def measured(self) -> np.ndarray:
        """Which cells hold a measurement, and not only lower limits."""
        return self.total(self.reached) > 0

    def only(self, chosen: np.ndarray) -> "Sample":
        """The rows of the chosen cells."""
        rows = chosen[self.cell]
        cell = (np.cumsum(chosen) - 1)[self.cell[rows]]
        return Sample(
            self.sizes[chosen], cell, self.targets[rows], self.weights[rows], self.reached[rows], self.log
        )

    def residuals(self, curve: Curve, parameters: np.ndarray) -> np.ndarray:
        """Each row's distance above the curve, weighted so that all have the same scale."""
        fitted = curve.response(parameters, self.sizes, log=self.log)[0]
        return (self.targets - fitted[self.cell]) * np.sqrt(self.weights)

    def moved(self, change: np.ndarray) -> np.ndarray:
        """The targets that would add ``change`` to the residuals."""
        return self.targets + change / np.sqrt(self.weights)


def pool_sizes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of ``x`` and each row's place among them.

    A column of very many sizes, such as the steps of a training curve, is pooled in narrow bins of
    ln x, which keeps the cost of a fit independent of the number of rows.
    """
    code = np.zeros(len(x), dtype=np.int64)
    binned = False
    for column in x.T:
        values, places = np.unique(column, return_inverse=True)
        if len(values) > MAX_DISTINCT_SIZES:
            bins = MAX_DISTINCT_SIZES if x.shape[1] == 1 else _BINS_WITH_SEVERAL_COLUMNS
            logs = np.log(values / values[0])
            places, binned = (logs * ((bins - 0.5) / logs[-1])).astype(np.int64)[places], True
        if code.max(initial=0) >= 2**50:  # many columns would overflow
            code = np.unique(code, return_inverse=True)[1]
        code = code * MAX_DISTINCT_SIZES + places
    _, first, cell = np.unique(code, return_index=True, return_inverse=True)
    if not binned:
        return x[first], cell
    counts = np.bincount(cell)
    return np.exp(np.column_stack([np.bincount(cell, np.log(column)) / counts for column in x.T])), cell


def stretches(logs: np.ndarray, most: int) -> np.ndarray:
    """Group ascending ln x into at most ``most`` bins of neighbours, and return each one's bin."""
    # Halfway between equal counts and equal ratios, so that neither end of the range is one stretch.
    along = ((logs - logs[0]) / (logs[-1] - logs[0]) + np.linspace(0, 1, len(logs))) / 2
    return np.unique(np.floor(along * (most - 1e-9)), return_inverse=True)[1]


@dataclass(frozen=True)
class Solution:
    """Fitted parameters, and an ordinary least-squares problem that is as uncertain about them."""

    parameters: np.ndarray
    sample: Sample
    converged: bool = True
    outliers: int = 0


def estimate(curve: Curve, sample: Sample, huber: float | None, start: np.ndarray | None = None) -> Solution:
    """Fit by least squares, by Huber's loss, or by maximum likelihood where there are lower limits."""
    parameters = solve(curve, sample.cells, start)
    if huber is None and sample.reached.all():
        return Solution(parameters, sample)
    degrees = max(int(sample.reached.sum()) - curve.free_count, 1)
    scatter = max(float(np.sqrt(np.sum(sample.residuals(curve, parameters) ** 2) / degrees)), _LEAST_SCATTER)
    converged = False
    for _ in range(_MAX_ROUNDS):
        residuals = sample.residuals(curve, parameters)
        if huber is None:
            working, new_scatter = _replace_limits(sample, residuals, scatter, degrees)
        else:
            shrunk = sample.weights * huber / np.maximum(np.abs(residuals), huber)
            working, new_scatter = replace(sample, weights=shrunk), scatter
        previous, parameters = parameters, solve(curve, working.cells, parameters, steps=_STEPS_PER_ROUND)
        moved = np.abs(sample.residuals(curve, parameters) - residuals).max()
        converged = moved < 1e-3 * scatter + 1e-12
        if (moved < 1e-7 * scatter + 1e-12 and abs(new_scatter / scatter - 1) < 1e-4) or (
            previous == parameters
        ).all():
            break
        scatter = new_scatter
    if huber is None:
        return Solution(parameters, working, bool(converged))
    pulled_in, outliers = _pull_in_outliers(
        sample, sample.residuals(curve, parameters), huber, curve.free_count
    )
    return Solution(parameters, pulled_in, bool(converged), outliers)


def _replace_limits(
    sample: Sample, residuals: np.ndarray, scatter: float, degrees: int
) -> tuple[Sample, float]:
    """One Newton step for normal errors with censoring (a Tobit model).

    A limit far below the curve gets no weight, and one far above it counts as a measurement.
    """
    limits = ~sample.reached
    z = np.clip(residuals[limits] / scatter, -8, 1e4)
    hazard = np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))
    weights, change = sample.weights.copy(), np.zeros(len(residuals))
    weights[limits] *= np.clip(hazard * (hazard - z), 1e-14, 1)
    change[limits] = np.maximum(scatter / (hazard - z) - residuals[limits], 0)
    squares = np.sum(residuals[~limits] ** 2) + scatter**2 * np.sum(1 + z * hazard)
    new_scatter = max(float(np.sqrt(squares / (degrees + limits.sum()))), _LEAST_SCATTER)
    return replace(sample, targets=sample.moved(change), weights=weights), new_scatter


def _pull_in_outliers(
    sample: Sample, residuals: np.ndarray, huber: float, free_count: int
) -> tuple[Sample, int]:
    """Huber's pseudo-observations, whose least-squares variance is that of the robust fit."""
    # A small threshold lays the curve through as many rows as it has parameters: they show no scatter.
    informative = np.sort(np.abs(residuals))[min(free_count, len(residuals) - 1) :]
    scatter = max(1.4826 * float(np.median(informative)), _LEAST_SCATTER)
    threshold = max(huber, 1.5 * scatter)
    gain = 1 / np.mean(informative <= threshold)
    if huber < scatter:
        gain *= np.sqrt(np.pi / 2)  # the loss of efficiency of least absolute deviations
    change = gain * np.clip(residuals, -threshold, threshold) - residuals
    outliers = int(np.sum(np.abs(residuals) > max(huber, 4 * scatter)))
    return replace(sample, targets=sample.moved(change)), outliers
