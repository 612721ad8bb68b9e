"""The seven ways to cover one matrix. Proofs: docs/theory/covering.md.

A matrix A multiplies m vectors of norm at most ``radius``, and a centre A′ must have |(A − A′)x| ≤ ``error``
on each of them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import sympy
from sympy import floor, log, sqrt

from bounds.covering._matrix import Matrix, Quantity, smallest


@dataclass(frozen=True, eq=False)
class VolumeCover:
    """An entropy of ``overhead + dimension · ln(1 + widening · norm · radius/error)``."""

    name: str
    dimension: Callable[[Matrix], Quantity]
    widening: Callable[[Matrix], Quantity]
    overhead: Callable[[Matrix], Quantity] = lambda matrix: 0

    def span(self, matrix: Matrix, radius: Quantity) -> Quantity:
        """The numerator inside the logarithm."""
        return self.widening(matrix) * matrix.norm * radius

    def entropy(self, matrix: Matrix, radius: Quantity, error: Quantity, m: Quantity) -> Quantity:
        return self.overhead(matrix) + self.dimension(matrix) * self._nats_per_dimension(
            matrix, radius, error
        )

    def _nats_per_dimension(self, matrix: Matrix, radius: Quantity, error: Quantity) -> Quantity:
        return log(1 + self.span(matrix, radius) / error, evaluate=False)


@dataclass(frozen=True, eq=False)
class SchattenCover(VolumeCover):
    """The rank cover of what is left after small singular values are dropped."""

    def entropy(self, matrix: Matrix, radius: Quantity, error: Quantity, m: Quantity) -> Quantity:
        assert matrix.schatten is not None
        power, total = matrix.schatten
        kept = smallest(largest_rank(matrix), floor(total * (2 * radius / error) ** power))
        return kept * (matrix.rows + matrix.columns) * self._nats_per_dimension(matrix, radius, error)


@dataclass(frozen=True, eq=False)
class NormCover:
    """An entropy of ``(bound · radius/error)² · step_cost``."""

    name: str
    bound: Callable[[Matrix], Quantity]
    step_cost: Callable[[Matrix, Quantity], Quantity]

    def entropy(self, matrix: Matrix, radius: Quantity, error: Quantity, m: Quantity) -> Quantity:
        return (self.bound(matrix) * radius / error) ** 2 * self.step_cost(matrix, m)


Cover = VolumeCover | NormCover


def largest_rank(matrix: Matrix) -> Quantity:
    return smallest(matrix.rows, matrix.columns) if matrix.rank is None else matrix.rank


def _implied_sum(count: Quantity, matrix: Matrix) -> Quantity:
    """Bound a sum of ``count`` entries or row norms from the spectral norm, by Cauchy-Schwarz."""
    return sqrt(count * largest_rank(matrix)) * matrix.norm


def _vector_norm(matrix: Matrix) -> sympy.Expr:
    return matrix.norm if matrix.B_21 is None else smallest(matrix.norm, matrix.B_21)


def _rank_deficiency(matrix: Matrix) -> Quantity:
    """How far the rank is below full."""
    return smallest(matrix.rows, matrix.columns) - largest_rank(matrix)


BALL = VolumeCover("ball", lambda matrix: matrix.entries, widening=lambda matrix: 2)
RANK = VolumeCover(
    "rank", lambda matrix: largest_rank(matrix) * (matrix.rows + matrix.columns), widening=lambda matrix: 4
)
MANIFOLD = VolumeCover(
    "manifold",
    lambda matrix: largest_rank(matrix) * (matrix.rows + matrix.columns - largest_rank(matrix)),
    widening=lambda matrix: sqrt(largest_rank(matrix) * _rank_deficiency(matrix) + 4),
    overhead=lambda matrix: largest_rank(matrix) * log(_rank_deficiency(matrix) + 1),
)
SCHATTEN = SchattenCover("schatten", RANK.dimension, widening=lambda matrix: 8)
ENTRYWISE = NormCover(
    "entrywise",
    lambda matrix: _implied_sum(matrix.entries, matrix) if matrix.B_11 is None else matrix.B_11,
    lambda matrix, m: log(2 * matrix.entries + 1),
)
VECTOR = NormCover("vector", _vector_norm, lambda matrix, m: log(2 * m + 1))
L21 = NormCover(
    "l21",
    lambda matrix: _implied_sum(matrix.rows, matrix) if matrix.B_21 is None else matrix.B_21,
    lambda matrix, m: 4 * log(2 * m + 1) + log(matrix.rows + 1),
)
