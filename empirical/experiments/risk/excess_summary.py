"""The numbers of `excess-risk`: each measured mean beside its bounds and its prediction."""

import functools
import math
from typing import Any

import numpy as np
import pandas as pd

import bounds
from empirical.experiments.risk import measurements as shared
from empirical.experiments.risk.excess_settings import PANELS, Settings
from empirical.experiments.risk.transformer_class import TransformerClass
from empirical.experiments.runner.definition import Summary
from empirical.experiments.runner.findings import Finding, finding, slope

Point = dict[str, Any]
_TINY_SCALE = 1e-9
_COVER_FOR = {"offset": "best", "best": "manifold"}
"""By method. The offset bound keeps the cover that it has in stored summaries."""


def panel_rows(table: pd.DataFrame, panel: str) -> pd.DataFrame:
    """One panel's runs. Taking away the teacher's own gap, whose mean is 0, leaves far less noise."""
    rows = table[table["panel"] == panel]
    return rows.assign(gap_size=rows["gap"].abs(), mean_gap=rows["excess_risk"] - rows["train_excess"])


def upper_bound(rows: pd.DataFrame, spec: TransformerClass, method: str) -> bounds.Bound:
    """The bound in n for runs of one class. σ is read from them, since version 1 had no ``panel_sigma``."""
    return _open_bound(spec, method).given(
        sigma=float(rows["sigma"].iloc[0]), train_excess=shared.train_excess(rows, "n")
    )


def gap_bound(settings: Settings) -> bounds.Bound:
    """Half of delta goes to each sign of the gap."""
    spec, loss = settings.spec(), {"kappa": 2 * math.sqrt(settings.b), "b": settings.b}
    return bounds.train_test_gap(_entropy(spec, "best"), B_f=spec.clip, delta=settings.delta / 2, **loss)


def summarise(table: pd.DataFrame, settings: Settings) -> Summary:
    """The findings, and a list of points for n, for the gap and for each further panel."""
    rows = panel_rows(table, "n")
    points = _points(rows, "n", settings.spec()) if len(rows) else []
    slow = gap_bound(settings)
    gaps = shared.points(rows, "n", "gap_size", slow)
    panels = {
        f"points_by_{panel}": [
            point
            for value, runs in panel_rows(table, panel).groupby(panel)
            for point in _points(runs, panel, settings.spec(panel, int(value)))
        ]
        for panel in PANELS
    }
    fast_rate = _open_bound(settings.spec(), "offset").rate("n", sigma=settings.sigma, train_excess=0)
    largest_mean = max((point["train_excess"] for point in points), default=None)
    return {
        "findings": [
            finding("slope of excess risk in n", str(fast_rate), slope(points)),
            *_agreement(points, [point for series in panels.values() for point in series]),
            finding("bound / measured excess risk", "at least 1 (offset bound)", shared.ratio_range(points)),
            finding("largest mean Δ (training loss minus the teacher's)", "at most 0", largest_mean),
            finding("slope of the train-test gap in n", str(slow.rate("n")), slope(gaps)),
            finding("bound / measured gap", "at least 1", shared.ratio_range(gaps)),
        ],
        "headline": _headline(points),
        "slope": slope(points),
        "points": points,
        "gap_slope": slope(gaps),
        "gap_points": gaps,
        **{name: series for name, series in panels.items() if series},
    }


def _headline(points: list[Point]) -> str | None:
    if not points or "predicted" not in points[-1]:
        return None
    last = points[-1]
    return (
        f"excess risk {last['measured']:.2g} at n = {last['n']:,}; predicted {last['predicted']:.2g}, "
        f"σ²P/n {last['parameter_count']:.2g}, upper bound {last['best_bound']:.2g}"
    )


@functools.lru_cache
def _entropy(spec: TransformerClass, cover: str) -> bounds.Bound:
    return bounds.Architecture(spec.blocks(), B_x=1).entropy(cover)


@functools.lru_cache
def _open_bound(spec: TransformerClass, method: str) -> bounds.Bound:
    return bounds.excess_risk(_entropy(spec, _COVER_FOR[method]), method=method, D=2 * spec.clip)


@functools.lru_cache
def _free_parameters(spec: TransformerClass) -> float:
    """P, the dimension of the class. It is the coefficient of ln(1/ε) in the entropy."""
    entropy = _entropy(spec, _COVER_FOR["best"])
    return float(entropy(eps=_TINY_SCALE / math.e).value - entropy(eps=_TINY_SCALE).value)


