"""Four guarantees for a stock encoder on real data, as `empirical.learning_curve` computes them."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from typing import Annotated, Any, Literal, get_args

import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from bounds import InputError
from empirical.estimation.curves.figure import curve_figure
from empirical.estimation.curves.result import power_law
from empirical.estimation.curves.verdicts import verdicts
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import SeededSettings, Several, within
from empirical.sweeps.job import Job, Metrics, Run

_Guarantee = Literal["class", "weight_code", "compression", "held_out"]
_POOL = 1400
"""Of the 1,797 images. Each seed draws its own, and tests on the rest."""


class Settings(SeededSettings):
    n: Several[Annotated[int, within(4, _POOL)]] = (100, 200, 400, 800, 1400)
    guarantees: tuple[_Guarantee, ...] = get_args(_Guarantee)
    delta: Annotated[float, Field(gt=0, lt=1)] = 0.05
    d: Annotated[int, within(1, 512)] = 32
    H: Annotated[int, within(1, 64)] = 2
    L: Annotated[int, within(0, 12)] = 1
    first_seed: Annotated[int, within(0, 10**12)] = 100
    """The default trainers were chosen on lower seeds."""

    def model_post_init(self, context: Any) -> None:
        if self.d % self.H:
            raise InputError(f"H must divide d, but H = {self.H} and d = {self.d}")


def _prepare(settings: Settings) -> None:
    if find_spec("sklearn") is None:
        raise InputError("own-model reads the digits from scikit-learn: install transformer-bounds[digits]")


def _runs(settings: Settings) -> Iterator[Run]:
    shared = settings.pick("delta", "d", "H", "L") | {
        "guarantees": " ".join(sorted(set(settings.guarantees)))
    }
    for n in settings.n:
        for seed in settings.seed_range():
            yield {"n": n, **shared, "seed": seed}


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    from empirical.estimation.curves.trial import Plan, run_trial
    from empirical.experiments.certificate.digits import DigitsEncoder, digits

    [run] = runs
    images = digits().shuffled(run["seed"])
    make_model = partial(_on_device, partial(DigitsEncoder, run["d"], run["H"], run["L"]), job.device)
    plan = Plan(make_model, images[:_POOL], images[_POOL:], tuple(run["guarantees"].split()), run["delta"])
    return [run_trial(plan, n=run["n"], seed=run["seed"])]


def _on_device(make_model: Any, device: str) -> Any:
    return make_model().to(device)


def _summarise(table: pd.DataFrame, settings: Settings) -> Summary:
    n, fit, found = int(table["n"].max()), power_law(table), verdicts(table)
    findings = [
        finding(
            f"{verdict.name} at n = {n:,}, and its model's test error",
            f"vacuous, {verdict.need()}" if verdict.vacuous else f"at most {verdict.bound:.3g}",
            verdict.error,
        )
        for verdict in found
        if verdict.bound is not None
    ]
    keys = [verdict.key for verdict in found if verdict.bound is not None]
    beaten = sum(int((table[f"{key}_error"] > table[f"{key}_bound"]).sum()) for key in keys)
    allowed = f"at most {settings.delta:.0%} of {len(keys) * len(table)}, on average"
    return {
        "findings": [*findings, finding("bounds below their model's test error", allowed, beaten)],
        "exponent": None if fit is None else fit.exponent,
        "guarantees": [asdict(verdict) for verdict in found],
    }


def _draw(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure:
    return curve_figure(table, loss="error rate", delta=settings.delta, exponent=summary["exponent"])


EXPERIMENT = Experiment(
    name="own-model",
    question="Which guarantees say anything about an ordinary Transformer on real data?",
    version=2,
    settings=Settings,
    presets={
        "tiny": {"n": (8,), "seeds": 1, "d": 4, "L": 0, "guarantees": ("compression",)},
        "demo": {"n": (100, 400), "seeds": 1},
        "paper": {"n": (50, 100, 200, 400, 800, 1400), "seeds": 10},
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "own-model",
            "A stock encoder on the UCI handwritten digits (Alpaydin and Kaynak), with no pretraining. Each "
            "guarantee gets the same n images. Its line is the mean over seeds, and the points of its colour "
            "are the test errors of the model that it is about. The held-out bound keeps a quarter of the n "
            "out of training. The n that a vacuous bound needs is for the same norms or code.",
            _draw,
        )
    ],
    cost=lambda run: 600 + run["n"],
    prepare=_prepare,
)
