"""The works that the bounds cite."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, replace

from bounds.core.render.text import escape_latex


@dataclass(frozen=True)
class Source:
    """A citation: a paper, and optionally one statement in it.

    Args:
        authors: Each written "Surname, Given names".
        title: The paper's title.
        year: The year of publication.
        venue: The conference, if there is one.
        arxiv: The arXiv number, such as ``"2305.18475"``.
        statement: The cited statement, such as ``"Theorem 4.2"``.
        journal: The journal, if there is one.

    Example:
        >>> import bounds
        >>> print(bounds.approximation.pod_rate.source)
        Jiang and Li (2024), Theorem 4.2
    """

    authors: tuple[str, ...]
    title: str
    year: int
    venue: str | None = None
    arxiv: str | None = None
    statement: str | None = None
    journal: str | None = None

    def at(self, statement: str) -> Source:
        """Cite one statement of this work.

        Args:
            statement: Its name in the paper.

        Returns:
            A new `Source`.

        Example:
            >>> import bounds
            >>> print(bounds.published.edelman_matrix.source.at("Section 4"))
            Edelman et al. (2022), Section 4
        """
        return replace(self, statement=statement)

    @property
    def key(self) -> str:
        """The BibTeX key: surname, year and the title's first long word."""
        word = next((word for word in self.title.split() if len(word) > 4), "")
        unaccented = unicodedata.normalize("NFKD", f"{self._surnames[0]}{self.year}{word}")
        return re.sub("[^a-z0-9]", "", unaccented.casefold())

    def bibtex(self) -> str:
        """Write the BibTeX entry.

        Returns:
            The entry, under the key `key`.

        Example:
            >>> import bounds
            >>> print(bounds.published.edelman_matrix.source.bibtex())
            @inproceedings{edelman2022inductive,
            ...
        """
        fields = {
            "author": escape_latex(" and ".join(self.authors)),
            "title": "{" + escape_latex(self.title) + "}",
            "year": str(self.year),
        }
        if self.venue:
            fields["booktitle"] = escape_latex(self.venue)
        if self.journal:
            fields["journal"] = escape_latex(self.journal)
        if self.arxiv:
            fields |= {"eprint": escape_latex(self.arxiv), "archiveprefix": "arXiv"}
        if self.arxiv and not (self.venue or self.journal):  # the classic styles ignore eprint
            fields["note"] = f"arXiv:{escape_latex(self.arxiv)}"
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        kind = "inproceedings" if self.venue else "article" if self.journal else "misc"
        return f"@{kind}{{{self.key},\n{lines}}}"

    @property
    def _surnames(self) -> list[str]:
        return [author.split(",")[0] for author in self.authors]

    def __str__(self) -> str:
        names = self._surnames
        who = " and ".join(names) if len(names) < 3 and "others" not in names else f"{names[0]} et al."
        return f"{who} ({self.year})" + (f", {self.statement}" if self.statement else "")


_NEURIPS = "Advances in Neural Information Processing Systems"
_ICML = "International Conference on Machine Learning"
_JMLR = "Journal of Machine Learning Research"
_ICLR = "International Conference on Learning Representations"

JIANG_LI = Source(
    ("Jiang, Haotian", "Li, Qianxiao"),
    "Approximation Rate of the Transformer Architecture for Sequence Modeling",
    2024,
    _NEURIPS,
    "2305.18475",
)
MOUSAVI_HOSSEINI = Source(
    ("Mousavi-Hosseini, Alireza", "Sanford, Clayton", "Wu, Denny", "Erdogdu, Murat A."),
    "When Do Transformers Outperform Feedforward and Recurrent Networks? A Statistical Perspective",
    2025,
    _NEURIPS,
    "2503.11272",
)
BERGSTRAESSER = Source(
    ("Bergsträßer, Pascal", "Cotterell, Ryan", "Lin, Anthony W."),
    "Transformers are Inherently Succinct",
    2026,
    _ICLR,
    "2510.19315",
)
LI_SHARPER = Source(
    ("Li, Yawen", "Hu, Tao", "Lian, Zhouhui", "Tian, Wan", "Peng, Yijie", "Zhang, Huiming", "Li, Zhongyi"),
    "Sharper Generalization Bounds for Transformer",
    2026,
    arxiv="2603.21541",
)
LIANG_RAKHLIN_SRIDHARAN = Source(
    ("Liang, Tengyuan", "Rakhlin, Alexander", "Sridharan, Karthik"),
    "Learning with Square Loss: Localization through Offset Rademacher Complexity",
    2015,
    "Conference on Learning Theory",
)
BARTLETT_FOSTER_TELGARSKY = Source(
    ("Bartlett, Peter L.", "Foster, Dylan J.", "Telgarsky, Matus"),
    "Spectrally-normalized margin bounds for neural networks",
    2017,
    _NEURIPS,
)
JELASSI = Source(
    ("Jelassi, Samy", "Brandfonbrener, David", "Kakade, Sham M.", "Malach, Eran"),
    "Repeat After Me: Transformers are Better than State Space Models at Copying",
    2024,
    arxiv="2402.01032",
)
WANG_LI_LI = Source(
    ("Wang, Shida", "Li, Zhong", "Li, Qianxiao"),
    "Inverse Approximation Theory for Nonlinear Recurrent Neural Networks",
    2024,
    _ICLR,
)
DUAN = Source(
    ("Duan, Chenguang", "Jiao, Yuling", "Kang, Lican", "Lu, Xiliang", "Yang, Jerry Zhijian"),
    "Fast Excess Risk Rates via Offset Rademacher Complexity",
    2023,
    _ICML,
)
EDELMAN = Source(
    ("Edelman, Benjamin L.", "Goel, Surbhi", "Kakade, Sham", "Zhang, Cyril"),
    "Inductive Biases and Variable Creation in Self-Attention Mechanisms",
    2022,
    _ICML,
)
TRAUGER_TEWARI = Source(
    ("Trauger, Jacob", "Tewari, Ambuj"),
    "Sequence Length Independent Norm-Based Generalization Bounds for Transformers",
    2024,
    "International Conference on Artificial Intelligence and Statistics",
    "2310.13088",
)
TRUONG = Source(
    ("Truong, Lan V.",),
    "On Rank-Dependent Generalisation Error Bounds for Transformers",
    2024,
    arxiv="2410.11500",
)
JIANG_LI_LI = Source(
    ("Jiang, Haotian", "Li, Zhong", "Li, Qianxiao"),
    "Approximation Theory of Convolutional Architectures for Time Series Modelling",
    2021,
    _ICML,
    "2107.09355",
)
LOTFI = Source(
    ("Lotfi, Sanae", "others"),
    "Non-Vacuous Generalization Bounds for Large Language Models",
    2023,
    arxiv="2312.17173",
)
CAMPI_GARATTI = Source(
    ("Campi, Marco C.", "Garatti, Simone"),
    "Compression, Generalization and Learning",
    2023,
    journal=_JMLR,
)
PEREZ_ORTIZ = Source(
    ("Pérez-Ortiz, María", "Rivasplata, Omar", "Shawe-Taylor, John", "Szepesvári, Csaba"),
    "Tighter Risk Certificates for Neural Networks",
    2021,
    journal=_JMLR,
)
