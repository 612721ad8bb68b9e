"""The settings of ``order-and-mixing``, the runs that they ask for, and the paper's results."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

from bounds import InputError
from empirical.experiments.runner.settings import SeededSettings, within
from empirical.sweeps.job import Run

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
