"""A comparison as the table of a paper, in LaTeX or Markdown. Users' text is escaped in both."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from bounds._compare.rows import Row
from bounds.core import Bound, Source
from bounds.core.evaluate.arguments import as_wide
from bounds.core.render.text import escape_latex, escape_markdown
from bounds.core.render.typesetting import shown_positions, typeset, typeset_numbers
from bounds.published import ClaimedRate

_HEADER = ("Source", "Assumptions", "Order", "Value")
_SHARES = {4: (0.29, 0.29, 0.28, 0.14), 3: (0.3, 0.32, 0.38)}  # of the line, by the number of columns
_LONGEST_WORD = 18  # characters that fit a column


@dataclass(frozen=True)
class _Markup:
    text: Callable[[str], str]
    maths: Callable[[str], str]
    cite: Callable[[Source], str]
    bold: str
    newline: str


def _breakable(text: str) -> str:
    """Escaped text, in which a long name may break after a dot or an underscore."""
    words = (
        re.split(r"(?<=[._·/\[])", word) if len(word) > _LONGEST_WORD else [word] for word in text.split()
    )
    return " ".join(r"\allowbreak{}".join(map(escape_latex, filter(None, parts))) for parts in words)


_LATEX = _Markup(
    _breakable, "${}$".format, lambda source: rf"~\cite{{{source.key}}}", r"\textbf{{{}}}", r"\newline "
)
_MARKDOWN = _Markup(
    escape_markdown,
    lambda latex: "${}$".format(
        latex.replace(r"\allowbreak", "").replace(r"\|", r"\Vert ").replace("|", r"\vert ")
    ),
    lambda source: "",
    "**{}**",
    "<br>",
)


def latex(rows: Sequence[Row], rates: Mapping[str, ClaimedRate], setting: Mapping[str, Any]) -> str:
    cells, notes = _contents(rows, rates, setting, _LATEX)
    shares = _SHARES[len(cells[0])]
    gaps = 1.5 if len(shares) == 4 else 1.34
    columns = "".join(rf"p{{\dimexpr {share}\linewidth-{gaps:.3g}\tabcolsep\relax}}" for share in shares)

    def line(items: Iterable[str]) -> str:
        return " & ".join(rf"\raggedright {item}" for item in items) + r" \tabularnewline"

    return "\n".join(
        [
            r"\par\begingroup\footnotesize\noindent",
            rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
            r"\toprule",
            line(cells[0]),
            r"\midrule",
            "\n\\addlinespace\n".join(map(line, cells[1:])),
            r"\bottomrule",
            r"\end{tabular}\par\smallskip",
            rf"\raggedright {' '.join(notes)}\par",
            r"\endgroup",
        ]
    )


def markdown(rows: Sequence[Row], rates: Mapping[str, ClaimedRate], setting: Mapping[str, Any]) -> str:
    cells, notes = _contents(rows, rates, setting, _MARKDOWN)
    lines = ["| " + " | ".join(line) + " |" for line in (cells[0], ["---"] * len(cells[0]), *cells[1:])]
    return "\n".join([*lines, "", " ".join(notes)]).rstrip()


def _contents(
    rows: Sequence[Row], rates: Mapping[str, ClaimedRate], setting: Mapping[str, Any], markup: _Markup
) -> tuple[list[tuple[str, ...]], list[str]]:
    """The cells with their header, and the notes, which say once what every row shares."""
    assumed = [_assumptions(row, setting, markup) for row in rows]
    shared = [item for item in assumed[0] if all(item in own for own in assumed)] if len(rows) > 1 else []
    quantities = {*(row.bound.quantity for row in rows), *(rate.quantity for rate in rates.values())}

    def heading(name: str, quantity: str, *lines: str) -> str:
        label = markup.bold.format(markup.text(name)) + (f" ({quantity})" if len(quantities) > 1 else "")
        return markup.newline.join([label, *filter(None, lines)])

    cells: list[tuple[str, ...]] = [
        (
            heading(row.name, row.bound.quantity, _source(row.original or row.bound, markup), _caveats(row)),
            "; ".join(item for item in own if item not in shared) or ("as below" if shared else "none"),
            _order(row, markup),
            _value(row, markup),
        )
        for row, own in zip(rows, assumed, strict=True)
    ]
    for name, rate in rates.items():
        source = markup.text(str(rate.source)) + markup.cite(rate.source)
        label = heading(name, rate.quantity, source, "their claim; rate only")
        cells.append((label, markup.text(rate.setting), markup.maths(rate.latex), "none"))

    has_values = not rows or any(not row.is_order_alone for row in rows)
    cells = [line if has_values else line[:-1] for line in (_HEADER, *cells)]

    notes = [f"Bounds on the {next(iter(quantities))}."] if len(quantities) == 1 else []
    if setting:
        given = ", ".join(_given(name, x, markup) for name, x in setting.items())
        notes.append(f"{'Values' if has_values else 'Orders'} at {given}.")
    if shared:
        notes.append(f"Every formula assumes: {'; '.join(shared)}.")
    remarks: dict[str, list[str]] = {}
    for row in rows:
        caveats = [note.text for note in row.bound.notes if note.when is None]
        for remark in filter(None, [row.conversion, *(caveats if row.result is None else row.result.notes)]):
            remarks.setdefault(remark, []).append(markup.bold.format(markup.text(row.name)))
    return cells, notes + [f"{', '.join(names)}: {markup.text(remark)}." for remark, names in remarks.items()]


def _source(bound: Bound, markup: _Markup) -> str:
    if bound.source is None:
        return ""
    cited = markup.text(str(bound.source)) + (
        markup.cite(bound.source) if isinstance(bound.source, Source) else ""
    )
    return {"derived": "derived, after {}", "restated": "{}, restated"}.get(bound.origin, "{}").format(cited)


def _caveats(row: Row) -> str:
    """The caveats of a row, such as being another paper's claim."""
    bound = row.bound if row.result is None else row.result.bound
    marks = {
        "from their claim" if row.conversion else "their claim": bound.claim,
        bound.constants: bound.constants != "explicit",
        {"lower": "lower bound", "exact": "exact"}.get(bound.side, "a prediction"): bound.side != "upper",
        bound.holds.replace("1 − δ", r"$1-\delta$"): bound.holds != "always",
        "an indication, not a guarantee": bound.indication,
    }
    return "; ".join(mark for mark, applies in marks.items() if applies)


