import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import sympy
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser

import bounds
from bounds.core.render.text import _IN_MATHS, escape_latex
from bounds.core.render.typesetting import typeset
from bounds.symbols import d, n
from tests.bounds.core.formulas import upper

needs_tex = pytest.mark.skipif(shutil.which("pdflatex") is None, reason="pdflatex is not installed")
TUTORIAL = Path(__file__).parents[4] / "docs/tutorials/one_page_paper.py"


def typeset_inches(latex):
    """The widest line of a broken formula, as matplotlib sets it in 10-point Computer Modern."""
    font, widths = FontProperties(size=10, math_fontfamily="cm"), []
    for line in latex.splitlines()[1:-1]:
        line = line.removeprefix("& ").removesuffix(r" \\")
        line = re.sub(r"\\Big[lr]", r"\\,", line)  # mathtext lacks these, which are a thin space wider
        line = re.sub(r"\\([lg]e)\b", r"\\\1q", line).replace(r"\limits", "")
        line = re.sub(r"\\(begin|end)\{cases\}|&|\\\\", " ", line)
        widths.append(
            MathTextParser("path").parse(f"${in_display_style(line)}$", dpi=720, prop=font).width / 720
        )
    return max(widths)


def in_display_style(line):
    """Mathtext sets every fraction small, and TeX only those inside another fraction or a script."""
    parts, small = [], [False]
    for token in re.findall(r"\\[a-zA-Z]+|\\.|.", line):
        if token == "{":
            small.append(small[-1] or parts[-1] in (r"\dfrac", "^", "_", "}"))
        elif token == "}":
            small.pop()
        parts.append(r"\dfrac" if token == r"\frac" and not small[-1] else token)
    return "".join(parts)


def test_names_are_upright_and_letters_are_not():
    shown = [typeset(sympy.Symbol(name)) for name in ("Rad", "p_max", "Lambda", "K_1", "B_QK", "50%")]
    assert shown == [r"\mathrm{Rad}", r"p_{\mathrm{max}}", r"\Lambda", "K_{1}", "B_{QK}", r"\text{50\%}"]


def test_a_product_with_the_entropy_does_not_read_as_its_argument():
    assert typeset(sympy.Symbol("Lambda") * (d + n)) == r"\Lambda \cdot \left(d + n\right)"


def test_what_fits_is_left_alone():
    short = bounds.approximation.pod_tail
    assert short.latex(width=5.5) == short.latex(width="14cm") == short.latex()


def test_a_broken_formula_keeps_every_term_and_sign():
    terms = [(-1) ** k * sympy.Symbol(f"x_{k}") for k in range(60)]
    broken = upper(sympy.sqrt(sum(terms)) / (n + d)).latex(width=3)
    signs = dict(re.findall(r"([-+(]) (x_\{\d+\})", broken.replace(r"\qquad", ""))[::-1])
    assert signs.keys() == {"(", "+", "-"} and broken.count(r"\\") >= 5
    assert {int(k) for k in re.findall(r"- x_\{(\d+)\}", broken)} == set(range(1, 60, 2))
    assert len(re.findall(r"x_\{\d+\}", broken)) == 60
    assert r"\Bigr)^{1/2}" in broken and r"\frac{1}{d + n}" in broken
    assert 0.8 * 3 < typeset_inches(broken) <= 3


@pytest.mark.parametrize(
    "name",
    ["risk.offset_rank", "risk.gap_rank", "covering.multi_layer_norm", "published.trauger_tewari_entropy"],
)
def test_catalogue_formulas_fit_a_column_when_they_are_typeset(name):
    assert typeset_inches(bounds.get(name).latex(width=3.25)) <= 3.25


@pytest.mark.parametrize("width", [0, -3, 397, "wide", "5 miles", float("nan"), [5]])
def test_a_width_that_is_no_page_is_refused(width):
    with pytest.raises(bounds.InputError, match="width must be"):
        bounds.approximation.pod_tail.latex(width=width)


def _compile(folder, *programs):
    for program in programs:
        options = ["-interaction=nonstopmode", "-halt-on-error"] if program == "pdflatex" else []
        run = subprocess.run([program, *options, "paper"], cwd=folder, capture_output=True, errors="replace")
        assert run.returncode == 0, run.stdout[-1500:]
    log = (folder / "paper.log").read_text(errors="replace")
    assert re.findall(r"Overfull.*", log) == []
    return log


def _write(folder, inches, blocks):
    (folder / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{amsmath,amssymb,booktabs}"
        rf"\usepackage[textwidth={inches}in,textheight=10in]{{geometry}}\begin{{document}}"
        + "\n\n".join(blocks)
        + r"\end{document}",
        encoding="utf-8",
    )


@needs_tex
@pytest.mark.verify
@pytest.mark.parametrize("inches", [5.5, 3.25])
def test_every_formula_fits(inches, tmp_path):
    entries = [entry for bound in bounds.catalogue() for entry in (bound, bound.given(**bound.example))]
    # A box of the natural width: a display would hide a small excess by squeezing its spaces.
    line = r"\noindent\verb|{}|\par\noindent\hbox to\linewidth{{\hbox{{$\displaystyle {}$}}\hfil}}"
    _write(tmp_path, inches, [line.format(bound.name[:40], bound.latex(width=inches)) for bound in entries])
    _compile(tmp_path, "pdflatex")


@needs_tex
@pytest.mark.verify
def test_every_entry_fits_a_table(tmp_path):
    hostile = r"50% of a_b & \input{/no/such/file} $x$ #1 ~ ^ <|> α≤2"
    tables = [bounds.compare(bound, **bound.example).to_latex() for bound in bounds.catalogue()]
    tables.append(bounds.compare({hostile: upper(d)}, d=1).to_latex())
    _write(tmp_path, 5.5, [*tables, escape_latex(" ".join(_IN_MATHS))])
    _compile(tmp_path, "pdflatex")


@needs_tex
@pytest.mark.verify
def test_the_tutorial_makes_one_page():
    code = [line for line in TUTORIAL.read_text(encoding="utf-8").split('"""', 2)[2].splitlines() if line]
    assert sum(not line.startswith("#") for line in code) < 30
    folder = runpy.run_path(str(TUTORIAL))["out"]
    log = _compile(folder, "pdflatex", "bibtex", "pdflatex", "pdflatex")
    shutil.rmtree(folder)
    assert "(1 page" in log and "undefined" not in log
