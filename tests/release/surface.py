"""What a program can rely on: public names with their parameters, bounds' keywords, and flags.

`python tests/release/surface.py > tests/release/surface_COMMIT.json` records a release.
"""

import inspect
import json
from importlib import import_module

import typer

import bounds
from empirical.cli import app

MODULES = [
    "bounds",
    "bounds.covering",
    "bounds.risk",
    "bounds.approximation",
    "bounds.separation",
    "bounds.published",
    "empirical",
    "empirical.fitting",
    "empirical.experiments",
    "empirical.estimation",
    "empirical.audits",
    "empirical.certificates",
]
"""Those of the API page."""
IMPORTS = {
    "bounds.core": ["keyword"],
    "bounds.symbols": ["H", "d", "eps", "m_h", "n", "sigma", "target_rank"],
    "empirical.experiments.runner.definition": ["Experiment", "Plot"],
    "empirical.experiments.runner.findings": ["finding", "slope"],
    "empirical.experiments.runner.settings": ["Count", "SeededSettings", "Several"],
    "empirical.figures.marks": ["finish", "measured"],
    "empirical.figures.style": ["new_figure"],
    "empirical.training": ["Adam", "cosine", "train"],
    "empirical.training.stacked": ["StackedMLP", "normal", "uniform"],
    "empirical.training.streams": ["stream"],
}
"""What the guides import besides."""


def public_names():
    """Each dotted name, with how it is called."""
    found = {}
    for module in [*MODULES, *IMPORTS]:
        loaded = import_module(module)
        for name in IMPORTS.get(module) or loaded.__all__:
            item = getattr(loaded, name)
            if not name.startswith("_"):
                found[f"{module}.{name}"] = parameters(item)
                found |= {f"{module}.{name}.{member}": parameters(value) for member, value in members(item)}
    return found


def members(item):
    bases = item.__mro__ if inspect.isclass(item) else []
    ours = [base for base in bases if base.__module__.startswith(("bounds", "empirical"))]
    names = {name for base in ours for name in (*vars(base), *vars(base).get("__annotations__", ()))}
    return [(name, getattr(item, name, None)) for name in sorted(names) if not name.startswith("_")]


def parameters(item):
    """A bound's keywords, or a signature without annotations. A default is shown only where it is plain."""
    if isinstance(item, bounds.Bound):
        return sorted(item.keywords)
    if not inspect.isfunction(item) and not (inspect.isclass(item) and inspect.isfunction(item.__init__)):
        return []
    marks = {
        "VAR_POSITIONAL": "*{}",
        "VAR_KEYWORD": "**{}",
        "KEYWORD_ONLY": "*, {}",
        "POSITIONAL_ONLY": "/{}",
    }
    shown = []
    for name, parameter in inspect.signature(item).parameters.items():
        default, text = parameter.default, marks.get(parameter.kind.name, "{}").format(name)
        plain = isinstance(default, str | int | float | None)
        shown.append(
            text if default is parameter.empty else f"{text}={default!r}" if plain else f"{text}=..."
        )
    return shown


def example_values():
    """Each catalogue entry's example setting, and the logarithm of its value there."""
    return {
        bound.name: [dict(bound.example), float(bound(**bound.example).log10)] for bound in bounds.catalogue()
    }


def flags():
    commands = typer.main.get_command(app).commands
    return {name: [flag for one in command.params for flag in one.opts] for name, command in commands.items()}


if __name__ == "__main__":
    parts = {"flags": flags(), "names": public_names(), "values": example_values()}
    rows = {
        part: ",\n".join(f" {json.dumps(name)}: {json.dumps(value)}" for name, value in found.items())
        for part, found in parts.items()
    }
    print("{" + ",\n".join(f'"{part}": {{\n{text}\n}}' for part, text in rows.items()) + "}")
