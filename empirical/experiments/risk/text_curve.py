"""A character model's learning curve on real text: on its twins' prediction, and under a guarantee."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import Field

import empirical
from bounds import InputError
from bounds.risk import fisher_prediction
from empirical.estimation.curves import figure as curves
from empirical.estimation.curves.predicted import with_predictions
from empirical.experiments.risk.measurements import ratio_range
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import Finding, finding
from empirical.experiments.runner.settings import Count, SeededSettings, Several, within
from empirical.figures import marks, style
from empirical.sweeps.job import Job, Metrics, Run
from empirical.training.texts import TextName, standard_text, text_digest

_Size = Annotated[int, within(4, 10**6)]
_FORECASTS = {
    "predicted": "twins",
    "teacher_loss": "no change",
    "power_law": "a power law through three trainings",
}


class Settings(SeededSettings):
    text: TextName = "prose"
    """The method and the trainer were chosen on ``source``."""
    n: Several[_Size] = (500, 1000, 2000, 4000, 12000)
    teacher_n: _Size = 2000
    N: Annotated[int, within(2, 256)] = 16
    widths: Several[Annotated[int, within(1, 512)]] = (32, 8)
    """Only a model of at most 5,000 weights gets a Fisher prediction."""
    H: Annotated[int, within(1, 16)] = 2
    L: Annotated[int, within(1, 8)] = 1
    steps: Annotated[int, within(1, 10**6)] = 1500
    held_out: Annotated[int, within(1000, 10**6)] = 50_000
    """Characters, from the end of the text."""
    delta: Annotated[float, Field(gt=0, lt=1)] = 0.05
    seeds: Count = 2
    first_seed: Annotated[int, within(0, 10**9)] = 100

    def model_post_init(self, context: Any) -> None:
        if any(width % self.H for width in self.widths):
            raise InputError(f"H must divide every width, but H = {self.H} and widths = {self.widths}")


def _runs(settings: Settings) -> Iterator[Run]:
    available = len(standard_text(settings.text)) // (settings.N + 1) - -(-settings.held_out // settings.N)
    for name in ("n", "teacher_n"):
        settings.require(name, 4, available)
    shared = settings.pick("text", "teacher_n", "N", "H", "L", "steps", "held_out", "delta")
    shared["text_digest"] = text_digest(settings.text)
    for width in settings.widths:
        for n in sorted({*settings.n, settings.teacher_n}):
            for seed in settings.seed_range():
                yield {"width": width, "n": n, **shared, "seed": seed}


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.risk.text_training import measure

    return measure(runs, job)


def _by_width(table: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame]]:
    """Each model's runs, with the twins' prediction and the rivals'. A seed needs its teacher's own run."""
    for width, rows in table.groupby("width", sort=False):
        rows = rows[rows["seed"].isin(rows.loc[rows["n"] == rows["teacher_n"], "seed"])]
        if len(rows):
            yield int(width), with_predictions(rows).assign(power_law=_power_law(rows))


def _power_law(rows: pd.DataFrame) -> pd.Series:
    """For each seed, c + A·n^−p through the real losses at the three sizes that end with the teacher's."""
    forecast = pd.Series(np.nan, rows.index)
    for _, runs in rows.groupby("seed"):
        known = runs[runs["n"] <= runs["teacher_n"]].nlargest(3, "n")
        if len(known) == 3 and known["test_loss"].is_monotonic_increasing:
            fit = empirical.fit(known[["n", "test_loss"]], x="n", y="test_loss", holdout=0, advice=False)
            forecast[runs.index] = fit.predict(runs["n"])
    return forecast


def _summarise(table: pd.DataFrame, settings: Settings) -> Summary:
    findings: list[Finding] = []
    points = {}
    for width, rows in _by_width(table):
        ahead, name = rows[rows["n"] > rows["teacher_n"]], f"width {width}"
        for column, method in _FORECASTS.items():
            errors = ahead[column] - ahead["test_loss"]
            if len(errors) and errors.notna().all():
                of_means, of_seeds = errors.groupby(ahead["n"]).mean().abs().max(), errors.abs().max()
                quantity = f"{name}: largest miss past the teacher's n, by {method}"
                expected = "near 0" if column == "predicted" else "a rival"
                findings.append(
                    finding(quantity, expected, f"{of_means:.3f} nats; worst seed {of_seeds:.3f}")
                )
        means = rows.assign(count=_parameter_count(rows)).groupby("n", as_index=False).mean(numeric_only=True)
        points[width] = series = means.to_dict("records")
        ratios = {"guarantee": ("guarantee / measured loss", "at least 1", "test_loss")}
        if "fisher" in rows and rows["fisher"].notna().all():
            ratios["fisher"] = ("Fisher prediction / twins' excess risk", "1 at the minimum", "excess_risk")
        ratios["count"] = ("P/(2nN) / twins' excess risk", "a rival", "excess_risk")
        for key, (quantity, expected, under) in ratios.items():
            findings.append(finding(f"{name}: {quantity}", expected, ratio_range(series, key, under)))
    return {"findings": findings, "points_by_width": points}


