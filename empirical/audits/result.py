"""What `audit` returns."""

from dataclasses import dataclass, fields
from typing import Any

from matplotlib.figure import Figure

from bounds.core import InputError, unknown
from empirical.audits.figures import maps_figure, spectra_figure
from empirical.audits.findings import Findings
from empirical.audits.summary import as_html, as_text
from empirical.figures.page import Page
from empirical.store.plain import plain


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Audit(Findings):
    """The norms, spectra and bounds of one trained model, as `audit` returns them.

    Print it for a summary. A notebook shows its bounds as a table. docs/reference/audit.md describes its
    fields and columns.

    >>> import empirical, torch
    >>> encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
    >>> done = empirical.audit(encoder, B_x=3)
    >>> done.family, len(done.heads), done.unused
    ('torch-post-norm', 2, [])
    >>> done.to_dict()["bounds"][0]["status"]
    'guarantee'
    """

    def to_dict(self) -> dict[str, Any]:
        """Convert the audit to plain values, as ``--json`` prints them.

        Returns:
            Every field but ``architecture``. A table is a list of rows, and a missing number is None.
        """
        data = {
            field.name: getattr(self, field.name) for field in fields(self) if field.name != "architecture"
        }
        for name in "matrices", "heads":
            data[name] = data[name].to_dict("records")
        return plain(data)

    def draw(
        self,
        figure: str = "spectra",
        *,
        panel: int | None = None,
        width: float | str | None = None,
        font_size: float | None = None,
    ) -> Figure:
        """Draw one of the audit's figures, or one of its panels, at the size of your page.

        Args:
            figure: ``"spectra"`` for a line per head, or ``"heads"`` for maps by layer and head.
            panel: Draw only this panel, counting from 1.
            width: In inches, or text with a unit, such as ``"8.5cm"``.
            font_size: The size of the axis labels, in points. With a width the default is 8.

        Returns:
            A matplotlib Figure.

        >>> import empirical, torch
        >>> done = empirical.audit(torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), N=4)
        >>> print(done.draw(panel=1, width=3.25).get_figwidth())
        3.25
        """
        if figure not in ("spectra", "heads"):
            raise InputError(unknown("figure", figure, ["spectra", "heads"]))
        page, tolerance = Page.of(width, font_size), self.sample["tolerance"] if self.sample else None
        with page.fonts():
            drawn = spectra_figure(self.heads, tolerance) if figure == "spectra" else maps_figure(self.heads)
            return page.arrange(drawn, panel)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)
