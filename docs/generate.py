"""Write the pages that come from the code and the kept tables. With --check, fail if one is out of date."""

import inspect
import re
import sys
from functools import cache
from pathlib import Path

import typer
from redraw import kept_results

import bounds
from bounds.core.labels import LABELS
from bounds.core.notation import KEYWORDS
from bounds.core.render.display import provenance
from bounds.core.render.typesetting import typeset
from empirical.cli import app
from empirical.cli.output import cell

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by `make figures`: change the code or the tables, not this page. -->"
PAGE_INCHES = 5.5
SHORTEST_SHARED = 150  # characters: fewer are quicker to read again than to look up

FAMILIES = {
    "approximation": "Approximation",
    "covering": "Covering numbers",
    "published": "Published",
    "risk": "Risk",
    "separation": "Separations",
}
# Approximation, then generalisation, then separations, as on the theory pages. Each is the start of a name.
RESULTS_ORDER = (
    *("alpha-of-text", "pod-rate", "pod-real-heads", "alpha", "width-and-data"),
    *("text-curve", "excess-risk", "own-model", "offset", "heavy-tails", "no-curvature", "certificate"),
    *("qstr-separation", "qstr", "order", "succinctness", "state"),
)


def catalogue():
    yield "# Catalogue"
    yield (
        "Every bound, from the object that evaluates it. The [notation](notation.md) page explains the "
        "keywords and labels, and the [theory pages](../index.md#theory) have the proofs. An "
        "[order](../guides/papers.md#orders) is in all of a bound's sizes, up to constants and logarithms. "
        "A dash stands for a formula that has no size, or is no sum of powers."
    )
    for family, heading in FAMILIES.items():
        entries = bounds.catalogue(family=family)
        yield f"## {heading}"
        rows = [(_link(bound.name), bound.quantity, _order(bound)) for bound in entries]
        if family == "published":
            rows += [
                (f"`{rate.name}`", rate.quantity, f"${rate.latex}$, known by its rate alone")
                for rate in bounds.published.CLAIMED_RATES.values()
            ]
        yield _table(("Bound", "Quantity", "Order"), rows)
        for place, bound in enumerate(entries):
            yield from _entry(bound, entries[:place])


def _link(name):
    return f"[`{name}`](#{name.replace('.', '')})"


def _order(bound):
    try:
        order = bound.order()
    except bounds.InputError:
        return "-"
    return f"${order.latex()}$" if order.variables else "-"


def _entry(bound, earlier):
    yield f"### `{bound.name}`"
    yield f"**{_text(bound.title)}.** {_text(bound.description)}"
    yield f"$$\n{bound.latex(width=PAGE_INCHES)}\n$$"
    result = bound(**bound.example)
    setting = " ".join(f"{name}={cell(value, 6)}" for name, value in bound.example.items())
    facts = [
        ("Keywords", ", ".join(map(_keyword, (*bound.keywords, *result.chosen)))),
        ("Quantity", f"{bound.quantity} ({bound.status})"),
        ("Origin", _text(provenance(bound))),
        ("Assumes", _said_once(_assumptions, bound, earlier)),
        ("Notes", _said_once(_notes, bound, earlier)),
        (
            "Example",
            f"`tbounds eval {bound.name} {setting}` gives {cell(result.value)}"
            + ", vacuous" * bool(result.vacuous),
        ),
    ]
    yield "\n".join(f"- *{label}:* {fact}" for label, fact in facts if fact)


def _said_once(items_of, bound, earlier):
    """A bound's assumptions or notes. Where they include all those of an earlier entry, a link says so."""
    own = items_of(bound)
    included = {other.name: items for other in earlier if set(items := items_of(other)) <= set(own)}
    name = max(included, key=lambda name: len("".join(included[name])), default=None)
    if name is None or len("".join(included[name])) < SHORTEST_SHARED:
        return "; ".join(own)
    return "; ".join([f"as for {_link(name)}", *(item for item in own if item not in included[name])])


@cache
def _assumptions(bound):
    return [_assumption(assumption) for assumption in bound.assumptions]


@cache
def _notes(bound):
    return [_when(note.when) + _text(note.text) for note in bound.notes]


def _keyword(name):
    symbol = KEYWORDS[name].latex
    return f"`{name}`" if re.sub("[{}]", "", symbol) == name else f"`{name}` (${symbol}$)"


def _assumption(assumption):
    if assumption.condition is None:
        return _text(assumption.text)
    return f"${typeset(assumption.condition)}$" + (f" ({_text(assumption.text)})" if assumption.text else "")


def _when(condition):
    return "" if condition is None else f"if ${typeset(condition)}$: "


