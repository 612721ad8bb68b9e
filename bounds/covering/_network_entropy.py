"""Combine the matrices' covers into the network's log covering number.

A plan assigns one cover to each matrix. The scale ε is split among the matrices: any split is valid, and
this one is the best or nearly so.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from sympy import Add, Rational, log

from bounds.covering._composition import Define
from bounds.covering._matrix import Matrix, Quantity, float_log
from bounds.covering._matrix_covers import Cover, NormCover, SchattenCover, VolumeCover

_MOST_LOGARITHMS = 16
_KNOTS = 8
_USEFUL_SCALES, _MOST_LOSS = np.logspace(-6, 0, 4), 1.1
_THIRD = Rational(1, 3)


@dataclass(frozen=True, eq=False)
class CoveredPiece:
    """A piece of the network under one cover."""

    cover: Cover
    matrix: Matrix
    sensitivity: Quantity
    """Input radius times total gain: how far the network's output moves per unit change of the matrix."""
    copies: Quantity
    inputs: Quantity
    """How many vectors of the sample the matrix multiplies."""

    @cached_property
    def weight(self) -> Quantity:
        """One copy's share of ε is in proportion to this, among covers of the same kind."""
        if isinstance(self.cover, VolumeCover):
            return self.cover.dimension(self.matrix)
        size = self.cover.bound(self.matrix) * self.sensitivity
        size = size.evalf() if size.is_number else size
        return size ** (2 * _THIRD) * self.cover.step_cost(self.matrix, self.inputs) ** _THIRD

    @cached_property
    def total_weight(self) -> Quantity:
        return self.copies * self.weight

    @cached_property
    def span_per_dimension(self) -> Quantity:
        assert isinstance(self.cover, VolumeCover)
        return self.cover.span(self.matrix, self.sensitivity) / self.weight

    def entropy(self, error: Quantity) -> Quantity:
        """The entropy of all copies, when each may move the network's output by ``error``."""
        return self.copies * self.cover.entropy(self.matrix, self.sensitivity, error, self.inputs)


@dataclass(frozen=True)
class Shares:
    """The volume covers' total dimension P, the norm covers' constant K, and the scale of each kind."""

    P: Quantity
    K: Quantity
    volume_scale: Quantity
    norm_scale: Quantity

    def error_of(self, piece: CoveredPiece) -> Quantity:
        if isinstance(piece.cover, NormCover):
            return self.norm_scale * piece.weight / self.K**_THIRD
        return self.volume_scale * piece.weight / self.P


def split_scale(plan: Sequence[CoveredPiece], eps: Quantity, define: Define) -> Shares:
    volume_weights = [piece.total_weight for piece in plan if isinstance(piece.cover, VolumeCover)]
    norm_weights = [piece.total_weight for piece in plan if isinstance(piece.cover, NormCover)]
    P, K = define("P", Add(*volume_weights)), define("K", Add(*norm_weights) ** 3)
    if not (volume_weights and norm_weights):
        return Shares(P, K, eps, eps)
    # The best odds for the norm covers solve odds³ = z(1 + odds)². This matches that at both ends, and its
    # last term keeps the share above zero when K is.
    z = define("z", 2 * K / (P * eps**2))
    odds = define("odds", z**_THIRD + z + sympy.Float(1e-9))
    return Shares(P, K, eps / (1 + odds), eps / (1 + 1 / odds))


def plan_entropy(plan: Sequence[CoveredPiece], eps: Quantity, define: Define) -> Quantity:
    """The sum of the pieces' entropies, with like terms gathered."""
    shares = split_scale(plan, eps, define)
    terms = [shares.K / shares.norm_scale**2]
    dimensions = defaultdict(list)
    for piece in plan:
        if isinstance(piece.cover, SchattenCover):
            terms.append(piece.entropy(shares.error_of(piece)))
        elif isinstance(piece.cover, VolumeCover):
            dimensions[piece.span_per_dimension].append(piece.total_weight)
            terms.append(piece.copies * piece.cover.overhead(piece.matrix))
    gathered = _gather_logarithms({span: Add(*sizes) for span, sizes in dimensions.items()})
    per_error = shares.P / shares.volume_scale
    return Add(*terms, *(weight * log(1 + span * per_error) for span, weight in gathered.items()))


def _gather_logarithms(weights: dict[Quantity, Quantity]) -> dict[Quantity, Quantity]:
    """Bound a long sum of terms w·ln(1 + s·x), given as {s: w}, by a sum of a few such terms.

    Such a term is convex in ln s, so moving its weight to the two knots around ln s can only raise it. It is
    linear where s·x is large, so there nothing is lost. In a network that contracts strongly it is small
    even at useful scales, and the sum is then left as it is.
    """
    if len(weights) <= _MOST_LOGARITHMS or not all(s.is_Number and w.is_Number for s, w in weights.items()):
        return weights
    logs = np.array([float_log(span) for span in weights])
    sizes = np.array([float(weight) for weight in weights.values()])
    # Knots crowd at the small end, where the terms bend first.
    knots = np.unique(np.quantile(logs, np.linspace(0, 1, _KNOTS) ** 3))
    moved = np.array([sizes @ np.interp(logs, knots, hat) for hat in np.eye(len(knots))])
    log_x = np.log(sizes.sum() / _USEFUL_SCALES)[:, None]
    if (np.logaddexp(0, knots + log_x) @ moved > _MOST_LOSS * np.logaddexp(0, logs + log_x) @ sizes).any():
        return weights
    return {sympy.exp(sympy.Float(knot)): sympy.Float(size) for knot, size in zip(knots, moved, strict=True)}
