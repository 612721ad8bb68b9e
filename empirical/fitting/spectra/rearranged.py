"""The POD spectrum of an attention kernel, before and after its inputs are reordered or mixed."""

import math
from collections.abc import Sequence

import numpy as np

from bounds import InputError
from empirical.fitting.spectra.kernel import MAX_PAIRS, Kernel, KernelSpectrum, kernel_spectrum
from empirical.inputs.numbers import COUNT

_MAX_POINTS = math.isqrt(MAX_PAIRS)


def rearranged_spectra(
    kernel: Kernel,
    *,
    order: Sequence[int] | None = None,
    mixing: tuple[float, float] | None = None,
    points: int = 256,
    centre: bool = True,
) -> dict[str, KernelSpectrum]:
    """Show how reordering or mixing the tokens changes the singular values of a kernel on [0, 1]².

    Args:
        kernel: A function of a query and a key that broadcasts.
        order: A permutation of the positions 0 to N − 1. Position t holds the tokens from t/N to (t + 1)/N,
            and reordering moves them to position ``order[t]``.
        mixing: Weights (a, b). Mixing replaces the key v by a·u + b·v, so the kernel must be defined there.
        points: The size of the even grid of tokens, rounded up to a multiple of N. At most 4,096.
        centre: Whether to subtract each query's mean over the keys, which softmax ignores.

    Returns:
        A ``KernelSpectrum`` under ``"original"``, and under ``"reordered"`` and ``"mixed"`` if asked for.

    >>> import empirical, numpy as np
    >>> wave = lambda u, v: 1 + 2 * np.sin(2 * np.pi * u) * np.sin(2 * np.pi * v)
    >>> spectra = empirical.rearranged_spectra(wave, order=[3, 1, 2, 0], mixing=(1, 1), centre=False)
    >>> for name, spectrum in spectra.items():
    ...     print(name, spectrum.singular_values[:3].round(4).tolist())
    original [1.0, 1.0, 0.0]
    reordered [1.0, 1.0, 0.0]
    mixed [1.2622, 0.5, 0.3961]
    """
    if not callable(kernel):
        raise InputError(f"the kernel must be a function of a query and a key, not {type(kernel).__name__}")
    places = np.asarray([0] if order is None else order)
    if places.ndim != 1 or places.dtype.kind not in "iu" or sorted(places) != list(range(len(places))):
        raise InputError("order must hold each of the positions 0 to N − 1 once")
    weights = np.asarray((0, 1) if mixing is None else mixing)
    if weights.shape != (2,) or weights.dtype.kind not in "iuf" or not np.isfinite(weights).all():
        raise InputError("mixing must be two finite weights (a, b), for the key a·u + b·v")
    COUNT.check(points=points)
    size = -(-int(points) // len(places)) * len(places)
    if size > _MAX_POINTS:
        raise InputError(f"the grid would have {size:,} points, and the limit is {_MAX_POINTS:,}")

    tokens = (np.arange(size) + 0.5) / size
    spectra = {"original": kernel_spectrum(kernel, tokens, centre=centre)}
    if order is not None:
        moved = tokens.reshape(len(places), -1)[places].ravel()
        spectra["reordered"] = kernel_spectrum(kernel, moved, centre=centre)
    if mixing is not None:
        a, b = weights
        spectra["mixed"] = kernel_spectrum(lambda u, v: kernel(u, a * u + b * v), tokens, centre=centre)
    return spectra
