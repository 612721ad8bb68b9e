"""Ready risk bounds for the standard Transformer classes."""

from typing import Any

from sympy import Eq, Rational, floor, log

from bounds import covering
from bounds.core import Assumption, Bound, Special, sources
from bounds.core.symbols import B_C, B_QK, B_V, B_w, B_x, H, d, n, rank
from bounds.risk._fast_rates import excess_risk
from bounds.risk._offset_complexity import OFFSET_LHS, finite_offset
from bounds.risk._slow_rates import train_test_gap
from bounds.risk._symbols import MEAN_EXCESS, classes, functions, label_bias

_SQUARED = {"n": 1e8, "sigma": 0.5, "D": 2, "train_excess": 0}
_GAP = {"n": 1e10, "B_f": 1, "kappa": 1, "b": 2, "delta": 0.05}
_RATES = {
    "rank": "The rate is ln(n)/n.",
    "norm": "The rate is n^(−1/3): the entropy grows as 1/ε², so ε cannot shrink as 1/n.",
}


def _entry(
    name: str, entropy: Bound, remark: str, example: dict[str, Any], make: Any = excess_risk, **choices: str
) -> Bound:
    """The bound that ``make`` builds on a standard class, as an entry of the catalogue."""
    bound, left_out = make(entropy, **choices), ("eps", "B_x") if "tokens" in choices else ("eps",)
    norms = "·".join(norm for norm in ("H", "B_x", "B_V", "B_C", "B_w") if norm in entropy.example)
    radius = "B_w" if "L" in entropy.example else norms
    if "D" in example:
        remark += " Predictions are clipped to [−D/2, D/2], where f* lies too."
        remark += "" if "tokens" in choices else f" Unclipped, two members may differ by 2·{radius}."
    return bound.replace(
        name=f"risk.{name}",
        title=f"{bound.title}: {entropy.title.replace('One layer', 'one layer')}",
        description=f"For the class of {entropy.name}. {remark}",
        example={key: value for key, value in entropy.example.items() if key not in left_out} | example,
    )


def _offset(name: str, entropy: Bound, **example: Any) -> Bound:
    return _entry(name, entropy, _RATES[name[-4:]], _SQUARED | example)


_RANK, _NORM = covering.transformer_rank, covering.transformer_norm

offset_rank = _offset("offset_rank", _RANK)
offset_norm = _offset("offset_norm", _NORM, n=1e10)
offset_single_head_rank = _offset("offset_single_head_rank", covering.single_head_rank)
offset_single_head_norm = _offset("offset_single_head_norm", covering.single_head_norm, n=1e10)
offset_multi_layer_rank = _offset("offset_multi_layer_rank", covering.multi_layer_rank)
offset_multi_layer_norm = _offset("offset_multi_layer_norm", covering.multi_layer_norm, n=1e14)

direct_rank = _entry(
    "direct_rank",
    _RANK,
    "The rate is ln(n)/n, with smaller constants than risk.offset_rank.",
    _SQUARED,
    method="direct",
)
chained_norm = _entry(
    "chained_norm",
    _NORM,
    "The rate is ln(n)/√n, where risk.offset_norm has n^(−1/3).",
    _SQUARED | {"n": 1e14},
    method="chained",
)
logistic_rank = _entry(
    "logistic_rank", _RANK, _RATES["rank"], {"n": 1e8, "B_f": 1, "train_excess": 0}, loss="logistic"
)
gap_rank = _entry("gap_rank", _RANK, "The rate is 1/√n.", _GAP, train_test_gap)
gap_norm = _entry("gap_norm", _NORM, "The rate is ln(n)/√n.", _GAP, train_test_gap)

_SAME_RATE, _SLOWER_RATE = "The rate is still ln(n)/n.", "The rate slows to n^(−γ/(3(γ+2)))."
_LIGHT, _HEAVY = _SQUARED | {"N": 8, "nu": 0.25}, _SQUARED | {"N": 8, "moment": 4, "moment_bound": 3}
sub_gaussian_rank = _entry("sub_gaussian_rank", _RANK, _SAME_RATE, _LIGHT, tokens="sub-gaussian")
heavy_tailed_rank = _entry("heavy_tailed_rank", _RANK, _SAME_RATE, _HEAVY, tokens="heavy-tailed")
heavy_tailed_norm = _entry(
    "heavy_tailed_norm", _NORM, _SLOWER_RATE, _HEAVY | {"n": 1e16}, tokens="heavy-tailed"
)

_LOGITS = covering.Architecture(
    [
        covering.Attention(d=d, H=H, B_QK=B_QK, B_V=B_V, rank=rank),
        covering.Activation("relu"),
        covering.Linear(d, d, norm=B_C, name="C"),
        covering.Linear(d, classes, norm=B_w),
    ]
).entropy("rank")


def _of_logits(name: str, contexts: str, remark: str, **example: Any) -> Bound:
    bound = excess_risk(_LOGITS, loss="cross-entropy", contexts=contexts, B_f=H * B_x * B_V * B_C * B_w)
    sizes = {key: value for key, value in _RANK.example.items() if key != "eps"}
    return bound.replace(
        name=f"risk.{name}",
        title=f"{bound.title}: one layer with H heads, by rank",
        description=f"For the class of {_RANK.name}, with one logit per class from a readout of spectral "
        f"norm B_w. {remark}",
        example=sizes | {"classes": 10, "train_excess": 0} | example,
    )


cross_entropy_rank = _of_logits("cross_entropy_rank", "fresh", _RATES["rank"], n=1e8)
next_token_rank = _of_logits("next_token_rank", "training", "The rate is ln(nN)/(nN).", n=1e6, N=128)

offset_finite = Bound(
    "risk.offset_finite",
    finite_offset(log(functions)),
    title="Offset Rademacher complexity of a finite class",
    description="It falls as 1/n, where the ordinary complexity falls as 1/√n.",
    lhs=OFFSET_LHS,
    quantity="complexity",
    side="upper",
    origin="published",
    source=sources.LIANG_RAKHLIN_SRIDHARAN.at("Lemma 9"),
    example={"functions": 1000, "offset": 1, "n": 100},
)


class minority(Special):
    """P(Binomial(n, p) < n/2), for odd n."""

    @staticmethod
    def numeric(n: Any, p: Any) -> Any:
        from scipy.special import betaincc  # slow to import, and most bounds never need it

        return betaincc((n + 1) / 2, (n + 1) / 2, p)


no_curvature = Bound(
    "risk.no_curvature",
    4 * label_bias * minority(n, Rational(1, 2) + label_bias),
    title="Excess risk of the better of two constants under absolute loss",
    description="The class is {−1, +1}, and P(Y = 1) = 1/2 + g. At g = 0.376/√n the excess risk is 0.34/√n, "
    "although the entropy is ln 2. So a fast rate needs a curved loss.",
    lhs=r"\mathbb{E}\,[R(\hat f) - R(f^*)]",
    side="exact",
    **MEAN_EXCESS,
    assumptions=[
        Assumption(Eq(n, 2 * floor(n / 2) + 1, evaluate=False), "n is odd, so the labels cannot tie"),
        Assumption(label_bias <= Rational(1, 2), "1/2 + g is a probability"),
    ],
    example={"n": 10001, "label_bias": 0.00376},
)
