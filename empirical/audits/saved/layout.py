"""Checks a user's own layout. A step's fields are the arguments of the `Builder` method of its name."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from bounds.core import InputError, unknown
from empirical.audits.saved.builder import Axes, Builder, Entries
from empirical.audits.saved.families import FAMILIES, Layout, layouts_named
from empirical.inputs.checkpoints.files import read_json

MAX_DEPTH = 8
MAX_STEPS = 200
"""In each of a layout's lists, nested ones included."""

_STEPS = [name for name in vars(Builder) if not name.startswith("_") and name != "build"]


class _Layout(BaseModel):
    layer_name: str
    layer: Entries
    name: str = "custom"
    stored: Axes = "out,in"
    settings: dict[str, Any] = {}
    input: Entries = []
    final: Entries = []
    outputs: Annotated[Sequence[Entries], Field(max_length=MAX_STEPS)] = []
    unused: dict[str, str] = {}


def chosen_layouts(layout: str | os.PathLike[str] | Mapping[str, Any]) -> list[Layout]:
    """The built-in layouts of that name, or the user's own from a mapping or a JSON file."""
    if isinstance(layout, str) and not layout.lower().endswith(".json"):
        if named := layouts_named(layout.lower()):
            return named
        raise InputError(unknown("layout", layout, FAMILIES))
    if not isinstance(layout, Mapping | str | os.PathLike):
        raise InputError(f"layout must be a family's name, a dict or a JSON file, not {layout!r:.80}")
    own = dict(layout) if isinstance(layout, Mapping) else read_json(Path(layout))
    _check_table(own, _Layout, "layout", depth=0)
    if own["layer_name"].count("{layer}") != 1:
        raise InputError("the layout's layer_name must hold {layer} once, as in 'blocks.{layer}'")
    return [{"name": "custom"} | own]


def _check_table(table: Mapping[str, Any], taker: Callable[..., Any], path: str, depth: int) -> int:
    """Its fields must suit ``taker`` as keyword arguments. Returns the number of steps within it."""
    fields = {name: field for name, field in inspect.signature(taker).parameters.items() if name != "self"}
    for name, value in table.items():
        if name not in fields:
            raise InputError(f"in {path}: {unknown('field', name, fields)}")
        try:
            TypeAdapter(fields[name].annotation).validate_python(value)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].replace("an instance of Sequence", "a list")
            wanted = cause.partition(" should ")[2].partition(" after validation")[0]
            raise InputError(f"{path}.{name} should {wanted}, not {value!r:.80}") from None
    for name, field in fields.items():
        if field.default is field.empty and name not in table:
            raise InputError(f"{path} lacks the field {name!r}")
    lists = {name: table[name] for name in ("input", "layer", "final", "steps") if name in table}
    for name in "outputs", "branches":
        lists |= {f"{name}[{place}]": entries for place, entries in enumerate(table.get(name, []))}
    return sum(_check_steps(entries, f"{path}.{name}", depth) for name, entries in lists.items())


def _check_steps(entries: Entries, path: str, depth: int) -> int:
    """Returns their number, nested ones included. ``depth`` counts the steps that hold them."""
    if depth > MAX_DEPTH:
        raise InputError(f"the layout nests its steps deeper than the limit of {MAX_DEPTH}")
    count = 0
    for place, entry in enumerate(entries):
        if not (isinstance(entry, Mapping) and "step" in entry):
            raise InputError(f'{path}[{place}] must be a table such as {{"step": "activation"}}')
        fields = dict(entry)
        if (step := fields.pop("step")) not in _STEPS:
            raise InputError(f"in {path}[{place}]: {unknown('step', str(step), _STEPS)}")
        count += 1 + _check_table(fields, getattr(Builder, step), f"{path}[{place}]", depth + 1)
        if count > MAX_STEPS:
            raise InputError(f"a list in the layout holds more than the limit of {MAX_STEPS} steps")
    return count
