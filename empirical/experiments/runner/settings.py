"""An experiment's settings, from Python values, from TOML, or from the text of a command line."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from types import NoneType
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from bounds.core import InputError

MAX_VALUES = 1000
_KINDS = {
    "int": "a whole number",
    "float": "a finite number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
}


def within(low: float, high: float) -> AfterValidator:
    """The range of a field, as in ``N: Annotated[int, within(2, 256)] = 8``."""

    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"from {low:,} to {high:,}")
        return value

    return AfterValidator(check)


_Item = TypeVar("_Item")
Several = Annotated[tuple[_Item, ...], Field(min_length=1)]
"""A list that may not be empty."""
Count = Annotated[int, within(1, 10_000)]


class BaseSettings(BaseModel):
    """Subclasses declare fields whose defaults are the ``quick`` preset.

    A rule that joins several fields goes in ``model_post_init``, and raises `InputError`.
    """

    # Defaults are validated too, so that 1 and 1.0 cannot give one run two keys.
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as errors:
            raise _in_plain_words(errors.errors()[0]) from None

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_write_it(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if get_origin(kind) is tuple:
            return [_one_value(item, get_args(kind)[0]) for item in _items(value)]
        return _one_value(value, kind)

    def require(self, name: str, low: float, high: float) -> None:
        """A range that depends on other fields."""
        setting = getattr(self, name)
        for value in setting if isinstance(setting, tuple) else [setting]:
            if not low <= value <= high:
                raise InputError(f"{name} must be from {low:,} to {high:,}, not {value:,}")

    def pick(self, *names: str) -> dict[str, Any]:
        """Some settings by name, for a run."""
        return {name: getattr(self, name) for name in names}


class SeededSettings(BaseSettings):
    """Settings of an experiment that repeats each run over consecutive seeds."""

    seeds: Count = 3
    first_seed: Annotated[int, within(-(2**63), 2**63 - 1)] = 0

    def seed_range(self, count: int | None = None) -> range:
        return range(self.first_seed, self.first_seed + (count or self.seeds))


def as_text(value: Any) -> str:
    """A value as `--set` reads it."""
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value)) if value else "[]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        inside = re.sub(r"^[\[(](.*)[\])]$", r"\1", value.strip()).strip()
        value = inside.removesuffix(",").split(",") if inside else []
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        return [value]
    items = list(islice(value, MAX_VALUES + 1))
    if len(items) > MAX_VALUES:
        raise ValueError(f"a list of at most {MAX_VALUES} values")
    return items


def _one_value(value: Any, kind: Any) -> Any:
    """Pydantic would read true as 1, and reads neither "none" nor the whole number "1e6"."""
    kinds = {kind, *get_args(kind)}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, bool) and not kinds & {bool, str}:
        raise ValueError("a number")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str):
        return value
    text = value.strip().strip("\"'")
    if NoneType in kinds and text.lower() in ("none", "null"):
        return None
    return float(text) if str not in kinds and re.fullmatch(r"[+-]?\d+\.?\d*[eE][+-]?\d{1,2}", text) else text


def _in_plain_words(error: Any) -> InputError:
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause
    name = error["loc"][0]
    if error["type"] == "too_short":
        return InputError(f"{name} needs at least one value")
    expected = cause or _KINDS.get(error["type"].split("_")[0], error["msg"].removeprefix("Input should be "))
    return InputError(f"{name} must be {expected}, not {error['input']!r:.60}")
