"""A product of powers of several sizes, above a floor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bounds.core.errors import InputError
from empirical.fitting.forms import Curve

_LEAST_SCALE = 0.5
_LEAST_INDEPENDENCE = 0.02


@dataclass(frozen=True)
class ProductCurve(Curve):
    """The single term Π_j x_j^−decay_j."""

    @property
    def term_count(self) -> int:
        return 1

    def exponent_scale(self, parameters: np.ndarray) -> np.ndarray:
        """An exponent of zero is a finding here, that a size does not matter, and can be precise."""
        return np.maximum(super().exponent_scale(parameters), _LEAST_SCALE)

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
