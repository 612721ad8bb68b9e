"""Breaking a formula into lines that fit a page."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from numbers import Real

import sympy

from bounds.core.errors import InputError
from bounds.core.render.typesetting import typeset

_PER_INCH = {"": 1, "in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}
_INCHES = (2, 24)
INDENT = r"\qquad "

# Widths in points, in 10-point Computer Modern, rounded up.
_LETTERS = {"ijl": 4.3, "tfcrsIez": 5.6, "mw": 8.8, "MW": 10.9, "HKNRXQGDU": 9.2, "()": 3.9, ",.|[]'": 3.9}
_WIDTHS = {letter: points for letters, points in _LETTERS.items() for letter in letters}
_WIDTHS |= {"/": 5, r"\,": 1.7, r"\ ": 3.4, r"\!": 0, r"\quad": 10, r"\qquad": 20, r"\|": 5, r"\cdot": 7.3}
_WIDTHS |= {r"\int": 12, r"\sum": 16.2, r"\sqrt": 10.6, r"\infty": 10, r"\Bigl": 2.2, r"\Bigr": 2.2}
_WIDTHS |= {rf"\{name}": 5 * len(name) + 3.4 for name in ("ln", "log", "exp", "sup", "min", "max", "tanh")}
_SPACED = {"+": 4.5, "-": 4.5, r"\times": 4.5, r"\vee": 4.5, r"\wedge": 4.5} | dict.fromkeys(
    ("=", "<", ">", r"\le", r"\ge", r"\leq", r"\geq", r"\approx", r"\neq"), 5.6
)
_INVISIBLE = (
    r"\mathrm",
    r"\mathbb",
    r"\mathcal",
    r"\hat",
    r"\bar",
    r"\tilde",
    r"\limits",
    r"\end",
    r"\begin",
)
_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\}|\\[a-zA-Z]+|\\.|.", re.DOTALL)


def inches(width: float | str) -> float:
    """A length in inches, from a number of them or from text such as "8cm". NaN if it is neither."""
    if isinstance(width, Real) and not isinstance(width, bool):
        return float(width)
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(in|cm|mm|pt|)", str(width).strip().lower())
    return float(found[1]) / _PER_INCH[found[2]] if found else math.nan


def points(width: float | str) -> float:
    """A page width in TeX's points."""
    if not _INCHES[0] <= inches(width) <= _INCHES[1]:
        raise InputError(
            f'width must be {_INCHES[0]} to {_INCHES[1]} inches, as a number or as text such as "8cm" or '
            f'"397pt", not {width!r}'
        )
    return inches(width) * _PER_INCH["pt"]


def measure(latex: str) -> float:
    """About how many points wide this mathematics is set, erring on the wide side."""
    return _Ruler(latex).group(1.0)


def fill(parts: Iterable[str], room: float) -> list[str]:
    """As many parts on each line as fit. Later lines are indented."""
    lines: list[str] = []
    for part in parts:
        if lines and measure(f"{lines[-1]} {part}") <= room:
            lines[-1] += f" {part}"
        else:
            lines.append(INDENT + part if lines else part)
    return lines


def pieces(expr: sympy.Basic, room: float) -> list[str]:
    """The expression as parts that each fit a line. Only what is too long is taken apart."""
    whole = typeset(expr)
    if expr.is_Atom or measure(rf"{INDENT} + \Bigl( {whole} \Bigr)^{{2/3}}") <= room:
        return [whole]
    if expr.is_Add:
        return summed(expr.as_ordered_terms(), room)
    if expr.is_Mul or (expr.is_Pow and expr.exp.could_extract_minus_sign()):
        return _product(expr, room)
    if expr.is_Pow:
        if measure(typeset(expr.exp)) > room / 3:
            return _call(r"\exp", [sympy.Mul(expr.exp, sympy.log(expr.base), evaluate=False)], room)
        power = str(expr.exp) if expr.exp.is_Rational else typeset(expr.exp)
        return bracketed(r"\Bigl(", pieces(expr.base, room), rf"\Bigr)^{{{power}}}")
    if isinstance(expr, sympy.Integral):
        x, low, high = map(typeset, expr.limits[0])
        return bracketed(rf"\int_{{{low}}}^{{{high}}}", _factor(expr.function, room), rf"\, d{x}")
    if isinstance(expr, sympy.Piecewise):
        return list(_cases(expr, room))
    if expr.is_Relational:
        sign = {"==": "=", "!=": r"\neq", "<=": r"\le", ">=": r"\ge"}.get(expr.rel_op, expr.rel_op)
        return [*pieces(expr.lhs, room), *bracketed(sign, pieces(expr.rhs, room), "")]
    marks = {sympy.floor: (r"\lfloor", r"\rfloor"), sympy.ceiling: (r"\lceil", r"\rceil"), sympy.Abs: "||"}
    if expr.func in marks:
        left, right = marks[expr.func]
        return bracketed(rf"\Bigl{left}", pieces(expr.args[0], room), rf"\Bigr{right}")
    if isinstance(expr, sympy.exp):
        return _call(r"\exp", expr.args, room)
    name, bracket, _ = whole.partition(r"\left(")
    is_call = bracket and (expr.is_Function or isinstance(expr, sympy.Min | sympy.Max))
    return _call(name.rstrip("{"), expr.args, room) if is_call else [whole]


