"""How a curve is to be fitted, checked once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bounds.core.errors import InputError, unknown
from empirical.fitting.bent_forms import BrokenCurve, ShiftedCurve
from empirical.fitting.data.sample import RESIDUALS
from empirical.fitting.data.value_range import perfect_score, words_in
from empirical.fitting.forms import ERROR_POWERS, FORMS, Curve, ProductCurve, signed_power
from empirical.inputs.numbers import FINITE, POSITIVE, whole_numbers

MAX_SIZE_COLUMNS, MAX_FACTORS = 4, 8
_RANKS, _COUNTS = whole_numbers(2, 10**12), whole_numbers(0, 10**12)


@dataclass(frozen=True)
class Options:
    """The keywords of ``fit`` that do not name columns."""

    form: str
    error: str | None
    residuals: str
    huber: float | None
    floor: float | tuple[float, float] | None
    target_rank: int | None
    tie_exponents: bool
    holdout: int | None

    def check(self, size_columns: int, has_limits: bool) -> None:
        for kind, value, choices in (
            ("form", self.form, FORMS),
            ("residuals", self.residuals, RESIDUALS),
            ("error", self.error or "mse", tuple(ERROR_POWERS)),
        ):
            if value not in choices:
                raise InputError(unknown(kind, value, choices))
        POSITIVE.check_if_given(huber=self.huber)
        _RANKS.check_if_given(target_rank=self.target_rank)
        _COUNTS.check_if_given(holdout=self.holdout)
        if not isinstance(self.floor, tuple | list):
            FINITE.check_if_given(floor=self.floor)
        elif not _is_range(self.floor):
            raise InputError(f"floor must be a number or a range (low, high), not {self.floor}")
        pod, most = self.form == "pod", MAX_FACTORS if self.form == "product" else MAX_SIZE_COLUMNS
        refusals = (
            (not 1 <= size_columns <= most, f"x must name 1 to {most} columns"),
            (pod and size_columns > 1, "the pod form takes one column of sizes, the head dimension"),
            (
                self.form in ("shifted", "broken") and size_columns > 1,
                f"the form {self.form!r} takes one column of sizes",
            ),
            (self.form == "power-ceiling" and has_limits, "the form 'power-ceiling' takes no lower limits"),
            (
                pod and self.error is None,
                "the pod form needs to know the error: give error as mse, rmse or mae",
            ),
            (self.tie_exponents and size_columns < 2, "tying exponents needs two columns of sizes"),
            (
                self.form == "power" and self.floor is not None,
                "the form 'power' has no floor: use 'power-floor'",
            ),
            (not pod and self.target_rank is not None, "target_rank belongs to the pod form"),
            (self.tie_exponents and self.form == "product", "the product form takes no tied exponents"),
            (has_limits and self.huber is not None, "Huber's loss cannot be combined with lower limits"),
        )
        for refused, message in refusals:
            if refused:
                raise InputError(message)

    def suited_to(self, y: np.ndarray, column: object) -> "Options":
        """For the ceiling form: cap a proportion at its maximum, and use raw residuals if logs fail."""
        if self.form != "power-ceiling":
            return self
        floor = (-math.inf, perfect_score(column, y)) if self.floor is None else self.floor
        suited = replace(self, floor=floor)
        has_logs = (y < suited._mirror()).all()
        return replace(suited, residuals="raw") if self.residuals == "log" and not has_logs else suited

    def _mirror(self) -> float:
        highest = float(np.max(self.floor or 0.0))
        return highest if math.isfinite(highest) else 0.0

    def curve(self, x: np.ndarray, y: np.ndarray) -> Curve:
        """The form, scaled to these data."""
        mirror = self._mirror() if self.form == "power-ceiling" else None
        y = y if mirror is None else mirror - y
        logs = np.log([x.min(0), x.max(0)]) if len(x) else np.zeros((2, x.shape[1]))
        centres = np.exp(logs.mean(0))
        unit = float(np.exp(np.mean(np.log(np.abs(y[y != 0]))))) if y.any() else 1.0
        power = ERROR_POWERS[self.error] if self.form == "pod" and self.error else 1.0
        floors = np.array(self._floor_range(y), dtype=float)
        low, high = signed_power((floors if mirror is None else mirror - floors[::-1]) / unit, 1 / power)
        curve = Curve(
            centres=np.rint(centres) if self.form == "pod" else centres,
            spans=logs[1] - logs[0],
            unit=unit,
            floor_range=(float(low), float(high)),
            tied=self.tie_exponents,
            pod=self.form == "pod",
            target_rank=self.target_rank,
            power=power,
            mirror=mirror,
        )
        if self.form == "product":
            return ProductCurve(**vars(curve))
        if self.form == "shifted":
            return ShiftedCurve(**vars(curve), smallest=float(np.exp(logs[0, 0])))
        if self.form == "broken":
            # Each slope needs two sizes.
            inner = np.log(np.unique(x)[1:-1] / centres).tolist() or [0.0]
            return BrokenCurve(**vars(curve), knot_range=(inner[0], inner[-1]))
        return curve

    def _floor_range(self, y: np.ndarray) -> tuple[float, float]:
        if self.floor is not None:
            low, high = np.broadcast_to(self.floor, 2)
            return low, high
        if self.form in ("power", "broken"):
            return 0.0, 0.0
        # A spectrum that ends somewhere unknown lowers the whole tail by a constant.
        may_be_negative = (self.form == "pod" and self.target_rank is None) or (y <= 0).any()
        return -math.inf if may_be_negative else 0.0, math.inf


def error_in_name(column: object) -> str | None:
    """The kind of error that a column's name states, as ``val_rmse`` does."""
    words = set(words_in(column))
    stated = words & set(ERROR_POWERS)
    return stated.pop() if len(stated) == 1 and not words & {"root", "sqrt", "log"} else None


def _is_range(ends: Sequence[float]) -> bool:
    """Whether these are a low and a high end, either of which may be infinite."""
    FINITE.check(
        **{f"floor[{at}]": end for at, end in enumerate(ends) if end != (math.inf if at else -math.inf)}
    )
    return len(ends) == 2 and ends[0] <= ends[1]
