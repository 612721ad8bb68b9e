"""What a search on a block found."""

import math
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from bounds.core.render.text import html_table, text_table
from empirical.store.plain import plain

_HEADER = ("constant", "claimed", "found", "share", "input radius", "")


@dataclass(frozen=True, eq=False)
class Constant:
    """One claim of a block, at the input radius where the search came closest to it."""

    name: str
    claimed: float
    """For a gain, this is times the piece's radius and copies: the form in which an entropy uses it."""
    found: float
    """The largest value that the search attained."""
    radius: float
    inputs: tuple[Tensor, ...] = field(repr=False)
    """The tokens, and then the matrices, that attain it."""
    moved: tuple[Tensor, ...] | None = field(repr=False)
    """The same after the move that shows the slope. None for the output radius."""

    @property
    def share(self) -> float:
        """``found / claimed``. Above 1, the claim is false."""
        if self.claimed > 0:
            return self.found / self.claimed
        return math.inf if self.found > max(self.claimed, 1e-100) or self.claimed < 0 else 0.0


@dataclass(frozen=True, eq=False)
class BlockCheck:
    """The result of `check_block`: each constant that a block claims, beside the largest value found.

    Example:
        >>> import bounds, empirical, torch
        >>> check = empirical.check_block(bounds.Activation("relu"), torch.nn.ReLU(), d=2, steps=30)
        >>> check.passed, [round(constant.share, 2) for constant in check.constants]
        (True, [1.0, 1.0])
    """

    block: str
    constants: tuple[Constant, ...]
    """The output radius, the Lipschitz constant, and each piece's gain. Each has ``name``, ``claimed``,
    ``found``, ``share``, ``radius``, and the ``inputs`` and ``moved`` inputs that attain it."""

    @property
    def beaten(self) -> tuple[Constant, ...]:
        """The constants that are false."""
        return tuple(constant for constant in self.constants if constant.share > 1)

    @property
    def passed(self) -> bool:
        """Whether every constant survived. That is evidence, and no proof."""
        return not self.beaten

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values. The share of a beaten claim of zero is None."""
        rows = [vars(one) | {"share": one.share, "beaten": one.share > 1} for one in self.constants]
        return plain({"block": self.block, "passed": self.passed, "constants": rows})

    def _headline(self) -> str:
        if self.passed:
            return f"{self.block}: the search beat no constant, which does not prove them"
        return f"{self.block}: the search beat {len(self.beaten)} of {len(self.constants)} constants"

    def _rows(self) -> list[list[str]]:
        return [
            [c.name, *(f"{x:.4g}" for x in (c.claimed, c.found, c.share, c.radius)), "beaten" * (c.share > 1)]
            for c in self.constants
        ]

    def __repr__(self) -> str:
        return f"{self._headline()}\n{text_table(self._rows(), _HEADER)}"

    def _repr_html_(self) -> str:
        return html_table(self._rows(), _HEADER, caption=self._headline())
