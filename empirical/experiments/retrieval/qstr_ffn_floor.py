"""A feed-forward network that the paper's Theorem 9 covers, on that theorem's floor."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal

from pandas import DataFrame

from bounds import separation
from bounds.core import InputError
from empirical.experiments.retrieval import measurements as shared
from empirical.experiments.retrieval.floor_figures import draw_ffn
from empirical.experiments.retrieval.settings import Dimension, Length, Prompts, Size, Steps, WeightDecay
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import SeededSettings, Several, within
from empirical.sweeps.job import Job, Metrics, Run

_MOST_INPUTS = 2000


class Settings(SeededSettings):
    """``fractions`` are the sizes of the training set, as n/(N·d)."""

    tasks: Several[Literal["1str", "simple-1str"]] = ("1str", "simple-1str")
    N: Length = 16
    d: Dimension = 10
    fractions: Several[Annotated[float, within(0.001, 10)]] = (0.1, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0)
    width: Size = 32
    weight_decay: WeightDecay = 0.003
    steps: Steps = 3000
    test_prompts: Prompts = 5000

    def model_post_init(self, context: Any) -> None:
        if self.N * self.d > _MOST_INPUTS:
            raise InputError(f"N·d may be at most {_MOST_INPUTS}, not {self.N * self.d}")
        if not self.weight_decay:
            raise InputError("weight_decay must be above 0, as the theorem assumes")


def _runs(settings: Settings) -> Iterator[Run]:
    common = settings.pick("N", "d", "width", "weight_decay", "steps", "test_prompts")
    sizes = sorted({max(1, round(fraction * settings.N * settings.d)) for fraction in settings.fractions})
    for task, n, seed in product(dict.fromkeys(settings.tasks), sizes, settings.seed_range()):
        yield {"task": task, "n": n, "seed": seed, **common}


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.retrieval.floor_learners import IndexedReadout, descend
    from empirical.experiments.retrieval.held_out_risk import measure_risk
    from empirical.experiments.retrieval.task import QSTR

    run = runs[0]
    N, d, seeds = run["N"], run["d"], [member["seed"] for member in runs]
    task = QSTR(N=N, d=d, simple=run["task"] != "1str", seeds=seeds, device=job.device)
    prompts = task.sample(run["n"], task.streams("train", run["n"]))
    model = IndexedReadout(task.streams("weights"), N=N, d=d, width=run["width"]).to(job.device)
    gradient_norms = descend(model, prompts, weight_decay=run["weight_decay"], steps=run["steps"])
    inputs, directions = prompts.tokens[..., :d].cpu(), task.directions[:, 0].cpu()
    return [
        {
            **risk.metrics(),
            "own_floor": separation.exact_ffn_floor(inputs=own.numpy(), direction=direction.numpy()),
            "gradient_norm": norm,
        }
        for risk, own, direction, norm in zip(
            measure_risk(model, task, run["test_prompts"]), inputs, directions, gradient_norms, strict=True
        )
    ]


def _summarise(table: DataFrame, settings: Settings) -> Summary:
    runs = table[table["status"] == "ok"]
    stationary = finding(
        "largest norm of the penalised loss's gradient at the end",
        "0 at a stationary point",
        f"{runs['gradient_norm'].max():.1e}",
    )
    return {"findings": [shared.floor_finding(runs, "own_floor"), stationary]}


EXPERIMENT = Experiment(
    name="qstr-ffn-floor",
    question="Can a feed-forward network retrieve one token from fewer than N·d prompts?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {"N": 4, "d": 3, "fractions": (0.5, 1.0), "steps": 30, "test_prompts": 500, "seeds": 1},
        "demo": {"tasks": ("1str",), "N": 8, "steps": 1000},
        "paper": {"N": 64, "width": 128, "steps": 20_000, "seeds": 5},
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "qstr-ffn-floor",
            "Test risk of a linear layer with a readout chosen by the target, trained by full-batch descent "
            "with weight decay, as the mean and range over seeds. The floor is an average over training "
            "sets; the crosses are its exact value for each run's own prompts and link.",
            draw_ffn,
            where={"status": "ok"},
        )
    ],
    stack_by=shared.all_but_seed,
    max_stack=5,
    cost=lambda run: run["steps"] * run["n"] * run["N"] * run["width"],
)
