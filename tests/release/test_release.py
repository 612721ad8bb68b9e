"""Programs written against a release keep working, and the results that it stored keep opening."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import bounds
import empirical
from empirical.experiments.runner.registry import get_experiment
from empirical.experiments.runner.reporting import Analysis, is_superseded
from empirical.figures.page import Page
from empirical.store.folder import read_manifest, read_results
from empirical.store.plain import plain
from empirical.sweeps.study import keyed
from tests.release import surface

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface_ee7b13b.json").read_bytes())
FOLDERS = sorted(HERE.glob("folders_*/*"))
"""What each release wrote for each experiment's preset `tiny`."""

ONLY_RETURNED = ("AlphaEstimate", "Audit", "Certificate", "Comparison", "Forecast", "Order")
"""Classes that no program builds itself. Their attributes are held, and not their constructors."""
NOW_CHOSEN = {
    "estimate_alpha": ["*, tokens=False", "*, classes=False", "*, m_h=...", "*, steps=1000", "*, rate=0.005"]
}
"""Defaults that are now None, and chosen from the data. The changelog has the upgrade steps."""


def breaks(released, present):
    """The released parameters that a call can no longer use, and the new ones that it would have to give."""
    by_place = [parameter for parameter in released if not parameter.startswith("*")]
    lost = [
        old
        for old in released
        if old not in present and not any(new.startswith(f"{old}=") for new in present)
    ]
    moved = [
        old for old, new in zip(by_place, present, strict=False) if old.split("=")[0] != new.split("=")[0]
    ]
    needed = [new for new in present if new not in released and "=" not in new and not new.startswith("**")]
    return lost + moved + needed


def test_the_comparison_sees_each_kind_of_break():
    released = ["a", "b=1", "*, c"]
    assert breaks(released, ["a", "b=1", "d=2", "*, c=0", "**more"]) == []
    assert breaks(released, ["a", "b=2", "*, c"]) == ["b=1"]
    assert breaks(released, ["a", "d=2", "b=1", "*, c"]) == ["b=1"]
    assert breaks(released, [*released, "*, d"]) == ["*, d"]


def test_every_name_is_called_as_it_was():
    present = surface.public_names()
    assert [name for name in RELEASED["names"] if name not in present] == []
    for name, released in RELEASED["names"].items():
        if not name.endswith(ONLY_RETURNED):
            assert breaks(released, present[name]) == NOW_CHOSEN.get(name.rpartition(".")[2], []), name


def test_every_flag_remains():
    present = surface.flags()
    assert all(set(flags) <= set(present[command]) for command, flags in RELEASED["flags"].items())


def test_every_entry_keeps_its_value():
    values = {name: float(bounds.get(name)(**at).log10) for name, (at, _) in RELEASED["values"].items()}
    assert values == pytest.approx({name: value for name, (_, value) in RELEASED["values"].items()}, abs=1e-7)


def json_keys(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in json_keys(item, path)}
    pairs = value.items() if isinstance(value, dict) else ()
    return {path, *(key for name, item in pairs for key in json_keys(item, f"{path}/{name}"))}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_a_stored_folder_loads_and_redraws_with_its_json_keys(folder, tmp_path):
    table = empirical.load(folder)
    assert table.shape == pd.read_csv(folder / "results.csv").shape
    if is_superseded(read_manifest(folder)):
        done = empirical.report(shutil.copytree(folder, tmp_path / "copy"))
        assert done.summary == json.loads((folder / "summary.json").read_bytes()) and done.report.exists()
        return
    analysis = Analysis.of(read_results(folder))
    assert json_keys(json.loads((folder / "summary.json").read_bytes())) <= json_keys(plain(analysis.summary))
    assert any([analysis.draw(plot, Page()) for plot in analysis.plots])  # noqa: C419 (draw them all)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_stored_runs_are_reused_exactly_when_the_version_is_the_same(folder):
    manifest, experiment = read_results(folder).manifest, get_experiment(folder.name)
    if is_superseded(manifest):
        assert manifest.version != str(experiment.version)
        return
    runs = experiment.runs(experiment.make_settings("tiny", manifest.settings))
    stored = json.loads((folder / "experiment.json").read_bytes())["keys"]
    same_version = manifest.version == str(experiment.version)
    assert (list(keyed(experiment.name, str(experiment.version), runs)) == stored) == same_version
