"""Print each requirement of the package and of its tests, pinned to the lowest version that is declared."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
for requirement in [
    *project["dependencies"],
    *extras["cluster"],
    *extras["hf"],
    *extras["digits"],
    *extras["tensorboard"],
    *extras["test"],
]:
    if ">=" in requirement:
        print(requirement.split(",")[0].replace(">=", "=="))
