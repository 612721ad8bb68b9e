"""How a curve is to be fitted, and which rows that suits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bounds.core.errors import InputError, unknown
from empirical.fitting.data.rows import Rows
from empirical.fitting.data.value_range import perfect_score, rises, words_in
from empirical.inputs.numbers import FINITE, POSITIVE, whole_numbers

FORMS = ("power", "power-floor", "power-ceiling", "shifted", "broken", "product", "pod")
RESIDUALS = ("log", "relative", "raw")
ERROR_POWERS = {"mse": 1.0, "rmse": 0.5, "mae": 0.5}
"""Each kind of error falls as this power of the squared truncation error."""

_MOST_SIZE_COLUMNS = {"shifted": 1, "broken": 1, "pod": 1, "product": 8}
_MOST_TERMS = 4
_RANKS, _COUNTS = whole_numbers(2, 10**12), whole_numbers(0, 10**12)


@dataclass(frozen=True)
class Options:
    """The keywords of ``fit`` that do not name columns."""

    form: str
    error: str | None = None
    residuals: str = "log"
    huber: float | None = None
    floor: float | tuple[float, float] | None = None
    target_rank: int | None = None
    tie_exponents: bool = False
    holdout: int | None = None

    def __post_init__(self) -> None:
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
        if self.form == "power" and self.floor is not None:
            raise InputError("the form 'power' has no floor: use 'power-floor'")
        if self.form != "pod" and self.target_rank is not None:
            raise InputError("target_rank belongs to the pod form")
        if self.form == "product" and self.tie_exponents:
            raise InputError("the product form takes no tied exponents")

    def suited_to(self, rows: Rows) -> "Options":
        """Refuse rows that cannot be fitted in this way, and fill in what the rows decide.

        That is the pod form's kind of error, and for the ceiling form a proportion's maximum, and raw
        residuals where logarithms fail.
        """
        columns, most = rows.x.shape[1], _MOST_SIZE_COLUMNS.get(self.form, _MOST_TERMS)
        if columns > most:
            raise InputError(f"the form {self.form!r} takes at most {most} column(s) of sizes")
        if self.tie_exponents and columns < 2:
            raise InputError("tying exponents needs two columns of sizes")
        if self.huber is not None and not rows.reached.all():
            raise InputError("Huber's loss cannot be combined with lower limits")
        if self.form == "power-ceiling":
            if not rows.reached.all():
                raise InputError("the form 'power-ceiling' takes no lower limits")
            floor = (-math.inf, perfect_score(rows.roles.y, rows.y)) if self.floor is None else self.floor
            has_logs = (rows.y < highest_ceiling(floor)).all()
            residuals = "raw" if self.residuals == "log" and not has_logs else self.residuals
            return replace(self, floor=floor, residuals=residuals)
        if self.residuals != "raw" and (rows.y <= 0).any():
            why = "only raw residuals can fit a value that is not positive"
            if rises(rows.x[:, 0], rows.y):
                why += ", or the form 'power-ceiling' for one that rises to a limit"
            rows.require_positive(rows.roles.y, rows.y, why)
        if self.form != "pod":
            return self
        error = self.error or error_in_name(rows.roles.y)
        if error is None:
            raise InputError("the pod form needs to know the error: give error as mse, rmse or mae")
        if (rows.x < 1).any():
            name = rows.roles.x[0]
            raise InputError(f"a head dimension is at least 1, but {name!r} is {rows.x.min():g} in a row")
        return replace(self, error=error)

    def floor_range(self, y: np.ndarray) -> np.ndarray:
        """The least and the most that the limit may be."""
        if self.floor is not None:
            return np.broadcast_to(self.floor, 2).astype(float)
        if self.form in ("power", "broken"):
            return np.zeros(2)
        # A spectrum that ends somewhere unknown lowers the whole tail by a constant.
        may_be_negative = (self.form == "pod" and self.target_rank is None) or (y <= 0).any()
        return np.array([-math.inf if may_be_negative else 0.0, math.inf])


def highest_ceiling(floor: float | tuple[float, float] | None) -> float:
    """What the ceiling form measures its distance from: the highest ceiling allowed, or else 0."""
    highest = float(np.max(floor or 0.0))
    return highest if math.isfinite(highest) else 0.0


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
