"""The four bounds on the excess risk under squared loss, each as its terms. Proofs: docs/theory/risk.md."""

from typing import Any, NamedTuple

import sympy
from sympy import Min, Rational, Symbol, exp, sqrt

from bounds.core import Assumption, Bound, Free
from bounds.core.evaluate.program import name_of
from bounds.core.symbols import D, eps, n, sigma
from bounds.core.verbatim import rebuilt
from bounds.risk._chaining import WITH_ZERO, Chaining
from bounds.risk._entropy import holds_eps, limit_on_scale
from bounds.risk._symbols import Lambda, eta, train_excess

Definitions = tuple[tuple[Symbol, sympy.Expr], ...]


class Case(NamedTuple):
    """The bound for one loss and one method of proof."""

    terms: dict[str, sympy.Expr]
    assumptions: tuple[Assumption | str, ...] = ()
    free: tuple[Free, ...] = ()
    trivial: sympy.Expr | None = None
    definitions: Definitions = ()


def _case(estimation: sympy.Expr, rounding: sympy.Expr, training: Any, *more: str, **parts: Any) -> Case:
    terms = {"estimation": estimation / n, "rounding": rounding, "training": training * train_excess}
    noise = "labels are f*(X) plus centred σ-sub-Gaussian noise, and every prediction lies within D of f*"
    return Case(terms, (noise, *more), trivial=D**2, **parts)


_factor = Symbol("k_eta", positive=True)


def _by_exponential_moment(rounding: sympy.Expr, *definitions: tuple[Symbol, sympy.Expr]) -> Case:
    return _case(
        _factor * Lambda,
        rounding,
        _factor * eta,
        "the cover is accurate to eps on every input",
        definitions=((_factor, D**2 / (1 - exp(-eta * (1 - 2 * eta * sigma**2) * D**2))), *definitions),
        # The proof allows up to twice this, but there k is larger and so is every term.
        free=(Free(eps), Free(eta, high=1 / (4 * sigma**2))),
    )


OFFSET = _case(
    (16 * sigma**2 + Rational(9, 2) * D**2) * Lambda, (8 * sigma + 14 * D) * eps, 4, free=(Free(eps),)
)
DIRECT = _by_exponential_moment(2 * eps * (_factor * eta * (D + sigma) + D))


def chained(scales: Chaining) -> Case:
    """The offset argument, with every scale of the cover."""
    estimation = (64 * sigma**2 + 18 * D**2) * WITH_ZERO
    return _case(estimation, (8 * sigma + 6 * D) * scales.cost, 4, free=scales.free)


def localised(entropy: Bound, *, set_aside: Any) -> Case:
    """The direct bound, with rounding charged by the estimator's own small error and not by D and σ.

    ``set_aside`` is the chance that a sequence is left out because a token is too large.
    """
    noise, error, moved, at_centre = (
        Symbol(name, nonnegative=True) for name in ("W_xi", "s_n", "Delta_eps", "R_0")
    )
    excess = train_excess + sigma**2 * set_aside
    finer, share = _noise_share(entropy)
    squared_error = 8 * sigma**2 * Lambda / n + 2 * excess + 2 * noise
    return _by_exponential_moment(
        _factor * eta * moved + 2 * eps * Min(D, sqrt(at_centre) + eps / 2, evaluate=False),
        *finer,
        (noise, 2 * sigma * eps * share),
        (error, Min(D, 2 * eps + sqrt(4 * eps**2 + squared_error), evaluate=False)),
        (moved, 2 * eps * error + noise),
        (at_centre, _factor * (Lambda / n + eta * (excess + moved))),
    )


def _noise_share(entropy: Bound) -> tuple[Definitions, Any]:
    """How much of its worst case the noise gains from rounding, by a second cover at the scale eps/√n.

    It is all of it for an entropy that cannot simply be read at another scale.
    """
    has_integral = sympy.Tuple(entropy.expr, *dict(entropy.definitions).values()).has(sympy.Integral)
    if limit_on_scale(entropy) is not None or has_integral or holds_eps(entropy.values.values()):
        return (), 1
    finer = Symbol("Lambda_fine", nonnegative=True)
    replaced = {eps.name: eps / sqrt(n)}
    definitions: list[tuple[Symbol, sympy.Expr]] = []
    for symbol, expr in entropy.definitions:
        if replaced.keys() & set(map(name_of, expr.free_symbols)):
            twin = Symbol(f"{symbol.name}_fine{len(definitions) + 1}", **symbol.assumptions0)
            definitions.append((twin, _with_symbols(expr, replaced)))
            replaced[name_of(symbol)] = twin
        else:
            definitions.append((symbol, expr))
    definitions.append((finer, _with_symbols(entropy.expr, replaced)))
    share = 1 / sqrt(n) + (1 + 1 / sqrt(n)) * sqrt(2 * (Lambda + finer) / n)
    return tuple(definitions), Min(1, share, evaluate=False)


def _with_symbols(expr: Any, replaced: dict[str, sympy.Expr]) -> Any:
    """Substitution that simplifies nothing, and tells apart an architecture's symbols that print alike."""
    if expr.is_Symbol:
        return replaced.get(name_of(expr), expr)
    arguments = tuple(_with_symbols(argument, replaced) for argument in expr.args)
    return expr if arguments == expr.args else rebuilt(expr.func, *arguments)
