"""`tbounds report`."""

from pathlib import Path
from typing import Annotated

import typer

from empirical.cli.output import JsonFlag
from empirical.cli.run import plain_warnings, print_report


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder of an experiment, a sweep or the demo.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Redo a folder's summary, figures and report, without training."""
    from empirical import experiments

    with plain_warnings():
        print_report(experiments.report(folder), as_json, failures_are_errors=False)
