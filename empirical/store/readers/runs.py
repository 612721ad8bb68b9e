"""Join several files into one table of runs, with the settings from the runs' names and settings files."""

import os
import re
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bounds.core.errors import InputError
from empirical.store.readers.files import EVENT_FILE, SETTINGS_FILE, Log
from empirical.store.readers.json_rows import read_settings
from empirical.store.readers.names import find_column, require_column, simplified
from empirical.store.readers.numbers import convert_numbers, expand_suffixes
from empirical.store.readers.trackers import RUN, SPLITS, is_step, run_column, step_columns

_TENSORBOARD_NAME = re.compile(r"(?:run[-_])?(?P<run>.+?)-tag-(?P<tag>.+)")
_VERSION = re.compile(r"version_[0-9]+")


def join_runs(logs: list[Log], y: str | None, notes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One table with a column of the runs' names, and which of its cells were written."""
    logs = [replace(log, path=Path(os.path.abspath(log.path))) for log in logs]
    if len({log.path for log in logs}) < len(logs):
        raise InputError("a file is given twice, which would count its rows twice")
    # TensorBoard takes all the event files of a folder for one run.
    places = [log.path.parent if EVENT_FILE.fullmatch(log.path.name) else log.path for log in logs]
    root = Path(os.path.commonpath([place.parent for place in places]))
    names = [place.relative_to(root).as_posix() for place in places]
    names = [re.sub(r"\.[A-Za-z]+(\.gz)?$", "", name) for name in names]
    logs, names = _of_one_tag(logs, names, y)
    settings = [_settings_beside(log.path, root, notes) for log in logs]
    names = _resumed_as_one(logs, names, settings)

    spelling: dict[str, Hashable] = {}
    tables, masks = [], []
    for log, name in zip(logs, names, strict=True):
        # Files saved at different times may spell one column in different ways.
        respelt = {column: spelling.setdefault(simplified(column), column) for column in log.table}
        respelt = respelt if len(set(respelt.values())) == len(respelt) else {}
        table = log.table.rename(columns=respelt).copy()  # pandas warns on adding to many loose columns
        tables.append(table if RUN in table or "Run" in table else table.assign(**{RUN: name}))
        masks.append(log.written.rename(columns=respelt))

    added = convert_numbers(pd.DataFrame(settings, index=range(len(logs))), decimal=".")
    # As in Keras's folders train and validation, or a run's train.csv and val.csv.
    added["split"] = [last if last in SPLITS else None for last in (Path(name).name for name in names)]
    new = [name for name in added if simplified(name) not in spelling and not is_step(name)]
    added = added[[name for name in new if added[name].nunique() > 1]]
    added = added.loc[added.index.repeat([len(table) for table in tables])].reset_index(drop=True)
    table = pd.concat([pd.concat(tables, ignore_index=True), added], axis=1)
    return table, pd.concat(masks, ignore_index=True).isin([True])


def _of_one_tag(logs: list[Log], names: list[str], y: str | None) -> tuple[list[Log], list[str]]:
    """Of TensorBoard's downloads ``run-NAME-tag-TAG``, those of one metric, and their runs' names."""
    matches = [match for match in map(_TENSORBOARD_NAME.fullmatch, names) if match]
    if len(matches) < len(logs):
        return logs, names
    tags = sorted({match["tag"] for match in matches})
    # TensorBoard writes the tag train/loss as train_loss in a file's name.
    tag = None if y is None else find_column(tags, y.replace("/", "_"))
    if tag is None and len(tags) > 1:
        raise InputError(f"the files hold several metrics: choose y from {', '.join(map(repr, tags[:20]))}")
    if tag is None:
        return logs, [match["run"] for match in matches]
    chosen = []
    for log, match in zip(logs, matches, strict=True):
        if match["tag"] == tag:
            value = {require_column(log.table, "Value"): y}
            table, written = log.table.rename(columns=value), log.written.rename(columns=value)
            chosen.append(replace(log, table=table, written=written))
    return chosen, [match["run"] for match in matches if match["tag"] == tag]


def _settings_beside(log: Path, root: Path, notes: list[str]) -> dict[str, Any]:
    """From files such as hparams.yaml, in the log's folder or above it and below ``root``."""
    settings: dict[str, Any] = {}
    for folder in log.parents[: len(log.parents) - len(root.parents) - 1]:
        for file in sorted([*folder.glob("*"), *folder.glob(".hydra/config.yaml")]):
            if SETTINGS_FILE.fullmatch(file.name):
                try:
                    settings = read_settings(file) | settings
                except InputError as error:
                    notes.append(f"left out a settings file: {error}")
    return settings


def _resumed_as_one(logs: list[Log], names: list[str], settings: list[dict[str, Any]]) -> list[str]:
    """Lightning logs a resumed run as a new version. It takes the name of the version that it continues."""
    joined: list[str] = []
    latest: dict[tuple[str, str], tuple[str, pd.DataFrame]] = {}
    for log, name, own in zip(logs, names, settings, strict=True):
        steps = log.table[step_columns(log.table)]
        # The checkpoint that it started from may be among its settings.
        key = _VERSION.sub("", name), repr({k: v for k, v in own.items() if not re.search("ckpt|resume", k)})
        if key in latest and len(steps.columns) and list(steps) == list(latest[key][1]):
            first_name, before = latest[key]
            if (steps.min() > (before.min() + before.max()) / 2).all():
                name = first_name
        latest[key] = name, steps
        joined.append(name)
    return joined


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
    matches = {name: expression.search(name) for name in names.dropna().unique()}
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
    table = table[names.isin(list(found))]
    settings = settings.loc[names[table.index]].set_axis(table.index)
    shared = [name for name in groups if name in table]
    for name in shared:
        if (table[name].notna() & (table[name] != settings[name])).any():
            raise InputError(
                f"the name pattern would replace the column {name!r}: give its group another name"
            )
    return pd.concat([table.drop(columns=shared), settings], axis=1)
