"""A Sphinx extension for what only the built site has: the API pages and the bibliography.

It also fails the build on a public name without an example, or a function without Args and Returns.
"""

import inspect
import re
from importlib import import_module
from pathlib import Path

from sphinx.util import logging

from bounds import Bound, Source
from bounds.core import sources

PUBLIC_MODULES = [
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
_SECTIONS = ("Args:", "Returns:")
GENERATED = Path(__file__).parent / "generated"

logger = logging.getLogger(__name__)


def write_pages(app, config):
    GENERATED.mkdir(exist_ok=True)
    works = [work for work in vars(sources).values() if isinstance(work, Source)]
    pages = {
        "api.rst": _api(),
        "references.bib": "\n\n".join(work.bibtex() for work in works),
        "references.rst": "References\n==========\n\n.. bibliography::\n   :all:\n",
    }
    for name, text in pages.items():
        (GENERATED / name).write_text(text, encoding="utf-8")


def _api():
    lines = ["Python API", "==========", ""]
    lines += ["These names are stable. The bounds themselves are in the :doc:`/reference/catalogue`.", ""]
    shown = set()
    for module_name in PUBLIC_MODULES:
        module = import_module(module_name)
        lines += [module_name, "-" * len(module_name), "", f".. automodule:: {module_name}", ""]
        for name in module.__all__:
            item = getattr(module, name)
            if inspect.ismodule(item) or isinstance(item, Bound) or id(item) in shown:
                continue
            shown.add(id(item))
            _check(f"{module_name}.{name}", item)
            kind = "class" if inspect.isclass(item) else "function" if callable(item) else "data"
            lines.append(f".. auto{kind}:: {module_name}.{name}")
            if kind == "class":
                lines += ["   :members:"] + (
                    ["   :special-members: __call__", "   :inherited-members:"] if item is Bound else []
                )
            lines.append("")
    return "\n".join(lines)


def _check(name, item):
    if ">>>" not in (item.__doc__ or ""):
        logger.warning("the public name %s needs a docstring with an example", name)
    if inspect.isfunction(item) and (missing := [part for part in _SECTIONS if part not in item.__doc__]):
        logger.warning("the docstring of %s lacks %s", name, " and ".join(missing))
    for member, value in vars(item).items() if inspect.isclass(item) else ():
        is_code = inspect.isfunction(value) or isinstance(value, property)
        if is_code and not member.startswith("_") and not inspect.getdoc(getattr(item, member)):
            logger.warning("the public name %s.%s needs a docstring", name, member)


def link_tutorials(app, docname, source):
    """In the repository a link goes to a tutorial's script, and on the site to its page."""
    if not docname.startswith("generated/"):
        source[0] = re.sub(
            r"\]\((?:\.\./)*tutorials/(\w+)\.py\)", r"](/generated/tutorials/\1.rst)", source[0]
        )


def setup(app):
    app.connect("config-inited", write_pages)
    app.connect("source-read", link_tutorials)
    return {"parallel_read_safe": True}
