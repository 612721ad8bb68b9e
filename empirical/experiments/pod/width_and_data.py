"""The head dimension that suits n labelled sequences, and the scaling law that the POD exponent implies."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from empirical.experiments.pod import width_figures, width_theory
from empirical.experiments.pod.width_settings import Settings
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import Finding, finding, one_curve_for_all, slope
from empirical.sweeps.job import Job, Metrics, Run


def _runs(settings: Settings) -> Iterator[Run]:
    common = settings.pick("N", "C", "sigma", "target_rank", "test_sequences")
    for alpha in dict.fromkeys(settings.alpha):
        for n in dict.fromkeys(settings.n):
            widths = width_theory.widths_to_train(settings, alpha, n)
            for seed in settings.seed_range(settings.small_seeds if n <= settings.small_n else None):
                yield from ({"alpha": alpha, "n": n, "m_h": m, **common, "seed": seed} for m in widths)


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.pod.width_training import train

    return train(runs, job)


def _point(rows: pd.DataFrame, settings: Settings, alpha: float, n: int) -> dict[str, Any]:
    """The measurement, the prediction and the bound, each at its own best width."""
    means = rows.groupby("m_h")[["excess_risk", "optimisation_error"]].mean()
    predicted, bound = (
        theory(settings, alpha).minimise(over=["m_h"], n=n)
        for theory in (width_theory.prediction, width_theory.upper_bound)
    )
    return {
        "alpha": alpha,
        "n": n,
        "best_m_h": int(means["excess_risk"].idxmin()),
        "measured": float(means["excess_risk"].min()),
        "predicted": predicted.value,
        "predicted_m_h": int(predicted.chosen["m_h"]),
        "bound": bound.value,
        "bound_m_h": int(bound.chosen["m_h"]),
        "vacuous": bound.vacuous,
        "optimisation_error": float(means["optimisation_error"].max()),
    }


def _ratios(points: list[dict[str, Any]], top: str, bottom: str, digits: int) -> str:
    ratios = [point[top] / point[bottom] for point in points]
    return f"{min(ratios):,.{digits}f} to {max(ratios):,.{digits}f}"


def _findings(points: list[dict[str, Any]], alpha: float) -> Iterator[Finding]:
    yield finding(f"α = {alpha:g}: best risk / prediction", 1, _ratios(points, "measured", "predicted", 2))
    risk_power, width_power = width_theory.powers_of_n(alpha)
    for what, power, predicted, measured in [
        ("risk", risk_power, "predicted", "measured"),
        ("m_h", width_power, "predicted_m_h", "best_m_h"),
    ]:
        if (finite := slope(points, predicted)) is not None:
            expected = f"{finite:.2f} ({power:.2f} with unlimited modes)"
            yield finding(f"α = {alpha:g}: slope of the best {what} in n", expected, slope(points, measured))


def _summarise(table: pd.DataFrame, settings: Settings) -> Summary:
    points = [
        _point(rows, settings, float(alpha), int(n)) for (alpha, n), rows in table.groupby(["alpha", "n"])
    ]
    findings = [
        row
        for alpha in dict.fromkeys(point["alpha"] for point in points)
        for row in _findings([point for point in points if point["alpha"] == alpha], alpha)
    ]
    if points:
        findings += [
            *one_curve_for_all("best risk", points, "measured", "n"),
            finding("bound / best risk", "at least 1", _ratios(points, "bound", "measured", 0)),
            finding(
                "largest mean training loss above the truncated target's",
                "at most 0",
                max(point["optimisation_error"] for point in points),
            ),
        ]
    return {"findings": findings, "points": points}


EXPERIMENT = Experiment(
    name="width-and-data",
    question="Which head dimension is best for n samples, and how fast does the best risk fall?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {
            "alpha": 1.5,
            "n": (128, 512),
            "m_h": (1, 2, 4),
            "target_rank": 6,
            "sigma": 0.1,
            "test_sequences": 256,
            "small_seeds": 1,
        },
        "demo": {"alpha": 1.5, "n": (2048, 8192, 32768), "seeds": 1, "small_seeds": 3},
        "paper": {"n": tuple(2**k for k in range(11, 18)), "seeds": 3},
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "width-and-data",
            "One head is fitted to noisy labels from a target whose POD singular values decay as k^−α. A "
            "narrow head misses part of the target and a wide one fits noise, so each n has a best width. "
            "Nothing is fitted to these points. The prediction charges σ²/n for each parameter, which is too "
            "little past the best width, where a spare dimension picks the largest part of the noise. The "
            "linearised model, simulated with Gaussian noise, includes that. Points are means over seeds, "
            "and bars their range.",
            width_figures.draw_widths,
        ),
        Plot(
            "width-and-data-rates",
            "The least risk over the widths, and the width that attains it. The prediction and the bound are "
            "each at their own best width. With unlimited modes the risk would fall as n^(1/(2α) − 1) and "
            "the width grow as n^(1/(2α)). The dashed lines have those slopes, and are anchored at the "
            "prediction for the middle n. The target has finitely many modes, which steepens the curves "
            "as the best width nears their number.",
            width_figures.draw_rates,
        ),
    ],
    stack_by=lambda run: (run["alpha"], run["n"], run["seed"]),
    cost=lambda run: float(run["n"] * run["N"] * run["target_rank"]),
)
