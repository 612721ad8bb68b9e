"""An order as an expression, as text and as LaTeX."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction

import sympy

from bounds.core.analyse.orders.growth import UNIT, Atom, Exponent, Growth, Monomial, Sum, times
from bounds.core.notation import KEYWORDS
from bounds.core.render.typesetting import typeset

_SYMBOLS = {"upper": ("Õ", r"\tilde O"), "lower": ("Ω̃", r"\tilde\Omega")}
_TWO_SIDED = ("Θ̃", r"\tilde\Theta")
_LONGEST_ROOT = 24  # characters: a line cannot break under a root sign


@dataclass(frozen=True, repr=False)
class Order:
    """How a bound grows in several keywords, up to constants and logarithms. `Bound.order` returns one.

    Example:
        >>> import bounds
        >>> order = bounds.risk.offset_norm.order("n", "H", "B_11", train_excess=0)
        >>> order
        Õ(H·B_11^(2/3)/n^(1/3))
        >>> order.expr
        B_11**(2/3)*H/n**(1/3)
    """

    expr: sympy.Expr
    """The order as a sympy expression."""
    variables: tuple[str, ...]
    """The keywords that vary."""
    conditions: tuple[sympy.Basic, ...]
    """What it supposes of keywords without a value, such as a layer's Lipschitz constant being above 1."""
    _text: str = field(compare=False)
    _latex: str = field(compare=False)
    _inline: str = field(compare=False)

    @staticmethod
    def _of(
        growth: Growth, variables: tuple[str, ...], side: str, conditions: Iterable[sympy.Basic]
    ) -> Order:
        cases = sorted((_Factored.of(terms) for terms in growth), key=lambda case: case.shown(_TEXT))

        def shown(style: _Style) -> str:
            inside = ", ".join(case.shown(style) for case in cases)
            if len(cases) > 1:
                inside = "\\" * style.is_latex + "min" + style.brackets.format(inside)
            return _SYMBOLS.get(side, _TWO_SIDED)[style.is_latex] + style.brackets.format(inside)

        return Order(
            sympy.Min(*(case.expr() for case in cases), evaluate=False),
            variables,
            tuple(c.xreplace({x: sympy.Symbol(x.name) for x in c.atoms(sympy.Dummy)}) for c in conditions),
            *map(shown, (_TEXT, _LATEX, _INLINE)),
        )

    def latex(self, *, inline: bool = False) -> str:
        r"""Write the order and its conditions in LaTeX.

        Args:
            inline: Write it on one level, so that it can break across the lines of a paragraph or a table.

        Returns:
            LaTeX for mathematics mode.

        Example:
            >>> import bounds
            >>> print(bounds.risk.offset_rank.order("n", train_excess=0).latex())
            \tilde O\left(\frac{1}{n}\right)
        """
        supposed = r",\ ".join(map(typeset, self.conditions))
        if inline:
            supposed = _breakable(supposed)
        return (self._inline if inline else self._latex) + (
            supposed and rf"\allowbreak\text{{ if }} {supposed}"
        )

    def __repr__(self) -> str:
        supposed = " and ".join(map(_plain, self.conditions))
        return self._text + (supposed and f" if {supposed}")

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"


@dataclass(frozen=True)
class _Style:
    is_latex: bool
    product: str
    brackets: str
    fraction: str
    root: str


_TEXT = _Style(False, "·", "({})", "{}/{}", "√({})")
_LATEX = _Style(True, " ", r"\left({}\right)", r"\frac{{{}}}{{{}}}", r"\sqrt{{{}}}")
_INLINE = _Style(True, r" \allowbreak ", "({})", r"{}/\allowbreak {}", "({})^{{1/2}}")


