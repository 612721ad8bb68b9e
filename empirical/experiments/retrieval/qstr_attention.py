"""Trained attention beside the hand-built one, and the hand-built Transformer beside its bounds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pandas import DataFrame

from bounds import separation
from empirical.experiments.retrieval.attention_figures import draw_construction, draw_matrices
from empirical.experiments.retrieval.settings import (
    Dimension,
    LearningRate,
    Length,
    Prompts,
    Size,
    Steps,
    WeightDecay,
)
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import SeededSettings, Several, within
from empirical.sweeps.job import Job, Metrics, Run

if TYPE_CHECKING:
    from empirical.experiments.retrieval.task import QSTR


class Settings(SeededSettings):
    """One Transformer is trained, with ``first_seed``. The construction is measured for ``seeds`` tasks."""

    N: Length = 32
    d: Dimension = 10
    simple: bool = False
    width: Size = 100
    steps: Steps = 3000
    batch: Size = 64
    learning_rate: LearningRate = 3e-3
    weight_decay: WeightDecay = 0.2
    logit_scale: Several[Annotated[float, within(0, 1000)]] = (0, 2, 4, 6, 8, 12, 16, 20, 24)
    test_prompts: Prompts = 4000


def _runs(settings: Settings) -> Iterator[Run]:
    task = settings.pick("N", "d", "simple", "test_prompts")
    training = settings.pick("width", "steps", "batch", "learning_rate", "weight_decay")
    yield {"model": "trained", "seed": settings.first_seed, **task, **training}
    for logit_scale in sorted(set(settings.logit_scale)):
        for seed in settings.seed_range():
            yield {"model": "construction", "seed": seed, **task, "logit_scale": logit_scale}


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.retrieval.task import QSTR

    (run,) = runs
    task = QSTR(N=run["N"], d=run["d"], simple=run["simple"], seeds=[run["seed"]], device=job.device)
    return [_trained(task, run, job) if run["model"] == "trained" else _constructed(task, run)]


def _trained(task: QSTR, run: Run, job: Job) -> Metrics:
    import torch

    from empirical.experiments.retrieval.attention_models import PaperTransformer
    from empirical.experiments.retrieval.construction import aimed_heads
    from empirical.experiments.retrieval.held_out_risk import measure_risk
    from empirical.experiments.retrieval.threshold import fresh_batches
    from empirical.training.loop import Adam, train

    model = PaperTransformer(task.streams("weights"), token_size=task.token_size, width=run["width"])
    model.to(job.device)
    batches = fresh_batches(task, run["batch"])

    def loss(step: int) -> torch.Tensor:
        tokens, labels = next(batches)
        return (model(tokens) - labels).square().mean()

    adam = Adam(run["learning_rate"], weight_decay=run["weight_decay"])
    train(model, loss, steps=run["steps"], adam=adam, progress=job.progress)
    (risk,) = measure_risk(lambda prompts: model(prompts.tokens), task, run["test_prompts"])
    form, ideal = model.forms()[0, 0].detach().cpu(), aimed_heads(task, H=1, logit_scale=1)[0]
    return {
        **risk.metrics(),
        "cosine": torch.cosine_similarity(form.flatten(), ideal.flatten(), dim=0).item(),
        "form": form.double().round(decimals=3).tolist(),
        "ideal_entries": ideal.nonzero().tolist(),
    }


def _constructed(task: QSTR, run: Run) -> Metrics:
    from empirical.experiments.retrieval.construction import hand_built_transformer
    from empirical.experiments.retrieval.held_out_risk import measure_risk

    logit_scale = run["logit_scale"]
    model = hand_built_transformer(task, logit_scale=logit_scale)
    (risk,) = measure_risk(lambda prompts: model(prompts.tokens), task, run["test_prompts"])
    codes = task.codes[0].cpu().double()
    return {
        **risk.metrics(),
        "exact_risk": separation.exact_construction_risk(codes=codes.numpy(), logit_scale=logit_scale),
        "largest_error": risk.largest_error,
        "largest_token": risk.largest_token,
        "coherence": (codes @ codes.T).fill_diagonal_(-1).max().clamp(-1, 1).item(),
    }


def _summarise(table: DataFrame, settings: Settings) -> Summary:
    runs = table[table["status"] == "ok"]
    findings = []
    for _, trained in runs[runs["model"] == "trained"].iterrows():
        findings.append(
            finding(
                "cosine between the trained query-key matrix and the construction's",
                "1 if training finds the construction",
                f"{trained['cosine']:.2f}, at risk {trained['risk']:.1e}",
            )
        )
    built = runs[runs["model"] == "construction"]
    # Below this the measured error is the rounding of 32-bit arithmetic.
    built = built[built["exact_risk"] > 1e-10] if len(built) else built
    if len(built):
        distance = ((built["risk"] - built["exact_risk"]) / built["standard_error"]).abs()
        findings.append(
            finding(
                "the construction's risk against its exact formula",
                "equal",
                f"within {distance.max():.1f} standard errors in {len(built)} runs",
            )
        )
    return {"findings": findings}


EXPERIMENT = Experiment(
    name="qstr-attention",
    question="Does training find the attention that the proof builds by hand, and how exact is that one?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {"N": 4, "steps": 10, "logit_scale": (2, 8), "test_prompts": 500, "seeds": 1},
        "demo": {"N": 16, "steps": 1500},
        "paper": {"N": 100, "simple": True, "steps": 15_000, "learning_rate": 1e-3},
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "qstr-attention",
            "The query-key matrix of a Transformer trained on 1STR from random weights, beside the "
            "construction's. Both match the query's target code with the key's own code. The trained one "
            "also has entries off that diagonal, since it is fitted to one draw of the codes.",
            draw_matrices,
            where={"status": "ok", "model": "trained"},
        ),
        Plot(
            "qstr-construction",
            "The hand-built Transformer against its logit scale, over several draws of the codes. The bounds "
            "use the largest coherence of those draws, and the largest token that was seen.",
            draw_construction,
            where={"status": "ok", "model": "construction"},
        ),
    ],
    cost=lambda run: run.get("steps", 10) * run["N"],
)
