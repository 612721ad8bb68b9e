"""What holds for every built-in experiment, checked at its preset `tiny`."""

import functools
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import empirical
from empirical.experiments import dry_run
from empirical.experiments.runner.registry import all_experiments
from empirical.experiments.runner.running import DEMO_EXPERIMENTS

EXPERIMENTS = all_experiments()

SUMMARISE_AND_DRAW = """
import json, sys
from pathlib import Path
from empirical.experiments.runner.reporting import Analysis
from empirical.figures.page import Page
from empirical.store.folder import read_results
from empirical.store.plain import plain

analyses = {folder.name: Analysis.of(read_results(folder)) for folder in Path(sys.argv[1]).iterdir()}
for analysis in analyses.values():
    for plot in analysis.plots:
        analysis.draw(plot, Page())
assert "torch" not in sys.modules
print(json.dumps({name: plain(analysis.summary) for name, analysis in analyses.items()}))
"""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Each experiment's report, made once."""
    folder = tmp_path_factory.mktemp("tiny")
    return functools.cache(lambda name: empirical.run(name, preset="tiny", out=folder / name, jobs=1))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_it_trains_draws_and_resumes(tiny, name):
    done = tiny(name)
    folder = done.report.parent
    assert set(done.table["status"]) == {"ok"}
    assert done.figures and all(path.with_suffix(".pdf").exists() for path in done.figures.values())
    assert done.summary["findings"]
    assert all({"quantity", "predicted", "measured"} <= row.keys() for row in done.summary["findings"])
    assert dry_run(name, preset="tiny", out=folder)["to_do"] == 0
    pd.testing.assert_frame_equal(empirical.load(folder), done.table)


def test_each_is_redrawn_from_its_table_alone_without_torch(tiny, tmp_path):
    for name in EXPERIMENTS:
        shutil.copytree(tiny(name).report.parent, tmp_path / name, ignore=shutil.ignore_patterns("runs"))
    redrawn = subprocess.run(
        [sys.executable, "-c", SUMMARISE_AND_DRAW, tmp_path], capture_output=True, text=True
    )
    assert redrawn.returncode == 0, redrawn.stderr
    assert json.loads(redrawn.stdout) == {name: tiny(name).summary for name in EXPERIMENTS}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_preset_is_valid(name, tmp_path):
    presets = EXPERIMENTS[name].preset_names
    assert {"quick", "tiny", "demo", "paper"} <= set(presets)
    assert all(dry_run(name, preset=preset, out=tmp_path)["runs"] > 0 for preset in presets)


def test_the_demo_names_real_experiments_and_no_two_figures_share_a_name():
    assert set(DEMO_EXPERIMENTS) <= set(EXPERIMENTS)
    plots = [plot.name for experiment in EXPERIMENTS.values() for plot in experiment.plots]
    assert len(plots) == len(set(plots))
