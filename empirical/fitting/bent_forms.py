"""Two power laws that bend in the log-log plane: one with a shifted origin, and one with two slopes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from empirical.fitting.forms import Curve

_LEAST_LOG_SHIFT = -3.0
_LOG_SHIFT_PAST_DATA = 3.0
_SHIFTS_TRIED = 14
_KNOTS_TRIED = 64


@dataclass(frozen=True, kw_only=True)
class ShiftedCurve(Curve):
    """The shape (x + x₀)^−p. Its parameters are p and ln(1 + x₀ / ``smallest``).

    That logarithm keeps x + x₀ positive on the data, and makes x₀ = 0 an ordinary value.
    """

    smallest: float

    @property
    def shape_count(self) -> int:
        return 2

    @property
    def shape_range(self) -> np.ndarray:
        return np.array([self.decay_range, (_LEAST_LOG_SHIFT, self.spans[0] + _LOG_SHIFT_PAST_DATA)]).T

    def shift(self, parameter: np.ndarray) -> np.ndarray:
        return self.smallest * np.expm1(parameter)

    def log_shapes(self, shape: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        decay, shift = shape[..., None, :1], self.shift(shape[..., None, 1:])
        return -decay * np.log((sizes + shift) / (self.centres + shift))

    def log_shape_gradient(self, shape: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        decay, shift = shape[0], self.shift(shape[1])
        logs = np.log((sizes + shift) / (self.centres + shift))
        by_shift = decay * (self.smallest + shift) * (1 / (self.centres + shift) - 1 / (sizes + shift))
        return -decay * logs, np.hstack([-logs, by_shift])

    def log_scales(self, shape: np.ndarray) -> np.ndarray:
        return -shape[0] * np.log(self.centres + self.shift(shape[1]))

    def trial_shapes(self, sizes: np.ndarray, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        decays = super().trial_shapes(sizes, totals, weights)[:, 0]
        return np.array(list(product(decays, np.linspace(-1, self.spans[0] + 1, _SHIFTS_TRIED))))


@dataclass(frozen=True, kw_only=True)
class BrokenCurve(Curve):
    """Two lines that meet in the log-log plane.

    The parameters are the exponent after the break, the one before it, and the knot ln(break / centre).
    """

    knot_range: tuple[float, float]

    @property
    def shape_count(self) -> int:
        return 3

    @property
    def shape_range(self) -> np.ndarray:
        return np.array([self.decay_range, self.decay_range, self.knot_range]).T

    def log_shapes(self, shape: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        after, before, knot = (shape[..., None, [index]] for index in range(3))
        logs = np.log(sizes / self.centres)
        return -after * logs + (after - before) * np.minimum(logs - knot, 0)

    def log_shape_gradient(self, shape: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        after, before, knot = shape
        logs = np.log(sizes / self.centres)
        hinge = np.minimum(logs - knot, 0)
        gradient = np.hstack([hinge - logs, -hinge, (before - after) * (logs < knot)])
        return self.log_shapes(shape, sizes), gradient

    def trial_shapes(self, sizes: np.ndarray, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For a given knot and floor, the slopes are those of a linear fit to the logarithms."""
        logs, knots = np.log(sizes[:, 0] / self.centres), np.linspace(*self.knot_range, _KNOTS_TRIED)
        hinges = np.minimum(logs - knots[:, None], 0)
        designs = np.stack(np.broadcast_arrays(hinges - logs, -hinges, 1.0), axis=2)
        shapes = [
            np.column_stack([slopes[:, :2], knots])
            for slopes in self.log_linear_fits(designs, totals, weights)
        ]
        return np.clip(np.concatenate(shapes), *self.shape_range)
