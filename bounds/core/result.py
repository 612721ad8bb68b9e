"""What evaluating a bound returns."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bounds.core.errors import InputError
from bounds.core.evaluate import wide
from bounds.core.evaluate.wide import Array, Wide
from bounds.core.render.text import html_table

RELATIONS = {"upper": "≤", "lower": "≥", "exact": "=", "approximate": "≈"}


class Result:
    """A bound's value at one setting, or at an array of settings. Calling a `Bound` returns one.

    Example:
        >>> import bounds
        >>> result = bounds.approximation.pod_tail(alpha=1, m_h=[8, 16], C=0.5)
        >>> result.value.round(5)
        array([0.02938, 0.01515])
        >>> float(bounds.approximation.pod_tail(alpha=400, m_h=8, C=1).log10) < -700
        True
    """

    bound: Any
    """The Bound that was evaluated, with its labels."""
    value: Array
    """The value: infinite past the float range. An upper bound never rounds down to zero."""
    log10: Array
    """Its base-10 logarithm, which is finite far past the float range."""
    vacuous: Array | None
    """Whether it is no better than what holds without it. None where that has no meaning."""
    terms: dict[str, Array]
    """The named terms that add up to the value."""
    chosen: dict[str, Array]
    """The values of the free parameters, and the sizes that `Bound.minimise` chose."""
    notes: tuple[str, ...]
    """What else a reader must know about this value."""
    indication: bool
    """True if inputs were estimated against the bound's hypotheses, so that it guarantees nothing."""

    def __init__(
        self,
        bound: Any,
        value: Wide,
        *,
        vacuous: Array | None,
        terms: Mapping[str, Wide],
        chosen: Mapping[str, Wide],
        notes: tuple[str, ...],
    ) -> None:
        self._value, self._terms, self._chosen = value, terms, chosen
        for note in bound.notes:
            if note.voids and note.text in notes:
                bound = bound.as_indication(note.text)
        self.bound = bound
        underflowed = (value.value == 0) & (value.sign > 0) & (bound.side == "upper")
        self.value = _exported(np.where(underflowed, math.ulp(0), value.value))
        self.log10 = _exported(np.where(value.sign < 0, np.nan, value.log / math.log(10)))
        self.vacuous = None if vacuous is None else _exported(vacuous)
        self.terms = {name: _exported(term.value) for name, term in terms.items()}
        self.chosen = {name: _exported(choice.value) for name, choice in chosen.items()}
        self.notes = notes
        self.indication = bound.indication is not None

    def __float__(self) -> float:
        if np.size(self.value) != 1:
            raise InputError(f"this result holds {np.size(self.value)} values: use .value or np.asarray()")
        return float(np.ravel(self.value)[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype=dtype)

    def __format__(self, specification: str) -> str:
        return format(float(self), specification) if specification else str(self)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to values that strict JSON can hold.

        Returns:
            A dict of the fields and the bound's labels. A number past the float range, or the logarithm of
            zero, is None.

        Example:
            >>> import bounds
            >>> record = bounds.approximation.pod_tail(alpha=400, m_h=8, C=1).to_dict()
            >>> record["value"], round(record["log10"])
            (None, -763)
        """
        bound = self.bound
        return {
            "name": bound.name,
            "value": _json(self._value),
            "log10": np.where(np.isfinite(self.log10), self.log10, np.array(None)).tolist(),
            "vacuous": None if self.vacuous is None else np.asarray(self.vacuous).tolist(),
            "terms": {name: _json(term) for name, term in self._terms.items()},
            "chosen": {name: _json(choice) for name, choice in self._chosen.items()},
            **bound.labels,
            "indication": self.indication,
            "claim": bound.claim,
            "notes": list(self.notes),
        }

    def _rows(self) -> list[tuple[str, str]]:
        rows = [
            (self.bound.name, f"{self.bound.quantity} {RELATIONS[self.bound.side]} {listed(self._value)}")
        ]
        rows.append(("status", self.bound.status))
        if self.vacuous is not None and np.any(self.vacuous):
            count = (
                "yes"
                if np.all(self.vacuous)
                else f"at {np.sum(self.vacuous)} of {np.size(self.vacuous)} settings"
            )
            rows.append(("vacuous", f"{count}: no better than what holds without it"))
        if len(self._terms) > 1:
            rows += [(f"term {name}", listed(term)) for name, term in self._terms.items()]
        rows += [(f"chosen {name}", listed(choice)) for name, choice in self._chosen.items()]
        return rows + [("note", note) for note in self.notes if note not in self.bound.status]

    def __repr__(self) -> str:
        (name, headline), *rows = self._rows()
        width = max(len(label) for label, _ in rows)
        return "\n".join([f"{name}: {headline}", *(f"  {label:<{width}}  {text}" for label, text in rows)])

    def _repr_html_(self) -> str:
        return html_table(self._rows())


def extended(result: Result) -> Wide:
    """A result's value, even where it lies past the float range."""
    return result._value


def with_sizes(result: Result, sizes: Mapping[str, Array], notes: tuple[str, ...]) -> Result:
    """The same result, with the whole numbers at which it was found first in ``chosen``."""
    chosen = {name: Wide(size) for name, size in sizes.items()}
    chosen |= {name: choice for name, choice in result._chosen.items() if name not in sizes}
    return Result(
        result.bound,
        result._value,
        vacuous=result.vacuous,
        terms=result._terms,
        chosen=chosen,
        notes=(*result.notes, *notes),
    )


def listed(numbers: Wide) -> str:
    """Numbers as short text, with the middle of a long array left out."""
    if np.ndim(numbers.value) == 0:
        return str(numbers.value) if np.asarray(numbers.value).dtype.kind == "i" else wide.show(numbers)
    flat = numbers.rearranged(np.ravel)
    size = len(flat.value)
    shown = range(size) if size <= 8 else (0, 1, 2, None, size - 2, size - 1)
    text = "[" + ", ".join("..." if index is None else listed(flat[index]) for index in shown) + "]"
    return text if np.ndim(numbers.value) == 1 else f"{text} of shape {np.shape(numbers.value)}"


def _exported(values: Array) -> Any:
    return np.asarray(values).item() if np.ndim(values) == 0 else np.array(values)


def _json(numbers: Wide) -> Any:
    in_range = np.isfinite(numbers.value) & (
        (np.abs(numbers.value) >= np.finfo(float).tiny) | (numbers.sign == 0)
    )
    return np.where(in_range, numbers.value, np.array(None)).tolist()
