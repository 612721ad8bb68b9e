"""Is the cost of cutting one head of a trained model predicted, and better than by its plain POD?"""

import hashlib
import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from matplotlib.figure import Figure
from pandas import DataFrame

from bounds.core import InputError
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import Count, SeededSettings, Several, within
from empirical.figures import marks, style
from empirical.store.readers.text import read_text
from empirical.sweeps.job import Job, Metrics, Run
from empirical.training.texts import standard_text

_CURVES = ["m_h", "measured", "predicted", "weighted_tail", "plain_tail"]
_MODEL_FILES = ("*.safetensors", "*.bin", "*config.json", "tokenizer.json")


class Settings(SeededSettings):
    """Each of ``heads`` is taken from each of ``layers``, and cut to each ``m_h``."""

    model: str = "distilbert/distilgpt2"
    text: str | None = None
    part: Literal["keys", "values"] = "keys"
    layers: Several[Annotated[int, within(0, 999)]] = (0, 2, 4)
    heads: Several[Annotated[int, within(0, 999)]] = (0, 3, 6, 9)
    m_h: Several[Annotated[int, within(1, 256)]] = (4, 16)
    N: Annotated[int, within(4, 4096)] = 64
    sequences: Annotated[int, within(16, 30_000)] = 128
    seeds: Count = 1


def _text(path: str | None) -> str:
    if path is None:
        return standard_text("prose")
    if not os.path.exists(os.path.expanduser(path)):
        raise InputError(f"text must name a file, and there is no {path[:80]!r}")
    return read_text(Path(path).expanduser())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def model_stamp(model: str) -> str | None:
    """Changes when a model on disk is saved again, so that its old runs are not reused. None for a name."""
    folder = os.path.expanduser(model)
    if not os.path.isdir(folder):
        return None
    files = sorted(file for pattern in _MODEL_FILES for file in Path(folder).glob(pattern))
    return _digest(repr([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]))


def _prepare(settings: Settings) -> None:
    import torch

    from empirical.experiments.pod.real_heads_data import check_places, open_model

    sizes = settings.pick("N", "sequences")
    subject, _ = open_model(settings.model, _text(settings.text), **sizes, generator=torch.Generator())
    check_places(subject, settings.part, list(product(settings.layers, settings.heads)), max(settings.m_h))


def _runs(settings: Settings) -> Iterator[Run]:
    same = settings.pick("model", "text", "part", "N", "sequences")
    same |= {"model_stamp": model_stamp(settings.model), "text_digest": _digest(_text(settings.text))}
    for layer, head, seed in product(sorted(settings.layers), sorted(settings.heads), settings.seed_range()):
        yield {"layer": layer, "head": head, "m_h": sorted(set(settings.m_h)), **same, "seed": seed}


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.pod.real_heads_data import open_model, single_cuts
    from empirical.heads.costs import Study
    from empirical.training.streams import stream

    first = runs[0]
    text, generator = _text(first["text"]), stream(first["seed"], "heads")
    if _digest(text) != first["text_digest"]:
        raise InputError("the text has changed since the run began, or is another one on this worker")
    sizes = {name: first[name] for name in ("N", "sequences")}
    subject, split = open_model(first["model"], text, **sizes, generator=generator, device=job.device)
    advance = split.advancing(job.progress, cuts=len(runs) * len(first["m_h"]))
    study = Study(subject, split, first["part"], generator, advance)
    return single_cuts(study, [(run["layer"], run["head"]) for run in runs], first["m_h"], advance)


def _cuts(table: DataFrame) -> DataFrame:
    """A row for each head and m_h, averaged over seeds."""
    cuts = table[["layer", "head", *_CURVES]].explode(_CURVES).astype(dict.fromkeys(_CURVES, float))
    return cuts.astype({"m_h": int}).groupby(["m_h", "layer", "head"], as_index=False).mean()


def _summarise(table: DataFrame, settings: Settings) -> Summary:
    cuts, findings = _cuts(table), []
    for m_h, own in cuts.groupby("m_h"):
        agreement, at = own.corr("spearman")["measured"], f"m_h = {m_h}: "
        costs = own[(own[["measured", "predicted"]] > 0).all(axis=1)]
        logs, ratios = np.log(costs["measured"]), costs["measured"] / costs["predicted"]
        findings += [
            finding(
                f"{at}rank correlation of {len(own)} heads' costs with the prediction",
                1,
                agreement["predicted"],
            ),
            finding(f"{at}the same with the weighted POD's tail", None, agreement["weighted_tail"]),
            finding(f"{at}the same with the plain POD's tail", None, agreement["plain_tail"]),
            finding(f"{at}median of measured ÷ predicted", 1, ratios.median()),
            finding(
                f"{at}median factor by which the prediction misses", 1, np.exp(np.log(ratios).abs().median())
            ),
            finding(
                f"{at}the same for one cost for all heads",
                None,
                np.exp((logs - logs.median()).abs().median()),
            ),
        ]
    return {"findings": findings, "heads": cuts.to_dict("records")}


def _draw(table: DataFrame, settings: Settings, summary: Summary) -> Figure:
    cuts = _cuts(table)
    figure, axes = style.new_figure(columns=2, panel=(4.2, 4.3))
    panels = (
        ("predicted", "predicted cost (nats a token)", "The loss-weighted prediction"),
        ("plain_tail", "tail of the plain POD", "The plain spectrum"),
    )
    for ax, (column, label, title) in zip(axes, panels, strict=True):
        for index, (m_h, own) in enumerate(cuts.groupby("m_h")):
            colour = style.COLOURS[index % len(style.COLOURS)]
            legend = f"$m_h$ = {m_h}: rank correlation {own[column].corr(own['measured'], 'spearman'):.2f}"
            ax.plot(
                own[column],
                own["measured"],
                style.marker_of(colour),
                color=colour,
                markersize=4,
                label=legend,
            )
        if column == "predicted":
            ends = [cuts[column].min(), cuts[column].max()]
            ax.plot(ends, ends, color=style.GREY, linewidth=0.9, label="equal", zorder=1)
        marks.finish(ax, xlabel=label, ylabel="measured cost (nats a token)", title=title, legend="below")
    return figure


EXPERIMENT = Experiment(
    name="pod-real-heads",
    question="Can the cost of cutting one head of a trained model be predicted?",
    version=2,
    redraws_from=2,
    settings=Settings,
    presets={
        "tiny": {
            "model": "untrained",
            "layers": (0, 1),
            "heads": (0, 1),
            "m_h": (1, 4),
            "N": 8,
            "sequences": 30,
        },
        "demo": {"layers": (0, 1), "heads": (0, 6), "sequences": 64},
        "paper": {"layers": range(6), "heads": range(0, 12, 2)},
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "pod-real-heads",
            "Each point is one head, cut to rank m_h by the loss-weighted POD while the others stay "
            "whole. Its cost is the KL divergence from the uncut model. The POD, the prediction and the "
            "measurement use separate sequences, and nothing is fitted.",
            _draw,
        )
    ],
    cost=lambda run: run["N"] * run["sequences"] * len(run["m_h"]),
    # A batch finds the POD and the predictions once for all its heads.
    stack_by=lambda run: repr({name: value for name, value in run.items() if name not in ("layer", "head")}),
    max_stack=72,
    prepare=_prepare,
)
