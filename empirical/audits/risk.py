"""The entropy and risk bounds of an audited architecture, and what each number is worth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from bounds import Architecture, Bound, excess_risk, train_test_gap
from empirical.audits.network.model_class import ModelClass, output_radius

COVERS = ("rank", "norm")
ENTROPY_SCALE = 0.01
CONTRIBUTORS = 5

# A loss in [0, 1], less 1/2, is itself a scalar prediction in [−1/2, 1/2] that the network's cover serves.
_UNIT_LOSS = {"B_f": 0.5, "kappa": 1, "b": 1}
# Labels and predictions in [−1, 1].
_UNIT_REGRESSION: dict[str, Any] = {"sigma": 1, "D": 2, "train_excess": 0}
_IN_EXPECTATION = (
    "it holds in expectation for a class fixed before training, and these norms were read afterwards"
)

Row = dict[str, Any]


def bound_rows(
    held: ModelClass, net: Architecture, *, classes: int | None, n: int, N: int, delta: float
) -> list[Row]:
    """Evaluate the entropy, gap and excess risk under each cover."""
    fixed_in_advance, rounded = held.on_a_grid(net.B_x, [])
    rows = []
    for cover in COVERS:
        entropy = net.entropy(cover)
        setting = {"eps": ENTROPY_SCALE, "N": N} | ({"n": n} if "n" in entropy.keywords else {})
        contributors = [
            {"name": part.name, "share": part.share, "log10_gain": part.log10_gain}
            for part in net.contributions(cover, **setting)[:CONTRIBUTORS]
        ]
        rows.append(_row(entropy, cover, setting) | {"contributors": contributors})
        gap = train_test_gap(fixed_in_advance.entropy(cover), delta=rounded.delta(delta), **_UNIT_LOSS)
        rows.append(_risk_row(gap.given(N=N), _UNIT_LOSS["b"], cover, n))
        if classes:
            # This rate needs a cover that is not built on the sample, which of the norm covers is one.
            fixed = net.entropy("entrywise" if cover == "norm" else cover)
            logits = {"classes": classes, "B_f": output_radius(net)}
            excess = excess_risk(fixed, loss="cross-entropy", train_excess=0, **logits)
            trivial = math.log(classes)
        else:
            excess, trivial = excess_risk(entropy, **_UNIT_REGRESSION), _UNIT_REGRESSION["D"] ** 2
        row = _risk_row(excess.given(N=N), trivial, cover, n)
        rows.append(row | {"loss": "cross-entropy" if classes else "squared"})
    return rows


def margin_row(bound: Bound, measured: Row) -> Row:
    """The sample sizes suppose that the norms and the share of small margins stay as they are."""
    row = _risk_row(bound, measured["trivial"], "rank", measured["n"], floor=measured["margin_error"])
    return row | {"quantity": "error rate"} | measured


def with_status(row: Row, doubts: Sequence[str], assumptions: Sequence[Mapping[str, Any]]) -> Row:
    """A row with a doubt, or one that needs a broken assumption, is no guarantee."""
    broken = [assumption["about"] for assumption in assumptions if row["quantity"] in assumption["breaks"]]
    reasons = [_IN_EXPECTATION] if row["quantity"] == "excess risk" else []
    reasons += [*doubts, *(f"its assumption on the {about} is broken" for about in broken)]
    return row | {"reasons": reasons, "status": "indication" if reasons else "guarantee"}


def _row(bound: Bound, cover: str, setting: dict[str, Any]) -> Row:
    result = bound(**setting).to_dict()
    shown = {name: result[name] for name in ("log10", "value", "vacuous", "holds")}
    return {"quantity": bound.quantity, "cover": cover, **shown}


def _risk_row(bound: Bound, trivial: float, cover: str, n: int, floor: float = 0) -> Row:
    targets = {"log10_n_not_vacuous": trivial, "log10_n_for_a_tenth": trivial / 10}
    needed = {
        name: _samples_needed(bound, target).log10 if target > floor * (1 + 1e-9) else None
        for name, target in targets.items()
    }
    return _row(bound, cover, {"n": n}) | {"trivial": trivial} | needed


def _samples_needed(bound: Bound, target: float) -> Any:
    """An n that meets the target, within a thousandth of the least."""
    if "cutoff" not in bound.accepted:
        return bound.solve("n", target=target)
    # Any cutoff of Dudley's integral is valid. Tuning it between solves is far quicker than within one.
    n = bound.solve("n", target=target, cutoff=target / 1000)
    for _ in range(2):
        # The best cutoff can be the least that this n allows, which would rule out every smaller n.
        n = bound.solve("n", target=target, cutoff=max(bound(n=n).chosen["cutoff"], target / 1e5))
    return n
