"""What a fitted curve says about other sizes, and the check on sizes that it has not seen."""

from dataclasses import dataclass

import numpy as np

from empirical.fitting.sample import Sample
from empirical.fitting.solution import Solution, estimate

_MOST_LISTED = 5
_LARGEST_SIZE = 1e30


def band(solution: Solution, sizes: np.ndarray) -> np.ndarray:
    """Three rows: the curve, and the lower and the upper end of its 95% interval."""
    curve = solution.curve
    with np.errstate(all="ignore"):
        totals, gradients = curve.total(solution.parameters, sizes)
        half = solution.uncertainty.half_widths(gradients)
        steps = np.array([np.zeros(len(sizes)), -half, half])
        if curve.floor_range == (0, 0):
            # Without a floor the errors are factors. A floor's error is a term, whatever the size.
            edges = totals * np.exp(np.where(totals > 0, steps / totals, 0))
        else:
            edges = totals + steps
        least = 0 if curve.pod else min(curve.floor_range[0], 0)
        values = curve.mirrored(curve.unit * np.maximum(edges, least) ** curve.power)
    values[1:].sort(axis=0)
    return values


def crossing(solution: Solution, edge: int, target: float) -> float:
    """Where one row of the band first meets the target, searching outwards from the data."""
    curve = solution.curve
    ends = (1.0 if curve.pod else 1 / _LARGEST_SIZE, curve.options.target_rank or _LARGEST_SIZE)
    grid = np.geomspace(*ends, 600)
    start = 0 if curve.pod else min(int(np.searchsorted(grid, curve.smallest[0])), len(grid) - 1)
    for _ in range(6):
        grid = np.unique(np.ceil(grid - 1e-9)) if curve.pod else grid
        values = band(solution, grid[:, None])[edge]
        meets = values <= target if curve.mirror is None else values >= target
        if not meets[start:].any():
            return np.inf
        missed = np.flatnonzero(~meets[: start + int(meets[start:].argmax())])
        if not len(missed):
            return float(grid[0])
        size = float(grid[missed[-1] + 1])
        grid, start = np.geomspace(grid[missed[-1]], size, 64), 0
    return size


@dataclass(frozen=True)
class HeldOut:
    """A size left out of a second fit: what was measured there, and what that fit predicted."""

    size: float | tuple[float, ...]
    measured: float
    predicted: float
    interval: tuple[float, float]
    """Where the mean of the runs at this size was expected, their own noise included."""
    relative_error: float
    inside: bool


def check_held_out(whole: Solution, sample: Sample) -> tuple[HeldOut, ...]:
    """Refit without the largest sizes and predict them. By default a tenth are held out."""
    curve, count = whole.curve, whole.curve.options.holdout
    measured = np.flatnonzero(sample.measured)
    count = max(len(measured) // 10, 1) if count is None else count
    if count == 0 or len(measured) - count < curve.free_count:
        return ()
    magnitude = np.log(sample.sizes).sum(1)
    held = measured[np.argsort(magnitude[measured], kind="stable")][-count:]
    kept = magnitude <= magnitude[held[0]]
    kept[held] = False
    solution = estimate(curve, sample.only(kept), whole.parameters)
    uncertainty = solution.uncertainty

    listed = held[np.linspace(0, count - 1, min(count, _MOST_LISTED)).round().astype(int)]
    weights = sample.total(sample.weights * sample.reached)[listed]
    targets = sample.total(sample.weights * sample.reached * sample.targets)[listed] / weights
    predicted, gradients = curve.response(solution.parameters, sample.sizes[listed])
    half = np.hypot(uncertainty.half_widths(gradients), uncertainty.noise_half_width / np.sqrt(weights))
    on_scale = np.array([targets, predicted, predicted - half, predicted + half])
    values = curve.mirrored(curve.unit * (np.exp(on_scale) if curve.log else on_scale))
    values[2:].sort(axis=0)
    found = []
    for place, (seen, expected, low, high) in zip(sample.sizes[listed], values.T.tolist(), strict=True):
        size = place.item() if len(place) == 1 else tuple(place.tolist())
        relative_error = (expected - seen) / abs(seen) if seen else np.inf
        found.append(HeldOut(size, seen, expected, (low, high), relative_error, inside=low <= seen <= high))
    return tuple(found)
