"""An order as an expression, as text and as LaTeX."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import sympy

from bounds.core.analyse.orders.growth import Growth, Sum
from bounds.core.analyse.orders.logarithms import inside
from bounds.core.analyse.orders.monomials import Atom, Exponent, Monomial
from bounds.core.notation import KEYWORDS
from bounds.core.render.typesetting import typeset

_LETTERS = {"upper": ("O", "Õ", "O"), "lower": ("Ω", "Ω̃", r"\Omega")}
_TWO_SIDED = ("Θ", "Θ̃", r"\Theta")
_LONGEST_ROOT = 24  # characters: a line cannot break under a root sign


class _Style(NamedTuple):
    is_latex: bool
    product: str
    brackets: str
    fraction: str
    root: str


_TEXT = _Style(False, "·", "({})", "{}/{}", "√({})")
_LATEX = _Style(True, " ", r"\left({}\right)", r"\frac{{{}}}{{{}}}", r"\sqrt{{{}}}")
_INLINE = _Style(True, r" \allowbreak ", "({})", r"{}/\allowbreak {}", "({})^{{1/2}}")


class _Factored(NamedTuple):
    """A sum as a paper writes it: common · Σ · Σ, under one square root if that clears every half."""

    common: Monomial
    sums: tuple[Sum, ...]
    is_root: bool
    floor: Sum
    """Terms that are added outside, because they share no variable with the rest."""

    @staticmethod
    def of(terms: Sum) -> _Factored:
        terms = tuple(sorted(terms, key=_term_place))
        sharing = [term for term in terms if any(term.keys() & other for other in terms if other != term)]
        main = sharing or terms[:1]
        floor = tuple(term for term in terms if term not in main)
        denominators = [getattr(power, "denominator", None) for term in main for power in term.values()]
        is_root = denominators.count(2) > 1 and set(denominators) <= {1, 2}
        main = [term**2 if is_root else term for term in main]
        common = _common(main)
        return _Factored(common, _as_product([term / common for term in main]), is_root, floor)

    def expr(self) -> sympy.Expr:
        body = sympy.Mul(as_expression(self.common), *(sum(map(as_expression, terms)) for terms in self.sums))
        return (sympy.sqrt(body) if self.is_root else body) + sympy.Add(*map(as_expression, self.floor))

    def shown(self, style: _Style) -> str:
        sums = [" + ".join(_fraction(term, style) for term in terms) for terms in self.sums]
        body = sums[0] if len(sums) == 1 and not self.common else _fraction(self.common, style, sums)
        is_short = style is _INLINE and len(self.shown(_TEXT)) <= _LONGEST_ROOT
        main = (_LATEX if is_short else style).root.format(body) if self.is_root else body
        return " + ".join([main, *(_fraction(term, style) for term in self.floor)])


def _common(terms: Sequence[Monomial]) -> Monomial:
    """The factors that all the terms have, to the same power."""
    return Monomial({atom: p for atom, p in terms[0].items() if all(term[atom] == p for term in terms)})


def _as_product(terms: list[Monomial]) -> tuple[Sum, ...]:
    """The sum as a product of two, if every logarithm in it multiplies the same sum."""
    groups = {_common(group): group for group in sympy.sift(terms, lambda term: term.logs).values()}
    rests = {frozenset(term / shared for term in group) for shared, group in groups.items()}
    sums = [*rests, groups] if len(rests) == 1 else [terms]
    return tuple(tuple(sorted(items, key=_term_place)) for items in sums if len(items) > 1)


def factored(growth: Growth) -> list[_Factored]:
    """The cases of which the growth is the least, in the order in which they are printed."""
    return sorted(map(_Factored.of, growth), key=lambda case: case.shown(_TEXT))


def shown(cases: list[_Factored], side: str, *, logs: bool) -> dict[str, str]:
    """The order as "text", as "latex", and as "inline" LaTeX."""
    plain, with_tilde, latex = _LETTERS.get(side, _TWO_SIDED)
    latex = latex if logs else r"\tilde" + " " * latex.isalpha() + latex
    forms = {"text": plain if logs else with_tilde, "latex": latex, "inline": latex}
    for name, style in zip(forms, (_TEXT, _LATEX, _INLINE), strict=True):
        body = ", ".join(case.shown(style) for case in cases)
        if len(cases) > 1:
            body = "\\" * style.is_latex + "min" + style.brackets.format(body)
        forms[name] += style.brackets.format(body)
    return forms


def as_expression(term: Monomial) -> sympy.Expr:
    def raised(atom: Atom, power: Exponent) -> sympy.Expr:
        base, inner = atom.args if atom.is_Pow else (atom, 1)
        if isinstance(base, sympy.log) and all(variable.name != "n" for variable, _ in inside(base)):
            base = sympy.log(sympy.E * base.args[0])  # so that ln(H) does not vanish at H = 1
        return base ** (inner * sympy.factor(power))

    return sympy.Mul(*(raised(atom, power) for atom, power in term.items()))


def _fraction(term: Monomial, style: _Style, sums: Sequence[str] = ()) -> str:
    atoms = sorted(term, key=_place)
    dividing = [atom for atom in atoms if isinstance(term[atom], Fraction) and term[atom] < 0]
    below = [_raised(atom, -term[atom], style) for atom in dividing]
    above = [_raised(atom, term[atom], style) for atom in atoms if atom not in (*dividing, *term.logs)]
    logs = [_raised(atom, term[atom], style) for atom in atoms if atom in term.logs and atom not in dividing]
    is_whole_top = style is _LATEX and below and len(sums) == 1 and not (above or logs)
    above += [*(sums if is_whole_top else map(style.brackets.format, sums)), *logs]
    top, bottom = style.product.join(above) or "1", style.product.join(below)
    if len(below) > 1 and style is not _LATEX:
        bottom = f"({bottom})"
    return style.fraction.format(top, bottom) if below else top


def _raised(atom: Atom, power: Exponent, style: _Style) -> str:
    base, inner = atom.args if atom.is_Pow else (atom, 1)
    power = inner * sympy.factor(power)
    is_simple = base.is_Atom and not (base.is_Rational and base.q != 1)
    shown = typeset(base) if style.is_latex else plain_text(base)
    if isinstance(base, sympy.log):
        one_level = _INLINE if style.is_latex else _TEXT
        argument = _fraction(Monomial(dict(inside(base))), one_level).replace(r"\allowbreak ", "")
        shown, is_simple = "\\" * style.is_latex + f"ln({argument})", True
    if style is _INLINE:
        shown = breakable(shown)
    shown = shown if is_simple else style.brackets.format(shown)
    if power == 1:
        return shown
    if style.is_latex:
        slashed = str(power) if power.is_Rational else typeset(power, slashes=True)
        return (f"{{{shown}}}" if "^" in shown and is_simple else shown) + f"^{{{slashed}}}"
    return f"{shown}^{power}" if power.is_Symbol or power.is_Integer else f"{shown}^({plain_text(power)})"


def breakable(latex: str) -> str:
    return latex.replace(r"\left(", "(").replace(r"\right)", ")")


def plain_text(expr: sympy.Basic) -> str:
    return "e" if expr is sympy.E else sympy.sstr(expr, full_prec=False).replace("**", "^").replace("*", "·")


def _place(atom: Atom) -> tuple[int, str]:
    """Depth, heads and dimension first, as papers write them."""
    leading = ["L", "H", "d", *KEYWORDS]
    last = len(leading) + isinstance(atom, sympy.log)
    return leading.index(str(atom)) if str(atom) in leading else last, str(atom)


def _term_place(term: Monomial) -> tuple[int, list[tuple[tuple[int, str], str]]]:
    return -len(term), sorted((_place(atom), str(power)) for atom, power in term.items())
