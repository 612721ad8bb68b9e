"""The range that a measured quantity cannot leave, as far as its name and its values show."""

import math
import re

import numpy as np

from bounds.core.errors import InputError

_SLOWED = 0.8
_PROPORTION = re.compile(r"acc(uracy)?|f1|auc|auroc|auprc|precision|recall|m?iou|bleu")
_QUALIFIER = re.compile(
    r"val(id|idation)?|test|train|eval|dev|top|at|k|mean|avg|best|macro|micro|norm|none|score|epoch"
)


def words_in(column: object) -> list[str]:
    """The words of a name such as ``val/top1Accuracy``, without their digits."""
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", " ", str(column)).lower()
    return re.findall("f1|[a-z]+", name)


def perfect_score(column: object, y: np.ndarray) -> float:
    """1 for a column that is a proportion, 100 if it is in percent, and otherwise infinity.

    The last word decides: ``val_precision`` is a proportion, and ``mixed_precision_time`` is not.
    """
    words = [word for word in words_in(column) if not _QUALIFIER.fullmatch(word)]
    is_proportion = (
        words and _PROPORTION.fullmatch(words[-1]) and not {"to", "per", "of", "grad"} & set(words)
    )
    if not (is_proportion and len(y) and y.min() >= 0):
        return math.inf
    return next((limit for limit in (1.0, 100.0) if y.max() <= limit), math.inf)


def rises(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether ``y`` tends to grow with the sizes ``x``."""
    return len(y) > 1 and float((np.log(x) - np.log(x).mean()) @ (y - y.mean())) > 0


def levels_off(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the slope in the log-log plane is well below its mean at the largest size, unlike a power's."""
    if y.min() <= 0:
        return y.min() == 0 and len(np.unique(x[y > 0])) > 2 and levels_off(x[y > 0], y[y > 0])
    along = np.log(x / x.min()) / np.log(x.max() / x.min())
    bend, slope, _ = np.linalg.lstsq(np.vander(along, 3), np.log(y))[0]
    return bool(2 * bend + slope < _SLOWED * (bend + slope))


def known_range(column: object, x: np.ndarray, y: np.ndarray, floor: float | None) -> tuple[float, float]:
    """The least and the most that y can be, given the user's ``floor``."""
    low, high = 0.0 if y.min() >= 0 else -math.inf, 0.0 if y.max() < 0 else perfect_score(column, y)
    if floor is None:
        return low, high
    rising = rises(x, y)
    if (floor <= np.median(y)) == rising:
        side = "rises, so its limit must lie above" if rising else "falls, so its floor must lie below"
        raise InputError(f"{column!r} {side} most of the values, but is given as {floor:g}")
    return (low, float(floor)) if rising else (float(floor), high)


class FallingScale:
    """A scale on which a curve falls: the logarithm of its distance from an end of its range.

    The height is ``sign · ln|y − end|``. Without an end that the values stay clear of, it is ``sign · y``.
    ``side`` is 1 for values above the end, and −1 for values below it.
    """

    def __init__(self, y: np.ndarray, low: float, high: float, *, rising: bool) -> None:
        below_high = math.isfinite(high) if rising else math.isinf(low)
        self.end, self.side = (high, -1.0) if below_high else (low, 1.0)
        self.log = math.isfinite(self.end) and (self.side * (y - self.end) > 0).all()
        self.sign = (-1.0 if rising else 1.0) * (self.side if self.log else 1 / (float(np.ptp(y)) or 1.0))

    def heights(self, y: np.ndarray) -> np.ndarray:
        return self.sign * (np.log(self.side * (y - self.end)) if self.log else y)

    def values(self, heights: np.ndarray) -> np.ndarray:
        return self.end + self.side * np.exp(heights / self.sign) if self.log else heights / self.sign