@dataclass(frozen=True)
class _Factored:
    """A sum as a paper writes it: common · Σ terms, under one square root if that clears every half."""

    common: Monomial
    terms: Sum
    is_root: bool
    floor: Sum = ()
    """Terms that are added outside, because they share no variable with the rest."""

    @staticmethod
    def of(terms: Sum) -> _Factored:
        def atoms(among: Iterable[Monomial]) -> set[Atom]:
            return {atom for term in among for atom, _ in term}

        sharing = [t for t in terms if atoms([t]) & atoms(other for other in terms if other != t)]
        main = sharing or sorted(terms, key=_term_place)[:1]
        floor = tuple(sorted((term for term in terms if term not in main), key=_term_place))
        denominators = [getattr(power, "denominator", None) for term in main for _, power in term]
        is_root = denominators.count(2) > 1 and set(denominators) <= {1, 2}
        main = [times(UNIT, term, 2 if is_root else 1) for term in main]
        common = frozenset.intersection(*main)
        return _Factored(
            common, tuple(sorted((term - common for term in main), key=_term_place)), is_root, floor
        )

    def expr(self) -> sympy.Expr:
        inside = _expression(self.common) * sympy.Add(*map(_expression, self.terms))
        return (sympy.sqrt(inside) if self.is_root else inside) + sympy.Add(*map(_expression, self.floor))

    def shown(self, style: _Style) -> str:
        several = " + ".join(_fraction(term, style) for term in self.terms) if len(self.terms) > 1 else ""
        inside = _fraction(self.common, style, several) if self.common or not several else several
        is_short = style is _INLINE and len(self.shown(_TEXT)) <= _LONGEST_ROOT
        main = (_LATEX if is_short else style).root.format(inside) if self.is_root else inside
        return " + ".join([main, *(_fraction(term, style) for term in self.floor)])


def _expression(term: Monomial) -> sympy.Expr:
    def raised(atom: Atom, power: Exponent) -> sympy.Expr:
        base, inner = atom.args if atom.is_Pow else (atom, 1)
        return base ** (inner * sympy.factor(power))

    return sympy.Mul(*(raised(atom, power) for atom, power in term))


def _fraction(term: Monomial, style: _Style, several: str = "") -> str:
    above, below = [], []
    for atom, power in sorted(term, key=lambda factor: _place(factor[0])):
        if isinstance(power, Fraction) and power < 0:
            below.append(_raised(atom, -power, style))
        else:
            above.append(_raised(atom, power, style))
    if several:
        above.append(several if style is _LATEX and below and not above else style.brackets.format(several))
    top, bottom = style.product.join(above) or "1", style.product.join(below)
    if len(below) > 1 and style is not _LATEX:
        bottom = f"({bottom})"
    return style.fraction.format(top, bottom) if below else top


def _raised(atom: Atom, power: Exponent, style: _Style) -> str:
    base, inner = atom.args if atom.is_Pow else (atom, 1)
    power = inner * sympy.factor(power)
    is_simple = base.is_Atom and not (base.is_Rational and base.q != 1)
    shown = typeset(base) if style.is_latex else _plain(base)
    if style is _INLINE:
        shown = _breakable(shown)
    shown = shown if is_simple else style.brackets.format(shown)
    if power == 1:
        return shown
    if style.is_latex:
        slashed = str(power) if power.is_Rational else typeset(power, slashes=True)
        return (f"{{{shown}}}" if "^" in shown and is_simple else shown) + f"^{{{slashed}}}"
    return f"{shown}^{power}" if power.is_Symbol or power.is_Integer else f"{shown}^({_plain(power)})"


def _breakable(latex: str) -> str:
    return latex.replace(r"\left(", "(").replace(r"\right)", ")")


def _plain(expr: sympy.Basic) -> str:
    return "e" if expr is sympy.E else sympy.sstr(expr, full_prec=False).replace("**", "^").replace("*", "·")


def _place(atom: Atom) -> tuple[int, str]:
    """Depth, heads and dimension first, as papers write them."""
    leading = ["L", "H", "d", *KEYWORDS]
    return (leading.index(str(atom)) if str(atom) in leading else len(leading), str(atom))


def _term_place(term: Monomial) -> tuple[int, list[tuple[tuple[int, str], str]]]:
    return -len(term), sorted((_place(atom), str(power)) for atom, power in term)
