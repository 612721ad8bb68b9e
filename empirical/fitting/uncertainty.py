"""95% intervals: the widest of three, each of which sees a kind of noise that the others miss."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, stdtrit

from empirical.fitting.forms import Curve
from empirical.fitting.sample import Sample

LARGEST_RELATIVE_ERROR = 0.15
"""A standard error above this share of the exponent makes a fit unreliable."""

_BLOCK_DEGREES = 5
_MOST_WIDENING = 0.8
_ROUNDING = 1e-9


Source = tuple[np.ndarray, int]
"""One estimate of the parameters' covariance, as a factor ``L`` of ``L Lᵀ``, and its degrees of freedom."""


@dataclass(frozen=True)
class Uncertainty:
    """Errors of any smooth function of the parameters, from its gradient. Without sources, infinite."""

    sources: tuple[Source, ...] = ()
    """The first is ordinary least squares, where that exists."""
    widening: float = 1.0
    """A factor on the first source's interval."""
    noise_half_width: float = np.inf
    """How far from the curve a measurement of unit weight falls, 95% of the time."""

    def standard_errors(self, gradients: np.ndarray) -> np.ndarray:
        """A row for each source."""
        errors = [np.linalg.norm(gradients[:, : len(factor)] @ factor, axis=1) for factor, _ in self.sources]
        return np.array(errors or [np.full(len(gradients), np.inf)])

    def half_widths(self, gradients: np.ndarray, tests: int = 1) -> np.ndarray:
        """Of 95% intervals, widened so that ``tests`` of them hold together (Bonferroni)."""
        quantiles = stdtrit([degrees for _, degrees in self.sources] or [1], 1 - 0.025 / tests)
        quantiles[0] *= self.widening
        return np.max(quantiles[:, None] * self.standard_errors(gradients), axis=0) + _ROUNDING


def measure_uncertainty(curve: Curve, parameters: np.ndarray, sample: Sample) -> Uncertainty:
    if np.isnan(parameters).any():
        return Uncertainty()
    cells, count = sample.cells, curve.free_count
    fitted, jacobian = curve.response(parameters, cells.sizes)
    roots = np.sqrt(cells.weights)
    design = jacobian[:, :count] * roots[:, None]
    scales = np.abs(design).max(0)
    if not (np.isfinite(design).all() and scales.all()):
        return Uncertainty()
    basis, singular, rotation = np.linalg.svd(design / scales, full_matrices=False)
    if singular[-1] < 1e-10 * singular[0]:
        return Uncertainty()
    # In the coordinates of `basis` the problem is orthonormal. This maps them back to the parameters.
    back = rotation.T / singular / scales[:, None]
    residuals = (cells.targets - fitted) * roots

    sources, noise = [], np.inf
    degrees = int(sample.measured.sum()) - count
    if degrees > 0:
        scatter = np.sqrt(residuals @ residuals / degrees)
        noise = stdtrit(degrees, 0.975) * scatter
        sources.append((back * scatter, degrees))
        # Trained models follow the pod form only roughly, and depart from it most at the ends of the
        # range. The full jackknife shows how much the estimate leans on them.
        scores = _block_scores(basis, residuals, correction=1.0 if curve.pod else 0.5)
        sources.append((back @ scores.T, max(min(degrees, len(scores) - count), 1)))
    if len(sample.cell) > len(cells.cell):
        row_scores = (sample.targets - fitted[sample.cell]) * sample.weights / roots[sample.cell]
        sources += _repeat_sources(back, basis[sample.cell] * row_scores[:, None], sample)

    # Fits are called reliable when their scatter is small, which favours those whose scatter is small
    # by luck. Widening as that limit comes near keeps the coverage of the fits that pass.
    errors = Uncertainty(tuple(sources)).standard_errors(np.eye(count)[: curve.decay_count])
    nearness = np.max(errors / curve.exponent_scale(parameters)) / LARGEST_RELATIVE_ERROR
    return Uncertainty(tuple(sources), 1 + _MOST_WIDENING * min(float(nearness), 1.0), noise)


def _block_scores(basis: np.ndarray, residuals: np.ndarray, *, correction: float) -> np.ndarray:
    """Cluster-robust scores of blocks of neighbouring sizes, corrected for their leverage.

    A ``correction`` of 1/2 is unbiased for even noise, and 1 is the effect of leaving the block out.
    """
    blocks = min(len(residuals), basis.shape[1] + _BLOCK_DEGREES)
    starts = np.arange(blocks) * len(residuals) // blocks
    scores = np.add.reduceat(basis * residuals[:, None], starts)
    leverages, axes = np.linalg.eigh(np.add.reduceat(basis[:, :, None] * basis[:, None, :], starts))
    along_axes = np.einsum("bpq,bp->bq", axes, scores) / np.maximum(1 - leverages, 1e-6) ** correction
    return np.einsum("bpq,bq->bp", axes, along_axes)


def _repeat_sources(back: np.ndarray, scores: np.ndarray, sample: Sample) -> list[Source]:
    """How much the seeds disagree about the parameters. Without seeds, each row is its own."""
    degrees = len(scores) - len(sample.sizes)
    if sample.seeds is not None:
        scores = np.column_stack([np.bincount(sample.seeds, column) for column in scores.T])
        scores = scores[np.bincount(sample.seeds) > 0]
        degrees = len(scores) - 1
    if degrees < 1:
        return []
    centred = (scores - scores.mean(0)) * np.sqrt(len(scores) / (len(scores) - 1))
    return [(back @ np.transpose(np.linalg.qr(centred, mode="r")), degrees)]


def p_value(gain: float, left: float, degrees: int, added: int = 1) -> float:
    """The F-test of ``added`` parameters that lower the sum of squares by ``gain``, to ``left``."""
    if degrees < 1 or not gain > 0:
        return 1.0
    return float(fdtrc(added, degrees, gain / added / max(left / degrees, 1e-300)))
