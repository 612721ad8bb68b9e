"""Choose a cover for each matrix. Every choice is valid, so rough arithmetic is enough."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import sympy

from bounds.core import InputError, unknown
from bounds.covering._matrix import Matrix, Quantity
from bounds.covering._matrix_covers import (
    BALL,
    ENTRYWISE,
    L21,
    MANIFOLD,
    RANK,
    SCHATTEN,
    VECTOR,
    Cover,
    largest_rank,
)

Choice = tuple[Cover, ...]
"""One cover per piece."""

# What a unit of error costs, in nats. In a risk bound that is about n.
_PRICES = np.logspace(-4, 24, 57)
_ERRORS = np.logspace(-24, 8, 97)
_MOST_MIXTURES = 8
_LEAST_GAIN = 1e-3
# Each Schatten cover is a term of its own in the formula.
_MOST_SCHATTEN = 64
_TYPICAL_INPUTS = 1e6
_HUGE = 1e60


def _by_rank(matrix: Matrix) -> Cover:
    return BALL if matrix.rank is None else RANK


def _by_rows(matrix: Matrix) -> Cover:
    return VECTOR if matrix.rows == 1 else L21


_RULES: dict[str, Callable[[Matrix], Cover]] = {
    "ball": lambda matrix: BALL,
    "rank": _by_rank,
    "manifold": lambda matrix: BALL if matrix.rank is None else MANIFOLD,
    "schatten": lambda matrix: _by_rank(matrix) if matrix.schatten is None else SCHATTEN,
    "entrywise": lambda matrix: ENTRYWISE,
    "l21": _by_rows,
}


def choices(
    name: str,
    matrices: Sequence[Matrix],
    sensitivities: Sequence[Quantity],
    typical: Callable[[Quantity], float],
) -> list[Choice]:
    """The choices that the cover ``name`` compares. ``typical`` gives a quantity's rough size."""
    if name not in (*_RULES, "norm", "best"):
        raise InputError(unknown("cover", name, [*_RULES, "norm", "best"]))
    if name in _RULES:
        return [tuple(map(_RULES[name], matrices))]
    rules = [_RULES["entrywise"], lambda matrix: ENTRYWISE if matrix.B_21 is None else _by_rows(matrix)]
    if name == "best":
        rules += [_RULES["ball"], _RULES["rank"]]
        if sum(matrix.schatten is not None for matrix in matrices) <= _MOST_SCHATTEN:
            rules.append(_RULES["schatten"])
    uniform = list(dict.fromkeys(tuple(map(rule, matrices)) for rule in rules))
    if len(uniform) == 1:
        return uniform
    sizes = np.array([_sizes(*piece, typical) for piece in zip(matrices, sensitivities, strict=True)])
    costs = np.array([_costs(choice, sizes) for choice in uniform])
    worth_mixing = costs.min(axis=0).sum(axis=1) < (1 - _LEAST_GAIN) * costs.sum(axis=2).min(axis=0)
    cheapest = costs.argmin(axis=0)[worth_mixing]
    mixtures = list(dict.fromkeys(tuple(uniform[k][i] for i, k in enumerate(row)) for row in cheapest))
    stride = 1 + len(mixtures) // _MOST_MIXTURES
    return list(dict.fromkeys([*uniform, *mixtures[::-stride]]))


def _costs(choice: Choice, sizes: np.ndarray) -> np.ndarray:
    """The Lagrangian of the split of ε: for each price and piece, the least entropy + price · error."""
    entropies = np.empty((len(choice), len(_ERRORS)))
    for cover in set(choice):
        rows = np.array([taken is cover for taken in choice])
        with np.errstate(over="ignore"):
            entropies[rows] = _numpy_entropy(cover)(*sizes[rows].T[:, :, None], _ERRORS)
    return np.array([(entropies + price * _ERRORS).min(axis=1) for price in _PRICES])


_FIELDS = ("rows", "columns", "entries", "norm", "rank", "B_11", "B_21")


def _sizes(matrix: Matrix, sensitivity: Quantity, typical: Callable[[Quantity], float]) -> list[float]:
    """The arguments of `_numpy_entropy`. No cover that is compared reads a constraint that is missing."""
    sizes = {field: getattr(matrix, field) for field in _FIELDS} | {
        "rank": largest_rank(matrix),
        "B_11": ENTRYWISE.bound(matrix),
    }
    values = [*sizes.values(), *(matrix.schatten or [None, None]), sensitivity]
    return [_HUGE if value is None else min(max(typical(value), 1 / _HUGE), _HUGE) for value in values]


@cache
def _numpy_entropy(cover: Cover) -> Callable[..., np.ndarray]:
    *fields, p, S, sensitivity, error = arguments = sympy.symbols(f"x:{len(_FIELDS) + 4}", positive=True)
    matrix = Matrix(**dict(zip(_FIELDS, fields, strict=True)), schatten=(p, S))
    formula = cover.entropy(matrix, sensitivity, error, sympy.Float(_TYPICAL_INPUTS))
    return sympy.lambdify(arguments, formula, "numpy")
