"""How small can a guarantee for one trained Transformer be?"""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import Field

import bounds
from bounds import Bound, InputError
from empirical.experiments.certificate.figures import against_floor, ladder
from empirical.experiments.risk.transformer_class import TransformerClass
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import Count, SeededSettings, within
from empirical.sweeps.job import Job, Metrics, Run

TEACHER, RETRIEVAL = "teacher-student", "1STR"
_MOST_STORED_NUMBERS = 2**29


class Settings(SeededSettings):
    """``N``, ``d`` and ``n`` are those of 1STR. The ``long_`` runs aim below the FFN's floor."""

    tasks: tuple[Literal["teacher-student", "1STR"], ...] = ("teacher-student", "1STR")
    delta: Annotated[float, Field(gt=0, lt=1)] = 0.05
    teacher_n: tuple[Annotated[int, within(16, 2**20)], ...] = (256, 1024, 4096, 16384)
    teacher_N: Annotated[int, within(1, 64)] = 8
    sigma: Annotated[float, within(0.01, 100)] = 0.5
    starts: Annotated[int, within(1, 100)] = 6
    seeds: Count = 4
    N: tuple[Annotated[int, within(2, 4096)], ...] = (16, 64, 256)
    d: Annotated[int, within(1, 256)] = 10
    n: tuple[Annotated[int, within(2, 2**24)], ...] = (1024, 32768)
    long_N: Annotated[int, within(2, 4096)] | None = 512
    long_d: Annotated[int, within(1, 256)] = 20
    long_n: tuple[Annotated[int, within(2, 2**24)], ...] = (4096,)
    retrieval_seeds: Count = 1
    steps: Annotated[int, within(1, 10**6)] = 400
    evaluations: Annotated[int, within(1, 10**6)] = 160
    test_size: Annotated[int, within(2, 2**20)] = 65536

    def model_post_init(self, context: Any) -> None:
        for N, d, n in _retrieval_sizes(self):
            if n * N * (d + 3) > _MOST_STORED_NUMBERS:
                raise InputError(
                    f"{n:,} prompts with N = {N} and d = {d} would need more than 2 GiB: lower n"
                )


def _retrieval_sizes(settings: Settings) -> list[tuple[int, int, int]]:
    sizes = [(N, settings.d, n) for N in settings.N for n in settings.n]
    if settings.long_N is not None:
        sizes += [(settings.long_N, settings.long_d, n) for n in settings.long_n]
    return sizes if RETRIEVAL in settings.tasks else []


def _runs(settings: Settings) -> Iterator[Run]:
    shared = settings.pick("delta", "evaluations", "test_size")
    if TEACHER in settings.tasks:
        trial = {"task": TEACHER, "N": settings.teacher_N, "sigma": settings.sigma, "starts": settings.starts}
        for n in settings.teacher_n:
            for seed in settings.seed_range():
                yield {**trial, "n": n, "seed": seed, **shared}
    for N, d, n in _retrieval_sizes(settings):
        for seed in settings.seed_range(settings.retrieval_seeds):
            yield {"task": RETRIEVAL, "N": N, "d": d, "n": n, "steps": settings.steps, "seed": seed, **shared}


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.certificate.trials import retrieval_trial, teacher_trial

    (run,) = runs
    options = {name: value for name, value in run.items() if name != "task"}
    if run["task"] == TEACHER:
        return [teacher_trial(**options, device=job.device)]
    return [retrieval_trial(**options, device=job.device, progress=job.progress)]


def _cost(run: Run) -> float:
    """Rough CPU seconds."""
    if run["task"] == TEACHER:
        return 2 + run["n"] / 8000
    return 2.5 + (run["N"] / 130) ** 2 + run["n"] * run["N"] / 2e6


def _class_bounds(settings: Settings) -> tuple[Bound, Bound]:
    """The bound on the mean for an exact minimiser, and the certificate with a cover."""
    spec = TransformerClass()
    entropy = bounds.Architecture(spec.blocks(), B_x=1).entropy("ball")
    setting: dict[str, Any] = {"sigma": settings.sigma, "D": 2 * spec.clip}
    return (
        bounds.excess_risk(entropy, method="best", train_excess=0, **setting),
        bounds.risk.excess_certificate(entropy, noise_level=settings.sigma, delta=settings.delta, **setting),
    )


def _teacher_rows(table: DataFrame, settings: Settings) -> DataFrame:
    """The teacher runs, with the cover's certificate where the sample's noise meets its hypothesis."""
    rows = table[table["task"] == TEACHER]
    if rows.empty:
        return rows
    cover = _class_bounds(settings)[1](
        n=rows["n"].to_numpy(), sample_excess=rows["sample_excess"].to_numpy(float)
    )
    return rows.assign(cover=np.where(rows["mean_noise"] <= settings.sigma, cover.value, np.nan))


def _retrieval_rows(table: DataFrame, settings: Settings) -> DataFrame:
    """The 1STR runs with the FFN's floors. A run that diverged stays, with no bound."""
    rows = table[table["task"] == RETRIEVAL].reindex(columns=list({*table.columns, "d", "bound"}))
    if rows.empty:
        return rows
    sizes = {name: rows[name].to_numpy(float) for name in ("n", "N", "d")}
    return rows.assign(
        ffn_floor=bounds.separation.ffn_floor(**sizes).value,
        ffn_floor_confident=bounds.separation.ffn_floor_confident(delta=settings.delta, **sizes).value,
    )


