"""The weighted POD of an attention head, and the loss that it predicts. See docs/theory/heads.md.

These are predictions, not bounds. Vectors are rows, and leading axes count heads.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_FLOOR = 1e-9
"""Before a second moment is inverted, its eigenvalues are raised to this share of their mean."""


@dataclass(frozen=True, eq=False)
class Modes:
    """A vector's coordinates in the POD are ``x @ encoder``, and ``coordinates @ decoder`` gives it back."""

    spectrum: np.ndarray
    """(..., D), from the largest singular value down."""
    encoder: np.ndarray
    decoder: np.ndarray

    def projection(self, rank: ArrayLike) -> np.ndarray:
        """P_m, which keeps the first ``rank`` coordinates. Each head may have a rank of its own."""
        kept = np.arange(self.spectrum.shape[-1]) < np.asarray(rank)[..., None, None]
        return (self.encoder * kept) @ self.decoder


def weighted_modes(moment: ArrayLike, weight: ArrayLike) -> Modes:
    """Find, for each rank, the P that minimises tr[(I − P)ᵀ A (I − P) B].

    With A^½ B^½ = W Σ Zᵀ it is A^−½ W_m W_mᵀ A^½, and the minimum is the sum of σ_k² over k > m.

    Args:
        moment: A, the mean of xᵀx over the vectors that are projected. Shape (..., D, D).
        weight: B, which prices an error in each direction.

    Returns:
        The singular values and the two bases.

    >>> modes = weighted_modes(np.diag([4.0, 1]), np.diag([1.0, 9]))
    >>> modes.spectrum.round(6).tolist(), modes.projection(1).round(6).diagonal().tolist()
    ([3.0, 2.0], [0.0, 1.0])
    """
    variances, axes = _principal_axes(moment)
    prices, priced_axes = _principal_axes(weight)
    weight_root = priced_axes * np.sqrt(prices)
    left, spectrum, _ = np.linalg.svd((axes * np.sqrt(variances)).mT @ weight_root)
    mean = variances.mean(-1, keepdims=True)
    scales = np.sqrt(np.maximum(variances, np.where(mean > 0, _FLOOR * mean, 1)))
    return Modes(spectrum, (axes / scales) @ left, ((axes * scales) @ left).mT)


def _principal_axes(matrix: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues as a row, and eigenvectors. Rounding errors are zeroed, since a root would magnify them."""
    values, vectors = np.linalg.eigh(np.asarray(matrix, float))
    rounding = values.shape[-1] * np.finfo(float).eps * values[..., -1:]
    return np.where(values > rounding, values, 0)[..., None, :], vectors


def tails(spectrum: ArrayLike) -> np.ndarray:
    """T_m, the sum of σ_k² over k > m, for m = 0 to D along the last axis.

    >>> tails([3, 2]).tolist()
    [13.0, 4.0, 0.0]
    """
    squares = np.square(spectrum, dtype=float)
    return np.concatenate([squares[..., ::-1].cumsum(-1)[..., ::-1], np.zeros_like(squares[..., :1])], -1)


def second_order_cost(change: ArrayLike, *, regression: bool) -> np.ndarray:
    """What a squared first-order change costs: half of it in nats, or all of it in mean square."""
    return np.asarray(change) * (1.0 if regression else 0.5)


def extra_loss(spectra: np.ndarray, m_h: int, *, regression: bool) -> float:
    """The predicted loss of a model trained with these heads at dimension ``m_h``, above the widest model's.

    >>> extra_loss(np.array([[3.0, 2], [1, 1]]), 1, regression=False)
    2.5
    """
    dropped = tails(spectra)[..., min(m_h, spectra.shape[-1])].sum()
    return float(second_order_cost(dropped, regression=regression))


def cut_costs(changes: np.ndarray, *, labels: float, regression: bool) -> np.ndarray:
    """Each example's estimate of what a cut costs a label: the mean of e², halved for nats.

    Args:
        changes: e, the cut's first-order change in an example's summed loss. Shape (examples, draws, ...).
            For heads that are cut together, pass the sum of their e.
        labels: The mean number of labels in an example.
        regression: Whether the cost is a mean square.

    >>> cut_costs(np.array([[1.0, 3], [2, 2]]), labels=5, regression=False).tolist()
    [0.5, 0.4]
    """
    return second_order_cost(np.square(changes).mean(1, dtype=float), regression=regression) / labels


def share_budget(costs: np.ndarray, budget: int) -> np.ndarray:
    """Give each head a rank, so that the ranks add up to the budget and the costs to little.

    At a price a dimension, each head takes the rank that minimises its cost plus its bill. The price is the
    lowest that the budget allows, and what is left goes to the heads that gain most.

    Args:
        costs: (heads, ranks), each head's cost at rank 0, 1 and so on. Infinite past its own dimension.
        budget: At most the sum of the heads' dimensions.

    >>> share_budget(np.array([[9.0, 4, 1, 0], [0.3, 0.2, 0.1, 0]]), 4).tolist()
    [3, 1]
    """
    steps, heads = np.arange(costs.shape[1]), np.arange(len(costs))
    high = costs[np.isfinite(costs)].max() + np.finfo(float).tiny
    low = high * 1e-30
    for _ in range(40):
        price = np.sqrt(low) * np.sqrt(high)
        low, high = (price, high) if (costs + price * steps).argmin(1).sum() > budget else (low, price)
    ranks = (costs + high * steps).argmin(1)
    while ranks.sum() < budget:
        added = steps - ranks[:, None]
        gains = (costs[heads, ranks][:, None] - costs) / np.maximum(added, 1)
        gains[(added < 1) | (added > budget - ranks.sum())] = -np.inf
        head, rank = np.unravel_index(gains.argmax(), gains.shape)
        ranks[head] = rank
    return ranks
