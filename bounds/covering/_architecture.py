"""A network of blocks, and its entropy."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import sympy

from bounds.core import Assumption, Bound, InputError, Note, sources, symbols, unknown
from bounds.core.notation import KEYWORDS
from bounds.core.symbols import N, eps, n
from bounds.covering._composition import Block, Chain, Piece
from bounds.covering._contributions import Contribution, contributions
from bounds.covering._cover_choice import choices
from bounds.covering._definitions import Definitions
from bounds.covering._matrix import Quantity, float_log, norm_bound, positive, smallest
from bounds.covering._matrix_covers import ENTRYWISE, L21, Cover
from bounds.covering._network_entropy import CoveredPiece, plan_entropy

ENTROPY: dict[str, Any] = {"lhs": r"\Lambda(\varepsilon)", "quantity": "entropy", "side": "upper"}
_READOUTS = {"position": "the output is read at one position", "all": "the output is read at every position"}
# Stand-ins for symbols, used only to guess which mixtures of covers are worth comparing.
_TYPICAL = {"B_x": 1, "d": 64}
_IMPLIED = Note("a matrix without its own B_11 or B_21 takes the value that its spectral norm implies")


@dataclass(frozen=True)
class _Entropy:
    """The plans that one cover compares, the entropy of each, and the bound that takes the least."""

    plans: list[list[CoveredPiece]]
    totals: list[sympy.Expr]
    names: Definitions
    bound: Bound


class ClassEntropy(Bound):
    """An entropy that remembers its class's inputs and outputs, so that a risk bound can check them."""

    token_dimension: Quantity = None
    outputs: Quantity = None
    output_radius: Quantity = None
    radius_definitions: Sequence[tuple[sympy.Symbol, sympy.Expr]] = ()


