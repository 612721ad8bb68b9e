"""An approximation error as ``train_excess``, which makes an excess risk a total error."""

import copy
from typing import Any, Self

from bounds.core import Bound, InputError, Result, composition
from bounds.core.addition import MEAN_SQUARE
from bounds.core.parts import Assumption
from bounds.risk._symbols import train_excess

_COMPARATOR = Assumption(
    None, "the approximating model is in the class, and on average training does at least as well as it"
)


class ExcessRiskBound(Bound):
    """A bound whose ``train_excess`` may be another Bound, on the mean square error of the output."""

    loss: str

    def given(self, /, **values: Any) -> Self:
        error = values.get(train_excess.name)
        if isinstance(error, Result) and error.bound.measure is not None:
            self._require_mean_square(error.bound)
        if not isinstance(error, Bound) or train_excess.name not in self.accepted:
            return super().given(**values)
        del values[train_excess.name]
        self._require_mean_square(error)
        self._require_own_keywords(error)
        total = copy.copy(self)
        total.__dict__.pop("formula", None)
        total.setting = self.setting.without(train_excess.name)
        total.assumptions += (_COMPARATOR,)
        composition.inline(total, {train_excess: error})
        total.example = {key: value for key, value in total.example.items() if key != train_excess.name}
        return total.given(**values)

    def _require_mean_square(self, error: Bound) -> None:
        """The mean training excess of a fixed model is its mean square error, under squared loss alone."""
        if error.quantity != "approximation error":
            reason = f"is about {error.quantity}"
        elif error.measure is None:
            reason = f'does not say what it measures: if that is it, give it measure="{MEAN_SQUARE}"'
        elif error.measure != MEAN_SQUARE:
            reason = f"measures the {error.measure}"
        elif error.side not in ("upper", "exact"):
            reason = "is a lower bound" if error.side == "lower" else "is a prediction"
        elif error.holds == "with probability 1 − δ":
            reason = "may fail with probability δ"
        elif self.loss != "squared":
            raise InputError(
                f"train_excess takes a mean square error under squared loss, not {self.loss} loss"
            )
        else:
            return
        raise InputError(
            f"train_excess needs an upper bound on the output's mean square error, and {error.name} {reason}"
        )

    def _require_own_keywords(self, error: Bound) -> None:
        """Otherwise the search over eps, or over the token threshold, would move the error's keyword too."""
        chosen = {free.symbol.name for free in self.free} | {symbol.name for symbol, _ in self.definitions}
        if shared := sorted((chosen | {train_excess.name}) & set(error.accepted) - {"N"}):
            raise InputError(
                f"{error.name} cannot be train_excess: {self.name} has its own use for {shared[0]}"
            )
