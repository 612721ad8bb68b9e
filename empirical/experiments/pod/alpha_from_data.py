"""Does ``estimate_alpha`` find a known α from the arrays alone, and does it say when it cannot?"""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import pandas as pd
from matplotlib.figure import Figure

import empirical
from empirical.estimation.alpha.result import AlphaEstimate, judge
from empirical.experiments.pod.rate_settings import USUAL_RANK, Alpha
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import Count, SeededSettings, Several, within
from empirical.figures import style
from empirical.sweeps.job import Job, Metrics, Run

DEFAULT = "default model"
_LENGTH = 8
_RATE = 5e-3
_VARIANTS: dict[str, dict[str, Any]] = {"two heads": {"H": 2}, "two layers": {"L": 2}}
_STOCK, _NOISE = "stock ReLU model", "labels of pure noise"
_COLUMNS = ("run", "m_h", "seed", "train_mse", "mse")


class Settings(SeededSettings):
    """The default model gets every α. The other cases get the middle one, and ``other_seeds`` models."""

    alpha: Several[Alpha] = (0.75, 1.0, 1.5)
    C: Annotated[float, within(1e-3, 100)] = 0.25
    n: Annotated[int, within(50, 10**6)] = 20_000
    m_h: Several[Annotated[int, within(1, 512)]] = (1, 2, 4, 8, 16, 24)
    steps: Annotated[int, within(1, 200_000)] = 1000
    other_seeds: Count = 1


def _runs(settings: Settings) -> Iterator[Run]:
    same = {"C": settings.C, "n": settings.n, "m_h": list(settings.m_h), "steps": settings.steps}
    middle = sorted(settings.alpha)[len(settings.alpha) // 2]
    cases = [(DEFAULT, alpha, settings.seeds) for alpha in sorted(settings.alpha)]
    cases += [(case, middle, settings.other_seeds) for case in (*_VARIANTS, _STOCK, _NOISE)]
    for case, alpha, models in cases:
        yield {"case": case, "alpha": alpha, **same, "models": models, "seed": settings.first_seed}


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    import torch

    from empirical.experiments.pod.stock_model import StockTransformer
    from empirical.experiments.pod.task import PodTarget
    from empirical.training.streams import stream

    (run,) = runs
    target = PodTarget(alpha=run["alpha"], C=run["C"], rank=USUAL_RANK, seed=run["seed"])
    X, y = target.sample(run["n"], _LENGTH, stream(run["seed"], "data set"))
    if run["case"] == _NOISE:
        y = y.std() * torch.randn(y.shape, generator=stream(run["seed"], "noise"))
    stock = {_STOCK: {"make_model": partial(StockTransformer, d=X.shape[-1])}}
    estimate = empirical.estimate_alpha(
        X,
        y,
        m_h=run["m_h"],
        steps=run["steps"],
        rate=_RATE,
        seeds=run["models"],
        first_seed=run["seed"],
        device=job.device,
        progress=False,
        **(_VARIANTS | stock).get(run["case"], {}),
    )
    return [{f"models_{column}": estimate.table[column].tolist() for column in _COLUMNS}]


def _estimates(table: pd.DataFrame) -> Iterator[tuple[str, float, AlphaEstimate]]:
    """The stored errors, judged as ``estimate_alpha`` judges them."""
    for row in table.to_dict("records"):
        models = pd.DataFrame({column: row[f"models_{column}"] for column in _COLUMNS})
        models = models.astype({"train_mse": float, "mse": float})
        yield row["case"], row["alpha"], judge(models, target_rank=None, floor=None, notes=[])


def _summarise(table: pd.DataFrame, settings: Settings) -> Summary:
    findings, estimates = [], []
    for case, alpha, estimate in _estimates(table):
        truth = None if case == _NOISE else alpha
        findings.append(finding(f"α, {case}", truth, repr(estimate).splitlines()[0].removeprefix("α = ")))
        verdict = {
            name: getattr(estimate, name) for name in ("alpha", "alpha_interval", "reliable", "warnings")
        }
        estimates.append({"case": case, "true_alpha": truth, **verdict})
    return {"findings": findings, "estimates": estimates}


def _draw(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure:
    estimates = list(_estimates(table))
    rows = -(-len(estimates) // 4)
    figure, axes = style.new_figure(columns=4, rows=rows, panel=(3.3, 3.3))
    for ax, (case, alpha, estimate) in zip(axes, estimates, strict=False):
        estimate.plot(ax)
        truth = "" if case == _NOISE else f"\ntrue α = {alpha:g}"
        found = f"estimate {estimate.alpha:.3g}" if estimate.reliable else "unreliable"
        ax.set_title(f"{case}{truth}\n{found}", loc="left", fontsize=9)
    for unused in axes[len(estimates) :]:
        unused.remove()
    return figure


EXPERIMENT = Experiment(
    name="alpha-from-data",
    question="Does estimate_alpha find a known α from the arrays alone, and does it say when it cannot?",
    version=3,
    settings=Settings,
    presets={
        "tiny": {"alpha": 1.0, "n": 100, "m_h": (1, 2), "steps": 2, "seeds": 1},
        "demo": {"alpha": 1.0, "m_h": (1, 2, 4, 8, 16), "steps": 500, "seeds": 1},
        "paper": {
            "alpha": (0.6, 0.75, 1.0, 1.5, 2.0),
            "n": 100_000,
            "steps": 3000,
            "seeds": 5,
            "other_seeds": 5,
        },
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "alpha-from-data",
            "estimate_alpha on sequences and labels from the targets of pod-rate, told nothing else. The two "
            "points right of the last width are the widest model again, trained longer or with a wider "
            "feed-forward network. The rate is proved for one head and one layer only. The last two panels "
            "are meant to be refused.",
            _draw,
        )
    ],
    cost=lambda run: run["steps"] * (1 + run["models"]) * (2 if run["case"] in _VARIANTS else 1),
)
