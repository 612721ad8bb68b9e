"""The format of a layout, which a user's own must follow."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, Field, StrictBool, ValidationError, model_validator

from bounds.core import InputError, unknown
from empirical.audits.saved.families import LAYOUTS, Layout
from empirical.audits.saved.files import read_json

MAX_DEPTH = 8
MAX_STEPS = 200
"""In each of a layout's lists, nested ones included."""

_Stored = Literal["out,in", "in,out"]


class _Table(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _no_other_fields(cls, given: Any) -> Any:
        for name in given:
            if name not in cls.model_fields:
                raise ValueError(unknown("field", name, cls.model_fields))
        return given


class _Embedding(_Table):
    step: Literal["embedding"]
    tokens: str
    positions: str = ""
    types: str = ""
    after_padding: StrictBool = False


class _Patches(_Table):
    step: Literal["patches"]
    projection: str
    class_token: str
    positions: str


class _Linear(_Table):
    step: Literal["linear"]
    tensor: str
    role: str = ""
    bias: str = ""
    tied: str = ""
    stored: _Stored = "out,in"


class _Attention(_Table):
    step: Literal["attention"]
    q: str = ""
    k: str = ""
    v: str = ""
    o: str = ""
    qkv: str = ""
    split: Literal["blocks", "heads"] = "blocks"
    rotary: StrictBool = False

    @model_validator(mode="after")
    def _fused_or_apart(self) -> Self:
        if bool(self.q) == bool(self.qkv) or (self.qkv and (self.k or self.v)):
            raise ValueError("it takes either qkv, or q with k and v")
        if self.rotary and not (self.qkv or (self.k and self.v)):
            raise ValueError("rotary attention needs k and v")
        return self


class _Norm(_Table):
    step: Literal["layer_norm", "rms_norm"]
    tensor: str
    optional: StrictBool = False


class _Activation(_Table):
    step: Literal["activation"]
    name: str = ""


class _Projection(_Table):
    step: Literal["projection"]
    radius: float = Field(gt=0, strict=True, allow_inf_nan=False)


class _Pool(_Table):
    step: Literal["pool"]
    at: Literal["first", "last", "rest", "mean"]


class _Residual(_Table):
    step: Literal["residual"]
    steps: "_Steps"


class _Branches(_Table):
    step: Literal["sum", "product"]
    branches: "list[_Steps]" = Field(min_length=2, max_length=2)


_Step = (
    _Embedding
    | _Patches
    | _Linear
    | _Attention
    | _Norm
    | _Activation
    | _Projection
    | _Pool
    | _Residual
    | _Branches
)
_Steps = list[Annotated[_Step, Field(discriminator="step")]]
_STEP_NAMES = [name for kind in get_args(_Step) for name in get_args(kind.model_fields["step"].annotation)]


class _Layout(_Table):
    layer_name: str
    layer: _Steps
    name: str = "custom"
    stored: _Stored = "out,in"
    settings: dict[str, Any] = {}
    input: _Steps = []
    final: _Steps = []
    outputs: list[_Steps] = []
    unused: dict[str, str] = {}


def chosen_layouts(layout: str | os.PathLike[str] | Mapping[str, Any]) -> list[Layout]:
    """The built-in layouts of that name, or the user's own from a mapping or a JSON file."""
    if isinstance(layout, str) and not layout.lower().endswith(".json"):
        if named := [known for known in LAYOUTS if layout.lower() in (known["name"], *known["model_types"])]:
            return named
        raise InputError(unknown("layout", layout, family_names()))
    if not isinstance(layout, Mapping | str | os.PathLike):
        raise InputError(f"layout must be a family's name, a dict or a JSON file, not {layout!r:.80}")
    own = dict(layout) if isinstance(layout, Mapping) else read_json(Path(layout))
    _steps_within(own, depth=0)
    try:
        valid = _Layout.model_validate(own)
    except ValidationError as error:
        raise InputError(_explained(error.errors()[0])) from None
    if valid.layer_name.count("{layer}") != 1:
        raise InputError("the layout's layer_name must hold {layer} once, as in 'blocks.{layer}'")
    return [{"name": valid.name} | valid.model_dump(exclude_unset=True)]


def family_names() -> list[str]:
    return list(dict.fromkeys(layout["name"] for layout in LAYOUTS))


def _steps_within(value: Any, depth: int) -> int:
    """The limits come before validation, which would visit every step. ``depth`` counts lists and tables."""
    if not isinstance(value, Mapping | list | tuple):
        return 0
    # A sum takes three levels to hold a step: its table, its branches, and one branch.
    if depth > 3 * MAX_DEPTH:
        raise InputError(f"the layout nests its steps deeper than the limit of {MAX_DEPTH}")
    if isinstance(value, Mapping):
        return 1 + sum(_steps_within(field, depth + 1) for field in value.values())
    count = 0
    for item in value:
        count += _steps_within(item, depth + 1)
        if max(count, len(value)) > MAX_STEPS:
            raise InputError(f"a list in the layout holds more than the limit of {MAX_STEPS} steps")
    return count


def _explained(error: Any) -> str:
    path = "".join(
        f"[{at}]" if isinstance(at, int) else f".{at}" for at in error["loc"] if at not in _STEP_NAMES
    )
    match error["type"]:
        case "missing":
            return f"layout{path.rpartition('.')[0]} lacks the field {error['loc'][-1]!r}"
        case "union_tag_invalid":
            return f"in layout{path}: {unknown('step', error['ctx']['tag'], _STEP_NAMES)}"
        case "union_tag_not_found" | "model_attributes_type":
            return f'layout{path} must be a table such as {{"step": "activation"}}'
        case "value_error":
            return f"in layout{path}: {error['ctx']['error']}"
    return f"layout{path} {error['msg'].removeprefix('Input ')}, not {error['input']!r:.80}"