def notation():
    yield "# Notation and labels"
    yield (
        "Logarithms are natural unless a base is shown. A matrix has shape (out, in), as in "
        "`torch.nn.Linear.weight`. $\\Lambda(\\varepsilon)$ is an entropy: the log of a covering number."
    )
    yield "## Labels"
    yield "Every bound carries five labels."
    rows = [
        (f"`{label}`", value, meaning)
        for label, values in LABELS.items()
        for value, meaning in values.items()
    ]
    yield _table(("Label", "Value", "Meaning"), rows)
    yield (
        "Only `published` and `rederived` results carry a paper's theorem number. A value is **vacuous** "
        "when it is no better than what holds without the bound. It is an **indication**, and no "
        "guarantee, when "
        "an input was estimated from the sample against the bound's hypotheses."
    )
    yield "## Keywords"
    yield "A keyword has one meaning, in Python and on the command line. Its symbol is in `bounds.symbols`."
    bounds.catalogue()  # each family adds its keywords
    rows = [
        (f"`{name}`", f"${keyword.latex}$", _text(keyword.meaning), keyword.domain.words)
        for name, keyword in sorted(KEYWORDS.items(), key=lambda item: (item[0].lower(), item[0]))
    ]
    yield _table(("Keyword", "Symbol", "Meaning", "Range"), rows)


def commands():
    yield "# Commands"
    yield (
        "Every command takes `--json`, which prints strict JSON and nothing else on stdout. Progress goes to "
        "stderr. Bad input exits with 2 and one line that names the cause."
    )
    for name, command in typer.main.get_command(app).commands.items():
        yield f"## `tbounds {name}`"
        for paragraph in inspect.cleandoc(command.help).replace("\b\n", "").split("\n\n"):
            yield _text(re.sub(r"(?m)(?<!`)\b(tbounds .*)$", r"`\1`", paragraph))
        rows = [_parameter(parameter) for parameter in command.params if parameter.name != "as_json"]
        if rows:
            yield _table(("Argument", "Meaning", "Default"), rows)


def _parameter(parameter):
    if parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper()
    else:
        name = " ".join(
            filter(None, [", ".join(parameter.opts + parameter.secondary_opts), parameter.metavar])
        )
    default = getattr(parameter.default, "value", parameter.default)
    shown = (
        "required" if parameter.required else "" if default is None or default is False else f"`{default}`"
    )
    return f"`{name}`", _text(parameter.help or ""), shown


def results():
    yield "# Results"
    yield (
        "Every experiment's figure, drawn from the table of runs kept in `docs/results`. Points are means or "
        "medians over seeds, as each caption says, with bars over their range. Explicit bounds are solid and "
        "drawn where they are, order-only curves dashed, and predictions dotted. A ratio is the measurement "
        "over the prediction. Processor seconds are summed over workers, so two cores take about half "
        "as long."
    )
    sections = sorted(kept_results(), key=lambda kept: _place(kept.name))
    yield _table(("Experiment", "Question"), [(_link(kept.name), _text(kept.question)) for kept in sections])
    for kept in sections:
        yield f"## `{kept.name}`"
        yield _text(kept.question)
        for file, caption in kept.captions.items():
            yield f"![{Path(file).stem}](figures/{file})"
            yield _text(caption)
        rows = [
            (_text(row["quantity"]), _text(cell(row["predicted"])), _text(cell(row["measured"])), _ratio(row))
            for row in kept.findings
        ]
        if rows:
            yield _table(("Quantity", "Prediction", "Measurement", "Ratio"), rows)
        cost = f"{kept.runs} runs in {max(kept.cpu_seconds, 1):.0f} processor seconds on {kept.hardware}"
        yield f"`{kept.command}`: {cost}."


def _place(name):
    """An experiment that is not listed comes last."""
    return next((i for i, start in enumerate(RESULTS_ORDER) if name.startswith(start)), len(RESULTS_ORDER))


def _ratio(row):
    predicted, measured = _number(row["predicted"]), _number(row["measured"])
    return cell(measured / predicted, 3) if predicted and measured is not None else "-"


def _number(finding):
    """A number, also where an interval follows it or it is the limit of "at most 3"."""
    found = re.fullmatch(
        r"(?:at most |at least |below |above )?(-?[\d.]+(?:e[+-]?\d+)?)( \(.*)?", str(finding)
    )
    return float(found[1]) if found else None


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(item).replace("|", "\\|") for item in line) + " |" for line in lines
    )


def _text(text):
    """Plain text as Markdown, leaving `code` spans alone."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([*<$\[]|(?<!\w)_)", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


PAGES = {
    "reference/catalogue.md": catalogue,
    "reference/notation.md": notation,
    "reference/commands.md": commands,
    "results.md": results,
}


def draw_from_code(page, name):
    """Draw the figure of a page by running the last code that the page shows."""
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)[-1], names)
    names["figure"].savefig(DOCS / f"figures/{name}.png", dpi=170)


def main():
    if "--check" not in sys.argv:
        draw_from_code(DOCS / "guides/prior-work.md", "prior-work")
        draw_from_code(DOCS.parent / "README.md", "first-bound")
    for name, blocks in PAGES.items():
        path, text = DOCS / name, "\n\n".join([NOTICE, *blocks()]) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            sys.exit(f"docs/{name} is out of date: run `make figures`")


if __name__ == "__main__":
    main()
