"""Every code block of the README and the docs runs, top to bottom, in an empty folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from empirical.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"(<!-- (?P<excuse>not run|slow): .* -->\n+)?^ *```(?P<language>\w*).*\n(?P<code>(?s:.*?))^ *```$", re.M
)
DATA = {"", "text", "json", "toml", "csv"}  # files and output that are shown, and directives


def runnable(page, excuse=None):
    blocks = BLOCK.finditer(page.read_text(encoding="utf-8"))
    return [block for block in blocks if block["excuse"] == excuse and block["language"] not in DATA]


CASES = [
    pytest.param(page, excuse, marks=marks, id=f"{page.relative_to(ROOT)} {excuse or ''}".strip())
    for excuse, marks in [(None, ()), ("slow", pytest.mark.verify)]
    for page in PAGES
    if runnable(page, excuse)
]


@pytest.mark.parametrize(("page", "excuse"), CASES)
def test_the_page_runs(page, excuse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in runnable(page, excuse):
        assert block["language"] in ("python", "sh")
        if block["language"] == "python":
            exec(compile(block["code"], str(page), "exec"), names)
        else:
            _run_shell(block["code"])


def _run_shell(script):
    """Plain `tbounds` lines run in this process, which saves seconds of imports each."""
    lines = [line for line in script.replace("\\\n", " ").splitlines() if shlex.split(line, comments=True)]
    if all(line.startswith("tbounds ") and not set(line) & set("|>*$") for line in lines):
        for line in lines:
            assert main(shlex.split(line, comments=True)[1:]) == 0, line
    else:
        subprocess.run(
            ["bash", "-ec", f'tbounds() {{ "$0" -m empirical.cli "$@"; }}\n{script}', sys.executable],
            check=True,
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_its_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#|/)([\w./-]+\.\w+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
