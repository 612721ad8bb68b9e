"""An audit in words and short tables. The terminal and the report show the same ones."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from bounds.core.render.text import html_table, text_table
from empirical.audits.findings import Findings
from empirical.figures.report import Block, Caution, Section, Table, cell_text
from empirical.store.readers.names import printable

_PARAGRAPH = textwrap.TextWrapper(110, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)


def sections(audit: Findings) -> tuple[Section, Section, Section]:
    """The lead, which has each risk at the user's n and what it would need; the heads; the assumptions."""
    setting, reasons = audit.setting, Counter(row["reason"] for row in audit.unused)
    unused = "".join(f"; {count} unused ({reason})" for reason, count in reasons.items())
    start = [f"They charge only for the change from {setting['start']}."] if "start" in setting else []
    checked = _checked(audit.check)
    lead: list[Block] = [
        _verdict(audit),
        *start,
        _lead_table(audit),
        *(_margin(row) for row in audit.bounds if "margin" in row),
        contributors(audit.bounds[0]),
        *_indications(audit),
        f"Read as {audit.family}: layers {setting['L']}, heads in all {len(audit.heads)}. {checked}",
        f"Tensors: {len(audit.used)} used{unused}.",
        *map(Caution, audit.notes),
    ]
    assumptions = [
        "A guarantee holds under these assumptions, and says nothing where they are broken.",
        *(f"{row['about'].capitalize()}. {row['assumed']} {row['in_use']}" for row in audit.assumptions),
    ]
    title = f"Audit of {audit.model}"
    return Section(title, lead), Section("Heads", _heads(audit)), Section("Assumptions", assumptions)


def _checked(check: dict[str, Any]) -> str:
    if check["skipped"]:
        return f"Forward check skipped: {check['skipped']}."
    return f"Forward check passed: the rebuilt model is within {check['error']:.1e} of the real one."


def _heads(audit: Findings) -> list[Block]:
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


def _verdict(audit: Findings) -> str:
    vacuous = [row["vacuous"] for row in _leading(audit)]
    verdict = f"{sum(vacuous)} of the {len(vacuous)} risk bounds are vacuous"
    if all(vacuous):
        verdict = "every risk bound is vacuous: it says no more than the range of the loss"
    return f"At n = {audit.setting['n']:.3g} training sequences, {verdict}."


def _leading(audit: Findings) -> list[dict[str, Any]]:
    """Each risk under the cover that needs the fewer examples, the error rate first."""
    best: dict[str, dict[str, Any]] = {}
    for row in sorted(audit.bounds, key=lambda row: row.get("log10_n_not_vacuous") or 0):
        best.setdefault(row["quantity"], row)
    return [best[name] for name in ("error rate", "train-test gap", "excess risk") if name in best]


def _lead_table(audit: Findings) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        value = f"10^{row['log10']:.0f}" if row["value"] is None else f"{row['value']:.3g}"
        needed = [row[name] for name in ("log10_n_not_vacuous", "log10_n_for_a_tenth")]
        return [
            row["quantity"] + (f" ({row['loss']})" if "loss" in row else ""),
            value + (" (vacuous)" if row["vacuous"] else ""),
            f"{row['trivial']:.3g}",
            *("none" if size is None else f"10^{size:.1f}" for size in needed),
            row["status"],
        ]

    header = ["quantity", "bound", "trivial", "n to beat that", "n for a tenth of it", "status"]
    caption = f"N = {audit.setting['N']:,}, δ = {audit.setting['delta']:g}. The report has every cover"
    return Table(header, list(map(cells, _leading(audit))), caption)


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
        which = f"Each of the {', the '.join(hit[:-1])} and the {hit[-1]}" if hit[1:] else f"The {hit[0]}"
        yield f"{'Every bound' if hit == every else which} is an indication: {reason}."


def contributors(row: dict[str, Any]) -> str:
    parts = ", ".join(f"{part['name']} {part['share']:.1%}" for part in row["contributors"])
    return f"The matrices that cost most, as shares of the {row['cover']} cover's entropy: {parts}."


def as_html(audit: Findings) -> str:
    """The leading bounds alone, each with what it is worth."""
    table, parts = _lead_table(audit), [_verdict(audit), *_indications(audit), _checked(audit.check)]
    caption = f"Audit of {audit.model}. {' '.join(parts)} Print it for the heads and the assumptions."
    return html_table(table.rows, table.header, caption)


def as_text(audit: Findings) -> str:
    return "\n\n".join([*map(_text, sections(audit)), *([f"Report: {audit.report}"] if audit.report else [])])


def _text(block: Block) -> str:
    if isinstance(block, Section):
        return "\n".join([printable(block.title), *map(_text, block.blocks)])
    if isinstance(block, Table):
        table = text_table([map(cell_text, row) for row in block.rows], block.header)
        return f"\n{_text(block.caption)}\n{textwrap.indent(table, '  ')}\n"
    return _PARAGRAPH.fill(printable(f"Note: {block.text}" if isinstance(block, Caution) else str(block)))
