"""Keeping text as text inside LaTeX."""

_IN_TEXT = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
}


def escape_latex(text: str) -> str:
    """``text`` on one line, with no character left that LaTeX would act on."""
    return " ".join(text.split()).translate(str.maketrans(_IN_TEXT))
