"""The settings of ``pod-rate``, and the runs that they ask for."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, field_validator

from bounds import InputError
from empirical.experiments.runner.settings import Count, SeededSettings, Several, within
from empirical.sweeps.job import Run

USUAL_RANK = 256
SMALL_RANK = 6
"""The rank of the second panel's target, unless ``target_rank`` is within reach of the widths."""

MAX_STACK_BYTES = 256 * 2**20
SHARED = ("N", "m_FF", "steps", "batch", "rate", "test_sequences")
"""What the runs of one stack have in common."""


def _summable(alpha: float) -> float:
    if alpha <= 0.5:
        raise ValueError("above 1/2, so that the squared singular values have a finite sum")
    return alpha


Alpha = Annotated[float, AfterValidator(_summable), within(0.5, 10)]


class Settings(SeededSettings):
    """The settings of ``pod-rate``. docs/theory/pod.md explains each."""

    alpha: Several[Alpha] = (0.6, 0.75, 1.0, 1.5, 2.0)
    C: Annotated[float, within(1e-3, 100)] = 0.25
    target_rank: Annotated[int, within(1, 8192)] | None = None
    N: Annotated[int, within(2, 256)] = 8
    m_h: Several[Annotated[int, within(1, 512)]] = (1, 2, 4, 8, 16, 32)
    m_FF: Several[Annotated[int, within(2, 1024)]] = (64,)
    steps: Annotated[int, within(1, 200_000)] = 1500
    batch: Annotated[int, within(1, 4096)] = 32
    rate: Annotated[float, within(1e-9, 1e9)] = 6e-3
    test_sequences: Annotated[int, within(1, 10**7)] = 8192
    seeds: Count = 4

    @field_validator("alpha", "m_h", "m_FF")
    @classmethod
    def _in_order(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(values)))

    def model_post_init(self, context: Any) -> None:
        if any(width % 2 for width in self.m_FF):
            raise InputError("m_FF must be even, because its units are pairs of a sine and a cosine")
        largest = self.pick("N", "batch", "steps") | {"m_h": self.m_h[-1], "m_FF": self.m_FF[-1]}
        if (need := member_bytes(largest)) > MAX_STACK_BYTES:
            raise InputError(
                f"one model needs {need >> 20:,} MB, and the limit is {MAX_STACK_BYTES >> 20} MB: "
                "lower batch, N or m_h"
            )

    @property
    def rank(self) -> int:
        return self.target_rank or USUAL_RANK

    @property
    def small_rank(self) -> int:
        return self.rank if self.rank <= self.m_h[-1] else SMALL_RANK

    @property
    def small_rank_alpha(self) -> float:
        return self.alpha[len(self.alpha) // 2]

    @property
    def small_rank_widths(self) -> list[int]:
        rank = self.small_rank
        return sorted({width for width in self.m_h if width < rank}.union(range(max(1, rank - 3), rank + 3)))

    @property
    def fitted_widths(self) -> list[int]:
        """A pair of units serves one mode, so wider heads than this would measure the feed-forward part."""
        return [width for width in self.m_h if width <= self.m_FF[-1] // 2] or [self.m_h[0]]

    @property
    def floor_rank(self) -> int:
        """The widest fitted model is also trained on the target cut to this rank, which it can match."""
        return min(self.rank, self.fitted_widths[-1])


def member_bytes(run: Run) -> int:
    """An upper estimate of the memory that one model adds to a stack."""
    tokens = run["batch"] * run["N"]
    per_token = 2 * run["m_FF"] + 8 * run["m_h"] + 64 + run["N"] * (run["m_h"] + 12)
    weights = 8 * (2 * run["m_h"] + 1) * (run["m_FF"] + 3)
    data_blocks = 2**19
    return 4 * (tokens * per_token + weights + data_blocks + 2 * run["steps"])


def runs(settings: Settings) -> Iterator[Run]:
    main_m_FF = settings.m_FF[-1]
    plans = [
        (m_h, alpha, settings.rank, m_FF)
        for m_FF in settings.m_FF
        for alpha in settings.alpha
        for m_h in settings.m_h
    ]
    plans += [(settings.fitted_widths[-1], alpha, settings.floor_rank, main_m_FF) for alpha in settings.alpha]
    plans += [
        (m_h, settings.small_rank_alpha, settings.small_rank, main_m_FF) for m_h in settings.small_rank_widths
    ]
    same = settings.pick("C", *SHARED)
    # Sorted by m_h, so that a stack holds few head dimensions and many models of each.
    for m_h, alpha, rank, m_FF in sorted(set(plans)):
        for seed in settings.seed_range():
            yield {"alpha": alpha, "target_rank": rank, "m_h": m_h, **same, "m_FF": m_FF, "seed": seed}
