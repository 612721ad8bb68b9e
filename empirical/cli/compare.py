"""The command that sets several bounds side by side."""

from pathlib import Path
from typing import Annotated

import typer

import bounds
from empirical.cli.catalogue import LogsFlag, parse_keywords, parse_names
from empirical.cli.output import JsonFlag, check_suffix, emit


def compare(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME... KEY=VALUE...",
            help="Names from `tbounds list`, then the setting. One keyword may be a list.",
        ),
    ],
    over: Annotated[
        str | None, typer.Option(metavar="KEY", help="The keyword to compare over: the list, or else n.")
    ] = None,
    quantity: Annotated[
        str | None,
        typer.Option(metavar="NAME", help='Convert every bound to this, such as "train-test gap".'),
    ] = None,
    order: Annotated[
        str | None, typer.Option(metavar="KEYS", help="The variables of the orders, such as n,L,rank.")
    ] = None,
    logs: LogsFlag = False,
    latex: Annotated[bool, typer.Option("--latex", help="Print a booktabs table.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a Markdown table.")] = False,
    bibtex: Annotated[bool, typer.Option("--bibtex", help="Print the works that the table cites.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the bounds, as a .pdf, .svg or .png file.")
    ] = None,
    width: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="The figure's width, such as 3.25in or 8cm.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Set several bounds side by side, as a table or a figure.

    Example: tbounds compare risk.offset_finite published.li_excess_risk n=1e3,1e6 functions=100 offset=1
    """

    check_suffix("--plot", plot)
    if width is not None and plot is None:
        raise bounds.InputError("--width sizes the figure, so it needs --plot")
    names = [argument for argument in arguments if "=" not in argument]
    values = parse_keywords([argument for argument in arguments if "=" in argument])
    if taken := sorted(values.keys() & {"over", "quantity", "order", "logs"}):
        raise bounds.InputError(f"{taken[0]} is an option, not a keyword: write --{taken[0]}")
    variables = None if order is None else parse_names(order)
    comparison = bounds.compare(names, over=over, quantity=quantity, order=variables, logs=logs, **values)
    if plot is not None:
        from empirical.figures import style
        from empirical.figures.comparison import plot_comparison

        style.save_as(plot_comparison(comparison, width=width), plot)
    forms = ((latex, comparison.to_latex), (markdown, comparison.to_markdown), (bibtex, comparison.bibtex))
    text = "\n\n".join([form() for wanted, form in forms if wanted] or [repr(comparison)])
    emit(as_json, comparison.to_dicts() if as_json else None, text)
