"""Inverting a bound: the least or largest value of one keyword that meets a target."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from bounds.core.analyse.target_range import EdgeSearch
from bounds.core.errors import InputError
from bounds.core.evaluate import wide
from bounds.core.evaluate.arguments import as_wide, common_shape
from bounds.core.evaluate.evaluation import require_values
from bounds.core.evaluate.wide import Wide
from bounds.core.notation import Domain
from bounds.core.statement import Statement

if TYPE_CHECKING:  # a solution is an int or a float, and a type checker should allow arithmetic on it

    class _Number(float):
        def __index__(self) -> int: ...

else:
    _Number = object


class Solution(_Number):
    """The answer of `Bound.solve`: an ordinary int or float, with fields that say what it means.

    Example:
        >>> import bounds
        >>> m_h = bounds.approximation.pod_tail.solve("m_h", target=0.01, alpha=1, C=0.5)
        >>> m_h, m_h.edge, m_h.necessary, m_h.other_edge
        (25, 'least', False, None)
    """

    edge: str
    """Whether this is the "least" or the "largest" value that meets the target."""
    other_edge: Solution | None = None
    """Where the bound rises past the target again, the largest value that meets it. Otherwise None."""
    necessary: bool
    """True for a lower bound: past this edge the target is ruled out, and within it nothing is promised."""
    note: str
    """What the answer does not guarantee, or the empty string."""
    log10: float
    """The answer's base-10 logarithm."""
    _text: str

    def to_dict(self) -> dict[str, Any]:
        """Convert the answer to values that strict JSON can hold.

        Returns:
            A dict of the ``value`` and the fields. A number past the float range is None.

        Example:
            >>> import bounds
            >>> bounds.approximation.pod_tail.solve("m_h", target=0.01, alpha=1, C=0.5).to_dict()["value"]
            25
        """
        is_zero = self.log10 == -math.inf
        return {
            "value": self.real if abs(self.log10) < 308 or is_zero else None,
            "log10": None if is_zero else self.log10,
            "edge": self.edge,
            "other_edge": None if self.other_edge is None else self.other_edge.to_dict()["value"],
            "necessary": self.necessary,
            "note": self.note or None,
        }

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"{self._text} ({self.note})" if self.note else self._text


class _WholeSolution(Solution, int):  # type: ignore[misc]
    pass


class _RealSolution(Solution, float):
    pass


def solve(bound: Statement, name: str, target: Any) -> Solution | np.ndarray:
    """One Solution, or an array of them where the target or the keywords are arrays."""
    formula = bound.formula
    if name not in (*formula.inputs, *formula.free):
        raise InputError(f"{bound.name} does not depend on {name}, so it cannot be solved for it")
    require_values(bound, name)
    targets = as_wide("target", target)
    if np.any(targets.sign < 0):
        raise InputError("target must be at least 0")
    if bound.side == "lower":
        with wide.watching_range():  # rounding error must not rule out a value that meets the target exactly
            targets = wide.multiply(targets, Wide(np.float64(1 + 1e-14)))
    values = bound.setting.without(name).numbers
    shape = common_shape({**values, "target": targets})

    def at(index: tuple[int, ...]) -> Solution:
        setting = {key: x.broadcast_to(shape)[index] for key, x in values.items()}
        return _solution(bound, EdgeSearch(bound, name, setting, targets.broadcast_to(shape)[index]))

    if not shape:
        return at(())
    answers = [at(index) for index in np.ndindex(shape)]
    closed = [answer for answer in answers if answer.other_edge is not None]
    if closed:
        # An array of plain numbers has no room for the note.
        warnings.warn(
            f"{bound.name} rises past the target again at {len(closed)} of {len(answers)} settings: "
            "solve one at a time for its other_edge",
            stacklevel=3,
        )
    return np.array(answers).reshape(shape)


def _solution(bound: Statement, search: EdgeSearch) -> Solution:
    edge, least, other = search.run()
    necessary = bound.side == "lower"
    caveats = ["necessary, not sufficient: this is a lower bound"] if necessary else []
    answer = _number(edge, search.domain, least=least, necessary=necessary)
    if other is not None:
        answer.other_edge = _number(other, search.domain, least=False, necessary=necessary)
        caveats.append(
            f"there are two edges: the target is met only up to {search.name} = {answer.other_edge}"
        )
    if search.skipped_steps:
        caveats.append(
            "the formula has too many steps to check them all, so it may miss the target further on"
        )
    for note in bound.notes:
        if note.voids and note.text in bound.formula.notes_at({**search.setting, search.name: edge}):
            bound = bound.as_indication(note.text)
    if not bound.guarantees:
        caveats.append(bound.status)
    answer.note = "; ".join(caveats)
    return answer


def _number(x: Wide, domain: Domain, *, least: bool, necessary: bool) -> Solution:
    log = float(x.log)
    answer: Solution
    if not domain.counts:
        answer = _RealSolution(x.value)
        answer._text = repr(float(x.value)) if np.all(x.fits) else wide.show(x)
    elif np.all(x.fits):
        answer = _WholeSolution(x.value)
        answer._text = str(int(x.value)) if x.value < 1e15 else repr(float(x.value))
    else:
        # Only the logarithm is known: step away from the edge by more than its rounding error.
        bits = (log + (1 if least != necessary else -1) * (1e-10 + 4 * math.ulp(log))) / math.log(2)
        shift = math.floor(bits) - 52
        answer = _WholeSolution(int(2 ** (bits - shift)) << shift)
        answer._text = wide.show(x)
    answer.edge, answer.necessary, answer.note = "least" if least else "largest", necessary, ""
    answer.log10 = log / math.log(10)
    return answer
