"""The POD spectrum of a user's own attention kernel, estimated from a sample of tokens."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bounds.core.errors import InputError
from empirical.fitting.describe import with_interval
from empirical.fitting.fit_table import fit
from empirical.inputs.numbers import NOT_NEGATIVE, whole_numbers
from empirical.store.plain import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PAIRS = 4096**2
_LEAST_SAMPLE = 4
_NUMBERS_AT_ONCE = 2**22
_LEAST_TAIL_KEPT = 0.9
_LEAST_MODES = 6
_RANKS = whole_numbers(0, 10**12)

Kernel = Callable[[np.ndarray, np.ndarray], ArrayLike]


@dataclass(frozen=True, repr=False, eq=False)
class KernelSpectrum:
    """The result of ``empirical.kernel_spectrum``: a sampled kernel's singular values and their decay.

    They are estimates, so a bound that is fed with them is an indication and not a guarantee.

    >>> import empirical, numpy as np
    >>> matrix = np.kron(np.diag([4.0, 2]), np.ones((4, 4)))
    >>> spectrum = empirical.kernel_spectrum(matrix, centre=False)
    >>> spectrum.singular_values[:3].round(9).tolist(), round(spectrum.tail(1), 9), spectrum.rank_for(0.5)
    ([2.0, 1.0, 0.0], 1.0, 2)
    """

    singular_values: np.ndarray
    resolved: int
    """The largest rank at which half of the sample gives nearly the same tail as all of it."""
    alpha: float | None
    """The decay σ_k ∝ k^−α over the resolved modes. None if they are too few."""
    alpha_interval: tuple[float, float] | None
    C: float | None
    """The least C with σ_k ≤ C·k^−α over those modes."""
    reliable: bool
    """Whether α can be quoted."""
    warnings: list[str]

    def tail(self, m_h: int) -> float:
        """Give the squared error of truncating the kernel to a rank.

        Args:
            m_h: How many singular values are kept. More than ``resolved`` is refused.

        Returns:
            The sum of the squares of the other singular values.
        """
        _RANKS.check(m_h=m_h)
        self._require_resolved(m_h)
        return float(np.sum(self.singular_values[m_h:] ** 2))

    def rank_for(self, tolerance: float, *, relative: bool = False) -> int:
        """Find the least rank whose truncation error meets a tolerance.

        Args:
            tolerance: The largest ``tail`` allowed.
            relative: Whether the tolerance is a share of the sum of all the squared singular values.

        Returns:
            The rank. One past ``resolved`` would be too low, and is refused.
        """
        NOT_NEGATIVE.check(tolerance=tolerance)
        tails = _tails(self.singular_values)
        rank = int(np.argmax(tails <= tolerance * (tails[0] if relative else 1)))
        self._require_resolved(rank)
        return rank

    def _require_resolved(self, rank: int) -> None:
        if rank > self.resolved:
            raise InputError(
                f"the sample understates the tail at rank {rank}, as it resolves only {self.resolved}: "
                "give more tokens"
            )

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON values."""
        return plain(vars(self))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the singular values that are resolved and not zero, against their rank.

        Args:
            ax: Where to draw. The default is a new figure.

        Returns:
            The axes.
        """
        from empirical.figures.overlay import overlay

        values = np.trim_zeros(self.singular_values[: max(self.resolved, 1)])
        if not len(values):
            raise InputError("the kernel is zero, so there is nothing to draw")
        table = {"mode": np.arange(1, len(values) + 1), "singular value": values}
        return overlay(table, x="mode", y="singular value", ax=ax)

    def __repr__(self) -> str:
        shown = ", ".join(f"{value:.4g}" for value in self.singular_values[:6])
        alpha = "not estimated" if self.alpha is None else with_interval(self.alpha, self.alpha_interval)
        lines = [
            f"singular values  {shown}{', ...' * (len(self.singular_values) > 6)}",
            f"alpha            {alpha}{'' if self.reliable or self.alpha is None else ', UNRELIABLE'}",
        ]
        return "\n".join([*lines, *(f"warning          {warning}" for warning in self.warnings)])


def kernel_spectrum(
    kernel: Kernel | ArrayLike,
    queries: ArrayLike | None = None,
    keys: ArrayLike | None = None,
    *,
    centre: bool = True,
) -> KernelSpectrum:
    """Estimate the singular values of an attention kernel ρ(u, v), and their decay α, from sample tokens.

    Args:
        kernel: A function of a query and a key that broadcasts, or its matrix with a row per query.
            Queries of shape (n, ...) reach the function as (n, 1, ...), and keys as (1, n, ...).
        queries: Tokens drawn from the distribution of interest, or an even grid over it.
        keys: The same for the keys. The default is ``queries``.
        centre: Whether to subtract each query's mean over the keys, which softmax ignores.

    Returns:
        A ``KernelSpectrum``, which also gives the rank that a tolerance needs.

    >>> import empirical, numpy as np
    >>> tokens = (np.arange(256) + 0.5) / 256
    >>> spectrum = empirical.kernel_spectrum(np.minimum, tokens, centre=False)  # σ_k = 1/(π(k − 1/2))²
    >>> spectrum.singular_values[:3].round(4).tolist(), spectrum.rank_for(1e-4)
    ([0.4053, 0.045, 0.0162], 4)
    """
    matrix = _matrix(kernel, queries, keys)
    values = _singular_values(matrix, centre)
    # Sampling lowers the tail by about m/n, so a tail that survives halving is sound.
    halves = [_tails(_singular_values(matrix[start::2, start::2], centre)) for start in (0, 1)]
    length = min(map(len, halves))
    of_half, of_all = (halves[0][:length] + halves[1][:length]) / 2, _tails(values)[:length]
    agrees = of_half >= _LEAST_TAIL_KEPT * of_all
    rank = int(np.count_nonzero(values))
    saw_every_mode = agrees.all() or 8 * rank <= len(values)
    resolved = len(values) if saw_every_mode else max(int(agrees.argmin()) - 1, 0)

    notes = [f"the kernel has rank {rank} to rounding error, so its tail ends there"]
    if resolved < rank:
        reach = f"{matrix.shape[0]} by {matrix.shape[1]} tokens resolve the tail only up to rank {resolved}"
        notes = [f"{reach}; beyond it the tail is understated, so use more tokens"]
    modes = min(resolved, rank)
    if modes < _LEAST_MODES:
        return KernelSpectrum(values, resolved, None, None, None, False, notes)

    ranks = np.arange(1, modes + 1)
    line = fit(x=ranks, y=values[:modes], form="power", holdout=0, advice=False)
    notes += line.warnings
    if line.exponent <= 0.5:
        notes.append("the POD rate needs α above 1/2, and these modes fall more slowly")
    C = float(np.max(values[:modes] * ranks**line.exponent))
    return KernelSpectrum(values, resolved, line.exponent, line.exponent_interval, C, line.reliable, notes)


def _matrix(kernel: Any, queries: ArrayLike | None, keys: ArrayLike | None) -> np.ndarray:
    if callable(kernel):
        if queries is None:
            raise InputError("a kernel function needs `queries`, a sample of tokens")
        matrix = _evaluate(kernel, np.asarray(queries), np.asarray(queries if keys is None else keys))
    elif queries is not None or keys is not None:
        raise InputError("a kernel matrix takes no tokens: its rows are the queries and its columns the keys")
    else:
        matrix = np.asarray(kernel)
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise InputError(
                f"a kernel must be a function or a real matrix, not an array of shape {matrix.shape}"
            )
        _check_size(*matrix.shape)
    if not np.isfinite(matrix).all():
        raise InputError("the kernel is NaN or infinite at some pair of tokens")
    return matrix if matrix.dtype.kind == "f" else matrix.astype(float)


def _evaluate(kernel: Kernel, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
    _check_size(*(len(tokens) if tokens.ndim else 1 for tokens in (queries, keys)))
    blocks = []
    step = max(_NUMBERS_AT_ONCE // keys.size, 1)
    for start in range(0, len(queries), step):
        part = queries[start : start + step]
        block, shape = np.asarray(kernel(part[:, None], keys[None])), (len(part), len(keys))
        if block.shape not in product((1, len(part)), (1, len(keys))):
            raise InputError(
                f"the kernel must give a number per pair, of shape {shape}, but gave {block.shape}"
            )
        blocks.append(np.broadcast_to(block, shape))
    return np.concatenate(blocks)


def _check_size(queries: int, keys: int) -> None:
    if min(queries, keys) < _LEAST_SAMPLE or queries * keys > MAX_PAIRS:
        raise InputError(
            f"a kernel needs at least {_LEAST_SAMPLE} queries and keys, and at most {MAX_PAIRS} pairs, "
            f"but has {queries} by {keys}"
        )


def _singular_values(matrix: np.ndarray, centre: bool) -> np.ndarray:
    """Of the integral operator under the sample's measure. Those below rounding error are zero."""
    exact = matrix.astype(float)
    scale = math.sqrt(matrix.size)
    relative_error = max(float(np.finfo(matrix.dtype).eps), max(matrix.shape) * np.finfo(float).eps)
    rounding = relative_error * np.linalg.norm(exact) / scale
    if centre:
        exact -= exact.mean(1, keepdims=True)
    values = np.linalg.svd(exact, compute_uv=False) / scale
    return np.where(values > rounding, values, 0.0)


def _tails(values: np.ndarray) -> np.ndarray:
    """The tail after each rank, from zero to all of them."""
    return np.append(np.cumsum(values[::-1] ** 2)[::-1], 0.0)
