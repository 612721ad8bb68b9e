"""What the commands share: reading and passing on arguments, and printing text or strict JSON."""

import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from bounds import InputError

JsonFlag = Annotated[bool, typer.Option("--json", help="Print strict JSON, and nothing else, on stdout.")]


def flags_for(function: Callable[..., Any], context: typer.Context, **changed: Any) -> dict[str, Any]:
    """The command's flags that are named after keywords of ``function``, with some values ``changed``.

    A flag that was not given is left out, unless it has a default.
    """
    parameters = inspect.signature(function).parameters
    keywords = [name for name, one in parameters.items() if one.kind is one.KEYWORD_ONLY]
    given = {name: value for name, value in context.params.items() if value not in (None, ())}
    return {name: given[name] for name in keywords if name in given} | changed


def pairs(arguments: Iterable[str] | None) -> dict[str, str]:
    """The keys and values of KEY=VALUE arguments."""
    found: dict[str, str] = {}
    for argument in arguments or []:
        key, equals, value = (part.strip() for part in argument.partition("="))
        if not (key and equals):
            raise InputError(f"expected KEY=VALUE without spaces, such as n=1e6, not {argument!r}")
        if key in found:
            raise InputError(f"{key} is given twice: write a list as {key}={found[key]},{value}")
        found[key] = value
    return found


def check_suffix(option: str, path: Path | None, suffixes: Sequence[str] = (".png", ".pdf", ".svg")) -> None:
    if path is not None and path.suffix.lower() not in suffixes:
        raise InputError(f"{option} must end in one of {', '.join(suffixes)}, but is {str(path)!r}")


def emit(as_json: bool, data: Any, text: str) -> None:
    """Print a command's answer in the form that was asked for."""
    if as_json:
        from empirical.store.plain import plain

        text = json.dumps(plain(data), allow_nan=False, indent=2)
    print(text)


def columns(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """An aligned table. Cells are printed as they are, never read as markup."""
    cells = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def cell(value: object, digits: int = 4) -> str:
    """One value as short text."""
    if value is None:
        return "-"
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
