"""Norms, ranks and spectra in float64, by exact decompositions and in bounded memory."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Norms:
    """What is measured of one matrix of shape (out, in)."""

    spectrum: np.ndarray
    """The singular values, largest first."""
    row_norms: np.ndarray
    column_norms: np.ndarray
    entrywise: float
    tolerance: float
    """Rounding alone can account for singular values up to this size."""
    precision: torch.dtype
    rank_limit: int
    """A bound that follows from shapes and adapters, never from rounding."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_norms), len(self.column_norms)

    @property
    def spectral(self) -> float:
        return float(self.spectrum[0])

    @property
    def l21(self) -> float:
        return float(self.row_norms.sum())

    @property
    def rank(self) -> int:
        return int((self.spectrum > self.tolerance).sum())

    def of_rank(self, limit: int) -> "Norms":
        return replace(self, rank_limit=min(self.rank_limit, limit))

    def row(self) -> dict[str, float | int]:
        frobenius = float(np.linalg.norm(self.row_norms))
        return {
            "spectral": self.spectral,
            "frobenius": frobenius,
            "l21": self.l21,
            "entrywise": self.entrywise,
            "stable_rank": (frobenius / self.spectral) ** 2 if self.spectral else 0.0,
            "rank": self.rank,
        }


def matrix_norms(matrix: Tensor) -> Norms:
    """Measure a matrix, or a vector as a column. It is converted to float64 a band of rows at a time."""
    matrix = matrix.reshape(len(matrix), -1)
    height, width = matrix.shape
    if height < width:
        tall = matrix_norms(matrix.T)
        return replace(tall, row_norms=tall.column_norms, column_norms=tall.row_norms)
    # The Gram matrix is quickest, and resolves singular values down to 1e-8 of the largest: below the
    # tolerance of every precision but float64. That one takes the triangular factor of a QR decomposition.
    by_gram = matrix.dtype != torch.float64
    small = np.zeros((width, width))
    row_norms, entrywise = [], 0.0
    for stored in matrix.split(_ROWS_AT_ONCE):
        band = stored.double().numpy()
        row_norms.append(np.sqrt(np.einsum("ij,ij->i", band, band)))
        entrywise += float(np.abs(band).sum())
        small = small + band.T @ band if by_gram else _triangle(np.vstack([small, band]))
    if by_gram:
        spectrum, columns = np.sqrt(np.linalg.eigvalsh(small)[::-1].clip(min=0)), np.sqrt(small.diagonal())
    else:
        spectrum, columns = np.linalg.svdvals(small), np.linalg.norm(small, axis=0)
    rows = np.concatenate(row_norms)
    tolerance = _tolerance(spectrum[0], rows, columns, matrix.dtype)
    return Norms(spectrum, rows, columns, entrywise, tolerance, matrix.dtype, rank_limit=width)


def product_norms(left: Tensor, right: Tensor, precision: torch.dtype) -> Norms:
    """Measure ``left @ right``, for a tall and a wide float64 factor that were stored in ``precision``."""
    factors = left.numpy(), right.numpy().T
    first, second = map(_triangle, factors)
    sizes = [float(np.linalg.norm(triangle, 2)) for triangle in (first, second)]
    errors = [
        _tolerance(size, np.linalg.norm(factor, axis=1), np.linalg.norm(factor, axis=0), precision)
        for size, factor in zip(sizes, factors, strict=True)
    ]
    return Norms(
        spectrum=np.linalg.svdvals(first @ second.T),
        row_norms=np.linalg.norm(factors[0] @ second.T, axis=1),
        column_norms=np.linalg.norm(factors[1] @ first.T, axis=1),
        entrywise=sum(float((band @ right).abs_().sum()) for band in left.split(_ROWS_AT_ONCE)),
        tolerance=errors[0] * sizes[1] + sizes[0] * errors[1],
        precision=precision,
        rank_limit=min(len(first), len(second)),
    )


def _triangle(tall: np.ndarray) -> np.ndarray:
    """R of the QR decomposition. It has the matrix's singular values and column norms."""
    return np.asarray(np.linalg.qr(tall, mode="r"))


def _tolerance(
    spectral: float, row_norms: np.ndarray, column_norms: np.ndarray, precision: torch.dtype
) -> float:
    """The size of the singular values that rounding adds. docs/theory/real-models.md explains it."""
    stored = torch.finfo(precision)
    side = math.sqrt(len(row_norms)) + math.sqrt(len(column_norms))
    largest_lines = float(row_norms.max() + column_norms.max())
    storing = stored.eps / 2 * (largest_lines + stored.smallest_normal * side)
    computing = min(stored.eps, torch.finfo(torch.float32).eps) * side * spectral
    return storing + computing
