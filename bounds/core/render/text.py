"""Text and HTML tables, and the escaping of users' text for LaTeX and Markdown."""

import html
import re
from collections.abc import Iterable

Cells = Iterable[object]

_IN_TEXT = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
# What pdflatex cannot set as text, by the command that sets it as mathematics.
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau "
    "upsilon varphi chi psi omega"
)
_SIGNS = (
    "ΓGamma ΔDelta ΘTheta ΛLambda ΠPi ΣSigma ΦPhi ΨPsi ΩOmega ≤le ≥ge ≠ne ≈approx ≍asymp ≲lesssim ≳gtrsim "
    "≪ll ≫gg ·cdot ×times ±pm √surd ∞infty ∈in →to ℓell ‖Vert ∇nabla ⟨langle ⟩rangle ∫smallint "
    "⌈lceil ⌉rceil ⌊lfloor ⌋rfloor ΞXi ∑Sigma ∂partial ⊂subset ⊆subseteq ∪cup ∩cap ∀forall ∃exists ∝propto "
    "∼sim ≡equiv ↦mapsto ⇒Rightarrow ∘circ ⊗otimes ⊤top ϵepsilon ℝmathbb{R} ℕmathbb{N}"
)
_IN_MATHS = (
    {chr(ord("α") + i): "\\" + name for i, name in enumerate(_GREEK.split()) if name != "-"}
    | {sign[0]: "\\" + sign[1:] for sign in _SIGNS.split()}
    | {chr(ord("₀") + digit): f"_{digit}" for digit in range(10)}
    | {raised: f"^{plain}" for raised, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀⁿ", "0123456789-Tn", strict=True)}
    | {"−": "-", "′": "'"}
)
_ESCAPES = str.maketrans(_IN_TEXT | {sign: f"${maths}$" for sign, maths in _IN_MATHS.items()})


def escape_latex(text: str) -> str:
    """``text`` on one line, with no character left that LaTeX would act on, and Greek as mathematics."""
    escaped = " ".join(text.split()).translate(_ESCAPES)
    return re.sub(r"(?<!\\)\$\$", "{}", escaped)


def escape_markdown(text: str) -> str:
    """``text`` on one line, with no character left that Markdown would act on, in a table or outside."""
    return re.sub(r"([\\`*_<>\[\]$&|~])", r"\\\1", " ".join(text.split()))


def text_table(rows: Iterable[Cells], header: Cells) -> str:
    """Aligned columns, for a terminal."""
    lines = [list(map(str, cells)) for cells in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def html_table(rows: Iterable[Cells], header: Cells | None = None, caption: str = "") -> str:
    """A table for a notebook's ``_repr_html_``. Every cell is escaped, and MathJax leaves it alone."""

    def line(tag: str, cells: Cells) -> str:
        cell = f'<{tag} style="text-align: left">{{}}</{tag}>'
        return "<tr>" + "".join(cell.format(html.escape(str(text))) for text in cells) + "</tr>"

    top = f"<caption>{html.escape(caption)}</caption>" if caption else ""
    top += "" if header is None else line("th", header)
    body = "".join(line("td", row) for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{top}{body}</table>'
