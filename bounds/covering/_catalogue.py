"""Ready entropies: of one matrix under each cover, and of the standard Transformer classes."""

from typing import Any

import sympy
from sympy import Eq, Max, Piecewise, Rational, Symbol, exp, log

from bounds.core import Assumption, Bound, Source, keyword, sources
from bounds.core.symbols import B_11, B_21, B_C, B_QK, B_V, B_w, B_x, H, L, d, eps, n, rank
from bounds.covering._architecture import ENTROPY, Architecture, ClassEntropy
from bounds.covering._attention import Attention
from bounds.covering._blocks import Activation, Linear, Projection
from bounds.covering._composition import Block, Chain
from bounds.covering._definitions import Definitions
from bounds.covering._matrix import Matrix, Quantity
from bounds.covering._matrix_covers import BALL, ENTRYWISE, L21, MANIFOLD, RANK, SCHATTEN, VECTOR, Cover
from bounds.covering._network_entropy import CoveredPiece, plan_entropy

rows = keyword("rows", "rows of a matrix, its output dimension", latex="k", domain="count")
B_W = keyword("B_W", "spectral norm of one matrix", domain="nonnegative")
schatten_power = keyword("schatten_power", "power p of the singular values in a Schatten bound", latex="p")
schatten_sum = keyword(
    "schatten_sum", "sum of the singular values to the power p", latex="S", domain="nonnegative"
)

_RANK_FITS = Assumption(rank <= d, "a matrix has no higher rank than its dimension")
_ACTIVATION = "the activation is 1-Lipschitz and maps 0 to 0"
_EXAMPLE = {
    "eps": 1e-3,
    "H": 2,
    "L": 3,
    "d": 16,
    "rank": 2,
    "B_11": 8,
    "B_x": 1,
    "B_QK": 2,
    "B_V": 1,
    "B_C": 1,
    "B_w": 1,
}
_MATRIX_EXAMPLE = {"eps": 0.1, "B_x": 1, "rows": 8, "d": 16, "B_W": 2, "rank": 2, "B_11": 8, "B_21": 4}
_MATRIX_EXAMPLE |= {"n": 1000, "schatten_power": 1, "schatten_sum": 0.22}


def _entry(name: str, formula: sympy.Expr, values: dict[str, Any], **parts: Any) -> ClassEntropy:
    """An entropy whose example is those of ``values`` that it mentions."""
    bound = ClassEntropy(f"covering.{name}", formula, **ENTROPY, origin="derived", **parts)
    formulas = [formula, *(expr for _, expr in bound.definitions)]
    formulas += [item.condition for item in bound.assumptions if item.condition is not None]
    mentioned = {symbol.name for part in formulas for symbol in part.free_symbols}
    return bound.replace(example={key: value for key, value in values.items() if key in mentioned})


def _one_matrix(cover: Cover, constraint: str, source: Source | None = None, **fields: Quantity) -> Bound:
    matrix = Matrix(**{"rows": rows, "columns": d, "norm": B_W} | fields)
    fits = [_RANK_FITS, Assumption(rank <= rows, _RANK_FITS.text)] if "rank" in fields else []
    bound = _entry(
        f"matrix_{cover.name}",
        cover.entropy(matrix, B_x, eps, n),
        _MATRIX_EXAMPLE,
        title=f"Matrices with {constraint}",
        description="Centres A′ must have |(A − A′)x| ≤ eps on each of n inputs x of norm at most B_x.",
        assumptions=fits,
        source=source,
    )
    bound.outputs = matrix.rows
    return bound


matrix_ball = _one_matrix(BALL, "a bounded spectral norm")
matrix_rank = _one_matrix(RANK, "a bounded spectral norm and rank", sources.TRUONG, rank=rank)
matrix_manifold = _one_matrix(
    MANIFOLD, "a bounded spectral norm and rank, by their true dimension", rank=rank
)
matrix_schatten = _one_matrix(
    SCHATTEN, "bounded spectral and Schatten norms", schatten=(schatten_power, schatten_sum)
)
matrix_entrywise = _one_matrix(
    ENTRYWISE, "a bounded sum of absolute entries", sources.TRAUGER_TEWARI, B_11=B_11
)
matrix_vector = _one_matrix(VECTOR, "one row of bounded ℓ2 norm", rows=1)
matrix_l21 = _one_matrix(L21, "a bounded sum of row norms", sources.EDELMAN, B_21=B_21)

