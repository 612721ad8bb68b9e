"""Sympy expressions as LaTeX, in the package's notation."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from sympy.printing.latex import LatexPrinter

from bounds.core.evaluate import wide
from bounds.core.evaluate.wide import Wide
from bounds.core.notation import KEYWORDS
from bounds.core.render.text import escape_latex

_MOST_LISTED = 5


class _Printer(LatexPrinter):
    def _print_Symbol(self, symbol: sympy.Symbol, style: str = "plain") -> str:
        if symbol.name in KEYWORDS:
            return KEYWORDS[symbol.name].latex
        if not re.fullmatch(r"[A-Za-z0-9]+(_{1,2}[A-Za-z0-9]+)*", symbol.name):
            return as_text(symbol.name)
        # In italics, Rad would read as R·a·d.
        shown = str(super()._print_Symbol(symbol, style))
        return re.sub(r"(?<![\\A-Za-z])[A-Za-z]*[a-z][A-Za-z]*", _upright, shown)

    _print_Dummy = _print_Symbol


def _upright(word: re.Match[str]) -> str:
    return word[0] if len(word[0]) == 1 else rf"\mathrm{{{word[0]}}}"


def typeset(expr: Any, *, slashes: bool = False) -> str:
    """A sympy expression as LaTeX. ``slashes`` writes a ratio on one level, as an exponent needs."""
    above, below = expr.as_numer_denom() if slashes else (expr, sympy.S.One)
    if below != 1:
        top, bottom = typeset(above), typeset(below)
        return (f"({top})" if above.is_Add else top) + "/" + (bottom if below.is_Atom else f"({bottom})")
    shown = str(_Printer({"ln_notation": True}).doprint(expr))
    # The entropy is also written as a function, Λ(ε), so a product with it needs its dot.
    return shown.replace(r"\Lambda \left(", r"\Lambda \cdot \left(")


def as_text(words: str) -> str:
    """Words inside mathematics."""
    return rf"\text{{{escape_latex(words)}}}"


def shown_positions(count: int) -> Sequence[int | None]:
    """The entries of a list that are printed. None stands for those left out."""
    return range(count) if count <= _MOST_LISTED else (0, 1, None, count - 1)


def typeset_numbers(numbers: Wide, digits: int) -> list[str]:
    """The numbers at `shown_positions`, each with a power of ten where it needs one."""
    flat = numbers.rearranged(np.ravel)
    return [r"\ldots" if i is None else _number(flat[i], digits) for i in shown_positions(len(flat.value))]


def _number(number: Wide, digits: int) -> str:
    shown = re.sub(r"\^\((.*?)\)", r"^{\1}", wide.show(number, digits))
    shown = re.sub(r"e([+-]\d+)", lambda match: rf" \times 10^{{{int(match[1])}}}", shown)
    return shown.removeprefix(r"1 \times ")
