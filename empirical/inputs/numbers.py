"""The ranges of numeric arguments, each with the words that an error uses for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from bounds.core.errors import InputError


@dataclass(frozen=True)
class Range:
    """Finite numbers of one kind within ``limits``, which are keywords of pydantic's ``Field``."""

    words: str
    kind: type
    limits: dict[str, Any]

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        finite: dict[str, Any] = {"allow_inf_nan": False} if self.kind is float else {}
        annotation: Any = Annotated[self.kind, Field(strict=True, **finite, **self.limits)]
        return TypeAdapter(annotation)

    def check(self, **values: object) -> None:
        """Refuse the first value outside the range, by its name."""
        for name, value in values.items():
            try:
                self._adapter.validate_python(value.item() if isinstance(value, np.generic) else value)
            except ValidationError:
                raise InputError(f"{name} must be {self.words}, not {value!r:.80}") from None

    def check_if_given(self, **values: object) -> None:
        """As `check`, but None passes."""
        self.check(**{name: value for name, value in values.items() if value is not None})


def whole_numbers(low: int, high: int) -> Range:
    return Range(f"a whole number from {low:,} to {high:,}", int, {"ge": low, "le": high})


WHOLE = Range("a whole number", int, {})
COUNT = Range("a whole number, at least 1", int, {"ge": 1})
FINITE = Range("a finite number", float, {})
POSITIVE = Range("a positive number", float, {"gt": 0})
NOT_NEGATIVE = Range("a number, at least 0", float, {"ge": 0})
PROBABILITY = Range("strictly between 0 and 1", float, {"gt": 0, "lt": 1})
