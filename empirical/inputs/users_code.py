"""Telling a user's own code from an installed library's."""

import sys
import sysconfig
from pathlib import Path


def is_users_own(module_name: str | None) -> bool:
    """Whether a module is a script, a notebook or a file of the user's, and not an installed library."""
    if module_name is None or module_name == "__main__" or module_name not in sys.modules:
        return True
    if module_name.partition(".")[0] in ("bounds", "empirical", *sys.stdlib_module_names):
        return False
    file = getattr(sys.modules[module_name], "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py") or not Path(file).is_absolute():
        return False
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not installed and not file.startswith(sysconfig.get_path("stdlib"))