def summed(terms: Iterable[sympy.Expr], room: float) -> list[str]:
    """The terms in their order, each starting with its sign."""
    parts: list[str] = []
    for term in terms:
        if not term.is_Add and term.could_extract_minus_sign():
            parts += bracketed("-", _factor(-term, room), "")
        else:
            parts += bracketed("+" if parts else "", pieces(term, room), "")
    return parts


def bracketed(left: str, parts: list[str], right: str) -> list[str]:
    parts = [f"{left} {parts[0]}".strip(), *parts[1:]]
    return [*parts[:-1], f"{parts[-1]} {right}".strip()]


def _factor(expr: sympy.Expr, room: float) -> list[str]:
    parts = pieces(expr, room)
    needs_brackets = expr.is_Add or isinstance(expr, sympy.Piecewise)
    return bracketed(r"\Bigl(", parts, r"\Bigr)") if needs_brackets else parts


def _product(expr: sympy.Expr, room: float) -> list[str]:
    """The short factors as one fraction, then each long one, with a long divisor as a negative power."""
    if expr.could_extract_minus_sign():
        return bracketed("-", _factor(-expr, room), "")
    short: list[sympy.Expr] = []
    parts: list[str] = []
    for factor in expr.as_ordered_factors():
        base, power = factor.as_base_exp()
        if measure(typeset(sympy.Mul(*short, factor))) <= room / 2:
            short.append(factor)
        elif factor.is_Pow and power.could_extract_minus_sign():
            shown = str(power) if power.is_Rational else typeset(power)
            parts += bracketed(r"\cdot \Bigl(", pieces(base, room), rf"\Bigr)^{{{shown}}}")
        else:
            parts += bracketed(r"\cdot", _factor(factor, room), "")
    if not short:
        return [parts[0].removeprefix(r"\cdot "), *parts[1:]]
    return [*_factor(sympy.Mul(*short), math.inf), *parts]


def _call(name: str, arguments: Iterable[sympy.Basic], room: float) -> list[str]:
    *earlier, last = (pieces(argument, room) for argument in arguments)
    parts = [part for argument in earlier for part in bracketed("", argument, ",")] + last
    return bracketed(rf"{name}\Bigl(", parts, r"\Bigr)")


def _cases(expr: sympy.Piecewise, room: float) -> Iterator[str]:
    for value, condition in expr.args:
        yield from pieces(value, room)
        if condition == sympy.true:
            yield r"\text{ otherwise}"
        else:
            yield from bracketed(r"\text{ if }", pieces(condition, room), r";\ ")


class _Ruler:
    """Walks LaTeX as TeX would set it: a fraction is as wide as its wider half, and scripts are smaller."""

    def __init__(self, latex: str) -> None:
        self._tokens = _TOKEN.findall(latex)[::-1]

    def group(self, scale: float) -> float:
        """The width up to the end of the group. Rows and columns are set as a table."""
        rows, scripts = [[0.0]], 0.0
        while self._tokens:
            token = self._tokens.pop()
            if token == "}" or token.startswith(r"\end"):
                break
            if token == "&":
                rows[-1].append(0.0)
            elif token == r"\\":
                rows.append([0.0])
            elif token in "^_":  # a subscript and a superscript share their room
                width = self._argument(max(0.8 * scale, 0.68)) + 0.5
                rows[-1][-1] += max(width - scripts, 0)
                scripts = max(width, scripts)
            elif not token.isspace():
                rows[-1][-1] += self._item(token, scale)
                scripts = 0.0
        return sum(max(row[i] for row in rows if i < len(row)) for i in range(max(map(len, rows))))

    def _argument(self, scale: float) -> float:
        while self._tokens and self._tokens[-1].isspace():
            self._tokens.pop()
        return self._item(self._tokens.pop(), scale) if self._tokens else 0.0

    def _item(self, token: str, scale: float) -> float:
        if token == "{":
            return self.group(scale)
        if token.startswith(r"\begin"):
            return self.group(scale) + 22
        if token in (r"\frac", r"\binom"):
            return max(self._argument(scale), self._argument(scale)) + (5.8 if token == r"\frac" else 15)
        if token in (r"\left", r"\right"):
            return 4.2 * scale
        if token in (r"\text", r"\operatorname"):
            return self._words() * scale
        if token in _SPACED:
            return 7.8 * scale + (_SPACED[token] if scale == 1 else 0)
        if token in _INVISIBLE:
            return 0.0
        is_capital = token.lstrip("\\")[:1].isupper()
        return scale * _WIDTHS.get(token, 5 if token.isdigit() else 8.2 if is_capital else 6.1)

    def _words(self) -> float:
        width, depth = 1.7, 0
        while self._tokens:
            token = self._tokens.pop()
            depth += (token == "{") - (token == "}")
            if depth == 0:
                break
            width += 3.4 if token in " {}$ilft(),.:" else 8.4 if token in "mw" or token.isupper() else 5.4
        return width
