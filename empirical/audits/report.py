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
    blocks: list[Block] = [
        *summary.lead_section(audit),
        *summary.overview(audit),
        Section("Heads", [*summary.heads_section(audit), Picture(spectra, caption), Picture(maps)]),
        Section("Every bound", summary.every_bound(audit)),
        Section("Assumptions", summary.assumptions_section(audit)),
        Section("Every matrix, as (out, in)", [Table.of(audit.matrices.to_dict("records"))], folded=True),
        Section("Every head", [Table.of(audit.heads.drop(columns=curves).to_dict("records"))], folded=True),
        Section("Unused tensors", [Table.of(audit.unused) if audit.unused else "None."], folded=True),
        Section("Settings", [Table(["name", "value"], list(audit.setting.items()))], folded=True),
    ]
    write_report(folder / "report.html", title=f"Audit of {audit.model}", blocks=blocks)
    return audit
