"""What ``fit`` and ``forecast`` return with ``by``."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from bounds.core.errors import InputError
from empirical.fitting.data.rows import Rows
from empirical.store.readers.conditions import Where

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Answer = TypeVar("Answer", bound=Any)


class ByGroup(dict[Any, Answer]):
    """A dict with one Fit or Forecast for each group, under the group's value, or its tuple of values.

    >>> import empirical
    >>> runs = {"n": [1, 2, 4] * 2, "model": list("aaabbb"), "loss": [8, 4, 2, 16, 4, 1]}
    >>> fits = empirical.fit(runs, x="n", y="loss", form="power", by="model")
    >>> round(fits["b"].exponent, 6)
    2.0
    """

    def to_dict(self) -> dict[str, Any]:
        """The groups' own dicts, in a list under ``"groups"``."""
        return {"groups": [answer.to_dict() for answer in self.values()]}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw every group.

        Args:
            ax: Where to draw. The default is a new figure.

        Returns:
            The axes.
        """
        from empirical.figures.series import plot_answers

        return plot_answers(self, ax)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))

    def _repr_html_(self) -> str:
        return "".join(answer._repr_html_() for answer in self.values())


def answer_each(groups: list[Rows], where: Where | None, answer: Callable[[Rows], Answer]) -> Any:
    """The answer for a whole table, or a ByGroup of them. An empty group does not stop the others."""
    answers = ByGroup[Answer]()
    for rows in groups:
        key = tuple(rows.group.values())
        if not key and not len(rows.y):
            raise InputError("no row is left to fit: " + ("; ".join(rows.notes) or "the table is empty"))
        rows.require_finished(where)
        answers[key[0] if len(key) == 1 else key] = answer(rows)
    return answers.get((), answers)
