"""Estimate a curve's parameters, with the reweighting that lower limits and Huber's loss need."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import erfcx

from empirical.fitting.forms import Curve
from empirical.fitting.sample import Sample
from empirical.fitting.solver import solve
from empirical.fitting.uncertainty import Uncertainty, measure_uncertainty

_MAX_ROUNDS = 300
_STEPS_PER_ROUND = 6
_LEAST_SCATTER = 1e-9


@dataclass(frozen=True)
class Solution:
    """Fitted parameters, and an ordinary least-squares problem that is as uncertain about them."""

    curve: Curve
    parameters: np.ndarray
    sample: Sample
    converged: bool = True
    outliers: int = 0
    plain: Solution | None = None
    """With Huber's loss, the fit without it."""

    @property
    def determined(self) -> bool:
        """Whether the sizes are enough to fix the parameters."""
        return bool(self.sample.measured.sum() >= self.curve.free_count and self.curve.spans.all())

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return measure_uncertainty(self.curve, self.parameters, self.sample)


def estimate(curve: Curve, sample: Sample, start: np.ndarray | None = None) -> Solution:
    """Fit by least squares, by Huber's loss, or by maximum likelihood where there are lower limits."""
    parameters, huber = solve(curve, sample.cells, start), curve.options.huber
    plain = Solution(curve, parameters, sample)
    if huber is None and sample.reached.all():
        return plain
    if huber is not None and curve.options.residuals == "raw":
        huber /= curve.unit
    degrees = max(int(sample.reached.sum()) - curve.free_count, 1)
    scatter = max(float(np.sqrt(np.sum(sample.residuals(curve, parameters) ** 2) / degrees)), _LEAST_SCATTER)
    for _ in range(_MAX_ROUNDS):
        residuals = sample.residuals(curve, parameters)
        if huber is None:
            working, new_scatter = _replace_limits(sample, residuals, scatter, degrees)
        else:
            shrunk = sample.weights * huber / np.maximum(np.abs(residuals), huber)
            working, new_scatter = replace(sample, weights=shrunk), scatter
        previous, parameters = parameters, solve(curve, working.cells, parameters, steps=_STEPS_PER_ROUND)
        moved = np.abs(sample.residuals(curve, parameters) - residuals).max()
        converged = bool(moved < 1e-3 * scatter + 1e-12)
        settled = moved < 1e-7 * scatter + 1e-12 and abs(new_scatter / scatter - 1) < 1e-4
        if settled or (previous == parameters).all():
            break
        scatter = new_scatter
    if huber is None:
        return Solution(curve, parameters, working, converged)
    pulled_in, outliers = _pull_in_outliers(curve, parameters, sample, huber)
    return Solution(curve, parameters, pulled_in, converged, outliers, plain)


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


def _pull_in_outliers(curve: Curve, fitted: np.ndarray, sample: Sample, huber: float) -> tuple[Sample, int]:
    """Huber's pseudo-observations, whose least-squares variance is that of the robust fit."""
    residuals = sample.residuals(curve, fitted)
    # A small threshold lays the curve through as many rows as it has parameters: they show no scatter.
    informative = np.sort(np.abs(residuals))[min(curve.free_count, len(residuals) - 1) :]
    scatter = max(1.4826 * float(np.median(informative)), _LEAST_SCATTER)
    threshold = max(huber, 1.5 * scatter)
    gain = 1 / np.mean(informative <= threshold)
    if huber < scatter:
        gain *= np.sqrt(np.pi / 2)  # the loss of efficiency of least absolute deviations
    change = gain * np.clip(residuals, -threshold, threshold) - residuals
    outliers = int(np.sum(np.abs(residuals) > max(huber, 4 * scatter)))
    return replace(sample, targets=sample.moved(change)), outliers
