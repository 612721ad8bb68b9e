"""The commands on experiments: run, demo and report."""

from __future__ import annotations

import io
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bounds import InputError
from empirical.cli.output import JsonFlag, columns, emit, pairs

if TYPE_CHECKING:
    from empirical.experiments import Report

_WIDTH_OF_A_LOG = 120

JobsOption = Annotated[
    int | None, typer.Option(metavar="K", help="Worker processes. By default one per core, or one on a GPU.")
]
DeviceOption = Annotated[str, typer.Option(help="Where to train: cpu, cuda or cuda:INDEX.")]


def run(
    experiment: Annotated[
        str | None,
        typer.Argument(metavar="EXPERIMENT|FILE.toml", help="A name from --list, or a file of settings."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The results folder. By default runs/NAME.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a setting; may be repeated. A list is m_h=2,4,8."
        ),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Settings to start from: demo, quick (the default) or paper."),
    ] = None,
    jobs: JobsOption = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on the Dask cluster at this address.")
    ] = None,
    device: DeviceOption = "cpu",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the runs still to do and estimate their time.")
    ] = False,
    show_list: Annotated[
        bool, typer.Option("--list", help="List the experiments, or the settings of the one named.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run an experiment, and write its table, figures and report. Running again does only what is missing."""
    from empirical.experiments.runner.request import make_request
    from empirical.experiments.runner.running import count_runs, run_request
    from empirical.sweeps.pools import Workers

    if show_list:
        return _list_settings(experiment, as_json) if experiment else _list_experiments(as_json)
    if experiment is None:
        raise InputError("name an experiment or a TOML file: `tbounds run --list` shows the experiments")
    request = make_request(experiment, out, preset, pairs(changes))
    workers = Workers(jobs, None, scheduler, device)
    if not dry_run:
        return print_report(run_request(request, workers), as_json)
    counts = count_runs(request, jobs)
    text = "{to_do} of {runs} runs to do; {stored} are stored in {out}".format(**counts)
    if counts["seconds"]:
        text += (
            f"\nRoughly {_duration(counts['seconds'])} with --jobs {counts['jobs']} "
            f"({_duration(counts['cpu_seconds'])} of processor time), "
            f"scaled from runs on {counts['timed_on']}"
        )
    return emit(as_json, counts, text)


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")] = Path("runs/demo"),
    jobs: JobsOption = None,
    device: DeviceOption = "cpu",
    as_json: JsonFlag = False,
) -> None:
    """Hold three small experiments against theory, in a report."""
    from empirical.experiments.runner.running import run_demo
    from empirical.sweeps.pools import Workers

    print_report(run_demo(out, Workers(jobs, device=device)), as_json)


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder of an experiment, a sweep or the demo.")
    ],
    width: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="The figures' width, such as 3.25in, 8.5cm or 397pt.")
    ] = None,
    font_size: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="The size of axis labels. With --width, 8 by default."),
    ] = None,
    file_format: Annotated[
        str, typer.Option("--format", metavar="pdf|svg|png", help="Written beside the report's PNG.")
    ] = "pdf",
    panels: Annotated[
        bool, typer.Option("--panels", help="Also write each panel alone, as NAME-1.pdf.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Redo a folder's summary, figures and report, without training."""
    from empirical import experiments

    done = experiments.report(folder, width=width, font_size=font_size, format=file_format, panels=panels)
    print_report(done, as_json, failures_are_errors=False)


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 90 else (1, "s")
    return f"{float(f'{seconds / size:.2g}'):,g} {unit}"


def print_report(done: Report, as_json: bool, *, failures_are_errors: bool = True) -> None:
    """The findings or, for the demo, a line for each experiment, and then the report's path."""
    findings = done.summary.get("findings", [])
    names = dict.fromkeys(row["experiment"] for row in findings if "experiment" in row)
    lines = [f"{name}: {done.summary[name].get('headline', 'see the report')}" for name in names]
    if findings and not names:
        lines = [_wrapped_table(findings), ""]
    statuses = done.table["status"].value_counts().to_dict()
    if statuses.keys() != {"ok"}:
        lines.append("Runs: " + ", ".join(f"{count} {status}" for status, count in statuses.items()))
    data = done.to_dict() | {"statuses": statuses}
    emit(as_json, data, "\n".join([*lines, f"Report: {done.report}"]))
    if failures_are_errors and "failed" in statuses:
        raise typer.Exit(1)


def _wrapped_table(rows: list[dict[str, Any]]) -> str:
    """A table that fits the terminal. Cells are printed as they are, never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from empirical.figures import report

    cells = report.Table.of(rows)
    header = [Column(Text(name), overflow="fold") for name in cells.header]
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in cells.rows:
        table.add_row(*(Text(report.cell_text(value)) for value in row))
    text = io.StringIO()
    width = shutil.get_terminal_size(fallback=(_WIDTH_OF_A_LOG, 0)).columns
    Console(file=text, width=width, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _list_experiments(as_json: bool) -> None:
    from empirical.experiments.runner.registry import all_experiments

    rows = [
        {"name": name, "question": experiment.question, "presets": experiment.preset_names}
        for name, experiment in all_experiments().items()
    ]
    table = _wrapped_table([{"experiment": row["name"], "question": row["question"]} for row in rows])
    emit(as_json, rows, f"{table}\n\n`tbounds run NAME --list` shows an experiment's settings.")


def _list_settings(name: str, as_json: bool) -> None:
    from empirical.experiments.runner.request import make_request
    from empirical.experiments.runner.settings import as_text

    experiment = make_request(name, None, None, {}).experiment
    presets = {preset: dict(experiment.make_settings(preset, {})) for preset in experiment.preset_names}
    (default_name, defaults), *others = presets.items()
    lines = [
        experiment.question,
        "",
        columns(["setting", default_name], [(k, as_text(v)) for k, v in defaults.items()]),
    ]
    for preset, values in others:
        differences = [f"{key}={as_text(value)}" for key, value in values.items() if value != defaults[key]]
        lines += ["", f"--preset {preset}: {' '.join(differences) or 'the same'}"]
    emit(
        as_json,
        {"name": experiment.name, "question": experiment.question, "presets": presets},
        "\n".join(lines),
    )