def _assumptions(row: Row, setting: Mapping[str, Any], markup: _Markup) -> list[str]:
    items = []
    for assumption in row.bound.assumptions:
        condition = assumption.condition
        if condition is None or condition.is_Atom:
            items.append(markup.text(assumption.text))
        elif condition.func(*condition.args) != sympy.true:  # B_QK ≥ 0 goes without saying
            defined = {
                symbol: expr for symbol, expr in row.bound.definitions if symbol in condition.free_symbols
            }
            where = (f"{typeset(symbol)} = {typeset(expr)}" for symbol, expr in defined.items())
            items.append(" with ".join(map(markup.maths, [typeset(condition), *where])))
    own = {name: x for name, x in row.bound.values.items() if name not in setting}
    if row.bound.anchor:
        items.append(markup.text(f"anchored at {row.bound.anchor}"))
        own.pop("constant", None)
    return [*filter(None, items), *(_given(name, x, markup) for name, x in own.items())]


def _given(name: str, value: Any, markup: _Markup) -> str:
    symbol = typeset(sympy.Symbol(name))
    if isinstance(value, sympy.Expr) and value.free_symbols:
        return markup.maths(f"{symbol} = {typeset(value)}")
    return markup.maths(f"{symbol} = " + r",\allowbreak ".join(typeset_numbers(as_wide(name, value), 6)))


def _order(row: Row, markup: _Markup) -> str:
    if row.order is None:
        return "no sum of powers"
    hidden = ", with $N$ hidden" if row.hides_length else ""
    return markup.maths(row.order.latex(inline=True)) + hidden


def _value(row: Row, markup: _Markup) -> str:
    if row.result is None:
        return "constant unknown" if "constant" in row.bound.keywords else "none"
    vacuous = np.broadcast_to(np.asarray(row.result.vacuous, dtype=bool), np.shape(row.result.value)).ravel()
    marks = [" vacuous" if i is not None and vacuous[i] else "" for i in shown_positions(len(vacuous))]
    numbers = map(markup.maths, typeset_numbers(as_wide("value", row.result), 3))
    return markup.newline.join(number + mark for number, mark in zip(numbers, marks, strict=True))
