"""When attention beats recurrence and when it loses: Jiang and Li's section 6, and the rates beside it."""

from typing import Any

import numpy as np
from pandas import DataFrame

from empirical.experiments.recurrence.order_figures import draw_order, draw_spectra, draw_widths
from empirical.experiments.recurrence.order_settings import PAPER_MSE, TARGETS, Settings, runs
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.fitting.spectra.rearranged import rearranged_spectra
from empirical.sweeps.job import Job, Metrics, Run


def train(batch: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.recurrence.convolution_models import train_convolution
    from empirical.experiments.recurrence.kernel_weights import measure_widths

    if batch[0]["part"] == "width":
        return measure_widths(batch)
    return train_convolution(batch, device=job.device, progress=job.progress)


def summarise(table: DataFrame, settings: Settings) -> Summary:
    trained = table[(table["part"] == "order") & (table["status"] == "ok")]
    errors, findings = [], []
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


def _geometric_mean(values: Any) -> float:
    return float(np.exp(np.log(values.astype(float)).mean()))


def _spectra() -> list[dict[str, Any]]:
    """The leading singular values of the paper's example, which it gives without centring over keys."""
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
            draw_order,
            where={"status": "ok", "part": "order"},
        ),
        Plot(
            "error-against-width",
            "Distance from a memory kernel to that of a linear RNN and of a dilated linear CNN. The weights "
            "are constructed, by balanced truncation and by a tensor train, and not trained. On the smooth "
            "kernel the CNN stops at what lies past its receptive field, and the RNN slows near 1e-8, where "
            "the kernel's far end is cut off. The CNN bound is explicit. The RNN rate has an unknown "
            "constant, set to the least that keeps it above every point; for sparse echoes that constant is "
            "so large that the rate says nothing.",
            draw_widths,
            where={"status": "ok", "part": "width"},
        ),
        Plot(
            "spectrum-after-mixing",
            "POD singular values of ρ(u, v) = 1 + 2·sin(2πu)·sin(2πv). Exchanging the first and last of four "
            "positions changes none. Mixing, v → u + v, raises the rank from 2 to 3.",
            draw_spectra,
        ),
    ],
    stack_by=lambda run: (run["part"], run["model"], run.get("kernel")),
    max_stack=6,
    cost=_cost,
)
