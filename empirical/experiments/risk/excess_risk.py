"""Teacher and student in one class: the measured excess risk, on its prediction and between its bounds."""

from empirical.experiments.risk import measurements as shared
from empirical.experiments.risk.excess_figures import draw_gap, draw_risk, draw_sizes
from empirical.experiments.risk.excess_settings import Settings, runs
from empirical.experiments.risk.excess_summary import summarise
from empirical.experiments.runner.definition import Experiment, Plot

_NO_PANELS = {"ranks": (), "heads": (), "layers": (), "lengths": ()}

EXPERIMENT = Experiment(
    name="excess-risk",
    question="Can theory predict the excess risk of a trained Transformer, and bound it from both sides?",
    version=2,
    settings=Settings,
    presets={
        "tiny": _NO_PANELS | {"n": (32, 64), "d": 2, "rank": 1, "N": 3, "starts": 1, "seeds": 1},
        "demo": _NO_PANELS | {"n": (512, 2048, 8192, 16384), "starts": 2, "seeds": 3},
        # No paper has this experiment. This is its full size: nine sample sizes and all four panels.
        "paper": {"n": tuple(2**k for k in range(8, 17)), "starts": 3, "seeds": 8},
    },
    runs=runs,
    train=shared.train,
    summarise=summarise,
    plots=[
        Plot(
            "excess-risk",
            "A small Transformer is fitted by constrained least squares to noisy labels from a teacher of "
            "its own class. Points are means over seeds, and bars their range. Each seed has its own "
            "teacher, but all are small perturbations of one. The prediction comes from the teachers' Fisher "
            "spectra. Its rival σ²P/n counts the class's free parameters. No estimator beats the van Trees "
            "lower bound on average over the teachers; its band, two Monte Carlo standard errors, is about "
            "as wide as its line. The stacked bars split the upper bound's distance from the prediction "
            "into three factors.",
            draw_risk,
            where={"panel": "n"},
        ),
        Plot(
            "excess-risk-gap",
            "The train-test gap of the same students. Its size is an overfitting term of order 1/n plus "
            "sampling noise of order 1/√n, and lies under the classical bound. Taking away the teacher's "
            "own gap, whose mean is zero, leaves the overfitting term, which is what the prediction is for.",
            draw_gap,
            where={"panel": "n"},
        ),
        Plot(
            "excess-risk-sizes",
            "Excess risk at one n as the class grows, with new teachers for each class. The upper bound "
            "grows with rank, heads and depth, and does not depend on the sequence length. It lies further "
            "above at low noise, since its constant cannot fall below D². Deep students can end in poor "
            "local minima: a point with a student that fits worse than its teacher is marked doubtful.",
            draw_sizes,
        ),
    ],
    cost=shared.cost,
)
