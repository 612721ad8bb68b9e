"""How fast does a language model's error fall with head dimension, and can the widest predict it?"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bounds
import empirical
from bounds.core import InputError
from empirical.estimation.alpha.result import AlphaEstimate, judge
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import Count, SeededSettings, Several, within
from empirical.figures import style
from empirical.sweeps.job import Job, Metrics, Run
from empirical.training.texts import VOCABULARY, TextName, character_windows, standard_text, text_digest

_WARM_UP_SHARE = 0.05
_COLUMNS = ("run", "m_h", "seed", "train_cross_entropy", "cross_entropy")
_WIDEST_COMPARED = 8
"""Beyond this the errors lie within the seeds' noise of the widest model's, and a ratio says nothing."""


class Settings(SeededSettings):
    """The first number of heads gets ``seeds`` models at each width, and the others ``other_seeds``."""

    text: TextName = "source"
    windows: Annotated[int, within(50, 10**6)] = 50_000
    N: Annotated[int, within(2, 1024)] = 16
    width: Annotated[int, within(2, 1024)] = 32
    H: Several[Annotated[int, within(1, 64)]] = (2, 1)
    L: Annotated[int, within(1, 24)] = 1
    m_h: Several[Annotated[int, within(1, 1024)]] = (1, 2, 4, 8)
    """The model's own head dimension, ``width / H``, is trained too."""
    steps: Annotated[int, within(1, 10**6)] = 1200
    batch: Annotated[int, within(1, 4096)] = 32
    rate: Annotated[float, within(1e-6, 1)] = 0.01
    seeds: Count = 8
    other_seeds: Count = 2

    def model_post_init(self, context: Any) -> None:
        if any(self.width % H for H in self.H):
            raise InputError(f"width must be a multiple of every H, and {self.width} is not")
        self.require("m_h", 1, self.width // max(self.H) - 1)


def _runs(settings: Settings) -> Iterator[Run]:
    same = settings.pick("text", "windows", "N", "width", "L", "steps", "batch", "rate")
    same["text_digest"] = text_digest(settings.text)
    for place, H in enumerate(dict.fromkeys(settings.H)):
        for seed in settings.seed_range(settings.other_seeds if place else None):
            yield {"H": H, "m_h": sorted({*settings.m_h, settings.width // H}), **same, "seed": seed}


def _train(runs: list[Run], job: Job) -> list[Metrics]:
    """One seed's models, at every head dimension up to the model's own, trained as a user would."""
    from empirical.training.characters import CharacterModel, train_on_text

    [run] = runs
    text, length = standard_text(run["text"]), run["N"] + 1
    ids = character_windows(text, length, min(run["windows"], len(text) // length))
    training = {name: run[name] for name in ("steps", "batch", "rate")}
    estimate = empirical.estimate_alpha(
        (ids[:, :-1], ids[:, 1:]),
        make_model=partial(CharacterModel, VOCABULARY, run["N"], run["width"], run["H"], run["L"]),
        train=partial(train_on_text, **training, warm_up=int(_WARM_UP_SHARE * run["steps"])),
        m_h=run["m_h"],
        seeds=1,
        first_seed=run["seed"],
        device=job.device,
        progress=False,
    )
    predicted = estimate.curve["predicted"].to_numpy()
    if len(predicted) < len(run["m_h"]) or np.isnan(predicted).any():
        return [{"diverged": True}]
    metrics = {f"models_{column}": estimate.table[column].tolist() for column in _COLUMNS}
    return [metrics | {"extra_losses": (predicted - predicted[-1]).tolist()}]


def _estimate(rows: pd.DataFrame) -> AlphaEstimate:
    """These seeds' stored errors, judged together as ``estimate_alpha`` judges them."""
    tables = []
    for row in rows.to_dict("records"):
        models = pd.DataFrame({column: row[f"models_{column}"] for column in _COLUMNS})
        # The prediction was kept at the trained widths only, which are the only ones drawn.
        every_width = np.interp(np.arange(1, row["m_h"][-1] + 1), row["m_h"], row["extra_losses"])
        tables.append(models.assign(extra_losses=[every_width, *[None] * (len(models) - 1)]))
    table = pd.concat(tables, ignore_index=True).astype(dict.fromkeys(_COLUMNS[3:], float))
    return judge(table, target_rank=None, floor=None, notes=[])


def _by_heads(table: pd.DataFrame, settings: Settings) -> Iterator[tuple[int, pd.DataFrame]]:
    for H in dict.fromkeys(settings.H):
        rows = table[(table["H"] == H) & (table["status"] == "ok")]
        if len(rows):
            yield H, rows.sort_values("seed")


def _rival(curve: pd.DataFrame) -> np.ndarray:
    """A curve that ignores the model: α = 1, through the measured errors at both ends."""
    widths, errors = curve["m_h"].to_numpy(), curve["measured"].to_numpy()
    tail = np.asarray(bounds.approximation.pod_tail_finite(alpha=1, C=1, m_h=widths, target_rank=widths[-1]))
    return errors[-1] + (errors[0] - errors[-1]) * tail / tail[0]


def _alpha_text(estimate: AlphaEstimate) -> str:
    low, high = estimate.alpha_interval
    if math.isnan(estimate.alpha):
        return "not determined"
    return f"{estimate.alpha:.2f}" + (f" ({low:.2f} to {high:.2f})" if math.isfinite(high) else "")


def _span(ratios: np.ndarray) -> str:
    return f"{ratios.min():.2f} to {ratios.max():.2f}" if len(ratios) else "-"


def _heads(H: int) -> str:
    return f"{H} head{'s' * (H > 1)}"


def _summarise(table: pd.DataFrame, settings: Settings) -> Summary:
    estimates: list[dict[str, Any]] = []
    findings, headline = [], "no model finished its training"
    for H, rows in _by_heads(table, settings):
        estimate, name = _estimate(rows), _heads(H)
        curve = estimate.curve
        compared = (curve["m_h"] <= _WIDEST_COMPARED).to_numpy()[:-1]
        above = (curve["measured"] - curve["measured"].iloc[-1]).to_numpy()[:-1]
        ratios = curve["ratio"].to_numpy()[:-1][compared]
        rival_ratios = (above / (_rival(curve)[:-1] - curve["measured"].iloc[-1]))[compared][1:]
        findings.append(
            finding(f"α, {name}, {len(rows)} seed{'s' * (len(rows) > 1)}", None, _alpha_text(estimate))
        )
        halves = [rows.iloc[: len(rows) // 2], rows.iloc[len(rows) // 2 :]] if len(rows) >= 4 else []
        apart = [_estimate(half) for half in halves]
        findings += [
            finding(f"α, {name}, seeds {half['seed'].min()} to {half['seed'].max()}", None, _alpha_text(own))
            for half, own in zip(halves, apart, strict=True)
        ]
        findings += [
            finding(f"extra loss ÷ prediction, {name}", 1, _span(ratios)),
            finding(f"extra loss ÷ an α = 1 curve through both ends, {name}", 1, _span(rival_ratios)),
            finding(f"flags, {name}", None, ", ".join(estimate.flags) or "none"),
        ]
        if not estimates:
            predicted = curve["predicted"].iloc[0] - curve["predicted"].iloc[-1]
            alpha = f"; α = {_alpha_text(estimate)}" if estimate.reliable else "; too short a run for α"
            headline = (
                f"the narrowest heads lose {above[0]:.3f} nats, against {predicted:.3f} predicted{alpha}"
            )
        estimates.append(
            {
                "H": H,
                **{key: getattr(estimate, key) for key in ("alpha", "alpha_interval", "reliable", "flags")},
                "curve": curve.assign(rival=_rival(curve)).to_dict("records"),
                "halves": [{"alpha": own.alpha, "alpha_interval": own.alpha_interval} for own in apart],
            }
        )
    return {"headline": headline, "findings": findings, "estimates": estimates}


def _draw(table: pd.DataFrame, settings: Settings, summary: Summary) -> Figure | None:
    cases = list(_by_heads(table, settings))
    if not cases:
        return None
    figure, axes = style.new_figure(columns=len(cases), panel=(4.2, 3.8))
    for ax, (H, rows) in zip(axes, cases, strict=True):
        estimate = _estimate(rows)
        label = "α = 1, through both measured ends"
        ax.plot(
            estimate.curve["m_h"], _rival(estimate.curve), "--", color=style.GREY, linewidth=1, label=label
        )
        estimate.plot(ax)
        verdict = "" if estimate.reliable else f"\nunreliable: {estimate.flags[0]}"
        ax.set_title(f"{_heads(H)} a layer; α: {_alpha_text(estimate)}{verdict}", loc="left", fontsize=9)
    return figure


EXPERIMENT = Experiment(
    name="alpha-of-text",
    question="How does a language model's error fall with head dimension, and can the widest predict it?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {"windows": 60, "N": 4, "width": 4, "H": 1, "L": 1, "m_h": (1, 2), "steps": 2, "seeds": 1},
        "demo": {"H": 2, "seeds": 2},
        "paper": {
            "N": 32,
            "L": 2,
            "width": 64,
            "m_h": (1, 2, 3, 4, 6, 8, 16),
            "steps": 6000,
            "seeds": 10,
            "other_seeds": 5,
        },
    },
    runs=_runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "alpha-of-text",
            "A small decoder predicts the next character of text from Python's standard library. "
            "estimate_alpha narrows its heads and trains it at each dimension. Bars span the seeds. "
            "The dotted curve comes from "
            "the widest model alone, with nothing fitted. Training that model twice lowers its error much, "
            "so α describes this length of training and not the text alone.",
            _draw,
        )
    ],
    cost=lambda run: run["steps"] * run["batch"] * run["N"] * run["width"] * run["L"] * (len(run["m_h"]) + 2),
)
