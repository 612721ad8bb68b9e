"""Experiments are found, not listed: `pod-rate` is the `EXPERIMENT` of the module `pod_rate`."""

import pkgutil
from importlib import import_module
from typing import Any

from bounds.core import InputError, unknown
from empirical.experiments.definition import Experiment

_PACKAGE = "empirical.experiments"


def all_experiments() -> dict[str, Experiment[Any]]:
    found = [experiment for module in _modules() if (experiment := _experiment_of(module))]
    return {experiment.name: experiment for experiment in sorted(found, key=lambda item: item.name)}


def get_experiment(name: str) -> Experiment[Any]:
    # Trying the likely module first saves importing all the others.
    module = name.replace("-", "_")
    if module in _modules() and (experiment := _experiment_of(module)) and experiment.name == name:
        return experiment
    experiments = all_experiments()
    if name not in experiments:
        raise InputError(unknown("experiment", name, experiments))
    return experiments[name]


def _modules() -> list[str]:
    listed = pkgutil.iter_modules(import_module(_PACKAGE).__path__)
    return [module.name for module in listed if not module.ispkg]


def _experiment_of(module: str) -> Experiment[Any] | None:
    return getattr(import_module(f"{_PACKAGE}.{module}"), "EXPERIMENT", None)
