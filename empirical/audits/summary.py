"""An audit in words and short tables. The terminal and the report show the same ones."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from bounds.core.render.text import html_table
from empirical.audits.findings import Findings
from empirical.figures.report import Block, Caution, Section, Table, cell_text
from empirical.store.readers.names import printable

_WIDTH = 110


def overview(audit: Findings) -> list[Block]:
    setting, checked = audit.setting, _checked(audit.check)
    reasons = Counter(row["reason"] for row in audit.unused)
    unused = "".join(f"; {count} unused ({reason})" for reason, count in reasons.items())
    return [
        f"Layout {audit.family}: layers {setting['L']}, heads in all {len(audit.heads)}. {checked}",
        f"Tensors: {len(audit.used)} used{unused}.",
        *map(Caution, audit.notes),
    ]


def _checked(check: dict[str, Any]) -> str:
    if check["skipped"]:
        return f"Forward check skipped: {check['skipped']}."
    return f"Forward check passed: the rebuilt model is within {check['error']:.1e} of the real one."


def heads_section(audit: Findings) -> list[Block]:
    heads = audit.heads
    columns = {"Q_spectral": "‖Q_h‖", "V_spectral": "‖V_h‖", "Q_stable_rank": "stable rank", "alpha": "α"}
    words = [_decay(heads["alpha"], heads["reliable"], heads["flags"], "From the weights alone")]
    if sample := audit.sample:
        columns |= {"pod_alpha": "α (sample)", "least_m": "least m", "least_m_by_bound": "least m (bound)"}
        words += [
            _decay(heads["pod_alpha"], heads["pod_reliable"], heads["pod_flags"], "Under the sample"),
            f"On {sample['tokens']:,} tokens in {sample['sequences']:,} sequences, the median head needs "
            f"{heads['least_m'].median():g} of its {heads['m_h'].median():g} dimensions to keep its "
            f"output within {100 * sample['tolerance']:g}%; the truncation bound asks for "
            f"{heads['least_m_by_bound'].median():g}. "
            f"Heads that beat the bound at some query: {sample['beat']}.",
        ]
    else:
        words.append("Pass sample inputs to measure how much of each head's dimension is used.")
    medians = heads.groupby("layer", dropna=False)[list(columns)].median()
    table = Table(["layer", *columns.values()], list(medians.itertuples()), "Medians over each layer's heads")
    return [*words, table]


def _decay(alpha: pd.Series, reliable: pd.Series, flags: pd.Series, source: str) -> str:
    if alpha.isna().all():
        return f"{source}, the spectra are too short to fit α."
    commonest = "".join(f" (mostly: {flag})" for flag, _ in Counter(flags.explode().dropna()).most_common(1))
    return (
        f"{source}, the median α is {alpha.median():.2f}, and {(alpha > 0.5).sum()} of {len(alpha)} heads "
        f"are above the 1/2 that the POD rate needs. The fitter calls {(~reliable).sum()} of these fits "
        f"unreliable{commonest}."
    )


def bounds_section(audit: Findings) -> list[Block]:
    setting = audit.setting
    risks = [row for row in audit.bounds if row["vacuous"] is not None]
    vacuous = sum(row["vacuous"] for row in risks)
    verdict = (
        "every risk bound is vacuous: it says no more than the range of the loss"
        if vacuous == len(risks)
        else f"{vacuous} of the {len(risks)} risk bounds are vacuous"
    )
    header = ["quantity", "cover", "log10", "vacuous", "log10 n: not vacuous", "log10 n: a tenth", "status"]
    names = ["quantity", "cover", "log10", "vacuous", "log10_n_not_vacuous", "log10_n_for_a_tenth", "status"]
    caption = (
        f"Entropy in nats at eps = {setting['eps']:g}; N = {setting['N']:,}; δ = {setting['delta']:g}. "
        "The gap stops near its trivial value of 1; the excess risk's is 4. "
        "The n columns are where a bound falls below its trivial value, and below a tenth of it"
    )
    return [
        f"At n = {setting['n']:.3g} training sequences, {verdict}.",
        *([f"They charge only for the change from {setting['start']}."] if "start" in setting else []),
        Table(header, [[row.get(name) for name in names] for row in audit.bounds], caption),
        *(_margin(row) for row in audit.bounds if "margin" in row),
        *_indications(audit),
        *(_contributors(row) for row in audit.bounds if "contributors" in row),
    ]


def _margin(row: dict[str, Any]) -> str:
    return (
        f"The model gets {row['training_error']:.1%} of the {row['n']:,} training examples wrong, and "
        f"{row['margin_error']:.1%} have a margin of at most {row['margin']:.3g}. So its error rate is "
        f"at most {row['value']:.3g}, where guessing gives {row['trivial']:.3g}."
    )


def _indications(audit: Findings) -> Iterator[str]:
    """One sentence for each reason."""
    every = list(dict.fromkeys(row["quantity"] for row in audit.bounds))
    for reason in dict.fromkeys(reason for row in audit.bounds for reason in row["reasons"]):
        hit = list(dict.fromkeys(row["quantity"] for row in audit.bounds if reason in row["reasons"]))
        if hit == every:
            yield f"Every bound is an indication: {reason}."
        elif len(hit) == 1:
            yield f"The {hit[0]} is an indication: {reason}."
        else:
            yield f"Each of the {', the '.join(hit[:-1])} and the {hit[-1]} is an indication: {reason}."


def _contributors(row: dict[str, Any]) -> str:
    parts = ", ".join(f"{part['name']} {part['share']:.1%}" for part in row["contributors"])
    return f"Largest parts of the {row['cover']} cover's entropy: {parts}."


def assumptions_section(audit: Findings) -> list[Block]:
    return [
        "A guarantee holds under these assumptions, and says nothing where they are broken.",
        *(f"{row['about'].capitalize()}. {row['assumed']} {row['in_use']}" for row in audit.assumptions),
    ]


def as_html(audit: Findings) -> str:
    """The bounds alone, each with what it is worth."""

    def cells(row: dict[str, Any]) -> list[str]:
        value = f"10^{row['log10']:.0f}" if row["value"] is None else f"{row['value']:.3g}"
        needed = row.get("log10_n_not_vacuous")
        return [
            row["quantity"],
            row["cover"],
            value + (" (vacuous)" if row["vacuous"] else ""),
            "" if needed is None else f"10^{needed:.1f}",
            ": ".join([row["status"], *row["reasons"][:1]]),
        ]

    caption = (
        f"Audit of {audit.model}, at n = {audit.setting['n']:.3g}: layers {audit.setting['L']}, heads in all "
        f"{len(audit.heads)}. {_checked(audit.check)} Print it for the heads and the assumptions."
    )
    header = ["quantity", "cover", "bound", "n to be not vacuous", "status"]
    return html_table(map(cells, audit.bounds), header, caption)


def as_text(audit: Findings) -> str:
    sections = [
        Section(f"Audit of {audit.model}", overview(audit)),
        Section("Heads", heads_section(audit)),
        Section("Bounds", bounds_section(audit)),
        Section("Assumptions", assumptions_section(audit)),
    ]
    parts = [
        "\n".join([printable(s.title), *(line for b in s.blocks for line in _lines(b))]) for s in sections
    ]
    return "\n\n".join([*parts, *([f"Report: {audit.report}"] if audit.report else [])])


def _lines(block: Block) -> list[str]:
    if isinstance(block, Table):
        cells = pd.DataFrame([map(cell_text, row) for row in block.rows], columns=block.header)
        return [
            "",
            *_lines(block.caption),
            *(f"  {line}" for line in cells.to_string(index=False).splitlines()),
            "",
        ]
    text = f"Note: {block.text}" if isinstance(block, Caution) else str(block)
    return textwrap.wrap(
        printable(text), _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )
