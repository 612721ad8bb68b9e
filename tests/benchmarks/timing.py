"""What every benchmark shares: a clock, and the row that it reports."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Ratio:
    """Our time against a stated baseline's, both from the same run."""

    name: str
    baseline: str
    baseline_seconds: float
    our_seconds: float
    target: float | None = None

    @property
    def speed_up(self):
        return self.baseline_seconds / self.our_seconds


def cpu_seconds(work, repeats=1):
    """The least processor time of `work()`. For one thread it hardly depends on the machine's load."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
