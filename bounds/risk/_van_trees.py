"""A floor under the mean excess risk of every estimator. Proof: docs/theory/prediction.md."""

from typing import Any

import numpy as np
import sympy
from numpy.typing import ArrayLike

from bounds.core import Bound, InputError
from bounds.core.checks import finite_array
from bounds.core.evaluate.wide import Array
from bounds.core.symbols import n, sigma
from bounds.risk._prediction import MOST_DIRECTIONS, SpectralSum
from bounds.risk._symbols import INDEPENDENT, MEAN_EXCESS, SCALAR

_P_LOW = sympy.Symbol("P_low", nonnegative=True)
_ROUNDING = 1e-9


class weighted_trace(SpectralSum):
    """``weighted_trace(t, *λ, *gains, *losses)`` is Σ g/(λ + t), with g = gain − loss, and at least 0.

    An estimate of g can be negative, and the arguments of a Special must have logarithms.
    """

    summand = ("g_j/(lambda_j + {t})", r"\frac{g_j}{\lambda_j + {t}}")

    @staticmethod
    def numeric(shift: Array, *data: Array) -> Array:
        eigenvalues, gains, losses = np.split(np.stack(data), 3)
        return np.maximum(((gains - losses) / (eigenvalues + shift)).sum(0), 0)


class VanTreesBound(Bound):
    """A van Trees lower bound that knows its Monte Carlo error. Made by `van_trees`.

    Example:
        >>> import bounds
        >>> estimates = [[[0.9]], [[1.0]], [[1.1]]]
        >>> floor = bounds.risk.van_trees(estimates, estimates, prior_scale=0.1, sigma=1)
        >>> round(floor(n=100).value, 4), floor.side
        (0.005, 'lower')
    """

    _without_each: tuple[Bound, ...] = ()

    def standard_error(self, **values: Any) -> Array:
        """Estimate the Monte Carlo standard error of the bound's value, by the jackknife.

        Args:
            **values: ``n``, and ``sigma`` unless it is fixed.

        Returns:
            A number, or one for each ``n``. It is 0 if the matrices were given as exact.

        Example:
            >>> import bounds
            >>> estimates = [[[0.9]], [[1.0]], [[1.1]]]
            >>> floor = bounds.risk.van_trees(estimates, estimates, prior_scale=0.1, sigma=1)
            >>> round(floor.standard_error(n=100), 5)
            0.00014
        """
        others = self._without_each or (self,)
        estimates = np.array([bound(**{**self.values, **values}).value for bound in others])
        error = np.sqrt((len(others) - 1) * estimates.var(0))
        return error if error.ndim else error.item()


def van_trees(fisher: ArrayLike, gram: ArrayLike, /, *, prior_scale: float, **values: Any) -> VanTreesBound:
    """Bound the mean excess risk of every estimator from below, for teachers f_θ with θ ~ N(θ₀, s²·I).

    The bound is tr[(nF/σ² + I/s²)⁻¹ G], under Gaussian noise. It holds on average over θ, and so for the
    worst teacher, but not for each one.

    Args:
        fisher: F = E_θ E_x ∇f ∇fᵀ, of shape (P, P). Or a stack (R, P, P) of R ≥ 2 independent, unbiased
            estimates: the result is then an indication, with a ``standard_error``.
        gram: G = E_x ḡ ḡᵀ with ḡ = E_θ ∇f, of the same shape. An unbiased estimate takes its two factors ḡ
            from independent draws of θ.
        prior_scale: The prior's standard deviation s.
        **values: Keywords to fix: ``sigma`` or ``n``.

    Returns:
        A lower Bound in ``n`` and ``sigma``.

    Example:
        >>> import bounds, numpy as np
        >>> floor = bounds.risk.van_trees(np.eye(8), np.eye(8), prior_scale=1, sigma=0.5)  # a linear model
        >>> round(floor(n=1000).value, 5), floor.rate("n")
        (0.002, Rate(power=-1, log_power=0))
    """
    F, G = finite_array(fisher, "the Fisher matrix"), finite_array(gram, "the Gram matrix")
    if F.shape != G.shape or F.ndim not in (2, 3) or F.shape[-1] != F.shape[-2] or not F.size:
        raise InputError(f"F and G must both have shape (P, P) or (R, P, P), not {F.shape} and {G.shape}")
    if F.shape[-1] > MOST_DIRECTIONS:
        raise InputError(f"F has {F.shape[-1]:,} parameters, and the limit is {MOST_DIRECTIONS:,}")
    if F.ndim == 3 and len(F) < 2:
        raise InputError("a Monte Carlo error needs at least 2 independent estimates of F and G")
    scale = float(finite_array(prior_scale, "prior_scale", axes=0))
    if not 1e-100 < scale < 1e100:
        raise InputError(f"prior_scale must be one number from 1e-100 to 1e100, not {prior_scale!r}")
    F, G = ((matrix + matrix.swapaxes(-1, -2)) / 2 for matrix in (F, G))
    if F.ndim == 2:
        if np.linalg.eigvalsh(F - G)[0] < -1e-6 * np.abs(F).max():
            raise InputError("F − G is a covariance, but it has a negative eigenvalue: are F and G swapped?")
        return _floor(F, G, scale).given(**values)
    bound = _floor(F.mean(0), G.mean(0), scale)
    bound._without_each = tuple(
        _floor(np.delete(F, index, 0).mean(0), np.delete(G, index, 0).mean(0), scale)
        for index in range(len(F))
    )
    return bound.as_indication("F and G are Monte Carlo means").given(**values)


def _floor(F: Array, G: Array, prior_scale: float) -> VanTreesBound:
    """In the eigenbasis of F the trace is a sum, with g the diagonal of G."""
    eigenvalues, basis = np.linalg.eigh(F)
    if eigenvalues[-1] <= 0 or eigenvalues[0] < -1e-6 * eigenvalues[-1]:
        raise InputError("the Fisher matrix must have a positive eigenvalue, and no negative one")
    # G ≤ F, so a direction in which F is rounding error holds nothing but rounding error.
    kept = eigenvalues > _ROUNDING * eigenvalues[-1]
    weights = ((G @ basis) * basis).sum(0)[kept]
    data = np.concatenate([eigenvalues[kept], weights.clip(0), (-weights).clip(0)])
    return VanTreesBound(
        "risk.van_trees",
        sigma**2 * _P_LOW / n,
        definitions=[(_P_LOW, weighted_trace(sigma**2 / (n * prior_scale**2), *data.tolist()))],
        title="Least mean excess risk of any estimator",
        lhs=r"\mathbb{E}_\theta\,\mathbb{E}\,\|\hat f - f_\theta\|^2",
        side="lower",
        **MEAN_EXCESS,
        assumptions=[
            INDEPENDENT,
            SCALAR,
            sigma > 0,
            "labels are f_θ(X) plus Gaussian noise of standard deviation σ",
            "f_θ(x) is locally Lipschitz in θ",
            f"the risk is averaged over θ ~ N(θ₀, s²·I), with s = {prior_scale:g}",
        ],
        trivial=0,
    )