def _certificate(row: Any) -> dict[str, Any]:
    whole = {name: int(row[name]) for name in ("N", "n", "seed", "bits")}
    risks = {name: float(row[name]) for name in ("bound", "measured", "decoded", "trivial")}
    retrieval = row["task"] == RETRIEVAL
    return {
        "task": row["task"],
        "d": int(row["d"]) if retrieval else TransformerClass().d,
        **whole,
        **risks,
        "ffn_floor": float(row["ffn_floor"]) if retrieval else None,
    }


def _summarise(table: DataFrame, settings: Settings) -> Summary:
    teacher, retrieval = _teacher_rows(table, settings), _retrieval_rows(table, settings)
    closest, retrieval = _closest_to_floor(retrieval), retrieval.dropna(subset="bound")
    certificates = [_certificate(row) for rows in (teacher, retrieval) for _, row in rows.iterrows()]
    findings = []

    def find(quantity: str, rows: DataFrame) -> None:
        findings.append(finding(quantity, rows["bound"].mean(), rows["decoded"].mean()))

    if not teacher.empty:
        n = teacher["n"].max()
        find(f"certified excess risk, teacher and student, n = {n:,}", teacher[teacher["n"] == n])
    for (N, d), rows in retrieval.groupby(["N", "d"]):
        n = rows["n"].max()
        find(f"certified risk, 1STR, N = {N}, d = {d:g}, n = {n:,}", rows[rows["n"] == n])
    if closest:
        findings.append(
            finding(
                "floor of fully connected networks against the Transformer's worst certificate, "
                "N = {N}, d = {d}, n = {n:,}".format(**closest),
                closest["ffn_floor_confident"],
                "none: {diverged} of {runs} runs diverged".format(**closest)
                if closest["diverged"]
                else closest["bound"],
            )
        )
    return {"findings": findings, "certificates": certificates, "closest_to_ffn_floor": closest}


def _closest_to_floor(retrieval: DataFrame) -> dict[str, Any] | None:
    """The sizes at which the worst certificate over seeds is lowest against a floor that is above zero.

    A run that diverged certifies nothing, so its sizes show no separation.
    """
    candidates = []
    for (N, d, n), rows in retrieval.groupby(["N", "d", "n"]):
        floors = {name: float(rows[name].iloc[0]) for name in ("ffn_floor", "ffn_floor_confident")}
        diverged = int(rows["bound"].isna().sum())
        worst = math.inf if diverged else float(rows["bound"].max())
        counts = {"N": int(N), "d": int(d), "n": int(n), "runs": len(rows), "diverged": diverged}
        if floors["ffn_floor"] > 0:
            candidates.append(
                {**counts, "bound": worst, **floors, "separated": worst < floors["ffn_floor_confident"]}
            )
    return min(candidates, key=lambda sizes: sizes["bound"] - sizes["ffn_floor_confident"], default=None)


def _draw_teacher(table: DataFrame, settings: Settings, summary: Summary) -> Figure:
    rows = _teacher_rows(table, settings)
    return ladder(rows, in_expectation=_class_bounds(settings)[0], delta=settings.delta)


def _draw_retrieval(table: DataFrame, settings: Settings, summary: Summary) -> Figure | None:
    rows = _retrieval_rows(table, settings).dropna(subset="bound")
    return None if rows.empty else against_floor(rows, delta=settings.delta)


EXPERIMENT = Experiment(
    name="certificate",
    question="How small can a guarantee for one trained Transformer be, with no held-out data?",
    version=2,
    settings=Settings,
    presets={
        "tiny": {
            "teacher_n": (64,),
            "starts": 1,
            "seeds": 1,
            "N": (4,),
            "d": 2,
            "n": (6,),
            "long_N": None,
            "steps": 3,
            "evaluations": 1,
            "test_size": 64,
        },
        "demo": {"teacher_n": (1024, 16384), "seeds": 1, "N": (16, 64), "n": (32768,), "long_N": None},
        "paper": {
            "teacher_n": (256, 1024, 4096, 16384, 65536),
            "seeds": 8,
            "evaluations": 400,
            "n": (1024, 4096, 16384, 65536),
            "long_n": (2048, 4096, 8192, 16384),
            "retrieval_seeds": 5,
        },
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "certificate-ladder",
            "Teacher and student in one class of Transformers: the bounds on the excess risk from loosest "
            "to tightest, above the measured values. The code's certificate is about the decoded model, "
            "which at small n is the constant zero, and the other bounds are about the trained one. "
            "These certificates use the teacher's values and the noise level, besides the training set. "
            "Bars span the seeds.",
            _draw_teacher,
            where={"task": TEACHER},
        ),
        Plot(
            "certificate-retrieval",
            "1STR: the risk that each run certified for its Transformer, trained from random weights on n "
            "prompts. The lines are the floor under any network with a fully connected first layer that is "
            "trained on as many prompts to a stationary point with weight decay. Each certificate and each "
            "floor holds with probability 1 − δ; neither says how often training succeeds. A certificate "
            "below the floor of its own colour separates the two. Bars span the seeds.",
            _draw_retrieval,
        ),
    ],
    cost=_cost,
)
