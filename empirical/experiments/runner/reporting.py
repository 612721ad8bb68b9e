"""From a results folder to its summary, figures and report. Nothing here trains, or imports torch."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bounds.core import InputError, unknown
from bounds.core.render.text import html_table
from empirical.experiments.runner.definition import DEFAULT_PRESET, Plot, Summary
from empirical.experiments.runner.registry import get_experiment
from empirical.store.atomic import write_json
from empirical.store.folder import Manifest, Results, read_manifest, read_results
from empirical.store.plain import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from empirical.figures.page import Page
    from empirical.figures.report import Block

SUMMARY = "summary.json"
PAGE = "report.html"
_OVERVIEW_CAPTION = "Points are means over the seeds that gave a number. Bars show their range."


@dataclass(frozen=True, eq=False)
class Report:
    """What :func:`empirical.run` and :func:`empirical.report` return.

    >>> import empirical, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = empirical.sweep(lambda n, seed: 1 / n, grid={"n": [2, 4]}, out=folder, jobs=1)
    ...     done = empirical.report(folder)
    >>> len(done.table), done.summary["runs"], done.figures["overview"].name
    (2, {'ok': 2}, 'overview.png')
    """

    table: DataFrame = field(repr=False)
    """One row per run, as in `results.csv`."""
    summary: Summary = field(repr=False)
    """The content of `summary.json`."""
    report: Path
    """The path of `report.html`."""
    figures: dict[str, Path]
    """The PNG file of each figure, by name. A PDF, or the format asked for, lies beside it."""

    def to_dict(self) -> dict[str, Any]:
        """The summary, with the paths of the report and the figures, as JSON values."""
        return plain({**self.summary, "report": self.report, "figures": self.figures})

    def plot(self, figure: str | None = None) -> Figure:
        """One of the figures, by default the first, drawn again. See :func:`empirical.draw`."""
        return draw(self.report.parent, figure)

    def _repr_html_(self) -> str:
        from empirical.figures.report import cell_text

        columns = ("quantity", "predicted", "measured")
        rows = [[cell_text(row[name]) for name in columns] for row in self.summary.get("findings", [])]
        return html_table(rows, columns if rows else None, f"{len(self.table)} runs: {self.report}")


@dataclass(frozen=True)
class Analysis:
    """The results of an experiment or a sweep, summarised and ready to draw."""

    table: DataFrame
    settings: Any
    summary: Summary
    plots: Sequence[Plot[Any]]

    @classmethod
    def of(cls, results: Results) -> Analysis:
        if results.manifest.kind == "sweep":
            from empirical.figures import overview

            grid = results.manifest.settings
            plot: Plot[Any] = Plot(
                "overview", _OVERVIEW_CAPTION, lambda table, *_: overview.draw(table, grid)
            )
            return cls(results.table, grid, overview.summarise(results.table, grid), [plot])
        experiment = get_experiment(results.manifest.name)
        if is_superseded(results.manifest):
            raise InputError(
                f"{_superseded(results.manifest)}: its figures stand, and empirical.load reads it"
            )
        settings = experiment.make_settings(DEFAULT_PRESET, results.manifest.settings)
        table = results.without_failures()
        if table.empty:
            raise InputError(
                f"every run of {experiment.name} failed, the first with {results.columns['failure'][0]}"
            )
        return cls(table, settings, experiment.summarise(table.copy(), settings), experiment.plots)

    def draw(self, plot: Plot[Any], page: Page, panel: int | None = None) -> Figure | None:
        rows = self.table.copy()
        for column, value in plot.where.items():
            rows = rows[rows[column] == value]
        with page.fonts():
            figure = plot.draw(rows, self.settings, self.summary) if len(rows) else None
            return figure and page.arrange(figure, panel)


@dataclass(frozen=True)
class Printing:
    """How a report's figures are written. The report itself always takes a PNG."""

    page: Page
    file_format: str = "pdf"
    panels: bool = False


def report(
    folder: str | os.PathLike[str],
    *,
    width: float | str | None = None,
    font_size: float | None = None,
    format: str = "pdf",
    panels: bool = False,
) -> Report:
    """Write a results folder's summary, figures and `report.html` again, without training.

    Args:
        folder: That of an experiment, the demo or a sweep. Its `results.csv` and `experiment.json` suffice.
        width: The figures' width, as in :func:`empirical.draw`.
        font_size: The size of their axis labels, in points.
        format: "pdf", "svg" or "png". A PNG is written in any case.
        panels: Whether to write each panel alone as well, as `NAME-1.pdf` and so on.

    Returns:
        The table, the summary and the paths of what was written.

    >>> import empirical, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = empirical.sweep(lambda n, seed: {"loss": 1 / n}, grid={"n": [2]}, out=folder, jobs=1)
    ...     empirical.report(folder).report.is_file()
    True
    """
    from empirical.figures.page import Page
    from empirical.figures.style import FORMATS

    if format not in FORMATS:
        raise InputError(unknown("format", format, FORMATS))
    printing, path = Printing(Page.of(width, font_size), format, panels), Path(folder).expanduser()
    manifest = read_manifest(path)
    if manifest.kind == "demo":
        return report_demo([_refreshed(part) for part in _parts_of_demo(path)], path, printing)
    if is_superseded(manifest):
        return _as_it_stands(read_results(path), path)
    return report_results(_refreshed(path), path, printing)


