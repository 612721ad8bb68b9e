"""The curve that is fitted: a floor plus a power of each size. Other forms change the shape of the term."""

from itertools import product

import numpy as np

from empirical.fitting.options import ERROR_POWERS, Options, highest_ceiling

_MOST_LOG_FALL = 400.0
# How far ln y falls across the range, for each exponent that the solver's scan tries.
_FALLS = {1: np.geomspace(0.02, 60, 32), 2: np.geomspace(0.05, 30, 12), 3: np.geomspace(0.1, 20, 5)}


class Curve:
    """``y / unit = (floor + Σ_j exp(a_j) · shape(x_j; decay_j)) ** power``, scaled to the data.

    The parameters are those of the shapes, decays first, then the log amplitudes a, and last the floor.
    Each shape is 1 at the middle of its column's range and ``unit`` is a typical y, so that the
    parameters are of order one whatever the units. For a curve that rises to a ceiling, what is fitted
    is ``mirror - y``, which falls to a floor.
    """

    def __init__(self, options: Options, x: np.ndarray, y: np.ndarray) -> None:
        self.options, self.pod, self.log = options, options.form == "pod", options.residuals == "log"
        self.mirror = highest_ceiling(options.floor) if options.form == "power-ceiling" else None
        self.power = ERROR_POWERS[options.error] if self.pod and options.error else 1.0
        y = self.mirrored(y)
        self.unit = float(np.exp(np.mean(np.log(np.abs(y[y != 0]))))) if y.any() else 1.0
        floors = np.sort(self.mirrored(options.floor_range(y)))
        self.floor_range = tuple(signed_power(floors / self.unit, 1 / self.power).tolist())
        self.fits_floor = self.floor_range[0] < self.floor_range[1]

        ends = np.log([x.min(0), x.max(0)]) if len(x) else np.zeros((2, x.shape[1]))
        self.smallest, self.spans = np.exp(ends[0]), ends[1] - ends[0]
        self.centres = np.rint(np.exp(ends.mean(0))) if self.pod else np.exp(ends.mean(0))
        self.decay_count = 1 if options.tie_exponents else x.shape[1]
        self.term_count = 1 if options.form == "product" else x.shape[1]
        self.shape_range = np.array(self.shape_ranges(x)).T
        self.shape_count = self.shape_range.shape[1]
        # The parameters that are fitted come first.
        self.free_count = self.shape_count + self.term_count + self.fits_floor

    def shape_ranges(self, x: np.ndarray) -> list[tuple[float, float]]:
        """The least and the most of each of the shapes' parameters."""
        most = _MOST_LOG_FALL / max(self.spans.max(), 1e-9)
        return [(-most, most)] * self.decay_count

    def own_estimates(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        """The fields of a Fit that only this form has. ``parameters`` may have a column for each case."""
        return {}

    def exponent_scale(self, parameters: np.ndarray) -> np.ndarray:
        """What an error in each decay is compared with: the decay itself, or for the pod form 2α."""
        return np.maximum(np.abs(parameters[: self.decay_count]) + self.pod, 1e-300)

    def mirrored(self, values: np.ndarray) -> np.ndarray:
        """The table's values as the fitted ones, and the other way round."""
        return values if self.mirror is None else self.mirror - values

    def trial_shapes(self, sizes: np.ndarray, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The shapes' parameters that the solver scans for a start, given the data and their weights."""
        falls = _FALLS[min(self.decay_count, 3)]
        if not self.pod:
            falls = np.concatenate([falls, -falls[:: self.decay_count]])
        spans = [self.spans.mean()] if self.options.tie_exponents else self.spans
        return np.clip(np.array(list(product(*(falls / span for span in spans)))), *self.shape_range[:, 0])

    def log_linear_fits(self, designs: np.ndarray, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fits of ln(total − floor) by each design, for a few floors: shape (floors, designs, columns)."""
        below_data = totals.min() - np.abs(totals).min() * np.array([1, 0.5, 0.2, 0.05])
        fits = []
        for floor in np.unique(np.clip(below_data, *self.floor_range)):
            above = np.maximum(totals - floor, 1e-12)
            roots = np.abs(weights) * above
            fits.append(np.linalg.pinv(designs * roots[:, None]) @ (roots * np.log(above)))
        return np.array(fits)

    def log_shapes(self, shape: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Parameters of shape (..., count) and sizes (points, columns) give (..., points, terms)."""
        return -shape[..., None, :] * np.log(sizes / self.centres)

    def log_shape_gradient(self, shape: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``log_shapes`` at one point, and its derivatives by the shapes' parameters."""
        return self.log_shapes(shape, sizes), -np.log(sizes / self.centres)

    def log_scales(self, shape: np.ndarray) -> np.ndarray:
        """The logarithm of what each shape was divided by, to be 1 at its centre."""
        return -shape[: self.decay_count] * np.log(self.centres)

    def amplitudes(self, parameters: np.ndarray) -> np.ndarray:
        """The factor of each x^−p, or of the tail in the squared error, in the units of the table."""
        shape, logs = parameters[: self.shape_count], parameters[self.shape_count : -1]
        return np.exp(logs - self.log_scales(shape) + np.log(self.unit) / self.power)

    def total(self, parameters: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The floor plus the terms, before the power and the unit, and its derivatives by every parameter."""
        count = self.shape_count
        # Unlike clip, these also keep a NaN from a wild step of the solver out of the bound.
        low, high = self.shape_range
        shape = np.fmin(np.fmax(parameters[:count], low), high)
        shapes, slopes = self.log_shape_gradient(shape, sizes)
        terms = np.exp(np.minimum(parameters[count:-1] + shapes, _MOST_LOG_FALL))
        jacobian = np.ones((len(sizes), len(parameters)))
        by_shape = (terms * slopes).sum(1, keepdims=True) if self.options.tie_exponents else terms * slopes
        jacobian[:, :count] = by_shape * (shape == parameters[:count])
        jacobian[:, count:-1] = terms
        return parameters[-1] + terms.sum(1), jacobian

    def values(self, parameters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The curve at ``sizes``, in the units of the table."""
        return self.mirrored(self.unit * signed_power(self.total(parameters, sizes)[0], self.power))

    def response(self, parameters: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``y / unit``, or for log residuals its logarithm, and its derivatives by every parameter."""
        total, jacobian = self.total(parameters, sizes)
        if not self.log and self.power == 1:
            return total, jacobian
        total = np.maximum(total, 1e-300)
        if self.log:
            return self.power * np.log(total), jacobian * (self.power / total)[:, None]
        return total**self.power, jacobian * (self.power * total ** (self.power - 1))[:, None]


def signed_power(value: np.ndarray | float, power: float) -> np.ndarray:
    """A power that keeps the sign, so that a negative floor has a square root."""
    return np.sign(value) * np.abs(value) ** power
