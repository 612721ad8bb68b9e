"""An experiment with a known answer and no training, for testing the runner."""

from bounds import InputError
from empirical.experiments.runner.definition import Experiment, Plot
from empirical.experiments.runner.settings import Count, SeededSettings

BATCHES = []
BROKEN_SIZES = set()


class Settings(SeededSettings):
    sizes: tuple[int, ...] = (2, 4, 8)
    exponent: float = 1
    cap: int | None = None
    label: str = "plain"
    draw: bool = True
    seeds: Count = 2

    def model_post_init(self, context):
        if self.exponent <= 0:
            raise InputError(f"exponent must be positive, not {self.exponent}")


def runs(settings):
    seeds = settings.seed_range()
    return [
        {"size": size, "exponent": settings.exponent, "label": settings.label, "seed": seed}
        for size in settings.sizes
        for seed in seeds
    ]


def train(batch, job):
    BATCHES.append([(run["size"], run["seed"]) for run in batch])
    if any(run["size"] in BROKEN_SIZES and run["seed"] == 0 for run in batch):
        raise RuntimeError("out of <memory>")
    return [
        {"diverged": True, "error": float("nan")}
        if run["size"] == 13
        else {"error": run["size"] ** -run["exponent"], "curve": [1.0, 0.1 * run["seed"]]}
        for run in batch
    ]


def summarise(table, settings):
    finding = {"quantity": settings.label, "predicted": 0.5, "measured": table["error"].max()}
    return {
        "rows": len(table),
        "nothing": float("nan"),
        "headline": "error falls as a power",
        "findings": [finding],
    }


def draw(table, settings, summary):
    if not settings.draw:
        return None
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1, 1))
    ax = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[])
    ax.plot(table["size"], table["error"])
    return figure


EXPERIMENT = Experiment(
    name="toy-decay",
    question="Does the error fall?",
    version=1,
    settings=Settings,
    presets={"tiny": {"sizes": (2,), "seeds": 1}, "demo": {"sizes": (2, 4)}},
    runs=runs,
    train=train,
    summarise=summarise,
    plots=[Plot("decay", "Error against size.", draw)],
    stack_by=lambda run: run["size"],
    max_stack=4,
)
