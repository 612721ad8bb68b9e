"""Samples to threshold against q, the number of tokens that a label depends on."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from pandas import DataFrame

from empirical.experiments.retrieval import measurements as shared
from empirical.experiments.retrieval.sample_figures import draw_sparsity
from empirical.experiments.retrieval.settings import (
    Budget,
    Few,
    Length,
    ModelName,
    SamplesSettings,
    Threshold,
)
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import Several
from empirical.sweeps.job import Run


class Settings(SamplesSettings):
    """A Transformer gets q heads. ``budget`` counts prompts."""

    q: Several[Few] = (1, 2, 3, 4)
    models: Several[ModelName] = ("transformer", "rnn", "ffn")
    N: Length = 4
    """Short, and with the linear link, so that every architecture finishes and its growth can be measured."""
    threshold: Threshold = 0.6
    """Keep it below 1 − 1/N, which a model reaches by averaging over all tokens and retrieving none."""
    budget: Budget = 256_000

    def model_post_init(self, context: Any) -> None:
        self.check_runs(self.models, N=self.N, budget=self.budget)


def _runs(settings: Settings) -> Iterator[Run]:
    common = settings.pick("N", "threshold", "budget")
    for model, q, seed in product(settings.models, sorted(settings.q), settings.seed_range()):
        yield {"task": "qstr", "model": model, "q": q, "seed": seed, **common, **settings.training_of(model)}


def _summarise(table: DataFrame, settings: Settings) -> Summary:
    findings, fits = [], []
    for model, runs in table.groupby("model", sort=False):
        fitted = shared.growth(runs, "q")
        fits.append({"model": model, **fitted})
        findings.append(
            finding(
                f"growth of samples: {model}",
                "a polynomial in q suffices" if model.endswith("transformer") else "no theorem",
                shared.describe_growth(runs, "q", fitted),
            )
        )
    return {"findings": findings, "growth": fits}


EXPERIMENT = Experiment(
    name="qstr-sparsity",
    question="How many more prompts are needed when each label depends on more tokens?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {"q": (1, 2), "N": 3, "threshold": 0.7, "budget": 1920, "seeds": 1},
        "demo": {"q": (1, 2, 3), "models": ("transformer", "ffn")},
        "paper": {
            "q": (1, 2, 3, 4, 6),
            "N": 7,
            "link": "hermite",
            "models": ("transformer", "gru", "ffn"),
            "threshold": 0.88,
            "budget": 5_000_000,
            "rnn_width": 500,
            "ffn_width": 1000,
            "learning_rate": 1e-4,
            "seeds": 5,
        },
    },
    runs=_runs,
    train=shared.measure_samples,
    summarise=_summarise,
    plots=[
        Plot(
            "qstr-sparsity",
            "Fresh prompts needed against q, as the mean and range over seeds. An arrow marks a lower limit. "
            "The dashed curve is the shape of the Transformer's upper bound with the link's network held "
            "fixed, moved to pass through the first point.",
            draw_sparsity,
        )
    ],
    stack_by=shared.stack_for_samples,
    max_stack=5,
    cost=shared.cost_of_samples,
)