class Architecture:
    """Describe a class of networks as a list of blocks, in order to bound its covering number.

    Sizes and norms may be numbers or sympy symbols, and each symbol becomes a keyword of the entropy.

    Args:
        blocks: The layers, from input to output.
        B_x: Bound on the ℓ2 norm of an input token. If left out, it becomes a keyword.
        readout: ``"position"`` if the output is read at one position or follows a pooling block, and
            ``"all"`` if it is read at every position.
        indication: One or more reasons to doubt that the class holds the model. Every bound built from the
            architecture is then marked as an indication, not a guarantee.

    >>> import bounds
    >>> blocks = [bounds.Attention(d=16, H=2, rank=2, B_QK=2, B_V=1), bounds.Linear(16, 1, norm=1)]
    >>> net = bounds.Architecture(blocks, B_x=1)
    >>> round(net.entropy("rank")(eps=1e-3).value)
    2760
    >>> [(row.name, round(row.share, 2)) for row in net.contributions("rank", eps=1e-3)]
    [('Q', 0.48), ('V', 0.45), ('W', 0.06)]
    """

    def __init__(
        self,
        blocks: Iterable[Block],
        *,
        B_x: Quantity = None,
        readout: str = "position",
        indication: str | Iterable[str] | None = None,
    ) -> None:
        if readout not in _READOUTS:
            raise InputError(unknown("readout", readout, _READOUTS))
        self._chain = Chain(list(blocks) if isinstance(blocks, Iterable) else blocks)
        self.blocks = self._chain.blocks
        self.indication = "; ".join([indication] if isinstance(indication, str) else indication or ()) or None
        self.B_x, self.readout = symbols.B_x if B_x is None else positive("B_x", B_x), readout
        self._names, self._nested = Definitions(), list(self._chain.nested())
        effect = self._chain.act(self.B_x, self._names.define)
        self._radius, pieces = effect.radius, list(map(_with_change_as_matrix, effect.pieces))
        for piece in pieces:  # A user's block may claim anything.
            norm_bound(f"the radius times the gain of {piece.matrix.name}", piece.radius * piece.gain)
        matrices = (piece.matrix for piece in (*effect.pieces, *pieces))
        self._symbolic_matrices = {matrix: None for matrix in matrices if matrix.symbolic_fields()}
        self._pieces = [piece for piece in _with_unique_names(pieces) if not _needs_no_cover(piece)]
        if not self._pieces:
            raise InputError("an architecture needs weights that are not zero and that reach its output")
        self._sensitivities = [self._names.define("rho", piece.radius * piece.gain) for piece in self._pieces]
        self._entropies: dict[str, _Entropy] = {}

    def entropy(self, cover: str = "best") -> Bound:
        """Bound the class's log covering number: how many functions match each member to within eps.

        Args:
            cover: ``"ball"``, ``"rank"``, ``"schatten"``, ``"entrywise"`` or ``"l21"``; ``"norm"`` for the
                better of the last two per matrix; or ``"best"`` for the best of those five per matrix.
                ``"manifold"`` improves on ``"rank"`` for small matrices. A matrix without a rank or
                Schatten bound takes the ball cover in their place.

        Returns:
            A Bound in ``eps``. The (2,1) cover adds the keyword ``n``, and ``N`` if a matrix meets every
            position.
        """
        return self._entropy(cover).bound

    def contributions(self, cover: str = "best", /, **values: Any) -> list[Contribution]:
        """Break the entropy down by weight matrix.

        Args:
            cover: As for `entropy`.
            **values: One number for each keyword of that entropy.

        Returns:
            One `Contribution` for each matrix, the largest first.
        """
        entropy = self._entropy(cover)
        if np.ndim(entropy.bound(**values).value) or any(np.ndim(value) for value in values.values()):
            raise InputError("contributions takes one value per keyword, not arrays")
        given = [symbol for symbol in self._open_symbols | {eps, n, N} if symbol.name in values]
        numbers = entropy.names.numbers({symbol: sympy.Float(values[symbol.name]) for symbol in given})
        best = np.argmin([float_log(total.xreplace(numbers)) for total in entropy.totals])
        return contributions(entropy.plans[best], [piece.gain for piece in self._pieces], numbers)

    def __repr__(self) -> str:
        kinds = [type(block).__name__ for block in self.blocks]
        shown = ", ".join(kinds if len(kinds) <= 8 else [*kinds[:6], f"... {len(kinds) - 6} more"])
        return f"Architecture([{shown}], B_x={self.B_x}, readout={self.readout!r})"

    def _entropy(self, cover: str) -> _Entropy:
        if cover not in self._entropies:
            plans, names = self._plans(cover), self._names.copy()
            totals = [plan_entropy(plan, eps, names.define) for plan in plans]
            formula = smallest(*(names.define("Lambda", t) for t in totals)) if len(plans) > 1 else totals[0]
            implied = cover != "best" and any(_uses_implied_norm(piece) for plan in plans for piece in plan)
            bound = self._bound(cover, formula, names.needed_by([formula]), [_IMPLIED] if implied else [])
            self._entropies[cover] = _Entropy(plans, totals, names, bound)
        return self._entropies[cover]

    def _plans(self, cover: str) -> list[list[CoveredPiece]]:
        @cache
        def covered(index: int, taken: Cover) -> CoveredPiece:
            piece = self._pieces[index]
            everywhere = piece.every_position or self.readout == "all"
            inputs = n * (N + self._chain.added_tokens) if everywhere else n
            return CoveredPiece(taken, piece.matrix, self._sensitivities[index], piece.copies, inputs)

        found = choices(cover, [piece.matrix for piece in self._pieces], self._sensitivities, self._typical)
        return [[covered(*pair) for pair in enumerate(choice)] for choice in found]

    def _typical(self, quantity: sympy.Expr) -> float:
        if quantity.is_number:
            return float(quantity)
        return abs(complex(quantity.xreplace(self._typical_numbers)))

    @cached_property
    def _typical_numbers(self) -> dict[sympy.Symbol, sympy.Expr]:
        return self._names.numbers({s: sympy.Float(_TYPICAL.get(s.name, 2)) for s in self._open_symbols})

    def _bound(self, cover: str, formula: sympy.Expr, definitions: list[Any], notes: list[Note]) -> Bound:
        used = formula.free_symbols.union(*(expr.free_symbols for _, expr in definitions))
        own = ", ".join(dict.fromkeys(type(block).__name__ for block in self._nested if _is_users(block)))
        if own:
            doubt = f"this rests on the constants that your own block {own} claims, which are not proved here"
            notes = [*notes, Note(f"{doubt}: test them with empirical.check_block")]
        entropy = ClassEntropy(
            f"covering.{cover}",
            formula,
            definitions=definitions,
            title=f"Entropy of an architecture under the {cover} cover",
            **ENTROPY,
            origin="user" if own else "derived",
            assumptions=[
                *dict.fromkeys(self._conditions(used)),
                *([_READOUTS[self.readout]] if n in used else []),
            ],
            notes=notes,
            source=sources.BARTLETT_FOSTER_TELGARSKY,
        )
        entropy.token_dimension, entropy.outputs = self._chain.width_in, self._chain.width_out
        entropy.output_radius = self._radius
        entropy.radius_definitions = self._names.needed_by([self._radius])
        return entropy.as_indication(self.indication) if self.indication else entropy

    def _conditions(self, used: set[sympy.Symbol]) -> Iterator[Assumption]:
        """The conditions on the symbols. A size or norm that the formula lacks still becomes a keyword."""
        for block in self._nested:
            yield from block.conditions
        signed = set().union(*(block.signed for block in self._nested))
        defining = set(self.B_x.free_symbols) & used
        for matrix in self._symbolic_matrices:
            defining |= matrix.norm.free_symbols | matrix.rows.free_symbols | matrix.columns.free_symbols
            ranked = matrix.rank is not None and matrix.rank.free_symbols <= used | defining
            sizes = [matrix.rows, matrix.columns, *([matrix.rank] if ranked else [])]
            for side in sizes[:2] if ranked else []:
                if (matrix.rank - side).free_symbols:
                    yield Assumption(matrix.rank <= side, "a matrix has no higher rank than its dimension")
            for size in sizes:
                if size.free_symbols and not _is_keyword(size):
                    yield Assumption(size >= 1, "a size")
            if matrix.norm.free_symbols and not matrix.norm.is_Symbol:
                yield Assumption(sympy.GreaterThan(matrix.norm, 0, evaluate=False), "a norm")
        for copies in dict.fromkeys(sympy.S(piece.copies) for piece in self._pieces):
            if copies.free_symbols and not _is_keyword(copies):
                yield Assumption(copies >= 1, "a number of matrices")
        for symbol in sorted(defining | (used & self._open_symbols - signed), key=str):
            if symbol not in used or not (symbol.is_nonnegative or _is_keyword(symbol)):
                yield Assumption(sympy.GreaterThan(symbol, 0, evaluate=False))

    @cached_property
    def _open_symbols(self) -> set[sympy.Symbol]:
        quantities = [*self._names.symbols, *self._sensitivities]
        quantities += [x for matrix in self._symbolic_matrices for x in matrix.symbolic_fields().values()]
        quantities += [x for piece in self._pieces for x in (piece.copies, piece.gain)]
        found = set().union(*(getattr(quantity, "free_symbols", ()) for quantity in quantities))
        return found - set(self._names.symbols.values())


