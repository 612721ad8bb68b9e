"""Join several files into one table of runs, with the settings from the runs' names and settings files."""

import os
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.files import EVENT_FILE, SETTINGS_FILE, Logs
from empirical.store.readers.json_rows import read_settings
from empirical.store.readers.names import find_column, simplified
from empirical.store.readers.numbers import convert_numbers, expand_suffixes
from empirical.store.readers.trackers import RUN, SPLITS, is_step, run_column, step_columns

_TENSORBOARD_NAME = re.compile(r"(?:run[-_])?(?P<run>.+?)-tag-(?P<tag>.+)")
_VERSION = re.compile(r"version_[0-9]+")


def join_runs(logs: Logs, notes: list[str]) -> pd.DataFrame:
    """One table, with columns for the runs' names and for the settings that differ between them."""
    paths = [Path(os.path.abspath(path)) for path in logs]
    # TensorBoard takes all the event files of a folder for one run.
    places = [path.parent if EVENT_FILE.fullmatch(path.name) else path for path in paths]
    root = Path(os.path.commonpath([place.parent for place in places]))
    names = [re.sub(r"\.[A-Za-z]+(\.gz)?$", "", place.relative_to(root).as_posix()) for place in places]
    settings = [_settings_beside(path, root, notes) for path in paths]
    names = _resumed_as_one(logs, names, settings)

    spelling: dict[str, Hashable] = {}
    tables = []
    for table, name, own in zip(logs.values(), names, settings, strict=True):
        # Files saved at different times may spell one column in different ways.
        respelt = {column: spelling.setdefault(simplified(column), column) for column in table}
        # The copy keeps pandas from warning that a wide table is fragmented.
        table = table.rename(columns=respelt if len(set(respelt.values())) == len(respelt) else {}).copy()
        download = _TENSORBOARD_NAME.fullmatch(name)
        labels = download.groupdict() if download else {RUN: name}
        tables.append(table if RUN in table or "Run" in table else table.assign(**labels))
        if Path(name).name in SPLITS:  # as in Keras's folders train and validation
            own["split"] = Path(name).name

    added = convert_numbers(pd.DataFrame(settings, index=range(len(logs))), decimal=".")
    new = [name for name in added if simplified(name) not in spelling and not is_step(name)]
    added = added[[name for name in new if added[name].nunique() > 1]]
    added = added.loc[added.index.repeat([len(table) for table in tables])].reset_index(drop=True)
    return pd.concat([pd.concat(tables, ignore_index=True), added], axis=1)


def _settings_beside(log: Path, root: Path, notes: list[str]) -> dict[str, Any]:
    """The settings in files such as hparams.yaml, in the log's folder or above it and below ``root``."""
    settings: dict[str, Any] = {}
    for folder in log.parents[: len(log.parents) - len(root.parents) - 1]:
        for file in sorted([*folder.glob("*"), *folder.glob(".hydra/config.yaml")]):
            if SETTINGS_FILE.fullmatch(file.name):
                try:
                    settings = read_settings(file) | settings
                except InputError as error:
                    notes.append(f"left out a settings file: {error}")
    return settings


def _resumed_as_one(logs: Logs, names: list[str], settings: list[dict[str, Any]]) -> list[str]:
    """Give each resumed Lightning version the name of the version that it continues."""
    joined: list[str] = []
    latest: dict[tuple[str, str], tuple[str, pd.DataFrame]] = {}
    for table, name, own in zip(logs.values(), names, settings, strict=True):
        steps = table[step_columns(table)]
        # The checkpoint that it started from may be among its settings.
        key = _VERSION.sub("", name), repr({k: v for k, v in own.items() if not re.search("ckpt|resume", k)})
        if key in latest and len(steps.columns) and list(steps) == list(latest[key][1]):
            first_name, before = latest[key]
            if (steps.min() > (before.min() + before.max()) / 2).all():
                name = first_name
        latest[key] = name, steps
        joined.append(name)
    return joined


def _best_match(expression: re.Pattern[str], name: str) -> re.Match[str] | None:
    """The first match, but one inside a word only if there is no other: in seed1_d64, d is 64."""
    matches = expression.finditer(name)
    return min(matches, key=lambda match: f" {name}"[match.start() :][:2].isalpha(), default=None)


def add_settings_from_names(table: pd.DataFrame, pattern: str, x: str, notes: list[str]) -> pd.DataFrame:
    """A column for each group of ``pattern``, matched against the runs' names. A bare group is ``x``."""
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"the name pattern {pattern!r} is not a regular expression: {error}") from None
    groups = dict(expression.groupindex)
    bare = set(range(1, expression.groups + 1)) - set(groups.values())
    if len(bare) == 1 and x not in groups:
        groups[x] = bare.pop()
    if not groups:
        raise InputError(r"the name pattern needs one group around the size, as in 'w(\d+)', or named groups")
    column = run_column(table) or find_column(table, "name")
    if column is None:
        raise InputError("a name pattern needs runs' names: several files, a wide export, or a column 'run'")

    names = table[column].astype(str)
    matches = {name: _best_match(expression, name) for name in names.dropna().unique()}
    found = {name: [match[group] for group in groups.values()] for name, match in matches.items() if match}
    missed = [name for name in matches if name not in found]
    if not found:
        raise InputError(f"the name pattern {pattern!r} matches no run; one is named {names.iloc[0]!r}")
    if missed:
        notes.append(
            f"left out {len(missed)} run(s) whose name does not match the pattern, such as {missed[0]!r}"
        )
    settings = pd.DataFrame(list(found.values()), list(found), list(groups))
    settings = convert_numbers(settings.apply(expand_suffixes), decimal=".")
    table = (table if run_column(table) else table.assign(**{RUN: names}))[names.isin(list(found))]
    settings = settings.loc[names[table.index]].set_axis(table.index)
    shared = [name for name in groups if name in table]
    for name in shared:
        if (table[name].notna() & (table[name] != settings[name])).any():
            raise InputError(
                f"the name pattern would replace the column {name!r}: give its group another name"
            )
    return pd.concat([table.drop(columns=shared), settings], axis=1)