def draw(
    folder: str | os.PathLike[str],
    figure: str | None = None,
    *,
    panel: int | None = None,
    width: float | str | None = None,
    font_size: float | None = None,
) -> Figure:
    """Draw a figure of a results folder, or one of its panels, at the size of your page. Nothing is trained.

    Panels are re-flowed and their text wrapped to fit. Sizes that you do not give follow rcParams, so
    tueplots and style sheets work. Nothing is written.

    Args:
        folder: The results folder of an experiment, the demo or your own sweep.
        figure: The figure's name, as its files are named in the folder. The default is the first.
        panel: Draw only this panel, counting from 1 along the rows.
        width: In inches, or text with a unit: "3.25in", "8.5cm", "397pt".
        font_size: The size of the axis labels, in points. With a width the default is 8.

    Returns:
        A matplotlib Figure, whose ``savefig`` embeds real fonts.

    >>> import empirical, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = empirical.sweep(lambda n, seed: {"loss": 1 / n}, grid={"n": [2, 4]}, out=folder, jobs=1)
    ...     print(empirical.draw(folder, width="3.25in").get_figwidth())
    3.25
    """
    from empirical.figures.page import Page

    page, path = Page.of(width, font_size), Path(folder).expanduser()
    names: list[str] = []
    for part in _parts_of_demo(path) if read_manifest(path).kind == "demo" else [path]:
        analysis = Analysis.of(read_results(part))
        for plot in analysis.plots:
            names.append(plot.name)
            drawn = analysis.draw(plot, page, panel) if figure in (None, plot.name) else None
            if drawn:
                return drawn
    if figure is None or figure in names:
        raise InputError(f"the runs in {path} leave nothing to draw" + f" in {figure}" * (figure is not None))
    raise InputError(unknown("figure", figure, names))


def report_results(results: Results, folder: Path, printing: Printing | None = None) -> Report:
    return _publish(results, folder, printing)[0]


def report_demo(parts: Sequence[Results], folder: Path, printing: Printing | None = None) -> Report:
    import pandas as pd

    from empirical.experiments.runner.pages import DEMO_INTRODUCTION, DEMO_TITLE
    from empirical.figures.report import Section, write_report

    sections, reports = [], {}
    for results in parts:
        name = results.manifest.name
        reports[name], blocks = _publish(results, folder / name, printing)
        sections.append(Section(name, blocks))
    summary: Summary = {name: part.summary for name, part in reports.items()}
    summary["findings"] = [
        {"experiment": name, **row}
        for name, part in reports.items()
        for row in part.summary.get("findings", [])
    ]
    write_json(folder / SUMMARY, summary)
    tables = pd.concat({name: part.table for name, part in reports.items()}, names=["experiment"])
    return Report(
        tables.reset_index("experiment").reset_index(drop=True),
        summary,
        write_report(folder / PAGE, title=DEMO_TITLE, blocks=[DEMO_INTRODUCTION, *sections]),
        {name: path for part in reports.values() for name, path in part.figures.items()},
    )


def is_superseded(manifest: Manifest) -> bool:
    """Whether the folder's version of an experiment measured something that today's does not."""
    is_built_in = manifest.kind == "experiment" and manifest.version.isdecimal()
    return is_built_in and int(manifest.version) < get_experiment(manifest.name).redraws_from


def _superseded(manifest: Manifest) -> str:
    return f"Version {manifest.version} of {manifest.name} measured other things, and cannot be drawn again"


def _as_it_stands(results: Results, folder: Path) -> Report:
    """What the folder holds, with nothing overwritten. A missing page is written from the table."""
    from empirical.figures.report import Caution, Table, write_report

    if not (folder / PAGE).exists():
        blocks: list[Block] = [
            Caution(_superseded(results.manifest)),
            Table.of(results.table.to_dict("records")),
        ]
        write_report(folder / PAGE, title=results.manifest.name, blocks=blocks)
    summary = json.loads((folder / SUMMARY).read_bytes()) if (folder / SUMMARY).exists() else {}
    figures = {path.stem: path for path in sorted(folder.glob("*.png"))}
    return Report(results.table, summary, folder / PAGE, figures)


def _refreshed(folder: Path) -> Results:
    results = read_results(folder)
    if results.from_records:
        results.write(folder)
    return results


def _parts_of_demo(folder: Path) -> list[Path]:
    names = read_manifest(folder).settings.get("experiments", [])
    return [folder / get_experiment(str(name)).name for name in names]


def _publish(results: Results, folder: Path, printing: Printing | None) -> tuple[Report, list[Block]]:
    # Workers import this module with their experiment, and should not wait for the drawing code.
    from empirical.experiments.runner.pages import results_page
    from empirical.figures.page import Page
    from empirical.figures.report import Picture, write_report

    analysis, printing = Analysis.of(results), printing or Printing(Page.of())
    drawn = [plot for plot in analysis.plots if _save(analysis, plot, folder, printing)]
    figures = {plot.name: folder / f"{plot.name}.png" for plot in drawn}
    blocks = results_page(
        results, analysis.summary, [Picture(figures[plot.name], plot.caption) for plot in drawn]
    )
    write_json(folder / SUMMARY, analysis.summary)
    page = write_report(folder / PAGE, title=results.manifest.name, blocks=blocks)
    return Report(results.table, plain(analysis.summary), page, figures), blocks


def _save(analysis: Analysis, plot: Plot[Any], folder: Path, printing: Printing) -> bool:
    """Whether there was anything to draw."""
    from empirical.figures import style
    from empirical.figures.page import panels_of

    figure, stem = analysis.draw(plot, printing.page), folder / plot.name
    if figure is None:
        for suffix in style.FORMATS:  # left by other settings, and no longer true of this folder
            Path(f"{stem}.{suffix}").unlink(missing_ok=True)
        return False
    style.save(figure, stem, tuple({"png", printing.file_format}))
    for panel in range(1, len(panels_of(figure)) + 1) if printing.panels else ():
        if alone := analysis.draw(plot, printing.page, panel):
            style.save(alone, f"{stem}-{panel}", (printing.file_format,))
    return True
