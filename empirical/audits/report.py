"""An audit's results folder: the HTML report, its figures, and everything as JSON."""

from dataclasses import replace
from pathlib import Path

from empirical.audits import summary
from empirical.audits.result import Audit
from empirical.figures import style
from empirical.figures.report import Block, Picture, Section, Table, write_report
from empirical.store.atomic import write_json


def write_folder(audit: Audit, folder: Path) -> Audit:
    audit = replace(audit, report=folder / "report.html")
    write_json(folder / "audit.json", audit.to_dict())
    spectra, _ = style.save(audit.draw("spectra"), folder / "spectra")
    maps, _ = style.save(audit.draw("heads"), folder / "heads")
    caption = "One line per head. Values below 1e-5 are drawn at 1e-5."
    if audit.sample:
        caption += (
            " In the last panel, each head is cut alone; lines are medians over heads, and bands run "
            "from the least to the greatest. Changes are relative to the spread of the head's output."
        )
    curves = [name for name in audit.heads if "spectrum" in name or name.startswith("change")]
    lead, heads, assumptions = summary.sections(audit)
    blocks: list[Block] = [
        *lead.blocks,
        Section(heads.title, [*heads.blocks, Picture(spectra, caption), Picture(maps)]),
        Section("Every bound", _every_bound(audit)),
        assumptions,
        Section("Every matrix, as (out, in)", [Table.of(audit.matrices.to_dict("records"))], folded=True),
        Section("Every head", [Table.of(audit.heads.drop(columns=curves).to_dict("records"))], folded=True),
        Section("Unused tensors", [Table.of(audit.unused) if audit.unused else "None."], folded=True),
        Section("Settings", [Table(["name", "value"], list(audit.setting.items()))], folded=True),
    ]
    write_report(folder / "report.html", title=lead.title, blocks=blocks)
    return audit


def _every_bound(audit: Audit) -> list[Block]:
    names = ["quantity", "cover", "log10", "vacuous", "log10_n_not_vacuous", "log10_n_for_a_tenth", "status"]
    caption = f"Entropy in nats at eps = {audit.setting['eps']:g}"
    table = Table(names, [[row.get(name) for name in names] for row in audit.bounds], caption)
    return [table, *(summary.contributors(row) for row in audit.bounds if "contributors" in row)]
