"""`tbounds demo`."""

from pathlib import Path
from typing import Annotated

import typer

from empirical.cli.output import JsonFlag
from empirical.cli.run import DeviceOption, JobsOption, plain_warnings, print_report


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")] = Path("runs/demo"),
    jobs: JobsOption = None,
    device: DeviceOption = "cpu",
    as_json: JsonFlag = False,
) -> None:
    """Hold three small experiments against theory, in a report."""
    from empirical.experiments.runner.running import run_demo
    from empirical.sweeps.pools import Workers

    with plain_warnings():
        print_report(run_demo(out, Workers(jobs, device=device)), as_json)
