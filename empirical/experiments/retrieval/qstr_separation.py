"""Samples to threshold against N, for Transformers, RNNs and FFNs on 1STR and simple 1STR."""

from collections.abc import Iterator
from itertools import groupby, product
from typing import Any, Literal

from matplotlib.figure import Figure
from pandas import DataFrame

from bounds import InputError
from empirical.experiments.retrieval import measurements as shared
from empirical.experiments.retrieval.measurements import STOCK_RNNS
from empirical.experiments.retrieval.sample_figures import separation_figure
from empirical.experiments.retrieval.settings import (
    Budget,
    Length,
    ModelName,
    SamplesSettings,
    Size,
    Threshold,
)
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import Finding, finding
from empirical.experiments.runner.settings import Count, Several
from empirical.sweeps.job import Run

# Thousands of prompts by N, the mean of 5 runs, read from the first figure of Mousavi-Hosseini et al.
PUBLISHED: dict[tuple[str, str], dict[int, float]] = {
    ("1str", "transformer"): {2: 2.9, 4: 5.9, 6: 10.6, 8: 14.6, 10: 15.8, 12: 17.0},
    ("1str", "gru"): {2: 1, 4: 16, 6: 33, 8: 41, 10: 59, 12: 74},
    ("1str", "ffn"): {2: 2, 4: 8.5, 6: 20.5, 8: 39, 10: 65, 12: 116},
    ("simple-1str", "transformer"): {25: 118, 27: 169, 29: 127, 31: 123, 33: 140},
    ("simple-1str", "gru"): {25: 107, 27: 139, 29: 147, 31: 165, 33: 165},
    ("simple-1str", "ffn"): {25: 241, 27: 310, 29: 439, 31: 563, 33: 629},
}


class Settings(SamplesSettings):
    """Names that start with ``simple_`` are for the simple task. Budgets count prompts."""

    tasks: Several[Literal["1str", "simple-1str"]] = ("1str", "simple-1str")
    models: tuple[ModelName, ...] = ("transformer", "rnn", "ffn")
    simple_models: tuple[ModelName, ...] = ("transformer", "gated-rnn", "gru", "ffn")
    N: tuple[Length, ...] = (4, 6, 8, 12, 16, 32, 64)
    simple_N: tuple[Length, ...] = (8, 16, 32, 64)
    simple_stock_rnn_up_to: int = 32
    """Torch's usual cells are left out at larger N on the simple task, where they would double the cost."""
    threshold: Threshold = 0.7
    simple_threshold: Threshold = 0.3
    budget: Budget = 64_000
    simple_budget: Budget = 112_000
    gru_width: Size = 32
    """Of the GRU and the LSTM, in place of ``rnn_width``."""
    costly_seeds: Count | None = None
    """Fewer seeds for torch's usual cells, and for the simple task."""
    show_published: bool = False

    def model_post_init(self, context: Any) -> None:
        for task in self.tasks:
            for name in (_named_for(task, "models"), _named_for(task, "N")):
                if not getattr(self, name):
                    raise InputError(f"{name} needs at least one value")
            self.check_runs(
                self.of(task, "models"), N=max(self.of(task, "N")), budget=self.of(task, "budget")
            )

    def of(self, task: str, name: str) -> Any:
        return getattr(self, _named_for(task, name))

    def width_of(self, model: str) -> int:
        return self.gru_width if model in ("gru", "lstm") else super().width_of(model)


def _named_for(task: str, name: str) -> str:
    return name if task == "1str" else f"simple_{name}"


def _runs(settings: Settings) -> Iterator[Run]:
    for task in settings.tasks:
        own = {name: settings.of(task, name) for name in ("threshold", "budget")}
        for model, N in product(settings.of(task, "models"), sorted(settings.of(task, "N"))):
            if task != "1str" and model in STOCK_RNNS and settings.simple_stock_rnn_up_to < N:
                continue
            costly = task != "1str" or model in STOCK_RNNS
            common = {"q": 1, **own, **settings.training_of(model)}
            for seed in settings.seed_range(settings.costly_seeds if costly else None):
                yield {"task": task, "model": model, "N": N, "seed": seed, **common}


