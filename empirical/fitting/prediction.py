"""A fitted curve with its uncertainty, and the check on sizes that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np

from empirical.fitting.data.sample import Sample, estimate
from empirical.fitting.forms import Curve
from empirical.fitting.uncertainty import Uncertainty, measure_uncertainty

_MOST_LISTED = 5


@dataclass(frozen=True)
class FittedCurve:
    """A form with its fitted parameters and their uncertainty."""

    curve: Curve
    parameters: np.ndarray
    uncertainty: Uncertainty
    relative: bool = True
    """Whether each residual counts in proportion to its value."""

    def band(self, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
        """The curve and the two ends of its 95% interval."""
        middle, *ends = map(self.curve.mirrored, self._falling_band(sizes))
        return middle, *(ends if self.curve.mirror is None else ends[::-1])

    def _falling_band(self, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
        if np.isnan(self.parameters).any():
            return (np.full(len(sizes), np.nan),) * 3
        curve = self.curve
        with np.errstate(all="ignore"):
            totals, gradients = replace(curve, power=1.0).response(self.parameters, sizes, log=False)
            half = self.uncertainty.half_widths(gradients)
            if curve.floor_range == (0, 0):
                # Without a floor the errors are factors. A floor's error is a term, whatever the size.
                factor = np.exp(np.where(totals > 0, half / totals, 0))
                band = totals, totals / factor, totals * factor
            else:
                band = totals, totals - half, totals + half
            least = 0 if curve.pod else min(curve.floor_range[0], 0)
            return tuple(curve.unit * np.maximum(edge, least) ** curve.power for edge in band)

    def exponents_for(self, sizes: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """The exponents that this fit would find if its first term had the logarithms ``heights``.

        This is to first order, and exact for a pure power. One column holds the floor, and one refits it.
        """
        curve, count = self.curve, self.curve.shape_count
        values, jacobian = curve.response(self.parameters, sizes, log=False)
        jacobian = jacobian / np.abs(values)[:, None] if self.relative else jacobian
        change = jacobian[:, count] * (heights - curve.log_shapes(self.parameters[:count], sizes)[:, 0])
        moves = [np.linalg.lstsq(jacobian[:, :free], change)[0][:count] for free in (-1, curve.free_count)]
        return (self.parameters[:count] + moves).T[: curve.decay_count]

    def crossing(self, grid: np.ndarray, edge: int, target: float, start: int) -> float:
        """Where one edge of the band first meets the target, searching outwards from the data."""
        pod = self.curve.pod
        for _ in range(6):
            grid = np.unique(np.ceil(grid - 1e-9)) if pod else grid
            meets = self._falling_band(grid[:, None])[edge] <= self.curve.mirrored(np.array(target))
            start = 0 if pod else start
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


def check_held_out(
    whole: FittedCurve, sample: Sample, seeds: np.ndarray | None, huber: float | None, count: int | None
) -> tuple[HeldOut, ...]:
    """Refit without the ``count`` largest sizes and predict them. By default a tenth are held out."""
    curve = whole.curve
    measured = np.flatnonzero(sample.measured)
    count = max(len(measured) // 10, 1) if count is None else count
    if count == 0 or len(measured) - count < curve.free_count:
        return ()
    magnitude = np.log(sample.sizes).sum(1)
    held = measured[np.argsort(magnitude[measured], kind="stable")][-count:]
    kept = magnitude <= magnitude[held[0]]
    kept[held] = False
    solution = estimate(curve, sample.only(kept), huber, whole.parameters)
    if seeds is not None:
        seeds = np.unique(seeds[kept[sample.cell]], return_inverse=True)[1]
    uncertainty = measure_uncertainty(curve, solution, seeds)

    listed = held[np.linspace(0, count - 1, min(count, _MOST_LISTED)).round().astype(int)]
    weights = sample.total(sample.weights * sample.reached)[listed]
    targets = sample.total(sample.weights * sample.reached * sample.targets)[listed] / weights
    predicted, gradients = curve.response(solution.parameters, sample.sizes[listed], log=sample.log)
    half = np.hypot(uncertainty.half_widths(gradients), uncertainty.noise_half_width / np.sqrt(weights))
    on_scale = np.array([targets, predicted, predicted - half, predicted + half])
    values = curve.mirrored(curve.unit * (np.exp(on_scale) if sample.log else on_scale))
    values[2:].sort(axis=0)
    return tuple(
        HeldOut(
            size=size[0] if len(size) == 1 else tuple(size),
            measured=seen,
            predicted=expected,
            interval=(low, high),
            relative_error=(expected - seen) / abs(seen) if seen else np.inf,
            inside=low <= seen <= high,
        )
        for size, (seen, expected, low, high) in zip(
            sample.sizes[listed].tolist(), values.T.tolist(), strict=True
        )
    )