def _parameter_count(rows: pd.DataFrame) -> Any:
    """The Fisher prediction if every weight counted."""
    each = fisher_prediction([1], signal_variance=1, loss="cross-entropy", unlimited=True)
    return rows["parameters"] * each(n=(rows["n"] * rows["N"]).to_numpy()).value


def _draw(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure | None:
    models = list(_by_width(table))
    if not models:
        return None
    figure, axes = style.new_figure(columns=2, rows=len(models), panel=(4.6, 4.4))
    for (width, rows), left, right in zip(models, axes[::2], axes[1::2], strict=True):
        name = f"Width {width}, {rows['parameters'].iloc[0]:,} weights"
        _draw_losses(left, rows, settings.delta)
        curves.finish(left, rows, "cross-entropy (nats a character)", f"{name}: real text")
        _draw_excess(right, rows)
        curves.finish(right, rows, "excess cross-entropy (nats)", f"{name}: twins")
        for ax in (left, right):
            ax.xaxis.label.set_text(f"windows $n$ of {settings.N} characters")
    return figure


def _draw_losses(ax: Axes, rows: pd.DataFrame, delta: float) -> None:
    means = rows.groupby("n").mean(numeric_only=True)
    marks.level(ax, rows["trivial"].mean(), "the characters' frequencies")
    label = f"guarantee, δ = {delta:g}"
    bound = means["guarantee"].where(means["guarantee"] < means["trivial"])
    if bound.isna().any():
        label += f" (vacuous at $n$ = {bound.index[bound.isna()].max():,})"
    ax.plot(means.index, bound, "_-", color=style.COLOURS[0], linewidth=1.5, label=label)
    marks.measured(ax, rows, x="n", y="test_loss", label="measured", colour=curves.MEASURED)
    curves.draw_prediction(ax, rows)
    ahead = means[means.index >= means["teacher_n"]]
    for column, line in (("teacher_loss", "-"), ("power_law", "--")):
        if len(ahead) > 1 and ahead[column].notna().all():
            ax.plot(
                ahead.index, ahead[column], line, color=style.GREY, linewidth=0.9, label=_FORECASTS[column]
            )


def _draw_excess(ax: Axes, rows: pd.DataFrame) -> None:
    curves.draw_twins(ax, rows)
    if "fisher" in rows and rows["fisher"].notna().all():
        fisher, doubtful = rows.groupby("n")["fisher"].mean(), rows.loc[rows["fisher_doubtful"].eq(True), "n"]
        label = "Fisher, at the minimum" + (
            f" (doubtful up to $n$ = {doubtful.max():,})" if len(doubtful) else ""
        )
        ax.plot(fisher.index, fisher, "_:", color=style.COLOURS[1], linewidth=2.2, label=label)
    count = _parameter_count(rows).groupby(rows["n"]).mean()
    ax.plot(count.index, count, "_-", color=style.GREY, linewidth=0.9, label="counting weights, $P/(2nN)$")


EXPERIMENT = Experiment(
    name="text-curve",
    question="Can one trained language model predict what more text would buy?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {
            "n": (8, 16),
            "teacher_n": 8,
            "N": 4,
            "widths": 2,
            "H": 1,
            "steps": 3,
            "held_out": 1000,
            "seeds": 1,
        },
        "demo": {"n": (1000, 4000), "teacher_n": 1000, "widths": 32, "steps": 800, "seeds": 1},
        "paper": {"n": (500, 1000, 2000, 4000, 8000, 16000), "widths": (64, 32, 12), "seeds": 5},
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "text-curve",
            "Character models on text from Python's standard library, each trained for the same number of "
            "steps. Left: the loss on the end of the text, which training never saw. The twins' prediction "
            "uses only the model trained at one n, and the text that it writes. The guarantee is about the "
            "next character along that held-out text, and not about another. Right: the twins' divergence "
            "from their teacher. The class bound and the Fisher prediction are for training that is run to "
            "its minimum. Points are means over seeds, and bars their range.",
            _draw,
        )
    ],
    stack_by=lambda run: (run["width"], run["seed"]),
    cost=lambda run: run["steps"] * run["L"] * (64 + run["width"]) * run["N"],
)