_BY = {"rank": "the rank of each Q_h and V_h", "norm": "the entrywise norm of every matrix"}
_SOURCES = {"rank": sources.TRUONG, "norm": sources.TRAUGER_TEWARI}


def _standard_blocks(by: str, heads: Quantity) -> tuple[Block, Block, Block]:
    """Attention, C and w."""
    entrywise, head_rank = (None, rank) if by == "rank" else (B_11, None)
    return (
        Attention(d=d, H=heads, B_QK=B_QK, B_V=B_V, rank=head_rank, B_11=entrywise),
        Linear(d, d, norm=B_C, B_11=entrywise, name="C"),
        Linear(d, 1, norm=B_w, B_11=entrywise, name="w"),
    )


def _one_layer(name: str, by: str, heads: Quantity) -> Bound:
    attention, C, w = _standard_blocks(by, heads)
    entropy = Architecture([attention, Activation("relu"), C, w]).entropy(by)
    return _entry(
        f"{name}_{by}",
        entropy.expr,
        _EXAMPLE,
        definitions=entropy.definitions,
        title=f"One layer with {'one head' if heads == 1 else 'H heads'}, by {by}",
        description="f(X) = wᵀ C σ(Σ_h V_h Σ_t softmax_t(x_tᵀ Q_h x_i) x_t) at one position i, "
        f"clipped or not. The cover uses {_BY[by]}. The length N does not enter.",
        assumptions=[*entropy.assumptions, _ACTIVATION],
        source=_SOURCES[by],
    )


def _many_layers(by: str) -> Bound:
    """The closed form in L. A layer's gains are the last layer's times λ for each layer after it.

    This sums over the layers, so it is tighter than `Repeat`, which gives each the first layer's gains.
    """
    attention, C, w = _standard_blocks(by, H)
    layer = Chain(attention, Projection(), Activation("relu"), C, Projection()).on(radius=1)
    (readout,) = w.on(radius=1).pieces
    slope = Symbol("lambda", nonnegative=True)
    exponent, repeats = Symbol("u", real=True), Symbol("G", positive=True)
    names = Definitions()

    def covered(matrix: Matrix, sensitivity: Quantity, copies: Quantity) -> CoveredPiece:
        cover = ENTRYWISE if by == "norm" else BALL if matrix.rank is None else RANK
        return CoveredPiece(cover, matrix, sensitivity, copies, inputs=None)

    times = L if by == "rank" else repeats
    plan = [
        covered(piece.matrix, piece.radius * piece.gain * B_w, piece.copies * times) for piece in layer.pieces
    ]
    formula = plan_entropy([*plan, covered(readout.matrix, readout.radius, 1)], eps, names.define)
    definitions = [(slope, layer.lipschitz)]
    if by == "rank":
        # ln(1 + λ^j·x) ≤ ln(1 + x) + j·ln max(λ, 1), and j averages (L − 1)/2.
        dimension = sympy.Add(*(piece.total_weight for piece in plan))
        formula += dimension * (L - 1) / 2 * log(Max(slope, 1, evaluate=False))
    else:
        # The cube roots of the pieces' constants add, and form a geometric series in λ^(2/3).
        series = (exp(L * exponent) - 1) / (exp(exponent) - 1)
        definitions += [
            (exponent, Rational(2, 3) * log(slope)),
            (repeats, Piecewise((L, Eq(slope, 1, evaluate=False)), (series, True), evaluate=False)),
        ]
    return _entry(
        f"multi_layer_{by}",
        formula,
        _EXAMPLE,
        definitions=[*definitions, *names.needed_by([formula])],
        title=f"L layers with H heads, by {by}",
        description="Each layer maps x to P(C σ(P(attention))), where P projects on the unit ball, and "
        f"the output is wᵀx at one position. The cover uses {_BY[by]}.",
        assumptions=[*([_RANK_FITS] if by == "rank" else []), "tokens lie in the unit ball", _ACTIVATION],
        source=_SOURCES[by],
    )


single_head_rank, single_head_norm = (_one_layer("single_head", by, 1) for by in _BY)
transformer_rank, transformer_norm = (_one_layer("transformer", by, H) for by in _BY)
multi_layer_rank, multi_layer_norm = map(_many_layers, _BY)
