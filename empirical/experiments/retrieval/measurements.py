"""Measurements, cost estimates and findings that the sparse-retrieval experiments share."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import empirical
from empirical.experiments.runner.findings import Finding, finding, slope
from empirical.sweeps.job import Job, Metrics, Run

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import nn

    from empirical.experiments.retrieval.task import QSTR

STOCK_RNNS = ("rnn", "gru", "lstm")
_WIDEST_STACKED_RNN = 128


def all_but_seed(run: Run) -> Hashable:
    """Runs that differ only in their seed share a stack."""
    return tuple((name, value) for name, value in run.items() if name != "seed")


def stack_for_samples(run: Run) -> Hashable:
    """Large models gain nothing from a stack, and would wait there for its slowest member."""
    large = run["model"] == "ffn" or (run["model"] in STOCK_RNNS and run["width"] > _WIDEST_STACKED_RNN)
    return tuple(run.items()) if large else all_but_seed(run)


def cost_of_samples(run: Run) -> float:
    """Rough processor microseconds: the prompts that such a model usually needs, times the work for each."""
    N, q, width, model = run["N"], run["q"], run["width"], run["model"]
    if model == "ffn":
        work = 22 + N * width / 400 + N**2 / (90 if run["task"].startswith("simple") else 35)
    elif model in STOCK_RNNS:
        work = N * (1 if model == "rnn" else 3) * (0.8 + width * (width + 50) / 6000)
    else:
        work = (8 + 1.7 * N) * q
    return _usual_prompts(run) * work


def _usual_prompts(run: Run) -> float:
    N, q, simple = run["N"], run["q"], run["task"].startswith("simple")
    if run["model"] == "ffn":
        prompts = 200 * N**2 if simple else 50 * N**3.3 * q
    elif run["model"] in STOCK_RNNS:
        prompts = 3500 * N * q
    else:
        prompts = (5000 if simple else 2000) * math.log(N) * q**0.5
    slower = (3e-3 / run["learning_rate"]) ** 0.5 * max(1, (0.3 / run["threshold"]) ** 0.4)
    return min(run["budget"], prompts * slower)


def measure_samples(runs: list[Run], job: Job) -> list[Metrics]:
    """Samples to threshold for a stack of seeds."""
    from empirical.experiments.retrieval.task import QSTR
    from empirical.experiments.retrieval.threshold import samples_to_threshold

    run = runs[0]
    task = QSTR(
        **{name: run[name] for name in ("N", "d", "q", "link")},
        simple=run["task"].startswith("simple"),
        seeds=[member["seed"] for member in runs],
        device=job.device,
    )
    times_usual = run["budget"] / _usual_prompts(run)
    results = samples_to_threshold(
        _model(run["model"], task, run["width"]).to(job.device),
        task,
        **{name: run[name] for name in ("threshold", "budget", "learning_rate", "weight_decay", "batch")},
        # Most runs stop long before their budget, which would make the time left look far too long.
        progress=lambda spent: job.progress(max(spent, min(0.95, spent * times_usual))),
    )
    return [asdict(result) for result in results]


def _model(name: str, task: QSTR, width: int) -> nn.Module:
    from empirical.experiments.retrieval.attention_models import PaperTransformer, TheoryTransformer
    from empirical.experiments.retrieval.baselines import BidirectionalRNN, FeedForward, GatedRNN

    generators, size = task.streams("weights"), task.token_size
    if name == "ffn":
        return FeedForward(task, width=width)
    if name == "gated-rnn":
        return GatedRNN(generators, N=task.N, d=task.d, token_size=size, gate_width=width)
    if name in STOCK_RNNS:
        return BidirectionalRNN(task, cell="relu" if name == "rnn" else name, width=width)
    kind = PaperTransformer if name == "transformer" else TheoryTransformer
    return kind(generators, token_size=size, H=task.q, width=width)


def floor_finding(runs: DataFrame, floor: str) -> Finding:
    """Whether any run's risk lies below the column ``floor`` by more than sampling explains."""
    floored = runs[runs[floor] > 0]
    margins = (floored["risk"] - floored[floor]) / floored["standard_error"]
    least = f"; the least margin is {margins.min():+.1f}" if len(floored) else ""
    return finding(
        "runs more than 3 standard errors below a positive floor",
        "none",
        f"{(margins < -3).sum()} of {len(floored)}{least}",
    )


def growth(runs: DataFrame, x: str) -> dict[str, Any]:
    """How one model's samples grow with ``x``: over the sizes that it finishes, and over all of them."""
    sizes = runs.groupby(x, as_index=False).agg(samples=("samples", "mean"), reached=("reached", "all"))
    finished = sizes[sizes["reached"] & (sizes["samples"] > 0)]
    return {
        **_censored_power(runs, x),
        "finished": finished[x].tolist(),
        "finished_power": slope(finished.to_dict("records"), "samples", x),
    }


def _censored_power(runs: DataFrame, x: str) -> dict[str, Any]:
    """The exponent fitted to all runs, with those that missed the threshold as censored observations."""
    counted = runs[runs["samples"] > 0]
    if counted[x].nunique() < 2 or not counted["reached"].any():
        return {
            "power": None,
            "power_low": None,
            "power_high": None,
            "fit": "too few runs reached the threshold",
        }
    found = empirical.fit(counted, x=x, y="samples", form="power", reached="reached", holdout=0, advice=False)
    low, high = found.exponent_interval
    doubts = [flag for flag in found.flags if flag != "no decay"]
    return {
        "power": -found.exponent,
        "power_low": -high,
        "power_high": -low,
        "fit": ", ".join(doubts) or "reliable",
    }


def describe_growth(runs: DataFrame, x: str, fitted: dict[str, Any]) -> str:
    """The growth over the sizes at which every seed finished. An interval needs a power law that fits."""
    unfinished = runs[~runs["reached"].astype(bool)]
    means = runs.groupby(x)["samples"].mean()
    if not fitted["finished"] or fitted["finished"][0] == means.index[-1]:
        return f"not measured: {len(unfinished)} of {len(runs)} runs are lower limits"
    first, last = fitted["finished"][0], fitted["finished"][-1]
    if first == last:
        last = means.index[-1]
        return f"at least {means[last] / means[first]:.1f} times from {x} = {first} to {last}"
    words = f"{means[last] / means[first]:.1f} times from {x} = {first} to {last}"
    if fitted["fit"] == "reliable" and unfinished.empty:
        return f"{words}; {x}^{fitted['power']:.2f} ({fitted['power_low']:.2f} to {fitted['power_high']:.2f})"
    words += f"; {x}^{fitted['finished_power']:.2f} on average"
    return words if unfinished.empty else f"{words}; out of budget at {x} = {unfinished[x].min()}"