def _points(rows: pd.DataFrame, x: str, spec: TransformerClass) -> list[Point]:
    """A point for each n, named by its ``x``. ``bound`` is the offset bound."""
    by_size = rows.groupby("n")
    sizes, sigma = list(by_size.groups), float(rows["sigma"].iloc[0])
    offset = upper_bound(rows, spec, "offset")(n=sizes)
    best = upper_bound(rows, spec, "best")(n=sizes) if "prior_scale" in rows else None
    points = []
    for index, (n, runs) in enumerate(by_size):
        point: Point = {
            x: int(runs[x].iloc[0]),
            "measured": float(runs["excess_risk"].mean()),
            "bound": float(offset.value[index]),
            "vacuous": bool(np.asarray(offset.vacuous)[index]),
            "train_excess": float(runs["train_excess"].mean()),
        }
        if best is not None:
            point |= {"best_bound": float(best.value[index]), **_recorded_theory(runs)}
        if "predicted" in point:
            point["parameter_count"] = sigma**2 * _free_parameters(spec) / n
        points.append(point)
    if best is not None and x == "n" and "predicted" in points[0]:
        _split_ratios(points, best, spec, sigma=sigma)
    return points


def _recorded_theory(runs: pd.DataFrame) -> Point:
    names = ("best_constant", "predicted", "predicted_gap", "lower", "lower_error")
    found: Point = {name: float(runs[name].mean()) for name in names if name in runs and runs[name].count()}
    if "predicted" in found:
        # A student that ends above its teacher's training loss has not reached the minimum.
        found["doubtful"] = bool(runs["doubtful"].mean() >= 0.5 or (runs["train_excess"] > 0).any())
    return found | {"mean_gap": float(runs["mean_gap"].mean())}


def _split_ratios(points: list[Point], best: bounds.Result, spec: TransformerClass, *, sigma: float) -> None:
    """Give each point four factors whose product is best_bound / measured.

    The bound is (k·Λ + the rest)/n and the prediction σ²·P_eff/n.
    """
    entropy, dimension = _entropy(spec, _COVER_FOR["best"]), _free_parameters(spec)
    sizes = np.array([point["n"] for point in points])
    factors = best.terms["estimation"] * sizes / entropy(eps=best.chosen["eps"]).value
    for point, k in zip(points, factors.tolist(), strict=True):
        point["split"] = {
            "constant": k / sigma**2,
            "logarithm": point["best_bound"] * point["n"] / (k * dimension),
            "unused_dimensions": dimension * sigma**2 / (point["predicted"] * point["n"]),
            "prediction_error": point["predicted"] / point["measured"],
        }


def _agreement(points: list[Point], in_panels: list[Point]) -> list[Finding]:
    """Version 1 of the experiment recorded nothing for these."""

    def trusted(series: list[Point]) -> list[Point]:
        return [point for point in series if not point.get("doubtful", True)]

    def row(
        quantity: str, expected: str, series: list[Point], key: str, *, under: str = "measured"
    ) -> list[Finding]:
        usable = [point for point in series if key in point]
        return [finding(quantity, expected, shared.ratio_range(usable, key, under))] if usable else []

    sound, sound_in_panels = trusted(points), trusted(in_panels)
    where = f"at the {len(sound)} of {len(points)} sizes that are not doubtful"
    where_in_panels = f"at the {len(sound_in_panels)} of {len(in_panels)} panel points that are not doubtful"
    return [
        *row("predicted / measured excess risk", "about 1", points, "predicted"),
        *row("σ²P/n / measured, counting parameters alone", "the rival", points, "parameter_count"),
        *row(f"predicted / measured, {where}", "about 1", sound, "predicted"),
        *row("σ²P/n / measured, at those sizes", "the rival", sound, "parameter_count"),
        *row(
            "predicted / measured mean gap, at those sizes",
            "about 1",
            sound,
            "predicted_gap",
            under="mean_gap",
        ),
        *row(f"predicted / measured, {where_in_panels}", "about 1", sound_in_panels, "predicted"),
        *row("σ²P/n / measured, at those panel points", "the rival", sound_in_panels, "parameter_count"),
        *_contest(sound + sound_in_panels),
        *row("lower bound / measured excess risk", "at most 1", points, "lower"),
        *row("best upper bound / measured excess risk", "at least 1", points, "best_bound"),
    ]


def _contest(points: list[Point]) -> list[Finding]:
    """How often the Fisher prediction is closer to the measurement, as a ratio, than its simplest rival."""

    def miss(point: Point, key: str) -> float:
        return abs(math.log(point[key] / point["measured"]))

    wins = sum(miss(point, "predicted") < miss(point, "parameter_count") for point in points)
    quantity = "points, not doubtful, where the prediction is closer than σ²P/n"
    return (
        [finding(quantity, "over half, if it adds to a count", f"{wins} of {len(points)}")] if points else []
    )