def _summarise(table: DataFrame, settings: Settings) -> Summary:
    findings, fits, means = [], [], []
    for (task, model), runs in table.groupby(["task", "model"], sort=False):
        fitted = shared.growth(runs, "N")
        fits.append({"task": task, "model": model, **fitted})
        findings.append(
            finding(
                f"growth of samples: {model} on {task}",
                _theory_says(task, model),
                shared.describe_growth(runs, "N", fitted),
            )
        )
        for N, seeds in runs.groupby("N"):
            row = {"task": task, "model": model, "N": N, "mean_samples": seeds["samples"].mean()}
            row["lower_limit"] = not seeds["reached"].all()
            if settings.show_published:
                thousands = PUBLISHED.get((task, model), {}).get(N)
                row["published"] = thousands and 1000 * thousands
            means.append(row)
    return {"findings": findings + _against_the_paper(means), "growth": fits, "means": means}


def _against_the_paper(means: list[dict[str, Any]]) -> list[Finding]:
    """For each task and model, the range of our counts over the paper's, at the lengths that both have."""
    findings = []
    shared_lengths = [row for row in means if row.get("published")]
    for (task, model), group in groupby(shared_lengths, key=lambda row: (row["task"], row["model"])):
        rows = list(group)
        ratios = [row["mean_samples"] / row["published"] for row in rows]
        limit = "at least " * any(row["lower_limit"] for row in rows)
        findings.append(
            finding(
                f"prompts / the paper's: {model} on {task}, N = {rows[0]['N']} to {rows[-1]['N']}",
                "about 1",
                f"{limit}{min(ratios):.2f} to {max(ratios):.2f}",
            )
        )
    return findings


def _theory_says(task: str, model: str) -> str:
    if model == "ffn":
        return "at least N, for a stationary point"
    if model.endswith("transformer"):
        return "polylog N is possible"
    return "at least a power of N" if task == "1str" else "polylog N is possible for some cell"


def _draw(table: DataFrame, settings: Settings, summary: Summary) -> Figure | None:
    return separation_figure(table, published=PUBLISHED if settings.show_published else {})


EXPERIMENT = Experiment(
    name="qstr-separation",
    question="As prompts get longer, how many more of them do a Transformer, an RNN and an FFN need?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {"N": (2, 3), "simple_N": (2, 3), "budget": 1280, "simple_budget": 640, "seeds": 1},
        "demo": {"tasks": ("1str",), "N": (4, 6, 8, 12)},
        # The paper's 1STR in full, but for 2 seeds of its GRU. On the simple task that GRU would take an
        # hour a seed, so the gated cell stands in, and the lengths are spread out to show the growth.
        "paper": {
            "models": ("transformer", "gru", "ffn"),
            "simple_models": ("transformer", "gated-rnn", "ffn"),
            "N": (2, 4, 6, 8, 10, 12),
            "simple_N": (9, 13, 17, 25, 33),
            "simple_threshold": 0.02,
            "budget": 1_000_000,
            "simple_budget": 1_000_000,
            "gru_width": 500,
            "ffn_width": 1000,
            "learning_rate": 1e-3,
            "seeds": 5,
            "costly_seeds": 2,
            "show_published": True,
        },
    },
    runs=_runs,
    train=shared.measure_samples,
    summarise=_summarise,
    plots=[
        Plot(
            "qstr-separation",
            "Fresh prompts that online AdamW needs to reach the threshold, as the mean and range over seeds. "
            "A point with an arrow is a lower limit: a run spent its budget. The last panel shows the "
            "explicit bounds, which speak of other learners: a stationary point for the FFN, and a "
            "norm-bounded fit of the theory's model for the Transformer.",
            _draw,
        )
    ],
    stack_by=shared.stack_for_samples,
    max_stack=5,
    cost=shared.cost_of_samples,
)
