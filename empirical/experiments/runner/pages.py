"""What a report says, and in which order."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from empirical.experiments.runner.definition import Summary
from empirical.experiments.runner.registry import get_experiment
from empirical.experiments.runner.settings import as_text
from empirical.figures.report import Block, Caution, Code, Picture, Section, Table
from empirical.store.folder import Results

DEMO_TITLE = "Transformer learning theory against experiment"
DEMO_INTRODUCTION = (
    "Three small experiments, each of which trains models and holds them against theory. Every measured "
    "point comes from a run stored in the experiment's subfolder."
)
_FAILURES_SHOWN = 10


def results_page(results: Results, summary: Summary, pictures: list[Picture]) -> list[Block]:
    content = _sweep if results.manifest.kind == "sweep" else _experiment
    return [*content(results, summary, pictures), _provenance(results)]


def _experiment(results: Results, summary: Summary, pictures: list[Picture]) -> list[Block]:
    experiment = get_experiment(results.manifest.name)
    blocks: list[Block] = [experiment.question, *_cautions(results)]
    if results.manifest.version != str(experiment.version):
        blocks.append(
            Caution(
                f"These runs are from version {results.manifest.version} of the experiment, and were "
                f"analysed with version {experiment.version}. Run it again to bring them up to date."
            )
        )
    blocks += [f"In short: {summary['headline']}."] if "headline" in summary else []
    blocks += pictures
    if summary.get("findings"):
        blocks.append(Section("Findings", [Table.of(summary["findings"])]))
    details = _details({name: summary[name] for name in summary if name not in ("findings", "headline")})
    if details:
        blocks.append(Section("The rest of summary.json", details, folded=True))
    return blocks


def _sweep(results: Results, summary: Summary, pictures: list[Picture]) -> list[Block]:
    blocks: list[Block] = [f"A sweep of your own function, at version {results.manifest.version}."]
    blocks += [*_cautions(results), *pictures]
    if summary["means"]:
        caption = "Mean and standard deviation over the seeds whose status is ok, if each gave a number."
        blocks.append(Section("Results", [Table.of(summary["means"], caption)]))
    return blocks


def _cautions(results: Results) -> list[Block]:
    counts, planned = Counter(results.statuses), results.manifest.planned
    blocks: list[Block] = []
    if missing := planned - counts.total():
        blocks.append(Caution(f"{missing} of {planned} runs are missing. Run it again to finish them."))
    if counts["diverged"]:
        blocks.append(Caution(f"{counts['diverged']} of {planned} runs diverged."))
    if counts["failed"]:
        blocks.append(Caution(f"{counts['failed']} of {planned} runs failed, and are left out of all below."))
        causes = Counter(filter(None, results.columns["failure"])).most_common(_FAILURES_SHOWN)
        blocks.append(Table(["failure", "runs"], causes))
    return blocks


def _details(summary: Mapping[str, Any]) -> list[Block]:
    """Lists of rows as tables of their own, and everything else in one table."""
    tables = {name: value for name, value in summary.items() if _is_rows(value)}
    values = [(name, value) for name, value in summary.items() if name not in tables]
    blocks: list[Block] = [Table(["name", "value"], values)] if values else []
    return blocks + [Table.of(rows, caption=name) for name, rows in tables.items()]


def _is_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(row, Mapping) for row in value)


def _provenance(results: Results) -> Section:
    manifest = results.manifest
    packages = ", ".join(f"{name} {version}" for name, version in manifest.packages.items())
    settings = [(name, as_text(value).replace(",", ", ")) for name, value in manifest.settings.items()]
    blocks: list[Block] = [Code(manifest.command)] if manifest.command else []
    blocks += [
        f"{len(results.statuses)} runs trained in {manifest.wall_seconds:,.1f} s "
        f"({manifest.cpu_seconds:,.1f} s of processor time) on {manifest.hardware}, with {packages}.",
        Section("Settings", [Table(["setting", "value"], settings)], folded=True),
    ]
    return Section("How this was made", blocks)
