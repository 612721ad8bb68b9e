"""The forms whose term is no plain power: shifted, broken, a product of powers, and a spectrum's tail."""

from itertools import product

import numpy as np

import bounds
from empirical.fitting.data.rows import Rows
from empirical.fitting.forms import Curve
from empirical.fitting.options import Options

_LEAST_LOG_SHIFT = -3.0
_LOG_SHIFT_PAST_DATA = 3.0
_SHIFTS_TRIED = 14
_KNOTS_TRIED = 64
_LEAST_PRODUCT_SCALE = 0.5
_LEAST_INDEPENDENCE = 0.02
_POD_DECAYS = (1e-3, 40.0)
_DIFFERENCE_STEP = 1e-5
_TAIL_TOLERANCE = 1e-5  # near α = 1/2 the usual ten digits need mpmath, which takes seconds a fit


def curve_for(options: Options, rows: Rows) -> Curve:
    """The form that the options name, scaled to these rows."""
    options = options.suited_to(rows)
    if options.form == "product":
        _require_separate_sizes(rows)
    forms = {"shifted": ShiftedCurve, "broken": BrokenCurve, "product": ProductCurve, "pod": PodCurve}
    return forms.get(options.form, Curve)(options, rows.x, rows.y)


class ShiftedCurve(Curve):
    """The shape (x + x₀)^−p. Its parameters are p and ln(1 + x₀ / ``smallest``).

    That logarithm keeps x + x₀ positive on the data, and makes x₀ = 0 an ordinary value.
    """

    def shape_ranges(self, x: np.ndarray) -> list[tuple[float, float]]:
        return [*super().shape_ranges(x), (_LEAST_LOG_SHIFT, self.spans[0] + _LOG_SHIFT_PAST_DATA)]

    def own_estimates(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        return {"shift": self.shift(parameters[1])}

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


class BrokenCurve(Curve):
    """Two lines that meet in the log-log plane.

    The parameters are the exponent after the break, the one before it, and the knot ln(break / centre).
    """

    def shape_ranges(self, x: np.ndarray) -> list[tuple[float, float]]:
        knots = np.log(np.unique(x)[1:-1] / self.centres).tolist() or [0.0]  # each slope needs two sizes
        return [*super().shape_ranges(x) * 2, (knots[0], knots[-1])]

    def own_estimates(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        return {"exponent_before": parameters[1], "break_size": self.centres * np.exp(parameters[2])}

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
        first, last = self.shape_range[:, 2]
        logs, knots = np.log(sizes[:, 0] / self.centres), np.linspace(first, last, _KNOTS_TRIED)
        hinges = np.minimum(logs - knots[:, None], 0)
        designs = np.stack(np.broadcast_arrays(hinges - logs, -hinges, 1.0), axis=2)
        fits = self.log_linear_fits(designs, totals, weights)
        shapes = [np.column_stack([slopes[:, :2], knots]) for slopes in fits]
        return np.clip(np.concatenate(shapes), *self.shape_range)


class ProductCurve(Curve):
    """The single term Π_j x_j^−decay_j."""

    def exponent_scale(self, parameters: np.ndarray) -> np.ndarray:
        """An exponent of zero is a finding here, that a size does not matter, and can be precise."""
        return np.maximum(super().exponent_scale(parameters), _LEAST_PRODUCT_SCALE)

    def log_shapes(self, shape: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return super().log_shapes(shape, sizes).sum(-1, keepdims=True)

    def log_scales(self, shape: np.ndarray) -> np.ndarray:
        return super().log_scales(shape).sum(keepdims=True)

    def trial_shapes(self, sizes: np.ndarray, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        design = np.column_stack([-np.log(sizes / self.centres), np.ones(len(sizes))])
        return np.clip(self.log_linear_fits(design[None], totals, weights)[:, 0, :-1], *self.shape_range)


def _require_separate_sizes(rows: Rows) -> None:
    """Refuse sizes of which one is a product of powers of the others: any of them could be the cause."""
    logs, names = np.log(rows.x), rows.roles.size_names
    if len(logs) <= len(names) or not np.ptp(logs, axis=0).all():
        return  # too few sizes, which the verdict says
    logs -= logs.mean(0)
    _, strengths, directions = np.linalg.svd(logs / np.linalg.norm(logs, axis=0), full_matrices=False)
    involved = np.linalg.norm(directions[strengths < _LEAST_INDEPENDENCE], axis=0) > 0.1
    if together := [repr(name) for name, chosen in zip(names, involved, strict=True) if chosen]:
        raise bounds.InputError(
            f"{' and '.join(together)} always move together, so their exponents cannot be told apart: "
            "add runs that change one alone, or leave one out of x"
        )


class PodCurve(Curve):
    """The tail of a spectrum k^−α beyond the head dimension. The decay is 2α − 1."""

    def shape_ranges(self, x: np.ndarray) -> list[tuple[float, float]]:
        return [_POD_DECAYS]

    def own_estimates(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        return {"alpha": (parameters[0] + 1) / 2}

    def log_shapes(self, shape: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        log_tail = self._log_tail((shape + 1) / 2, np.append(sizes, self.centres))
        return (log_tail[..., :-1] - log_tail[..., -1:])[..., None]

    def log_shape_gradient(self, shape: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, logs, above = self.log_shapes(shape + _DIFFERENCE_STEP * np.array([[-1], [0], [1]]), sizes)
        return logs, np.where(np.isfinite(logs), above - below, 0) / (2 * _DIFFERENCE_STEP)

    def log_scales(self, shape: np.ndarray) -> np.ndarray:
        return shape if np.isnan(shape).any() else self._log_tail((shape + 1) / 2, self.centres)

    def _log_tail(self, alpha: np.ndarray, m_h: np.ndarray) -> np.ndarray:
        from bounds.core.evaluate.evaluation import evaluate  # loads sympy, which no other form needs

        whole = np.floor(m_h)
        if (whole != m_h).any():
            # The tail is defined at whole sizes. Between them it is very nearly a power of m_h + 1/2.
            share = np.log((m_h + 0.5) / (whole + 0.5)) / np.log1p(1 / (whole + 0.5))
            below, above = self._log_tail(alpha, whole), self._log_tail(alpha, whole + 1)
            return np.where(share > 0, (1 - share) * below + share * above, below)
        rank = self.options.target_rank
        tail = bounds.approximation.pod_tail
        if rank is not None:
            tail = bounds.approximation.pod_tail_finite.given(target_rank=rank)
        return np.log(10) * np.asarray(evaluate(tail.given(alpha=alpha, m_h=m_h, C=1), _TAIL_TOLERANCE).log10)