def _with_change_as_matrix(piece: Piece) -> Piece:
    """Cover W − W₀ in place of W. Adding W₀ to each centre then covers W."""
    change = piece.matrix.change
    return piece if change is None else replace(piece, matrix=replace(change, name=piece.matrix.name))


def _with_unique_names(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Matrices that share a name are numbered from the input on."""
    totals, seen = Counter(piece.matrix.name for piece in pieces), Counter[str]()
    for piece in pieces:
        name = piece.matrix.name
        seen[name] += 1
        if totals[name] > 1:
            piece = replace(piece, matrix=replace(piece.matrix, name=f"{name} {seen[name]}"))
        yield piece


def _is_users(block: Block) -> bool:
    """Whether the block's constants come from code outside this package."""
    return not str(block.act.__module__).startswith("bounds.covering.")


def _needs_no_cover(piece: Piece) -> bool:
    """Whether a single centre serves: the matrix is zero, or nothing depends on it."""
    return any(
        sympy.S(factor).is_Number and not factor for factor in (piece.matrix.norm, piece.radius, piece.gain)
    )


def _uses_implied_norm(piece: CoveredPiece) -> bool:
    return (piece.cover is ENTRYWISE and piece.matrix.B_11 is None) or (
        piece.cover is L21 and piece.matrix.B_21 is None
    )


def _is_keyword(quantity: sympy.Expr) -> bool:
    return bool(quantity.is_Symbol and quantity.name in KEYWORDS)
