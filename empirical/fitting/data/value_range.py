"""The range that a measured quantity cannot leave, as far as its name and its values show."""

import math
import re
from dataclasses import dataclass

import numpy as np

from bounds.core.errors import InputError

_SLOWED = 0.8
_PROPORTIONS = {
    "acc",
    "accuracy",
    "f1",
    "auc",
    "auroc",
    "auprc",
    "precision",
    "recall",
    "iou",
    "miou",
    "bleu",
}


def words_in(column: object) -> set[str]:
    """The words of a name such as ``val/top1Accuracy``, with and without their digits."""
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", " ", str(column)).lower()
    return {*re.findall("[a-z]+", name), *re.findall("[a-z0-9]+", name)}


def perfect_score(column: object, y: np.ndarray) -> float:
    """1 for a column named as a proportion, 100 if it is in percent, and otherwise infinity."""
    if not (words_in(column) & _PROPORTIONS and len(y) and y.min() >= 0):
        return math.inf
    return next((limit for limit in (1.0, 100.0) if y.max() <= limit), math.inf)


def rises(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether ``y`` tends to grow with the sizes ``x``."""
    return len(y) > 1 and float((np.log(x) - np.log(x).mean()) @ (y - y.mean())) > 0


def known_range(
    column: object, x: np.ndarray, y: np.ndarray, floor: float | None
) -> tuple[float, float, list[str]]:
    """The least and the most that y can be, given the user's ``floor``, and a remark if it is a guess."""
    low, high = 0.0 if y.min() >= 0 else -math.inf, 0.0 if y.max() < 0 else perfect_score(column, y)
    rising = rises(x, y)
    if floor is not None:
        if (floor <= np.median(y)) == rising:
            side = "rises, so its limit must lie above" if rising else "falls, so its floor must lie below"
            raise InputError(f"{column!r} {side} most of the values, but is given as {floor:g}")
        return (low, float(floor), []) if rising else (float(floor), high, [])
    if rising and high > 1 and 0 < y.min() <= y.max() <= 1 and _slows(np.log(x), np.log(y)):
        return (
            low,
            1.0,
            [f"{column!r} is taken for a proportion, at most 1; give any other limit as the floor"],
        )
    return low, high, []


def _slows(logs: np.ndarray, heights: np.ndarray) -> bool:
    """Whether the slope at the largest size is well below the mean slope, as no plain power's is."""
    along = (logs - logs.min()) / np.ptp(logs)
    bend, slope, _ = np.linalg.lstsq(np.vander(along, 3), heights)[0]
    return bool(2 * bend + slope < _SLOWED * (bend + slope))


@dataclass(frozen=True)
class FallingScale:
    """A scale on which a curve falls: the logarithm of its distance from an end of its range.

    The height is ``sign · ln|y − end|``. Without an end that the values stay clear of, it is ``sign · y``.
    """

    end: float | None
    side: float
    """1 for values above the end, and −1 for values below it."""
    sign: float

    @classmethod
    def of(cls, y: np.ndarray, low: float, high: float, *, rising: bool) -> "FallingScale":
        direction = -1.0 if rising else 1.0
        ends = [(high, -1.0), (low, 1.0)] if rising else [(low, 1.0), (high, -1.0)]
        end, side = next(((end, side) for end, side in ends if math.isfinite(end)), (None, 1.0))
        if end is None or (side * (y - end) <= 0).any():
            return cls(None, 1.0, direction / (float(np.ptp(y)) or 1.0))
        return cls(end, side, direction * side)

    def heights(self, y: np.ndarray) -> np.ndarray:
        return self.sign * (y if self.end is None else np.log(self.side * (y - self.end)))

    def values(self, heights: np.ndarray) -> np.ndarray:
        return heights / self.sign if self.end is None else self.end + self.side * np.exp(heights / self.sign)
