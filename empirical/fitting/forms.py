"""The curves that can be fitted: a floor plus a power of each size, or plus a product of such powers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

import bounds
from bounds.core.errors import InputError

FORMS = ("power", "power-floor", "power-ceiling", "shifted", "broken", "product", "pod")
ERROR_POWERS = {"mse": 1.0, "rmse": 0.5, "mae": 0.5}
"""Each kind of error falls as this power of the squared truncation error."""

_LEAST_POD_DECAY = 1e-3
_MOST_POD_DECAY = 40.0
_MOST_LOG_FALL = 400.0
_DIFFERENCE_STEP = 1e-5
# How far ln y falls across the range, for each exponent that the solver's scan tries.
_FALLS = {1: np.geomspace(0.02, 60, 32), 2: np.geomspace(0.05, 30, 12), 3: np.geomspace(0.1, 20, 5)}
_LEAST_PRODUCT_SCALE = 0.5
_LEAST_INDEPENDENCE = 0.02


@dataclass(frozen=True)
class Curve:
    """``y / unit = (floor + Σ_j exp(a_j) · shape(x_j; decay_j)) ** power``.

    The parameters are those of the shapes, decays first, then the log amplitudes a, and last the floor.
    Each shape is 1 at the middle of its column's range and ``unit`` is a typical y, so that the
    parameters are of order one whatever the units. For the pod form the decay is 2α − 1.
    """

    centres: np.ndarray
    spans: np.ndarray
    """The width of each column's range, in natural logarithms."""
    unit: float
    floor_range: tuple[float, float]
    tied: bool = False
    pod: bool = False
    target_rank: int | None = None
    power: float = 1.0
    mirror: float | None = None
    """For a curve that rises to a ceiling, what is fitted is ``mirror - y``, which falls to a floor."""

    @property
    def decay_count(self) -> int:
        return 1 if self.tied else len(self.centres)

    @property
    def shape_count(self) -> int:
        return self.decay_count

    @property
    def term_count(self) -> int:
        return len(self.centres)

    @property
    def fits_floor(self) -> bool:
        return self.floor_range[0] < self.floor_range[1]

    @property
    def free_count(self) -> int:
        """How many parameters are fitted. They come first among the parameters."""
        return self.shape_count + self.term_count + self.fits_floor

    @cached_property
    def decay_range(self) -> tuple[float, float]:
        if self.pod:
            return _LEAST_POD_DECAY, _MOST_POD_DECAY
        most = _MOST_LOG_FALL / max(self.spans.max(), 1e-9)
        return -most, most

    @property
    def shape_range(self) -> np.ndarray:
        """The least and the most of the shapes' parameters."""
        return np.array(self.decay_range)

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
        spans = [self.spans.mean()] if self.tied else self.spans
        return np.clip(np.array(list(product(*(falls / span for span in spans)))), *self.decay_range)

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
        """Parameters of shape (..., count) and sizes (points, columns) give (..., points, columns)."""
        if not self.pod:
            return -shape[..., None, :] * np.log(sizes / self.centres)
        log_tail = self._log_tail((shape + 1) / 2, np.append(sizes, self.centres))
        return (log_tail[..., :-1] - log_tail[..., -1:])[..., None]

    def log_shape_gradient(self, shape: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``log_shapes`` at one point, and its derivatives by the shapes' parameters."""
        if not self.pod:
            slopes = -np.log(sizes / self.centres)
            return shape * slopes, slopes
        below, logs, above = self.log_shapes(shape + _DIFFERENCE_STEP * np.array([[-1], [0], [1]]), sizes)
        return logs, np.where(np.isfinite(logs), above - below, 0) / (2 * _DIFFERENCE_STEP)

    def log_scales(self, shape: np.ndarray) -> np.ndarray:
        """The logarithm of what each shape was divided by, to be 1 at its centre."""
        if self.pod and not np.isnan(shape).any():
            return self._log_tail((shape + 1) / 2, self.centres)
        return -shape[: self.decay_count] * np.log(self.centres)

    def _log_tail(self, alpha: np.ndarray, m_h: np.ndarray) -> np.ndarray:
        whole = np.floor(m_h)
        if (whole != m_h).any():
            # The tail is defined at whole sizes. Between them it is very nearly a power of m_h + 1/2.
            share = np.log((m_h + 0.5) / (whole + 0.5)) / np.log1p(1 / (whole + 0.5))
            below, above = self._log_tail(alpha, whole), self._log_tail(alpha, whole + 1)
            return np.where(share > 0, (1 - share) * below + share * above, below)
        if self.target_rank is None:
            tail = bounds.approximation.pod_tail(alpha=alpha, m_h=m_h, C=1)
        else:
            tail = bounds.approximation.pod_tail_finite(
                alpha=alpha, m_h=m_h, C=1, target_rank=self.target_rank
            )
        return np.log(10) * np.asarray(tail.log10)

    def amplitudes(self, parameters: np.ndarray) -> np.ndarray:
        """The factor of each x^−p, or of the tail in the squared error, in the units of the table."""
        shape, logs = parameters[: self.shape_count], parameters[self.shape_count : -1]
        return np.exp(logs - self.log_scales(shape) + np.log(self.unit) / self.power)

    def terms(self, parameters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The decaying terms, of shape (points, columns), before the power and the unit."""
        count = self.shape_count
        return np.exp(parameters[count:-1] + self.log_shapes(parameters[:count], sizes))

    def values(self, parameters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The curve at ``sizes``, in the units of y."""
        return self.unit * signed_power(parameters[-1] + self.terms(parameters, sizes).sum(1), self.power)

    def response(
        self, parameters: np.ndarray, sizes: np.ndarray, *, log: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """``y / unit`` or its logarithm, and its derivatives by every parameter."""
        count = self.shape_count
        # Unlike clip, these also keep a NaN from a wild step of the solver out of the bound.
        low, high = self.shape_range
        shape = np.fmin(np.fmax(parameters[:count], low), high)
        shapes, slopes = self.log_shape_gradient(shape, sizes)
        terms = np.exp(np.minimum(parameters[count:-1] + shapes, _MOST_LOG_FALL))
        jacobian = np.ones((len(sizes), len(parameters)))
        by_shape = (terms * slopes).sum(1, keepdims=True) if self.tied else terms * slopes
        jacobian[:, :count] = by_shape * (shape == parameters[:count])
        jacobian[:, count:-1] = terms
        total = parameters[-1] + terms.sum(1)
        if not log and self.power == 1:
            return total, jacobian
        total = np.maximum(total, 1e-300)
        if log:
            return self.power * np.log(total), jacobian * (self.power / total)[:, None]
        return total**self.power, jacobian * (self.power * total ** (self.power - 1))[:, None]


def signed_power(value: np.ndarray | float, power: float) -> np.ndarray:
    """A power that keeps the sign, so that a negative floor has a square root."""
    return np.sign(value) * np.abs(value) ** power


@dataclass(frozen=True)
class ProductCurve(Curve):
    """The single term Π_j x_j^−decay_j."""

    @property
    def term_count(self) -> int:
        return 1

    def exponent_scale(self, parameters: np.ndarray) -> np.ndarray:
        """An exponent of zero is a finding here, that a size does not matter, and can be precise."""
        return np.maximum(super().exponent_scale(parameters), _LEAST_PRODUCT_SCALE)

    def log_shapes(self, shape: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return super().log_shapes(shape, sizes).sum(-1, keepdims=True)

    def log_shape_gradient(self, shape: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.log_shapes(shape, sizes), -np.log(sizes / self.centres)

    def log_scales(self, shape: np.ndarray) -> np.ndarray:
        return super().log_scales(shape).sum(keepdims=True)

    def trial_shapes(self, sizes: np.ndarray, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        design = np.column_stack([-np.log(sizes / self.centres), np.ones(len(sizes))])
        return np.clip(self.log_linear_fits(design[None], totals, weights)[:, 0, :-1], *self.decay_range)


def require_separate_sizes(sizes: np.ndarray, names: Sequence[str]) -> None:
    """Refuse sizes of which one is a product of powers of the others: any of them could be the cause."""
    logs = np.log(sizes)
    if len(logs) <= len(names) or not np.ptp(logs, axis=0).all():
        return  # too few sizes, which the verdict says
    logs -= logs.mean(0)
    _, strengths, directions = np.linalg.svd(logs / np.linalg.norm(logs, axis=0), full_matrices=False)
    involved = np.linalg.norm(directions[strengths < _LEAST_INDEPENDENCE], axis=0) > 0.1
    if together := [repr(name) for name, chosen in zip(names, involved, strict=True) if chosen]:
        raise InputError(
            f"{' and '.join(together)} always move together, so their exponents cannot be told apart: "
            "add runs that change one alone, or leave one out of x"
        )
