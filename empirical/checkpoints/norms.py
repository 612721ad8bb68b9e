"""Norms, ranks and spectra in float64, by exact decompositions and in bounded memory."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Norms:
    """What is measured of one matrix of shape (out, in)."""

    spectrum: Tensor
    """The singular values, largest first."""
    row_norms: Tensor
    column_norms: Tensor
    entrywise: float
    tolerance: float
    """Rounding alone can account for singular values up to this size."""

    @property
    def spectral(self) -> float:
        return float(self.spectrum[0])

    @property
    def l21(self) -> float:
        return float(self.row_norms.sum())

    @property
    def rank(self) -> int:
        return int((self.spectrum > self.tolerance).sum())

    def transposed(self) -> "Norms":
        return replace(self, row_norms=self.column_norms, column_norms=self.row_norms)

    def row(self) -> dict[str, float | int]:
        frobenius = float(self.row_norms.norm())
        return {
            "spectral": self.spectral,
            "frobenius": frobenius,
            "l21": self.l21,
            "entrywise": self.entrywise,
            "stable_rank": (frobenius / self.spectral) ** 2 if self.spectral else 0.0,
            "rank": self.rank,
        }


def matrix_norms(matrix: Tensor, precision: torch.dtype | None = None) -> Norms:
    """``precision`` is that of the stored entries, where they have been converted since."""
    if matrix.shape[0] < matrix.shape[1]:
        return matrix_norms(matrix.T, precision).transposed()
    # A tall matrix has the singular values of its triangular factor, which can be built a band at a time.
    triangle = matrix.new_zeros(0, matrix.shape[1], dtype=torch.float64)
    row_norms, column_squares, entrywise = [], triangle.new_zeros(matrix.shape[1]), 0.0
    for stored in matrix.split(_ROWS_AT_ONCE):
        band = stored.double()
        squares = band.square()
        row_norms.append(squares.sum(1).sqrt())
        column_squares += squares.sum(0)
        entrywise += float(band.abs().sum())
        triangle = torch.cat([triangle, band])
        if len(triangle) > matrix.shape[1]:
            triangle = _triangle(triangle)
    spectrum, rows, columns = torch.linalg.svdvals(triangle), torch.cat(row_norms), column_squares.sqrt()
    tolerance = _tolerance(float(spectrum[0]), rows, columns, precision or matrix.dtype)
    return Norms(spectrum, rows, columns, entrywise, tolerance)


def product_norms(left: Tensor, right: Tensor, precision: torch.dtype) -> Norms:
    """Of ``left @ right``, for a tall and a wide float64 factor that were stored in ``precision``."""
    product = left @ right
    first, second = matrix_norms(left, precision), matrix_norms(right, precision)
    spectrum = torch.linalg.svdvals(_triangle(left) @ _triangle(right.T).T)
    entrywise = float(product.abs_().sum())
    product.square_()
    tolerance = first.tolerance * second.spectral + first.spectral * second.tolerance
    return Norms(spectrum, product.sum(1).sqrt(), product.sum(0).sqrt(), entrywise, tolerance)


def _triangle(tall: Tensor) -> Tensor:
    return torch.linalg.qr(tall, mode="r").R


def _tolerance(spectral: float, row_norms: Tensor, column_norms: Tensor, precision: torch.dtype) -> float:
    """The size of the singular values that rounding adds. docs/theory/real-models.md explains it."""
    stored = torch.finfo(precision)
    side = math.sqrt(len(row_norms)) + math.sqrt(len(column_norms))
    largest_lines = float(row_norms.max() + column_norms.max())
    storing = stored.eps / 2 * (largest_lines + stored.smallest_normal * side)
    computing = min(stored.eps, torch.finfo(torch.float32).eps) * side * spectral
    return storing + computing
