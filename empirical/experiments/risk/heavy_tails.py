"""Teacher and student on bounded, Gaussian and Student-t tokens: does the fast rate survive?"""

import math
from collections.abc import Iterator
from dataclasses import asdict
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bounds
from empirical.experiments.risk import measurements as shared
from empirical.experiments.risk.measurements import Length, SampleSize, Scale
from empirical.experiments.risk.transformer_class import TransformerClass
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding, slope
from empirical.experiments.runner.settings import Count, SeededSettings, Several, within
from empirical.figures import marks, style
from empirical.sweeps.job import Run

_SPEC = TransformerClass()
_NAMES = {"sphere": "bounded", "gaussian": "Gaussian", "student-t": "Student-t"}


class Settings(SeededSettings):
    n: Several[SampleSize] = (256, 1024, 4096, 16384)
    tokens: Several[Literal["sphere", "gaussian", "student-t"]] = ("sphere", "gaussian", "student-t")
    N: Length = 8
    sigma: Scale = 0.5
    degrees: Annotated[int, within(3, 100)] = 3
    """Student's degrees of freedom. Only moments of lower order are finite."""
    moment: float = 2.5
    """The order of the moment that the bound uses."""
    starts: Count = 6
    teacher_seed: int = 1
    seeds: Count = 4

    def model_post_init(self, context: Any) -> None:
        if not 0 < self.moment < self.degrees:
            raise bounds.InputError(
                f"moment must lie between 0 and degrees = {self.degrees}, not {self.moment}"
            )
        shared.require_fits(_runs(self))


def student_moment(*, d: int, degrees: int, moment: float) -> float:
    """E‖x‖^moment for the task's Student-t tokens, whose squared norm is a ratio of chi-squared variables."""
    gammas = math.lgamma((d + moment) / 2) + math.lgamma((degrees - moment) / 2)
    return ((degrees - 2) / d) ** (moment / 2) * math.exp(
        gammas - math.lgamma(d / 2) - math.lgamma(degrees / 2)
    )


def _runs(settings: Settings) -> Iterator[Run]:
    common = asdict(_SPEC) | settings.pick("N", "sigma", "degrees", "starts", "teacher_seed")
    for tokens, n, seed in product(settings.tokens, settings.n, settings.seed_range()):
        yield {"tokens": tokens, "n": n, **common, "seed": seed}


def _bound(rows: pd.DataFrame, settings: Settings, tokens: str, *, method: str, cover: str) -> bounds.Bound:
    tails: dict[str, Any] = {"B_x": 1}
    if tokens == "gaussian":
        tails = {"tokens": "sub-gaussian", "d": _SPEC.d, "nu": 1 / math.sqrt(_SPEC.d)}
    elif tokens == "student-t":
        size = student_moment(d=_SPEC.d, degrees=settings.degrees, moment=settings.moment)
        tails = {"tokens": "heavy-tailed", "moment": settings.moment, "moment_bound": size}
    # Any η gives a bound. This one makes k least, and spares a third nested search that takes seconds.
    fixed: dict[str, Any] = {"eta": 1 / (4 * settings.sigma**2)} if method == "best" else {}
    return bounds.excess_risk(
        bounds.Architecture(_SPEC.blocks()).entropy(cover),
        method=method,
        N=settings.N,
        sigma=settings.sigma,
        D=2 * _SPEC.clip,
        train_excess=shared.train_excess(rows, "n"),
        **tails,
        **fixed,
    )


def _by_tokens(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((tokens, table[table["tokens"] == tokens]) for tokens in _NAMES if tokens in set(table["tokens"]))


def _summarise(table: pd.DataFrame, settings: Settings) -> Summary:
    findings, points, slopes = [], [], {}
    for tokens, rows in _by_tokens(table):
        bound, name = _bound(rows, settings, tokens, method="offset", cover="ball"), _NAMES[tokens]
        series = shared.points(rows, "n", "excess_risk", bound)
        best = _bound(rows, settings, tokens, method="best", cover="manifold")
        for point, value in zip(series, best(n=[one["n"] for one in series]).value.tolist(), strict=True):
            point["best_bound"] = value
        slopes[tokens] = slope(series)
        points += [{"tokens": tokens, **point} for point in series]
        findings += [
            finding(f"slope in n, {name} tokens", str(bound.rate("n")), slopes[tokens]),
            finding(
                f"bound / measured, {name} tokens", "at least 1", shared.ratio_range(series, "best_bound")
            ),
        ]
    return {"findings": findings, "slopes": slopes, "points": points}


def _draw(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure:
    figure, (left, right) = style.new_figure(columns=2, panel=(4.4, 4.8))
    for (tokens, rows), colour in zip(_by_tokens(table), style.COLOURS, strict=False):
        name, best = _NAMES[tokens], _bound(rows, settings, tokens, method="best", cover="manifold")
        sizes = shared.sizes_around(rows)[::3]
        marks.theory(left, best, x="n", values=sizes, label=f"{name}: upper bound", colour=colour)
        label = shared.measured_label(summary["slopes"][tokens], f"{name}: measured")
        marks.measured(left, rows, x="n", y="excess_risk", label=label, colour=colour)
        by_norm = _bound(rows, settings, tokens, method="best", cover="entrywise").given(train_excess=0)
        label = f"{name}: ${by_norm.rate('n').latex()}$"
        marks.theory(right, by_norm, x="n", values=np.logspace(2, 30, 29), label=label, colour=colour)
    marks.finish(
        left,
        xlabel=shared.N_LABEL,
        ylabel=shared.EXCESS_LABEL,
        title="Rank cover, and training",
        legend="below",
    )
    marks.finish(
        right,
        xlabel=shared.N_LABEL,
        ylabel="bound on excess risk",
        title="Norm cover, theory only",
        legend="below",
    )
    return figure


EXPERIMENT = Experiment(
    name="heavy-tails",
    question="Does the fast rate survive when tokens are unbounded or heavy-tailed?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {"n": (16, 32), "tokens": ("student-t",), "N": 2, "starts": 1, "seeds": 1},
        "demo": {"n": (256, 1024, 4096), "starts": 3, "seeds": 2},
        "paper": {"n": tuple(2**k for k in range(8, 19)), "seeds": 20},
    },
    runs=_runs,
    train=shared.train,
    summarise=_summarise,
    plots=[
        Plot(
            "heavy-tails",
            "The class of excess-risk on three kinds of tokens, each with E‖x‖² = 1. Left: measured excess "
            "risk (mean and range over seeds) under the best bound for each, with the truncation threshold "
            "minimised. Right: the same bounds with the entrywise cover, whose rate heavy tails do slow "
            "down. Each curve takes the rate in its legend once the chained bound is the best.",
            _draw,
        )
    ],
    cost=shared.cost,
)
