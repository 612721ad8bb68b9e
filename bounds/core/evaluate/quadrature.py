"""Integrals of a non-negative function over a range of positive numbers, erring upward."""

from collections.abc import Callable

import numpy as np

from bounds.core.evaluate import wide
from bounds.core.evaluate.wide import Array, Wide

_PANELS = 12  # on each half of the range
_FINE = np.polynomial.legendre.leggauss(8)
_COARSE = np.polynomial.legendre.leggauss(4)
_POSITIONS = (np.concatenate([_FINE[0], _COARSE[0]]) + 1) / 2
_OPEN_END = 2000.0  # how far, in ln x, a range that ends at 0 or ∞ is followed

NODES = 2 * _PANELS * len(_POSITIONS)


def integrate(integrand: Callable[[Wide], Wide], low: Wide, high: Wide, shape: tuple[int, ...]) -> Wide:
    """Gauss–Legendre in ln x, plus each panel's disagreement with a rule of half the order.

    ``integrand`` takes points of shape (NODES, *shape). Panels widen away from both ends, because an
    entropy integral has its mass at one end or spread evenly in ln x.
    """
    with np.errstate(all="ignore"):
        start, stop = np.broadcast_to(low.log, shape), np.broadcast_to(high.log, shape)
        from_zero, to_infinity = start == -np.inf, stop == np.inf
        start = np.where(from_zero, np.where(to_infinity, 0.0, stop) - _OPEN_END, start)
        stop = np.where(to_infinity, np.maximum(start, 0.0) + _OPEN_END, stop)

        def leading(values: Array) -> Array:
            return np.reshape(values, (-1,) + (1,) * len(shape))

        half = (stop - start) / 2
        # Past a depth of 1000 the panels stay put, so that their error does not drift and pass for a rate.
        depths = np.expm1(leading(np.linspace(0, 1, _PANELS + 1)) * np.log1p(np.minimum(half, 1000)))
        depths[-1] = half
        edges = np.concatenate([start + depths, (stop - depths)[-2::-1]])
        widths = np.abs(np.diff(edges, axis=0))
        nodes = edges[:-1, None] + widths[:, None] * leading(_POSITIONS)

    heights = integrand(Wide.from_log(nodes.reshape(NODES, *shape))).broadcast_to((NODES, *shape))

    with np.errstate(all="ignore"):
        logs = np.where(heights.sign < 0, np.nan, heights.log).reshape(nodes.shape) + nodes
        scale = logs.max(axis=(0, 1))
        scaled = np.exp(logs - scale)
        fine = widths / 2 * (scaled[:, : len(_FINE[1])] * leading(_FINE[1])).sum(axis=1)
        coarse = widths / 2 * (scaled[:, len(_FINE[1]) :] * leading(_COARSE[1])).sum(axis=1)
        total = (fine + np.abs(fine - coarse)).sum(axis=0)
        diverges = (from_zero & (fine[0] > 1e-12 * total)) | (to_infinity & (fine[-1] > 1e-12 * total))
        log = np.where(np.isinf(scale), scale, np.where(diverges, np.inf, scale + np.log(total)))
        empty = wide.at_most(high, low) & wide.at_most(low, high)
        backward = wide.less(high, low) | (low.sign < 0)
        return Wide.from_log(np.where(empty, -np.inf, np.where(backward, np.nan, log)))
