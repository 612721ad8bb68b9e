"""Trained recurrent models under the ceilings that the size of their state sets."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

from pandas import DataFrame

from empirical.experiments.recurrence.succinctness_figures import FLOORS, draw_ceilings
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import SeededSettings, within
from empirical.sweeps.job import Job, Metrics, Run

_ROUNDING = 1e-9
"""Far below one wrong bit in all the strings, which is the least that two accuracies can differ by."""


class Settings(SeededSettings):
    N: Annotated[int, within(1, 12)] = 8
    state_bits: tuple[int, ...] = ()
    """An empty list means 1 to N."""
    width: Annotated[int, within(2, 256)] = 32
    decoder_width: Annotated[int, within(1, 1024)] = 64
    steps: Annotated[int, within(1, 10**6)] = 1500
    rate: Annotated[float, within(1e-8, 10)] = 0.01

    def model_post_init(self, context: Any) -> None:
        self.require("state_bits", 0, self.N)


def runs(settings: Settings) -> Iterator[Run]:
    shared = settings.pick("N", "width", "decoder_width", "steps", "rate")
    seeds = settings.seed_range()
    bits = sorted(set(settings.state_bits)) or range(1, settings.N + 1)
    for model, seed, state_bits in product(("rnn", "ssm"), seeds, bits):
        yield {"model": model, "state_bits": state_bits, "seed": seed} | shared


def train(batch: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.recurrence.bottleneck_models import train_bottleneck

    return train_bottleneck(batch, device=job.device, progress=job.progress)


def summarise(table: DataFrame, settings: Settings) -> Summary:
    rows = table[table["status"] == "ok"].copy()
    if rows.empty:
        return {"findings": []}
    for task, floor in FLOORS.items():
        errors = floor(N=settings.N, alphabet_size=2, state_bits=rows["state_bits"].to_numpy())
        rows[f"{task}_ceiling"] = 1 - errors.value
        rows[f"{task}_margin"] = rows[f"{task}_ceiling"] - rows[f"{task}_accuracy"]
    above = (rows[[f"{task}_margin" for task in FLOORS]] < -_ROUNDING).any(axis=1)
    findings = [finding(f"runs above a ceiling, of {len(rows)}", 0, int(above.sum()))]
    for (model, own), task in product(rows.groupby("model"), FLOORS):
        findings.append(
            finding(
                f"{model}: runs that meet the {task} ceiling, of {len(own)}",
                None,
                int((own[f"{task}_margin"].abs() <= _ROUNDING).sum()),
            )
        )
    columns = [f"{task}_{kind}" for task in FLOORS for kind in ("accuracy", "ceiling")]
    best = rows.groupby(["model", "state_bits"])[columns].max().reset_index()
    return {"findings": findings, "best_over_seeds": best.to_dict("records")}


EXPERIMENT = Experiment(
    name="state-bottleneck",
    question="How much of a string can a trained recurrent model recall from a few bits of state?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {"N": 3, "steps": 10, "seeds": 1},
        "demo": {"N": 6, "steps": 800, "seeds": 1},
        "paper": {"N": 10, "steps": 4000, "seeds": 5},
    },
    runs=runs,
    train=train,
    summarise=summarise,
    plots=[
        Plot(
            "state-bottleneck",
            "A tanh RNN and a diagonal state-space model read a string of bits. Their last state is cut to a "
            "few sign bits, from which an MLP recalls the string. Accuracy is exact, over all strings. "
            "Points are means over seeds and bars their range; the two models are drawn slightly apart. No "
            "model with that much state can be above the line.",
            draw_ceilings,
            where={"status": "ok"},
        )
    ],
    stack_by=lambda run: run["model"],
    max_stack=8,
    cost=lambda run: run["steps"] * run["N"] * (4 if run["model"] == "rnn" else 1),
)
