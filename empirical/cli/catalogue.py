"""The commands on catalogue entries: list, show, eval and solve."""

import re
import sys
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Annotated, Any

import typer

import bounds
from empirical.cli.output import JsonFlag, columns, emit, pairs

Name = Annotated[str, typer.Argument(metavar="NAME", help="A name from `tbounds list`.")]
Settings = Annotated[
    list[str] | None,
    typer.Argument(metavar="KEY=VALUE...", help="Keywords, such as n=1e6 or alpha=3/4."),
]
LogsFlag = Annotated[bool, typer.Option("--logs", help="Keep the logarithmic factors of an order.")]


def list_bounds(
    family: Annotated[str | None, typer.Option(metavar="NAME", help="Only one family, such as risk.")] = None,
    quantity: Annotated[
        str | None, typer.Option(metavar="NAME", help='Only bounds on one quantity, such as "excess risk".')
    ] = None,
    word: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Only those with these words in the name, description or source."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the bounds, with what each bounds and from which side."""

    entries = bounds.catalogue(family=family, quantity=quantity, word=word)
    rows = [(bound.name, bound.quantity, bound.side, bound.constants, bound.title) for bound in entries]
    data = [{"name": bound.name, "title": bound.title, **bound.labels} for bound in entries]
    emit(as_json, data, columns(("name", "quantity", "side", "constants", "title"), rows))


def show(
    name: Name,
    settings: Settings = None,
    latex: Annotated[bool, typer.Option("--latex", help="Print only the formula, as LaTeX.")] = False,
    bibtex: Annotated[bool, typer.Option("--bibtex", help="Print only the source, as BibTeX.")] = False,
    order: Annotated[
        str | None,
        typer.Option(metavar="KEYS", help="Print only the order in these keywords, such as n,H,rank."),
    ] = None,
    logs: LogsFlag = False,
    width: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="Break the LaTeX to fit, such as 5.5in or 8cm.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a bound's formula, keywords, assumptions and source.

    Example: tbounds show risk.offset_rank --order n,H,d,rank train_excess=0
    """
    from bounds.core.notation import KEYWORDS

    bound = bounds.get(name).given(**parse_keywords(settings))
    found = bound.order(*parse_names(order or ""), logs=logs) if logs or order is not None else None
    if bibtex and not bound.bibtex():
        raise bounds.InputError(f"{name} cites no paper: its origin is {bound.origin!r}")
    keywords = {key: KEYWORDS[key].meaning for key in bound.keywords}
    data: dict[str, Any] = {
        "name": name,
        "title": bound.title,
        "description": bound.description,
        **bound.labels,
        "keywords": keywords,
        "assumptions": [str(assumption) for assumption in bound.assumptions],
        "notes": [note.text for note in bound.notes],
        "source": None if bound.source is None else str(bound.source),
        "example": bound.example,
        "latex": bound.latex(width),
        "bibtex": bound.bibtex(),
    }
    if found is not None:
        data |= {"order": str(found), "order_latex": found.latex(), "order_expr": str(found.expr)}
    example = " ".join(f"{key}={value}" for key, value in bound.example.items())
    whole = [
        repr(bound),
        bound.description,
        columns(("keyword", "meaning"), keywords.items()),
        f"Try: tbounds eval {name} {example}",
    ]
    formula = data["latex"] if found is None else found.latex() if latex else str(found)
    asked = ((latex or width or found, formula), (bibtex, bound.bibtex()))
    only = [str(part) for wanted, part in asked if wanted]
    emit(as_json, data, "\n\n".join(filter(None, only or whole)))


def evaluate(name: Name, settings: Settings = None, as_json: JsonFlag = False) -> None:
    """Evaluate a bound. A list, such as n=1e4,1e6, gives one value for each entry.

    Example: tbounds eval approximation.pod_tail alpha=1 m_h=8 C=0.5
    """

    result = bounds.get(name)(**parse_keywords(settings))
    emit(as_json, result.to_dict(), repr(result))


def solve(
    name: Name,
    keyword: Annotated[str, typer.Option("--for", metavar="KEY", help="The keyword to solve for.")],
    target: Annotated[str, typer.Option(metavar="VALUE", help="The value that must not be exceeded.")],
    settings: Settings = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the least n, or the largest rank, that meets a target.

    Example: tbounds solve approximation.pod_tail --for m_h --target 0.01 alpha=1 C=0.5
    """

    values = parse_keywords(settings)
    for key, value in values.items():
        if isinstance(value, list):
            raise bounds.InputError(f"solve takes one value per keyword, but {key} has {len(value)}")
    bound = bounds.get(name)
    answer = bound.given(**values).solve(keyword, _number("--target", target))
    assert isinstance(answer, bounds.Solution)  # no argument is a list
    if keyword in values:
        print(f"tbounds: solving for {keyword}, so its given value is not used", file=sys.stderr)
    data = answer.to_dict()
    data = {keyword: data.pop("value"), **data}
    text = f"{keyword} = {answer}: the {answer.edge} {keyword} at which {name} is at most {target}"
    emit(as_json, data, f"{text}\n{answer.note or bound.status}")


def parse_keywords(settings: list[str] | None) -> dict[str, Any]:
    """Numbers, or lists of them, from KEY=VALUE arguments."""

    values: dict[str, Any] = {}
    for key, text in pairs(settings).items():
        if re.fullmatch(r"\d+,0\d+(,\d+)*|0,\d+", text):
            raise bounds.InputError(
                f"{key}={text} is ambiguous: write 1000 or 0.5, or a list as {key}=[{text}]"
            )
        numbers = [_number(key, item) for item in text.strip("[]").split(",")]
        values[key] = numbers if len(numbers) > 1 or text.startswith("[") else numbers[0]
    return values


def parse_names(text: str) -> list[str]:
    """Keywords from an option such as n,H,rank."""
    return text.replace(",", " ").split()


def _number(name: str, text: str) -> Decimal | Fraction:
    """Kept exact, since 1e400 is a fair sample size for a deep network."""

    try:
        return Fraction(text) if "/" in text else Decimal(text)
    except (InvalidOperation, ValueError, ZeroDivisionError):
        raise bounds.InputError(f"{name} must be a number, such as 0.5, 1e6 or 3/4, not {text!r}") from None
