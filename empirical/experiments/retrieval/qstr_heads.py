"""Risk against the number of heads, on the floors that hold for all weights."""

from collections.abc import Iterator
from itertools import product
from typing import Any, Literal

from pandas import DataFrame

from bounds import separation
from bounds.core import InputError
from empirical.experiments.retrieval import measurements as shared
from empirical.experiments.retrieval.floor_figures import draw_heads
from empirical.experiments.retrieval.settings import (
    Dimension,
    Few,
    LearningRate,
    Length,
    Prompts,
    Size,
    Steps,
)
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import SeededSettings, Several
from empirical.sweeps.job import Job, Metrics, Run


class Settings(SeededSettings):
    """Each q is trained with 1 to q + 1 heads, unless ``H`` lists them."""

    q: Several[Few] = (2, 3, 4)
    H: tuple[Few, ...] = ()
    kinds: Several[Literal["uncoupled", "full"]] = ("uncoupled", "full")
    """An uncoupled model has d = 1, and no logit that mixes data with positions."""
    starts: Several[Literal["random", "aimed"]] = ("random", "aimed")
    """Aimed heads start leaning towards distinct tokens. Every weight is trained either way."""
    N: Length = 10
    d: Dimension = 4
    width: Size = 96
    steps: Steps = 1000
    batch: Size = 64
    learning_rate: LearningRate = 1e-2
    test_prompts: Prompts = 10_000

    def model_post_init(self, context: Any) -> None:
        if 2 * max(self.q) >= self.N:
            raise InputError(f"the floors need q < N/2, but q = {max(self.q)} and N = {self.N}")


_TRAINING = ("width", "steps", "batch", "learning_rate")


def _runs(settings: Settings) -> Iterator[Run]:
    common = settings.pick("N", *_TRAINING, "test_prompts")
    for kind, start, q in dict.fromkeys(product(settings.kinds, settings.starts, settings.q)):
        d = settings.d if kind == "full" else 1
        for H, seed in product(sorted(set(settings.H or range(1, q + 2))), settings.seed_range()):
            yield {"kind": kind, "start": start, "q": q, "H": H, "seed": seed, "d": d, **common}


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.retrieval.floor_learners import train_heads
    from empirical.experiments.retrieval.held_out_risk import measure_risk
    from empirical.experiments.retrieval.task import HalfEmptyQSTR

    run = runs[0]
    q, H, d, full = run["q"], run["H"], run["d"], run["kind"] == "full"
    task = HalfEmptyQSTR(N=run["N"], d=d, q=q, seeds=[member["seed"] for member in runs], device=job.device)
    training = {name: run[name] for name in _TRAINING}
    model = train_heads(
        task, H=H, coupled=full, aimed=run["start"] == "aimed", **training, progress=job.progress
    )
    floor = separation.head_floor(H=H, q=q, d=d) if full else separation.head_floor_uncoupled(H=H, q=q)
    risks = measure_risk(lambda prompts: model(prompts.tokens), task, run["test_prompts"])
    return [{**risk.metrics(), "floor": floor.value} for risk in risks]


def _summarise(table: DataFrame, settings: Settings) -> Summary:
    runs = table[table["status"] == "ok"]
    findings = [shared.floor_finding(runs, "floor")]
    for (kind, start), enough in runs[runs["H"] >= runs["q"]].groupby(["kind", "start"], sort=False):
        findings.append(
            finding(
                f"risk at H ≥ q: {kind} model, {start} start",
                "0 is possible",
                f"median {enough['risk'].median():.3f}, largest {enough['risk'].max():.3f}",
            )
        )
    return {"findings": findings}


EXPERIMENT = Experiment(
    name="qstr-heads",
    question="Does a Transformer need as many heads as there are tokens to retrieve?",
    version=2,
    settings=Settings,
    presets={
        "tiny": {"q": (2,), "H": (1, 2), "N": 6, "d": 2, "steps": 10, "test_prompts": 500, "seeds": 1},
        "demo": {"q": (3,), "kinds": ("uncoupled",), "steps": 600},
        "paper": {"q": (2, 3, 4, 6), "N": 14, "d": 6, "width": 256, "steps": 10_000, "seeds": 5},
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "qstr-heads",
            "Test risk over all positions against the number of heads, as the mean and range over seeds, "
            "with the floors as lines, pale where they reach zero. Each title says whether attention "
            "was restricted, and whether the heads started from random weights or leaning towards "
            "distinct tokens.",
            draw_heads,
            where={"status": "ok"},
        )
    ],
    stack_by=shared.all_but_seed,
    max_stack=5,
    cost=lambda run: run["steps"] * run["N"] * run["width"] * (4 + run["H"] * run["q"] / 2),
)
