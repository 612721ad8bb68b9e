"""What the three kinds of certificate share: their verdict and how they are shown."""

import math
from dataclasses import dataclass
from typing import Any

from bounds.core.render.text import html_table


def in_all_units(nats: float) -> str:
    """A cross-entropy as language models report it."""
    return f"{nats:.4g} nats = {nats / math.log(2):.4g} bits, perplexity {math.exp(nats):.4g}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Guarantee:
    """A bound on one model's risk that holds with probability 1 − ``delta``."""

    bound: float
    """The upper bound on the risk."""
    trivial: float
    """The loss of a constant prediction on the same examples."""
    n: int
    """The number of samples: distinct inputs or, along a series, predictions."""
    loss: str
    """The name of the loss."""
    b: float
    """The upper end of the loss's range."""
    delta: float
    """The failure probability."""
    notes: tuple[str, ...] = ()
    """What else a reader must know, such as that repeated rows were counted once."""

    @property
    def vacuous(self) -> bool:
        """Whether the bound is no better than ``trivial``. Within a millionth of it counts as no better."""
        return self.bound >= self.trivial * (1 - 1e-6)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model and any bytes, as JSON values."""
        fields = {name: value for name, value in vars(self).items() if name not in ("model", "code")}
        listed = {name: list(value) for name, value in fields.items() if isinstance(value, tuple)}
        return fields | listed | {"vacuous": self.vacuous}

    def __float__(self) -> float:
        return self.bound

    def _subject(self) -> str:
        return "risk"

    def _facts(self) -> list[tuple[str, str]]:
        raise NotImplementedError

    def _shown(self, loss: float) -> str:
        return in_all_units(loss) if self.loss == "cross-entropy" else f"{loss:.4g}"

    def _table(self) -> tuple[str, list[tuple[str, str]]]:
        verdict = f"{'yes' if self.vacuous else 'no'} (the trivial risk is {self.trivial:.4g})"
        rows = [*self._facts(), ("vacuous", verdict), *(("note", note) for note in self.notes)]
        return f"{self._subject()} ≤ {self._shown(self.bound)}, with probability {1 - self.delta:.12g}", rows

    def __repr__(self) -> str:
        claim, rows = self._table()
        return "\n".join([claim, *(f"  {name:<15}{text}" for name, text in rows)])

    def _repr_html_(self) -> str:
        claim, rows = self._table()
        return html_table(rows, caption=claim)
