"""The rows as the solver sees them: on the scale of the residuals, and pooled by size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from empirical.fitting.data.rows import Rows
from empirical.fitting.forms import Curve

MAX_DISTINCT_SIZES = 4096
_BINS_WITH_SEVERAL_COLUMNS = 256


@dataclass(frozen=True)
class Sample:
    """Rows, each with a target on the scale of the residuals, a weight, and the number of its cell."""

    sizes: np.ndarray
    """One row per cell, in ascending order."""
    cell: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    reached: np.ndarray
    seeds: np.ndarray | None = None

    @classmethod
    def of(cls, curve: Curve, rows: Rows) -> Sample:
        sizes, cell = _pool_sizes(rows.x)
        y, weights = curve.mirrored(rows.y) / curve.unit, np.ones(len(rows.y))
        if curve.options.residuals == "relative":
            weights = (np.bincount(cell) / np.bincount(cell, np.abs(y)))[cell] ** 2
        return cls(sizes, cell, np.log(y) if curve.log else y, weights, rows.reached, rows.seeds)

    @classmethod
    def of_points(cls, sizes: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Sample:
        """A sample with one measurement in each cell."""
        return cls(sizes, np.arange(len(sizes)), targets, weights, np.ones(len(sizes), dtype=bool))

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each cell's rows."""
        return np.bincount(self.cell, values, len(self.sizes))

    @cached_property
    def cells(self) -> Sample:
        """The mean of each cell. Weighted least squares on these equals least squares on the rows."""
        weights = self.total(self.weights)
        return Sample.of_points(self.sizes, self.total(self.weights * self.targets) / weights, weights)

    @cached_property
    def measured(self) -> np.ndarray:
        """Which cells hold a measurement, and not only lower limits."""
        return self.total(self.reached) > 0

    def only(self, chosen: np.ndarray) -> Sample:
        """The rows of the chosen cells."""
        rows = chosen[self.cell]
        sizes, cell = self.sizes[chosen], (np.cumsum(chosen) - 1)[self.cell[rows]]
        seeds = None if self.seeds is None else self.seeds[rows]
        return Sample(sizes, cell, self.targets[rows], self.weights[rows], self.reached[rows], seeds)

    def residuals(self, curve: Curve, parameters: np.ndarray) -> np.ndarray:
        """Each row's distance above the curve, weighted so that all have the same scale."""
        fitted = curve.response(parameters, self.sizes)[0]
        return (self.targets - fitted[self.cell]) * np.sqrt(self.weights)

    def variation(self) -> float:
        """The sum of squares about a constant."""
        return float(self.weights @ (self.targets - np.average(self.targets, weights=self.weights)) ** 2)

    def moved(self, change: np.ndarray) -> np.ndarray:
        """The targets that would add ``change`` to the residuals."""
        return self.targets + change / np.sqrt(self.weights)


def _pool_sizes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
