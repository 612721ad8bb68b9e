"""Guarantees for one trained model, whatever algorithm returned it. Proofs: docs/theory/certificates.md."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import ArrayLike, NDArray
from sympy import Min, Symbol, exp, log, pi, sqrt

from bounds.core import Assumption, Bound, Free, InputError, keyword, sources
from bounds.core.symbols import D, N, b, delta, eps, n, sigma
from bounds.risk._entropy import as_entropy, from_entropy, require_fixed_cover
from bounds.risk._kl import kl_inverse
from bounds.risk._symbols import CERTIFIED_RISK, INDEPENDENT, Lambda

train_loss = keyword("train_loss", "mean loss on the training set", latex=r"\hat L", domain="nonnegative")
bits = keyword("bits", "length of a model's prefix-free codeword", latex=r"\ell", domain="nonnegative")
sample_excess = keyword(
    "sample_excess",
    "one model's squared training loss minus that of the regression function",
    latex=r"\hat\Delta",
    domain="real",
)
noise_level = keyword(
    "noise_level",
    "a bound, fixed in advance, on the sample's mean |noise|",
    latex=r"\bar\xi",
    domain="nonnegative",
)
cover_nats = keyword("cover_nats", "logarithm of a cover's size", latex=r"\Lambda", domain="nonnegative")
output_clip = keyword("output_clip", "size at which predictions are clipped", latex="B", domain="nonnegative")
queries = keyword("queries", "positions scored in each sequence", latex="m", domain="count")
doublings = keyword(
    "doublings", "doublings from a base value up to a measured norm", latex="j", domain="natural"
)
rank_limit = keyword(
    "rank_limit", "largest value a measured rank can take", latex=r"r_{\max}", domain="natural"
)

_FIXED_CODE = "the code is prefix-free and was fixed before the data were seen"
_REGRESSION = [
    INDEPENDENT,
    "labels are f*(X) plus centred σ-sub-Gaussian noise, and predictions lie within D of f*",
    Assumption(sigma > 0, "without noise, use risk.occam with b = D²"),
]
_NOT_NEGATIVE = "a risk is not negative: an input is wrong, or this sample is one of the δ that fail"
_IN_RANGE = Assumption(train_loss <= b, "the loss lies in [0, b]")

_budget, _factor = Symbol("c", positive=True), Symbol("k", positive=True)
_BUDGET = (_budget, (bits * log(2) + log(1 / delta)) / n)
_eta = 1 / (4 * sigma**2)
_FACTOR = (_factor, D**2 / (1 - exp(-_eta * D**2 / 2)))
_DISTANCE = r"\|\hat f - f^*\|^2"
_EXCESS: dict[str, Any] = CERTIFIED_RISK | {"quantity": "excess risk", "origin": "derived", "lhs": _DISTANCE}

occam = Bound(
    "risk.occam",
    b * kl_inverse(train_loss / b, _budget),
    definitions=[_BUDGET],
    title="Risk of a model with a short code",
    description="Holds for every codeword at once, so for whichever model training returns. "
    "The training loss is that of the decoded model.",
    lhs=r"\mathbb{E}\,\mathrm{loss}(\hat f)",
    **CERTIFIED_RISK,
    origin="standard",
    assumptions=[_IN_RANGE, INDEPENDENT, _FIXED_CODE],
    trivial=b,
    source=sources.LOTFI,
    example={"train_loss": 0.05, "bits": 2000, "n": 1e5, "delta": 0.05, "b": 1},
)

_reach, _mean, _variance = (Symbol(name, positive=True) for name in ("a", "mu", "v"))
_worst_mean = 1 + 2 * output_clip * sqrt(2 / pi) + output_clip**2
_worst_variance = 2 + 4 * output_clip * sqrt(2 / pi) + 4 * output_clip**2 * (1 - 2 / pi)

occam_gaussian = Bound(
    "risk.occam_gaussian",
    {
        "capped loss": occam.expr,
        "tail": Min(
            sqrt(8 / pi) * exp(-(_reach**2) / 2) * (sqrt(b) / _reach**2 + 1 / _reach**3),
            _variance / (2 * (sqrt(_variance + (b - _mean) ** 2) + b - _mean)),
        ),
    },
    definitions=[
        _BUDGET,
        (_reach, sqrt(b) - output_clip),
        (_mean, _worst_mean),
        (_variance, _worst_variance * (1 / queries + (1 - 1 / queries) / N)),
    ],
    title="Uncapped squared risk of a model with a short code, for Gaussian labels",
    description="A sequence's loss is its mean squared error over the scored positions, capped at b. "
    "The tail term pays for the cap. With N = queries = 1 it serves any single standard normal label.",
    lhs=r"\mathbb{E}\,(\hat f - y)^2",
    **CERTIFIED_RISK,
    origin="derived",
    assumptions=[
        _IN_RANGE,
        Assumption(b > (1 + output_clip) ** 2, "the cap must exceed the loss of a typical wrong prediction"),
        Assumption(queries <= N, "the scored positions are distinct"),
        INDEPENDENT,
        _FIXED_CODE,
        "each label is an independent uniform pick among its sequence's N independent standard normals",
    ],
    trivial=1,
    example={
        "train_loss": 0.03,
        "bits": 150,
        "n": 1e4,
        "delta": 0.05,
        "b": 10,
        "output_clip": 2,
        "queries": 64,
        "N": 256,
    },
)

occam_excess = Bound(
    "risk.occam_excess",
    {"fit": _factor * _eta * sample_excess, "complexity": _factor * _budget},
    definitions=[_BUDGET, _FACTOR],
    title="Excess risk of a model with a short code",
    description="A 1/n rate without a logarithm. sample_excess needs the regression function, "
    "so this is for synthetic tasks.",
    **_EXCESS,
    assumptions=[
        *_REGRESSION,
        _FIXED_CODE,
        Assumption(_eta * sample_excess + _BUDGET[1] >= 0, _NOT_NEGATIVE),
    ],
    trivial=D**2,
    example={"sample_excess": 1e-4, "bits": 120, "n": 16384, "delta": 0.05, "sigma": 0.5, "D": 2},
)


def _with_cover(nats: Symbol) -> tuple[dict[str, sympy.Expr], dict[str, Any]]:
    """The terms and the other parts of the certificate, for a cover of e^nats functions."""
    terms = {
        "fit": _factor * _eta * sample_excess,
        "complexity": _factor * (nats + log(1 / delta)) / n,
        "rounding": 2 * eps * (_factor * _eta * (D + noise_level) + D),
    }
    return terms, _EXCESS | {
        "definitions": [_FACTOR],
        "title": "Excess risk of one member of a covered class",
        "description": "Holds for every member of the class at once, on samples whose mean |noise| is at "
        "most noise_level. bounds.risk.excess_certificate fills in a class's entropy and picks the scale.",
        "assumptions": [
            *_REGRESSION,
            "the cover is accurate to eps on every input, and it and eps were fixed in advance",
            "the sample's mean |noise| is at most noise_level",
            Assumption(sympy.Ge(sum(terms.values()), 0, evaluate=False), _NOT_NEGATIVE),
        ],
        "trivial": D**2,
    }


_terms, _parts = _with_cover(cover_nats)
_example = {"sample_excess": 0, "noise_level": 0.5, "n": 16384, "delta": 0.05, "sigma": 0.5, "D": 2}
cover_certificate = Bound(
    "risk.cover_certificate", _terms, **_parts, example=_example | {"cover_nats": 400, "eps": 1e-3}
)


def excess_certificate(entropy: Bound, **values: float) -> Bound:
    """Bound the excess risk of every member of a class at once, with probability 1 − δ.

    This is ``cover_certificate`` with the class's entropy filled in, at the best covering scale.

    Args:
        entropy: The class's log covering number. One that is built on the sample is refused.
        **values: Keywords to fix now, such as ``sigma``, ``D`` and ``noise_level``.

    Returns:
        A Bound in the remaining keywords.

    >>> import bounds
    >>> head = bounds.Attention(d=4, H=1, rank=2, B_QK=6, B_V=2)
    >>> net = bounds.Architecture([head, bounds.Linear(4, 1, norm=1)], B_x=1)
    >>> certificate = bounds.risk.excess_certificate(net.entropy("ball"), sigma=0.5, D=2, noise_level=0.5)
    >>> certificate(n=16384, delta=0.05, sample_excess=0).vacuous
    False
    """
    if not isinstance(entropy, Bound) or entropy.quantity != "entropy":
        raise InputError("excess_certificate needs an entropy, such as Architecture.entropy('ball')")
    require_fixed_cover(entropy, "the certificate")
    terms, parts = _with_cover(Lambda)
    bound = from_entropy("certificate", as_entropy(entropy), terms, limit=D, free=[Free(eps)], **parts)
    return bound.replace(name="risk.excess_certificate").given(**values)


selection_cost = Bound(
    "risk.selection_cost",
    {"norm": log((doublings + 1) * (doublings + 2)), "rank": log(rank_limit + 1)},
    title="The price of a norm and a rank read after training",
    description="Round the norm up to base·2^doublings and add this to ln(1/δ): a bound that holds with "
    "probability 1 − δ then stays valid. Use rank_limit = 0 where no rank was read. "
    "bounds.risk.round_up_norms does this for a whole model.",
    lhs=r"\ln(\delta/\delta')",
    quantity="entropy",
    side="exact",
    origin="standard",
    assumptions=["the base was fixed before the data were seen"],
    notes=["it does not repair a bound that holds in expectation"],
    example={"doublings": 3, "rank_limit": 64},
)


class RoundedNorms(NamedTuple):
    """What `round_up_norms` returns: the rounded ``norms``, and the ``nats`` to add to ln(1/δ).

    >>> import bounds
    >>> bounds.risk.round_up_norms([3.0], base=1).norms
    array([4.])
    """

    norms: NDArray[np.float64]
    nats: float

    def delta(self, delta: float) -> sympy.Expr:
        """What to pass as ``delta`` for an overall failure probability ``delta``. It cannot underflow."""
        return sympy.Float(delta) * exp(-sympy.Float(self.nats))


def round_up_norms(norms: ArrayLike, *, base: ArrayLike, rank_limits: Sequence[int] = ()) -> RoundedNorms:
    """Make norms and ranks read from a trained model usable in a bound with probability 1 − δ.

    Each norm is rounded up to ``base``·2^j with j ≥ 0, and pays ``selection_cost``.

    Args:
        norms: The measured norms.
        base: The smallest norm of the grid, one for all or one for each. It must not depend on the data.
        rank_limits: min(rows, columns) for each matrix whose exact rank was read.

    Returns:
        The norms to use, and their cost.

    >>> import bounds
    >>> rounded = bounds.risk.round_up_norms([0.3, 5.0], base=1, rank_limits=[4])
    >>> rounded.norms, round(rounded.nats, 3), round(float(rounded.delta(0.05)), 6)
    (array([1., 8.]), 5.298, 0.00025)
    """
    measured, unit = np.asarray(norms, dtype=float), np.asarray(base, dtype=float)
    if not (np.isfinite(measured) & (measured >= 0)).all():
        raise InputError("norms must be finite and at least 0")
    if unit.shape not in ((), measured.shape) or not (np.isfinite(unit) & (unit > 0)).all():
        raise InputError("base must be one positive number, or one for each norm")
    # Comparing mantissas is exact, where a logarithm could round to the wrong side of a power of two.
    mantissa, exponent = np.frexp(np.maximum(measured, unit))
    unit_mantissa, unit_exponent = np.frexp(unit)
    steps = exponent - unit_exponent + (mantissa > unit_mantissa)
    for_norms = selection_cost(doublings=steps, rank_limit=0).value if measured.size else 0
    for_ranks = selection_cost(doublings=0, rank_limit=rank_limits).terms["rank"] if len(rank_limits) else 0
    return RoundedNorms(np.ldexp(unit, steps), float(np.sum(for_norms) + np.sum(for_ranks)))
