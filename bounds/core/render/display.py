"""A Bound as text and as LaTeX."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import sympy

from bounds.core.parts import Free
from bounds.core.render import line_breaks
from bounds.core.render.line_breaks import bracketed
from bounds.core.render.typesetting import as_text, typeset, typeset_numbers
from bounds.core.result import RELATIONS, listed
from bounds.core.statement import Statement

_LATEX_RELATIONS = {"upper": r"\le", "lower": r"\ge", "exact": "=", "approximate": r"\approx"}
_SHOWN_DEFINITIONS = 24
_GIVEN_PER_ROW = 6


def latex(bound: Statement, width: float | str | None = None) -> str:
    """An ``aligned`` environment: the statement, then its definitions and given values."""
    room = None if width is None else line_breaks.points(width)
    whole = _aligned(_rows_at_equals_signs(bound))
    if room is None or line_breaks.measure(whole) <= room:
        return whole
    return _aligned(f"& {line}" for parts in _broken(bound, room) for line in line_breaks.fill(parts, room))


def _aligned(rows: Iterator[str]) -> str:
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def _rows_at_equals_signs(bound: Statement) -> Iterator[str]:
    terms = [typeset(term) for term in bound.terms.values()]
    right = terms[0] + "".join(f" {term}" if term.startswith("-") else f" + {term}" for term in terms[1:])
    if best := _best_over(bound):
        right = rf"{best} \left[ {right} \right]"
    yield f"{bound.lhs or as_text(bound.quantity)} &{_LATEX_RELATIONS[bound.side]} {right}"
    for i, (name, expr) in enumerate(_defined(bound)):
        yield (r"\text{where}\quad " if i == 0 else "") + f"{name} &= {typeset(expr)}"
    given = _given(bound)
    for start in range(0, len(given), _GIVEN_PER_ROW):
        row = r",\ ".join(given[start : start + _GIVEN_PER_ROW])
        yield (r"\text{with}" if start == 0 else "") + rf"\quad & {row}"
    yield from ("& " + as_text(f"({caveat})") for caveat in _caveats(bound))


def _broken(bound: Statement, room: float) -> Iterator[list[str]]:
    """Each statement as the parts between which a line may break."""
    right = line_breaks.summed(bound.terms.values(), room)
    if best := _best_over(bound):
        right = [best, *bracketed(r"\Bigl[", right, r"\Bigr]")]
    yield [bound.lhs or as_text(bound.quantity), *bracketed(_LATEX_RELATIONS[bound.side], right, "")]
    for i, (name, expr) in enumerate(_defined(bound)):
        start = r"\text{where } " if i == 0 else ""
        yield [start + name, *bracketed("=", line_breaks.pieces(expr, room), "")]
    if given := _given(bound):
        yield [r"\text{with }", *(rf"{item},\ " for item in given[:-1]), given[-1]]
    for caveat in _caveats(bound):
        yield [as_text(word) + r"\ " for word in f"({caveat})".split()]


def _defined(bound: Statement) -> list[tuple[str, sympy.Expr]]:
    tied = ((sympy.Symbol(name), expr) for name, expr in bound.setting.ties.items())
    return [(typeset(symbol), expr) for symbol, expr in (*bound.definitions, *tied)]


def _given(bound: Statement) -> list[str]:
    shown = {name: ", ".join(typeset_numbers(x, 6)) for name, x in bound.setting.numbers.items()}
    return [
        f"{typeset(sympy.Symbol(name))} = " + (f"[{shown[name]}]" if np.ndim(x.value) else shown[name])
        for name, x in bound.setting.numbers.items()
    ]


def _caveats(bound: Statement) -> Iterator[str]:
    if bound.constants == "order-only":
        yield "order-only: the constant c is not known"
    if bound.claim:
        yield f"the claim of {bound.claim}"
    if bound.indication:
        yield "an indication, not a guarantee"


def _best_over(bound: Statement) -> str:
    ranges = r",\ ".join(map(_range, _still_free(bound)))
    return ranges and (r"\max" if bound.side == "lower" else r"\min") + f"_{{{ranges}}}"


def text(bound: Statement) -> str:
    """Describe a bound for a terminal: its formula, values, status, assumptions and source."""
    right = " + ".join(str(term) for term in bound.terms.values())
    if free := _still_free(bound):
        names = ", ".join(parameter.symbol.name for parameter in free)
        right = f"{'max' if bound.side == 'lower' else 'min'} over {names} of {right}"
    where = [f"{symbol} = {expr}" for symbol, expr in bound.definitions[:_SHOWN_DEFINITIONS]]
    if len(bound.definitions) > _SHOWN_DEFINITIONS:
        where.append(f"... and {len(bound.definitions) - _SHOWN_DEFINITIONS} more, in .definitions")
    given = [f"{name} = {listed(x)}" for name, x in bound.setting.numbers.items()]
    given += [f"{name} = {expr}" for name, expr in bound.setting.ties.items()]
    sections = {
        "where": where,
        "given": [", ".join(given)] if given else [],
        "needs": [", ".join(bound.keywords)] if bound.keywords else [],
        "status": [bound.status],
        "assumes": [str(assumption) for assumption in bound.assumptions],
        "vacuous": [] if bound.trivial is None else [f"when no better than {bound.trivial}"],
        "note": [note.text if note.when is None else f"if {note.when}: {note.text}" for note in bound.notes],
        "origin": [provenance(bound)],
    }
    lines = [f"{bound.name}: {bound.title}" if bound.title else bound.name]
    lines.append(f"  {bound.quantity} {RELATIONS[bound.side]} {right}")
    for heading, rows in sections.items():
        lines += [f"  {heading if i == 0 else '':<8} {row}" for i, row in enumerate(rows)]
    return "\n".join(lines)


def provenance(bound: Statement) -> str:
    if bound.source is None:
        return bound.origin
    return (
        f"derived, in the manner of {bound.source}"
        if bound.origin == "derived"
        else f"{bound.origin}: {bound.source}"
    )


def _still_free(bound: Statement) -> list[Free]:
    searched = set(bound.formula.free) - bound.setting.numbers.keys()
    return [parameter for parameter in bound.free if parameter.symbol.name in searched]


def _range(parameter: Free) -> str:
    low = "" if parameter.low is None else rf"{typeset(parameter.low)} \le "
    high = "" if parameter.high is None else rf" \le {typeset(parameter.high)}"
    return low + typeset(parameter.symbol) + high
