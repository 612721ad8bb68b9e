"""A bound's value at the settings that it was given."""

from __future__ import annotations

import numpy as np

from bounds.core.errors import InputError, KeywordError
from bounds.core.evaluate import wide
from bounds.core.evaluate.arguments import common_shape
from bounds.core.evaluate.refinement import Accuracy
from bounds.core.notation import KEYWORDS
from bounds.core.result import Result
from bounds.core.statement import Statement

_INTEGRALS = ": an integral must converge, with increasing limits and an integrand that is surely at least 0"


def evaluate(bound: Statement, tolerance: float = Accuracy().tolerance) -> Result:
    """The value of a bound whose keywords are all given, to a relative ``tolerance``."""
    formula, values = bound.formula, bound.setting.numbers
    require_values(bound)
    shape = common_shape(values)
    numbers, chosen, allowed, lost = formula.evaluate(values, shape, formula.outputs, Accuracy(tolerance))
    values = values | chosen
    if not allowed.all():
        formula.check(bound.name, values, shape)
    found = dict(zip(formula.outputs, numbers, strict=True))
    total = found[formula.total]
    if np.any(lost):
        raise InputError(
            f"{bound.name} is lost to rounding at this setting, even in higher precision: "
            "write it without subtracting or dividing numbers that are nearly equal"
        )
    if not np.all(total.log < np.inf):
        cause = (
            "is undefined"
            if np.isnan(total.log).any()
            else "is infinite, or too large even for its logarithm,"
        )
        hint = _INTEGRALS if formula.program.has_integral else ""
        raise InputError(f"{bound.name} {cause} at this setting{hint}")

    vacuous = None
    if formula.trivial is not None and bound.constants != "order-only" and bound.side in ("upper", "lower"):
        better, worse = (total, found[formula.trivial])[:: 1 if bound.side == "upper" else -1]
        vacuous = ~wide.less(better, worse)
    return Result(
        bound,
        total,
        vacuous=vacuous,
        terms={name: found[slot] for name, slot in formula.terms.items()},
        chosen={name: values[name].broadcast_to(shape) for name in formula.free},
        notes=tuple(text for text, slot in formula.notes if np.any(found[slot].value)),
    )


def require_values(bound: Statement, *but: str) -> None:
    """Refuse a bound with keywords that have no value, other than those named."""
    missing = [name for name in bound.keywords if name not in but]
    if missing:
        listed = ", ".join(
            f"{name} ({KEYWORDS[name].meaning})" if name in KEYWORDS else name for name in missing
        )
        raise KeywordError(f"{bound.name} needs {listed if len(missing) < 4 else ', '.join(missing)}")
