"""When attention beats recurrence and when it loses: Jiang and Li's section 6, and the rates beside it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from bounds import InputError
from bounds.approximation import dilated_cnn_for
from empirical.experiments.recurrence.memory_kernels import memory_kernel
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import SeededSettings, within
from empirical.sweeps.job import Job, Metrics, Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

TARGETS = ("original", "reordered", "mixed", "mixed-positive")
KERNELS = ("smooth", "sparse")
PAPER_MSE = {
    "rnn": {"original": 1.02e-7, "reordered": 3.57e-2, "mixed": 1.58e-7},
    "transformer": {"original": 2.18e-5, "reordered": 2.51e-5, "mixed": 2.39e-4},
}
"""Jiang and Li's table for the kernel e^−s."""
MAX_REACH = 1024


class Settings(SeededSettings):
    N: Annotated[int, within(2, 512)] = 32
    swapped: int = 10
    """Reordering exchanges this many inputs at each end."""
    mixed: int = 5
    """Taps of the mixing filter."""
    error_floor: Annotated[float, within(1e-15, 1)] = 1e-6
    """Smaller errors count as this in every ratio, since they measure the optimiser and not the model."""
    rnn_units: Annotated[int, within(1, 512)] = 32
    rnn_steps: Annotated[int, within(1, 10**6)] = 1500
    rnn_batch: Annotated[int, within(1, 512)] = 64
    rnn_rate: Annotated[float, within(1e-8, 10)] = 3e-3
    m_h: Annotated[int, within(1, 512)] = 32
    m_FF: Annotated[int, within(1, 512)] = 64
    transformer_steps: Annotated[int, within(1, 10**6)] = 5000
    transformer_batch: Annotated[int, within(1, 512)] = 8
    transformer_rate: Annotated[float, within(1e-8, 10)] = 1e-2
    widths: tuple[Annotated[int, within(1, 512)], ...] = (1, 2, 4, 8, 16, 32, 64, 128, 256)
    """RNN units and CNN channels in the second figure. An empty list leaves the figure out."""
    filter_length: Annotated[int, within(2, 32)] = 4
    L: Annotated[int, within(1, 10)] = 4
    smoothness: Annotated[int, within(1, 20)] = 2
    """The exponent at which the RNN rate is drawn."""

    def model_post_init(self, context: Any) -> None:
        self.require("swapped", 1, self.N // 2)
        self.require("mixed", 2, self.N)
        if not 8 <= self.reach <= MAX_REACH:
            raise InputError(f"filter_length^L must be from 8 to {MAX_REACH:,}, not {self.reach:,}")

    @property
    def reach(self) -> int:
        """The CNN's receptive field."""
        return self.filter_length**self.L


def runs(settings: Settings) -> Iterator[Run]:
    task = {"N": settings.N, "swapped": settings.swapped, "mixed": settings.mixed}
    sizes = {
        "rnn": {"width": settings.rnn_units},
        "transformer": {"m_h": settings.m_h, "m_FF": settings.m_FF},
    }
    seeds = settings.seed_range()
    for model, seed, target in product(sizes, seeds, TARGETS):
        training = {name: getattr(settings, f"{model}_{name}") for name in ("steps", "batch", "rate")}
        yield (
            {"part": "order", "model": model, "target": target, "seed": seed} | task | sizes[model] | training
        )
    shape = {"filter_length": settings.filter_length, "L": settings.L}
    for model, kernel, width in product(("rnn", "cnn"), KERNELS, sorted(set(settings.widths))):
        yield {"part": "width", "model": model, "kernel": kernel, "width": width, "seed": 0} | shape


def train(batch: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.recurrence.convolution_models import train_convolution
    from empirical.experiments.recurrence.kernel_weights import measure_widths

    if batch[0]["part"] == "width":
        return measure_widths(batch)
    return train_convolution(batch, device=job.device, progress=job.progress)


def summarise(table: DataFrame, settings: Settings) -> Summary:
    trained, errors, findings = _finished(table, "order"), [], []
    for model, rows in trained.groupby("model"):
        mse = rows.pivot(index="seed", columns="target", values="mse").reindex(columns=list(TARGETS))
        floored = mse.clip(lower=settings.error_floor)
        costs = floored.div(floored["original"], axis=0)
        paper = {target: max(error, settings.error_floor) for target, error in PAPER_MSE[model].items()}
        for target in TARGETS:
            cost = costs[target].dropna()
            errors.append(
                {
                    "model": model,
                    "target": target,
                    "mse": _geometric_mean(mse[target]),
                    "paper_mse": PAPER_MSE[model].get(target),
                    "cost": _geometric_mean(cost),
                    "cost_by_seed": cost.tolist(),
                }
            )
            if target != "original" and len(cost):
                findings.append(
                    finding(
                        f"{model}: {target} / original MSE (predicted: the paper's)",
                        paper[target] / paper["original"] if target in paper else None,
                        errors[-1]["cost"],
                    )
                    | {"range over seeds": f"{cost.min():.3g} to {cost.max():.3g}"}
                )
    if len(trained):
        stuck = trained[(trained["model"] == "rnn") & (trained["target"] == "reordered")]
        findings.append(
            finding(
                "rnn: reordered MSE (predicted: the floor of any causal convolution)",
                stuck["causal_floor"].mean(),
                stuck["mse"].mean(),
            )
        )
    return {"findings": findings, "errors": errors, "spectra": _spectra()}


def _finished(table: DataFrame, part: str) -> DataFrame:
    return table[(table["part"] == part) & (table["status"] == "ok")]


def _geometric_mean(values: Any) -> float:
    return float(np.exp(np.log(values.astype(float)).mean()))


def _spectra() -> list[dict[str, Any]]:
    """The leading singular values of the paper's example, which it gives without centring over keys."""
    from empirical.fitting.spectra.rearranged import rearranged_spectra

    spectra = rearranged_spectra(
        lambda u, v: 1 + 2 * np.sin(2 * np.pi * u) * np.sin(2 * np.pi * v),
        order=[3, 1, 2, 0],
        mixing=(1, 1),
        points=32,
        centre=False,
    )
    return [
        {"kernel": name, "singular_values": spectrum.singular_values[:4].tolist()}
        for name, spectrum in spectra.items()
    ]


def _draw_order(table: DataFrame, settings: Settings, summary: Summary) -> Figure | None:
    from empirical.experiments.recurrence.order_figures import draw_order

    trained = _finished(table, "order")
    if trained.empty:
        return None
    return draw_order(trained, paper=PAPER_MSE, targets=TARGETS, error_floor=settings.error_floor)


def _draw_widths(table: DataFrame, settings: Settings, summary: Summary) -> Figure | None:
    from empirical.experiments.recurrence.order_figures import draw_widths

    rows = _finished(table, "width")
    if rows.empty:
        return None
    shape = {"filter_length": settings.filter_length, "L": settings.L}
    cnn_bounds = {name: dilated_cnn_for(memory_kernel(name, settings.reach), **shape) for name in KERNELS}
    return draw_widths(rows, cnn_bounds, smoothness=settings.smoothness, reach=settings.reach)


def _draw_spectra(table: DataFrame, settings: Settings, summary: Summary) -> Figure:
    from empirical.experiments.recurrence.order_figures import draw_spectra

    return draw_spectra({row["kernel"]: row["singular_values"] for row in summary["spectra"]})


def _cost(run: Run) -> float:
    if run["part"] == "width":
        return 100
    return run["steps"] * (1 if run["model"] == "transformer" else 0.3)


EXPERIMENT = Experiment(
    name="order-and-mixing",
    question="What do reordering and mixing the inputs cost a linear RNN and a Transformer?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {
            "N": 8,
            "swapped": 2,
            "seeds": 1,
            "rnn_steps": 5,
            "transformer_steps": 5,
            "widths": (1, 4),
            "L": 2,
        },
        "demo": {"seeds": 1},
        "paper": {
            "seeds": 10,
            "rnn_units": 128,
            "rnn_steps": 5000,
            "rnn_rate": 1e-3,
            "m_FF": 128,
            "transformer_steps": 20_000,
        },
    },
    runs=runs,
    train=train,
    summarise=summarise,
    plots=[
        Plot(
            "order-and-mixing",
            "Held-out error on a convolution with e^−s, and on the same after reordering or mixing its "
            "inputs. Each point is one seed, with its own filter, and each bar a geometric mean. Reordering "
            "holds the RNN above the floor of causal convolutions. What mixing costs the Transformer depends "
            "on the filter, and a positive one can help it. The paper's models are larger and trained "
            "differently, so compare the pattern and not the heights.",
            _draw_order,
        ),
        Plot(
            "error-against-width",
            "Distance from a memory kernel to that of a linear RNN and of a dilated linear CNN. The weights "
            "are constructed, by balanced truncation and by a tensor train, and not trained. On the smooth "
            "kernel the CNN stops at what lies past its receptive field, and the RNN slows near 1e-8, where "
            "the kernel's far end is cut off. The CNN bound is explicit. The RNN rate has an unknown "
            "constant, set to the least that keeps it above every point; for sparse echoes that constant is "
            "so large that the rate says nothing.",
            _draw_widths,
        ),
        Plot(
            "spectrum-after-mixing",
            "POD singular values of ρ(u, v) = 1 + 2·sin(2πu)·sin(2πv). Exchanging the first and last of four "
            "positions changes none. Mixing, v → u + v, raises the rank from 2 to 3.",
            _draw_spectra,
        ),
    ],
    stack_by=lambda run: (run["part"], run["model"], run.get("kernel")),
    max_stack=6,
    cost=_cost,
)
