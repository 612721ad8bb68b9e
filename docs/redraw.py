"""Draw the figures of the docs from the tables kept in docs/results, without training.

python docs/redraw.py                  redraw every figure
python docs/redraw.py NAME ...         redraw those of some experiments
python docs/redraw.py --keep RESULTS   keep a results folder's table in place of the experiment's, and draw it
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

from bounds.core import InputError, unknown
from empirical.experiments.runner.pace import PACES
from empirical.experiments.runner.registry import get_experiment
from empirical.experiments.runner.reporting import Analysis
from empirical.figures import style
from empirical.figures.page import Page
from empirical.store.atomic import write_json
from empirical.store.folder import MANIFEST, Results, read_manifest, read_results
from empirical.store.plain import plain

DOCS = Path(__file__).parent


@dataclass(frozen=True)
class Kept:
    """What the results page says of one kept folder."""

    name: str
    question: str
    command: str
    hardware: str
    wall_seconds: float
    cpu_seconds: float
    runs: int
    findings: list[dict]
    captions: dict[str, str]
    """By the name of the file in docs/figures, such as ``pod-rate.png``."""


def kept_results(docs=DOCS):
    """Every kept folder, summarised afresh from its table."""
    kept = []
    for name in _kept_names(docs):
        results = read_results(docs / "results" / name)
        analysis, manifest = Analysis.of(results), results.manifest
        kept.append(
            Kept(
                name=name,
                question=get_experiment(manifest.name).question,
                command=manifest.command,
                hardware=manifest.hardware,
                wall_seconds=manifest.wall_seconds,
                cpu_seconds=manifest.cpu_seconds,
                runs=len(results.statuses),
                findings=plain(analysis.summary.get("findings", [])),
                captions={
                    f"{plot.name}.png": plot.caption
                    for plot in analysis.plots
                    if (docs / "figures" / f"{plot.name}.png").exists()
                },
            )
        )
    return kept


def keep(folder, docs=DOCS):
    """Copy what a redraw needs from a finished experiment's folder. Returns the experiment's name."""
    results = read_results(folder)
    manifest = results.manifest
    if manifest.kind != "experiment":
        raise InputError(f"{folder} does not hold a built-in experiment")
    if len(results.statuses) < manifest.planned or "failed" in results.statuses:
        raise InputError(f"{folder} has missing or failed runs: run it again first")
    if manifest.version != str(get_experiment(manifest.name).version):
        raise InputError(f"{folder} is from another version of {manifest.name}: run it again first")
    Results(replace(manifest, keys=[]), results.columns).write(docs / "results" / manifest.name)
    return manifest.name


def redraw(name, docs=DOCS):
    """Draw one kept folder's figures. Returns their paths."""
    if name not in _kept_names(docs):
        raise InputError(unknown("kept folder", name, _kept_names(docs)))
    analysis = Analysis.of(read_results(docs / "results" / name))
    drawn = []
    for plot in analysis.plots:
        figure, path = analysis.draw(plot, Page()), docs / "figures" / f"{plot.name}.png"
        if figure is None:
            path.unlink(missing_ok=True)
        else:
            drawn += style.save(figure, path.with_suffix(""), formats=("png",))
    return drawn


def write_paces(docs=DOCS):
    """Each experiment's seconds per unit of cost, from which a dry run estimates its time."""
    paces = {}
    for name in _kept_names(docs):
        manifest = read_manifest(docs / "results" / name)
        experiment = get_experiment(manifest.name)
        runs = experiment.runs(experiment.make_settings("quick", manifest.settings))
        cost = sum(map(experiment.cost or (lambda run: 1), runs))
        pace = float(f"{manifest.cpu_seconds / cost:.3g}")
        paces[manifest.name] = {"seconds_per_cost": pace, "hardware": manifest.hardware}
    write_json(PACES, paces)


def _kept_names(docs):
    return sorted(path.parent.name for path in (docs / "results").glob(f"*/{MANIFEST}"))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--keep", type=Path, metavar="RESULTS")
    arguments = parser.parse_args()
    try:
        names = [keep(arguments.keep)] if arguments.keep else arguments.names or _kept_names(DOCS)
        for name in names:
            for path in redraw(name):
                print(path)
        if not arguments.names and not arguments.keep:
            write_paces()
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
