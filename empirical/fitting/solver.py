"""Least squares without starting values: scan the exponent with the rest solved exactly, then polish."""

import math
from functools import lru_cache

import numpy as np
from scipy.optimize import leastsq

from empirical.fitting.forms import Curve, signed_power
from empirical.fitting.sample import Sample

_SCAN_POINTS = 256


def solve(curve: Curve, cells: Sample, start: np.ndarray | None = None, *, steps: int = 150) -> np.ndarray:
    """The parameters with the least weighted sum of squares, as far as so many steps find them."""
    ends = []
    low, high = curve.floor_range
    for point in _scan(curve, cells) if start is None else [start]:
        parameters, cost = _polish(curve, cells, point, curve.free_count, steps)
        if not low <= parameters[-1] <= high:  # again, with the floor held at the end of its range
            held = np.append(point[:-1], low if parameters[-1] < low else high)
            parameters, cost = _polish(curve, cells, held, len(point) - 1, steps)
        ends.append((parameters, cost))
    return min(ends, key=lambda end: end[1])[0]


def _scan(curve: Curve, cells: Sample) -> np.ndarray:
    """The best points of a grid of shapes. Given its shape, the curve is linear in the rest."""
    cells = cells.only(cells.cell % math.ceil(len(cells.cell) / _SCAN_POINTS) == 0)
    levels = np.exp(cells.targets) if curve.log else cells.targets
    totals = signed_power(levels, 1 / curve.power)
    # First-order weights that make an error in the total count as it does in the residual.
    weights = np.sqrt(cells.weights) / (totals if curve.log else 1.0)
    if curve.power != 1 and not curve.log:
        weights = weights / np.maximum(np.abs(levels), 1e-12)
    trials = curve.trial_shapes(cells.sizes, totals, weights)
    shapes = np.exp(curve.log_shapes(trials, cells.sizes))

    floors = np.full(len(trials), curve.floor_range[0])
    if curve.fits_floor:
        with_floor = np.concatenate([shapes, np.ones((*shapes.shape[:2], 1))], axis=2)
        floors = np.clip(_linear_fit(with_floor, totals[None], weights)[:, -1], *curve.floor_range)
    amplitudes = _linear_fit(shapes, totals - floors[:, None], weights)
    amplitudes = np.where(amplitudes > 0, amplitudes, 1e-6 * np.abs(totals).min() / shapes.max(1) + 1e-300)

    fitted = floors[:, None] + np.einsum("gkj,gj->gk", shapes, amplitudes)
    fitted = curve.power * np.log(fitted) if curve.log else signed_power(fitted, curve.power)
    costs = np.nan_to_num((fitted - cells.targets) ** 2 @ cells.weights, nan=np.inf)
    best = np.argsort(costs)[: 1 if len(curve.centres) == curve.shape_count == 1 else 3]
    return np.column_stack([trials, np.log(amplitudes), floors])[best]


def _linear_fit(designs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Many small least-squares problems at once."""
    designs = designs * weights[:, None]
    scales = np.abs(designs).max(1, keepdims=True) + 1e-300
    designs = designs / scales
    gram = designs.mT @ designs + 1e-13 * np.eye(designs.shape[2])
    return np.linalg.solve(gram, designs.mT @ (targets * weights)[..., None])[..., 0] / scales[:, 0]


def _polish(
    curve: Curve, cells: Sample, start: np.ndarray, count: int, steps: int
) -> tuple[np.ndarray, float]:
    """Levenberg–Marquardt on the first ``count`` parameters."""
    roots = np.sqrt(cells.weights / cells.weights.max())

    @lru_cache(maxsize=1)  # the residuals and their derivatives are asked for separately, at the same point
    def evaluate(*free: float) -> tuple[np.ndarray, np.ndarray]:
        fitted, jacobian = curve.response(np.concatenate([free, start[count:]]), cells.sizes)
        return roots * (fitted - cells.targets), roots[:, None] * jacobian[:, :count]

    free = leastsq(
        lambda point: evaluate(*point)[0],
        start[:count],
        Dfun=lambda point: evaluate(*point)[1],
        full_output=True,
        ftol=1e-13,
        xtol=1e-12,
        maxfev=steps,
        diag=np.ones(count),
    )[0]
    if not np.isfinite(free).all():
        free = start[:count]
    residuals, jacobian = evaluate(*free)
    cost = float(residuals @ residuals)
    # Comparing sums of squares settles only half of the digits. One Gauss–Newton step gives more.
    if np.isfinite(cost) and np.isfinite(jacobian).all():
        step = np.linalg.lstsq(jacobian, residuals)[0]
        free = free - step if np.abs(step).max() < 1e-6 else free
    parameters = np.concatenate([free, start[count:]])
    parameters[: curve.shape_count] = np.clip(parameters[: curve.shape_count], *curve.shape_range)
    return parameters, cost
