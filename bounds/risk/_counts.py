"""What the bounds from a count of examples share: their value at any size, on the safe side."""

from collections.abc import Callable

import numpy as np

from bounds.core.evaluate.wide import Array
from bounds.risk._kl import kl_inverse

_MOST_COUNTED = 1e9
_LEAST_DELTA = 1e-250
_POISSON_RATIO = 1e14
_ROUNDING_MARGIN = 1e-11

Rate = Callable[[Array, Array, Array], Array]
"""A function of a count, n and δ, or of their logarithms."""


def at_any_size(exact: Rate, *, nats: Callable[[Array, Array], Array]) -> tuple[Rate, Rate]:
    """``numeric`` and ``in_logs`` for a rate that ``exact`` gives at ordinary sizes with count < n.

    At larger n the count is Poisson, and the rate is proportional to 1/n. At a huge count or a tiny δ,
    Chernoff's bound takes over, with a budget of ``nats(ln n, ln δ)``.
    """

    def in_logs(log_count: Array, log_n: Array, log_delta: Array) -> Array:
        with np.errstate(all="ignore"):
            count, delta = np.rint(np.exp(log_count)), np.exp(log_delta)
            ordinary = (count <= _MOST_COUNTED) & (delta >= _LEAST_DELTA) & (log_count < log_n)
            count, delta = np.where(ordinary, count, 0), np.where(ordinary, delta, 0.5)
            log_size = np.minimum(log_n, np.log(_POISSON_RATIO * (count + 1)))
            rate = np.log(exact(count, np.exp(log_size), delta)) + log_size - log_n + _ROUNDING_MARGIN
            chernoff = kl_inverse.in_logs(log_count - log_n, np.log(nats(log_n, log_delta)) - log_n)
        return np.minimum(np.where(ordinary & np.isfinite(rate), rate, chernoff), 0.0)

    def numeric(count: Array, n: Array, delta: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.exp(in_logs(*np.broadcast_arrays(np.log(count), np.log(n), np.log(delta))))

    return numeric, in_logs
